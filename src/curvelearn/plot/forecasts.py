"""Forecasts of a log, and the scores of a backtest."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator, PercentFormatter

from curvelearn.data.checks import check_choice
from curvelearn.plot.arguments import table_with
from curvelearn.plot.style import BLUE, GREY, INK, legend, prepared, shade

_SCORES = {"mae": "mean absolute error", "rmse": "RMSE", "pinball": "pinball loss", "coverage": "share inside the band"}


def forecast(table: pd.DataFrame, *, name: str = "value", ax: Axes | None = None) -> Axes:
    """Rows of `Forecaster.predict` or `Backtest.forecasts`, with a band from the lowest to the highest quantile."""
    table = table_with(table, ["time", "prediction"], "Forecaster.predict").sort_values("time")
    if table["time"].duplicated().any():
        raise ValueError("The table has several forecasts for one time. Choose the rows of one site and one horizon.")
    ax, times = prepared(ax, "time", name), table["time"]
    entries = [(ax.plot(times, table["prediction"], color=BLUE, linewidth=1.5)[0], "forecast")]
    quantiles = table.filter(regex=r"^q\d[\d.e-]*$")
    if quantiles.shape[1] > 1:
        entries.append((shade(ax, times, quantiles.min(axis=1), quantiles.max(axis=1)), "band"))
    if "actual" in table:
        entries.append((ax.plot(times, table["actual"], color=INK, linewidth=0.8)[0], "observed"))
    _date_axis(ax, times)
    legend(ax, entries)
    return ax


def backtest_scores(table: pd.DataFrame, score: str = "mae", *, ax: Axes | None = None) -> Axes:
    """One score of `Backtest.scores(by=...)`, beside that of the naive forecast."""
    check_choice("score", score, _SCORES)
    table = table_with(table, [score, f"naive_{score}"], "Backtest.scores")
    ax, marker = prepared(ax, table.index.name or "", _SCORES[score]), "o" if len(table) < 15 else ""
    (naive,) = ax.plot(
        table.index, table[f"naive_{score}"], "--", color=GREY, linewidth=1.1, marker=marker, markersize=3
    )
    (own,) = ax.plot(table.index, table[score], color=BLUE, linewidth=1.8, marker=marker, markersize=4)
    if score == "coverage":
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    else:
        ax.set_ylim(bottom=0)
    if isinstance(table.index, pd.DatetimeIndex):
        _date_axis(ax, table.index.to_series())
    elif np.issubdtype(np.asarray(table.index).dtype, np.integer):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax, [(own, "forecaster"), (naive, "naive")])
    return ax


def _date_axis(ax: Axes, times: pd.Series) -> None:
    locator = AutoDateLocator(times.dt.tz, minticks=2, maxticks=6)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, times.dt.tz, show_offset=False))
