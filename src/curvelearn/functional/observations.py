"""The observed points of a response, to set beside predictions that are on a grid."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves, Points
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.grid import Grid, grid_of


@dataclass(frozen=True, eq=False)
class Observations:
    """The observed points of `sample`, by row and then time."""

    sample: FunctionalData

    @cached_property
    def counts(self) -> Array:
        """How many points each row has."""
        return self.sample.n_observed

    @cached_property
    def values(self) -> Array:
        return self.sample.values.reshape(self._seen.shape)[self._seen] if self._points is None else self._points.values

    def of(self, on_grid: Array, grid: Grid, smooth: bool = True) -> Array:
        """Values (rows, m) on `grid`, at the observed points."""
        if self._points is None:
            return grid.resample(on_grid, grid_of(self.sample).grid, smooth)[self._seen]
        return grid.axis.interpolate(on_grid, self._points.times, smooth, self._points.rows)

    def by_row(self, values: Array) -> Array:
        """The sum, for each row, of a value at each point. Every row must have a point."""
        return np.add.reduceat(values, np.cumsum(self.counts) - self.counts)

    def rmse(self, predicted: Array, weights: Array) -> float:
        """The root mean squared error of predictions at the points, with a weight for each row."""
        return float(np.sqrt(weights @ self.by_row((self.values - predicted) ** 2) / (weights @ self.counts)))

    @cached_property
    def _points(self) -> Points | None:
        """None for a sample that is held as a table."""
        return self.sample.points if isinstance(self.sample, Curves) and self.sample.irregular else None

    @cached_property
    def _seen(self) -> Array:
        return ~np.isnan(self.sample.values).reshape(len(self.sample), prod(self.sample.shape[1:]))


def spanned(seen: Array) -> Array:
    """For an (n, m) mask of observed points, those from each row's first to its last."""
    return np.logical_or.accumulate(seen, axis=1) & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
