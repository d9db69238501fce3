"""A network with one row for each time point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting.examples import Examples
from curvelearn.forecasting.gaps import filled
from curvelearn.forecasting.quantile_network import MEDIAN, Training, predict_quantiles, train_quantiles
from curvelearn.forecasting.standardiser import Standardiser
from curvelearn.models.neural.training.job import Arrays

TRAINING = Training(units=192, steps=1_500, batch_size=128, rate=0.012, decay=1.0)
NOISE = 0.3  # on the features of the whole period, by which the network would learn each period by heart
KNOTS = 24


@dataclass(frozen=True, eq=False)
class PointNetwork:
    """It learns many quantiles, which steadies it, but only its median is used."""

    standardiser: Standardiser
    unit: float
    replicas: list[Arrays]

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        standardiser, target, weights = (
            Standardiser.fit(examples.table),
            filled(examples.target),
            examples.point_weights,
        )
        table = _rows(standardiser, examples)
        whole = np.flatnonzero([column.shape[1] == 1 for column in examples.features.values()])
        table[..., whole] += NOISE * rng.standard_normal((*target.shape, len(whole)), np.float32)
        unit = 2 * float(np.average(np.abs(target), weights=weights)) + 1e-9
        cells = np.arange(target.size).reshape(target.shape)
        parts = [cells[rows][weights[rows] > 0] for rows in folds]
        flat = table.reshape(target.size, -1), target.ravel() / unit, weights.ravel()
        return cls(standardiser, unit, train_quantiles(*flat, parts, TRAINING, rng))

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        replicas = [self.replicas[fold] for fold in folds]
        return self.unit * predict_quantiles(replicas, _rows(self.standardiser, examples))[..., MEDIAN]


def _rows(standardiser: Standardiser, examples: Examples) -> Array:
    """The features, and bumps along the time of day, so that each time can have effects of its own."""
    distances = np.abs(KNOTS * examples.features["time"][..., None] - np.arange(KNOTS, dtype=np.float32))
    return np.concatenate([standardiser(examples.table), np.maximum(2 - distances, 0)], axis=2)
