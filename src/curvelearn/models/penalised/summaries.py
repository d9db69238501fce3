"""A few numbers that sum up each row's inputs, for the models that combine inputs with each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

SCORES_PER_CURVE = 16
SMALLEST_STD = 1e-5
SCREENING_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class Summaries:
    """Chosen columns among the scalars and each curve's leading principal scores, which are not rescaled."""

    chosen: Array
    owners: list[str]  # the input behind each
    positions: Array  # its place among that input's scores or columns
    stds: Array
    relevance: Array

    @classmethod
    def fit(cls, data: Dataset, most: int) -> Self:
        """If there are more than `most`, keep those that vary most and say most about the response."""
        owners, positions = _layout(data)
        table = _table(data.features)
        stds = table.std(axis=0)
        chosen = np.flatnonzero(stds > SMALLEST_STD)
        relevance = _relevance(data)
        chosen = np.sort(chosen[np.argsort(-relevance[chosen], kind="stable")[:most]])
        return cls(chosen, [owners[column] for column in chosen], positions[chosen], stds[chosen], relevance[chosen])

    @property
    def log_relative_stds(self) -> Array:
        """The log of each column's standard deviation, relative to the largest of the same input."""
        owners = np.array(self.owners, dtype=object)
        return np.log(self.stds / [self.stds[owners == name].max() for name in owners])

    def __call__(self, features: Features) -> Array:
        return _table(features)[:, self.chosen]


def share_columns(data: Dataset, wanted: dict[str, int], budget: int) -> dict[str, int]:
    """The columns that each input gets. If they want too many, half are shared evenly, and the rest go by relevance."""
    if sum(wanted.values()) <= budget:
        return wanted
    granted = {name: min(size, budget // 2 // len(wanted)) for name, size in wanted.items()}
    spare, owners = budget - sum(granted.values()), _layout(data)[0]
    for name in dict.fromkeys(owners[column] for column in np.argsort(-_relevance(data), kind="stable")):
        if name in wanted:
            extra = min(spare, wanted[name] - granted[name])
            granted[name], spare = granted[name] + extra, spare - extra
    return granted


def _table(features: Features) -> Array:
    return np.hstack([features.scalars, *(scores[:, :SCORES_PER_CURVE] for scores in features.scores.values())])


def _layout(data: Dataset) -> tuple[list[str], Array]:
    """For each column of the table, its input and its place among that input's columns."""
    widths = {name: encoder.width for name, encoder in data.encoder.scalars.items()}
    widths |= {name: min(SCORES_PER_CURVE, scores.shape[1]) for name, scores in data.features.scores.items()}
    owners = [name for name, width in widths.items() for _ in range(width)]
    return owners, np.concatenate([np.arange(width) for width in widths.values()])


def _relevance(data: Dataset) -> Array:
    """Each column's standard deviation, times how well it or its square correlates with the response or its norm."""

    def unit(table: Array) -> Array:
        centred = table - table.mean(axis=0)
        return centred / (np.linalg.norm(centred, axis=0) + 1e-30)

    rows = slice(None, None, 1 + len(data) // SCREENING_ROWS)
    table, values = _table(data.features[rows]), data.values[rows, :: 1 + data.values.shape[1] // 200]
    linear, squared, values = unit(table), unit(table**2), values - values.mean(axis=0)
    shares = ((linear.T @ values) ** 2 + (squared.T @ values) ** 2).sum(axis=1) / (np.square(values).sum() or 1.0)
    shares += (squared.T @ unit(np.linalg.norm(values, axis=1))) ** 2
    return table.std(axis=0) * np.sqrt(shares + 1 / len(values))
