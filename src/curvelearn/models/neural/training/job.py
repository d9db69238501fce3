"""What the training loop is asked to do and what it hands back. Nothing here needs JAX."""

import sys
from collections.abc import Generator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.families import GAUSSIAN, Family

if TYPE_CHECKING:
    import jax

Tensor: TypeAlias = "Array | jax.Array"
"""An array of NumPy when predicting, and of JAX when training. Functions get its module as `xp`."""
Arrays: TypeAlias = dict[str, Any]
"""Named arrays, of either kind."""

CHECKPOINTS = 25


class Network(Hashable, Protocol):
    """The static shape of a network. Equal networks on arrays of equal shapes share compiled code."""

    def forward(self, xp: ModuleType, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Tensor:
        """Outputs (batch, k), computed with the array namespace `xp`."""

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        """A number to add to the training loss."""


def mean_output(network: Network, replicas: Iterable[Arrays], fixed: Arrays, inputs: Arrays) -> Array:
    """What an ensemble of trained networks predicts, with NumPy."""
    outputs = [network.forward(np, weights, fixed, inputs) for weights in replicas]
    return np.mean(outputs, axis=0, dtype=float)


@dataclass(frozen=True)
class Replica:
    """One network to train, for one split, penalty or repeat. Replicas of a job share its compiled code."""

    weights: Arrays
    train: Array
    validate: Array  # rows whose loss picks the checkpoint to keep; if empty, the last is kept
    steps: int
    rate: float
    decay: float = 0.0
    stop: int | None = None  # end at this step of the schedule
    keep_best: bool = True
    strengths: tuple[float, float] = (0.0, 0.0)
    validation_points: Array | None = None  # a mask of target columns to validate on, and not to train on
    seed: int = 0


@dataclass(frozen=True)
class Job:
    """Replicas that train on one table.

    The loss of a row is sum(column_weights * weight * (outputs @ decoder - target)²). The table's `weight`
    is (n, 1) or has the shape of its `target`, and is zero in gaps. `fixed` may hold the `decoder`.

    With a `family` the square gives way to a deviance, on the link scale `offset` + `link_std` outputs @ decoder.
    If `fixed` holds `levels`, the outputs are those quantiles of one target, under the pinball loss.
    """

    network: Network
    table: Arrays
    column_weights: Array
    replicas: Sequence[Replica] = ()
    fixed: Arrays = field(default_factory=dict)
    batch_size: int = 32
    family: Family = GAUSSIAN


@dataclass(frozen=True)
class Outcome:
    """One trained replica."""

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


def chosen_device() -> "jax.Device | None":
    """This thread's default device, to hand to another thread. None if JAX is not imported, so none was chosen."""
    if "jax" not in sys.modules:
        return None
    from curvelearn.models.neural.training.runner import default_device

    return default_device()
