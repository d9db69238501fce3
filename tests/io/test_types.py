"""What workbooks, Parquet files and DataFrames say of their cells, and labels that look like missing values."""

import datetime
import decimal
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from openpyxl.utils.datetime import CALENDAR_MAC_1904

import curvelearn as cl

LOAD = pd.DataFrame({"id": range(4), "0": [1.0, 2, 3, 4], "1": [5.0, 6, 7, 8]})


def workbook(tmp_path, rows, merged=(), clock=(), mac=False):
    book = openpyxl.Workbook()
    if mac:
        book.epoch = CALENDAR_MAC_1904
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for row in book.active[clock] if clock else ():
        for cell in row:
            cell.number_format = "hh:mm"
    book.save(tmp_path / "load.xlsx")
    return tmp_path / "load.xlsx"


def with_load(inputs, **options):
    return cl.read_files({"load": LOAD, "inputs": inputs}, "load", **options)


def test_merged_cells_give_their_value_to_every_row(tmp_path):
    rows = [[], [None, "Load by site"], [None, "id", "site", 0, 1], [None, "a", "north", 1], [None, "b", None, 2, 3]]
    cases = cl.read_files(workbook(tmp_path, rows, ["B2:E2", "C4:C5", "D4:E4"]), "load")
    assert (list(cases.X["site"]), cases.y.values.tolist()) == (["north", "north"], [[1, 1], [2, 3]])


def test_merged_cells_of_an_open_document(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    rows = [cell("id") + cell("site")]
    for i, site in ((0, "north"), (2, "south")):
        rows += [cell(i) + cell(site, 'table:number-rows-spanned="2"'), cell(i + 1) + "<table:covered-table-cell/>"]
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    with zipfile.ZipFile(tmp_path / "sites.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="sites">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:document-content>",
        )
    assert list(with_load(tmp_path / "sites.ods").X["site"]) == ["north", "north", "south", "south"]


@pytest.mark.parametrize("bad", ["#REF!", "#DIV/0!", "=1+1"])
@pytest.mark.parametrize("good", [1.5, "shop"])
def test_a_failed_formula_is_neither_a_gap_nor_a_label(tmp_path, bad, good):
    path = workbook(tmp_path, [["id", "x", "size"], [0, good, 1], [1, bad, 2], [2, good, "#N/A"], [3, good, 4]])
    with pytest.raises(ValueError, match=r"row 3, column 'x': '#.*' is a formula that failed"):
        with_load(path)
    assert_array_equal(with_load(path, ignore="x").X["size"], [1, 2, np.nan, 4])


def test_a_formula_whose_result_is_empty_text_is_a_gap(tmp_path):
    path = workbook(tmp_path, [["id", "x"], [0, 1], [1, '=""'], [2, 3], [3, 4]])
    with zipfile.ZipFile(path) as draft, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for name in draft.namelist():
            saved.writestr(name, draft.read(name).replace(b'r="B3"', b'r="B3" t="str"'))
    assert_array_equal(with_load(tmp_path / "saved.xlsx").X["x"], [1, np.nan, 3, 4])


@pytest.mark.parametrize("mac", [False, True])
def test_24_00_is_a_time(tmp_path, mac):
    rows = [["id", "kind", 0.3333333, 0.75, 1], ["a", "x", 1, 2, 3], ["b", "y", 4, 5, 6]]
    assert list(cl.read_files(workbook(tmp_path, rows, clock="C1:E1", mac=mac), "load").y.grid) == [8, 18, 24]
    rows = [[datetime.date(2024, 1, 1 + i // 4), (i % 4 + 1) / 4, i] for i in range(8)]
    path = workbook(tmp_path, [["date", "hour", "load"], *rows], clock="B2:B9", mac=mac)
    cases = cl.read_files(path, "load", time=["date", "hour"], period="day")
    assert (list(cases.y.grid), cases.y.values.tolist()) == ([6, 12, 18, 24], [[0, 1, 2, 3], [4, 5, 6, 7]])


@pytest.mark.parametrize(("mac", "first"), [(False, 45292), (True, 43830)])
def test_day_counts_follow_the_date_system_of_the_workbook(tmp_path, mac, first):
    path = workbook(tmp_path, [["when", "load"], *([first + i / 4, i] for i in range(8))], mac=mac)
    assert list(cl.read_files(path, "load", time="when", period="day").ids) == ["2024-01-01", "2024-01-02"]


def test_declared_types_are_kept(tmp_path):
    inputs = pd.DataFrame({"id": [decimal.Decimal(i).quantize(decimal.Decimal("1e-10")) for i in range(4)]})
    inputs["plan"], inputs["zone"] = pd.Categorical([3, 1, 2, 1]), ["01", "02", "10", "01"]
    inputs["size"], inputs["stay"] = ["1", "2", "10", "1"], pd.to_timedelta([1, 2, 30, 0.5], "h")
    inputs.to_parquet(tmp_path / "inputs.parquet")
    for file in (inputs, tmp_path / "inputs.parquet"):
        assert {name: list(column) for name, column in with_load(file).X.items()} == {
            "plan": ["3", "1", "2", "1"],
            "zone": ["01", "02", "10", "01"],
            "size": [1, 2, 10, 1],
            "stay": [1, 2, 30, 0.5],
        }
        assert list(with_load(file, numeric="plan").X["plan"]) == [3, 1, 2, 1]
    assert with_load(pd.DataFrame({"id": range(4), "band": pd.cut(range(4), [-1, 1, 3])})).X["band"][0] == "(-1, 1]"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("NA,EU,APAC,NA", ["NA", "EU", "APAC", "NA"]),
        ("NA,Europe,,Asia", ["NA", "Europe", None, "Asia"]),
        ("NA,shop,office,shop", [None, "shop", "office", "shop"]),
        ("NA,TRUE,FALSE,TRUE", [None, "TRUE", "FALSE", "TRUE"]),
    ],
)
def test_na_as_a_category(tmp_path, written, read):
    path = tmp_path / "inputs.csv"
    path.write_text("id,region\n" + "".join(f"{i},{label}\n" for i, label in enumerate(written.split(","))))
    cases = with_load(path)
    assert list(cases.X["region"]) == read
    path.write_text("id,region\n9,NA\n")
    assert list(cases.read(path).X["region"]) == read[:1]


def test_na_as_a_site_or_a_group(tmp_path):
    path = tmp_path / "inputs.csv"
    path.write_text("id,region,ward,size\n0,NA,1,1\n1,Europe,NA,2\n2,NA,2,3\n3,Europe,2,4\n")
    assert list(with_load(path, by="region").X["region"]) == ["NA", "Europe"] * 2
    assert list(with_load(path, groups="region").groups) == ["NA", "Europe"] * 2
    with pytest.raises(ValueError, match="The group 'ward' is missing for '1'"):
        with_load(path, groups="ward")
    rows = [f"2024-01-01 {hour}:00,{site},{hour}\n" for site in ("NA", "null", "west") for hour in (1, 2)]
    path.write_text("when,site,load\n" + "".join(rows))
    assert list(cl.read_files(path, "load", time="when", period="day", by="site").X["site"]) == ["NA", "null", "west"]
