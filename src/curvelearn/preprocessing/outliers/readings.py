"""The readings of a number, curve or surface as one kind of table, so that the same rules can screen them all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves, Points
from curvelearn.data.inputs import Column
from curvelearn.data.rows import row_blocks
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.fpca import SPARSE_BELOW


@dataclass(frozen=True, eq=False)
class Readings:
    """`values` is (n, k), NaN where there is no reading.

    `times` is (k,) for a common grid, and numbers the points of a surface row by row. Sparse curves are packed to
    the left, so that neighbours in time are neighbours in the table, and their `times` is (n, k).
    """

    values: Array
    times: Array

    @classmethod
    def of(cls, column: Column) -> Self:
        if not isinstance(column, Curves):
            values = np.asarray(column).reshape(len(column), int(np.prod(column.shape[1:])))
            return cls(values, np.arange(values.shape[1], dtype=float))
        counts = column.n_observed
        if counts.sum() >= SPARSE_BELOW * np.count_nonzero(counts) * len(column.grid) > 0:
            return cls(column.values, column.grid)
        rows, times, values = column.points
        packed = np.full((2, len(column), counts.max(initial=1)), np.nan)
        packed[:, rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]] = values, times
        return cls(*packed)

    def times_at(self, rows: Array, positions: Array) -> Array:
        return np.broadcast_to(self.times, self.values.shape)[rows, positions]

    def mask(self, rows: Array, times: Array) -> Array:
        """(n, k) true for the readings of these rows at these times."""
        if self.times.ndim == 1:
            positions = np.searchsorted(self.times, times)
        else:
            positions = (self.times[rows] < times[:, None]).sum(axis=1)
        mask = np.zeros(self.values.shape, bool)
        mask[rows, positions] = True
        return mask


def cells_per_row(column: Column) -> int:
    """The most readings that a row's table can hold."""
    if isinstance(column, Curves) and column.irregular:
        return 2 * int(column.n_observed.max(initial=1))
    return int(np.prod(column.shape[1:]))


def in_blocks(column: Column, cells: int) -> Iterator[tuple[slice, Column]]:
    return ((rows, column[rows]) for rows in row_blocks(len(column), cells_per_row(column), cells))


def values_at(column: Column, rows: Array, times: Array) -> Array:
    """The readings of some rows, each at its time in the sense of `Readings`; NaN where there is none."""
    found = np.full(len(rows), np.nan)
    positions, held = _positions(column, rows, times)
    if isinstance(column, Curves) and column.irregular:
        found[held] = column.points.values[positions[held]]
    else:
        found[held] = np.asarray(column).flat[positions[held]]
    return found


def with_gaps(column: Column, rows: Array, times: Array) -> Column:
    """A copy of the column that lacks these readings."""
    positions = _positions(column, rows, times)[0]
    if isinstance(column, Curves) and column.irregular:
        return column.with_points(Points(*(np.delete(part, positions) for part in column.points)))
    values = np.array(column, order="C")
    values.flat[positions] = np.nan
    return column.with_table(values) if isinstance(column, Curves | Surfaces) else values


def _positions(column: Column, rows: Array, times: Array) -> tuple[Array, Array]:
    """Where readings lie among the column's stored values, and whether they do at all."""
    grid = column.grid if isinstance(column, Curves) else np.arange(cells_per_row(column))
    columns = np.minimum(np.searchsorted(grid, times), len(grid) - 1)
    cells, held = rows * len(grid) + columns, (rows < len(column)) & (grid[columns] == times)
    if not (isinstance(column, Curves) and column.irregular):
        return cells, held
    stored = column.points.rows * len(grid) + np.searchsorted(grid, column.points.times)
    positions = np.minimum(np.searchsorted(stored, cells), len(stored) - 1)
    return positions, held & (stored[positions] == cells)
