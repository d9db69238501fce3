"""One network for several responses: they share its hidden layers, and each has an output layer, or head."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from curvelearn.models.neural.layers import Layers
from curvelearn.models.neural.training.job import Arrays, Job, Network, Outcome, Plan, Replica, Tensor


@dataclass(frozen=True)
class Heads:
    """Copies of a `network`, with outputs of the given `widths` side by side. Shared work is compiled only once."""

    network: Network
    widths: tuple[int, ...]

    def forward(self, xp: ModuleType, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Tensor:
        heads = range(len(self.widths))
        return xp.concatenate([self.network.forward(xp, _own(weights, k), _own(fixed, k), inputs) for k in heads], 1)

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        ends = np.cumsum(self.widths)
        parts = [outputs[:, end - width : end] for end, width in zip(ends, self.widths, strict=True)]
        penalties = [self.network.penalty(_own(weights, k), _own(fixed, k), o, strengths) for k, o in enumerate(parts)]
        return sum(penalties) / len(parts)


def joint_plan(plans: Sequence[Plan[Any]]) -> Plan[list[Any]]:
    """Follow the plans of several responses as one. They see the same losses, so they make the same choices."""
    replies: list[Any] = [None] * len(plans)
    while True:
        requests, results = [], []
        for plan, reply in zip(plans, replies, strict=True):
            try:
                requests.append(plan.send(reply))
            except StopIteration as finished:
                results.append(finished.value)
        if results:
            return results
        outcomes = yield [_joint_job(jobs) for jobs in zip(*requests, strict=True)]
        replies = [[[_own_outcome(one, k) for one in of_job] for of_job in outcomes] for k in range(len(plans))]


def _joint_job(jobs: Sequence[Job]) -> Job:
    """The mean of the jobs' losses, so that each standardised response counts alike."""
    from scipy.linalg import block_diag

    first = jobs[0]
    if not isinstance(first.network, Layers) or first.network.local:
        raise ValueError("joint=True cannot be combined with local=True. Leave one of them out.")
    decoders = [job.fixed.get("decoder", np.eye(len(job.column_weights))) for job in jobs]
    fixed = [{name: value for name, value in job.fixed.items() if name != "decoder"} for job in jobs]
    same = [name for name in fixed[0] if all(np.array_equal(own.get(name, []), fixed[0][name]) for own in fixed)]
    decoder = {"decoder": block_diag(*decoders)} if any("decoder" in job.fixed for job in jobs) else {}
    table = {
        name: np.hstack([np.broadcast_to(job.table[name], job.table["target"].shape) for job in jobs])
        for name in ("target", "weight")
    }
    hidden = [f"{kind}{layer}" for kind in "wb" for layer in range(len(first.network.activations))]
    return replace(
        first,
        network=Heads(first.network, tuple(map(len, decoders))),
        table=first.table | table,
        column_weights=np.concatenate([job.column_weights for job in jobs]) / len(jobs),
        replicas=[_joint_replica(own, hidden) for own in zip(*(job.replicas for job in jobs), strict=True)],
        fixed=_merged(fixed, same) | decoder,
    )


def _joint_replica(replicas: Sequence[Replica], hidden: list[str]) -> Replica:
    points = [own.validation_points for own in replicas if own.validation_points is not None]
    return replace(
        replicas[0],
        weights=_merged([own.weights for own in replicas], hidden),
        strengths=tuple(np.mean([own.strengths for own in replicas], axis=0)),
        validation_points=np.concatenate(points) if points else None,
    )


def _merged(parts: list[Arrays], shared: list[str]) -> Arrays:
    """The `shared` arrays of the first part, and every part's others with its number after their names."""
    own = {f"{name}/{k}": value for k, part in enumerate(parts) for name, value in part.items() if name not in shared}
    return {name: parts[0][name] for name in shared} | own


def _own(arrays: Arrays, head: int) -> Arrays:
    """One head's arrays of those that were `_merged`."""
    named = {name.removesuffix(f"/{head}"): value for name, value in arrays.items()}
    return {name: value for name, value in named.items() if "/" not in name}


def _own_outcome(outcome: Outcome, head: int) -> Outcome:
    return replace(outcome, weights=_own(outcome.weights, head))
