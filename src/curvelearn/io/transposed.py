"""Tables with a row for each time and a column for each sample, as spectrometers and plate readers write them."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.header_times import header_grid, is_even, month_headers, timed_headers
from curvelearn.io.settings import find, words
from curvelearn.io.subjects import names_subjects
from curvelearn.io.table import FileTable
from curvelearn.io.variables import Variable, WideVariable

_AXIS = re.compile(r"wave|lambda|λ|time|freq|frame|energy|\b(nm|wl|cm-1)\b|[(\[].*[)\]]", re.IGNORECASE)


def transposed(tables: Sequence[FileTable], scalars: Collection[str]) -> tuple[list[FileTable], list[Variable]]:
    """The tables that describe the samples, and the curves in the others. The `scalars` are in the former."""
    firsts = {table: _texts(table, 0) for table in tables}

    def lists(table: FileTable, other: FileTable) -> bool:
        return 2 * len({*map(words, firsts[table])} & {*map(words, other.headers[1:])}) > len(table)

    def describes_samples(table: FileTable) -> bool:
        times = firsts[table][:20]
        if table.positions([table.settings.id or "id", *scalars]) and not table.positions(table.settings.time):
            return True
        if any(lists(table, other) and not lists(other, table) for other in tables):
            return True
        return not (table.positions(table.settings.time) or timed_headers(["", *times]) or month_headers(times))

    plain = [table for table in tables if describes_samples(table)]
    turned = [table for table in tables if table not in plain]
    listed = {text for table in plain for text in _texts(table, *table.positions([table.settings.id or "id"]) or [0])}
    shared = Counter(header for table in turned for header in table.headers)
    return plain, [_curves(table, listed, {header for header in shared if shared[header] > 1}) for table in turned]


def _texts(table: FileTable, position: int) -> list[str]:
    return [text or "" for text in cells.as_text(table.column(position)).to_pylist()]


def _curves(table: FileTable, listed: set[str], shared: set[str]) -> Variable:
    """`listed` are the ids in tables of samples, and `shared` the headers that several transposed tables have."""
    headers, time = table.headers, next(iter(table.positions(table.settings.time)), 0)
    samples = [j for j in table.others([time]) if headers[j] in listed or not cells.is_blank(table.column(j)).all()]
    # A column such as the temperature shows by its name, which has another form than A1, A2, ... and is no id.
    forms = {j: re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", headers[j])) for j in samples}
    usual, count = Counter(forms.values()).most_common(1)[0] if forms else ("", 0)
    start = next((j for j in samples if forms[j] == usual), 0)
    odd = [
        j for j in samples if forms[j] != usual and headers[j] not in listed and (j < start or headers[j] not in shared)
    ]
    if odd and "9" in usual and count >= 2 * len(odd):
        warn(f"In {table.source}, {listing(headers[j] for j in odd)} is not named like the samples, so it is not used.")
        samples = [j for j in samples if j not in odd]
    ids = np.array([headers[j] for j in samples], object)
    if len(set(ids)) < len(ids) or not len(ids):
        raise ValueError(f"With --transpose, the headers of {table.source} are the ids, so each must be different.")

    def read() -> Curves:
        values = table.matrix(samples)
        rows, texts = ~np.isnan(values).all(axis=1), np.array(_texts(table, time), object)
        try:
            grid, time_name = header_grid(list(texts[rows]), table.settings.date_order, table.mark)
        except cells.BadCell as bad:
            with table.locating_errors(time):
                raise cells.BadCell(np.flatnonzero(rows)[bad.position], bad.problem) from None
        return Curves(values[rows].T, grid, time_name=time_name or headers[time] or None)

    variable = WideVariable(table.name, table.source, lambda: ids, read)
    variable.layout = "transposed: a column for each curve"
    variable.keys = {headers[time]: "time"} if headers[time] else {}
    return variable


def ask_if_transposed(table: FileTable, are_curves: bool) -> None:
    """Refuse a table whose first column is more likely the grid than the ids. Samples are often called 1, 2, 3, ..."""
    first, *others = table.headers
    if find(first, ["id", table.settings.id or "id"]) or names_subjects(first) or len(table) < 3 or not are_curves:
        return
    column = table.column(0)
    if not cells.holds_numbers(column) or not cells.matches(cells.as_text(column), r"^[-+\d.,eE]+$").all():
        return
    grid = table.numbers(0)
    counted = len(others) > 1 and all(map(str.isdecimal, others)) and (np.diff([*map(int, others)]) == 1).all()
    if is_even(grid) and (_AXIS.search(first) or (counted and abs(grid[1] - grid[0]) != 1)):
        raise ValueError(
            f"The first column of {table.source}, {first!r}, holds evenly spaced numbers ({grid[0]:g}, {grid[1]:g}, "
            f"...), as a grid does. If each other column is a curve, add --transpose. For ids, name it with --id."
        )
