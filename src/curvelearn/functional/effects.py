"""The effect of an input curve at time s on the response at time t, as a surface for users."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.grid import Axis, Grid

MAX_SURFACE_POINTS = 1_000  # along each axis; a finer grid is thinned


def shown_points(axis: Axis) -> Array:
    """Which points of an axis the surface has."""
    return np.linspace(0, len(axis) - 1, min(len(axis), MAX_SURFACE_POINTS)).round().astype(int)


def effect_surface(name: str, source: Axis, times: Array, response: Grid, values: Array) -> Surfaces:
    """`values` at `times` of the input and at the response's `shown_points`, with axes that can be told apart."""
    s, t = source.name or "s", response.axis.name or "t"
    labels = (s, t) if s != t else (f"{s} of {name}", f"{t} of {response.name}")
    grid = (times, response.axis.points[shown_points(response.axis)])
    return Surfaces(values[None], grid, name=name, axis_names=labels)
