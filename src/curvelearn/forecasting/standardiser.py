"""Put the columns of a table on one scale."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample

LEAST_STD = 0.1  # added to each, so that a rare flag does not become a huge value
ORDINARY = 3.0  # values beyond this are compressed
MARGIN = 1.0  # and none goes further than this beyond those of training


@dataclass(frozen=True, eq=False)
class Standardiser:
    """A column that was constant in training is zero ever after, as nothing was learnt of it."""

    means: Array
    factors: Array
    low: Array | float = -np.inf
    high: Array | float = np.inf

    @classmethod
    def fit(cls, table: Array) -> Self:
        rows = table.reshape(-1, table.shape[-1])
        sample, extremes = subsample(rows, 10_000), np.stack([rows.min(axis=0), rows.max(axis=0)])
        unbounded = cls(sample.mean(axis=0), (extremes[1] > extremes[0]) / (sample.std(axis=0) + LEAST_STD))
        low, high = unbounded(extremes)
        return replace(unbounded, low=low - MARGIN, high=high + MARGIN)

    def __call__(self, table: Array) -> Array:
        values = np.arcsinh((table - self.means) * (self.factors / ORDINARY))
        values *= ORDINARY
        return values.clip(self.low, self.high, out=values)
