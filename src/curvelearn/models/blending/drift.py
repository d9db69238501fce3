"""Inputs that only grow count only as far ahead as they prove useful. Beyond that, a blend without them takes over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import thinned
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import Features
from curvelearn.encoded.horizon import Horizon
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.blending.fitting import FittedBlend
from curvelearn.storage import storable

# Nobody chose a log's own trend as an input, and a season or a spell of weather can pass for it. So it counts as
# steady only if it removes this share of the squared error, which it did in none of 259 stretches of real logs.
CALENDAR_TRENDS, STEADY_GAIN = {"trend", "calendar_trend"}, 0.7
NEARLY_EVERY = 0.8  # of the folds
MAX_TESTED_ROWS = 400  # from each origin


@storable
@dataclass(frozen=True, eq=False)
class Fading:
    """A mix of a predictor `using` the inputs that only grow and one `ignoring` them, in the horizon's shares."""

    using: Any
    ignoring: Any
    horizon: Horizon

    def predict(self, features: Features) -> Array:
        shares = self.horizon.shares(features)
        if (shares == 1).all() and self.using is not None:
            return self.using.predict(self.horizon.held(features))
        predicted = self.ignoring.predict(self.horizon.with_values(features, 0.0))
        if len(rows := np.flatnonzero(shares)):
            used = self.using.predict(self.horizon.held(features[rows]))
            predicted[rows] += shares[rows, None] * (used - predicted[rows])
        return predicted


def fit_fading(data: Dataset, horizon: Horizon, fit: Callable[[Dataset], FittedBlend]) -> tuple[FittedBlend, Horizon]:
    """The blend that fades the inputs out, and the horizon that its folds bear out."""
    ignoring = fit(replace(data, features=horizon.with_values(data.features, 0.0)))
    using, stack = fit(data) if horizon.limit else ignoring, ignoring.stack
    if horizon.limit and data.time_ordered:
        horizon = _backtested(data, horizon, using, ignoring)
    elif data.squared_error(using.held_out, stack.tested) >= data.squared_error(ignoring.held_out, stack.tested):
        horizon = replace(horizon, limit=0.0)
    used = [using.predictor, *using.by_fold] if horizon.limit else [None] * (len(stack.folds) + 1)
    horizons = [horizon, *(horizon.over(data.features[fold.train]) for fold in stack.folds)]
    predictor, *by_fold = map(Fading, used, [ignoring.predictor, *ignoring.by_fold], horizons)
    if not horizon.limit:
        return replace(ignoring, predictor=predictor, by_fold=by_fold), horizon
    size, pairs = data.values.shape[1], zip(by_fold, stack.folds, strict=True)
    held_out = np.concatenate([predict_in_blocks(own, data.features[fold.test], size) for own, fold in pairs])
    return replace(using, reach=ignoring.reach, predictor=predictor, by_fold=by_fold, held_out=held_out), horizon


def _backtested(data: Dataset, horizon: Horizon, using: FittedBlend, ignoring: FittedBlend) -> Horizon:
    """The horizon that best helps each fold to predict all the later rows, of those that nearly every fold favours."""
    options = [replace(horizon, limit=0.0), horizon.as_drift(), horizon.as_steady(False), horizon.as_steady(True)]
    stack, errors = using.stack, np.zeros((len(using.by_fold), len(options)))
    for origin, fold in enumerate(stack.folds):
        later = thinned(stack.tested[stack.fold_of >= origin], MAX_TESTED_ROWS)
        features, trained = data.features[later], data.features[fold.train]
        for position, option in enumerate(options):
            predictor = Fading(using.by_fold[origin], ignoring.by_fold[origin], option.over(trained))
            errors[origin, position] = data.squared_error(predictor.predict(features), later)
    # An input that the user chose goes on as any other would, unless the folds say otherwise.
    unasked = bool(CALENDAR_TRENDS.intersection(horizon.names))
    default = 0 if unasked else len(options) - 1
    gains = 1 - errors / (errors[:, [default]] + 1e-300)
    favoured = (gains > 0).mean(axis=0) >= NEARLY_EVERY
    if unasked:
        favoured[2:] &= np.median(gains[:, 2:], axis=0) > STEADY_GAIN
    favoured[default] = True
    return options[np.where(favoured, errors.sum(axis=0), np.inf).argmin()]
