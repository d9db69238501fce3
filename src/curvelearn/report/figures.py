"""The report's figures: the pictures of `curvelearn.plot`, as SVG that can stand inside a page."""

import io
import threading
from collections.abc import Callable
from typing import NamedTuple

import matplotlib.figure
import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from curvelearn.plot.style import INK

LOOK = {"svg.fonttype": "none", "svg.hashsalt": "curvelearn", "axes.formatter.limits": (-3, 5), "axes.linewidth": 0.5}
NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

_drawing = threading.Lock()  # Matplotlib's settings belong to the whole process


class Figure(NamedTuple):
    """Users' words stay outside the `svg`, where the page escapes them and can wrap them."""

    title: str
    note: str
    x_label: str
    y_label: str
    svg: Markup


def figure(title: str, note: str, draw: Callable[..., Axes], y_limits: tuple[float, float] | None = None) -> Figure:
    """What `draw(ax=...)` shows, without its title and legend, and in the page's own ink."""
    with _drawing, matplotlib.style.context(["default", LOOK]):
        canvas, text = matplotlib.figure.Figure(figsize=(3.8, 2.3)), io.StringIO()
        ax = draw(ax=canvas.add_subplot(position=(0.16, 0.11, 0.77, 0.8)))
        labels = ax.get_xlabel(), ax.get_ylabel()
        ax.set_ylim(y_limits)
        for axis in (ax.xaxis, ax.yaxis):
            if isinstance(locator := axis.get_major_locator(), MaxNLocator):
                locator.set_params(nbins=5)
        for own in canvas.axes:
            own.set(xlabel="", ylabel="", title="")
        if legend := ax.get_legend():
            legend.remove()
        canvas.savefig(text, format="svg", transparent=True, metadata=NO_METADATA)
    svg = text.getvalue().replace("#000000", "currentColor").replace(INK, "currentColor")
    return Figure(title, note, *labels, Markup(svg[svg.index("<svg") :]))
