"""A response written as a few coefficients: of B-splines, of a Fourier series, or of principal components."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import Basis, moments, standard_basis
from curvelearn.functional.fpca import FPCA

LARGEST_SIZES = (64, 128, 256)
LARGEST_SURFACE_SIZE = 16  # for each axis


@dataclass(frozen=True, eq=False)
class Expansion:
    """y(t) = origin(t) + Σ c_k functions[k](t), in units of the response's standard deviation.

    bases : one for each axis; empty for principal components, whose origin is the mean and not zero
    """

    fpca: FPCA
    size: int  # for surfaces in a basis, along each axis
    functions: Array
    bases: tuple[Basis, ...] = ()

    @cached_property
    def mean(self) -> Array:
        """(m,) the mean response less the origin."""
        return self.fpca.mean / self.fpca.std * bool(self.bases)

    @cached_property
    def gram(self) -> Array:
        return self.functions * self.fpca.support.weights @ self.functions.T

    @cached_property
    def orthonormal(self) -> Array:
        """(r, K) coefficients of orthonormal functions with the same span on the grid."""
        norms, directions = np.linalg.eigh(self.gram)
        kept = norms > 1e-9 * norms.max(initial=0)
        return (directions[:, kept] / np.sqrt(norms[kept])).T

    def coefficients(self, values: Array) -> Array:
        """The least-squares coefficients (..., K) of values (..., m)."""
        return values @ (self.functions * self.fpca.support.weights).T @ self.orthonormal.T @ self.orthonormal

    def roughness(self, kind: str) -> Array:
        """The matrix R for which c' R c is the "curvature" or "difference" penalty, summed over the axes."""
        if kind == "curvature":
            pairs = [(part.curvature, part.gram) for part in map(moments, self.bases)]
        else:
            pairs = [(_differences(basis), np.eye(basis.size)) for basis in self.bases]
        terms = [[pair[other != axis] for other, pair in enumerate(pairs)] for axis in range(len(pairs))]
        return np.sum([reduce(np.kron, factors) for factors in terms], axis=0)


def expansion(fpca: FPCA, kind: str, size: int) -> Expansion:
    """`size` functions of the kind "scores", "bspline" or "fourier", or as many as the data allow."""
    if kind == "scores":
        functions = fpca.components[:size] if len(fpca.components) else np.ones((1, fpca.support.size))
        return Expansion(fpca, len(functions), functions)
    axes = fpca.support.axes
    bases = tuple(standard_basis(kind, size, axis) for axis in axes)
    functions = reduce(np.kron, [basis.on(axis).T for basis, axis in zip(bases, axes, strict=True)])
    return Expansion(fpca, max(basis.size for basis in bases), functions, bases)


def largest_expansion(fpca: FPCA, kind: str) -> Expansion:
    """The most functions that are worth trying: enough for the mean and the leading components."""
    if kind == "scores" or fpca.sparse:
        return expansion(fpca, kind, max(4, len(fpca.variances)))
    if fpca.support.is_surface:
        return expansion(fpca, kind, LARGEST_SURFACE_SIZE)
    weights = fpca.support.weights
    shapes = np.vstack([fpca.mean / fpca.std, fpca.loadings[:5]])
    for size in LARGEST_SIZES:
        largest = expansion(fpca, kind, size)
        if ((shapes - largest.coefficients(shapes) @ largest.functions) ** 2 @ weights).sum() < 0.002:
            break
    return largest


def smaller_sizes(largest: Expansion) -> list[int]:
    """Every size up to 24, and then about every eighth more. Cubic splines start at four."""
    least = min(4, largest.size) if largest.bases and largest.bases[0].kind == "bspline" else 1
    ladder = {*range(1, 25), *np.geomspace(24, 256, 21).round().astype(int).tolist(), largest.size}
    return sorted(size for size in ladder if least <= size <= largest.size)


def _differences(basis: Basis) -> Array:
    """The matrix P for which c' P c sums the squared second differences of c, round the circle if it is periodic."""
    identity = np.eye(basis.size)
    if basis.periodic:
        identity = identity[np.arange(basis.size + 2) % basis.size]
    differences = np.diff(identity, n=2, axis=0)
    return differences.T @ differences
