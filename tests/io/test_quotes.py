"""Quotes that are left open, and cells that do have several lines."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import curvelearn as cl


def read(tmp_path, notes, column=3, n_rows=480, plain="ok", end="\n", delimiter=",", encoding="utf-8"):
    """A log whose load counts its rows, with some rows' notes replaced."""
    rows = [["when", "load", "heat"]]
    rows += [[str(when), str(i), f"{i % 7}.5"] for i, when in enumerate(pd.date_range("2024", None, n_rows, "h"))]
    for number, row in enumerate(rows, 1):
        if (note := "note" if number == 1 else notes.get(number, plain)) is not None:
            row.insert(column, note)
    path = tmp_path / "log.csv"
    path.write_bytes("".join(delimiter.join(row) + end for row in rows).encode(encoding))
    return cl.read_files(path, "load", time="when", period="day", ignore="note")


@pytest.mark.parametrize("column", [0, 2, 3])
@pytest.mark.parametrize(
    "notes",
    [
        {3: '"check'},
        {300: '"check meter 2'},
        {480: '"check'},
        {300: '"check', 400: '"check'},
        {300: '"check', 301: 'pipe 12"'},
        {300: '"', 302: '"'},
        {300: '"check, then reset', 400: '"a proper cell"'},
    ],
)
def test_a_stray_quote_is_refused_by_row(tmp_path, notes, column):
    with pytest.raises(ValueError, match=f"row {min(notes)}, column {column + 1} opens a quote"):
        read(tmp_path, notes, column)


@pytest.mark.parametrize(
    "form", [{"end": "\r"}, {"end": "\r\n", "delimiter": ";"}, {"encoding": "utf-16"}, {"plain": None}, {"plain": ""}]
)
def test_a_stray_quote_in_any_form_of_file(tmp_path, form):
    with pytest.raises(ValueError, match="row 300, column 4 opens a quote"):
        read(tmp_path, {300: '"check', 310: '"check'}, **form)


def test_a_stray_quote_early_in_a_long_file(tmp_path):
    with pytest.raises(ValueError, match=r"row 5\b.* quote"):
        read(tmp_path, {5: '"check'}, n_rows=9_600)


@pytest.mark.parametrize("column", [0, 2, 3])
@pytest.mark.parametrize(
    "note",
    [
        '"two\nlines"',
        '"checked\nreset, cleaned, sealed, signed"',
        '"to do:\n\n1, 2 and 3 May\nwires, fuse, lid, seal\nthen, as ever, test, sign\n"',
        '"a ""quoted"" word\r\n12 High Street, Leeds"',
        'pipe 12"',
    ],
)
def test_cells_of_several_lines_lose_no_row(tmp_path, note, column):
    cases = read(tmp_path, dict.fromkeys([3, 300, 481], note), column)
    assert_array_equal(cases.y.values.ravel(), range(480))
