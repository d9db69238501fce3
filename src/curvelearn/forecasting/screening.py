"""Find the bad readings of a panel. Each site is judged by its own history, as sites differ in size and shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Inputs
from curvelearn.forecasting.holidays import weekday
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.timeline import Timeline
from curvelearn.preprocessing.outliers.screening import Screening
from curvelearn.preprocessing.outliers.table import Outliers, warn_of_table

LEAST_PERIODS = 10  # to learn what is usual from
NEW_LEVEL_AFTER = 3  # periods in a row, after which readings of another size are taken to be real
OF_SIZE = ("other units", "out of range")
COLUMNS = ["site", "step", "variable", "value", "reason"]


@dataclass(frozen=True, eq=False)
class SiteScreens:
    """The screens of some `variables` of a panel, for each site that has had enough history."""

    variables: tuple[int, ...]
    by_site: dict[str, Screening]

    def screen(self, panel: Panel, wanted: Array, timeline: Timeline) -> tuple[Self, pd.DataFrame]:
        """The bad readings of the (sites, periods) that are `wanted`, and the screens with those of any new site."""
        by_site, tables, grid = dict(self.by_site), [], timeline.grid
        calendar = _calendar(timeline, np.arange(panel.first, panel.end)) if wanted.any() else {}
        for row in np.flatnonzero(wanted.any(axis=1)) if self.variables else ():
            site, values = panel.sites[row], panel.values[row]
            labels = self._labels(calendar, values)
            if site in by_site:
                found = _in_new_periods(by_site[site], values, labels, np.flatnonzero(wanted[row]), grid)
            elif len(periods := np.flatnonzero(~np.isnan(values[..., 0]).all(axis=1))) >= LEAST_PERIODS:
                by_site[site], found = self._learn(values, labels, periods, grid)
            else:
                continue
            for variable, table in found.items():
                steps = (panel.first + table["id"]) * len(grid) + np.searchsorted(grid, table["time"])
                tables.append(table.assign(site=site, step=steps, variable=variable)[COLUMNS])
        return type(self)(self.variables, by_site), joined(tables)

    def _labels(self, calendar: dict[str, Array], values: Array) -> Inputs:
        """What may explain a closure, which would otherwise pass for a dead meter."""
        indicators = (j for j in range(values.shape[2]) if j not in self.variables)
        kinds = calendar | {f"indicator {j}": (values[..., j] > 0).any(axis=1) for j in indicators}
        return Inputs({name: own.astype(str).astype(object) for name, own in kinds.items()}, np.arange(len(values)))

    def _learn(
        self, values: Array, labels: Inputs, periods: Array, grid: Array
    ) -> tuple[Screening, dict[int, pd.DataFrame]]:
        columns = {j: values[periods, :, j] for j in self.variables}
        inputs = {str(j): Curves(column, grid) for j, column in columns.items() if j and not np.isnan(column).all()}
        screening = Screening.fit(
            Inputs(labels[periods].columns | inputs), Curves(columns[0], grid), periods, periods, True
        )
        found = {int(key or 0): outliers.table("") for key, outliers in screening.found.items()}
        return Screening(screening.screens, time_ordered=True), found


def _calendar(timeline: Timeline, periods: Array) -> dict[str, Array]:
    days = timeline.days(periods)
    return {
        "weekday": weekday(days[:, 0]) * (timeline.period == "day"),
        "holiday": np.asarray(timeline.holidays.holds(days).any(axis=1)),
    }


def _in_new_periods(
    screening: Screening, values: Array, labels: Inputs, wanted: Array, grid: Array
) -> dict[int, pd.DataFrame]:
    periods, found = np.arange(max(wanted[0] + 1 - NEW_LEVEL_AFTER, 0), wanted[-1] + 1), {}
    for key in screening.screens:
        column = values[periods, :, int(key or 0)]
        if not np.isnan(column).all():
            outliers = screening.screen_new(key, Curves(column, grid), labels[periods])[1]
            if outliers and len(table := _without_new_levels(outliers).query("id in @wanted")):
                found[int(key or 0)] = table
    return found


def _without_new_levels(outliers: Outliers) -> pd.DataFrame:
    """A change of size that lasts is real, and the forecast must follow it. A code for "missing" does not vary."""
    table = outliers.table("")
    resized = table["reason"].isin(OF_SIZE)
    varying = table[resized].groupby("id")["value"].nunique().loc[lambda counts: counts > 1].index
    lasting = np.all([(table["id"] - back).isin(varying) for back in range(NEW_LEVEL_AFTER)], axis=0)
    return table[~(resized & lasting)]


def joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    if tables := [table for table in tables if len(table)]:
        return pd.concat(tables, ignore_index=True)
    return _NONE_FOUND


_NONE_FOUND = pd.DataFrame({name: np.empty(0, int) for name in COLUMNS})


def described(found: pd.DataFrame, reader: LogReader) -> pd.DataFrame:
    """Bad readings as a model's `outliers_` lists them: `id` is the site and the period, and `time` is within it."""
    timeline = reader.timeline
    periods, points = np.divmod(found["step"].to_numpy(int), len(timeline.grid))
    starts = timeline.calendar.starts(periods).astype("datetime64[ms]").astype("datetime64[D]")
    ids = [f"{site} {start}".strip() for site, start in zip(found["site"], starts, strict=True)]
    names = np.array(reader.columns, object)[found["variable"].to_numpy(int)]
    columns = {"variable": names, "id": np.array(ids, object), "time": timeline.grid[points]}
    return pd.DataFrame(columns | {name: found[name].to_numpy() for name in ("value", "reason")})


def warn_of_bad_readings(found: pd.DataFrame, reader: LogReader) -> None:
    if len(found):
        warn_of_table(described(found, reader), "treated as missing")
