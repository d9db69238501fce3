"""Pull in the long tails of scalar inputs, so that a few far values do not set a non-linear model's scale."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array

LONG_TAIL = 3.5  # interquartile ranges from the median; a normal sample reaches 4.7 standard deviations there


@dataclass(frozen=True, eq=False)
class AsinhTransform:
    """asinh((x - centre) / knee), standardised again, for the columns that have a long tail."""

    columns: Array
    centres: Array
    knees: Array
    means: Array
    stds: Array

    @classmethod
    def fit(cls, scalars: Array) -> Self:
        low, centres, high = np.quantile(scalars, [0.25, 0.5, 0.75], axis=0)
        knees = high - low
        columns = np.flatnonzero((knees > 0) & (np.abs(scalars - centres).max(axis=0) > LONG_TAIL * knees))
        bent = np.arcsinh((scalars[:, columns] - centres[columns]) / knees[columns])
        return cls(columns, centres[columns], knees[columns], bent.mean(axis=0), bent.std(axis=0))

    def __call__(self, scalars: Array) -> Array:
        if not len(self.columns):
            return scalars
        tempered = scalars.copy()
        bent = np.arcsinh((scalars[:, self.columns] - self.centres) / self.knees)
        tempered[:, self.columns] = (bent - self.means) / self.stds
        return tempered
