"""The colours, axes and marks that all the plots share."""

from collections.abc import Iterable
from itertools import cycle, product
from typing import Any, TypeAlias

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.curves import Curves

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#8C8C8C"
COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, INK)
ORDERED, SIGNED = "viridis", "RdBu_r"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # "cost ($) in $m" is a name, not a formula

Limits: TypeAlias = tuple[float | None, float | None] | None  # of a scale of colours


def prepared(ax: Axes | None, x: object, y: object, title: object = None) -> Axes:
    """Labelled axes: those given, or new ones."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.4, 3.8), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(str(x), **PLAIN)
    ax.set_ylabel(str(y), **PLAIN)
    if title is not None:
        ax.set_title(str(title), **PLAIN)
    return ax


def axes_for(sample: Curves, ax: Axes | None, title: object = None) -> Axes:
    return prepared(ax, sample.time_name or "time", sample.name or "value", title)


def legend(ax: Axes, entries: Iterable[tuple[Any, Any]], title: object = None, outside: bool = False) -> None:
    """A legend of (artist, label) pairs. Labels go in afterwards, since Matplotlib hides any that start with _."""
    artists, labels = zip(*entries, strict=True)
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if outside else {}
    box = ax.legend(artists, ["-"] * len(artists), frameon=False, fontsize="small", **place)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN)
    if title is not None:
        box.set_title(str(title))
        box.get_title().set(fontsize="small", **PLAIN)


def colour_bar(ax: Axes, mappable: ScalarMappable, label: object) -> None:
    bar = ax.figure.colorbar(mappable, ax=ax)
    bar.set_label(str(label), **PLAIN)
    bar.ax.spines["outline"].set_visible(False)


def line_styles() -> Iterable[dict[str, Any]]:
    """Distinct looks for lines: the colours, and then the colours with dashes."""
    return cycle({"color": colour, "linestyle": dashes} for dashes, colour in product(("-", "--", ":"), COLOURS))


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=1)


def shade(ax: Axes, x: ArrayLike, lower: ArrayLike, upper: ArrayLike, colour: str = BLUE) -> Any:
    return ax.fill_between(x, lower, upper, color=colour, alpha=0.18, linewidth=0)


def heat_map(
    ax: Axes, x: Array, y: Array, values: Array, label: object, limits: Limits = None, signed: bool = False
) -> None:
    """Values (len(x), len(y)) as colours. Signed ones are white at zero."""
    if limits is None:
        reach = float(np.nanmax(np.abs(values), initial=0)) or 1.0
        limits = (-reach, reach) if signed else (None, None)
    colours: dict[str, Any] = {"cmap": SIGNED if signed else ORDERED, "vmin": limits[0], "vmax": limits[1]}
    colour_bar(ax, ax.pcolormesh(x, y, values.T, shading="nearest", rasterized=True, **colours), label)
