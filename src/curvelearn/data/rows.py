"""Keep the work on many rows bounded: a block at a time, or on a sample of them."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any, TypeVar

import numpy as np

from curvelearn._typing import Array

BLOCK_CELLS = 2**21
CACHED_CELLS = 2**16  # a block this small stays in the processor's cache, for work that makes many passes
SINGLE_PRECISION_ABOVE = 2**22  # cells

_Rows = TypeVar("_Rows", bound=Any)


def row_blocks(n_rows: int, cells_per_row: int, cells: int = BLOCK_CELLS) -> Iterator[slice]:
    """Slices of rows with at most about `cells` cells, so that temporary arrays stay small."""
    step = max(1, cells // max(1, cells_per_row))
    return (slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step))


def table_dtype(n_rows: int, n_columns: int) -> type:
    return np.float32 if n_rows * n_columns > SINGLE_PRECISION_ABOVE else np.float64


def tabulated(rows_of: Callable[[slice], Array], n_rows: int, cells_per_row: int) -> Array:
    """A table made a block of rows at a time, and held in single precision if it is large."""
    blocks = row_blocks(n_rows, cells_per_row)
    first = rows_of(next(blocks, slice(0, 0)))
    table: Array = np.empty((n_rows, *first.shape[1:]), table_dtype(n_rows, prod(first.shape[1:])))
    table[: len(first)] = first
    for rows in blocks:
        table[rows] = rows_of(rows)
    return table


def subsample(rows: _Rows, most: int, rng: np.random.Generator | None = None) -> _Rows:
    """At most `most` rows, drawn at random and kept in order. Without `rng`, always the same ones."""
    if len(rows) <= most:
        return rows
    return rows[np.sort((rng or np.random.default_rng(0)).permutation(len(rows))[:most])]
