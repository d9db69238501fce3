"""Jobs as the arguments of the compiled loop. Shapes are rounded and all else is a value, so compiling is rare."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.neural.training.job import CHECKPOINTS, Arrays, Job, Replica

MIN_ROWS, WIDE_ROW = 8192, 2048
MAX_VALIDATION_ROWS = 2048
N_STRIDES = 16


class Settings(NamedTuple):
    """One member's values. Row lists are padded; the counts say how much of each is real."""

    train: Any
    n_train: Any
    strides: Any
    validate: Any
    n_validate: Any
    validation_batches: Any
    steps: Any
    interval: Any  # the steps between checkpoints
    stop: Any
    keep_last: Any
    rate: Any
    decay: Any
    strengths: Any
    train_points: Any
    validate_points: Any


def single(arrays: Arrays) -> Arrays:
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


def rounded_rows(n_rows: int) -> int:
    """A row count rounded up to a power of two, or for large tables to a multiple of one."""
    return max(MIN_ROWS, 1 << (n_rows - 1).bit_length()) if n_rows <= 2**16 else -(-n_rows // 2**16) * 2**16


def is_wide(table: Arrays) -> bool:
    """Wide rows, such as images, would waste more time and memory on padding than a compilation takes."""
    return sum(column[0].size for column in table.values()) > WIDE_ROW


def stacked(tables: list[Arrays]) -> Arrays:
    """The rows of all the tables, padded with zeros that are never read."""
    n_rows = sum(len(table["target"]) for table in tables)
    length, columns = -(-n_rows // 128) * 128 if is_wide(tables[0]) else rounded_rows(n_rows), {}
    for name, first in tables[0].items():
        columns[name] = np.zeros((length, *first.shape[1:]), np.float32)
        np.concatenate([table[name] for table in tables], out=columns[name][:n_rows], casting="same_kind")
    return columns


def _padded(rows: Array, length: int) -> Array:
    padded = np.zeros(length, np.int32)
    padded[: len(rows)] = rows
    return padded


@cache
def _coprime_strides(n_rows: int) -> Array:
    """Strides that visit every row, small enough that position times stride fits 32 bits."""
    return np.array([k for k in range(1, min(max(n_rows, 2), 512, 2**31 // n_rows)) if math.gcd(k, n_rows) == 1])


def settings_of(job: Job, member: Replica, length: int, offset: int = 0) -> Settings:
    rng = np.random.default_rng(member.seed)
    validate = member.validate[:: max(1, -(-len(member.validate) // MAX_VALIDATION_ROWS))]
    columns = job.column_weights.astype(np.float32)
    held = member.held_points
    return Settings(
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
