"""What the XML of a zipped workbook says and calamine does not pass on. Older, unzipped formats give nothing."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from curvelearn.io.table import check_size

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
    return any(re.search(rb'date1904="(1|true)"', xml) for xml in _members(path, r"xl/workbook\.xml"))


def survey(path: Path) -> tuple[bool, bool]:
    """Whether an Excel workbook may have merged cells, and formulas with no result, as a script leaves them.

    Finding either takes a second pass over the cells, which most workbooks can be spared.
    """
    merged, uncalculated = path.suffix.lower() in (".xls", ".xlsb"), False
    for xml in _members(path, r"xl/worksheets/[^/]+\.xml"):
        merged |= b"mergeCell" in xml
        for match in re.finditer(rb"</f>(<v ?/>|<v></v>)?</c>", xml):
            cell = xml[xml.rfind(b"<c ", 0, match.start()) : match.start()]
            uncalculated |= b't="str"' not in cell  # empty text is a result
    return merged, uncalculated


def formula_cells(path: Path) -> dict[str, list[Cell]]:
    """The formulas of each sheet."""
    import openpyxl

    found = {}
    with path.open("rb") as file:
        for sheet in openpyxl.load_workbook(file, read_only=True).worksheets:
            formulas = (cell for row in sheet.rows for cell in row if cell.data_type == "f")
            found[sheet.title] = [(cell.row - 1, cell.column - 1) for cell in formulas if cell.row and cell.column]
    return found


def ods_merged_ranges(path: Path) -> dict[str, list[tuple[Cell, Cell]]]:
    """The first and the last cell of each merged range, by sheet."""
    ranges: dict[str, list[tuple[Cell, Cell]]] = {}
    if not any(b"covered-table-cell" in xml for xml in _members(path, r"content\.xml")):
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


def _members(path: Path, pattern: str) -> Iterator[bytes]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            yield from (archive.read(name) for name in archive.namelist() if re.fullmatch(pattern, name))
