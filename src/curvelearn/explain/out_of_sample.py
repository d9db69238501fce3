"""Find predictions that are out of sample: from the folds of a fit, from fitting again, or for new rows."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Unpack

import numpy as np
from sklearn.base import clone

from curvelearn.data.checks import check_choice, listing
from curvelearn.data.notices import holding_warnings
from curvelearn.data.types import ColumnLike, InputsLike, ResponseLike
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.explain.arguments import check_model
from curvelearn.explain.assessment import NEW_DATA, Assessment
from curvelearn.explain.passed import PassedRows
from curvelearn.explain.shuffling import ShuffleSettings, Tested
from curvelearn.functional.observations import Observations
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.regressor import CurveRegressor, UnsavedSetting
from curvelearn.preprocessing.dataset import NAMED_GROUPS, Dataset
from curvelearn.preprocessing.outliers.screening import RESPONSE
from curvelearn.preprocessing.splitters import GroupsLike


def assess(
    model: CurveModel,
    X: InputsLike,
    y: ResponseLike,
    groups: GroupsLike | None = None,
    *,
    sample_weight: ColumnLike | None = None,
    unseen: bool = False,
) -> Any:
    """Out-of-sample predictions, as an `Assessment`; a dict of them if there are several responses.

    Given the training data, a CurveRegressor already holds such predictions. Any other model is cross-validated
    again, which takes about as long as a CurveRegressor of that model. So is a loaded one, but only for importance.

    Parameters
    ----------
    model : a fitted model
    X, y, groups, sample_weight : what was passed to `fit`; or new data, with `unseen=True`
    unseen : bool
        The model was trained on none of these rows, so score it as it is. Without this it refuses any data but
        its training data.
    """
    check_model(model)
    check_choice("unseen", unseen, (False, True))
    if model.responses_ is not None:
        if not isinstance(y, Mapping) or y.keys() != model.responses_.keys():
            raise ValueError(f"y must be a dict of the responses {listing(model.responses_)}.")
        return {
            name: assess(own, X, y[name], groups, sample_weight=sample_weight, unseen=unseen)
            for name, own in model.responses_.items()
        }
    passed = PassedRows.of(model, X, y, groups, sample_weight)
    trained_on = passed.trained(model)
    if unseen and trained_on:
        raise ValueError("unseen=True, but these are the data that the model was fitted on. Leave it out.")
    if unseen:
        return _on_new_rows(model, passed)
    if not trained_on:
        raise ValueError(
            "X and y are not the data that the model was fitted on, and a score on rows that it has seen would "
            "flatter it. Pass exactly what fit was given; or, if it has seen none of these rows, pass unseen=True."
        )
    if isinstance(model, CurveRegressor) and model.out_of_fold_ and passed.follow(model, model.out_of_fold_):
        return _from_folds(model, passed)
    return replace(_from_folds(_validated_again(model, passed), passed), refitted=True)


def importance(
    model: CurveModel,
    X: InputsLike,
    y: ResponseLike,
    groups: GroupsLike | None = None,
    *,
    sample_weight: ColumnLike | None = None,
    unseen: bool = False,
    **settings: Unpack[ShuffleSettings],
) -> Any:
    """Each input's held-out permutation importance: `assess(...).importance(**settings)`."""
    found = assess(model, X, y, groups, sample_weight=sample_weight, unseen=unseen)
    if isinstance(found, dict):
        return {name: own.importance(**settings) for name, own in found.items()}
    return found.importance(**settings)


def stretch_importance(
    model: CurveModel,
    X: InputsLike,
    y: ResponseLike,
    name: str,
    groups: GroupsLike | None = None,
    *,
    sample_weight: ColumnLike | None = None,
    unseen: bool = False,
    **settings: Any,
) -> Any:
    """The importance of each stretch of an input curve: `assess(...).stretch_importance(name, **settings)`."""
    found = assess(model, X, y, groups, sample_weight=sample_weight, unseen=unseen)
    if isinstance(found, dict):
        return {key: own.stretch_importance(name, **settings) for key, own in found.items()}
    return found.stretch_importance(name, **settings)


