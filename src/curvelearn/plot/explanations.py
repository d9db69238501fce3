"""The results of `curvelearn.explain`, and a linear model's coefficients."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, check_count, listing
from curvelearn.data.curves import Curves
from curvelearn.data.surfaces import Surfaces
from curvelearn.models.penalised.bands import CoefficientBand
from curvelearn.models.penalised.hypotheses import EffectTest
from curvelearn.plot.arguments import expect, row_of, table_with
from curvelearn.plot.samples import surface
from curvelearn.plot.style import (
    BLUE,
    INK,
    ORANGE,
    ORDERED,
    PLAIN,
    RED,
    Limits,
    axes_for,
    colour_bar,
    legend,
    line_styles,
    prepared,
    shade,
    zero_line,
)

MAX_IN_LEGEND = 21
ERROR_BARS: dict[str, Any] = {"color": BLUE, "error_kw": {"ecolor": INK, "elinewidth": 1}}


def _increase_label(table: pd.DataFrame) -> str:
    return f"rise in RMSE of {table.attrs.get('response', 'the response')}\nwhen shuffled"


def importance(table: pd.DataFrame, *, most: int = 15, ax: Axes | None = None) -> Axes:
    """The `most` important inputs from `explain.importance`, with two standard errors either way."""
    table = table_with(table, ["increase", "std_error"], "explain.importance")
    shown = table.nlargest(check_count("most", most), "increase")[::-1]
    title = f"The top {len(shown)} of {len(table)} inputs" if len(shown) < len(table) else None
    ax = prepared(ax, _increase_label(table), "", title)
    ax.barh(range(len(shown)), shown["increase"], 0.65, xerr=2 * shown["std_error"], **ERROR_BARS)
    ax.set_yticks(range(len(shown)), list(map(str, shown.index)), **PLAIN)
    return ax


def stretch_importance(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The stretches from `explain.stretch_importance`, with two standard errors either way."""
    table = table_with(table, ["start", "end", "increase", "std_error"], "explain.stretch_importance")
    ax = prepared(ax, table.attrs.get("time", "time"), _increase_label(table), table.attrs.get("input"))
    middles, widths = (table["start"] + table["end"]) / 2, table["end"] - table["start"]
    ax.bar(middles, table["increase"], 0.94 * widths, yerr=2 * table["std_error"], **ERROR_BARS)
    zero_line(ax)
    return ax


def sensitivity(slopes: Curves | Surfaces, *, limits: Limits = None, ax: Axes | None = None) -> Axes:
    """The surface or curve from `explain.sensitivity`. `limits` (low, high) fixes a surface's colours."""
    return _signed(slopes, None, "sensitivity to", None, limits, ax)


