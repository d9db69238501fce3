"""The quantiles of a blend's errors, from its recent errors, its members' disagreement and the situation."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting import gaps
from curvelearn.forecasting.examples import CONTEXT, NEAR, Examples, as_table
from curvelearn.forecasting.gaps import filled, smoothed
from curvelearn.forecasting.quantile_network import LEVELS, MEDIAN, Training, predict_quantiles, train_quantiles
from curvelearn.forecasting.standardiser import Standardiser
from curvelearn.models.neural.training.job import Arrays

TRAINING = Training(units=64, steps=800, batch_size=256, rate=0.005, decay=3.0)
HALF_LIVES = (30, 7, 1)  # in periods, of the means of recent errors
SITUATION = re.compile(
    r"(last )?variation( of late)?|roughness|day off|holiday on a weekday|holidays near|year end|scale|last missing"
    r"|time|known \d+( anomaly)?"
)
MOST_WIDENING = 3.0
# Together they are the periods that a stage's record holds.
CALIBRATION_PERIODS = 14
ERROR_PERIODS = CONTEXT - CALIBRATION_PERIODS
CALIBRATION_HALF_LIFE, CALIBRATION_PRIOR = 7, 2.0  # in periods
CHANCE = 0.3  # a smaller change in the logarithm of the errors is mostly chance, and is shrunk away


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """A network learns them from held-out errors, as multiples of the recent errors at the same time of the period.

    unit : the mean absolute error in training
    growth : errors are taken to grow as this power of the horizon
    widening : what makes the 90% band hold that much in held-out periods
    usual_miss : the mean in training of what `_misses` gives
    """

    unit: float
    growth: float
    standardiser: Standardiser
    replicas: list[Arrays]
    widening: float
    usual_miss: float

    @classmethod
    def fit(
        cls,
        examples: Examples,
        members: Array,
        blend: Array,
        recent: Array,
        growth: float,
        folds: Array,
        rng: np.random.Generator,
    ) -> Self:
        """See `__call__`. Lasting errors are few, and easily learnt by heart, so the networks keep to `folds` too."""
        errors, weights = filled(examples.target - blend), examples.point_weights
        unit = float(np.average(np.abs(errors), weights=weights)) + 1e-9
        table, size = _features(examples, members, blend, recent, unit, growth)
        standardiser = Standardiser.fit(table)
        table, numbers = standardiser(table), np.unique(folds)
        parts = [np.flatnonzero(weights * (folds != fold)[:, None]) for fold in numbers]
        flat = table.reshape(size.size, -1), (errors / size).ravel(), (weights * size).ravel()
        replicas, held_out = (
            train_quantiles(*flat, parts, TRAINING, rng, stops=True),
            np.empty((*size.shape, len(LEVELS))),
        )
        for fold, replica in zip(numbers, replicas, strict=True):
            held_out[folds == fold] = size[folds == fold, :, None] * predict_quantiles([replica], table[folds == fold])
        beyond, median = errors - held_out[..., MEDIAN], held_out[..., MEDIAN]
        reaches = beyond / np.where(beyond > 0, held_out[..., -2] - median + 1e-12, held_out[..., 1] - median - 1e-12)
        widening = float(np.quantile(reaches[weights > 0], 0.9).clip(1, MOST_WIDENING))
        misses = _misses(np.where(weights > 0, errors, np.nan), band_width(held_out))
        return cls(unit, growth, standardiser, replicas, widening, float(gaps.mean(misses, 0)))

    def __call__(self, examples: Examples, members: Array, blend: Array, recent: Array) -> Array:
        """(n, points, levels) from the members' predictions (n, points, members) and their `blend`.

        `recent` (n, periods, points) holds the blend's errors before each origin, latest first, in the user's units.
        """
        table, size = _features(examples, members, blend, recent, self.unit, self.growth)
        return size[..., None] * predict_quantiles(self.replicas, self.standardiser(table))

    def calibrated(self, quantiles: Array, recent: Array, widths: Array) -> Array:
        """Wider or narrower, as far as the `recent` errors were larger or smaller than their bands' `widths` foresaw.

        The network knows only the changes that training had. This follows any other.
        """
        misses = (_misses(recent, widths)[:, :CALIBRATION_PERIODS] - self.usual_miss).clip(-1, 2)
        weights = gaps.recency(CALIBRATION_PERIODS, CALIBRATION_HALF_LIFE)
        change = filled(misses) @ weights / (~np.isnan(misses) @ weights + CALIBRATION_PRIOR)
        factors = self.widening * np.exp(change**3 / (change**2 + CHANCE**2))
        median = quantiles[..., [MEDIAN]]
        return median + factors[:, None, None] * (quantiles - median)


def band_width(quantiles: Array) -> Array:
    """Of the 90% band."""
    return quantiles[..., -2] - quantiles[..., 1]


def _misses(errors: Array, widths: Array) -> Array:
    """For each period, the logarithm of its absolute errors over its band's widths."""
    seen = ~np.isnan(errors + widths)
    return np.log(gaps.ratio(*(np.where(seen, np.abs(part), 0).sum(axis=-1) for part in (errors, widths))) + 1e-3)


def _features(
    examples: Examples, members: Array, blend: Array, recent: Array, unit: float, growth: float
) -> tuple[Array, Array]:
    """A row for each point, and the size that its error is expected to have."""

    def log(size: Array) -> Array:
        return np.log(np.maximum(size, 0) + 0.03)

    sizes = np.abs(recent) / (unit * examples.scale[..., None])
    weights, seen = np.stack([gaps.recency(ERROR_PERIODS, half_life) for half_life in HALF_LIVES]), ~np.isnan(sizes)
    # A site with few errors of its own starts from the usual ones.
    slow, medium, fast = ((weights @ filled(sizes) + 0.3) / (weights @ seen + 0.3)).swapaxes(0, 1)
    disagreement, features = members.std(axis=2) / unit, examples.features
    value = blend + examples.profile
    columns = [log(slow), log(smoothed(medium, 1 / 8)), log(smoothed(fast, 1 / 5)), log(smoothed(disagreement, 1 / 8))]
    columns += [log(size.mean(axis=1, keepdims=True)) for size in (medium, fast, disagreement)]
    columns += [
        value,
        np.log(np.abs(value + examples.level / examples.scale) + 0.02),
        blend / unit,
        log(abs(blend) / unit),
    ]
    columns += [log(np.maximum(room, 0) / unit + 0.2) for room in (blend - features["q0.1"], features["q0.9"] - blend)]
    columns += [column for name, column in features.items() if SITUATION.fullmatch(name)]
    leads = examples.requests.leads[:, None]
    columns += [np.minimum(leads, NEAR), features["distance"] * (leads <= NEAR)]
    size = 2.5 * unit * np.exp(0.5 * columns[0] + 0.2 * columns[1]) * (leads / (NEAR + 1)) ** growth
    return filled(as_table(columns, blend.shape)), size
