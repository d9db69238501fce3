"""The seasonal naive forecast, which a backtest shows beside the forecaster's."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting import gaps
from curvelearn.forecasting.dates import WEEK
from curvelearn.forecasting.examples import CONTEXT
from curvelearn.forecasting.memory import Memory
from curvelearn.forecasting.panel import Panel


def better_season(panel: Panel, period: str) -> int:
    """In periods: a day or a week, whichever has repeated more closely. Other periods have only themselves."""
    values = panel.values[..., 0]
    errors = {lag: gaps.mean(np.abs(values[:, lag:] - values[:, :-lag]), (0, 1, 2)) for lag in (1, WEEK)}
    return WEEK if period == "day" and errors[WEEK] < errors[1] else 1


def naive_forecast(memory: Memory, horizon: int, season: int, levels: Array) -> tuple[Array, Array]:
    """(sites, steps): the latest value a whole number of seasons earlier. And its quantiles (sites, steps, levels).

    Those come from its errors in the periods before the origin, at the same and the neighbouring times.
    """
    values = memory.clean.window(memory.period - CONTEXT - season - horizon, memory.period + 1).values[:, ::-1, :, 0]
    forecasts, spreads = [], []
    for lead in range(horizon):
        earlier = np.concatenate([values[:, -lead % season :: season], values], axis=1)  # after a gap, any latest value
        forecasts.append(np.take_along_axis(earlier, (~np.isnan(earlier)).argmax(axis=1)[:, None], axis=1)[:, 0])
        lag = season * (lead // season + 1)
        errors = values[:, : CONTEXT + 1] - values[:, lag : lag + CONTEXT + 1]
        pooled = np.concatenate([np.roll(errors, shift, axis=2) for shift in (-1, 0, 1)], axis=1)
        spreads.append(np.stack(gaps.quantiles(pooled, levels.tolist()), axis=2))
    forecast, spread = (np.concatenate(parts, axis=1)[:, memory.cut :] for parts in (forecasts, spreads))
    return forecast, forecast[..., None] + gaps.filled(spread)
