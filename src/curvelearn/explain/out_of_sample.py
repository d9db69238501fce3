"""Find predictions that are out of sample: from the folds of a fit, from fitting again, or for new rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from curvelearn._typing import Array
from curvelearn.cores import one_blas_thread
from curvelearn.data.checks import check_choice, listing
from curvelearn.data.notices import holding_warnings
from curvelearn.encoded.dataset import NAMED_GROUPS, Dataset
from curvelearn.encoded.splits import Fold
from curvelearn.explain.arguments import check_model
from curvelearn.explain.assessment import Assessment
from curvelearn.explain.bands import Bands
from curvelearn.explain.recognition import predictions_follow, same_inputs, same_response
from curvelearn.explain.tested import Rows, Tested
from curvelearn.functional.observations import Observations
from curvelearn.models.base import CurveModel
from curvelearn.models.blend import CurveRegressor
from curvelearn.models.blending.fitting import FittedBlend
from curvelearn.models.blending.lineup import choose_folds
from curvelearn.models.blending.stacking import Entry, Stack
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.outliers import OutlierWarning
from curvelearn.preprocessing.screening import RESPONSE
from curvelearn.preprocessing.site_scales import site_factors

NEW_DATA = "new data"
CALIBRATED_PARTS = 5  # that a single held-out set is cut into, so that its bands are not judged on their own rows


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
    data = Rows.checked(model, X, y, groups, sample_weight)
    usable = data.usable()
    known_response = same_response(model, usable)
    held = _held_out(model, usable) if known_response and _holds_folds(model, usable) else None
    if held is not None and not predictions_follow(held):
        held = None
    trained_on = held is not None or (known_response and same_inputs(model, usable))
    if unseen:
        if trained_on:
            raise ValueError("unseen=True, but these are the data that the model was fitted on. Leave it out.")
        return _on_new_rows(model, usable)
    if not trained_on:
        raise ValueError(
            "X and y are not the data that the model was fitted on, and a score on rows that it has seen would "
            "flatter it. Pass exactly what fit was given; or, if it has seen none of these rows, pass unseen=True."
        )
    if held is not None:
        return _from_folds(held)
    if groups is None and isinstance(model, CurveRegressor) and NAMED_GROUPS in model.validation_.scheme:
        raise ValueError("The model was fitted with groups, and has to be validated again. Pass the same groups.")
    again = _validated_again(model, X, y, groups, sample_weight)
    tested = _held_out(again, Rows.checked(again, X, y, groups, sample_weight).usable())
    return replace(_from_folds(tested), refitted=True)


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


class _Alone(CurveRegressor):
    """The folds of a blend around one model, which takes the rows as it does by itself."""

    @property
    def scales_sites(self) -> bool:  # type: ignore[override]
        return self.models[0].scales_sites

    def _blend(self, data: Dataset) -> FittedBlend:
        return FittedBlend.fit(data, choose_folds(data), self._entries(), self.effort)


def _validated_again(model: CurveModel, X: Any, y: Any, groups: Any, sample_weight: Any) -> CurveRegressor:
    again = clone(model)
    if not isinstance(again, CurveRegressor):
        again = _Alone([again], outliers=model.outliers, time_ordered=model.time_ordered)
    again.set_params(random_state=0 if model.random_state is None else model.random_state)
    actual = model._as_actual(y).renamed(str(model.response_.support.name))
    with holding_warnings(OutlierWarning):  # the first fit named them
        return again.fit(model.encoder_.match(X), actual, groups=groups, sample_weight=sample_weight)


def _holds_folds(model: CurveModel, data: Rows) -> bool:
    """Whether the model still has the folds of its fit, and the data have the rows that they tested."""
    held = getattr(model, "_held_out_", None)
    return held is not None and bool(np.isin(held.rows, data.positions).all())


def _held_out(model: Any, data: Rows) -> Tested:
    held = model._held_out_
    order = np.argsort(held.rows)
    predictors = [partial(model._predict, predictor=predictor) for predictor in held.predictors]
    rows = replace(data[np.searchsorted(data.positions, held.rows[order])], weights=held.weights[order])
    return Tested(model, rows, held.predicted[order], predictors, held.fold_of[order])


def _from_folds(tested: Tested) -> Assessment:
    model: Any = tested.model
    validation, (errors, counts) = model.validation_, _errors_on_grid(tested)
    rmse = np.sqrt(np.average(errors**2, weights=counts * tested.data.weights[:, None]))
    if abs(rmse - validation.rmse) > 1e-5 * model.response_.fpca.spread:
        raise ValueError(
            "y does not give the held-out error that the fit found. Pass the rows in their original order, "
            "with the same sample_weight."
        )
    make_bands, n_bad = partial(_bands_of_folds, tested), len(model.screening_.found.get(RESPONSE, ()))
    return Assessment(tested, make_bands, validation.rmse, validation.mean_curve_rmse, validation.scheme, n_bad)


def _errors_on_grid(tested: Tested) -> tuple[Array, Array]:
    actual, counts = tested.data.on_grid(tested.model.response_)
    return actual - tested.predictions, counts


def _bands_of_folds(tested: Tested) -> Bands:
    model: Any = tested.model
    held, (errors, counts), part_of = model._held_out_, _errors_on_grid(tested), tested.fold_of
    if not part_of.any():
        part_of = np.unique(tested.data.groups, return_inverse=True)[1] % CALIBRATED_PARTS
    return Bands.cross_calibrated(model, errors, counts > 0, held.spreads[np.argsort(held.rows)], part_of)


def _on_new_rows(model: CurveModel, data: Rows) -> Assessment:
    response, make_bands, inputs = model.response_, None, model._inputs(data.inputs)
    kept = model._scored(inputs, data.actual)[0]
    n_bad = int(data.actual.n_observed.sum() - kept.n_observed.sum())
    data = replace(data, inputs=inputs, actual=kept).usable()
    if isinstance(model, CurveRegressor):
        grid = response.support.grid
        forecast = model._forecast(data.inputs, grid if response.support.is_surface else grid[0], None)
        predicted, make_bands = forecast.predicted, partial(Bands.of_forecast, forecast)
    else:
        predicted = model._predict(model.encoder_.encode(data.inputs))
    seen, mean_curve = (
        Observations(data.actual),
        np.outer(site_factors(response.site_scale, data.inputs), response.fpca.mean),
    )
    rmse, mean_curve_rmse = (
        seen.rmse(seen.of(values, response.support), data.weights) for values in (predicted, mean_curve)
    )
    tested = Tested(model, data, predicted, [model._predict], np.zeros(len(data), int))
    return Assessment(tested, make_bands, rmse, mean_curve_rmse, NEW_DATA, n_bad)


def linear_rmse(assessment: Assessment, X: Any, y: Any, groups: Any, sample_weight: Any) -> float | None:
    """The linear model's error on the same folds of the training data; None for an assessment on new data."""
    model: Any = assessment.model
    if assessment.scheme == NEW_DATA:
        return None
    for member in model.members_:
        if member["name"] == "linear":
            return float(member["rmse"])
    with holding_warnings():
        data = model._unfitted()._prepare(model.encoder_.match(X), model._as_actual(y), groups, sample_weight)
    tested, fold_of, folds = np.searchsorted(data.rows, assessment.rows), assessment.tested.fold_of, []
    for test in (tested[fold_of == fold] for fold in np.unique(fold_of)):
        folds.append(Fold(np.arange(test[0]) if data.time_ordered else np.setdiff1d(range(len(data)), test), test))
    with one_blas_thread():
        linear = Stack(data, folds).add(Entry("linear", make_model("linear", bands=False)))
    return data.rmse(linear.held_out, np.concatenate([fold.test for fold in folds]))
