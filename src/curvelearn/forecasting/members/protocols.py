"""What a forecaster asks of a member."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting.examples import Examples


class FittedMember(Protocol):
    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        """(n, points) the target, as the mean of what the models of some folds predict."""


Member: TypeAlias = Callable[[Examples, list[Array], np.random.Generator], FittedMember]
"""Fits a model to each list of positions among the examples."""
