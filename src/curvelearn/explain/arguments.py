"""Check the model, the input and the rows that an explanation is asked about."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from curvelearn.data.checks import check_count, listing
from curvelearn.data.rows import subsample
from curvelearn.data.types import InputsLike
from curvelearn.models.base import CurveModel, per_response
from curvelearn.preprocessing.encoders import Features

_Function = TypeVar("_Function", bound=Callable[..., Any])


def check_model(model: object) -> None:
    if not isinstance(model, CurveModel):
        raise ValueError(
            f"model must be a fitted curvelearn model, not a {type(model).__name__}. "
            "From a Pipeline or a search, pass its last step or its best_estimator_."
        )
    model._check_fitted()


def explanation(function: _Function) -> _Function:
    """Require a fitted model as the first argument; with several responses, return a dict by response."""
    for_each = per_response(function)

    @functools.wraps(function)
    def checked(model: object, *args: Any, **kwargs: Any) -> Any:
        check_model(model)
        return for_each(model, *args, **kwargs)

    return cast(_Function, checked)


def encoder_of(model: CurveModel, name: object) -> Any:
    """What the model learnt of one input."""
    if not isinstance(name, str) or name not in model.encoder_.encoders:
        raise ValueError(f"The model has no input {name!r}. It has {listing(model.encoder_.encoders, 20)}.")
    return model.encoder_.encoders[name]


def chosen_features(model: CurveModel, X: InputsLike, row: int | None, most: int) -> Features:
    """One row of X, or else up to `most` of them."""
    inputs = model._inputs(X)
    if not len(inputs):
        raise ValueError("X has no rows. Give at least one.")
    if row is None:
        return model.encoder_.encode(subsample(inputs, most))
    return model.encoder_.encode(inputs[np.array([check_count("row", row, 0, len(inputs) - 1)])])
