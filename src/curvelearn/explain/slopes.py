"""How the predicted response moves with one input, by central differences."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.types import InputsLike
from curvelearn.explain.arguments import chosen_features, encoder_of, explanation
from curvelearn.explain.probing import encoded, mean_predictions
from curvelearn.functional.fpca import FPCA, MAX_COMPONENTS
from curvelearn.functional.grid import MAX_SURFACE_POINTS, effect_surface, shown_points
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.models.penalised.linear import LinearRegressor
from curvelearn.preprocessing.encoders import CategoryEncoder, Features, NumberEncoder

# Trees have no slope at a point, so numbers and leading components move by a real share of their spread.
STEP, LEADING = 0.25, 8
LEAST_STEP, BUMP = 1e-3, 0.1  # in the input's spread; large enough for networks in single precision
SHOWN_VARIANCE = 0.999
MAX_ROWS, MAX_CELLS = 200, 10**7

Steps = Callable[[int], Array]
"""The k-th change to an encoded input. They are made one at a time, as a fine grid has many long ones."""


@explanation
def sensitivity(
    model: CurveModel,
    X: InputsLike,
    name: str,
    *,
    row: int | None = None,
    components: int | Literal["auto"] | None = "auto",
) -> Any:
    """How the predicted response at t moves with an input at s.

    For a curve it is the surface S(s, t) for which a small change Δx moves the response by ∫ S(s, t) Δx(s) ds,
    in the units of the response, the input and its time. For a number it is the curve of slopes. For a linear
    model both equal `coefficient(name)`. A concurrent effect appears as a ridge along s = t.

    Parameters
    ----------
    model : a fitted model
    X : inputs. The slopes are averaged over up to 200 of the rows; fewer if the curves have many points.
    name : the input
    row : int, optional
        Give the slopes at this row of X alone.
    components : int, "auto" or None
        Count only changes along this many leading principal components of the input; None counts all. A
        flexible model's slope is arbitrary for changes that the data never showed, so "auto" keeps the
        components that hold 99.9% of the input's variance. For a linear model it keeps all.

    Returns
    -------
    Surfaces of length one, with the input's time s first; for a number, one curve or surface like the response.
    """
    encoder, response = encoder_of(model, name), model.response_.support
    if isinstance(encoder, CategoryEncoder):
        raise ValueError(f"{name!r} is a category, so it has no slope. Use what_if to compare its levels.")
    if isinstance(encoder, NumberEncoder):
        if components not in (None, "auto"):
            raise ValueError(f"components applies to an input curve, but {name!r} is a number. Leave it out.")
        features, step = chosen_features(model, X, row, MAX_ROWS), STEP * np.eye(1, encoder.width)
        slopes = _differences(model, features, name, lambda _: step, 1) / (STEP * encoder.std or np.inf)
        return replace(response, name=name).wrap(slopes, [name])
    if encoder.support.is_surface or response.is_surface:
        raise ValueError(
            f"The sensitivity to {name!r} would have more than two axes, because it or the response is a surface. "
            "Use what_if to vary one of its components."
        )
    if components == "auto":
        shown = encoder.rank_for(SHOWN_VARIANCE)
        components = None if _is_linear(model) or shown >= min(encoder.support.size - 1, MAX_COMPONENTS - 1) else shown
    elif components is not None:
        check_count("components", components, 1, max(1, len(encoder.variances)))
    source, target = encoder.support.axis, response.axis
    cells = min(len(source), MAX_SURFACE_POINTS) * (len(source) + len(target))
    features = chosen_features(model, X, row, int(np.clip(MAX_CELLS // cells, 5, MAX_ROWS)))
    differences = partial(_differences, model, features, name, points=shown_points(target))
    times, slopes = _curve_slopes(differences, encoder, components)
    size = model.encoder_.site_factors(model.encoder_.site_scales.get(name), features).mean()
    return effect_surface(name, source, times, response, slopes / size)


def _is_linear(model: CurveModel) -> bool:
    members = [entry.model for entry in model._entries()] if isinstance(model, CurveRegressor) else [model]
    return bool(members) and all(isinstance(member, LinearRegressor) for member in members)


def _curve_slopes(
    differences: Callable[[Steps, int], Array], fpca: FPCA, components: int | None
) -> tuple[Array, Array]:
    """Times s and slopes (s, t). A bump at s is split into leading components and a rest, which move separately."""
    axis = fpca.support.axis
    leading = fpca.components[: components or LEADING]
    steps = np.maximum(STEP * np.sqrt(fpca.variances[: len(leading), None]) / fpca.std, LEAST_STEP)
    # A bump is one point of the grid, or a few neighbours on a very fine one.
    starts = np.linspace(0, len(axis), min(len(axis), MAX_SURFACE_POINTS), endpoint=False).astype(int)
    ends = np.append(starts[1:], len(axis))
    scores = np.add.reduceat(leading * axis.weights, starts, axis=1).T
    changes = scores @ (differences(lambda k: steps[k] * leading[k], len(leading)) / steps)

    def rest_of_bump(k: int) -> Array:
        rest = -scores[k] @ leading
        rest[starts[k] : ends[k]] += 1
        return BUMP * rest

    if components is None:
        changes += differences(rest_of_bump, len(starts)) / BUMP
    areas = np.add.reduceat(axis.weights, starts) * axis.length * fpca.std
    return (axis.points[starts] + axis.points[ends - 1]) / 2, changes / areas[:, None]


def _differences(
    model: CurveModel, features: Features, name: str, steps: Steps, count: int, points: Array | slice = slice(None)
) -> Array:
    """For each of `count` steps, half the change in the mean prediction at `points`, from one step down to one up."""
    current = encoded(model, features, name)

    def up_then_down(k: int, rows: Array) -> Array:
        return current[rows] + (-1) ** k * steps(k // 2)

    means = mean_predictions(model, features, name, up_then_down, 2 * count, points)
    return (means[::2] - means[1::2]) / 2
