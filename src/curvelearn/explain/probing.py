"""Predictions for altered inputs. The inputs are altered once encoded, so gaps are filled only once."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar, cast

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import BLOCK_CELLS, check_count, listing
from curvelearn.models.base import CurveModel, per_response
from curvelearn.models.encoding import Features, InputEncoder

BATCH_ROWS = 2_000

_Function = TypeVar("_Function", bound=Callable[..., Any])


def check_model(model: Any) -> None:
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
    def checked(model: Any, *args: Any, **kwargs: Any) -> Any:
        check_model(model)
        return for_each(model, *args, **kwargs)

    return cast(_Function, checked)


def code_of(model: CurveModel, name: Any) -> Any:
    """What the model learnt of one input."""
    if not isinstance(name, str) or name not in model.encoder_.codes:
        raise ValueError(f"The model has no input {name!r}. It has {listing(model.encoder_.codes, 20)}.")
    return model.encoder_.codes[name]


def some_rows(count: int, most: int) -> Array:
    """At most `most` positions, in order. They are drawn at random, as even steps could follow a weekly cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def chosen_features(model: CurveModel, X: Any, row: int | None, most: int) -> Features:
    """One row of X, or else up to `most` of them."""
    inputs = model.encoder_.match(X, type(model).__name__)
    if not len(inputs):
        raise ValueError("X has no rows. Give at least one.")
    if row is None:
        return model.encoder_.encode(inputs[some_rows(len(inputs), most)])
    return model.encoder_.encode(inputs[np.array([check_count("row", row, 0, len(inputs) - 1)])])


def encoded(encoder: InputEncoder, features: Features, name: str) -> Array:
    """One input's encoded values, (n, width)."""
    return features.curves[name] if name in encoder.functions else features.scalars[:, encoder.blocks[name]]


def altered(encoder: InputEncoder, features: Features, name: str, values: Array) -> Features:
    """The features with new encoded values for one input."""
    if name in encoder.functions:
        fpca = encoder.functions[name]
        scores = values @ (fpca.components * fpca.support.weights).T
        return Features(features.curves | {name: values}, features.scores | {name: scores}, features.scalars)
    scalars = features.scalars.copy()
    scalars[:, encoder.blocks[name]] = values
    return replace(features, scalars=scalars)


def predict_each(predict: Callable[[Features], Array], variants: Iterable[Features], size: int) -> Iterator[Array]:
    """The (n, size) predictions for each variant of the same rows, made in batches."""
    remaining = iter(variants)
    for first in remaining:
        width = size + first.scalars.shape[1] + sum(part.shape[1] for part in first.curves.values())
        count = max(1, min(BATCH_ROWS, BLOCK_CELLS // width) // len(first))
        batch = [first, *islice(remaining, count - 1)]
        curves = {name: np.concatenate([part.curves[name] for part in batch]) for name in first.curves}
        scores = {name: np.concatenate([part.scores[name] for part in batch]) for name in first.scores}
        stacked = Features(curves, scores, np.concatenate([part.scalars for part in batch]))
        yield from predict(stacked).reshape(len(batch), len(first), size)


def mean_predictions(model: CurveModel, features: Features, name: str, values: Iterable[Array]) -> Array:
    """(len(values), m): the mean prediction over the rows, as one input takes each of the encoded `values`."""
    variants = (altered(model.encoder_, features, name, value) for value in values)
    return np.array(
        [part.mean(axis=0) for part in predict_each(model._predict, variants, model.response_.support.size)]
    )
