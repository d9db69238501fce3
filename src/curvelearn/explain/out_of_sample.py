"""Find predictions that are out of sample: from the folds of a fit, from fitting again, or for new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, listing
from curvelearn.data.inputs import Functions, Inputs
from curvelearn.explain.assessment import Assessment
from curvelearn.explain.probing import check_model, some_rows
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import CurveModel, predict_in_blocks
from curvelearn.models.blend import CurveRegressor
from curvelearn.models.blending.stacking import Entry, Stack
from curvelearn.models.dataset import as_weights
from curvelearn.models.encoding import CategoryCode, Features, InputEncoder
from curvelearn.models.registry import make_model
from curvelearn.models.scoring import has_observations, observed
from curvelearn.models.splits import Fold, group_codes
from curvelearn.uncertainty.library import Calibration

CHECKED_ROWS = 200
NEW_DATA = "new data"


@dataclass(frozen=True)
class _Rows:
    """What the user passed, checked. `usable` rows have a positive weight and an observed response."""

    inputs: Inputs
    actual: Functions
    weights: Array
    groups: Array
    usable: Array

    def at(self, rows: Array) -> dict[str, Any]:
        parts = {name: getattr(self, name)[rows] for name in ("inputs", "actual", "weights", "groups")}
        return parts | {"rows": rows}


def assess(model: Any, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None, unseen: bool = False) -> Any:
    """Out-of-sample predictions, as an `Assessment`; a dict of them if there are several responses.

    Given the training data, a freshly fitted CurveRegressor already holds such predictions. Any other model, and a
    loaded one, is cross-validated again, which takes about as long as a CurveRegressor of that model.

    Parameters
    ----------
    model : a fitted model
    X, y, groups, sample_weight : what was passed to `fit`; or new data, with `unseen=True`
    unseen : bool
        The model was trained on none of these rows, so score it as it is. A model keeps no list of its rows, so
        without this it refuses any data but its training data.
    """
    check_model(model)
    check_choice("unseen", unseen, (False, True))
    if model.responses_ is not None:
        if not isinstance(y, Mapping) or y.keys() != model.responses_.keys():
            raise ValueError(f"y must be a dict of the responses {listing(model.responses_)}.")
        each = partial(assess, groups=groups, sample_weight=sample_weight, unseen=unseen)
        return {name: each(own, X, y[name]) for name, own in model.responses_.items()}
    inputs, actual = model.encoder_.match(X, type(model).__name__), model._as_actual(y)
    model.response_.check(actual, inputs, "y")
    weights = as_weights(sample_weight, len(actual))
    usable = np.flatnonzero(has_observations(actual) & (weights > 0))
    if not len(usable):
        raise ValueError("y has no observed value, so there is nothing to score.")
    data = _Rows(inputs, actual, weights, group_codes(groups, len(actual)), usable)

    same_response = _same_code(model.response_.fpca, FPCA.fit(_only(actual, usable)))
    kept = same_response and _folds_agree(model, data)
    trained_on = kept or (same_response and _same_inputs(model.encoder_, _only(inputs, usable)))
    if unseen:
        if trained_on:
            raise ValueError("unseen=True, but these are the data that the model was fitted on. Leave it out.")
        return _on_new_rows(model, data)
    if not trained_on:
        raise ValueError(
            "X and y are not the data that the model was fitted on, and a score on rows that it has seen would "
            "flatter it. Pass exactly what fit was given; or, if it has seen none of these rows, pass unseen=True."
        )
    if kept:
        return _from_folds(model, data)
    if groups is None and isinstance(model, CurveRegressor) and "groups" in model.validation_.scheme:
        raise ValueError("The model was fitted with groups, and has to be validated again. Pass the same groups.")
    return replace(_from_folds(_validated_again(model, data), data), refitted=True)


def importance(
    model: Any, X: Any, y: Any, groups: Any = None, *, sample_weight: Any = None, unseen: bool = False, **settings: Any
) -> Any:
    """Each input's held-out permutation importance: `assess(...).importance(**settings)`."""
    found = assess(model, X, y, groups, sample_weight=sample_weight, unseen=unseen)
    return _for_each(found, lambda assessment: assessment.importance(**settings))


