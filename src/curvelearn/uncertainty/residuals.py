"""A sample of out-of-fold error curves, each divided by its expected spread, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Grid
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.picks import Picks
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
    pool: Array  # (curves,) the training row of each

    @cached_property
    def calibration(self) -> Calibration:
        return self.before if self.update is None and self.unseen.all() else self.before.on(self.errors, self.counted)

    def draw(self, picks: Picks, rng: np.random.Generator) -> Array:
        """(draws, n, m) a smoothed bootstrap: a real error curve, plus a little noise of like covariance and size."""
        positions = picks.positions(self.pool, rng)
        sizes = np.sqrt(np.mean(self.errors**2, axis=1) / (np.mean(self.errors**2) or 1.0))
        weights = JITTER * sizes[positions[..., :1]] * picks.weights
        drawn = np.sqrt(1 - JITTER**2) * self.errors[positions[..., 0]]
        for number in range(weights.shape[-1]):
            drawn += weights[..., [number]] * self.errors[positions[..., 1 + number]]
        return drawn

    def levels(self, drawn: Array, rng: np.random.Generator) -> Array:
        """For some `draw`s, the share of all draws that lie below each value. So each point's are uniform."""
        more = Picks.among([self.pool], max(RANKED_DRAWS - len(drawn), 0), 1, rng)
        pool = np.vstack([drawn, self.draw(more, rng)[:, 0]])
        ranks = (pool + 1e-9 * rng.random(pool.shape)).argsort(axis=0).argsort(axis=0)  # ties fall at random
        return (ranks[: len(drawn)] + rng.random(drawn.shape)) / len(pool) * (1 - 1e-6)


class OtherErrors(NamedTuple):
    """Another response's errors in the rows of a `ResidualSample`, at the points that are given of it."""

    errors: Array  # (curves, given)
    given: Array  # (its m,)
    shares_grid: bool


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
    rows: Array | None = None  # the training row of each curve; None in a file of an earlier format

    @classmethod
    def of(
        cls,
        errors: Array,
        spreads: Array,
        contexts: Array,
        counted: Array,
        support: Grid,
        calibration: Calibration,
        rows: Array,
        rng: np.random.Generator,
    ) -> Self:
        # Each row draws its own lot, so that responses with one seed keep the same rows.
        kept = np.argsort(rng.random(rows.max() + 1)[rows])[: min(MAX_CURVES, max(50, MAX_CELLS // support.size))]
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
            rows[kept],
        )

    @property
    def pool(self) -> Array:
        return np.arange(len(self.errors)) if self.rows is None else self.rows

    def distinct(self) -> Self:
        """One curve for each training row. A regression would recognise the copies by what else is given."""
        firsts = np.sort(np.unique(self.pool, return_index=True)[1])
        taken: dict[str, Any] = {key: part[firsts] for key, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **taken)

    def errors_of(self, rows: Array) -> Array:
        """The measured errors of some training rows, with their spreads put back; zero for a row that is not held."""
        own = self.distinct()
        positions = pd.Index(own.pool).get_indexer(pd.Index(rows))
        errors = own._measured(own.errors.astype(float), np.random.default_rng(1)) * own.spreads
        return errors[positions] * (positions >= 0)[:, None]

    @property
    def size(self) -> float:
        """The typical length of a whole error curve, as a vector."""
        return float(np.linalg.norm(self.errors * self.spreads) / np.sqrt(len(self.errors)))

    def _measured(self, curves: Array, rng: np.random.Generator) -> Array:
        return curves + np.sqrt(self.noise) * rng.standard_normal(curves.shape) if self.noise else curves

    def conditional(self, given: Array, exact: Array, others: Sequence[OtherErrors] = ()) -> ConditionalResiduals:
        """What remains uncertain once values are seen near the points in the mask `given`, and on those in `exact`.

        The update then takes those errors, followed by those of the `others`.
        """
        rng = np.random.default_rng(0)
        errors, unseen = self.errors.astype(float), np.ones_like(given) if self.noise else ~exact
        update, scale, left = None, unseen.astype(float), np.zeros_like(errors)
        if not given.any() and not others:
            left = self._measured(errors, rng)
        elif unseen.any():
            spreads = self.spreads[:, unseen].astype(float)
            seen, weights = self._measured(errors[:, given], rng), spreads.mean() / spreads.mean(axis=1)
            if not self.noise and unseen[given].any():  # a value between two points differs as neighbours do
                seen += unseen[given] * np.diff(errors).std() * rng.standard_normal(seen.shape)
            seen, concurrent = seen * self.spreads[:, given], []
            for other in others:
                if other.shares_grid and (both := other.given & unseen).any():
                    concurrent.append((seen.shape[1] + np.flatnonzero(both[other.given]), np.flatnonzero(both[unseen])))
                seen = np.hstack([seen, other.errors])
            contexts = None if self.noise else self.contexts
            update, misses = Update.fit(seen, errors[:, unseen] * spreads, weights, contexts, concurrent)
            scale[unseen] = np.sqrt(np.mean((misses / spreads) ** 2, axis=0) + self.noise)
            left[:, unseen] = self._measured(misses / spreads, rng) / (scale[unseen] + 1e-300)
        return ConditionalResiduals(update, unseen, scale, left, self.counted & unseen, self.calibration, self.pool)
