"""Check what a plot is asked to draw."""

from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd

from curvelearn.data.checks import check_count, listing
from curvelearn.data.column import unwrapped
from curvelearn.data.sample import Sample

_Kind = TypeVar("_Kind")


def expect(value: object, kind: type[_Kind], what: str, source: str = "") -> _Kind:
    """Refuse an argument of the wrong kind, such as the dict that several responses give."""
    if isinstance(value, Mapping):
        raise ValueError(f"{what} is a dict of {listing(value)}. Plot one of them at a time.")
    value = unwrapped(value)
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be {source or kind.__name__}, not {type(value).__name__}.")
    return value


def table_with(table: object, columns: Sequence[str], source: str) -> pd.DataFrame:
    frame = expect(table, pd.DataFrame, "table", f"the DataFrame from {source}")
    if absent := [column for column in columns if column not in frame]:
        raise ValueError(f"The table has no column {listing(absent)}. Pass the DataFrame from {source}.")
    return frame


def row_of(sample: Sample, row: Hashable) -> int:
    """The position of a row that is given by position or, if it is not a whole number, by id."""
    if isinstance(row, int | np.integer):
        return check_count("row", row, -len(sample), len(sample) - 1) % len(sample)
    matches = np.flatnonzero(pd.Index(sample.labels) == row)
    if not len(matches):
        raise ValueError(f"No row has the id {row!r}. The ids are {listing(sample.labels)}.")
    return int(matches[0])
