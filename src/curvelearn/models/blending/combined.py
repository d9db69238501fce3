"""Predictors made of other predictors."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.encoded.features import Features
from curvelearn.models.base import Predictor
from curvelearn.models.blending.reach import Reach
from curvelearn.storage import storable


@storable
@dataclass(frozen=True, eq=False)
class Blend:
    """A weighted mean of predictors."""

    members: list[Any]
    weights: Array

    @classmethod
    def average(cls, members: list[Predictor]) -> Self:
        return cls(members, np.full(len(members), 1 / len(members)))

    def predict(self, features: Features) -> Array:
        return np.tensordot(self.weights, [member.predict(features) for member in self.members], 1)


@storable
@dataclass(frozen=True, eq=False)
class Continued:
    """A predictor that goes on in a straight line once the inputs leave the range that it was trained on.

    Left alone there, trees go flat, a Gaussian process returns to the mean and a gated network explodes.
    """

    inner: Any
    reach: Reach

    def predict(self, features: Features) -> Array:
        rows, edge, inside, steps = self.reach.pull_back(features)
        predicted = self.inner.predict(edge)
        if len(rows):
            predicted[rows] += steps[:, None] * (predicted[rows] - self.inner.predict(inside))
        return predicted

    def trusting(self, multiple: float) -> Self:
        return replace(self, reach=replace(self.reach, trusted=multiple))
