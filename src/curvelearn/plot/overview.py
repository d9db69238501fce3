"""One picture of all the variables that were read, with their gaps and their bad readings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column
from curvelearn.data.rows import subsample
from curvelearn.plot.samples import curves, surface
from curvelearn.plot.style import BLUE, GREY, PLAIN, RED, heat_map, legend, prepared

MAX_PANELS = 16
MAX_ROWS, MAX_POINTS, MAX_LEVELS = 2_000, 1_000, 12


def overview(columns: Mapping[str, Column], ids: Array, bad: pd.DataFrame) -> Figure:
    """Two panels for each curve, as lines and as a map, and one for any other variable. `bad` is as `outliers_`."""
    functions = [name for name, column in columns.items() if isinstance(column, Curves)]
    panels = [(name, as_map) for name in functions for as_map in (False, True)]
    panels = (panels + [(name, False) for name in columns if name not in functions])[:MAX_PANELS]
    n_rows = (len(panels) + 1) // 2
    figure = Figure(figsize=(11, 2.7 * n_rows + 0.3), layout="constrained")
    if n_left := len(columns) - len(dict(panels)):
        figure.suptitle(f"{n_left:,} more variables are not drawn; --inputs chooses them", fontsize="medium")
    for position, (name, as_map) in enumerate(panels, 1):
        ax, column, own = figure.add_subplot(n_rows, 2, position), columns[name], bad[bad["variable"] == name]
        rows = pd.Index(ids).get_indexer(pd.Index(own["id"]))
        if isinstance(column, Curves):
            low, high = _usual_range(column, rows)
            if as_map:
                _map(ax, column, ids, (low, high))
                ax.plot(own["time"], rows, "x", color=RED, markersize=5)
            else:
                margin = 0.08 * (high - low) or 1.0
                curves(column, ax=ax).set_ylim(low - margin, high + margin)
                _mark(ax, own["time"], own["value"].clip(low - margin / 2, high + margin / 2))
        elif not isinstance(column, np.ndarray):
            surface(column, ax=ax)
        elif column.dtype == object:
            counts = pd.Series(column).fillna("(missing)").value_counts()[:MAX_LEVELS][::-1]
            prepared(ax, "curves", name).barh(range(len(counts)), counts, color=BLUE)
            ax.set_yticks(range(len(counts)), [level[:24] for level in counts.index], **PLAIN)
        else:
            prepared(ax, "curve", name).plot(column, ".", color=BLUE, rasterized=True)
            _mark(ax, rows, own["value"])
    return figure


def _usual_range(sample: Curves, bad_rows: Array) -> tuple[float, float]:
    """The range of the curves that have no bad reading, since one spike would flatten all the rest."""
    rows, _, values = sample.points
    usual = values[~np.isin(rows, bad_rows)]
    values = usual if len(usual) else values
    return (values.min(), values.max()) if len(values) else (0.0, 1.0)


def _map(ax: Axes, sample: Curves, ids: Array, limits: tuple[float, float]) -> None:
    """Each curve as a row of colours, through which a gap shows grey."""
    rows = np.unique(np.linspace(0, len(sample) - 1, MAX_ROWS).astype(int))
    shown = sample[rows]
    row_of, times, values = shown.points
    prepared(ax, sample.time_name or "time", "").set_facecolor(GREY + "55")
    if shown.irregular or min(shown.shape) < 2:
        some = subsample(np.arange(len(values)), 20 * MAX_POINTS)
        ax.scatter(times[some], rows[row_of[some]], 6, values[some], vmin=limits[0], vmax=limits[1], rasterized=True)
    else:
        every = slice(None, None, 1 + shown.shape[1] // MAX_POINTS)
        heat_map(ax, shown.grid[every], rows, shown.values[:, every].T, sample.name, limits)
    ticks = np.unique(np.linspace(0, len(ids) - 1, 5).astype(int))
    ax.set_yticks(ticks, [str(label)[:24] for label in ids[ticks]], **PLAIN)
    ax.invert_yaxis()


def _mark(ax: Axes, x: pd.Series | Array, y: pd.Series) -> None:
    if len(y):
        legend(ax, [(ax.plot(x, y, "x", color=RED)[0], "bad reading (at the edge if off the scale)")])
