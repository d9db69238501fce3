"""Bands around out-of-sample predictions, each calibrated on rows other than its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.runtime.cores import thread_map_if_slow
from curvelearn.uncertainty.calibration import Calibration

CALIBRATED_PARTS = 5  # that a single held-out set is cut into, so that its bands are not judged on their own rows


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
    def of(cls, model: CurveRegressor, record: OutOfFold, unseen: bool) -> Self:
        """For new rows, the model's own band. Training rows set that, so each fold is calibrated on the others."""
        assert record.spreads is not None
        spreads, own = record.units * record.spreads, model.errors_.library.calibration
        if unseen:
            return cls(spreads, model.response_range_, [own], record.folds)
        part_of, counted = record.parts(CALIBRATED_PARTS), (record.cell_weights > 0) & (spreads > 0)
        standardised = record.errors / np.where(spreads > 0, record.spreads, 1)

        def without(part: int) -> Calibration:
            others = part_of != part
            return Calibration.of(standardised[others], counted[others], max(1, round(own.n_units * others.mean())))

        return cls(spreads, model.response_range_, thread_map_if_slow(without, range(part_of.max() + 1)), part_of)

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
