"""The weights of the blend, from out-of-fold errors alone."""

from dataclasses import dataclass

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import Features

RESAMPLES = 40
LEAST_WEIGHT = 0.02  # a member below this is not worth its time when predicting


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of predictors."""

    members: list[Predictor]
    weights: Array

    def predict(self, features: Features) -> Array:
        return np.tensordot(self.weights, [member.predict(features) for member in self.members], 1)


def blend_weights(by_row: Array, groups: Array, rng: np.random.Generator) -> Array:
    """Non-negative weights that sum to one and minimise the squared error, averaged over resampled groups.

    `by_row` (rows, members, members) holds the inner products of the members' errors. Averaging shrinks the
    weights as far as the sample leaves them uncertain, and no further.
    """
    from scipy.optimize import nnls

    labels, codes = np.unique(groups, return_inverse=True)
    n, size = len(labels), by_row.shape[1]
    if size == 1:
        return np.ones(1)
    total = np.zeros(size)
    for gram in np.tensordot(rng.dirichlet(np.ones(n), RESAMPLES)[:, codes], by_row, 1):
        gram /= gram.diagonal().min() or 1.0
        root = np.linalg.cholesky(gram + np.diag(1e-10 * gram.diagonal() + 1e-12)).T
        weights = nnls(np.vstack([root, np.ones(size)]), np.append(np.zeros(size), 1.0))[0]
        total += weights / weights.sum()
    total[total < LEAST_WEIGHT * RESAMPLES] = 0
    return total / total.sum()


def worth_finishing(blend_errors: Array, errors: Array, cell_weights: Array) -> bool:
    """Whether the weight that a member would earn, plus one standard error, is more than a small one."""
    change = blend_errors - errors
    gains, sizes = (cell_weights * change * blend_errors).sum(axis=1), (cell_weights * change**2).sum(axis=1)
    if not sizes.sum() > 0:
        return False
    weight = gains.sum() / sizes.sum()
    return bool(weight + np.linalg.norm(gains - weight * sizes) / sizes.sum() > 0.15)
