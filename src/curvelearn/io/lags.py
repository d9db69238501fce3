"""Earlier periods' responses as inputs."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.io.logs import Log


def lag_name(response: str, lag: int) -> str:
    return f"{response}_lag{lag}"


@dataclass(frozen=True, eq=False)
class History:
    """A response by series and period: `values` is (n, m), on `grid`."""

    series: Array
    numbers: Array
    grid: Array
    values: Array

    @classmethod
    def of(cls, log: Log, response: Curves | None, grid: Array) -> Self:
        """The response in each period of a log; all NaN if the log lacks it."""
        if response is None:
            return cls(log.series, log.numbers, grid, np.full((len(log.ids), len(grid)), np.nan))
        return cls(log.series, log.numbers, grid, response.values[:, np.searchsorted(response.grid, grid)])

    def latest(self, lags: tuple[int, ...]) -> Self:
        """What a saved model keeps: enough to predict each series' last period, which may be partial, and the next."""
        observed = np.isfinite(self.values).any(axis=1)
        last = pd.Series(np.where(observed, self.numbers, np.nan)).groupby(self.series).transform("max")
        rows = observed & (self.numbers >= last.to_numpy() - max(lags))
        return type(self)(self.series[rows], self.numbers[rows], self.grid, self.values[rows])

    def at(self, keys: pd.MultiIndex) -> Array:
        """The values in some periods, NaN where unknown."""
        rows = pd.MultiIndex.from_arrays([self.series, self.numbers]).get_indexer(keys)  # -1 where unknown
        return np.vstack([self.values, np.full(len(self.grid), np.nan)])[rows]


def lagged(log: Log, name: str, history: History, remembered: History | None = None) -> dict[str, Curves]:
    """For each lag, the response that many periods back on the calendar, whichever rows the log has."""
    columns = {}
    for lag in log.settings.lag:
        column, values = lag_name(name, lag), history.at(log.keys(lag))
        if remembered is not None:
            values = np.where(np.isnan(values), remembered.at(log.keys(lag)), values)
        columns[column] = Curves(values, history.grid, ids=log.ids, name=column, time_name=log.calendar.time_name)
    return columns