def stretch_importance(
    model: Any,
    X: Any,
    y: Any,
    name: str,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    unseen: bool = False,
    **settings: Any,
) -> Any:
    """The importance of each stretch of an input curve: `assess(...).stretch_importance(name, **settings)`."""
    found = assess(model, X, y, groups, sample_weight=sample_weight, unseen=unseen)
    return _for_each(found, lambda assessment: assessment.stretch_importance(name, **settings))


def _for_each(found: Any, explain: Callable[[Assessment], pd.DataFrame]) -> Any:
    return {name: explain(part) for name, part in found.items()} if isinstance(found, dict) else explain(found)


def _only(sample: Any, rows: Array) -> Any:
    return sample if len(rows) == len(sample) else sample[rows]


def _same_code(fitted: Any, other: Any) -> bool:
    """Whether two codes were learnt from the same values. Their means and spreads serve as a fingerprint."""
    if type(fitted) is not type(other) or isinstance(fitted, CategoryCode):
        return bool(fitted == other)
    if np.shape(fitted.mean) != np.shape(other.mean):
        return False
    gaps = np.append(fitted.mean - other.mean, fitted.spread - other.spread)
    return bool(np.abs(gaps).max() <= 1e-6 * fitted.spread + 1e-12 * np.abs(fitted.mean).max())


def _same_inputs(encoder: InputEncoder, inputs: Inputs) -> bool:
    codes = InputEncoder.fit(inputs).codes
    return all(_same_code(code, codes[name]) for name, code in encoder.codes.items())


def _fold_predictions(model: Any, fold: int, features: Features) -> Array:
    standardised = predict_in_blocks(model._held_out_.predictors[fold], features, model.response_.support.size)
    return np.clip(model.response_.decode(standardised), *model.response_range_)


def _folds_agree(model: Any, data: _Rows) -> bool:
    """Whether the model holds its folds, and these inputs give the predictions that it holds."""
    held = getattr(model, "_held_out_", None)
    if held is None or not np.isin(held.rows, data.usable).all():
        return False
    checked = some_rows(len(held.rows), CHECKED_ROWS)
    features, fold_of = model.encoder_.encode(data.inputs[held.rows[checked]]), held.fold_of[checked]
    gaps = [
        _fold_predictions(model, fold, features[fold_of == fold]) - held.predicted[checked[fold_of == fold]]
        for fold in np.unique(fold_of)
    ]
    # Large tables are held in single precision, which can send the odd row down another branch of a tree.
    return bool(np.mean(np.abs(np.vstack(gaps)).max(axis=1) > 1e-3 * model.response_.fpca.spread) <= 0.01)


def _validated_again(model: CurveModel, data: _Rows) -> CurveRegressor:
    again = clone(model)
    if not isinstance(again, CurveRegressor):
        again = CurveRegressor([again], response_range=None, time_ordered=model.time_ordered)
    again.set_params(random_state=0 if model.random_state is None else model.random_state)
    actual = data.actual.renamed(str(model.response_.support.name))
    return again.fit(data.inputs, actual, data.groups, data.weights)


