"""Jobs as the arguments of the compiled loop.

JAX compiles once for each shape. So row counts are rounded up, and settings are passed as numbers, not compiled in.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.neural.training.job import CHECKPOINTS, Arrays, Job, Replica, Tensor

MIN_ROWS, WIDE_ROW = 8192, 2048
MAX_VALIDATION_ROWS = 2048
N_STRIDES = 16


class Settings(NamedTuple):
    """One replica's settings as arrays. Row lists are padded; the counts say how much of each is real."""

    train: Tensor
    n_train: Tensor
    strides: Tensor
    validate: Tensor
    n_validate: Tensor
    validation_batches: Tensor
    steps: Tensor
    interval: Tensor  # the steps between checkpoints
    stop: Tensor
    keep_last: Tensor
    rate: Tensor
    decay: Tensor
    strengths: Tensor
    train_points: Tensor
    validate_points: Tensor


def as_float32(arrays: Arrays) -> Arrays:
    return {name: np.asarray(array, np.float32) for name, array in arrays.items()}


def rounded_rows(n_rows: int) -> int:
    """A row count rounded up to a power of two, or for large tables to a multiple of one."""
    return max(MIN_ROWS, 1 << (n_rows - 1).bit_length()) if n_rows <= 2**16 else math.ceil(n_rows / 2**16) * 2**16


def is_wide(table: Arrays) -> bool:
    """Wide rows, such as images, would waste more time and memory on padding than a compilation takes."""
    return sum(column[0].size for column in table.values()) > WIDE_ROW


def stacked(tables: list[Arrays]) -> Arrays:
    """The rows of all the tables, padded with zeros that are never read."""
    n_rows = sum(len(table["target"]) for table in tables)
    length = math.ceil(n_rows / 128) * 128 if is_wide(tables[0]) else rounded_rows(n_rows)
    columns = {}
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


def settings_of(job: Job, replica: Replica, length: int, offset: int = 0) -> Settings:
    """`length` is the padded number of training rows, and `offset` the job's first row in a stacked table."""
    rng = np.random.default_rng(replica.seed)
    validate = replica.validate[:: max(1, math.ceil(len(replica.validate) / MAX_VALIDATION_ROWS))]
    columns, held = job.column_weights.astype(np.float32), replica.validation_points
    return Settings(
        train=_padded(rng.permutation(replica.train) + offset, length),
        n_train=np.array(len(replica.train), np.int32),
        strides=rng.choice(_coprime_strides(len(replica.train)), N_STRIDES).astype(np.int32),
        validate=_padded(validate + offset, MAX_VALIDATION_ROWS),
        n_validate=np.array(len(validate), np.int32),
        validation_batches=np.array(math.ceil(len(validate) / job.batch_size), np.int32),
        steps=np.array(replica.steps, np.float32),
        interval=np.array(math.ceil(replica.steps / CHECKPOINTS), np.int32),
        stop=np.array(min(replica.stop or replica.steps, replica.steps), np.int32),
        keep_last=np.array(not replica.keep_best or not len(validate)),
        rate=np.array(replica.rate, np.float32),
        decay=np.array(replica.decay, np.float32),
        strengths=np.array(replica.strengths, np.float32),
        train_points=columns if held is None else columns * ~held,
        validate_points=columns if held is None else columns * held,
    )
