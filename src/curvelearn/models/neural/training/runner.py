"""Runs jobs through the compiled loop, with their replicas as one batched axis.

On a GPU the axis is `vmap`. On a CPU, where `vmap` is slower than its parts, the same compiled loop takes
one replica on each core.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, TypeVar

import jax
import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.families import Family
from curvelearn.models.neural.training.arguments import (
    Settings,
    as_float32,
    is_wide,
    rounded_rows,
    settings_of,
    stacked,
)
from curvelearn.models.neural.training.job import Arrays, Job, Network, Outcome, Plan, Replica
from curvelearn.models.neural.training.loop import Checkpoint, Loop
from curvelearn.runtime import progress
from curvelearn.runtime.cores import core_count

MAX_BATCHED_BYTES = 2**31
REPLICAS_IN_STEPS_OF = 8  # a few spare replicas cost a GPU far less than compiling for each number
DIVERGED_ABOVE = 1e3  # training loss; predicting the mean curve scores about 1
CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # replicas already take a core each
    "xla_backend_optimization_level": 1,  # compiles a fifth sooner, and runs as fast
    "xla_cpu_prefer_vector_width": 512,
}

_Result = TypeVar("_Result")
_compiling: dict[Any, threading.Lock] = {}


def run_plans(plans: Sequence[Plan[_Result]]) -> list[_Result]:
    """Advance all the plans together, training the jobs of each round in one batch."""
    results: dict[int, _Result] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(plans)))
    while replies:
        requests = {}
        for number, reply in replies.items():
            try:
                requests[number] = plans[number].send(reply)
            except StopIteration as finished:
                results[number] = finished.value
        outcomes = iter(run_jobs([job for jobs in requests.values() for job in jobs]))
        replies = {number: [next(outcomes) for _ in jobs] for number, jobs in requests.items()}
    return [results[number] for number in range(len(plans))]


@contextmanager
def _own_settings(device: jax.Device) -> Iterator[None]:
    """The settings of JAX that the loop is written for, whatever the user's are. They hold in this thread only."""
    with (
        jax.default_device(device),
        jax.enable_x64(False),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # a replica that diverges is an outcome, not an error
        jax.debug_infs(False),
    ):
        yield


def default_device() -> jax.Device:
    """Where JAX puts new arrays. `jax.default_device` holds in one thread, so other threads must be told."""
    with jax.transfer_guard("allow"):
        return jax.device_put(np.float32(0)).device


def run_jobs(jobs: Sequence[Job], batched: bool | None = None, device: jax.Device | None = None) -> list[list[Outcome]]:
    """The outcome of each replica of each job. `batched` forces or forbids `vmap`."""
    device = device or default_device()
    if batched is None:
        batched = device.platform != "cpu"
    flat = iter(_run_batched(jobs, device) if batched else _run_on_cores(jobs, device))
    return [[next(flat) for _ in job.replicas] for job in jobs]


def _run_on_cores(jobs: Sequence[Job], device: jax.Device) -> list[Outcome]:
    def run(job: Job, shared: tuple[Arrays, Arrays], replica: Replica) -> Outcome:
        settings = settings_of(job, replica, len(shared[1]["target"]))
        return _outcome(*_train(job, None, device, *shared, settings, as_float32(replica.weights)))

    pool, futures = ThreadPoolExecutor(core_count()), []
    try:
        for job in jobs:
            shared = _placed((as_float32(job.fixed), stacked([job.table])), device)
            futures += [pool.submit(run, job, shared, replica) for replica in job.replicas]
        for done, future in enumerate(futures):
            progress.report("Training networks", done, len(futures))
            future.result()
        progress.report("Training networks", len(futures), len(futures))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _run_batched(jobs: Sequence[Job], device: jax.Device) -> list[Outcome]:
    alike: dict[Any, list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        row_shapes = tuple((name, column.shape[1:]) for name, column in sorted(job.table.items()))
        alike[
            job.network, job.family, job.batch_size, row_shapes, _shapes((job.fixed, job.replicas[0].weights))
        ].append(number)
    with ThreadPoolExecutor(core_count()) as pool:  # different shapes compile at the same time
        parts = pool.map(
            partial(_run_alike, device), [[jobs[number] for number in numbers] for numbers in alike.values()]
        )
        outcomes = {number: part for numbers, part in zip(alike.values(), parts, strict=True) for number in numbers}
    return [next(outcomes[number]) for number, job in enumerate(jobs) for _ in job.replicas]


def _run_alike(device: jax.Device, jobs: list[Job]) -> Iterator[Outcome]:
    """Jobs of one shape: their tables become one, and their replicas the batched axis."""
    table = _placed(stacked([job.table for job in jobs]), device)
    sizes = [len(job.table["target"]) for job in jobs]
    first, length = jobs[0], rounded_rows(max(sizes))
    offsets = np.cumsum([0, *sizes[:-1]]).tolist()
    entries = [(job, replica, offset) for job, offset in zip(jobs, offsets, strict=True) for replica in job.replicas]
    replica_bytes = 4 * (length + sum(map(np.size, jax.tree.leaves((first.fixed, first.replicas[0].weights)))))
    width, outcomes = max(1, MAX_BATCHED_BYTES // replica_bytes), []
    for start in range(0, len(entries), width):
        parts = [
            (
                as_float32(job.fixed),
                settings_of(job, replica, length, offset),
                as_float32(replica.weights),
            )
            for job, replica, offset in entries[start : start + width]
        ]
        spares = [] if is_wide(first.table) else parts[:1] * (-len(parts) % REPLICAS_IN_STEPS_OF)
        fixed, settings, weights = jax.tree.map(lambda *leaves: np.stack(leaves), *parts, *spares)
        results = _train(first, 0, device, fixed, table, settings, weights)
        outcomes += [_outcome(*jax.tree.map(itemgetter(position), results)) for position in range(len(parts))]
    return iter(outcomes)


def _placed(arrays: Any, device: jax.Device) -> Any:
    with _own_settings(device):
        return jax.device_put(arrays)


def _train(job: Job, axis: int | None, device: jax.Device, *arguments: Any) -> Any:
    key = (job.network, job.family, job.batch_size, axis, device, _shapes(arguments))
    with _own_settings(device):
        with _compiling.setdefault(key, threading.Lock()):  # threads that need one shape wait for one compilation
            compiled = _compile(*key)
        return jax.device_get(compiled(*arguments))


@lru_cache(maxsize=64)
def _compile(
    network: Network, family: Family, batch_size: int, axis: int | None, device: jax.Device, shapes: Any
) -> Any:
    def train(fixed: Arrays, table: Arrays, settings: Settings, weights: Arrays) -> tuple[Checkpoint, jax.Array]:
        return Loop(network, family, batch_size, fixed, table, settings).run(weights)

    structure, leaves = shapes
    sharding = jax.sharding.SingleDeviceSharding(device)
    arguments = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*leaf, sharding=sharding) for leaf in leaves])
    if axis is not None:
        return jax.jit(jax.vmap(train, (axis, None, axis, axis))).lower(*arguments).compile()
    return jax.jit(train).lower(*arguments).compile(CPU_OPTIONS)


def _shapes(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def _outcome(kept: Checkpoint, history: Array) -> Outcome:
    weights = {name: np.array(value) for name, value in kept.weights.items()}
    history = history[history[:, 0] > 0]
    converged = history[-1, 1] < DIVERGED_ABOVE and all(np.isfinite(value).all() for value in weights.values())
    return Outcome(weights, int(kept.step), float(kept.loss) if converged else np.inf, history)
