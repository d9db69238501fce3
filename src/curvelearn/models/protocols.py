"""What the blend needs from a model."""

from typing import NamedTuple, Protocol, runtime_checkable

from curvelearn._typing import Array
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds


class Predictor(Protocol):
    """Fitted state. To be saved, it is a dataclass of arrays that `io.registry` lists."""

    def predict(self, features: Features) -> Array:
        """The standardised response on the working grid: (n, m)."""


class Trained(NamedTuple):
    """A predictor for new rows, and one for each fold that never saw that fold's test rows."""

    predictor: Predictor
    by_fold: list[Predictor]


@runtime_checkable
class Member(Protocol):
    """A model that can join the blend."""

    def fit_folds(self, folds: Folds) -> Trained:
        """Learn from `folds.data`, and from `fold.training` for each fold."""
