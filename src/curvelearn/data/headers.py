"""The times that a table's headers, or an array's coordinates, stand for. They are read as a file's headers are."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, index_ids, listing
from curvelearn.io.parsing.cells import BadCell
from curvelearn.io.parsing.header_times import (
    MIN_NUMBERED,
    header_grid,
    is_moment,
    month_headers,
    numbered_headers,
    timed_headers,
)


class Times(NamedTuple):
    """Times as numbers, and the name of their unit if they were clock times, dates or months."""

    grid: Array
    name: str | None = None


def header_times(headers: pd.Index | None) -> Times | None:
    """The times that headers stand for, or None if they are only names or positions."""
    if headers is None or index_ids(headers) is None or not len(headers):
        return None
    if isinstance(headers, pd.MultiIndex):
        headers = _varying_level(headers)
    if headers.dtype.kind in "fiu" and not headers.hasnans:
        return Times(as_times(headers, "The row of headers"))
    texts = [_as_text(header) for header in headers]
    numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce").to_numpy(float)
    if not np.isnan(numbers).any():
        return Times(as_times(numbers, "The row of headers"))
    timed = {j for j, text in enumerate(texts) if is_moment(text) or not np.isnan(numbers[j])}
    timed.update(timed_headers(texts) or month_headers(texts))
    if len(timed) == len(texts):
        return _parsed(texts)
    if 2 * len(timed) > len(texts):
        raise ValueError(
            f"The headers are times, except {listing(headers.delete(sorted(timed)))}. "
            "Make that column the index, call it 'id', or drop it."
        )
    return _numbered(texts)


def given_times(grid: ArrayLike) -> Times:
    """The argument `grid`: numbers, or whatever headers may be."""
    if np.ndim(grid) == 1 and np.asarray(grid).dtype.kind in "mMOU":
        labels = pd.Index(np.asarray(grid))
        if not labels.hasnans and (times := header_times(labels)):
            return times
    return Times(as_times(grid, "grid"))


def _varying_level(headers: pd.MultiIndex) -> pd.Index:
    """`pivot` and `unstack` put the variable's name in a level above the times."""
    levels = [headers.get_level_values(level) for level in range(headers.nlevels)]
    varying = [level for level in levels if level.nunique() > 1] or levels[-1:]
    if len(varying) > 1:
        raise ValueError(
            f"The headers vary on {len(varying)} levels, as in {listing(headers, 2)}, so they are not the times of one "
            "curve. Select one variable's columns, or pass Curves with grid=."
        )
    return varying[0]


def _as_text(header: object) -> str:
    if isinstance(header, timedelta | np.timedelta64):
        header = pd.Timedelta(header)
    elif isinstance(header, pd.Period) and not header.freqstr.startswith("Y"):  # a year is a number, as in a file
        header = header.start_time
    return str(header).strip()


def _numbered(texts: list[str]) -> Times | None:
    """Headers such as t0, t6, t24 or load_09:00. Those that only count the columns, as x0, x1, x2 do, are names."""
    groups = [list(group.values()) for group in numbered_headers(texts, range(len(texts))).values()]
    if len(groups) != 1 or len(groups[0]) < max(len(texts), MIN_NUMBERED):
        return None
    times = _parsed(groups[0])
    only_count = times.name is None and times.grid[0] in (0, 1) and (np.diff(times.grid) == 1).all()
    return None if only_count else times


def _parsed(texts: list[str]) -> Times:
    try:
        return Times(*header_grid(texts, None, "."))
    except BadCell as bad:
        cause = bad.problem.partition(". ")[0].rstrip(".")  # the rest is a remedy for files
        raise ValueError(
            f"The header {texts[bad.position]!r} {cause}. Write the headers alike, with dates as 2024-01-31, or pass "
            "Curves with grid=."
        ) from None
