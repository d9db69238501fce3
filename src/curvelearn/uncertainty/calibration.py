"""Conformal calibration: how many spreads from the prediction a band must reach."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array

TABLE = np.linspace(0, 1, 2001)
# Out-of-fold errors also chose stopping steps and weights. That flatters them by about this / n up to 30 curves;
# with more, it is soon offset by the folds' smaller training sets. Saved models' updated bands depend on it.
OPTIMISM = 1.5
FEWEST_SUBJECTS = 4  # whose curves count for more than one unit each


@dataclass(frozen=True, eq=False)
class Calibration:
    """The quantiles of standardised errors, and the largest error of each curve, measured against a band.

    n_units : the number of exchangeable units behind them: groups, or else curves
    freedom : with subjects, how many independent errors they hold, which is more than one each; otherwise None
    n_curves : with subjects, the number of their curves
    symmetric : a band reaches as far up as down. For zeros and ones, it then leaves out the least likely outcomes.
    """

    quantiles: Array
    largest: Array
    n_units: int
    freedom: float | None = None
    n_curves: int = 0
    symmetric: bool = False

    @classmethod
    def of(
        cls, errors: Array, counted: Array, n_units: int, subjects: Array | None = None, symmetric: bool = False
    ) -> Self:
        """`subjects` number the rows' subjects, if they have any."""
        freedom = None
        if subjects is not None and n_units >= FEWEST_SUBJECTS and counted.any():
            freedom = n_units * _errors_per_subject(np.where(counted, errors, 0), counted, subjects)
        return cls(np.zeros(len(TABLE)), np.zeros(1), n_units, freedom, len(errors), symmetric).on(errors, counted)

    def on(self, errors: Array, counted: Array) -> Self:
        """The calibration of other errors of the same rows."""
        if not counted.any():
            return replace(self, quantiles=np.zeros(len(TABLE)), largest=np.zeros(1))
        count = self.freedom or self.n_units
        errors = errors * (1 + OPTIMISM / count * min(1, 30 / count))
        ordered = np.sort(np.append(errors[counted], -errors[counted]) if self.symmetric else errors[counted])
        quantiles = np.interp(TABLE * (len(ordered) - 1), np.arange(len(ordered)), ordered)
        middle, below, above = _arms(quantiles)
        reach = np.where(counted, np.maximum((errors - middle) / above, (middle - errors) / below), 0)
        return replace(self, quantiles=quantiles, largest=np.sort(reach.max(axis=1)[counted.any(axis=1)]))

    @property
    def _n_allowing(self) -> int:
        """The count that limits the level."""
        return self.n_curves if self.freedom else self.n_units

    @property
    def highest_level(self) -> float:
        return self._n_allowing / (self._n_allowing + 1)

    def check(self, level: float, what: str) -> None:
        needed = int(np.ceil(level / (1 - level) - 1e-9))
        if self._n_allowing < needed:
            raise ValueError(
                f"Too few curves for {what}: it needs at least {needed} independent out-of-fold curves, and the "
                f"model has {self._n_allowing}. Fit on more, or ask for a level of at most "
                f"{np.floor(100 * self.highest_level) / 100:g}."
            )

    def quantile(self, probability: float) -> float:
        """Conformal: the new curve counts as one more unit, and is assumed to be the worst.

        That says nothing past the worst of a few subjects. So their quantile is stretched as Student's is the normal's.
        """
        from scipy.special import ndtri, stdtrit

        if self.freedom:
            middle, own = np.interp([0.5, probability], TABLE, self.quantiles)
            tail = max(probability, 1 - probability, 0.501)
            return float(middle + (own - middle) * stdtrit(self.freedom - 1, tail) / ndtri(tail))
        return float(np.interp(0.5 + (probability - 0.5) * (1 + 1 / self.n_units), TABLE, self.quantiles))

    def band(self, level: float, simultaneous: bool) -> tuple[float, float]:
        low, high = self.quantile((1 - level) / 2), self.quantile((1 + level) / 2)
        if not simultaneous:
            return low, high
        middle, below, above = _arms(self.quantiles)
        reach = np.quantile(self.largest, min(1.0, level * (1 + 1 / self.n_units)), method="inverted_cdf")
        return min(low, middle - reach * below), max(high, middle + reach * above)


def _errors_per_subject(errors: Array, counted: Array, subjects: Array) -> float:
    """Satterthwaite's count, from how much the subjects' mean squared errors differ."""
    counts = np.bincount(subjects, counted.sum(axis=1))
    squares = np.bincount(subjects, np.square(errors).sum(axis=1))[counts > 0] / counts[counts > 0]
    precision = (len(squares) - 3) / (len(squares) * squares.var() + 1e-300)  # unbiased for one over the variance
    return float(np.clip(2 * squares.mean() ** 2 * precision, 1, counts[counts > 0].mean()))


def _arms(quantiles: Array) -> tuple[float, float, float]:
    low, middle, high = np.interp([0.01, 0.5, 0.99], TABLE, quantiles).tolist()
    least = 0.1 * (high - low) + 1e-300
    return middle, max(middle - low, least), max(high - middle, least)
