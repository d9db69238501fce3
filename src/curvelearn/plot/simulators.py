"""Sobol indices along the curve."""

import numpy as np
from matplotlib.axes import Axes

from curvelearn.data.checks import check_count
from curvelearn.data.curves import Curves
from curvelearn.explain.variance_shares import SobolIndices
from curvelearn.plot.arguments import expect
from curvelearn.plot.style import BLUE, GREY, PLAIN, SKY, legend, line_styles, prepared, shade


def sobol(indices: SobolIndices, *, most: int = 7, ax: Axes | None = None) -> Axes:
    """The `most` important inputs from `explain.sobol`: a line for each first-order index, shaded up to the total.

    The shade is thus what the input does together with others. For a response of numbers, it draws bars.
    """
    indices = expect(indices, SobolIndices, "indices", "the result of explain.sobol")
    first = expect(indices.first, Curves, "The indices", "Curves (for Surfaces, use plot.surface on each row)")
    shown = np.argsort(-indices.overall["total"].to_numpy(), kind="stable")[: check_count("most", most)]
    title = f"The top {len(shown)} of {len(first)} inputs" if len(shown) < len(first) else None
    label, names = f"share of the variance of {first.name}", list(map(str, first.labels[shown]))
    if len(first.grid) == 1:
        ax, places = prepared(ax, label, "", title), np.arange(len(shown))[::-1]
        total = ax.barh(places, indices.total.values[shown, 0], 0.65, color=SKY)
        alone = ax.barh(places, first.values[shown, 0], 0.65, color=BLUE)
        ax.set_yticks(places, names, **PLAIN)
        legend(ax, [(alone, "alone"), (total, "with others")], outside=True)
        return ax
    ax, lines = prepared(ax, first.time_name or "time", label, title), []
    for row, look in zip(shown, line_styles(), strict=False):
        lines += ax.plot(first.grid, first.values[row], **look)
        shade(ax, first.grid, first.values[row], indices.total.values[row], look["color"])
    ax.set_ylim(0, 1.02)
    legend(ax, [*zip(lines, names, strict=True), (shade(ax, [], [], [], GREY), "with others")], outside=True)
    return ax
