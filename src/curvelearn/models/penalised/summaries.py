"""A few numbers that sum up each row's inputs, for the models that combine inputs with each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.dataset import Dataset
from curvelearn.models.encoding import Features
from curvelearn.storage import storable

SCORES_PER_CURVE = 16
SMALLEST_SPREAD = 1e-5
SCREENING_ROWS = 5_000


@storable
@dataclass(frozen=True, eq=False)
class Summaries:
    """Chosen columns among the scalars and each curve's leading principal scores, which keep their own spreads."""

    chosen: Array
    owners: list[str]  # the input behind each
    positions: Array  # its place among that input's scores or columns
    spreads: Array

    @classmethod
    def fit(cls, data: Dataset, most: int) -> Self:
        """If there are more than `most`, keep those that vary most and say most about the response."""
        widths = {name: code.width for name, code in data.encoder.scalars.items()}
        widths |= {name: min(SCORES_PER_CURVE, scores.shape[1]) for name, scores in data.features.scores.items()}
        owners = [name for name, width in widths.items() for _ in range(width)]
        positions = np.concatenate([np.arange(width) for width in widths.values()])
        table = _table(data.features)
        spreads = table.std(axis=0)
        chosen = np.flatnonzero(spreads > SMALLEST_SPREAD)
        if len(chosen) > most:
            rows = slice(None, None, 1 + len(data) // SCREENING_ROWS)
            relevance = _relevance(table[rows][:, chosen] / spreads[chosen], data.values[rows])
            chosen = np.sort(chosen[np.argsort(-spreads[chosen] * relevance, kind="stable")[:most]])
        return cls(chosen, [owners[column] for column in chosen], positions[chosen], spreads[chosen])

    def __call__(self, features: Features) -> Array:
        return _table(features)[:, self.chosen]


def _table(features: Features) -> Array:
    return np.hstack([features.scalars, *(scores[:, :SCORES_PER_CURVE] for scores in features.scores.values())])


def _relevance(columns: Array, values: Array) -> Array:
    """How closely each column, or its square, goes with the response or with the response's size."""

    def unit(table: Array) -> Array:
        centred = table - table.mean(axis=0)
        return centred / (np.linalg.norm(centred, axis=0) + 1e-6)

    values = values[:, :: 1 + values.shape[1] // 200]
    straight, squared, values = unit(columns), unit(columns**2), values - values.mean(axis=0)
    shares = ((straight.T @ values) ** 2 + (squared.T @ values) ** 2).sum(axis=1) / (np.square(values).sum() or 1.0)
    return np.sqrt(shares + (squared.T @ unit(np.linalg.norm(values, axis=1))) ** 2 + 1 / len(values))
