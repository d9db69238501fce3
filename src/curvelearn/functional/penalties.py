"""Roughness of curves and surfaces as quadratic forms in their basis coefficients."""

from typing import Any, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import Basis


class Moments(NamedTuple):
    """For basis functions v: the integrals of v_i v_j, of v_i'' v_j and of v_i'' v_j''."""

    gram: Array
    cross: Array
    curvature: Array

    def mixed(self, mixing: Array) -> "Moments":
        """The moments of the functions v @ mixing."""
        return Moments(*(mixing.T @ matrix @ mixing for matrix in self))


def moments(basis: Basis) -> Moments:
    nodes, weights = basis.quadrature()
    heights, bends = basis(nodes), basis(nodes, 2)
    weighted = weights[:, None] * heights
    return Moments(heights.T @ weighted, bends.T @ weighted, bends.T @ (weights[:, None] * bends))


def constant_moments(count: int) -> Moments:
    """The moments of `count` separate constants, which is how scalars enter a continuous layer."""
    return Moments(np.eye(count), np.zeros((count, count)), np.zeros((count, count)))


def side_by_side(parts: list[Moments]) -> Moments:
    """The moments of several separate functions whose coefficients are concatenated."""
    from scipy.linalg import block_diag

    return Moments(*(block_diag(*matrices) for matrices in zip(*parts, strict=True)))


def curve_roughness(coefficients: Any, curvature: Any) -> Any:
    """The integral of b''(s)², summed over any leading axes of the coefficients."""
    return (coefficients @ curvature * coefficients).sum()


def surface_roughness(coefficients: Any, rows: Moments, columns: Moments) -> Any:
    """The integral of the squared Laplacian of w(s, t) = Σ coefficients[d, c] u_d(t) v_c(s)."""
    curved = rows.curvature @ coefficients @ columns.gram + rows.gram @ coefficients @ columns.curvature
    return ((curved + 2 * rows.cross @ coefficients @ columns.cross) * coefficients).sum()


def second_differences(size: int) -> Array:
    """The matrix P for which c' P c sums the squared second differences of c."""
    differences = np.diff(np.eye(size), n=2, axis=0) if size > 2 else np.zeros((0, size))
    return differences.T @ differences
