"""Tell a quoted cell of several lines from the rows that a stray quote has swallowed."""

import csv
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow.compute as pc

from curvelearn.io.parsing.cells import MISSING_WORDS, Cells

_LINE_BREAK = re.compile(r"[\r\n]+")


def checked_records(source: str, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each row."""
    reader, row, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, 0
    try:
        for row, record in enumerate(reader, 1):
            if reader.line_num > line + 1:
                _check_record(source, row, record, delimiter)
            line = reader.line_num
            yield record
    except csv.Error as error:
        raise ValueError(f"{source}, row {row + 1} is not well formed ({error}). Look for a quote left open.") from None


def check_columns(source: str, columns: list[Cells], first_row: int, delimiter: str) -> None:
    """The same check for rows that Arrow has parsed. A swallowed row leaves separators and a line break in a cell."""
    for column in columns:
        crowded = pc.fill_null(pc.greater_equal(pc.count_substring(column, delimiter), len(columns) - 1), False)
        positions = np.flatnonzero(crowded)
        positions = positions[np.asarray(pc.match_substring_regex(column.take(positions), _LINE_BREAK.pattern))]
        if len(positions):
            records = zip(*(pc.fill_null(part.take(positions), "").to_pylist() for part in columns), strict=True)
            for position, record in zip(positions, records, strict=True):
                _check_record(source, first_row + position, list(record), delimiter)


def _check_record(source: str, row: int, record: list[str], delimiter: str) -> None:
    """Refuse a record whose lines, with the quotes taken away, read as rows of their own."""
    opened = next((j for j, cell in enumerate(record) if _LINE_BREAK.search(cell)), 0)
    first, *later = (line.split(delimiter) for line in _LINE_BREAK.split(delimiter.join(record)))
    later = [line for line in later if "".join(line).strip()]
    even = all(len(line) == len(first) for line in later)
    # Numbers, stamps and ids keep their form from row to row, and prose does not.
    forms = {j: _form(cell) for j, cell in enumerate(first) if j != opened and re.search(r"\d", cell)}

    def is_row(line: list[str]) -> bool:
        filled = [j for j in forms if j < len(line) and line[j].strip() not in ("", *MISSING_WORDS)]
        votes = [_form(line[j]) == forms[j] for j in filled]
        if not votes:
            return even
        return len(line) >= max(2, min(len(first), len(record)) - 1) and 2 * sum(votes) > len(votes)

    # A first line that is short of cells goes on in the next, unless several rows follow.
    if len(first) > 1 and sum(map(is_row, later)) >= (1 if len(first) >= len(record) else 2):
        raise ValueError(
            f'{source}, row {row}, column {opened + 1} opens a quote (") that is not closed on its line, and hides '
            f"the {len(later):,} line{'s' * (len(later) > 1)} after it. Remove or close the quote. If the cell does "
            "have several lines, join them into one."
        )


def _form(cell: str) -> str:
    """A cell with 9 for each number and a for each word."""
    return re.sub(r"[^9]+", "a", re.sub(r"[-+.,:/ ]*\d(e?[-+.,:/ \d])*", "9", cell.strip(' "')))
