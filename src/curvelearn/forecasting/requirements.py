"""What a forecast needs at its origin, and what to tell a user who has not given it."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.forecasting import gaps
from curvelearn.forecasting.dates import WEEK
from curvelearn.forecasting.examples import CONTEXT
from curvelearn.forecasting.features import Featuriser
from curvelearn.forecasting.memory import Memory
from curvelearn.forecasting.panel import Panel, positions
from curvelearn.forecasting.reading import LogReader

LEAST_PERIODS = {"day": 10, "week": 4, "year": 3}  # to fit a forecast of one period
MISSING_ALLOWED = 0.25  # of a period, beyond what an input usually lacks
STALE_AFTER = 2  # periods


def check_history(reader: LogReader, panel: Panel, origin: int, horizon: int) -> None:
    timeline, period = reader.timeline, reader.timeline.period
    count = int(panel.observed[:, : max(origin // panel.points - panel.first, 0)].sum(axis=1).max())
    if count < (least := LEAST_PERIODS[period] + horizon - 1):
        raise ValueError(
            f"There is too little history: {reader.response!r} has {count} {period}{'s' * (count != 1)} before "
            f"{timeline.text(origin)}, and a horizon of {horizon} needs at least {least}. Give a longer log"
            f"{', a shorter horizon' * (horizon > 1)}{', a shorter period' * (period != 'day')} or, in a backtest, a "
            "later start."
        )


def check_recent_history(memory: Memory, trained_sites: Array, reader: LogReader) -> None:
    timeline = reader.timeline
    observed, sites = memory.clean.window(memory.period - CONTEXT, memory.period + 1).observed, memory.raw.sites
    if (lacking := ~observed.any(axis=1) & (positions(sites, trained_sites) < 0)).any():
        where = f" at {listing(sites[lacking])}" * bool(reader.site)
        span = f"the {CONTEXT} {timeline.period}s before {timeline.text(memory.origin)}"
        problem = f"{reader.response!r} has no value{where} in {span}"
        if lacking.all():
            raise ValueError(f"{problem}, so there is nothing to forecast from. Add recent rows to the table.")
        warn(f"{problem}, so its forecasts there are empty. Add its recent rows, or leave it out.")
    if (stale := ~observed[:, -1 - STALE_AFTER :].any(axis=1) & ~lacking).any():
        where = f" at {listing(sites[stale])}" * bool(reader.site)
        warn(f"{reader.response!r} has no recent value{where}, so its forecasts rest on older {timeline.period}s.")


def check_origin(panel: Panel, earlier: int | None, reader: LogReader) -> None:
    """A mistyped year would move the origin, and leave nothing to forecast from. `earlier` is the origin so far."""
    counts = (~np.isnan(panel.values[..., 0])).any(axis=0).sum(axis=1)
    if len(periods := np.flatnonzero(counts)) and counts[periods[-1]] < panel.points / 2:
        before = [*panel.first + periods[-2:-1], *([] if earlier is None else [earlier // panel.points])]
        if before and (gap := panel.first + periods[-1] - max(before)) > CONTEXT:
            raise ValueError(
                f"The last reading of {reader.response!r}, at {reader.timeline.text((panel.origin or 0) - 1)}, comes "
                f"{gap:,} {reader.timeline.period}s after all the others. Correct its date or, if that is right, give "
                f"at least half a {reader.timeline.period} of readings."
            )


def check_known_inputs(panel: Panel, origin: int, horizon: int, featuriser: Featuriser, reader: LogReader) -> Array:
    """Short gaps are filled. A forecast without its inputs would look right and be wrong, so it is refused.

    Returns the sites that have neither recent readings nor future inputs, and so seem to have closed.
    """
    (period, cut), timeline, known = divmod(origin, panel.points), reader.timeline, featuriser.known
    history = panel.window(period - CONTEXT, period + 1)
    usually = np.where(np.isnan(history.values[..., :1]), np.nan, np.isnan(history.values[..., known]))
    missing = np.isnan(panel.window(period, period + horizon).values[..., known])
    missing[:, 0, :cut] = missing[:, np.isin((period + np.arange(horizon)) % WEEK, featuriser.closed)] = False
    to_forecast = panel.points - cut * (np.arange(horizon) == 0)
    usual = gaps.filled(gaps.mean(usually, (1, 2)))[:, None]
    lacking = missing.sum(axis=2) / to_forecast[:, None] > usual + MISSING_ALLOWED * (1 - usual)
    ended = lacking.any(axis=(1, 2)) & ~history.observed[:, -WEEK:].any(axis=1)
    ended &= not ended.all()
    if (lacking := lacking & ~ended[:, None, None]).any():
        names = dict.fromkeys(np.array(reader.columns)[known[lacking.any(axis=(0, 1))]].tolist())
        row, lead, variable = np.argwhere(lacking)[0]
        step = (period + lead) * history.points + missing[row, lead, :, variable].argmax()
        where = f" at {listing(history.sites[lacking.any(axis=(1, 2))], 3)}" * bool(reader.site)
        raise ValueError(
            f"{listing(names)} is taken to be known in advance, but is missing{where} from {timeline.text(step)}. Add "
            f"rows with its future values up to {timeline.text((period + horizon) * panel.points - 1)}, leaving "
            f"{reader.response!r} empty. If it is seen only afterwards, name it in past= (--past)."
        )
    return panel.sites[ended]
