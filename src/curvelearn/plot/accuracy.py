"""How well a model predicts, and how its training went."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from curvelearn.data.checks import listing
from curvelearn.models.base import CurveModel
from curvelearn.plot.arguments import table_with
from curvelearn.plot.style import BLUE, GREY, INK, PLAIN, RED, legend, prepared, shade, zero_line


def residuals(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Held-out errors along the curve, from `Assessment.residuals`."""
    table = table_with(table, ["mean", "lower", "upper"], "Assessment.residuals")
    ax = prepared(ax, table.index.name, f"{table.attrs.get('response', 'response')}\nobserved − predicted")
    zero_line(ax)
    middle = shade(ax, table.index, table["lower"], table["upper"])
    (mean,) = ax.plot(table.index, table["mean"], color=BLUE, linewidth=2)
    legend(ax, [(mean, "mean"), (middle, "middle 90%")])
    return ax


def calibration(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The share that bands held against the share that they promised, from `Assessment.calibration`."""
    table = table_with(table, ["points", "curves"], "Assessment.calibration")
    ax = prepared(ax, "level of the band", "share inside the band")
    (ideal,) = ax.plot(*[[table.index.min(), 1]] * 2, color=GREY, linewidth=0.8)
    (points,) = ax.plot(table.index, table["points"], "o-", color=BLUE, markersize=4)
    (whole,) = ax.plot(table.index, table["curves"], "s--", color=RED, markersize=4)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(ax, [(points, "points, pointwise band"), (whole, "whole curves, simultaneous band"), (ideal, "ideal")])
    return ax


def learning_curves(model: CurveModel, *, ax: Axes | None = None) -> Axes:
    """Training and validation loss by step, for each network in a fitted network model."""
    histories = getattr(model, "history_", None)
    if not histories:
        raise ValueError(
            "Learning curves need a fitted network, such as 'ffbnn' or 'nnbr', on its own rather than in a blend. "
            "With several responses, pass model.responses_[name]."
        )
    ax = prepared(ax, "training step", "loss")
    entries = {}
    for steps, training, validation in (history.T for history in histories):
        (entries["training"],) = ax.plot(steps, training, color=BLUE, linewidth=1.1, alpha=0.8)
        if (validation > 0).any():
            (entries["validation"],) = ax.plot(steps, validation, "--", color=RED, linewidth=1.1, alpha=0.8)
    ax.set_yscale("log")
    legend(ax, [(line, label) for label, line in entries.items()])
    return ax


def comparison(table: pd.DataFrame, *, response: str | None = None, ax: Axes | None = None) -> Axes:
    """The table from `compare`: each model's mean error, its error on every split, and its p-value.

    `response` picks one, if the table has several.
    """
    table = table_with(table, ["rmse", "p_value"], "compare")
    splits, baseline = pd.DataFrame(table.attrs.get("splits", [])), table.attrs.get("baseline")
    if table.index.nlevels > 1:
        names = list(table.index.unique(0))
        if response not in names:
            raise ValueError(f"The table has the responses {listing(names)}. Choose one with response=.")
        table = table.loc[[response]].droplevel(0)
    if response is not None and "response" in splits:
        splits = splits[splits["response"] == response]
    table = table.sort_values("rmse", ascending=False)
    ax = prepared(ax, "held-out RMSE" + ("" if response is None else f" of {response}"), "")
    for height, (name, row) in enumerate(table.iterrows()):
        errors = list(splits["rmse"][splits["model"] == name]) if len(splits) else []
        ax.plot(errors, np.full(len(errors), height), "|", color=GREY, markersize=9)
        ax.plot(row["rmse"], height, "o", color=INK if name == baseline else BLUE)
        note = "baseline" if name == baseline else f"p = {row['p_value']:.2g}"
        ax.annotate(note, (1.02, height), xycoords=("axes fraction", "data"), va="center", fontsize="small")
    ax.set_yticks(range(len(table)), list(map(str, table.index)), **PLAIN)
    ax.set_ylim(-0.6, len(table) - 0.4)
    return ax
