"""The covariance between rows of features, and its derivatives."""

from dataclasses import dataclass

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import CACHED_CELLS, row_blocks


def squared_distances(a: Array, b: Array) -> Array:
    distances = a @ (-2 * b.T)
    distances += np.einsum("ij,ij->i", a, a)[:, None]
    distances += np.einsum("ij,ij->i", b, b)
    return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True, eq=False)
class Covariance:
    """k(a, b) = exp(-d²/2) + rough (1 + r) exp(-r) + linear a·b + 1, with d = |a - b| and r = sharpness d.

    Rows are first multiplied by `relevance`, one factor for each feature. Rows of one group also share
    the variance `grouped`, which counts as noise: a new row is in a new group.
    """

    relevance: Array
    rough: float
    sharpness: float
    linear: float
    grouped: float

    def __call__(self, a: Array, b: Array) -> Array:
        """The (len(a), len(b)) covariances of rows that are already multiplied by `relevance`."""
        total = (self.linear * a) @ b.T
        for rows in row_blocks(len(a), len(b), CACHED_CELLS):
            squares = squared_distances(a[rows], b)
            r = self.sharpness * np.sqrt(squares)
            total[rows] += np.exp(-0.5 * squares) + self.rough * (1 + r) * np.exp(-r) + 1
        return total

    def gradient(self, rows: Array, same_group: Array | None, slope: Array) -> tuple[Array, Array]:
        """Carry the derivative of a function of k(rows, rows) back to the logarithms of the parameters.

        Returns those for `relevance`, and those for the other four in order.
        """
        squares = squared_distances(rows, rows)
        r = self.sharpness * np.sqrt(squares)
        rough = self.rough * slope * np.exp(-r)
        by_square = -0.5 * (slope * np.exp(-0.5 * squares) + self.sharpness**2 * rough)
        stationary = 4 * (by_square.sum(axis=1) @ rows**2 - np.einsum("ij,ij->j", rows, by_square @ rows))
        linear = self.linear * np.einsum("ij,ij->j", rows, slope @ rows)
        grouped = 0.0 if same_group is None else self.grouped * slope[same_group].sum()
        by_sharpness = -(self.sharpness**2) * np.vdot(rough, squares)
        return stationary + 2 * linear, np.array([rough.sum() + np.vdot(rough, r), by_sharpness, linear.sum(), grouped])
