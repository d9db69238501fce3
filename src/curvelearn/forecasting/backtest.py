"""Rolling origins: fit, then forecast and take in the rows of one period after another, as a user would."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from curvelearn.data.checks import listing, warn
from curvelearn.forecasting.engine import Engine, Plan, check_history
from curvelearn.forecasting.naive import better_season, naive_forecast
from curvelearn.forecasting.panel import Panel, positions
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.result import Backtest
from curvelearn.forecasting.screening import joined, warn_of_bad_readings
from curvelearn.forecasting.tables import check_table_size, forecast_table
from curvelearn.forecasting.timeline import Moment
from curvelearn.runtime import progress
from curvelearn.runtime.cluster import Scheduler
from curvelearn.runtime.parallel import map_tasks

REFIT_EVERY = {"day": 30, "week": 8, "year": 1}
DEFAULT_ORIGINS = 90
TASK = "Backtesting"


class Origins(NamedTuple):
    """One in each of some periods, `offset` milliseconds after its start."""

    periods: range
    offset: int

    @classmethod
    def of(cls, reader: LogReader, panel: Panel, start: Moment | None, end: Moment | None, offset: int) -> Self:
        """From `start` to `end`, while there is a reading to forecast."""
        timeline, order = reader.timeline, reader.settings.date_order
        stop = cls._stop(reader, panel, offset)
        if end is not None:
            stop = min(stop, timeline.period_of(end, "end", order)[0] + 1)
        if start is None:
            return cls(range(stop - int(np.clip((stop - panel.first) // 4, 1, DEFAULT_ORIGINS)), stop), offset)
        first, within = timeline.period_of(start, "start", order)
        if (first := first + (within > offset)) >= stop:
            raise ValueError(
                f"There is nothing to forecast from {start}: the last reading of {reader.response!r} is at "
                f"{timeline.text((panel.origin or 0) - 1)}{f', and the end is {end}' if end else ''}. Choose an "
                "earlier start."
            )
        return cls(range(first, stop), offset)

    @classmethod
    def after(cls, trained: int, reader: LogReader, panel: Panel, offset: int) -> Self:
        """All those of a log that are not before the step `trained`."""
        first = max(panel.first, -((reader.timeline.cut_at(offset) - trained) // panel.points))
        if panel.origin is None or first >= (stop := cls._stop(reader, panel, offset)):
            raise ValueError(
                f"The forecaster was fitted on readings up to {reader.timeline.text(trained - 1)}, and the log has no "
                f"later {reader.timeline.period} to score. Give newer rows, or run a backtest."
            )
        return cls(range(first, stop), offset)

    @staticmethod
    def _stop(reader: LogReader, panel: Panel, offset: int) -> int:
        return -((reader.timeline.cut_at(offset) - (panel.origin or 0)) // panel.points)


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

    def tasks() -> Iterator[partial[Rolled]]:
        for block in blocks:
            own = panel.window(panel.first, min(block.stop + plan.horizon, panel.end))
            counts = block.start - periods.start, len(periods)
            yield partial(_refit_and_roll, plan, reader, own, Origins(block, origins.offset), levels, season, counts)

    parts = []
    for block, part in zip(blocks, map_tasks(tasks(), n_jobs, scheduler), strict=True):
        parts.append(part)
        progress.report(TASK, block.stop - periods.start, len(periods))
    return _result(parts, reader, panel, levels, season, refit_every)


def replay(engine: Engine, reader: LogReader, panel: Panel, origins: Origins, levels: dict[str, float]) -> Backtest:
    """The backtest of a fitted engine, with no refit."""
    season = better_season(engine.memory.clean, reader.timeline.period)
    part = _roll(engine, reader, panel, origins, levels, season, (0, len(origins.periods)))
    return _result([part], reader, panel, levels, season, None)


def _refit_and_roll(
    plan: Plan,
    reader: LogReader,
    panel: Panel,
    origins: Origins,
    levels: dict[str, float],
    season: int,
    counts: tuple[int, int],
) -> Rolled:
    cut = reader.timeline.cut_at(origins.offset)
    engine, found = Engine.fit(plan, reader, panel, origins.periods[0] * panel.points + cut, [cut % panel.points])
    rolled = _roll(engine, reader, panel, origins, levels, season, counts)
    return rolled if counts[0] else rolled._replace(found=joined([found, rolled.found]))


def _roll(
    engine: Engine,
    reader: LogReader,
    panel: Panel,
    origins: Origins,
    levels: dict[str, float],
    season: int,
    counts: tuple[int, int],
) -> Rolled:
    """`counts` are the origins done before these, and all the origins, for the progress bar."""
    timeline, wanted = reader.timeline, np.array([0.5, *levels.values()])
    names, cut = ["prediction", *levels], timeline.cut_at(origins.offset)
    first_seen = (
        np.argmax(~np.isnan(panel.values[..., 0]).reshape(len(panel.sites), -1), axis=1) + panel.first * panel.points
    )
    known = positions(panel.sites, engine.memory.raw.sites) >= 0
    forecasts, weights, found = [], [], []
    for done, period in enumerate(origins.periods, counts[0]):
        progress.report(TASK, done, counts[1])
        origin = period * panel.points + cut
        sites = panel.sites[known | (panel.observed.any(axis=1) & (first_seen < origin))]
        if not len(sites):
            continue
        engine, bad = engine.advanced(panel, origin, sites, just_to_issue=True)
        found.append(bad)
        steps = engine.steps
        actual = panel.window(steps[0] // panel.points, steps[-1] // panel.points + 1, sites).values[..., 0]
        columns = {"actual": actual.reshape(len(sites), -1)[:, -len(steps) :], "step": np.tile(steps, (len(sites), 1))}
        columns["row"] = positions(sites, panel.sites)[:, None].repeat(len(steps), axis=1)
        columns |= dict(zip(names, np.moveaxis(engine.at_levels(engine.issue(), wanted), 2, 0), strict=True))
        point, quantiles = naive_forecast(engine.memory, engine.horizon, season, wanted)
        quantiles[..., 0] = point
        columns |= {f"naive {name}": quantiles[..., k] for k, name in enumerate(names)}
        table = forecast_table(reader, sites, steps, columns)
        table.insert(0, "origin", timeline.moment(period, origins.offset))
        forecasts.append(table)
        weights.append({"origin": table["origin"].iloc[0], **engine.weights(1)})
    # The period of the last origin is scored, so it is screened too.
    found.append(engine.memory.merged(panel, (engine.memory.period + 1) * panel.points, sites, 1, timeline.grid)[2])
    return Rolled(pd.concat(forecasts, ignore_index=True), pd.DataFrame(weights), joined(found))


def _result(
    parts: list[Rolled], reader: LogReader, panel: Panel, levels: dict[str, float], season: int, refit_every: int | None
) -> Backtest:
    table = pd.concat([part.forecasts for part in parts], ignore_index=True)
    table = table[table["step"] < panel.origin].reset_index(drop=True)
    found = joined([part.found for part in parts]).drop_duplicates(["site", "step", "variable"])
    warn_of_bad_readings(found, reader)
    own = found[found["variable"] == 0]
    cells = positions(own["site"].to_numpy(object), panel.sites), own["step"]
    bad = pd.MultiIndex.from_frame(table[["row", "step"]]).isin(pd.MultiIndex.from_arrays(cells))
    if not table["actual"].notna().any():
        raise ValueError(f"{reader.response!r} has no reading in the periods to forecast. Choose other dates.")
    if (lacking := table["prediction"].isna() & table["actual"].notna()).any():
        warn(
            f"{lacking.sum():,} readings follow too long a gap to be forecast, and are left out of the scores. Their "
            f"origins are {listing(table.loc[lacking, 'origin'].astype(str).unique(), 3)}."
        )
    names, keys = ["prediction", *levels], ["origin", "time", *filter(None, [reader.site]), "horizon"]
    naive = table[keys + [f"naive {name}" for name in names] + ["actual"]].set_axis([*keys, *names, "actual"], axis=1)
    weights = pd.concat([part.weights for part in parts]).set_index("origin")
    within = reader.timeline.grid[table["step"] % panel.points]
    timeline = reader.timeline
    return Backtest(
        table[[*keys, *names, "actual"]],
        naive,
        weights,
        bad,
        pd.Series(within, name=timeline.calendar.time_name),
        levels,
        reader.descriptions,
        reader.response,
        reader.site,
        timeline.period,
        season,
        refit_every,
    )
