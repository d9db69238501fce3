"""Errors over the observed points of a response."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import row_blocks
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Functions


def observed(sample: Functions) -> tuple[Array, Array]:
    """The row and the value of each observed point."""
    if isinstance(sample, Curves):
        rows, _, values = sample.points
        return rows, values
    seen = ~np.isnan(sample.values)
    return np.nonzero(seen)[0], sample.values[seen]


def has_observations(sample: Functions) -> Array:
    """For each row, whether it has an observed point."""
    if isinstance(sample, Curves) and sample.irregular:
        return np.bincount(sample.points.rows, minlength=len(sample)) > 0
    seen = np.empty(len(sample), bool)
    for rows in row_blocks(len(sample), sample.values[:1].size):
        seen[rows] = ~np.isnan(sample.values[rows]).all(axis=tuple(range(1, sample.ndim)))
    return seen


def rmse(actual: Functions, predicted: Functions) -> float:
    """The root mean squared error of predictions that were made with `at=actual`."""
    return float(np.sqrt(np.mean((observed(actual)[1] - observed(predicted)[1]) ** 2)))


def r_squared(actual: Functions, predicted: Functions, weights: Array) -> float:
    """One minus the squared error over the squared distance from the mean of all observed values."""
    rows, values = observed(actual)
    if not len(values):
        raise ValueError("y has no observed value, so there is nothing to score.")
    error = np.average((values - observed(predicted)[1]) ** 2, weights=weights[rows])
    total = np.average((values - np.average(values, weights=weights[rows])) ** 2, weights=weights[rows])
    return float(1 - error / total) if total else float(error == 0)
