"""Inputs that only grow, such as a day count or a running number. New rows always lie beyond their range."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import Column

LEAST_VALUES = 5  # a number that takes fewer is a setting or a flag, whatever its order
LEAST_RUNNING = 15  # distinct whole numbers, to be taken for a running number
SKIPPED = 5  # a running number's range holds at most this many times as many numbers as were used


def only_grows(column: Column, time_ordered: bool) -> bool:
    """Whether a column is a number that never falls over time, or a running number in any order."""
    if not isinstance(column, np.ndarray) or column.dtype == object:
        return False
    known = column[~np.isnan(column)]
    steps = np.diff(known)
    if time_ordered and (steps >= 0).all() and np.count_nonzero(steps) >= LEAST_VALUES - 1:
        return True
    if len(known) < LEAST_RUNNING or (known % 1).any():
        return False
    # Sorted, it may repeat, as a patient's number does over their visits. Shuffled, only being unique gives it away.
    count = (
        np.count_nonzero(steps) + 1 if (steps >= 0).all() else len(known) * (len(np.unique(known)) >= 0.9 * len(known))
    )
    return bool(count >= LEAST_RUNNING and np.ptp(known) < SKIPPED * count)


def changes_slowly(column: Array) -> bool:
    """Whether a number says when a row is, as a date or a season does, more than what the row is like."""
    known = column[~np.isnan(column)]
    return bool(len(known) > 1 and np.median(np.abs(np.diff(known))) < 0.1 * known.std() and len(np.unique(known)) > 12)
