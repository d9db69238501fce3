"""A library of held-out error curves, each divided by its expected spread, and what follows from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.support import Support
from curvelearn.storage import storable

MAX_CURVES, MAX_CELLS = 2_000, 2 * 10**6
TABLE = np.linspace(0, 1, 2001)
SPARSE_DRAWS = 1_000
JITTER = 0.3  # the share, in spread, of a sampled error that is fresh rather than taken from the library


@storable
@dataclass(frozen=True, eq=False)
class Calibration:
    """The quantiles of standardised errors, and the largest error of each curve, measured against a band.

    `n_units` is the number of exchangeable units behind them: groups, or else curves.
    """

    quantiles: Array
    largest: Array
    n_units: int

    @classmethod
    def of(cls, errors: Array, counted: Array, n_units: int) -> Self:
        if not counted.any():
            return cls(np.zeros(len(TABLE)), np.zeros(1), n_units)
        ordered = np.sort(errors[counted])
        quantiles = np.interp(TABLE * (len(ordered) - 1), np.arange(len(ordered)), ordered)
        middle, below, above = _arms(quantiles)
        reach = np.where(counted, np.maximum((errors - middle) / above, (middle - errors) / below), 0)
        return cls(quantiles, np.sort(reach.max(axis=1)[counted.any(axis=1)]), n_units)

    def check(self, level: float, what: str) -> None:
        needed = int(np.ceil(level / (1 - level) - 1e-9))
        if self.n_units < needed:
            raise ValueError(
                f"Too few curves for {what}: it needs at least {needed} independent held-out curves, and the "
                f"model has {self.n_units}. Fit on more, or ask for a level of at most "
                f"{np.floor(100 * self.n_units / (self.n_units + 1)) / 100:g}."
            )

    def quantile(self, probability: float) -> float:
        """Conformal: the new curve counts as one more unit, and is assumed to be the worst."""
        return float(np.interp(0.5 + (probability - 0.5) * (1 + 1 / self.n_units), TABLE, self.quantiles))

    def band(self, level: float, simultaneous: bool) -> tuple[float, float]:
        low, high = self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        if not simultaneous:
            return low, high
        middle, below, above = _arms(self.quantiles)
        reach = np.quantile(self.largest, min(1.0, level * (1 + 1 / self.n_units)), method="inverted_cdf")
        return min(low, middle - reach * below), max(high, middle + reach * above)


def _arms(quantiles: Array) -> tuple[float, float, float]:
    low, middle, high = np.interp([0.01, 0.5, 0.99], TABLE, quantiles).tolist()
    least = 0.1 * (high - low) + 1e-300
    return middle, max(middle - low, least), max(high - middle, least)


@dataclass(frozen=True, eq=False)
class Outlook:
    """Standardised errors for rows with the same given points: observed @ gain + scale * (a draw of `errors`)."""

    gain: Array  # (given points, m)
    scale: Array  # (m,)
    errors: Array  # (curves, m)
    counted: Array  # where those errors were really observed
    n_units: int
    known: Calibration | None = None

    @cached_property
    def calibration(self) -> Calibration:
        return self.known or Calibration.of(self.errors, self.counted, self.n_units)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """A smoothed bootstrap: a real error curve, plus a little Gaussian noise of the same covariance and size."""
        chosen = self.errors[rng.integers(len(self.errors), size=count)]
        sizes = np.sqrt(np.mean(chosen**2, axis=1, keepdims=True) / (np.mean(self.errors**2) or 1.0))
        fresh = rng.standard_normal((count, len(self._root))) @ self._root
        return np.sqrt(1 - JITTER**2) * chosen + JITTER * sizes * fresh

    @cached_property
    def _root(self) -> Array:
        return np.linalg.qr(self.errors / np.sqrt(len(self.errors))).R


@storable
@dataclass(frozen=True, eq=False)
class ErrorLibrary:
    """Complete error curves, with gaps drawn from a Gaussian model of them.

    `noise` is the variance of measurement noise that a second look at the same point would not share.
    It is zero unless curves are sparse, where a visit says little about the noise at nearby times.
    """

    errors: Array
    counted: Array
    noise: float
    calibration: Calibration

    @classmethod
    def of(cls, errors: Array, counted: Array, support: Support, n_units: int, rng: np.random.Generator) -> Self:
        calibration = Calibration.of(errors, counted, n_units)
        kept = rng.permutation(len(errors))[: min(MAX_CURVES, max(50, MAX_CELLS // support.size))]
        errors, counted, noise = errors[kept], counted[kept], 0.0
        gaps = np.isnan(errors)
        if gaps.any():
            fpca = FPCA.fit(support.wrap(errors), support=support)
            if fpca.sparse:
                copies = -(-SPARSE_DRAWS // len(errors))
                errors, counted, gaps = (part.repeat(copies, axis=0) for part in (errors, counted, gaps))
            rank = fpca.filling_rank
            smooth = rng.standard_normal((len(errors), rank)) * np.sqrt(fpca.variances[:rank]) @ fpca.components[:rank]
            noisy = smooth + np.sqrt(fpca.noise) * rng.standard_normal(errors.shape)
            # Matheron's rule: a free draw, corrected by what is expected of its difference from the data.
            errors = (smooth if fpca.sparse else noisy) + fpca.complete(support.wrap(errors - noisy))
            noise = fpca.noise if fpca.sparse else 0.0
        return cls(errors.astype(np.float32), counted, noise, calibration)

    def outlook(self, given: Array) -> Outlook:
        """What remains uncertain once the points in the mask `given` are seen: a ridge regression on them."""
        errors, n_units = self.errors.astype(float), self.calibration.n_units
        inputs, rng = errors[:, given], np.random.default_rng(0)
        if self.noise:
            inputs, errors = (part + np.sqrt(self.noise) * rng.standard_normal(part.shape) for part in (inputs, errors))
        if not given.any():
            return Outlook(errors[:0], np.ones(len(given)), errors, self.counted, n_units, self.calibration)
        open_points = np.ones_like(given) if self.noise else ~given
        gain, left = np.zeros((inputs.shape[1], len(given))), np.zeros_like(errors)
        gain[:, open_points], left[:, open_points] = _ridge(inputs, errors[:, open_points])
        if not self.noise:
            gain[:, given] = np.eye(inputs.shape[1])
        scale = np.sqrt(np.mean(left**2, axis=0))
        return Outlook(gain, scale, left / np.where(scale > 0, scale, 1), self.counted & open_points, n_units)


def _ridge(inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """Coefficients and leave-one-out errors, at the ridge that makes those errors least."""
    left, singular, right = np.linalg.svd(inputs, full_matrices=False)
    projected = left.T @ outputs
    best = (np.inf, np.zeros(len(singular)), outputs)
    for ridge in (np.mean(inputs**2) * len(inputs) + 1e-300) * np.logspace(2, -6, 17):
        shrink = singular / (singular**2 + ridge)
        leverage = left**2 @ (singular * shrink)
        errors = (outputs - left * (singular * shrink) @ projected) / (1 - leverage)[:, None]
        if (total := np.vdot(errors, errors)) < best[0]:
            best = (total, shrink, errors)
        elif total > 1.02 * best[0]:
            break
    return right.T * best[1] @ projected, best[2]
