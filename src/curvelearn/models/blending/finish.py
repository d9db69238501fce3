"""The last step of a blended prediction: smoothing along the curve."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import Features
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.storage import storable

MAX_SMOOTHED_POINTS = 600


@storable
@dataclass(frozen=True, eq=False)
class Smoothed:
    """(prediction + centre) @ matrix - centre, and exactly the constant where the response never varied."""

    inner: Any
    matrix: Array | None
    centre: Array
    varies: Array

    def predict(self, features: Features) -> Array:
        return self.apply(self.inner.predict(features))

    def apply(self, predicted: Array) -> Array:
        if self.matrix is not None:
            predicted = (predicted + self.centre) @ self.matrix - self.centre
        return predicted * self.varies


def _within_error(data: Dataset, predicted: Array) -> float:
    """The mean squared error that is left once each group's own mean error is taken away."""
    if not data.has_groups:
        return 0.0
    fixed = replace(RandomIntercept.of(data.groups, data.weights), ratio=1e9)
    return data.squared_error(predicted + fixed.curves(data.values - predicted, data.cell_weights)[fixed.groups])


def smoothed(inner: Any, data: Dataset, rows: Array, predicted: Array, allowed: bool) -> Smoothed:
    """Members copy some noise from the mean curve and the components. Held-out error says how much to smooth."""
    fpca, size = data.response.fpca, data.response.support.size
    centre = fpca.mean_shape
    varies = (np.maximum(data.values.max(axis=0), -data.values.min(axis=0)) > 1e-9) | fpca.sparse
    varies |= (data.cell_weights > 0).sum(axis=0) < min(len(data), 10)
    if not allowed or fpca.support.is_surface or not 8 <= size <= MAX_SMOOTHED_POINTS:
        return Smoothed(inner, None, centre, varies)
    differences = np.diff(np.eye(size), n=3, axis=0)
    roughness, modes = np.linalg.eigh(differences.T @ differences)
    rows, predicted = rows[:1000], predicted[:1000]
    spectra, best, least = (predicted + centre) @ modes, None, data.squared_error(predicted, rows)
    within_error = partial(_within_error, data[rows])
    within_limit = within_error(predicted) + 1e-6 * least
    for strength in np.logspace(-2, 9, 23):
        gains = 1 / (1 + strength * np.maximum(roughness, 0))
        candidate = spectra * gains @ modes.T - centre
        # The error of new groups is mostly their own curves, and would hardly notice a lost effect within groups.
        if within_error(candidate) > within_limit:
            break
        error = data.squared_error(candidate, rows)
        if error < least:
            best, least = gains, error
        elif error > 1.05 * least:
            break
    return Smoothed(inner, None if best is None else modes * best @ modes.T, centre, varies)
