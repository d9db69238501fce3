"""The last step of a blended prediction: smoothing along the curve."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

MAX_SMOOTHED_POINTS, MAX_JUDGED_ROWS = 600, 1_000


@dataclass(frozen=True, eq=False)
class Smoothed:
    """(prediction + centre) @ matrix - centre, and exactly the constant where the response never varied."""

    inner: Predictor
    matrix: Array | None
    centre: Array
    varies: Array

    @classmethod
    def of(cls, inner: Predictor, matrix: Array | None, data: Dataset) -> Self:
        return cls(inner, matrix, data.response.fpca.mean_shape, data.varies)

    def predict(self, features: Features) -> Array:
        return self.apply(self.inner.predict(features))

    def apply(self, predicted: Array) -> Array:
        if self.matrix is not None:
            predicted = (predicted + self.centre) @ self.matrix - self.centre
        return predicted * self.varies


def choose_smoother(record: OutOfFold) -> Array | None:
    """The Whittaker smoother, if any, that lowers the error most. Members copy some noise from the mean curve."""
    record, grid, centre = record[:MAX_JUDGED_ROWS], record.response.support, record.response.fpca.mean_shape
    if grid.is_surface or not 8 <= grid.size <= MAX_SMOOTHED_POINTS:
        return None
    differences = np.diff(np.eye(grid.size), n=3, axis=0)
    roughness, modes = np.linalg.eigh(differences.T @ differences)
    spectra, best, least = (record.predictions + centre) @ modes, None, record.loss
    within_limit = _loss_within_groups(record) + 1e-6 * least
    for strength in np.logspace(-2, 9, 23):
        gains = 1 / (1 + strength * np.maximum(roughness, 0))
        candidate = record.with_predictions(spectra * gains @ modes.T - centre)
        # The error of new groups is mostly their own curves, and would hardly notice a lost effect within groups.
        if (loss := candidate.loss) > 1.05 * least or _loss_within_groups(candidate) > within_limit:
            break
        if loss < least:
            best, least = gains, loss
    return None if best is None else modes * best @ modes.T


def _loss_within_groups(record: OutOfFold) -> float:
    """The loss that is left once each group's own mean error is taken away."""
    fixed = replace(RandomIntercept.of(record.groups, record.weights), ratio=1e9)
    if fixed.n_groups == len(record):
        return 0.0
    own_curves = fixed.curves(record.errors, record.cell_weights)[fixed.groups]
    return record.with_predictions(record.predictions + own_curves).loss
