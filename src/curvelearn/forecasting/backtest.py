"""Rolling origins: fit, then forecast and take in the rows of one period after another, as a user would."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.forecasting.engine import Engine, Plan
from curvelearn.forecasting.naive import better_season, naive_forecast
from curvelearn.forecasting.origins import Origins
from curvelearn.forecasting.panel import Panel, positions
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.requirements import check_history
from curvelearn.forecasting.result import Backtest
from curvelearn.forecasting.screening import joined, warn_of_bad_readings
from curvelearn.forecasting.tables import check_table_size, forecast_table
from curvelearn.runtime import progress
from curvelearn.runtime.cluster import Scheduler
from curvelearn.runtime.parallel import map_tasks

REFIT_EVERY = {"day": 30, "week": 8, "year": 1}
TASK = "Backtesting"
STEP, ROW = " step", " row"  # working columns; no column of sites can have such a name


class Rolled(NamedTuple):
    """For some origins: our forecasts beside the naive ones, the members' weights, and the bad readings."""

    forecasts: pd.DataFrame
    weights: pd.DataFrame
    found: pd.DataFrame


def backtest(
    plan: Plan,
    reader: LogReader,
    panel: Panel,
    origins: Origins,
    levels: dict[str, float],
    refit_every: int,
    n_jobs: int | None,
    scheduler: Scheduler | None,
) -> Backtest:
    """Each refit, with the origins that it serves, is a task of its own."""
    periods, cut = origins.periods, reader.timeline.cut_at(origins.offset)
    check_history(reader, panel, periods[0] * panel.points + cut, plan.horizon)
    n_rows = len(periods) * len(panel.sites) * plan.horizon * panel.points
    check_table_size(n_rows, 2 * len(levels) + 6, "Choose a later start, a shorter horizon or fewer quantiles.")
    season = better_season(panel.window(panel.first, periods[0]), reader.timeline.period)
    blocks = [periods[start : start + refit_every] for start in range(0, len(periods), refit_every)]

    roller = Roller(reader, origins, levels, season)
    windows = ((panel.window(panel.first, block.stop + plan.horizon), block) for block in blocks)
    tasks = (partial(roller.refit_and_roll, plan, *window) for window in windows)
    parts = []
    for block, part in zip(blocks, map_tasks(tasks, n_jobs, scheduler), strict=True):
        parts.append(part)
        progress.report(TASK, block.stop - periods.start, len(periods))
    return roller.result(parts, panel, refit_every)


def replay(engine: Engine, reader: LogReader, panel: Panel, origins: Origins, levels: dict[str, float]) -> Backtest:
    """The backtest of a fitted engine, with no refit."""
    roller = Roller(reader, origins, levels, better_season(engine.memory.clean, reader.timeline.period))
    return roller.result([roller.roll(engine, panel, origins.periods)], panel, None)


