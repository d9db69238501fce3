"""Curves, surfaces, predictions and modes of variation."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from curvelearn import explain
from curvelearn.data.checks import check_count
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import check_rows_match
from curvelearn.data.rows import subsample
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.fpca import FPCA
from curvelearn.plot.arguments import expect, row_of
from curvelearn.plot.style import BLUE, INK, RED, Limits, axes_for, heat_map, legend, prepared, shade

MAX_DOTS = 60  # a curve with more observations is drawn as a line
SIDES = ("band's lower side", "band's upper side")


def curves(sample: Curves, *, most: int = 50, highlight: Hashable = None, ax: Axes | None = None) -> Axes:
    """Up to `most` of the curves, drawn at random. A gap breaks a line, and irregular curves show their points.

    `highlight` is a row, by position or id, to draw over the rest.
    """
    sample = expect(sample, Curves, "sample")
    shown = subsample(sample, check_count("most", most))
    marked = None if highlight is None else row_of(sample, highlight)
    ax = axes_for(sample, ax)
    rows, times, values = shown.points
    opacity = float(np.clip(3 / np.sqrt(len(shown) + 1), 0.1, 1))
    if shown.irregular:
        lines = np.split(np.column_stack([times, values]), np.searchsorted(rows, range(1, len(shown))))
        dotted = np.bincount(rows)[rows] <= MAX_DOTS
    else:
        lines = [np.column_stack([shown.grid, row]) for row in shown.values]
        seen = np.pad(~np.isnan(shown.values), ((0, 0), (1, 1)))
        dotted = ~(seen[:, :-2] | seen[:, 2:])[seen[:, 1:-1]]  # a point between two gaps makes no line
    ax.add_collection(LineCollection(lines, colors=BLUE, linewidths=0.9, alpha=opacity))
    ax.plot(times[dotted], values[dotted], ".", color=BLUE, markersize=4, alpha=opacity)
    if marked is not None:
        (line,) = ax.plot(*sample[marked].points[1:], ".-", color=RED, linewidth=1.8)
        legend(ax, [(line, sample.labels[marked])])
    ax.autoscale_view()
    return ax


def prediction(
    predicted: Curves,
    band: tuple[Curves, Curves] | None = None,
    actual: Curves | None = None,
    *,
    given: Curves | None = None,
    row: Hashable = 0,
    ax: Axes | None = None,
) -> Axes:
    """One row's prediction, with its band and what was observed.

    Parameters
    ----------
    predicted, band : from `predict` and `predict_band`, or from an `Assessment`
    actual : the observed curves of the same rows
    given : the part of them that the prediction was given. The rest of `actual` is then drawn hollow.
    row : a position, or an id. A whole number is always a position.
    """
    predicted = expect(predicted, Curves, "predicted", "Curves (for Surfaces, use plot.surface)")
    named = {"prediction": predicted, "actual": actual, "given": given}
    if band is not None:
        named |= zip(SIDES, expect(band, tuple, "band", "a band"), strict=False)
    parts = {name: expect(part, Curves, name) for name, part in named.items() if part is not None}
    check_rows_match(parts)
    row = row_of(predicted, row)
    ax = axes_for(predicted, ax, None if predicted.ids is None else predicted.ids[row])
    (middle,) = ax.plot(*predicted[row].points[1:], color=BLUE, linewidth=2)
    entries: list[tuple[Any, str]] = [(middle, "predicted")]
    if band is not None:
        (_, times, lower), (_, _, upper) = (parts[side][row].points for side in SIDES)
        entries.append((shade(ax, times, lower, upper), "band"))
    for name, label in (("actual", "observed"), ("given", "given")):
        if name in parts:
            _, times, values = parts[name][row].points
            hollow = name == "actual" and "given" in parts
            look: dict[str, Any] = {"marker": "o", "markersize": 3.8, "linestyle": "none", "markeredgewidth": 0.9}
            if len(times) > MAX_DOTS:
                look = {"linewidth": 0.9, "alpha": 0.45 if hollow else 1}
                if not parts[name].irregular:  # so that a gap breaks the line
                    times, values = parts[name].grid, parts[name].values[row]
            (line,) = ax.plot(times, values, color=INK, markerfacecolor="white" if hollow else INK, **look)
            entries.append((line, label))
    legend(ax, entries)
    return ax


def surface(
    sample: Surfaces, *, row: Hashable = 0, limits: Limits = None, signed: bool = False, ax: Axes | None = None
) -> Axes:
    """One surface as colours. `limits` (low, high) lets several share a scale; `signed` makes zero white."""
    sample = expect(sample, Surfaces, "sample")
    row = row_of(sample, row)
    ax = prepared(ax, *sample.axis_names, None if sample.ids is None else sample.ids[row])
    heat_map(ax, *sample.grid, sample.values[row], sample.name or "value", limits, signed)
    return ax


def mode(sample: Curves | FPCA | explain.Mode, component: int = 0, *, ax: Axes | None = None) -> Axes:
    """A principal component of Curves or of a fitted FPCA: the mean, and two standard deviations either way."""
    found = sample if isinstance(sample, explain.Mode) else explain.mode(sample, component)
    shown = expect(found.curves, Curves, "sample", "curves (for surfaces, use plot.surface on explain.mode's curves)")
    ax = axes_for(shown, ax, f"Component {found.component}: {found.share:.0%} of the variance")
    looks = ((-1, RED, "-", "+2 sd"), (len(shown) // 2, INK, "-", "mean"), (0, BLUE, "--", "−2 sd"))
    entries = [
        (ax.plot(shown.grid, shown.values[row], color=colour, linestyle=dashes)[0], label)
        for row, colour, dashes, label in looks
    ]
    legend(ax, entries)
    return ax
