"""Inputs that only grow count only as far ahead as they prove useful. Beyond that, a blend without them takes over."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.models.ensemble.stacking import FittedBlend
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.horizon import Horizon

# Nobody chose a log's own trend as an input, and a season or a spell of weather can pass for it. So it counts as
# steady only if it removes this share of the squared error, which it did in none of 259 stretches of real logs.
CALENDAR_TRENDS, STEADY_GAIN = {"trend", "calendar_trend"}, 0.7
NEARLY_EVERY = 0.8  # of the folds
ROWS_PER_BLOCK = 100  # that the backtest predicts


@dataclass(frozen=True, eq=False)
class Fading:
    """A mix of a predictor `using` the inputs that only grow and one `ignoring` them, in the horizon's shares."""

    using: Predictor
    ignoring: Predictor
    horizon: Horizon

    @classmethod
    def of(cls, using: Predictor, ignoring: Predictor, horizon: Horizon) -> "Fading":
        return cls(using if horizon.limit else ignoring, ignoring, horizon)

    def predict(self, features: Features) -> Array:
        shares = self.horizon.shares(features)
        if shares.size and (shares == 1).all():
            return self.using.predict(self.horizon.held(features))
        predicted = self.ignoring.predict(self.horizon.with_values(features, 0.0))
        if len(rows := np.flatnonzero(shares)):
            used = self.using.predict(self.horizon.held(features[rows]))
            predicted[rows] += shares[rows, None] * (used - predicted[rows])
        return predicted


def fit_fading(folds: Folds, horizon: Horizon, fit: Callable[[Folds], FittedBlend]) -> tuple[FittedBlend, Horizon]:
    """The blend that fades the inputs out, and the horizon that its folds bear out."""
    ignoring = fit(folds.map(without_growth))
    by_fold = [
        Horizon.fit(fold.training) if folds.nested else horizon.over(fold.data.features[fold.train]) for fold in folds
    ]
    using = fit(folds) if any(own.limit for own in (horizon, *by_fold)) else ignoring
    if folds.data.time_ordered and using is not ignoring:
        losses = _backtest(folds, by_fold, using, ignoring)
        horizon = _best(horizon, losses)
        by_fold = [_best(own, losses[: max(k, 1), : max(k, 1)]) for k, own in enumerate(by_fold)]
    elif using.record.loss >= ignoring.record.loss:
        horizon, *by_fold = (replace(own, limit=0.0) for own in (horizon, *by_fold))
    faded: list[Predictor] = list(map(Fading.of, using.by_fold, ignoring.by_fold, by_fold))
    # The members that are reported are those of the blend that counts for more.
    blend = replace(using if horizon.steady and horizon.limit else ignoring, training_range=ignoring.training_range)
    record = blend.record.with_predictions(blend.stack.predictions(faded))
    predictor = Fading.of(using.predictor, ignoring.predictor, horizon)
    return replace(blend, predictor=predictor, by_fold=faded, record=record), horizon


def without_growth(data: Dataset) -> Dataset:
    scalars = data.features.scalars.copy()
    scalars[:, data.encoder.growing_columns] = 0
    return replace(data, features=replace(data.features, scalars=scalars))


def _options(horizon: Horizon) -> list[Horizon]:
    return [replace(horizon, limit=0.0), horizon.as_drift(), horizon.as_steady(False), horizon.as_steady(True)]


def _backtest(folds: Folds, horizons: list[Horizon], using: FittedBlend, ignoring: FittedBlend) -> Array:
    """(folds, blocks, options) the loss of each fold on its own test rows and on each later block; NaN on earlier."""
    losses = np.full((len(folds), len(folds), len(_options(horizons[0]))), np.nan)
    for origin, fold in enumerate(folds):
        blocks = [subsample(split.test, ROWS_PER_BLOCK) for split in folds.splits[origin:]]
        later = fold.data.encoding_of(folds.data, np.concatenate(blocks))
        for position, option in enumerate(_options(horizons[origin])):
            predicted = Fading.of(using.by_fold[origin], ignoring.by_fold[origin], option).predict(later.features)
            for block, rows in enumerate(np.split(np.arange(len(later)), np.cumsum(list(map(len, blocks)))[:-1])):
                losses[origin, origin + block, position] = later.squared_error(predicted[rows], rows)
    return losses


def _best(horizon: Horizon, losses: Array) -> Horizon:
    """The option with the least loss, of those that nearly every fold favours over the default."""
    if not horizon.limit:
        return horizon
    # An input that the user chose goes on as any other would, unless the folds say otherwise.
    unasked, by_fold = bool(CALENDAR_TRENDS.intersection(horizon.names)), np.nanmean(losses, axis=1)
    default = 0 if unasked else -1
    gains = 1 - by_fold / (by_fold[:, [default]] + 1e-300)
    favoured = (gains > 0).mean(axis=0) >= NEARLY_EVERY
    if unasked:
        favoured[2:] &= np.median(gains[:, 2:], axis=0) > STEADY_GAIN
    favoured[default] = True
    return _options(horizon)[np.where(favoured, by_fold.sum(axis=0), np.inf).argmin()]
