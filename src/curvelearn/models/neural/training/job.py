"""What the training loop is asked to do and what it hands back. Nothing here needs JAX."""

import sys
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from curvelearn._typing import Array

Arrays: TypeAlias = dict[str, Any]
"""Named arrays, NumPy's when predicting and JAX's when training."""

CHECKPOINTS = 25


class Network(Hashable, Protocol):
    """The static shape of a network. Equal networks on arrays of equal shapes share compiled code."""

    def forward(self, xp: Any, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Any:
        """Outputs (batch, k), computed with the array namespace `xp`."""

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Any, strengths: Any) -> Any:
        """A number to add to the training loss."""


def mean_output(network: Network, members: Iterable[Arrays], fixed: Arrays, inputs: Arrays) -> Array:
    """What an ensemble of trained networks predicts, with NumPy."""
    return np.mean([network.forward(np, weights, fixed, inputs) for weights in members], axis=0, dtype=float)


@dataclass(frozen=True)
class Replica:
    """One network to train: a fold, a penalty value or a repeat. All of this is passed as values."""

    weights: Arrays
    train: Array
    validate: Array  # rows whose loss picks the checkpoint to keep; if empty, the last is kept
    steps: int
    rate: float
    decay: float = 0.0
    stop: int | None = None  # end at this step of the schedule
    keep_best: bool = True
    strengths: tuple[float, float] = (0.0, 0.0)
    held_points: Array | None = None  # a mask of target columns to validate on, and not to train on
    seed: int = 0


@dataclass(frozen=True)
class Job:
    """Members that train on one table.

    The loss of a row is sum(column_weights * weight * (outputs @ decoder - target)²). The table's `weight`
    is (n, 1) or has the shape of its `target`, and is zero in gaps. `fixed` may hold the `decoder`.
    """

    network: Network
    table: Arrays
    column_weights: Array
    members: Sequence[Replica] = ()
    fixed: Arrays = field(default_factory=dict)
    batch_size: int = 32


@dataclass(frozen=True)
class Outcome:
    weights: Arrays
    step: int  # at which the weights were taken
    loss: float  # on the validation rows; infinite if training diverged
    history: Array  # (checkpoints reached, 3): step, training loss, validation loss

    @property
    def diverged(self) -> bool:
        return not np.isfinite(self.loss)


_Result = TypeVar("_Result")
Plan: TypeAlias = Generator[list[Job], list[list[Outcome]], _Result]
"""A fit that yields the jobs it needs and receives their outcomes, so that many fits can share a batch."""


def chosen_device() -> Any:
    """This thread's default device, to hand to another thread. None if JAX is not imported, so none was chosen."""
    if "jax" not in sys.modules:
        return None
    from curvelearn.models.neural.training.runner import default_device

    return default_device()