def coefficient(
    estimate: Curves | Surfaces | CoefficientBand,
    band: CoefficientBand | None = None,
    *,
    row: Hashable = None,
    limits: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """A linear model's `coefficient`, its `coefficient_band`, or both.

    A curve's band is shaded. On a surface, lines enclose the parts where the band excludes zero. `row` picks
    one level of a category, or one of several surfaces, by position or id; `limits` is as in `sensitivity`.
    """
    if isinstance(estimate, CoefficientBand):
        band, estimate = estimate, estimate.estimate
    return _signed(estimate, band, "coefficient of", row, limits, ax)


def effect_test(result: EffectTest, *, ax: Axes | None = None) -> Axes:
    """A linear model's `test`: the estimate, with the stretches where the effect holds shaded.

    The test of an input curve has no one estimate, so the evidence is drawn: -log10 of each point's p-value.
    """
    result = expect(result, EffectTest, "result", "the result of LinearRegressor.test")
    p_values = expect(result.p_values, Curves, "The test", "of Curves (for Surfaces, use plot.surface on its p_values)")
    evidence = p_values.with_table(-np.log10(p_values.values))
    shown, label = (result.estimate, "effect") if isinstance(result.estimate, Curves) else (evidence, "-log10 p")
    ax, times = _signed_curves(shown, None, label, range(len(shown)), ax), p_values.grid
    ax.set_title(result.label, **PLAIN)
    edges = np.concatenate([times[:1], (times[1:] + times[:-1]) / 2, times[-1:]])  # so that a lone point shows
    for stretch in result.stretches or ():
        first, last = np.searchsorted(times, stretch)
        ax.axvspan(edges[first], edges[last + 1], color=ORANGE, alpha=0.25, linewidth=0)
    return ax


def _signed(values: Any, band: Any, meaning: str, row: Hashable, limits: Limits, ax: Axes | None) -> Axes:
    if not isinstance(values, Surfaces):
        values = expect(values, Curves, "The argument", "Curves or Surfaces")
    if band is not None and expect(band, tuple, "band", "a coefficient_band")[0].shape != values.shape:
        raise ValueError(f"The band has shape {band[0].shape}, but the estimate {values.shape}. Use the same input.")
    label = f"{meaning} {values.name or 'the input'}"
    if isinstance(values, Surfaces):
        return _signed_surface(values.renamed(label), band, row_of(values, 0 if row is None else row), limits, ax)
    return _signed_curves(values, band, label, range(len(values)) if row is None else [row_of(values, row)], ax)


def _signed_surface(values: Surfaces, band: Any, row: int, limits: Limits, ax: Axes | None) -> Axes:
    ax = surface(values, row=row, limits=limits, signed=True, ax=ax)
    if band is not None:
        clearance = np.maximum(band[0].values[row], -band[1].values[row])
        if min(clearance.shape) > 1 and clearance.min() <= 0 < clearance.max():
            ax.contour(*values.grid, clearance.T, levels=[0], colors=INK, linewidths=0.7)
    return ax


def _signed_curves(values: Curves, band: Any, label: str, rows: Iterable[int], ax: Axes | None) -> Axes:
    ax = axes_for(values.renamed(label), ax)
    zero_line(ax)
    entries = []
    for row, look in zip(rows, line_styles(), strict=False):
        entries.append((ax.plot(values.grid, values.values[row], **look)[0], values.labels[row]))
        if band is not None:
            shade(ax, values.grid, band[0].values[row], band[1].values[row], look["color"])
    if entries[0][1] != values.name and values.ids is not None and len(entries) <= MAX_IN_LEGEND:
        legend(ax, entries, outside=len(entries) > 3)
    return ax


def what_if(responses: Curves, label: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The curves from `explain.what_if`. `label` names what varies, for the legend."""
    responses = expect(responses, Curves, "responses", "Curves (for Surfaces, use plot.surface on each row)")
    values, ax = responses.labels, axes_for(responses, ax)
    looks, names = line_styles(), list(values)
    if values.dtype.kind in "fiu":
        # The pale end of the colour map is hard to see as a line.
        colours = ListedColormap(colormaps[ORDERED](np.linspace(0, 0.88, 128)))
        scale = ScalarMappable(Normalize(values.min(), values.max()), colours)
        looks, names = [{"color": colour} for colour in scale.to_rgba(values)], [f"{value:.4g}" for value in values]
    lines = [ax.plot(responses.grid, curve, **look)[0] for curve, look in zip(responses.values, looks, strict=False)]
    if values.dtype.kind in "fiu" and len(values) > 9:
        colour_bar(ax, scale, label or "")
    elif len(values) <= MAX_IN_LEGEND:
        legend(ax, zip(lines, names, strict=True), label, outside=True)
    return ax


def relation(
    table: pd.DataFrame,
    function: Hashable = 0,
    *,
    truth: ArrayLike | Callable[[Array], Array] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """One column of `explain.relation` against the input. `truth` is the true value in each row, or a function."""
    table = table_with(table, [], "explain.relation")
    if function not in table:
        raise ValueError(f"The table has no function {function!r}. It has {listing(table.columns, 20)}.")
    numeric = table.index.dtype.kind in "fiu"
    if truth is not None:
        truth = as_numbers(truth(table.index.to_numpy()) if callable(truth) else truth, "truth")
        if truth.shape != (len(table),):
            raise ValueError(f"truth needs one value for each of the {len(table)} rows; its shape is {truth.shape}.")
    ax = prepared(ax, table.index.name, f"{table.columns.name or 'coefficient'} {function}")
    places = table.index if numeric else range(len(table))
    (fitted,) = ax.plot(places, table[function], "-" if numeric else "o", color=BLUE, linewidth=2)
    if not numeric:
        ax.set_xticks(places, list(map(str, table.index)), rotation=30, ha="right", **PLAIN)
    if truth is not None:
        (true,) = ax.plot(places, truth, "--" if numeric else "x", color=RED)
        legend(ax, [(fitted, "fitted"), (true, "true")])
    return ax