def linear_rmse(assessment: Assessment) -> float | None:
    """The linear model's error on the same folds of the training data; None where they cannot be had."""
    model: Any = assessment.model
    if assessment.scheme == NEW_DATA:
        return None
    if not any(member["name"] == "linear" for member in model.members_):
        if isinstance(model.cv, UnsavedSetting):
            return None
        model = _validated_again(model, assessment.passed, models="linear")
    return next(float(member["rmse"]) for member in model.members_ if member["name"] == "linear")


class _Alone(CurveRegressor):
    """The folds of a blend around one model, which takes the rows as it does by itself."""

    @property
    def scales_sites(self) -> bool:  # type: ignore[override]
        return getattr(self._entries()[0].model, "scales_sites", False)

    def _fit(self, data: Dataset) -> Any:
        self.horizon_ = None
        return super()._fit(data)


def _validated_again(model: CurveModel, passed: PassedRows, **settings: str) -> CurveRegressor:
    """A blend of the same model, fitted to the same rows; on the same folds, if it has a record of them."""
    if isinstance(model, CurveRegressor):
        if passed.groups is None and NAMED_GROUPS in model.validation_.scheme:
            raise ValueError("The model was fitted with groups, and has to be validated again. Pass the same groups.")
        again, record = clone(model), model.out_of_fold_
    else:
        own, record = {"family": "gaussian"} | model.get_params(deep=False), None
        shared = ("outliers", "time_ordered", "family", "exposure", "trials")
        again = _Alone([clone(model)], **{name: own[name] for name in shared if name in own})
    again.set_params(random_state=record.seed if record else model.random_state or 0, **settings)
    with holding_warnings():  # the first fit gave them
        return again.fit(*passed.as_given, groups=passed.groups, sample_weight=passed.sample_weight)


def _from_folds(model: Any, passed: PassedRows) -> Assessment:
    record, scores = model.out_of_fold_[np.argsort(model.out_of_fold_.rows)], model.validation_

    @cache
    def tested() -> Tested:
        fitted = model if hasattr(model, "_fold_models_") else _validated_again(model, passed)
        own: Any = fitted.out_of_fold_
        if not np.isclose(own.rmse, record.rmse, rtol=0.1):
            raise ValueError(
                f"Fitted again, the model has an error of {own.rmse:.4g} and not {record.rmse:.4g}, so it is not the "
                "same. Give it the settings, groups and sample_weight that it first had."
            )
        own = own[np.argsort(own.rows)]
        return Tested(fitted, passed.inputs[own.rows], own, fitted._fold_models_)

    n_bad = len(model.screening_.found.get(RESPONSE, ()))
    return Assessment(model, passed, record, tested, scores.rmse, scores.mean_curve_rmse, scores.scheme, n_bad)


def _on_new_rows(model: CurveModel, passed: PassedRows) -> Assessment:
    inputs, response = model._inputs(passed.inputs), model.response_
    kept = model._scored(inputs, passed.actual)[0]
    n_bad = int(passed.actual.n_observed.sum() - kept.n_observed.sum())
    passed = replace(passed, inputs=inputs, actual=kept)
    rows = passed.usable
    inputs, actual, spreads = inputs[rows], kept[rows], None
    features, (values, counts) = model.encoder_.encode(inputs), response.encode(actual, inputs)
    factors, predicted = model._site_factors(features), model._predict(features)
    if isinstance(model, CurveRegressor):
        spreads = model._distribution(inputs, None, None).total_spreads / (response.fpca.std * factors)
    by_row = rows, np.zeros(len(rows), int), passed.group_codes[rows], passed.weights[rows], features.checksums()
    record = OutOfFold(*by_row, response, factors, counts, values, response.standardise(predicted / factors), spreads)
    seen = Observations(actual)
    rmse, mean_curve_rmse = (
        seen.rmse(seen.of(own, response.support), record.weights) for own in (predicted, factors * response.fpca.mean)
    )
    tested = Tested(model, inputs, record, [model._predict])
    return Assessment(model, passed, record, lambda: tested, rmse, mean_curve_rmse, NEW_DATA, n_bad)
