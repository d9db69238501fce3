"""Runs jobs through the compiled loop, with their members as one batched axis.

On a GPU the axis is `vmap`. On a CPU, where `vmap` is slower than its parts, the same compiled loop takes
one member on each core. Shapes are rounded and all else is passed as values, so compiling is rare.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

import jax
import numpy as np

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.cores import core_count
from curvelearn.training import loop
from curvelearn.training.job import CHECKPOINTS, Arrays, Job, Member, Network, Outcome, Plan

MIN_ROWS, WIDE_ROW = 8192, 2048
MAX_VALIDATION_ROWS = 2048
MAX_BATCHED_BYTES = 2**31
MEMBERS_IN_STEPS_OF = 8  # a few spare members cost a GPU far less than compiling for each number
N_STRIDES = 16
DIVERGED_ABOVE = 1e3  # training loss; predicting the mean curve scores about 1
CPU_OPTIONS: dict[str, Any] = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",  # members already take a core each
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


def run_jobs(jobs: Sequence[Job], batched: bool | None = None) -> list[list[Outcome]]:
    """The outcome of each member of each job. `batched` forces or forbids `vmap`."""
    if batched is None:
        batched = jax.default_backend() != "cpu"
    flat = iter(_run_batched(jobs) if batched else _run_on_cores(jobs))
    return [[next(flat) for _ in job.members] for job in jobs]


def _run_on_cores(jobs: Sequence[Job]) -> list[Outcome]:
    def run(job: Job, shared: tuple[Arrays, Arrays], member: Member) -> Outcome:
        settings = _settings(job, member, len(shared[1]["target"]))
        return _outcome(*_train(job, None, *shared, settings, _single(member.weights)))

    pool, futures = ThreadPoolExecutor(core_count()), []
    try:
        for job in jobs:
            shared = jax.device_put((_single(job.fixed), _stacked([job.table])))
            futures += [pool.submit(run, job, shared, member) for member in job.members]
        for done, future in enumerate(futures):
            progress.report("Training networks", done, len(futures))
            future.result()
        progress.report("Training networks", len(futures), len(futures))
        return [future.result() for future in futures]
    finally:
        pool.shutdown(cancel_futures=True)


def _run_batched(jobs: Sequence[Job]) -> list[Outcome]:
    alike: dict[Any, list[int]] = defaultdict(list)
    for number, job in enumerate(jobs):
        row_shapes = tuple((name, column.shape[1:]) for name, column in sorted(job.table.items()))
        alike[job.network, job.batch_size, row_shapes, _shapes((job.fixed, job.members[0].weights))].append(number)
    with ThreadPoolExecutor(core_count()) as pool:  # different shapes compile at the same time
        parts = pool.map(_run_alike, [[jobs[number] for number in numbers] for numbers in alike.values()])
        outcomes = {number: part for numbers, part in zip(alike.values(), parts, strict=True) for number in numbers}
    return [next(outcomes[number]) for number, job in enumerate(jobs) for _ in job.members]


def _run_alike(jobs: list[Job]) -> Iterator[Outcome]:
    """Jobs of one shape: their tables become one, and their members the batched axis."""
    table = jax.device_put(_stacked([job.table for job in jobs]))
    sizes = [len(job.table["target"]) for job in jobs]
    first, length = jobs[0], _rounded(max(sizes))
    offsets = np.cumsum([0, *sizes[:-1]]).tolist()
    entries = [(job, member, offset) for job, offset in zip(jobs, offsets, strict=True) for member in job.members]
    member_bytes = 4 * (length + sum(map(np.size, jax.tree.leaves((first.fixed, first.members[0].weights)))))
    width, outcomes = max(1, MAX_BATCHED_BYTES // member_bytes), []
    for start in range(0, len(entries), width):
        parts = [
            (_single(job.fixed), _settings(job, member, length, offset), _single(member.weights))
            for job, member, offset in entries[start : start + width]
        ]
        spares = [] if _is_wide(first.table) else parts[:1] * (-len(parts) % MEMBERS_IN_STEPS_OF)
        fixed, settings, weights = jax.tree.map(lambda *leaves: np.stack(leaves), *parts, *spares)
        kept, *results = _train(first, 0, fixed, table, settings, weights)
        for position in range(len(parts)):
            own = {name: stack[position] for name, stack in kept.items()}
            outcomes.append(_outcome(own, *(result[position] for result in results)))
    return iter(outcomes)


def _train(job: Job, axis: int | None, *arguments: Any) -> Any:
    key = (job.network, job.batch_size, axis, _shapes(arguments))
    with jax.enable_x64(False):  # whatever the user's own setting is
        with _compiling.setdefault(key, threading.Lock()):  # threads that need one shape wait for one compilation
            compiled = _compile(*key)
        return jax.device_get(compiled(*arguments))


@lru_cache(maxsize=64)
def _compile(network: Network, batch_size: int, axis: int | None, shapes: Any) -> Any:
    train = partial(loop.train, network, batch_size)
    structure, leaves = shapes
    arguments = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*leaf) for leaf in leaves])
    if axis is not None:
        return jax.jit(jax.vmap(train, (axis, None, axis, axis))).lower(*arguments).compile()
    return jax.jit(train).lower(*arguments).compile(CPU_OPTIONS)


def _shapes(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)


def _single(arrays: Arrays) -> Arrays:
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


def _rounded(n_rows: int) -> int:
    """A row count rounded up to a power of two, or for large tables to a multiple of one."""
    return max(MIN_ROWS, 1 << (n_rows - 1).bit_length()) if n_rows <= 2**16 else -(-n_rows // 2**16) * 2**16


def _is_wide(table: Arrays) -> bool:
    """Wide rows, such as images, would waste more time and memory on padding than a compilation takes."""
    return sum(column[0].size for column in table.values()) > WIDE_ROW


def _stacked(tables: list[Arrays]) -> Arrays:
    """The rows of all the tables, padded with zeros that are never read."""
    n_rows = sum(len(table["target"]) for table in tables)
    length, stacked = -(-n_rows // 128) * 128 if _is_wide(tables[0]) else _rounded(n_rows), {}
    for name, first in tables[0].items():
        stacked[name] = np.zeros((length, *first.shape[1:]), np.float32)
        np.concatenate([table[name] for table in tables], out=stacked[name][:n_rows], casting="same_kind")
    return stacked


def _padded(rows: Array, length: int) -> Array:
    padded = np.zeros(length, np.int32)
    padded[: len(rows)] = rows
    return padded


@cache
def _coprime_strides(n_rows: int) -> Array:
    """Strides that visit every row, small enough that position times stride fits 32 bits."""
    return np.array([k for k in range(1, min(max(n_rows, 2), 512, 2**31 // n_rows)) if math.gcd(k, n_rows) == 1])


def _settings(job: Job, member: Member, length: int, offset: int = 0) -> loop.Settings:
    rng = np.random.default_rng(member.seed)
    validate = member.validate[:: max(1, -(-len(member.validate) // MAX_VALIDATION_ROWS))]
    columns = job.column_weights.astype(np.float32)
    held = member.held_points
    return loop.Settings(
        train=_padded(rng.permutation(member.train) + offset, length),
        n_train=np.int32(len(member.train)),
        strides=rng.choice(_coprime_strides(len(member.train)), N_STRIDES).astype(np.int32),
        validate=_padded(validate + offset, MAX_VALIDATION_ROWS),
        n_validate=np.int32(len(validate)),
        validation_batches=np.int32(math.ceil(len(validate) / job.batch_size)),
        steps=np.float32(member.steps),
        interval=np.int32(math.ceil(member.steps / CHECKPOINTS)),
        stop=np.int32(min(member.stop or member.steps, member.steps)),
        keep_last=np.bool_(not member.keep_best or not len(validate)),
        rate=np.float32(member.rate),
        decay=np.float32(member.decay),
        strengths=np.array(member.strengths, np.float32),
        train_points=columns if held is None else columns * ~held,
        validate_points=columns if held is None else columns * held,
    )


def _outcome(weights: Arrays, step: Array, loss: Array, history: Array) -> Outcome:
    history = history[history[:, 0] > 0]
    sound = history[-1, 1] < DIVERGED_ABOVE and all(np.isfinite(value).all() for value in weights.values())
    return Outcome(
        {name: np.array(value) for name, value in weights.items()}, int(step), float(loss) if sound else np.inf, history
    )
