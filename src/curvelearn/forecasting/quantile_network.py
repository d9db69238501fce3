"""A small network that gives quantiles in order, trained on the pinball loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from curvelearn._typing import Array
from curvelearn.models.neural.tables import padded
from curvelearn.models.neural.training.job import Arrays, Job, Replica, Tensor

LEVELS = np.array([0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
MEDIAN = len(LEVELS) // 2
WIDTHS_IN_STEPS_OF = 64  # few widths mean few compilations
# Sums the gaps between neighbouring quantiles outwards from the median.
_OUTWARDS = np.triu(np.ones((len(LEVELS) - 1, len(LEVELS)), np.float32), 1)
_OUTWARDS -= _OUTWARDS[:, [MEDIAN]]


@dataclass(frozen=True)
class QuantileNetwork:
    """One hidden layer. Its outputs are the median, and the logarithms of a common width and of each gap."""

    def forward(self, xp: ModuleType, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Tensor:
        outputs = xp.maximum(inputs["x"] @ weights["w0"] + weights["b0"], 0) @ weights["w1"] + weights["b1"]
        return outputs[:, :1] + xp.exp(xp.clip(outputs[:, 1:2] + outputs[:, 2:], -20, 20)) @ _OUTWARDS

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        return 0.0


class Training(NamedTuple):
    """`steps` is for 20,000 rows."""

    units: int
    steps: int
    batch_size: int
    rate: float
    decay: float


def train_quantiles(
    table: Array,
    target: Array,
    weights: Array,
    parts: Sequence[Array],
    how: Training,
    rng: np.random.Generator,
    stops: bool = False,
) -> list[Arrays]:
    """A network for each part of the rows. Each starts at the quantiles of the `target`, whose size is about 1.

    If it `stops`, it keeps the weights that did best on the other rows.
    """
    from curvelearn.models.neural.training.runner import run_jobs

    width = -(-table.shape[1] // WIDTHS_IN_STEPS_OF) * WIDTHS_IN_STEPS_OF
    replicas = []
    for rows in parts:
        start = np.quantile(target[rows], LEVELS)
        first = rng.normal(size=(table.shape[1], how.units)) * 0.6 / np.sqrt(table.shape[1])
        start_weights = {
            "w0": padded(first, width, axis=0),
            "b0": np.zeros(how.units),
            "w1": np.zeros((how.units, 1 + len(LEVELS))),
            "b1": np.array([start[MEDIAN], 0, *np.log(np.diff(start) + 1e-3)]),
        }
        steps = max(1, round(how.steps * min(len(rows) / 4_000, (len(rows) / 20_000) ** 0.4)))
        seed = int(rng.integers(2**31))
        others = np.setdiff1d(np.flatnonzero(weights), rows) if stops else rows[:0]
        replicas.append(Replica(start_weights, rows, others, steps, how.rate, how.decay, seed=seed))
    scaled = weights / weights[weights > 0].mean()
    columns = {"x": padded(table, width), "target": target[:, None], "weight": scaled[:, None]}
    shares = np.full(len(LEVELS), 1 / len(LEVELS))
    (outcomes,) = run_jobs([Job(QuantileNetwork(), columns, shares, replicas, {"levels": LEVELS}, how.batch_size)])
    return [outcome.weights | {"w0": outcome.weights["w0"][: table.shape[1]]} for outcome in outcomes]


def predict_quantiles(replicas: Sequence[Arrays], table: Array) -> Array:
    """(..., levels) the mean of some networks' quantiles, for a table (..., features)."""
    rows = {"x": table.reshape(-1, table.shape[-1])}
    outputs = [QuantileNetwork().forward(np, weights, {}, rows) for weights in replicas]
    return np.mean(outputs, axis=0).reshape(*table.shape[:-1], len(LEVELS))


def at_levels(quantiles: Array, levels: Array) -> Array:
    """Quantiles (..., k) at any `levels` (k,) or (..., k), from those at `LEVELS`. The tails are exponential."""
    knots, wanted = logit(LEVELS), np.broadcast_to(logit(levels), (*quantiles.shape[:-1], levels.shape[-1]))
    left = np.clip(np.searchsorted(knots, wanted) - 1, 0, len(knots) - 2)
    low, high = np.take_along_axis(quantiles, left, -1), np.take_along_axis(quantiles, left + 1, -1)
    return low + (high - low) * (wanted - knots[left]) / np.diff(knots)[left]


def pinball_loss(actual: Array, quantiles: Array, levels: Array) -> Array:
    """Of each value, as the mean over the levels along the last axis of `quantiles`."""
    errors = actual[..., None] - quantiles
    return np.maximum(levels * errors, (levels - 1) * errors).mean(axis=-1)
