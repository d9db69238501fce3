"""Surfaces cut into patches, one for each cell of a coarse grid, so that a network's cost is bounded."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, prod
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.functional.grid import Grid

MAX_POINTS = 128 * 128  # a finer surface is averaged over small blocks first


@dataclass(frozen=True, eq=False)
class Patches:
    """How the surfaces on one grid are cut.

    cells, patch : along each axis, the number of patches and the points in each
    positions : along each axis, where in [0, 1] those points lie
    """

    grid: Grid
    cells: tuple[int, ...]
    patch: tuple[int, ...]
    positions: tuple[Array, ...]

    @classmethod
    def covering(cls, grid: Grid, most: int) -> Self:
        """At most `most` patches an axis, made of the surface's own points. The last repeats its edge to fill up."""
        axes = _coarsened(grid).axes
        patch = tuple(ceil(len(axis) / most) for axis in axes)
        cells = tuple(ceil(len(axis) / size) for axis, size in zip(axes, patch, strict=True))
        positions = tuple(
            np.pad(axis.positions, (0, count * size - len(axis)), mode="edge")
            for axis, count, size in zip(axes, cells, patch, strict=True)
        )
        return cls(grid, cells, patch, positions)

    def aligned(self, grid: Grid) -> Self:
        """The same cells on another surface, by relative position, with enough points to keep its detail."""
        patch = tuple(ceil(size / count) for size, count in zip(_coarsened(grid).shape, self.cells, strict=True))
        positions = []
        for own, count, size in zip(self.positions, self.cells, patch, strict=True):
            span = own if len(own) > 1 else np.array([0.0, 1.0])  # a lone cell takes in the whole axis
            positions.append(np.interp(np.linspace(0, len(span) - 1, count * size), np.arange(len(span)), span))
        return type(self)(grid, self.cells, patch, tuple(positions))

    @cached_property
    def coarse(self) -> Grid:
        """The grid of block means; the grid itself unless that has more than `MAX_POINTS`."""
        return _coarsened(self.grid)

    def averaged(self, values: Array) -> Array:
        """Flat values on the grid, as flat block means on `coarse`."""
        block = values.reshape(len(values), *self.grid.shape)
        for position, size in enumerate(self.coarse.shape, start=1):
            block = _block_means(block.swapaxes(position, -1), size).swapaxes(position, -1)
        return block.reshape(len(values), self.coarse.size)

    def restore(self, values: Array) -> Array:
        """Flat values on `coarse`, interpolated back to the grid."""
        return self.coarse.resample(values, tuple(axis.points for axis in self.grid.axes))

    def cut(self, values: Array) -> Array:
        """Flat values on the grid, as (n, cells, points of a patch) in single precision."""
        coordinates = tuple(
            axis.domain[0] + axis.length * u for axis, u in zip(self.grid.axes, self.positions, strict=True)
        )
        (height, width), (down, across) = self.cells, self.patch
        patches = np.empty((len(values), height, width, down, across), np.float32)
        for rows in row_blocks(len(values), self.grid.size):
            sampled = self.coarse.resample(self.averaged(values[rows]), coordinates, smooth=False)
            patches[rows] = sampled.reshape(-1, height, down, width, across).swapaxes(2, 3)
        return patches.reshape(len(values), height * width, down * across)


def _coarsened(grid: Grid) -> Grid:
    strides, shape = [1, 1], list(grid.shape)
    while prod(shape) > MAX_POINTS:
        longer = int(np.argmax(shape))
        strides[longer] += 1
        shape[longer] = ceil(grid.shape[longer] / strides[longer])
    axes = zip(grid.axes, shape, strict=True)
    return replace(grid, axes=tuple(replace(axis, points=_block_means(axis.points, size)) for axis, size in axes))


def _block_means(values: Array, count: int) -> Array:
    """The means of `count` nearly equal runs along the last axis."""
    if count == values.shape[-1]:
        return values
    edges = np.arange(count + 1) * values.shape[-1] // count
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges).astype(values.dtype)
