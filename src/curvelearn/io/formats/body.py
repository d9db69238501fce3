"""The rows below a header that hold data: not empty rows, comments, units, totals, or notes below the table."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.checks import warn
from curvelearn.io.formats.header import MAX_HEAD_ROWS, is_value, tidy_header
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.parsing.cells import Cells
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable

_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_VALUE = rf"^[-+(]?[.,]?\d[^a-zA-Z]*(\d[eE][-+]?\d+|[ T]\d.*)?$|{stamps.DATED}"  # a number, a time or a date


def table_below(
    source: str, name: str, headers: list[str], columns: list[Cells], top: int, settings: FileSettings, **form: Any
) -> FileTable:
    """The table in the cells below a header, from row `top` on. `form` holds further fields of `FileTable`."""
    headers = [tidy_header(header) for header in headers]
    if headers[0] not in (*settings.time, *settings.id_columns):  # the header may be a comment
        headers[0] = re.sub(r"^# |^#(?=[^\W\d]+$)", "", headers[0])
    if (errors := cells.matches(pa.array(headers), cells.SPREADSHEET_ERROR)).any():
        raise ValueError(
            f"{source}, column {errors.argmax() + 1} has the header {headers[errors.argmax()]}. Correct it."
        )
    rows, kept = top + np.arange(len(columns[0])), np.flatnonzero(~_empty_rows(columns))
    if not len(kept):
        raise ValueError(f"{source} has a header but no rows of data.")
    first = next(j for j, column in enumerate(columns) if _texts(column, kept[:9]).null_count < len(kept[:9]))
    time = next((columns[headers.index(own)] for wanted in settings.time if (own := find(wanted, headers))), None)
    leading = columns[first : first + 20]  # enough to tell what a row is
    while len(kept) > 1 and _is_units(leading, kept, time):
        warn(f"{source}, row {rows[kept[0]]} is taken for a row of units, not for data.")
        kept = kept[1:]
    has_times = time is not None and cells.matches(_texts(time, kept[:1]), _VALUE)[0]
    if end := _end_of_table(leading, kept, headers, time if has_times else None):
        warn(f"{source}, from row {rows[kept[end]]} on, is taken for notes or another table, not for data.")
        kept = kept[:end]
    if len(kept) > 1 and _is_total(columns, kept):
        warn(f"{source}, row {rows[kept[-1]]} is taken for a row of totals, not for data.")
        kept = kept[:-1]
    if len(kept) < len(rows):
        unbroken = kept[-1] - kept[0] == len(kept) - 1
        columns = [part[kept[0] : kept[-1] + 1] if unbroken else part.take(kept) for part in columns]
    used = [j for j, column in enumerate(columns) if headers[j] or not cells.has_no_value(column)]
    if form["headless"]:  # only the margins go, since a gap in every curve has its place on the grid
        filled = [j for j in used if not cells.is_blank(columns[j]).all()]
        used = used[filled[0] : filled[-1] + 1]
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
    first = columns[0]
    empty = np.ones(len(first), bool)
    if cells.is_text(first):  # comparing is quicker than trimming, and rules out nearly every row
        empty = np.array(pc.fill_null(pc.or_(pc.less(first, "$"), pc.greater(first, "~")), True))
    comments = np.flatnonzero(empty)[cells.matches(cells.as_text(first.filter(empty)), r"^# +\D")]
    for column in columns:
        if not empty.any():
            break
        empty[empty] = cells.is_blank(column.filter(empty))
    empty[comments] = True
    return empty


def _texts(column: Cells, rows: Array) -> Cells:
    """The text in some rows, in rising order. Slicing first spares Arrow from joining a long column's chunks."""
    return cells.as_text(column[rows[0] : rows[-1] + 1].take(rows - rows[0]))


def _is_units(columns: list[Cells], kept: Array, time: Cells | None) -> bool:
    """A first row of words above numbers, which lacks the time, or else the id, that the rows below have."""
    key = columns[0] if time is None else time
    own, *below = cells.matches(keys := _texts(key, kept[:6]), _VALUE)
    if own or (keys[0].is_valid and not below[-1]):
        return False
    filled = [(text, own) for own in columns if own is not key and (text := _texts(own, kept[:1])[0].as_py())]
    above_numbers = [cells.holds_numbers(column[kept[min(3, len(kept) - 1)] :]) for _, column in filled]
    if time is None and keys[0].is_valid and not (len(filled) > 1 and all(above_numbers)):
        return False  # one id of another form, with its labels
    return any(above_numbers) and not any(is_value(text) for text, _ in filled)


def _end_of_table(columns: list[Cells], kept: Array, headers: list[str], time: Cells | None) -> int | None:
    """Where notes start, among the `kept` rows. No row of data may follow them, unless below a header of its own."""
    after_gap = 1 + np.flatnonzero(np.diff(kept) > 1)
    has_spaces = cells.matches(_texts(columns[0], kept[:20])[:-1], " ").any()

    def notes_and_data(positions: Array) -> tuple[Array, Array]:
        """A note is prose that leaves most cells empty, or has words for its time."""
        first, *others = parts = [_texts(column, kept[positions]) for column in columns]
        keys, is_apart = first if time is None else _texts(time, kept[positions]), np.isin(positions, after_gap)
        n_filled, has_key = np.sum([part.is_valid() for part in parts], axis=0), np.asarray(keys.is_valid())
        n_values, is_full = sum(cells.matches(part, _VALUE) * 1 for part in others), 2 * n_filled > len(parts) + 1
        is_prose = cells.matches(first, r"\pL.*[ :]") & ~cells.matches(first, stamps.DATED) & ~is_full
        is_note = is_prose & (n_values <= is_apart) & (is_apart | (not has_spaces))
        if time is not None:  # a full row whose time starts with a digit is only mistyped
            is_word = has_key & ~cells.matches(keys, _VALUE) & ~cells.matches(keys, cells.NO_NUMBER)
            is_note |= (is_word & ~(is_full & cells.matches(keys, r"^\d"))) | (~has_key & (n_filled == 1))
        return is_note, has_key & ~is_note & (is_full | (n_values > 0))

    starts = np.union1d(after_gap, np.arange(len(kept))[-MAX_HEAD_ROWS:])
    for start in filter(None, starts[notes_and_data(starts)[0]]):
        rest = np.arange(start, min(start + MAX_HEAD_ROWS, len(kept)))
        is_data = notes_and_data(rest)[1]
        above = zip(*(_texts(column, kept[rest])[: is_data.argmax()].to_pylist() for column in columns), strict=True)
        names = ({*filter(None, row)} for row in above if not any(map(is_value, filter(None, row))))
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
