"""Find the table in a grid of cells: below any title, and without empty rows, a row of units or a row of totals."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.data.checks import warn
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.cells import Cells

MAX_HEAD_ROWS = 200
MAX_TITLE_CELLS = 1_000
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)


def first_rows(rows: Iterable[list[str]]) -> list[list[str]]:
    """The rows to look for the header in: enough that their later half is data, and so fewer of a wide table."""
    head, n_filled, enough = [], 0, MAX_HEAD_ROWS
    for row in rows:
        head.append(row)
        if n_filled <= MAX_TITLE_CELLS:
            n_filled += sum(map(bool, row))
            enough = min(MAX_HEAD_ROWS, 2 * len(head) + 8)
        if len(head) == enough:
            break
    return head


def header_row(head: Sequence[Sequence[str]]) -> int | None:
    """The first row that names the columns in which the later rows have values; None if all rows are empty."""
    filled = {i: {j for j, cell in enumerate(row) if cell.strip()} for i, row in enumerate(head)}
    filled = {i: columns for i, columns in filled.items() if columns}
    if not filled:
        return None
    later = list(filled.values())[len(filled) // 2 :]
    counts = np.bincount([column for columns in later for column in columns])
    usual = set(np.flatnonzero(2 * counts > len(later)).tolist()) - {0}  # an index column often has no header
    width = max(map(len, later))
    broad = [i for i, columns in filled.items() if 2 * len(columns) >= width]
    plain = [i for i in broad if not head[i][min(filled[i])].startswith("#")] or broad
    found = next((i for i in plain if filled[i] >= usual and (max(filled[i]) > 0 or width == 1)), plain[0])
    above = [i for i in broad if i < found and len(filled[i]) >= max(2, 0.6 * width)]
    is_data = any(_NUMBER.fullmatch(cell.strip()) for cell in head[found]) and head[found][0].lower() != "id"
    return above[-1] if above and is_data else found


def tidy_header(header: object) -> str:
    return unicodedata.normalize("NFC", " ".join(str(header).replace("\ufeff", "").split()))


def table_body(
    source: str, headers: list[str], columns: list[Cells], rows: Array
) -> tuple[list[str], list[Cells], Array]:
    """The headers, columns and row numbers that hold data."""
    headers = [tidy_header(header) for header in headers] + [""] * (len(columns) - len(headers))
    headers[0] = headers[0].removeprefix("# ")
    if (errors := cells.matches(pa.array(headers), cells.SPREADSHEET_ERROR)).any():
        raise ValueError(
            f"{source}, column {errors.argmax() + 1} has the header {headers[errors.argmax()]}. Correct it."
        )
    kept = np.flatnonzero(~_empty_rows(columns))
    for end, is_extra, what in ((0, _is_units, "units"), (-1, _is_total, "totals")):
        if len(kept) > 1 and is_extra(columns, kept):
            warn(f"{source}, row {rows[kept[end]]} is taken for a row of {what}, not for data.")
            kept = np.delete(kept, end)
    if len(kept) < len(rows):
        unbroken = len(kept) and kept[-1] - kept[0] == len(kept) - 1
        columns = [part[kept[0] : kept[-1] + 1] if unbroken else part.take(kept) for part in columns]
    used = [j for j, column in enumerate(columns) if headers[j] or not cells.is_blank(column).all()]
    for j in [j for j in used[1:] if not headers[j]]:
        if cells.holds_numbers(columns[j]):
            row = rows[kept[cells.is_blank(columns[j]).argmin()]]
            raise ValueError(
                f"{source}, row {row} has a value in column {j + 1}, which has no header. Give every column a "
                "header, and put quotes around any cell that holds the separator."
            )
        warn(f"{source}, column {j + 1} has no header, so it is not used.")
        used.remove(j)
    return [headers[j] for j in used], [columns[j] for j in used], rows[kept]


def _empty_rows(columns: list[Cells]) -> Array:
    empty = cells.is_blank(columns[0])
    for column in columns[1:]:
        if not empty.any():
            break
        empty[empty] = cells.is_blank(column.filter(empty))
    return empty


def _is_units(columns: list[Cells], kept: Array) -> bool:
    """A first row that starts with an empty cell and has only words, each above numbers."""
    for position, column in enumerate(columns):
        value = column[kept[0]].as_py()
        text = "" if value is None else str(value).strip()
        if text and (not position or _NUMBER.fullmatch(text) or not cells.holds_numbers(column[kept[1] :])):
            return False
    return True


def _is_total(columns: list[Cells], kept: Array) -> bool:
    """A last row that starts with a word such as Total, which no other row has there."""
    column = next(column for column in columns if column[kept[-1]].is_valid)
    label = str(column[kept[-1]].as_py()).strip()
    if not _TOTAL.fullmatch(label):
        return False
    others = column[: kept[-1]].cast(pa.string())
    return not cells.matches(others, rf"^\s*{label}\s*$").any()
