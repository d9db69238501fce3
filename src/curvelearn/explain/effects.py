"""The ways in which curves vary, and the response as one input varies."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_count, listing
from curvelearn.data.inputs import FunctionalData, as_categories, as_response
from curvelearn.data.types import ColumnLike, CurvesLike, InputsLike
from curvelearn.explain.arguments import chosen_features, encoder_of, explanation
from curvelearn.explain.probing import mean_predictions
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import grid_of
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.encoders import TRUTH_VALUES, CategoryEncoder, NumberEncoder

DEVIATIONS = (-2.0, -1.0, 0.0, 1.0, 2.0)
MAX_ROWS, MAX_VALUES = 200, 1_000
MISSING = "(missing)"


class Mode(NamedTuple):
    """A mode of variation: the `curves`, with standard deviations as ids, and its `share` of the variance."""

    curves: FunctionalData
    component: int
    share: float


def mode(sample: CurvesLike | FPCA, component: int = 0) -> Mode:
    """The mean of Curves, Surfaces or a fitted FPCA, moved by -2 to 2 standard deviations along one component."""
    fpca = sample if isinstance(sample, FPCA) else FPCA.fit(as_response(sample, "sample"))
    moves = np.outer(DEVIATIONS, deviation_along(fpca, component))
    curves = fpca.support.wrap(fpca.mean + moves, np.array(DEVIATIONS))
    return Mode(curves, component, float(fpca.variances[component] / fpca.variances.sum()))


def deviation_along(fpca: FPCA, component: int) -> Array:
    """One standard deviation along a component."""
    if not len(fpca.variances):
        raise ValueError(f"{fpca.support.name!r} is the same in every row, so it has no components.")
    check_count("component", component, 0, len(fpca.variances) - 1)
    return np.sqrt(fpca.variances[component]) * fpca.components[component]


@explanation
def what_if(
    model: CurveModel,
    X: InputsLike,
    name: str,
    values: ColumnLike | None = None,
    *,
    component: int = 0,
    row: int | None = None,
) -> Any:
    """The predicted response as one input takes each of `values` and the others stay as they are in X.

    Parameters
    ----------
    model : a fitted model
    X : inputs. Predictions are averaged over up to 200 of the rows.
    name : the input
    values : list, optional
        For a number, by default five values from its 5th to its 95th percentile in X. For a category, by
        default every level. For a curve or surface, scores of one principal component in standard
        deviations, by default -2 to 2; `mode` shows what that component looks like.
    component : int
        Which component of a curve or surface varies, counted from zero.
    row : int, optional
        Vary this row of X alone.

    Returns
    -------
    Curves or Surfaces like the response, one for each value, with the values as ids.
    """
    labels, predicted = _varied(model, X, name, values, component, row, 5)
    response = model.response_
    return response.support.wrap(response.support.resample(predicted, response.grid), labels, response.grid)


@explanation
def relation(
    model: CurveModel,
    X: InputsLike,
    name: str,
    functions: CurvesLike | None = None,
    values: ColumnLike | None = None,
    *,
    component: int = 0,
) -> Any:
    """Relation reconstruction: the coefficients of the `what_if` curves, against the input that varies.

    Parameters
    ----------
    functions : Curves, optional
        The curves that the response is a sum of, such as a basis or a simulation's true ones; coefficients
        are by least squares. By default, the scores of the response's first three principal components.
    model, X, name, values, component : as in `what_if`, but a number takes 41 values by default

    Returns
    -------
    A DataFrame with a row for each value and a column for each function.
    """
    fpca, support = model.response_.fpca, model.response_.support
    columns: pd.Index
    if functions is None:
        basis, centre = fpca.components[:3], fpca.mean
        columns = pd.RangeIndex(len(basis), name=f"score of {support.name}, component")
    else:
        functions = model._as_actual(functions, "functions")
        own = grid_of(functions)
        if own.is_surface != support.is_surface or not len(functions) or np.isnan(functions.values).any():
            raise ValueError("functions must be of the response's kind, on one grid and with no gaps.")
        for axis, times in zip(own.axes, support.grid, strict=True):
            axis.check_reach(times, "Compared with functions, the response")
        basis, centre = own.resample(functions.values.reshape(len(functions), -1), support.grid), np.zeros(1)
        columns = pd.Index(functions.labels, name=f"coefficient of {functions.name or 'function'}")
    labels, predicted = _varied(model, X, name, values, component, None, 41)
    root = np.sqrt(support.weights)
    coefficients = np.linalg.lstsq((basis * root).T, ((predicted - centre) * root).T)[0]
    return pd.DataFrame(coefficients.T, index=pd.Index(labels, name=name), columns=columns)


def _varied(
    model: CurveModel, X: Any, name: str, values: Any, component: int, row: int | None, count: int
) -> tuple[Array, Array]:
    """The values, and the mean prediction for each on the working grid."""
    encoder, features = encoder_of(model, name), chosen_features(model, X, row, MAX_ROWS)
    if values is not None:
        check_count("The number of values", np.size(values), 1, MAX_VALUES)
    if isinstance(encoder, FPCA):
        labels = as_times(DEVIATIONS if values is None else values, "values")
        moves = np.outer(labels, deviation_along(encoder, component) / encoder.std)
        without = features.curves[name] - features.scores[name][:, [component]] * encoder.components[component]
        return labels, mean_predictions(model, features, name, lambda k, rows: without[rows] + moves[k], len(labels))
    if component != 0:
        raise ValueError(f"component applies to a curve or a surface, and {name!r} is neither. Leave it out.")
    if isinstance(encoder, CategoryEncoder):
        column = _levels(encoder, name, values)
        labels = np.array([MISSING if level is None else level for level in column], dtype=object)
    else:
        labels = column = _spanning(model, X, name, encoder, count) if values is None else as_times(values, "values")
    settings = encoder.encode(column, name)
    return labels, mean_predictions(model, features, name, lambda k, _: settings[k], len(labels))


def _levels(encoder: CategoryEncoder, name: str, values: Any) -> Array:
    if not encoder.levels:
        raise ValueError(f"Input {name!r} differs in every row, so the model does not use it. Choose another.")
    if values is None:
        return np.array(encoder.levels, dtype=object)
    levels = as_categories(np.atleast_1d(np.array(values, dtype=object)))
    if (unknown := encoder.positions(levels) < 0).any():
        raise ValueError(f"{name!r} has no level {listing(levels[unknown])}. It has {listing(encoder.levels, 20)}.")
    return levels


def _spanning(model: CurveModel, X: Any, name: str, encoder: NumberEncoder, count: int) -> Array:
    """Values across a number's range in X; its own if it has few, and about the training mean if it has one."""
    column = pd.Series(model._inputs(X).columns[name]).replace(TRUTH_VALUES).dropna().to_numpy(float)
    distinct = np.unique(column)
    if len(distinct) < 2:
        return np.unique(encoder.mean + encoder.std * np.linspace(-1.5, 1.5, count))
    if len(distinct) <= count:
        return distinct
    low, high = np.quantile(column, [0.05, 0.95])
    return np.linspace(low, high, count) if low < high else np.linspace(distinct[0], distinct[-1], count)
