"""Spreadsheets: a table for each sheet."""

import datetime
import zipfile
import zlib
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from curvelearn.data.checks import listing
from curvelearn.io import previews
from curvelearn.io.formats import workbook_xml
from curvelearn.io.formats.body import table_below
from curvelearn.io.formats.header import find_header, first_rows, tidy_header
from curvelearn.io.formats.workbook_xml import MAX_SHEET_CELLS, Cell
from curvelearn.io.parsing.cells import UNCALCULATED, Cells
from curvelearn.io.parsing.stamps import DAY_ZERO, DAY_ZERO_1904
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable, check_size


def workbook_tables(path: Path, name: str, settings: FileSettings) -> list[FileTable]:
    import python_calamine

    try:
        workbook_xml.check_unpacked_size(path)
        has_merged, has_uncalculated = workbook_xml.survey(path)
        book = python_calamine.load_workbook(path)
        visible = python_calamine.SheetVisibleEnum.Visible
        shown = [about.name for about in book.sheets_metadata if about.visible == visible]
        chosen = [found for wanted in settings.sheet if (found := find(wanted, book.sheet_names))]
        if settings.sheet and not chosen and len(shown) > 1:
            raise ValueError(f"{path} has no sheet {listing(settings.sheet)}. It has {listing(shown, 20)}.")
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=has_merged) for title in chosen or shown}
        merged = {title: sheet.merged_cell_ranges for title, sheet in sheets.items() if has_merged}
        merged |= workbook_xml.ods_merged_ranges(path)
        formulas = workbook_xml.formula_cells(path) if has_uncalculated else {}
        day_zero = DAY_ZERO_1904 if workbook_xml.counts_from_1904(path) else DAY_ZERO
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error, ParseError) as error:
        raise ValueError(f"{path} is damaged, locked or not a workbook ({error}). Save it again.") from None
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.width > (len(sheets) > 1) and sheet.height > 1}
    if not sheets:
        raise ValueError(f"{path} has no sheet with a header and rows of data.")
    alone, tables = len(sheets) == 1 and len(settings.sheet) <= 1, []
    for title, sheet in sheets.items():
        source, own_name = (str(path), name) if alone else (f"{path}, sheet {title!r}", tidy_header(title))
        ranges = merged.get(title, []), formulas.get(title, [])
        headers, columns, first_row, headless = _sheet_body(sheet, source, *ranges, settings)
        form = {"categories": (), "day_zero": day_zero, "headless": headless}
        tables.append(table_below(source, own_name, headers, columns, first_row, settings, **form))
    return tables


def _sheet_body(
    sheet: Any, source: str, merged: list[tuple[Cell, Cell]], formulas: list[Cell], settings: FileSettings
) -> tuple[list[str], list[Cells], int, bool]:
    check_size(source, sheet.height, sheet.width, MAX_SHEET_CELLS)
    rows, (first_row, first_column) = sheet.to_python(preserve_errors=True), sheet.start

    def fill(value: Any, first: Cell, last: Cell) -> None:
        """Give the empty cells of a range a value."""
        columns = slice(max(first[1] - first_column, 0), max(last[1] - first_column + 1, 0))
        for row in rows[max(first[0] - first_row, 0) : max(last[0] - first_row + 1, 0)]:
            row[columns] = [value if cell == "" else cell for cell in row[columns]]

    for cell in formulas:
        fill(UNCALCULATED, cell, cell)
    head = first_rows(_texts(row) for row in rows)
    previews.note(source, lambda: enumerate(head, first_row + 1))
    headers, skip, headless = find_header(source, head, settings)
    for first, last in merged:  # below the header only, or a merged title would look like one
        i, j = first[0] - first_row, first[1] - first_column
        if skip <= i < len(rows) and 0 <= j < len(rows[i]):
            fill(rows[i][j], first, last)
    columns = [_sheet_column([row[j] for row in rows[skip:]]) for j in range(len(headers))]
    return headers, columns, first_row + skip + 1, headless


def _sheet_column(values: list[Any]) -> Cells:
    if all(type(value) in (float, int) or value == "" for value in values):
        return pa.array([None if value == "" else value for value in values], pa.float64())
    return pa.array([text or None for text in _texts(values)], pa.string())


def _texts(values: list[Any]) -> list[str]:
    """The cells of a row or a column. Whether a cell is a time of day depends on its neighbours."""
    if not {datetime.time, datetime.timedelta} & set(map(type, values)):
        return list(map(_cell_text, values))
    seconds = np.array(list(map(_seconds, values)))
    known = seconds[~np.isnan(seconds)]
    whole = np.ptp(known) >= 1 and np.abs(known - known.round()).max() < 0.05  # a fraction of a day is seldom exact
    return [
        _cell_text(value) if np.isnan(second) else _clock_text(round(second, 0 if whole else 6))
        for value, second in zip(values, seconds.tolist(), strict=True)
    ]


def _seconds(value: Any) -> float:
    """A time of day or a duration, and otherwise NaN. From 24:00 on, a time comes as one of the first dates."""
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
    if isinstance(value, datetime.date) and value.year in (1900, 1904) and value.month == 1:
        start = datetime.datetime(1899, 12, 31) if value.year == 1900 else datetime.datetime(1904, 1, 1)
        value = datetime.datetime.fromisoformat(value.isoformat()) - start
    return value.total_seconds() if isinstance(value, datetime.timedelta) else np.nan


def _clock_text(seconds: float) -> str:
    minutes, seconds = divmod(seconds, 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:09.6f}".removesuffix(".000000")


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, datetime.datetime):  # a day count in floating point is often a millisecond out
        return str((value + datetime.timedelta(seconds=0.5)).replace(microsecond=0))
    return str(getattr(value, "value", value))  # an error holds its text, such as #REF!
