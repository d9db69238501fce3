"""Colours, labels and checks that all the plots share."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, product
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from curvelearn._typing import Array
from curvelearn.data.checks import check_count, listing
from curvelearn.data.column import SampleArray
from curvelearn.data.sample import Sample

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, RED, GREEN, ORANGE, PINK, SKY = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
INK, GREY = "#222222", "#8C8C8C"
COLOURS = (BLUE, RED, GREEN, ORANGE, PINK, SKY, INK)
ORDERED, SIGNED = "viridis", "RdBu_r"
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # "cost ($) in $m" is a name, not a formula

_Kind = TypeVar("_Kind")


def prepared(ax: Axes | None, x: Any, y: Any, title: Any = None) -> Axes:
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


def legend(ax: Axes, entries: Iterable[tuple[Any, Any]], title: Any = None, outside: bool = False) -> None:
    """A legend of (artist, label) pairs. Labels go in afterwards, since Matplotlib hides any that start with _."""
    artists, labels = zip(*entries, strict=True)
    place: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)} if outside else {}
    box = ax.legend(artists, ["-"] * len(artists), frameon=False, fontsize="small", **place)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN)
    if title is not None:
        box.set_title(str(title))
        box.get_title().set(fontsize="small", **PLAIN)


def colour_bar(ax: Axes, mappable: Any, label: Any) -> None:
    bar = ax.figure.colorbar(mappable, ax=ax)
    bar.set_label(str(label), **PLAIN)
    bar.ax.spines["outline"].set_visible(False)


def line_styles() -> Iterable[dict[str, Any]]:
    """Distinct looks for lines: the colours, and then the colours with dashes."""
    return cycle({"color": colour, "linestyle": dashes} for dashes, colour in product(("-", "--", ":"), COLOURS))


def zero_line(ax: Axes) -> None:
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=1)


def heat_map(ax: Axes, x: Array, y: Array, values: Array, label: Any, limits: Any = None, signed: bool = False) -> None:
    """Values (len(x), len(y)) as colours. Signed ones are white at zero."""
    if limits is None:
        reach = float(np.nanmax(np.abs(values), initial=0)) or 1.0
        limits = (-reach, reach) if signed else (None, None)
    colours = {"cmap": SIGNED if signed else ORDERED, "vmin": limits[0], "vmax": limits[1]}
    colour_bar(ax, ax.pcolormesh(x, y, values.T, shading="nearest", rasterized=True, **colours), label)


def expect(value: Any, kind: type[_Kind], what: str, source: str = "") -> _Kind:
    """Refuse an argument of the wrong kind, such as the dict that several responses give."""
    if isinstance(value, Mapping):
        raise ValueError(f"{what} is a dict of {listing(value)}. Plot one of them at a time.")
    if isinstance(value, pd.Series) and isinstance(value.array, SampleArray):
        value = value.array.sample
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be {source or kind.__name__}, not {type(value).__name__}.")
    return value


def table_with(table: Any, columns: Sequence[str], source: str) -> pd.DataFrame:
    frame = expect(table, pd.DataFrame, "table", f"the DataFrame from {source}")
    if absent := [column for column in columns if column not in frame]:
        raise ValueError(f"The table has no column {listing(absent)}. Pass the DataFrame from {source}.")
    return frame


def row_of(sample: Sample, row: Any) -> int:
    """The position of a row that is given by position or, if it is not a whole number, by id."""
    if isinstance(row, int | np.integer):
        return check_count("row", row, -len(sample), len(sample) - 1) % len(sample)
    matches = np.flatnonzero(pd.Index(sample.labels) == row)
    if not len(matches):
        raise ValueError(f"No row has the id {row!r}. The ids are {listing(sample.labels)}.")
    return int(matches[0])