def _from_folds(model: Any, data: _Rows) -> Assessment:
    held, response, validation = model._held_out_, model.response_, model.validation_
    order = np.argsort(held.rows)
    tested, fold_of = data.at(held.rows[order]), held.fold_of[order]
    predicted, spreads = held.predicted[order], held.spreads[order]
    values, counts = response.encode(tested["actual"])
    errors, counts = response.decode(values) - predicted, np.ones_like(values) if counts is None else counts
    rmse = np.sqrt(np.average(errors**2, weights=counts * tested["weights"][:, None]))
    if abs(rmse - validation.rmse) > 1e-5 * response.fpca.spread:
        raise ValueError(
            "y does not give the held-out error that the fit found. Pass the rows in their original order, "
            "with the same sample_weight."
        )

    # A band is judged on rows that played no part in setting its width.
    part_of = fold_of if fold_of.any() else np.unique(tested["groups"], return_inverse=True)[1] % 5
    counted, standardised = (counts > 0) & (spreads > 0), errors / np.where(spreads > 0, spreads, 1)
    n_units = model.errors_.library.calibration.n_units
    calibrations = [
        Calibration.of(standardised[others], counted[others], max(1, round(n_units * others.mean())))
        for others in (part_of != part for part in range(part_of.max() + 1))
    ]

    def limits(level: float, simultaneous: bool) -> list[Array]:
        multiples = np.array([calibration.band(level, simultaneous) for calibration in calibrations])[part_of]
        return [np.clip(predicted + side[:, None] * spreads, *model.response_range_) for side in multiples.T]

    return Assessment(
        model,
        **tested,
        fold_of=fold_of,
        predictors=[partial(_fold_predictions, model, fold) for fold in range(len(held.predictors))],
        predictions=predicted,
        limits=limits,
        highest_level=min(map(_highest_level, calibrations)),
        rmse=validation.rmse,
        mean_curve_rmse=validation.mean_curve_rmse,
        scheme=validation.scheme,
    )


def _highest_level(calibration: Calibration) -> float:
    return calibration.n_units / (calibration.n_units + 1)


def _on_new_rows(model: CurveModel, data: _Rows) -> Assessment:
    tested, response = data.at(data.usable), model.response_
    inputs, (rows, values) = tested["inputs"], observed(tested["actual"])
    predicted, target = model._predict(model.encoder_.encode(inputs)), response.target(tested["actual"], inputs)

    def rmse(on_grid: Array) -> float:
        errors = values - observed(target.wrap(target.sample(on_grid)))[1]
        return float(np.sqrt(np.average(errors**2, weights=tested["weights"][rows])))

    limits, highest_level = None, 0.0
    if isinstance(model, CurveRegressor):
        grid = response.support.grid
        forecast = model._forecast(inputs, grid if response.support.is_surface else grid[0], None)
        highest_level = _highest_level(model.errors_.library.calibration)

        def limits(level: float, simultaneous: bool) -> list[Array]:
            band = forecast.quantiles(lambda calibration: calibration.band(level, simultaneous), 2)
            return [side.values.reshape(predicted.shape) for side in band]

    return Assessment(
        model,
        **tested,
        fold_of=np.zeros(len(inputs), int),
        predictors=[model._predict],
        predictions=predicted,
        limits=limits,
        highest_level=highest_level,
        rmse=rmse(predicted),
        mean_curve_rmse=rmse(np.broadcast_to(response.fpca.mean, predicted.shape)),
        scheme=NEW_DATA,
    )


def linear_rmse(assessment: Assessment, X: Any, y: Any, groups: Any, sample_weight: Any) -> float | None:
    """The linear model's error on the same folds of the training data; None for an assessment on new data."""
    model: Any = assessment.model
    if assessment.scheme == NEW_DATA:
        return None
    for member in model.members_:
        if member["name"] == "linear":
            return float(member["rmse"])
    data = model._unfitted()._prepare(model.encoder_.match(X), model._as_actual(y), groups, sample_weight)
    tested, folds = np.searchsorted(data.rows, assessment.rows), []
    for test in (tested[assessment.fold_of == fold] for fold in np.unique(assessment.fold_of)):
        folds.append(Fold(np.arange(test[0]) if data.time_ordered else np.setdiff1d(range(len(data)), test), test))
    linear = Stack(data, folds).add(Entry("linear", make_model("linear", bands=False)))
    return data.response.fpca.spread * float(np.sqrt(linear.error))
