"""Find the header in the first rows of a grid of cells, below any titles, comments or tables of metadata."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice, zip_longest

import numpy as np
import pandas as pd

from curvelearn.io.parsing.cells import MISSING_WORDS, BadCell
from curvelearn.io.parsing.header_times import header_grid, is_even, is_moment, is_monotone, timed_headers
from curvelearn.io.settings import FileSettings, words

MAX_HEAD_ROWS = 500
MAX_TITLE_CELLS = 1_000
NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
OWN_READER = (
    "For a vendor's own format, such as EPW or NEM12, a DataFrame from its usual reader will do: pass it to "
    "read_files, or save it as CSV."
)


def first_rows(rows: Iterable[list[str]]) -> list[list[str]]:
    """The rows to look for the header in: enough that their later half is data, and so fewer of a wide table."""
    head, n_rows, n_cells, enough = [], 0, 0, MAX_HEAD_ROWS
    for row in islice(rows, 10 * MAX_HEAD_ROWS):
        head.append(cells := [cell.strip() for cell in row])
        if any(cells) and not cells[0].startswith("#"):
            n_rows += 1
            if n_cells <= MAX_TITLE_CELLS:
                n_cells, enough = n_cells + sum(map(bool, cells)), min(MAX_HEAD_ROWS, 2 * n_rows + 8)
        if n_rows == enough:
            break
    return head


def tidy_header(header: object) -> str:
    return unicodedata.normalize("NFC", " ".join(str(header).replace("\ufeff", "").split()))


def find_header(source: str, head: list[list[str]], settings: FileSettings) -> tuple[list[str], int, bool]:
    """The headers, the number of rows above the data, and whether the file lacks a header.

    Only a matrix of numbers or a column of dates may lack one. Its columns are then called 1, 2, 3, ...
    """
    numbers = [i for i, row in enumerate(head) if any(row)]
    if not (rows := [head[i] for i in numbers]):
        raise ValueError(f"{source} is empty.")
    if (top := _named_row(rows, settings)) is None:
        top = _likely_row(rows)
        while top and _is_matrix_row(rows[top]) and rows[top][0] and _is_matrix_row(rows[top - 1]):
            top -= 1  # a curve with gaps is no title
        # Some formats have records of several types, each starting with the number of its type.
        has_records = top and all(row[0].isdigit() and any(row[1:]) for row in rows[top - 1 : top + 1])
        if has_records or _is_data(rows[top:], settings):
            is_matrix = all(map(_is_matrix_row, rows[top : top + 3])) and not (settings.time or has_records)
            if is_matrix or sum(map(bool, rows[top])) == 1:
                return [str(j + 1) for j in range(max(map(len, rows[top:])))], numbers[top], True
            raise ValueError(
                f"In {source} no table was found: row {numbers[top] + 1} holds data, and no header was found above "
                f"it. Add a row that names each column. {OWN_READER}"
            )
    headers, last = _with_second_row(rows, top, settings)
    return headers, numbers[last] + 1, False


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell in MISSING_WORDS or is_moment(cell)


def _is_matrix_row(row: list[str]) -> bool:
    return sum(map(bool, row)) > 1 and all(NUMBER.fullmatch(cell) or cell in MISSING_WORDS for cell in row if cell)


def _named_row(rows: list[list[str]], settings: FileSettings) -> int | None:
    """The row that, with any second row, holds the most named columns. Of several, the first that is not narrow."""
    counts = {}
    for i, row in enumerate(rows):
        if count := _n_named(row, below := rows[i + 1 : i + 6], settings):
            counts[i] = max(count, _n_named(_with_second_row(rows, i, settings)[0], below, settings))
    widths = {i: sum(map(bool, rows[i])) for i, count in counts.items() if count == max(counts.values())}
    return next((i for i, width in widths.items() if 2 * width > max(widths.values())), None)


def _n_named(row: list[str], below: list[list[str]], settings: FileSettings) -> int:
    """How many of the columns that the user named a row holds. Times and responses must stand above digits."""
    filled = [*filter(None, row)]
    if not below or 3 * len(filled) < sum(map(bool, below[-1])) or (len(filled) == 2 and is_value(filled[1])):
        return 0  # metadata, such as Time,10:32
    labels, values = settings.header_words
    found = {words(cell.lstrip("#")): j for j, cell in enumerate(row[:MAX_TITLE_CELLS]) if not NUMBER.fullmatch(cell)}
    under = ("".join(cell for other in below for cell in other[j : j + 1]) for key, j in found.items() if key in values)
    return len(labels & found.keys()) + sum(bool(re.search(r"\d", text)) for text in under)


def _likely_row(rows: list[list[str]]) -> int:
    """The first row that fills the columns in which the later rows have values."""
    filled = [{j for j, cell in enumerate(row) if cell} for row in rows]
    numeric = [own for own, row in zip(filled, rows, strict=True) if sum(map(is_value, row[:5])) > 1]
    later = numeric if 2 * len(numeric) >= len(rows) else filled  # notes below a short table do not count
    later = later[len(later) // 2 :]
    counts = np.bincount([column for columns in later for column in columns])
    usual = np.flatnonzero(2 * counts > len(later)).tolist()
    first, width = min(usual, default=0), max(map(len, later))  # the first, an index, often has no header
    # A comment may be the header only if it has a cell for each column.
    broad = [
        i for i, own in enumerate(filled) if (len(own) == width if rows[i][0][:1] == "#" else 2 * len(own) >= width)
    ]
    plain = [i for i in broad if rows[i][0][:1] != "#"] or broad
    whole = [i for i in plain if filled[i] >= {*usual[1:]} and max(filled[i]) > first] or plain
    # A table of metadata may be wider than the table, and the header below it then shows by its id.
    after_wider = (i for i in whole[1:] if filled[i - 1] - filled[i] and rows[i][min(filled[i])].lower() == "id")
    found = next(after_wider, whole[0]) if filled[whole[0]] - {0, *usual} else whole[0]
    if width == 1:  # a title looks like a header
        found = next((i for i in plain if is_value("".join(rows[i]))), found)
    above = [i for i in broad if i < found and len(filled[i]) >= max(min(2, width), 0.6 * width)]
    is_data = any(map(NUMBER.fullmatch if width > 1 else is_value, rows[found])) and "id" not in map(
        str.lower, rows[found]
    )
    return above[-1] if above and is_data else found


def _is_data(rows: list[list[str]], settings: FileSettings) -> bool:
    """Whether the first of some rows is data. If it starts with a number or a date, it is a header only as a grid."""
    row, *below = rows[:20]
    start = min(next(j for j, cell in enumerate(own) if cell) for own in (row, *below))
    if not is_value(row[start]) or "id" in map(str.lower, row):
        return False
    if len(timed := timed_headers(row)) < 2 or row[start] in MISSING_WORDS:
        return not below or sum(map(is_value, row)) >= sum(map(is_value, below[0]))
    try:
        grid, unit = header_grid([row[j] for j in timed], settings.date_order, "," if "," in "".join(row) else ".")
    except BadCell:
        return not all(is_moment(row[j]) for j in timed)
    if unit or settings.no_header or not is_monotone(grid):
        return not unit
    # A curve that only rises is told from a grid by its uneven steps, and by its likeness to the rows below.
    texts = pd.Series(pd.DataFrame(below).reindex(columns=timed).to_numpy().ravel(), dtype=str).str.replace(",", ".")
    others = pd.to_numeric(texts, errors="coerce").to_numpy(float).reshape(-1, len(grid))
    if is_even(grid) or not below or np.mean(np.diff(others) * (grid[1] - grid[0]) >= 0) < 0.9:
        return not (below or is_even(grid))
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    return bool(np.mean((grid >= 2 * low - high) & (grid <= 2 * high - low)) > 0.75)


def _with_second_row(rows: list[list[str]], top: int, settings: FileSettings) -> tuple[list[str], int]:
    """The headers and their last row. Two rows are joined if that gives a named column, or tells the columns apart."""
    keys, below = {words(name) for name in (*settings.time, *settings.id_columns)}, rows[top + 2 : top + 7]
    used = {j for row in below for j, cell in enumerate(row) if cell}
    first = min(used, default=0)

    def rank(option: tuple[list[str], int]) -> tuple[bool, int]:
        names = [name for j, name in enumerate(option[0]) if j > first and (name or j in used)]
        return len(set(names) - {""}) == len(names), _n_named(option[0], below, settings)

    options = [(rows[top], top)]
    for last in range(max(top, 1), top + 2 if below else top + 1):
        upper, lower = rows[last - 1 : last + 1]
        is_header = last == top or not any(lower[first : first + 1])
        is_header = is_header or (not any(map(is_value, lower)) and any(map(is_value, below[0])))
        if is_header and any(upper[1:]) and not any(map(NUMBER.fullmatch, upper)):
            joined, group = [], ""
            for above, own in zip_longest(upper, lower, fillvalue=""):
                group = above or group  # a name spans the blanks after it
                key = next((name for name in (own, above) if words(name) in keys), None)
                joined.append(key or (f"{group} {own}".strip() if own else above))
            options.append((joined, last))
    return max(options, key=rank)
