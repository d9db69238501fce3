"""Bases on [0, 1]: B-splines, Fourier series, wavelets, and a grid taken as a basis; and their integrals."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice
from curvelearn.functional.grid import Axis


@dataclass(frozen=True, eq=False)
class Basis:
    """Linear combinations, given by the columns of `mixing`, of the standard functions of one kind."""

    kind: str
    knots: Array  # for Fourier and wavelet bases only their number matters
    periodic: bool
    degree: int = 3
    mixing: Array | None = None

    def __call__(self, u: Array, derivative: int = 0) -> Array:
        """The functions, or their second derivatives, at positions in [0, 1]: (len(u), size)."""
        values = _FAMILIES[self.kind](self, np.asarray(u, float), derivative)
        return values if self.mixing is None else values @ self.mixing

    def on(self, axis: Axis) -> Array:
        """The functions at the points of an axis."""
        return self(axis.positions)

    @property
    def size(self) -> int:
        return int((self(np.zeros(1)) if self.mixing is None else self.mixing).shape[1])

    def quadrature(self) -> tuple[Array, Array]:
        """Nodes and weights that integrate products of these functions."""
        if self.kind == "grid":
            return self.knots, Axis(self.knots, periodic=self.periodic).weights
        spline = self.kind == "bspline"
        edges = self.knots if spline else np.linspace(0, 1, 4 * len(self.knots) + 1)
        nodes, weights = np.polynomial.legendre.leggauss(4)
        half = np.diff(edges)[:, None] / 2
        return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def standard_basis(kind: str, size: int, axis: Axis) -> Basis:
    """The textbook functions, at most as many as `axis` has points. Knots follow the density of the points."""
    check_choice("basis", kind, _FAMILIES)
    size, u = min(size, len(axis)), axis.positions
    periodic = axis.periodic and (kind != "bspline" or size > 3)
    degree = min(3, size - 1)
    count = size if kind != "bspline" else size + 1 if periodic else size - degree + 1
    # With nearly one spline a point, even knots make the splines almost dependent. Wider end pieces avoid that.
    inset = int(kind == "bspline" and size > 0.75 * len(u) and degree == 3)
    knots = np.interp(np.linspace(inset, len(u) - 1 - inset, count), np.arange(len(u)), u)
    if kind == "bspline":
        if periodic:
            knots = np.interp(np.linspace(0, len(u), count), np.arange(len(u) + 1), [*u, 1 + u[0]])
        knots[0], knots[-1] = 0.0, 1.0
        knots = np.unique(knots)
    return Basis(kind, knots, periodic, degree)


def orthonormal_basis(kind: str, size: int, axis: Axis) -> Basis:
    """A basis that is orthonormal under the quadrature of `axis`.

    A grid basis stays local. The other kinds are ordered from smooth to rough, which makes their
    curvature penalty diagonal.
    """
    return _orthonormal_basis(kind, size, axis.positions.tobytes(), axis.periodic)


@lru_cache(maxsize=32)  # many fits share a grid, and this took half the time of setting one up
def _orthonormal_basis(kind: str, size: int, positions: bytes, periodic: bool) -> Basis:
    axis = Axis(np.frombuffer(positions), periodic=periodic)
    basis = standard_basis(kind, size, axis)
    values = basis.on(axis)
    eigenvalues, directions = np.linalg.eigh(values.T @ (axis.weights[:, None] * values))
    if kind == "grid":
        return replace(basis, mixing=directions / np.sqrt(eigenvalues) @ directions.T)
    kept = np.flatnonzero(eigenvalues > 1e-9 * eigenvalues[-1])[-min(size, len(axis)) :]
    basis = replace(basis, mixing=directions[:, kept] / np.sqrt(eigenvalues[kept]))
    nodes, weights = basis.quadrature()
    bends, heights = basis(nodes, 2), basis(nodes)
    # Curvature alone leaves the order of the straight lines, and of a sine and its cosine, to rounding.
    roughness = bends.T @ (weights[:, None] * bends) + heights.T @ ((weights * nodes)[:, None] * heights)
    rotation = np.linalg.eigh(roughness)[1]
    signs = np.where(basis(np.array([0.0137]))[0] @ rotation < 0, -1, 1)
    return replace(basis, mixing=basis.mixing @ (rotation * signs))


class Moments(NamedTuple):
    """For basis functions v: the integrals of v_i v_j, of v_i'' v_j and of v_i'' v_j''."""

    gram: Array
    cross: Array
    curvature: Array


def moments(basis: Basis) -> Moments:
    nodes, weights = basis.quadrature()
    heights, bends = basis(nodes), basis(nodes, 2)
    weighted = weights[:, None] * heights
    return Moments(heights.T @ weighted, bends.T @ weighted, bends.T @ (weights[:, None] * bends))


def _bsplines(basis: Basis, u: Array, derivative: int) -> Array:
    from scipy.interpolate import BSpline

    knots, degree = basis.knots, basis.degree
    if derivative > degree:  # some releases of SciPy write past their buffer when asked for this
        return np.zeros_like(_bsplines(basis, u, 0))
    if basis.periodic:
        size = len(knots) - 1
        padded = np.concatenate([knots[-degree - 1 : -1] - 1, knots, knots[1 : degree + 1] + 1])
        return BSpline(padded, np.eye(size)[np.arange(size + degree) % size], degree)(u % 1, derivative)
    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)(u, derivative)


def _fourier(basis: Basis, u: Array, derivative: int) -> Array:
    order = np.arange(len(basis.knots))
    frequency = 2 * np.pi * ((order + 1) // 2)
    phase = np.pi / 2 * (derivative - order % 2)
    return np.where(order, np.sqrt(2), 1) * frequency**derivative * np.cos(np.outer(u, frequency) + phase)


@cache
def _scaling_function(derivative: int) -> tuple[Array, Array]:
    import pywt

    values, _, x = pywt.Wavelet("sym8").wavefun(level=10)  # the shortest symlet with a well-behaved curvature
    x = x - x @ values / values.sum()
    for _ in range(derivative):
        values = np.gradient(values, x)
    return x, values


def _wavelets(basis: Basis, u: Array, derivative: int) -> Array:
    """Shifts of a scaling function, which span the same space as all the wavelets coarser than it."""
    x, values = _scaling_function(derivative)
    size = len(basis.knots)
    scale = size if basis.periodic else max(size - 4, 1)
    shifts = np.arange(-8, scale + 9)
    table = scale**derivative * np.interp(scale * (u % 1 if basis.periodic else u)[:, None] - shifts, x, values, 0, 0)
    return table @ np.eye(size)[shifts % size] if basis.periodic else table


def _hats(basis: Basis, u: Array, derivative: int) -> Array:
    """Linear interpolation between grid points. Curvature is by differences, and zero at the ends."""
    knots = basis.knots
    at_knots = np.eye(len(knots))
    if derivative:
        slopes = np.diff(at_knots, axis=0) / np.diff(knots)[:, None]
        at_knots = np.zeros_like(at_knots)
        at_knots[1:-1] = 2 * np.diff(slopes, axis=0) / (knots[2:] - knots[:-2])[:, None]
    return Axis(knots, periodic=basis.periodic).interpolate(at_knots.T, u, smooth=False).T


_FAMILIES = {"bspline": _bsplines, "fourier": _fourier, "wavelet": _wavelets, "grid": _hats}
