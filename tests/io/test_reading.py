"""Wide, long and scalar tables, in the forms that people and spreadsheets save them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import curvelearn as cl
from curvelearn.io import table

LOAD = "id,0,0.5,1\n007,1.5,-2.25,1300\nb,4,,6\nSão,7,8,9.5\n"
VALUES = [[1.5, -2.25, 1300], [4, np.nan, 6], [7, 8, 9.5]]
IDS = ["007", "b", "São"]
SITES = "id,size,kind\nSão,30,x\n007,10,y\nb,20,x\n"
GERMAN = LOAD.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    """Write files from keywords, as text or bytes, and read them with `load` as the response."""

    def read(options=None, response="load", **contents):
        paths = []
        for name, content in contents.items():
            paths.append(tmp_path / f"{name}.csv")
            paths[-1].write_bytes(content.encode() if isinstance(content, str) else content)
        return cl.read_files(paths, response, **options or {})

    return read


def assert_clean(cases):
    assert list(cases.ids) == IDS
    assert_array_equal(cases.y.values, VALUES)
    assert_array_equal(cases.y.grid, [0, 0.5, 1])
    assert {name: list(column) for name, column in cases.X.items()} == {"size": [10, 20, 30], "kind": ["y", "x", "x"]}


FORMS = {
    "clean": LOAD,
    "crlf": LOAD.replace("\n", "\r\n"),
    "cr": LOAD.replace("\n", "\r"),
    "tabs": LOAD.replace(",", "\t"),
    "spaces": LOAD.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LOAD.splitlines()),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1300", "1.300"),
    "thousands commas": LOAD.replace("1300", '"1,300"'),
    "thousands spaces": GERMAN.replace("1300", "1\u202f300"),
    "title": "Load by site\n\n" + LOAD,
    "padded title": "Load by site;;;\n;;;\n" + GERMAN,
    "comments": "# made by a meter, version 2\n" + LOAD + "# end\n",
    "metadata and notes": "lat,lon,height,zone,owner\n1,2,3,GMT,x\n\n" + LOAD + "\nSource: meters, 2024\nEnd\n",
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": LOAD.replace("\nb", "\n\n,,,\n   \nb") + ",,,\n",
    "empty column": LOAD.replace("\n", ",\n"),
    "empty column in all rows but one": LOAD.replace("\n", ",\n", 3),
    "empty first column": "".join(f",{line}\n" for line in LOAD.splitlines()),
    "empty inner column": "".join(line.replace(",", ",,", 1) + "\n" for line in LOAD.splitlines()),
    "empty column before unnamed ids": "".join(f",{line}\n" for line in LOAD.removeprefix("id").splitlines()),
    "empty column and a title": "Load,2024\n" + "".join(f",{line}\n" for line in LOAD.splitlines()),
    "unnamed ids": LOAD.removeprefix("id"),
    "other id name": LOAD.replace("id", "site"),
    "row numbers": "".join(f"{n},{line}\n" for n, line in zip(["", 0, 1, 2], LOAD.splitlines(), strict=True)),
    "columns reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in LOAD.splitlines()),
    "clock headers": LOAD.replace("0,0.5,1\n", "00:00,00:30,1:00 AM\n"),
    "headers with a unit": LOAD.replace("0,0.5,1\n", "0 h,0.5 h,1 h\n"),
    "R's headers": LOAD.replace("0,0.5,1\n", "X0,X0.5,X1\n"),
    "minus sign": LOAD.replace("-", "−"),
    "brackets": LOAD.replace("-2.25", "(2.25)"),
    "decomposed accent": LOAD.replace("ã", "a\u0303"),
    **{
        f"missing as {word}": LOAD.replace(",,", f",{word},") for word in ("NA", "n/a", "#N/A", "NaN", "-", ".", "null")
    },
    **{encoding: LOAD.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(read, form):
    assert_clean(read(load=FORMS[form], sites=SITES))


@pytest.mark.parametrize(
    ("text", "what"),
    [(LOAD + "Total,12.5,5.75,1315.5\n", "totals"), (LOAD.replace("\n007", "\n,kW,kW,kW\n007"), "units")],
)
def test_rows_that_are_not_data_are_named(read, text, what):
    with pytest.warns(UserWarning, match=f"row of {what}"):
        assert_clean(read(load=text, sites=SITES))


def test_excel_parquet_and_frames_agree_with_text(tmp_path):
    load = pd.DataFrame(VALUES, pd.Index(IDS, name="id"), [0, 0.5, 1])
    sites = pd.DataFrame({"id": IDS, "size": [10, 20, 30], "kind": pd.Categorical(["y", "x", "x"])})[::-1]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="about", index=False)
        load.to_excel(book, sheet_name="load", startrow=2, startcol=1)
        sites.to_excel(book, sheet_name="sites", index=False)
    load.rename(columns=str).to_parquet(tmp_path / "load.parquet")
    sites.to_parquet(tmp_path / "sites.parquet")
    assert_clean(cl.read_files(tmp_path / "book.xlsx", "load"))
    assert_clean(cl.read_files([tmp_path / "load.parquet", tmp_path / "sites.parquet"], "load"))
    assert_clean(cl.read_files([tmp_path / "load.parquet", sites], "load"))


def test_large_tables_are_single_precision_only_if_nothing_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "SINGLE_PRECISION_ABOVE", 10)
    values = np.random.default_rng(100).normal(size=(6, 3))
    for name, part in (("load", values), ("clock", 1e9 + values)):
        pd.DataFrame(part, pd.RangeIndex(1, 7, name="id"), ["0", "1", "2"]).to_parquet(tmp_path / f"{name}.parquet")
    cases = cl.read_files(sorted(tmp_path.iterdir()), "load")
    assert_array_equal(cases.y.values, values.astype(np.float32), strict=True)
    assert_array_equal(cases.X["clock"].values, 1e9 + values, strict=True)


@pytest.mark.parametrize("first", [np.float32, float])
def test_later_columns_keep_their_precision_too(monkeypatch, first):
    monkeypatch.setattr(table, "SINGLE_PRECISION_ABOVE", 10)
    monkeypatch.setattr(table, "_CELLS_AT_ONCE", 6)
    load = pd.DataFrame({0: np.arange(6, dtype=first), 1: 0.0, 2: 1e9 + np.arange(6)}).rename_axis("id")
    assert_array_equal(cl.read_files({"load": load, "heat": load}, "load").y.values, load.to_numpy(), strict=True)


@pytest.mark.parametrize("form", [{"na_rep": "NA"}, {"sep": ";", "decimal": ",", "na_rep": "-"}])
@pytest.mark.parametrize("shape", [(9_000, 3), (20, 1_500)])
def test_tall_and_broad_files_below_a_title(read, shape, form):
    rng = np.random.default_rng(100)
    frame = pd.DataFrame(rng.normal(size=shape)).mask(rng.random(shape) < 0.1).rename_axis("id")
    text = "# a line of notes\n" * 30 + frame.to_csv(**form) + "\n"
    assert_array_equal(read(load=text, heat=text).y.values, frame.to_numpy())


def test_parquet_files_that_all_lack_ids_match_by_position(tmp_path):
    for name, start in (("load", 0), ("heat", 10)):
        pd.DataFrame(start + np.eye(2), columns=["0", "1"]).to_parquet(tmp_path / f"{name}.parquet")
    cases = cl.read_files(sorted(tmp_path.iterdir()), "load")
    assert (list(cases.ids), cases.X["heat"].values.tolist()) == (["0", "1"], [[11, 10], [10, 11]])


def test_lists_in_parquet_and_numpy_arrays(tmp_path):
    values = np.arange(24.0).reshape(2, 3, 4)
    pq.write_table(pa.table({"id": [1, 0], "x": [[1.0, 2.0], [3.0, 4.0]]}), tmp_path / "inputs.parquet")
    np.save(tmp_path / "field.npy", values)
    cases = cl.read_files(sorted(tmp_path.iterdir()), "field")
    assert_array_equal(cases.y.values, values)
    assert_array_equal(cases.X["x"].values, [[3, 4], [1, 2]])


VISITS = "patient,day,level,dose,age,ward\np2,0,1,5,60,a\np1,0,2,1,40,a\np2,30,3,6,60,b\np2,90,,7,,b\np3,12,4,2,50,a\n"


def test_long_columns_are_curves_only_if_they_vary(read):
    cases = read({"id": "patient", "time": "day"}, "level", visits=VISITS)
    assert cases.y.to_long().to_numpy().tolist() == [["p2", 0, 1], ["p2", 30, 3], ["p1", 0, 2], ["p3", 12, 4]]
    assert list(cases.X["dose"].points.values) == [5, 6, 7, 1, 2]
    assert list(cases.X["age"]) == [60, 40, 50]
    assert list(cases.X["ward=b"].points.values) == [0, 1, 1, 0, 0]


def test_new_files_keep_the_roles_of_training(read, tmp_path):
    cases = read({"id": "patient", "time": "day"}, "level", visits=VISITS)
    (tmp_path / "new.csv").write_text("Ward;AGE;dose;day;patient;level;notes\nB;70;2,5;0;p9;not read;x\n")
    new = cases.read(tmp_path / "new.csv")
    assert new.responses == {}
    assert new.X["dose"].to_long().to_numpy().tolist() == [["p9", 0, 2.5]]
    assert list(new.X["ward=b"].points.values) == [1]
    assert list(new.X["age"]) == [70]


def test_the_same_time_twice_is_averaged_unless_a_column_tells_the_rows_apart(read):
    with pytest.warns(UserWarning, match="row 7. Values at the same time are averaged"):
        cases = read({"time": "day"}, "level", visits=VISITS + "p3,12,6,2,50,a\n")
    assert cases.y.points.values[-1] == 5
    with pytest.raises(ValueError, match="one for each 'test'"):
        read({"time": "t"}, "result", tidy="id,t,test,result\n1,0,a,1\n1,0,b,50\n1,1,a,2\n1,1,b,60\n")


def test_unmatched_ids_are_named(read):
    sites = SITES.replace("007", "7")
    with pytest.raises(ValueError, match=r"load.csv but not in .*sites.csv: '007'.*sites.csv but not in .*: '7'"):
        read(load=LOAD, sites=sites)
    with pytest.warns(UserWarning, match="'007'.*left out"):
        assert list(read({"unmatched": "drop"}, load=LOAD, sites=sites).X["size"]) == [20, 30]
    with pytest.warns(UserWarning, match="'007'.*missing"):
        kept = read({"unmatched": "keep"}, load=LOAD, sites=sites)
    assert list(kept.ids) == [*IDS, "7"]
    assert_array_equal(kept.X["size"], [np.nan, 20, 30, 10])
    assert_array_equal(kept.y.values, [*VALUES, [np.nan] * 3])


def test_every_data_frame_is_checked_for_unmatched_ids():
    load, ids = pd.DataFrame(VALUES, IDS, [0, 0.5, 1]), pd.Index(IDS, name="id")
    size, age = pd.DataFrame({"size": [1, 2]}, ids[:2]), pd.DataFrame({"age": [3, 4, 5]}, ids)
    with pytest.raises(ValueError, match=r"1 id is in .*'São'"):
        cl.read_files([load, size, age], "table")
    assert list(cl.read_files([load, age], "table").X["age"]) == [3, 4, 5]


def test_an_input_beside_the_response_must_have_every_id(read, tmp_path):
    cases = read({"time": "day"}, "level", sex="id,sex\np1,f\np2,m\np3,f\n", visits=VISITS)
    (tmp_path / "visits.csv").write_text(VISITS.replace("p3,12,4,2,50,a\n", ""))
    with pytest.raises(ValueError, match=r"sex.csv but not in .*visits.csv: 'p3'"):
        cases.read([tmp_path / "sex.csv", tmp_path / "visits.csv"], response=True)


def test_ids_too_long_for_an_integer_keep_their_digits():
    load = pd.DataFrame({"id": [10**20, 10**20 + 1], 0: [1, 2], 1: [3, 4]})
    assert list(cl.read_files({"load": load, "heat": load}, "load").ids) == [str(10**20), str(10**20 + 1)]


def test_row_numbers_are_not_taken_for_ids(read):
    cases = read(load=",site,0,1\n0,a,1,2\n1,b,3,4\n", sites=",size,site\n0,20,b\n1,10,a\n")
    assert (list(cases.ids), list(cases.X), list(cases.X["size"])) == (["a", "b"], ["size"], [10, 20])


def test_a_new_file_may_differ_in_name_only_by_its_occasion(read, tmp_path):
    cases = read(load=LOAD, depth_10_train=LOAD)
    for name in ("depth_10_test", "Depth 10 2024-05-01", "new", "depth_20_train", "load_test"):
        (tmp_path / f"{name}.csv").write_text(LOAD.replace("1300", "5"), encoding="utf-8")
    for file in ("depth_10_test.csv", "Depth 10 2024-05-01.csv", "new.csv"):
        assert cases.read(tmp_path / file).X["depth_10_train"].values[0, 2] == 5
    assert list(cases.read(f"depth_10_train={tmp_path / 'load_test.csv'}").ids) == IDS
    for file in ("depth_20_train.csv", "load_test.csv"):
        with pytest.raises(ValueError, match="needs the input 'depth_10_train'"):
            cases.read(tmp_path / file)
    with pytest.raises(ValueError, match="do not have the response"):
        cases.read([tmp_path / "depth_10_test.csv", tmp_path / "depth_20_train.csv"], response=True)


def test_dates_as_times_come_back_as_dates(read):
    wide = read(load="id,2024-01-30,2024-02-01\na,1,2\nb,3,4\n", sites="id,size\na,1\nb,2\n")
    long = read(visits="id,time,load,size\na,2024-01-30,1,1\na,2024-02-01,2,1\nb,2024-01-30,3,2\nb,2024-02-01,4,2\n")
    for cases in (wide, long):
        assert np.diff(cases.y.grid) == [2]
        assert cases.to_frame(cases.y).to_numpy().tolist()[1:3] == [["a", "2024-02-01", 2], ["b", "2024-01-30", 3]]


def test_dates_match_in_any_spelling_and_give_the_time_order(read):
    load, sites = "id,0,1\n2024-02-01,1,2\n2024-01-31,3,4\n", "day,size\n31.01.2024,10\n01.02.2024,20\n"
    cases = read({"time_ordered": True}, load=load, sites=sites)
    assert list(cases.ids) == ["2024-01-31", "2024-02-01"]
    assert (list(cases.X["size"]), list(cases.y.values[:, 0])) == ([10, 20], [3, 1])


def test_numbered_headers_need_a_choice(read):
    tract = LOAD.replace("0,0.5,1\n", "cca_1,cca_2,cca_10\n")
    with pytest.raises(ValueError, match="--as-curve cca or --as-scalars cca"):
        read(load=LOAD, tract=tract)
    assert list(read({"as_curve": "cca"}, load=LOAD, tract=tract).X["tract"].grid) == [1, 2, 10]
    assert list(read({"as_scalars": "cca"}, load=LOAD, tract=tract).X) == ["cca_1", "cca_2", "cca_10"]
    both = read({"as_curve": "x"}, "y", table="x_1,x_2,x_3,y_1,y_2\n1,2,3,4,5\n6,7,8,9,10\n")
    assert (both.X["x"].values.tolist(), both.y.values.tolist()) == ([[1, 2, 3], [6, 7, 8]], [[4, 5], [9, 10]])


def test_roles_follow_the_options(read):
    sites = (
        "id,size,code,subject,junk,seen\n007,1,01,s,1,2024-01-01\nb,2,2,s,oops,2024-01-02\nSão,3,2.0,t,3,2024-01-03\n"
    )
    cases = read({"categorical": "code", "groups": "subject", "ignore": "junk"}, load=LOAD, sites=sites)
    assert {name: list(column) for name, column in cases.X.items()} == {"size": [1, 2, 3], "code": ["01", "2", "2"]}
    assert list(cases.groups) == ["s", "s", "t"]
    assert "dates" in cases.roles["seen"]
    assert list(read({"inputs": "size"}, load=LOAD, sites=sites).X) == ["size"]


def test_a_total_beside_the_response_is_not_taken_for_an_input(read):
    load = "id,0,1,total\n007,1,2,3\nb,3,4,7\nSão,5,6,11\n"
    with pytest.raises(ValueError, match="'total' beside the times of the response"):
        read(load=load, sites=SITES)
    assert list(read({"as_scalars": "total"}, load=load).X["total"]) == [3, 7, 11]


def test_a_doubtful_mark_is_asked_about(read):
    load = "id;0;1\n007;1.234;2\nb;3;4\nSão;5;6\n"
    with pytest.raises(ValueError, match=r"row 2, column '0': '1.234' could have a decimal mark"):
        read(load=load, sites=SITES)
    assert [read({"decimal": mark}, load=load, sites=SITES).y.values[0, 0] for mark in ".,"] == [1.234, 1234]


def test_other_code_pages_are_read_by_name(read):
    load, sites = (text.replace("São", "Омск").encode("cp1251") for text in (LOAD, SITES))
    assert read({"encoding": "cp1251"}, load=load, sites=sites).ids[-1] == "Омск"


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (LOAD.replace("8", "eight"), r"load.csv, row 4, column '0.5': 'eight' is not a number"),
        ("Title\n\n" + LOAD.replace("\nb,4", "\n\nb,inf"), r"row 6, column '0': 'inf' is infinite"),
        (LOAD.replace("b,", "007,"), "row 3 repeats the id '007'"),
        (LOAD.replace("b,", ","), "row 3, column 'id': the empty cell should be an id"),
        (LOAD.removesuffix(",9.5\n"), "row 4 has 3 cells, but the header has 4"),
        (LOAD.replace("9.5", "9,5"), "row 4 has 5 cells, but the header has 4"),
        (LOAD.replace("0.5,1", "0.5,1O"), "the header '1O' is not a time"),
        ("id,1h,2h,3h,30min\n007,1,2,3,4\nb,1,2,3,4\nSão,1,2,3,4\n", "the header '30min' is not a time"),
        (LOAD.partition("\n")[2], "no header"),
        (LOAD.partition("\n")[0], "no rows of data"),
        ("", "is empty"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_bad_files_are_refused_by_place(read, load, message):
    with pytest.raises(ValueError, match=message):
        read(load=load, sites=SITES)


def test_a_stray_word_does_not_make_numbers_a_category(read):
    with pytest.raises(ValueError, match="row 4, column 'size': 'twenty' is not a number"):
        read(load=LOAD, sites=SITES.replace("20", "twenty"))


@pytest.mark.parametrize("name", ["load.xlsx", "load.parquet", "load.npz"])
def test_damaged_files_are_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\3\4 and no more")
    with pytest.raises(ValueError, match=name):
        cl.read_files(tmp_path / name, "load")


def test_an_archive_without_arrays_is_refused(tmp_path):
    np.savez(tmp_path / "load.npz")
    with pytest.raises(ValueError, match="holds none"):
        cl.read_files(tmp_path / "load.npz", "load")


def test_limits(read, tmp_path, monkeypatch):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["ZZ900000"] = "id", "stray"
    book.save(tmp_path / "load.xlsx")
    with pytest.raises(ValueError, match="900,000 rows and 702 columns"):
        cl.read_files(tmp_path / "load.xlsx", "load")
    monkeypatch.setattr(table, "MAX_BYTES", 10)
    with pytest.raises(ValueError, match="limit for text"):
        read(load=LOAD)


@pytest.mark.parametrize("seed", range(100, 104))
def test_layout_and_order_do_not_matter(read, seed):
    rng = np.random.default_rng(seed)
    frames = {
        name: pd.DataFrame(rng.normal(size=(9, 4)), columns=[0, 1, 2.5, 7]).rename_axis("id")
        for name in ("load", "heat")
    }
    frames["load"] = frames["load"].mask(rng.random((9, 4)) < 0.2)
    wide = {name: frame.sample(frac=1, random_state=rng).to_csv() for name, frame in frames.items()}
    long = {
        name: frame.reset_index().melt("id", var_name="time").sample(frac=1, random_state=rng).to_csv(index=False)
        for name, frame in frames.items()
    }
    for cases in (read(**wide), read(**long), read(load=wide["load"], heat=long["heat"])):
        rows = cases.ids.astype(int)
        assert_array_equal(cases.y.values, frames["load"].to_numpy()[rows])
        assert_array_equal(cases.X["heat"].values, frames["heat"].to_numpy()[rows])


@pytest.mark.parametrize(
    ("headers", "grid", "axis"),
    [
        ("Jan,February,MAR", [1, 2, 3], "month"),
        ("Nov,Dec,Jan", [11, 12, 13], "month"),
        ("jan01,jan02,mar01", [0, 1, 60], "day"),
        ("30-Dec,31-Dec,1-Jan", [364, 365, 366], "day"),
    ],
)
def test_months_and_days_of_the_year_are_times(read, headers, grid, axis):
    y = read(load=LOAD.replace("0,0.5,1", headers), sites=SITES).y
    assert_array_equal(y.values, VALUES)
    assert (list(y.grid), y.time_name) == (grid, axis)


@pytest.mark.parametrize(
    ("headers", "options"), [("Jan-20,Feb-20,Mar-20", {}), ("Mar,Feb,Jan", {}), ("Jan,Feb,Mar", {"as_scalars": "Jan"})]
)
def test_months_that_may_not_be_one_year_stay_scalars(read, headers, options):
    assert list(read(options, load=LOAD, rain=LOAD.replace("0,0.5,1", headers)).X) == headers.split(",")


def test_a_long_table_that_starts_with_the_response_asks_for_its_ids(read):
    chicks = '"","load","Time","Chick","Diet"\n"1",42,0,"a",1\n"2",51,2,"a",1\n"3",40,0,"b",2\n"4",49,2,"b",2\n'
    with pytest.raises(ValueError, match=r"starts with the curve 'load'.* --id, from 'Chick', 'Diet'"):
        read({"time": "Time"}, chicks=chicks)
    roles = read({"time": "Time", "id": "chick"}, chicks=chicks).roles
    assert (roles["Chick"], roles["Time"]) == ("id", "time")


@pytest.mark.parametrize("unmatched", ["refuse", "keep"])
def test_a_file_with_a_column_for_each_curve_is_named(read, unmatched):
    turned = ",boy1,boy2,boy3\n0,1,2,3\n0.5,4,5,6\n"
    with pytest.raises(ValueError, match=r"are headers in .*load\.csv.*--transpose"):
        read({"unmatched": unmatched}, load=turned, sites="id,size\nboy1,1\nboy2,2\nboy3,3\n")


def test_a_dict_names_data_frames_and_their_row_names_are_ids():
    load = pd.DataFrame(VALUES, IDS, [0, 0.5, 1])
    sites = pd.DataFrame({"size": [30, 20, 10], "kind": ["x", "x", "y"]}, IDS[::-1])
    assert_clean(cl.read_files({"load": load, "sites": sites}, "load"))
