"""Input curves of different lengths. Filling their gaps hides the length, so it becomes an input of its own."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, Inputs
from curvelearn.data.rows import subsample

SHORT_BY = 0.1  # of the longest curve
WIDER_THAN_GAPS, FEWEST_POINTS = 3.0, 4  # so that a few visits at random times do not pass for a short curve
SHORT_SHARE = 0.1  # of the curves; fewer are more likely faults


def length_name(name: str) -> str:
    return f"{name} (length)"


def of_different_lengths(inputs: Inputs) -> tuple[str, ...]:
    return tuple(name for name, column in inputs.columns.items() if stop_short(column))


def with_lengths(inputs: Inputs, names: Iterable[str]) -> Inputs:
    """The inputs, and the length of each curve in `names` that they do not have yet."""
    lacking = {name: inputs.columns[name] for name in names if length_name(name) not in inputs.columns}
    lengths = {length_name(name): column.lengths for name, column in lacking.items() if isinstance(column, Curves)}
    return replace(inputs, columns=inputs.columns | lengths)


def stop_short(column: Column) -> bool:
    """Whether a column holds curves of which many clearly stop short."""
    if not isinstance(column, Curves):
        return False
    curves = subsample(column, 1_000)
    counts = curves.n_observed
    if curves.periodic or not counts.any() or (counts == len(curves.grid)).all():
        return False
    rows, times, _ = curves.points
    widest_gaps, lengths = np.zeros(len(curves)), curves.lengths
    np.maximum.at(widest_gaps, rows[1:], np.diff(times) * (np.diff(rows) == 0))
    longest = np.nanmax(lengths)
    clearly = np.maximum(SHORT_BY * longest, WIDER_THAN_GAPS * widest_gaps)
    short = (longest - lengths > clearly) & (counts >= FEWEST_POINTS)
    return bool(short.sum() >= max(3, SHORT_SHARE * len(curves)))
