"""Inputs that only grow count only as far ahead as they prove useful. Beyond that, a blend without them takes over."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import thinned
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import Features
from curvelearn.encoded.horizon import TESTED_LIMIT, Horizon
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.blending.fitting import FittedBlend
from curvelearn.storage import storable

LIMITS = (0.1, 0.2, 0.4, TESTED_LIMIT)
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
    """The horizon with which each fold best predicts all the later rows. It must help from nearly every origin."""
    stack, options = using.stack, [replace(horizon, limit=a, continues=b) for a, b in product(LIMITS, (False, True))]
    gains = np.zeros((len(stack.folds), len(options)))
    for origin, fold in enumerate(stack.folds):
        later = thinned(stack.tested[stack.fold_of >= origin], MAX_TESTED_ROWS)
        features, trained = data.features[later], horizon.over(data.features[fold.train])
        plain = ignoring.by_fold[origin].predict(horizon.with_values(features, 0.0))
        changes = {
            continues: using.by_fold[origin].predict(replace(trained, continues=continues).held(features)) - plain
            for continues in (False, True)
        }
        for position, option in enumerate(options):
            mixed = plain + replace(trained, limit=option.limit).shares(features)[:, None] * changes[option.continues]
            gains[origin, position] = data.squared_error(plain, later) - data.squared_error(mixed, later)
    steady = np.where((gains > 0).mean(axis=0) >= 0.8, gains.sum(axis=0), 0)
    return options[steady.argmax()] if steady.max() > 0 else replace(horizon, limit=0.0)
