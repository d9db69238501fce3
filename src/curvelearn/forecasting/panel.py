"""A log as one array, by site, period and time within the period."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array


@dataclass(frozen=True, eq=False)
class Panel:
    """`values` is (sites, periods, points, variables), with NaN for a gap. In a log, variable 0 is the response.

    `first` is the number of the first period. A *step* numbers every point on one line: period * points + position.
    """

    sites: Array
    first: int
    values: Array

    @property
    def end(self) -> int:
        """The number of the period after the last."""
        return self.first + self.values.shape[1]

    @property
    def points(self) -> int:
        return self.values.shape[2]

    @property
    def observed(self) -> Array:
        """(sites, periods) whether the first variable has any value."""
        return np.asarray(~np.isnan(self.values[..., 0]).all(axis=2))

    @property
    def origin(self) -> int | None:
        """The step after the last value of the first variable, at any site."""
        steps = np.flatnonzero(~np.isnan(self.values[..., 0]).all(axis=0))
        return self.first * self.points + int(steps[-1]) + 1 if len(steps) else None

    def window(self, first: int, end: int, sites: Array | None = None) -> Self:
        """A copy of some periods and sites, with gaps for those that it lacks."""
        sites = self.sites if sites is None else sites
        values = np.full((len(sites), end - first, *self.values.shape[2:]), np.nan, self.values.dtype)
        rows, low, high = positions(sites, self.sites), max(first, self.first), min(end, self.end)
        if low < high:
            shared = self.values[rows[rows >= 0], low - self.first : high - self.first]
            values[rows >= 0, low - first : high - first] = shared
        return replace(self, sites=sites, first=first, values=values)

    def hide_from(self, step: int, variables: slice = slice(None)) -> Self:
        """Turn some variables into gaps from a step on, in place."""
        period, cut = divmod(max(step - self.first * self.points, 0), self.points)
        self.values[:, period : period + 1, cut:, variables] = self.values[:, period + 1 :, :, variables] = np.nan
        return self

    def looking_back(self, rows: Array, periods: Array, length: int) -> Array:
        """(n, length, points, variables): for each site's row and period, that period and those before it."""
        columns = periods[:, None] - self.first - np.arange(length)
        inside = (columns >= 0) & (columns < self.values.shape[1])
        values = self.values[rows[:, None], np.where(inside, columns, 0)]
        values[~inside] = np.nan
        return values


def positions(wanted: Array, sites: Array) -> Array:
    """Where each wanted site is among `sites`, or -1."""
    if wanted is sites:
        return np.arange(len(sites))
    return pd.Index(sites, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
