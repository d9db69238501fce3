"""Conformal calibration: how many spreads from the prediction a band must reach."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array

TABLE = np.linspace(0, 1, 2001)
# Out-of-fold errors also chose stopping steps and weights. That flatters them by about this / n up to 30 curves;
# with more, it is soon offset by the folds' smaller training sets. Saved models' updated bands depend on it.
OPTIMISM = 1.5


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
        errors = errors * (1 + OPTIMISM / n_units * min(1, 30 / n_units))
        ordered = np.sort(errors[counted])
        quantiles = np.interp(TABLE * (len(ordered) - 1), np.arange(len(ordered)), ordered)
        middle, below, above = _arms(quantiles)
        reach = np.where(counted, np.maximum((errors - middle) / above, (middle - errors) / below), 0)
        return cls(quantiles, np.sort(reach.max(axis=1)[counted.any(axis=1)]), n_units)

    @property
    def highest_level(self) -> float:
        return self.n_units / (self.n_units + 1)

    def check(self, level: float, what: str) -> None:
        needed = int(np.ceil(level / (1 - level) - 1e-9))
        if self.n_units < needed:
            raise ValueError(
                f"Too few curves for {what}: it needs at least {needed} independent out-of-fold curves, and the "
                f"model has {self.n_units}. Fit on more, or ask for a level of at most "
                f"{np.floor(100 * self.highest_level) / 100:g}."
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
