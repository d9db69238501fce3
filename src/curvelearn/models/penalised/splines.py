"""Smooth functions of a value, such as a temperature or an index, that stay tame outside its training range."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import orthonormal_basis
from curvelearn.functional.grid import Axis

TABLE_STEPS = 400
REACH = 0.25  # the share of the training range over which a function continues straight, before it stays level


@dataclass(frozen=True, eq=False)
class ValueSplines:
    """Orthonormal splines from smooth to rough, the first two being straight lines, held as a table."""

    low: float
    step: float
    table: Array  # (steps + 1, size)

    @classmethod
    def fit(cls, values: Array, size: int, reach: float = REACH) -> Self:
        """Knots lie between even spacing and the quantiles of `values`, which must not be constant."""
        low, high = float(values.min()), float(values.max())
        levels, sample = np.linspace(0, 1, 65), values.ravel()[:: 1 + values.size // 20_000]
        points = (levels + (np.quantile(sample, levels) - low) / (high - low)) / 2
        points[0], points[-1] = 0.0, 1.0
        basis = orthonormal_basis("bspline", size, Axis(points))
        u = np.linspace(-reach, 1 + reach, TABLE_STEPS + 1)[:, None]
        inside = np.clip(u, 0, 1)
        table = basis(inside[:, 0]) + (u - inside) * basis(inside[:, 0], 1)
        return cls(low - reach * (high - low), (1 + 2 * reach) * (high - low) / TABLE_STEPS, table)

    @property
    def size(self) -> int:
        return self.table.shape[1]

    def without_lines(self) -> Self:
        return type(self)(self.low, self.step, self.table[:, 2:])

    def __call__(self, values: Array) -> Array:
        """(*values.shape, size)"""
        cells, share = self._place(values)
        return self.table.take(cells, axis=0) + share[..., None] * np.diff(self.table, axis=0).take(cells, axis=0)

    def slopes(self, values: Array) -> Array:
        return np.diff(self.table, axis=0)[self._place(values)[0]] / self.step

    def _place(self, values: Array) -> tuple[Array, Array]:
        position = np.clip((values - self.low) / self.step, 0, len(self.table) - 1)
        cells = np.minimum(position.astype(np.intp), len(self.table) - 2)
        return cells, position - cells
