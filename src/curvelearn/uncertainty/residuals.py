"""A sample of out-of-fold error curves, each divided by its expected spread, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Grid
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.update import Update

MAX_CURVES, MAX_CELLS = 1_500, 10**6
SPARSE_DRAWS, RANKED_DRAWS = 1_000, 500
JITTER = 0.3  # the share, in spread, of a sampled error that is fresh rather than taken from the sample


@dataclass(frozen=True, eq=False)
class ConditionalResiduals:
    """For rows with the same given points: the `update` of the `unseen` ones, and the error that is left.

    That error is the row's spread times `scale` times a curve like those of `errors`.
    """

    update: Update | None
    unseen: Array  # (m,)
    scale: Array  # (m,)
    errors: Array  # (curves, m)
    counted: Array  # where those errors were really observed
    before: Calibration  # with nothing given

    @cached_property
    def calibration(self) -> Calibration:
        return self.before if self.update is None and self.unseen.all() else self.before.on(self.errors, self.counted)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A smoothed bootstrap: a real error curve, plus a little Gaussian noise of the same covariance and size."""
        chosen = self.errors[rng.integers(len(self.errors), size=count)]
        sizes = np.sqrt(np.mean(chosen**2, axis=1, keepdims=True) / (np.mean(self.errors**2) or 1.0))
        fresh = rng.standard_normal((count, len(self._root))) @ self._root
        return np.sqrt(1 - JITTER**2) * chosen + JITTER * sizes * fresh

    def levels(self, drawn: Array, rng: np.random.Generator) -> Array:
        """For some `draw`s, the share of all draws that lie below each value. So each point's are uniform."""
        pool = np.vstack([drawn, self.draw(max(RANKED_DRAWS - len(drawn), 0), rng)])
        ranks = (pool + 1e-9 * rng.random(pool.shape)).argsort(axis=0).argsort(axis=0)  # ties fall at random
        return (ranks[: len(drawn)] + rng.random(drawn.shape)) / len(pool) * (1 - 1e-6)

    @cached_property
    def _root(self) -> Array:
        return np.linalg.qr(self.errors / np.sqrt(len(self.errors))).R


@dataclass(frozen=True, eq=False)
class ResidualSample:
    """Complete error curves, with gaps drawn from a Gaussian model of them.

    `noise` is the variance of measurement noise that a second look at the same point would not share.
    It is zero unless curves are sparse, where a visit says little about the noise at nearby times.
    """

    errors: Array
    spreads: Array  # that the errors were divided by
    contexts: Array  # a summary of each curve's inputs
    counted: Array
    noise: float
    calibration: Calibration

    @classmethod
    def of(
        cls,
        errors: Array,
        spreads: Array,
        contexts: Array,
        counted: Array,
        support: Grid,
        calibration: Calibration,
        rng: np.random.Generator,
    ) -> Self:
        kept = rng.permutation(len(errors))[: min(MAX_CURVES, max(50, MAX_CELLS // support.size))]
        errors, noise = errors[kept], 0.0
        if np.isnan(errors).any():
            fpca = FPCA.fit(support.wrap(errors), support=support)
            if fpca.sparse:
                copies = -(-SPARSE_DRAWS // len(errors))
                errors, kept = errors.repeat(copies, axis=0), kept.repeat(copies)
            rank = fpca.filling_rank
            smooth = rng.standard_normal((len(errors), rank)) * np.sqrt(fpca.variances[:rank]) @ fpca.components[:rank]
            noisy = smooth + np.sqrt(fpca.noise) * rng.standard_normal(errors.shape)
            # Matheron's rule: a free draw, corrected by what is expected of its difference from the data.
            errors = (smooth if fpca.sparse else noisy) + fpca.complete(support.wrap(errors - noisy))
            noise = fpca.noise if fpca.sparse else 0.0
        return cls(
            errors.astype(np.float32),
            spreads[kept].astype(np.float32),
            contexts[kept],
            counted[kept],
            noise,
            calibration,
        )

    def conditional(self, given: Array, exact: Array) -> ConditionalResiduals:
        """What remains uncertain once values are seen near the points in the mask `given`, and on those in `exact`."""
        rng = np.random.default_rng(0)

        def measured(curves: Array) -> Array:
            return curves + np.sqrt(self.noise) * rng.standard_normal(curves.shape) if self.noise else curves

        errors, unseen = self.errors.astype(float), np.ones_like(given) if self.noise else ~exact
        update, scale, left = None, unseen.astype(float), np.zeros_like(errors)
        if not given.any():
            return ConditionalResiduals(None, unseen, scale, measured(errors), self.counted, self.calibration)
        if unseen.any():
            spreads = self.spreads[:, unseen].astype(float)
            seen, weights = measured(errors[:, given]), spreads.mean() / spreads.mean(axis=1)
            if not self.noise and unseen[given].any():  # a value between two points differs as neighbours do
                seen += unseen[given] * np.diff(errors).std() * rng.standard_normal(seen.shape)
            seen *= self.spreads[:, given]
            update, misses = Update.fit(
                seen, errors[:, unseen] * spreads, weights, None if self.noise else self.contexts
            )
            scale[unseen] = np.sqrt(np.mean((misses / spreads) ** 2, axis=0) + self.noise)
            left[:, unseen] = measured(misses / spreads) / (scale[unseen] + 1e-300)
        return ConditionalResiduals(update, unseen, scale, left, self.counted & unseen, self.calibration)
