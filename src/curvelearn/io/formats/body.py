"""The rows below a header that hold data: not empty rows, comments, units, totals, or notes below the table."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.checks import warn
from curvelearn.io.formats.header import MAX_HEAD_ROWS, NUMBER, tidy_header
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.parsing.cells import Cells
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_VALUE = rf"^[-+(]?[.,]?\d[^a-zA-Z]*(\d[eE][-+]?\d+|[ T]\d.*)?$|{stamps.DATED}"  # a number, a time or a date


def table_below(
    source: str,
    name: str,
    headers: list[str],
    columns: list[Cells],
    first_row: int,
    settings: FileSettings,
    **form: Any,
) -> FileTable:
    """The table in the cells below a header. `form` holds further fields of `FileTable`."""
    headers = [tidy_header(header) for header in headers]
    headers[0] = re.sub(r"^# |^#(?=[^\W\d]+$)", "", headers[0]) if not find(headers[0], settings.time) else headers[0]
    if (errors := cells.matches(pa.array(headers), cells.SPREADSHEET_ERROR)).any():
        raise ValueError(
            f"{source}, column {errors.argmax() + 1} has the header {headers[errors.argmax()]}. Correct it."
        )
    rows, kept = first_row + np.arange(len(columns[0])), np.flatnonzero(~_empty_rows(columns))
    time = next((headers.index(found) for own in settings.time if (found := find(own, headers))), None)
    first = next((j for j, column in enumerate(columns) if not cells.is_blank(column.take(kept[:9])).all()), 0)
    while len(kept) > 1 and _is_units(columns[first:], kept, columns[first if time is None else time]):
        warn(f"{source}, row {rows[kept[0]]} is taken for a row of units, not for data.")
        kept = kept[1:]
    if len(kept) and (
        end := _end_of_table(columns[first:], kept, headers[first:], None if time is None else columns[time])
    ):
        warn(f"{source}, from row {rows[kept[end]]} on, is taken for notes or another table, not for data.")
        kept = kept[:end]
    if len(kept) > 1 and _is_total(columns, kept):
        warn(f"{source}, row {rows[kept[-1]]} is taken for a row of totals, not for data.")
        kept = kept[:-1]
    if len(kept) < len(rows):
        unbroken = len(kept) and kept[-1] - kept[0] == len(kept) - 1
        columns = [part[kept[0] : kept[-1] + 1] if unbroken else part.take(kept) for part in columns]
    named = [bool(header) and not form["headless"] for header in headers]
    used = [j for j, column in enumerate(columns) if named[j] or not cells.is_blank(column).all()]
    if form["headless"]:  # a gap in every curve still has its place on the grid
        used = list(range(used[0], used[-1] + 1))
    for j in [j for j in used[1:] if not headers[j]]:
        if cells.holds_numbers(columns[j]):
            row = rows[kept[cells.is_blank(columns[j]).argmin()]]
            raise ValueError(
                f"{source}, row {row} has a value in column {j + 1}, which has no header. Give every column a "
                "header, and put quotes around any cell that holds the separator."
            )
        warn(f"{source}, column {j + 1} has no header, so it is not used.")
        used.remove(j)
    headers, columns = [headers[j] for j in used], [columns[j] for j in used]
    return FileTable.in_memory(source, name, headers, columns, rows[kept], settings, **form)


def _empty_rows(columns: list[Cells]) -> Array:
    """Rows with no value, and comments."""
    empty = cells.is_blank(columns[0])
    for column in columns[1:]:
        if not empty.any():
            break
        empty[empty] = cells.is_blank(column.filter(empty))
    if cells.is_text(columns[0]) and pc.any(pc.starts_with(columns[0], "# ")).as_py():
        empty |= cells.matches(columns[0], r"^# +\D")
    return empty


def _is_units(columns: list[Cells], kept: Array, key: Cells) -> bool:
    """A first row of words above numbers, which lacks the id or the time that the `key` column has below."""
    own, *below = cells.matches(cells.as_text(key.take(kept[:6])), _VALUE)
    if own or not (below[-1] or cells.is_blank(key[kept[0] : kept[0] + 1])[0]):
        return False
    texts = [str(column[kept[0]].as_py() or "").strip() for column in columns[:MAX_HEAD_ROWS]]
    numbers = any(
        NUMBER.fullmatch(text) or not cells.is_text(own) for text, own in zip(texts, columns, strict=False) if text
    )
    beside = (own for text, own in zip(texts, columns, strict=False) if text and own is not key)
    return not numbers and any(cells.holds_numbers(own[kept[min(3, len(kept) - 1)] :]) for own in beside)


def _end_of_table(columns: list[Cells], kept: Array, headers: list[str], time: Cells | None) -> int | None:
    """Where notes start, among the `kept` rows. No row of data may follow them, unless below a header of its own."""
    after_gap = np.flatnonzero(np.diff(kept, prepend=kept[0]) > 1)
    starts = np.union1d(after_gap, np.arange(max(1, len(kept) - MAX_HEAD_ROWS), len(kept)))

    def texts(rows: Array) -> list[Cells]:
        return [cells.as_text(column.take(rows)) for column in columns[:20]]

    def n_filled(parts: list[Cells]) -> Array:
        return np.sum([np.asarray(part.is_valid()) for part in parts], axis=0)

    def are_notes(rows: Array) -> Array:
        """Rows with a word for their time, or with prose that leaves most cells empty."""
        parts = texts(rows)
        prose = cells.matches(parts[0], r"\pL.*[ :]") & ~cells.matches(parts[0], stamps.DATED)
        apart = np.isin(rows, kept[after_gap]) | (not cells.matches(texts(kept[:20])[0], " ").any())
        notes = prose & apart & (2 * n_filled(parts) <= len(parts) + 1)
        if time is None:
            return notes
        times = cells.as_text(time.take(rows))
        is_word = cells.matches(times, r"^[^-+.,\d]") & ~cells.matches(times, f"{stamps.DATED}|{cells.NO_NUMBER}")
        return is_word | (np.asarray(times.is_null()) & (notes | (n_filled(parts) == 1)))

    for start in starts[are_notes(kept[starts])] if len(starts) else ():
        rest = kept[start : start + MAX_HEAD_ROWS]
        parts = texts(rest)
        full = 2 * n_filled(parts) > len(parts) + 1
        is_data = full & ~are_notes(rest) & np.asarray((parts[0] if time is None else time.take(rest)).is_valid())
        above = zip(*(part[: is_data.argmax()].to_pylist() for part in parts), strict=True)
        names = [{*filter(None, row)} for row in above if not any(NUMBER.fullmatch(cell or "") for cell in row)]
        if not is_data.any() or (start in after_gap and any(len(row) > 1 and not row <= {*headers} for row in names)):
            return int(start)
    return None


def _is_total(columns: list[Cells], kept: Array) -> bool:
    """A last row that starts with a word such as Total, which no other row has there."""
    column = next(column for column in columns if column[kept[-1]].is_valid)
    label = str(column[kept[-1]].as_py()).strip()
    if not _TOTAL.fullmatch(label):
        return False
    others = column[: kept[-1]].cast(pa.string())
    return not cells.matches(others, rf"^\s*{label}\s*$").any()