@dataclass(frozen=True)
class Roller:
    """What the blocks of a backtest share. `season` is that of the naive forecast."""

    reader: LogReader
    origins: Origins
    levels: dict[str, float]
    season: int

    @property
    def cut(self) -> int:
        return self.reader.timeline.cut_at(self.origins.offset)

    def refit_and_roll(self, plan: Plan, panel: Panel, block: range) -> Rolled:
        origin = block[0] * panel.points + self.cut
        engine, found = Engine.fit(plan, self.reader, panel, origin, [origin % panel.points])
        rolled = self.roll(engine, panel, block)
        return rolled._replace(found=joined([found, rolled.found])) if block[0] == self.origins.periods[0] else rolled

    def roll(self, engine: Engine, panel: Panel, block: range) -> Rolled:
        timeline, periods = self.reader.timeline, self.origins.periods
        seen = ~np.isnan(panel.values[..., 0]).reshape(len(panel.sites), -1)
        first_steps = np.where(seen.any(axis=1), panel.first * panel.points + seen.argmax(axis=1), np.inf)
        first_steps[positions(panel.sites, engine.memory.raw.sites) >= 0] = -np.inf
        forecasts, weights, found = [], [], []
        for period in block:
            progress.report(TASK, period - periods.start, len(periods))
            origin = period * panel.points + self.cut
            if len(rows := np.flatnonzero(first_steps < origin)):
                engine, bad = engine.advanced(panel, origin, panel.sites[rows], just_to_issue=True)
                moment = timeline.moment(period, self.origins.offset)
                forecasts.append(self._forecasts(engine, panel, rows).assign(origin=moment))
                weights.append({"origin": moment, **engine.weights(1)})
                found.append(bad)
        if not forecasts:
            raise ValueError("The log has only new sites, and no earlier period to forecast them from. Add more rows.")
        memory = engine.memory  # the period of the last origin is scored, so it is screened too
        found.append(memory.merged(panel, (memory.period + 1) * panel.points, memory.raw.sites, 1, timeline)[2])
        return Rolled(pd.concat(forecasts, ignore_index=True), pd.DataFrame(weights), joined(found))

    def _forecasts(self, engine: Engine, panel: Panel, rows: Array) -> pd.DataFrame:
        """Ours and the naive ones from the engine's origin, beside what was then observed."""
        steps, sites, period = engine.steps, panel.sites[rows], engine.memory.period
        actual = panel.window(period, period + engine.horizon, sites).values[..., 0].reshape(len(rows), -1)
        columns = dict(zip((STEP, ROW), np.meshgrid(steps, rows), strict=True)) | {"actual": actual[:, -len(steps) :]}
        levels = np.array([0.5, *self.levels.values()])
        ours = engine.at_levels(engine.issue(), levels)
        repeated, naive = naive_forecast(engine.memory, engine.horizon, self.season, levels)
        naive[..., 0] = repeated
        for position, name in enumerate(["prediction", *self.levels]):
            columns |= {name: ours[..., position], f"naive {name}": naive[..., position]}
        return forecast_table(self.reader, sites, steps, columns)

    def result(self, parts: list[Rolled], panel: Panel, refit_every: int | None) -> Backtest:
        reader, timeline = self.reader, self.reader.timeline
        table = pd.concat([part.forecasts for part in parts], ignore_index=True)
        table = table[table[STEP] < panel.origin].reset_index(drop=True)
        if not table["actual"].notna().any():
            raise ValueError(f"{reader.response!r} has no reading in the periods to forecast. Choose other dates.")
        if (lacking := table["prediction"].isna() & table["actual"].notna()).any():
            warn(
                f"{lacking.sum():,} readings follow too long a gap to be forecast, and are left out of the scores. "
                f"Their origins are {listing(table.loc[lacking, 'origin'].astype(str).unique(), 3)}."
            )
        found = joined([part.found for part in parts]).drop_duplicates(["site", "step", "variable"])
        warn_of_bad_readings(found, reader)
        own = found[found["variable"] == 0]
        bad_cells = pd.MultiIndex.from_arrays([positions(own["site"].to_numpy(object), panel.sites), own["step"]])
        names, keys = ["prediction", *self.levels], ["origin", "time", *filter(None, [reader.site]), "horizon"]
        columns = [*keys, *names, "actual"]
        return Backtest(
            forecasts=table[columns],
            naive=table.assign(**{name: table[f"naive {name}"] for name in names})[columns],
            weights=pd.concat([part.weights for part in parts]).set_index("origin"),
            bad=pd.MultiIndex.from_frame(table[[ROW, STEP]]).isin(bad_cells),
            within=pd.Series(timeline.grid[table[STEP] % panel.points], name=timeline.calendar.time_name),
            levels=self.levels,
            roles=reader.descriptions,
            response=reader.response,
            site=reader.site,
            period=timeline.period,
            season=self.season,
            refit_every=refit_every,
        )
