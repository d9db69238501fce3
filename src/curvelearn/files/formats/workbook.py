"""Spreadsheets: a table for each sheet."""

import datetime
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from curvelearn.data.checks import listing
from curvelearn.files.cells import Cells
from curvelearn.files.formats.header import first_rows, header_row, table_body, tidy_header
from curvelearn.files.settings import FileSettings, find
from curvelearn.files.table import Table, check_size

MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_SHEET_CELLS = 20_000_000


def workbook_tables(path: Path, name: str, settings: FileSettings) -> list[Table]:
    import python_calamine

    try:
        _check_unpacked_size(path)
        book = python_calamine.load_workbook(path)
        shown = [about.name for about in book.sheets_metadata if about.visible == type(about.visible).Visible]
        chosen = [found for wanted in settings.sheet if (found := find(wanted, book.sheet_names))]
        if settings.sheet and not chosen and len(shown) > 1:
            raise ValueError(f"{path} has no sheet {listing(settings.sheet)}. It has {listing(shown, 20)}.")
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen or shown}
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged, locked or not a workbook ({error}). Save it again.") from None
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.width > (len(sheets) > 1) and sheet.height > 1}
    if not sheets:
        raise ValueError(f"{path} has no sheet with a header and rows of data.")
    if len(sheets) == 1 and len(settings.sheet) <= 1:
        return [_sheet_table(sheet, str(path), name, settings) for sheet in sheets.values()]
    return [
        _sheet_table(sheet, f"{path}, sheet {title!r}", tidy_header(title), settings) for title, sheet in sheets.items()
    ]


def _sheet_table(sheet: Any, source: str, name: str, settings: FileSettings) -> Table:
    check_size(source, sheet.height, sheet.width, MAX_SHEET_CELLS)
    rows = sheet.to_python(skip_empty_area=True)
    head = first_rows([_cell_text(cell) for cell in row] for row in rows)
    top = header_row(head) or 0
    columns = [_sheet_column([row[j] for row in rows[top + 1 :]]) for j in range(len(head[top]))]
    numbers = (sheet.start or (0, 0))[0] + np.arange(top + 2, len(rows) + 1)
    return Table.holding(source, name, *table_body(source, head[top], columns, numbers), settings)


def _check_unpacked_size(path: Path) -> None:
    """A sheet is unpacked as a full rectangle, so one stray cell far away can ask for any amount of memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES // 2**30} GiB. Use CSV or Parquet.")
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(2048))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                check_size(str(path), int(corner[2]), width, 5 * MAX_SHEET_CELLS)


def _sheet_column(values: list[Any]) -> Cells:
    if all(type(value) in (float, int) or value == "" for value in values):
        return pa.array([None if value == "" else value for value in values], pa.float64())
    return pa.array([_cell_text(value) or None for value in values], pa.string())


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime.datetime):  # a day count in floating point is often a millisecond out
        return str((value + datetime.timedelta(seconds=0.5)).replace(microsecond=0))
    return str(value)
