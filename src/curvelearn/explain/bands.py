"""Bands around out-of-sample predictions, each calibrated on rows other than its own."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.cores import on_cores_if_slow
from curvelearn.models.blend import CurveRegressor
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.forecast import Forecast


@dataclass(frozen=True, eq=False)
class Bands:
    """A band lies some multiples of `spreads` (rows, m) from the prediction, and within `bounds`.

    Row i takes its multiples from `calibrations[part_of[i]]`.
    """

    spreads: Array
    bounds: tuple[float, float]
    calibrations: list[Calibration]
    part_of: Array

    @classmethod
    def cross_calibrated(
        cls, model: CurveRegressor, errors: Array, seen: Array, spreads: Array, part_of: Array
    ) -> Self:
        """For training rows, whose held-out errors set the model's own band: each part is calibrated on the others."""
        counted, standardised = seen & (spreads > 0), errors / np.where(spreads > 0, spreads, 1)
        n_units = model.errors_.library.calibration.n_units

        def without(part: int) -> Calibration:
            others = part_of != part
            return Calibration.of(standardised[others], counted[others], max(1, round(n_units * others.mean())))

        return cls(spreads, model.response_range_, on_cores_if_slow(without, range(part_of.max() + 1)), part_of)

    @classmethod
    def of_forecast(cls, forecast: Forecast) -> Self:
        """For new rows: the model's own band. The forecast must be on the working grid."""
        (one_spread_up,) = replace(forecast, bounds=(-np.inf, np.inf)).quantiles(lambda _: [1.0], 1)
        spreads = one_spread_up.values.reshape(forecast.predicted.shape) - forecast.predicted
        return cls(spreads, forecast.bounds, [forecast.errors.library.calibration], np.zeros(len(spreads), int))

    @property
    def highest_level(self) -> float:
        return min(calibration.highest_level for calibration in self.calibrations)

    def multiples(self, level: float, simultaneous: bool) -> Array:
        """(2, rows): those of the lower side, and those of the upper."""
        return np.array([calibration.band(level, simultaneous) for calibration in self.calibrations])[self.part_of].T

    def sides(self, predicted: Array, level: float, simultaneous: bool) -> Array:
        """(2, rows, m): the lower side and the upper."""
        return np.clip(predicted + self.multiples(level, simultaneous)[..., None] * self.spreads, *self.bounds)

    def reaching(self, values: Array, predicted: Array, spreads: Array) -> Array:
        """The multiple at which a side passes each value. It is infinite where `bounds` keep sides from passing."""
        with np.errstate(divide="ignore", invalid="ignore"):
            multiples = (values - predicted) / spreads
        multiples[values < self.bounds[0]], multiples[values > self.bounds[1]] = -np.inf, np.inf
        return multiples
