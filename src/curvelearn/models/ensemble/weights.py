"""The weights of the blend, from out-of-fold errors alone."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import Features

RESAMPLES = 40
KNOTS, POOLING = 8, 0.4  # along the curve; and how much the whole curve counts at each, beside its own stretch
PRIOR_GROUPS = 10  # with this many, half of the weight goes by the members' own errors alone
LEAST_WEIGHT = 0.02  # a member below this is not worth its time when predicting


@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of predictors. `weights` is (members,), or (members, points) if they vary along the curve."""

    members: list[Predictor]
    weights: Array

    def predict(self, features: Features) -> Array:
        pairs = zip(self.weights, self.members, strict=True)
        return reduce(np.add, (weight * member.predict(features) for weight, member in pairs))


def knot_functions(points: int, varying: bool) -> Array:
    """(knots, points) hat functions along the curve that sum to one; a single constant if weights are not to vary."""
    count = min(KNOTS, points) if varying else 1
    return np.maximum(1 - np.abs(np.linspace(0, count - 1, points) - np.arange(count)[:, None]), 0)


def blend_weights(by_row: Array, groups: Array, rng: np.random.Generator) -> Array:
    """(members, knots): non-negative weights that sum to one and minimise the squared error near each knot.

    `by_row` (rows, knots, members, members) holds the inner products of the members' errors there. The weights are
    averaged over resampled groups. With few groups they also lean towards the members that are good alone, since
    the correlations of errors are then poorly known.
    """
    labels, codes = np.unique(groups, return_inverse=True)
    grams = np.tensordot(rng.dirichlet(np.ones(len(labels)), RESAMPLES)[:, codes], by_row, 1)
    own, whole = (
        part / (np.trace(part, axis1=2, axis2=3)[..., None, None] + 1e-300)
        for part in (grams, grams.sum(1, keepdims=True))
    )
    weights = simplex_least_squares(own + POOLING * whole).mean(axis=0).T
    losses = by_row.sum(axis=(0, 1)).diagonal() + 1e-300
    alone, lean = (losses.min() / losses) ** 4, PRIOR_GROUPS / (PRIOR_GROUPS + len(labels))
    weights = (1 - lean) * weights + lean * (alone / alone.sum())[:, None]
    weights[weights.mean(axis=1) < min(LEAST_WEIGHT, 1 / len(weights))] = 0
    return weights / weights.sum(axis=0)


def simplex_least_squares(grams: Array) -> Array:
    """For each G of (..., k, k), the w >= 0 with sum one that minimises w'Gw.

    An active-set method, on all of them at once: each round drops the most negative weight or, if there is none, lets
    in the member that would help most.
    """
    size = grams.shape[-1]
    flat, eye = grams.reshape(-1, size, size).astype(float), np.eye(size)
    diagonal = flat.diagonal(axis1=1, axis2=2)
    flat = flat + eye * (1e-7 * diagonal + 1e-15 * diagonal.max(axis=1, keepdims=True) + 1e-150)[:, None]
    weights, active, waiting = np.empty((len(flat), size)), np.ones((len(flat), size), bool), np.arange(len(flat))
    for _ in range(4 * size):
        used, gram = active[waiting], flat[waiting]
        found = np.linalg.solve(np.where(used[:, None] & used[..., None], gram, eye), used[..., None].astype(float))
        found /= found.sum(axis=1, keepdims=True)
        slopes, weights[waiting] = (gram @ found)[..., 0], found[..., 0]
        gains = np.where(used, 0, 1 - slopes / np.vecdot(slopes, found[..., 0])[:, None])
        negative = found.min(axis=(1, 2)) < 0
        changed = np.where(negative, found[..., 0].argmin(axis=1), gains.argmax(axis=1))
        unsettled = negative | (gains.max(axis=1) > 1e-6)
        if not len(waiting := waiting[unsettled]):
            break
        active[waiting, changed[unsettled]] ^= True
    weights = weights.clip(0)
    return (weights / weights.sum(axis=1, keepdims=True)).reshape(grams.shape[:-1])


def worth_finishing(blend_errors: Array, errors: Array, cell_weights: Array) -> bool:
    """Whether the weight that a member would earn, plus one standard error, is more than a small one."""
    change = blend_errors - errors
    gains, sizes = (cell_weights * change * blend_errors).sum(axis=1), (cell_weights * change**2).sum(axis=1)
    if not sizes.sum() > 0:
        return False
    weight = gains.sum() / sizes.sum()
    return bool(weight + np.linalg.norm(gains - weight * sizes) / sizes.sum() > 0.15)
