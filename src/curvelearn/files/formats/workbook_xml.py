"""What the XML of a zipped workbook says and calamine does not pass on. Older, unzipped formats give nothing."""

import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from curvelearn.files.table import check_size

MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_SHEET_CELLS = 20_000_000

Cell = tuple[int, int]  # row and column, from 0
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def check_unpacked_size(path: Path) -> None:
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


def counts_from_1904(path: Path) -> bool:
    """Whether days are counted from 1904, as in workbooks from old Macs, and not from 1900."""
    return _has(path, r"xl/workbook\.xml", rb'date1904="(1|true)"')


def formula_cells(path: Path) -> dict[str, list[Cell]]:
    """The formulas of each sheet, if the workbook has any without a result, as a script leaves them."""
    if not _has(path, r"xl/worksheets/[^/]+\.xml", rb"</f>(<v ?/>|<v></v>)?</c>"):
        return {}
    import openpyxl

    with path.open("rb") as file:
        return {
            sheet.title: [
                (cell.row - 1, cell.column - 1) for row in sheet.rows for cell in row if cell.data_type == "f"
            ]
            for sheet in openpyxl.load_workbook(file, read_only=True).worksheets
        }


def ods_merged_ranges(path: Path) -> dict[str, list[tuple[Cell, Cell]]]:
    """The first and the last cell of each merged range, by sheet."""
    ranges: dict[str, list[tuple[Cell, Cell]]] = {}
    if not _has(path, r"content\.xml", rb"covered-table-cell"):
        return ranges

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        found, i = [], 0
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                j = 0
                for cell in element:
                    last = (i + count(cell, "rows-spanned") - 1, j + count(cell, "columns-spanned") - 1)
                    if last != (i, j):
                        found.append(((i, j), last))
                    j += count(cell, "columns-repeated")
                i += count(element, "rows-repeated")
                element.clear()
            elif element.tag == f"{_TABLE}table":
                ranges[element.get(f"{_TABLE}name", "")], found, i = found, [], 0
    return ranges


def _has(path: Path, members: str, pattern: bytes) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(re.search(pattern, archive.read(name)) for name in archive.namelist() if re.fullmatch(members, name))
