"""Regress the unseen part of an error curve on its seen part.

The regression is linear, plus a Gaussian kernel on the seen errors and the row's inputs: how far a busy
morning carries into the evening depends on the weather. Another response on the same grid may also act point by
point, as errors too rough for a few directions do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array

CENTRES, MOST_DIRECTIONS = 300, 48
KERNEL_SHARE, KERNEL_WIDTH = 0.05, 2.0
SLOPE_WIDTH = 0.03  # the share of the points over which a concurrent slope is smoothed


@dataclass(frozen=True, eq=False)
class NystromFeatures:
    """Features whose inner products approximate the Gaussian kernel (Nyström)."""

    balance: Array
    centres: Array
    whitening: Array

    @classmethod
    def fit(cls, scores: Array, contexts: Array) -> Self:
        spreads = np.sqrt(np.mean(scores**2, axis=0))
        balance = (spreads + 0.01 * spreads.max() + 1e-300) ** -0.5  # half whitened, so shape counts as well as level
        balance *= 0.7 / (np.linalg.norm(spreads * balance) or np.inf)
        centres = np.hstack([scores * balance, contexts])[:CENTRES]
        values, vectors = np.linalg.eigh(_gaussian(centres, centres))
        kept = values > 1e-5 * values[-1]
        return cls(balance, centres, vectors[:, kept] * np.sqrt(KERNEL_SHARE / values[kept]))

    def __call__(self, scores: Array, contexts: Array) -> Array:
        rows = np.hstack([scores * self.balance, contexts])
        return _gaussian(rows, self.centres) @ self.whitening


class Concurrent(NamedTuple):
    """Some seen columns, the unseen ones at the same times, and the slope of each on its like."""

    sources: Array
    targets: Array
    slopes: Array

    @classmethod
    def fit(cls, seen: Array, unseen: Array, weights: Array, sources: Array, targets: Array) -> Self:
        from scipy.ndimage import gaussian_filter1d

        own, width = seen[:, sources], SLOPE_WIDTH * len(sources)
        products, squares = (gaussian_filter1d(weights @ (own * other), width) for other in (unseen[:, targets], own))
        return cls(sources, targets, products / (squares + 1e-6 * squares.mean() + 1e-300))


@dataclass(frozen=True, eq=False)
class Update:
    directions: Array
    nystrom: NystromFeatures | None
    coefficients: Array
    concurrent: tuple[Concurrent, ...] = ()

    @classmethod
    def fit(
        cls, seen: Array, unseen: Array, weights: Array, contexts: Array | None, pairs: Sequence[tuple[Array, Array]]
    ) -> tuple[Self, Array]:
        """The regression, linear if there are no `contexts`, and its leave-one-out errors.

        `pairs` are the sources and targets of `Concurrent` terms, which are kept if they lower those errors.
        """
        directions = np.linalg.svd(seen, full_matrices=False).Vh[:MOST_DIRECTIONS].T
        directions /= np.linalg.norm(seen) / np.sqrt(len(seen)) or np.inf
        nystrom = None if contexts is None else NystromFeatures.fit(seen @ directions, contexts)
        design, roots = _design(seen @ directions, nystrom, contexts), np.sqrt(weights)[:, None]
        coefficients, errors = _ridge(design * roots, unseen * roots)
        update, left, terms = cls(directions, nystrom, coefficients), unseen.copy(), []
        for pair in pairs:
            terms.append(term := Concurrent.fit(seen, left, weights, *pair))
            left[:, term.targets] -= term.slopes * seen[:, term.sources]
        if terms and np.linalg.norm((second := _ridge(design * roots, left * roots))[1]) < np.linalg.norm(errors):
            update, errors = replace(update, coefficients=second[0], concurrent=tuple(terms)), second[1]
        return update, errors / roots

    def __call__(self, seen: Array, contexts: Array) -> Array:
        expected = _design(seen @ self.directions, self.nystrom, contexts) @ self.coefficients
        for sources, targets, slopes in self.concurrent:
            expected[:, targets] += slopes * seen[:, sources]
        return expected


def _gaussian(a: Array, b: Array) -> Array:
    from scipy.spatial.distance import cdist

    return np.exp(-cdist(a, b, "sqeuclidean") / KERNEL_WIDTH)


def _design(scores: Array, nystrom: NystromFeatures | None, contexts: Array | None) -> Array:
    return scores if nystrom is None or contexts is None else np.hstack([scores, nystrom(scores, contexts)])


def _ridge(design: Array, outputs: Array) -> tuple[Array, Array]:
    """Coefficients and leave-one-out errors, at the ridge that makes those errors least."""
    squares, axes = np.linalg.eigh(design.T @ design)
    rotated = design @ axes
    products, powers = rotated.T @ outputs, rotated**2
    best = (np.inf, np.zeros(len(squares)), outputs)
    for ridge in len(design) * np.logspace(1, -8, 19):
        shrink = 1 / (np.maximum(squares, 0) + ridge)
        errors = (outputs - rotated @ (shrink[:, None] * products)) / (1 - powers @ shrink)[:, None]
        if (total := np.vdot(errors, errors)) < best[0]:
            best = (total, shrink, errors)
        elif total > 1.02 * best[0]:
            break
    return axes * best[1] @ products, best[2]
