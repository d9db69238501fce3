"""The quantiles of a blend's errors, from its recent errors, its members' disagreement and the situation."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting import gaps
from curvelearn.forecasting.examples import CONTEXT, Examples, as_table
from curvelearn.forecasting.gaps import filled, smoothed
from curvelearn.forecasting.quantile_network import MEDIAN, Training, predict_quantiles, train_quantiles
from curvelearn.forecasting.standardiser import Standardiser
from curvelearn.models.neural.training.job import Arrays

TRAINING = Training(units=32, steps=400, batch_size=256, rate=0.005, decay=5.0)
HALF_LIVES = (30, 7, 1)  # in periods, of the means of recent errors
SITUATION = re.compile(
    r"(last )?variation( of late)?|roughness|day off|holiday on a weekday|holidays near|year end|scale|last missing"
    r"|time|lead|distance|known \d+( anomaly)?"
)
WIDENING, FEW_PERIODS = 1.02, 4.0  # held-out errors are smaller than those of the future, above all in a short log


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """A network learns them from held-out errors, as multiples of the recent errors at the same time of the period.

    unit : the mean absolute error in training
    """

    unit: float
    standardiser: Standardiser
    replicas: list[Arrays]
    widening: float

    @classmethod
    def fit(cls, examples: Examples, members: Array, blend: Array, recent: Array, rng: np.random.Generator) -> Self:
        """See `__call__`."""
        errors, weights = filled(examples.target - blend), examples.point_weights
        unit = float(np.average(np.abs(errors), weights=weights)) + 1e-9
        table, size = _features(examples, members, blend, recent, unit)
        standardiser = Standardiser.fit(table)
        flat = standardiser(table).reshape(size.size, -1), (errors / size).ravel(), (weights * size).ravel()
        replicas = train_quantiles(*flat, [np.flatnonzero(weights)] * 2, TRAINING, rng)
        return cls(unit, standardiser, replicas, WIDENING + FEW_PERIODS / (len(examples) + 2 * FEW_PERIODS))

    def __call__(self, examples: Examples, members: Array, blend: Array, recent: Array) -> Array:
        """(n, points, levels) from the members' predictions (n, points, members) and their `blend`.

        `recent` (n, periods, points) holds the blend's errors before each origin, latest first, in the user's units.
        """
        table, size = _features(examples, members, blend, recent, self.unit)
        quantiles = predict_quantiles(self.replicas, self.standardiser(table))
        median = quantiles[..., [MEDIAN]]
        return size[..., None] * (median + self.widening * (quantiles - median))


def _features(examples: Examples, members: Array, blend: Array, recent: Array, unit: float) -> tuple[Array, Array]:
    """A row for each point, and the size that its error is expected to have."""

    def log(size: Array) -> Array:
        return np.log(np.maximum(size, 0) + 0.03)

    sizes = np.abs(recent) / (unit * examples.scale[..., None])
    weights, seen = np.stack([gaps.recency(CONTEXT, half_life) for half_life in HALF_LIVES]), ~np.isnan(sizes)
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
    return filled(as_table(columns, blend.shape)), 2.5 * unit * np.exp(0.5 * columns[0] + 0.2 * columns[1])
