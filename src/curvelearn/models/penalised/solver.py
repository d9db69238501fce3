"""Penalised least squares for y_i(t) = Σ_j z_ij θ_j(t) + Σ_a u_ia(t) γ_a(t), over the observed points.

The θ_j share one basis and their penalty is a product of a factor for j and one for the basis function.
With no gaps the normal equations of θ are then a Kronecker product, which two small eigendecompositions
make diagonal, and the few coefficients of γ are eliminated by a Schur complement. With gaps, that solution
preconditions conjugate gradients on the exact masked equations. With groups, every product of two
columns is a generalised least squares one, which leaves that structure as it is.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.models.penalised.random_intercept import RandomIntercept

MAX_ITERATIONS = 300
LOOSE = 3e-3  # the tolerance while penalties are chosen
INTERCEPT_PRIOR_ROWS = 0.1  # where hardly any curve was observed, the intercept falls back to the mean curve


class Solution(NamedTuple):
    """Coefficients: of the intercept (K,) and θ (p, K) in the prior's basis, and of γ (A, L) in `Design.outer`."""

    intercept: Array
    weights: Array
    local: Array


@dataclass(frozen=True, eq=False)
class Design:
    """The arrays of one regression.

    columns : (n, p) features z
    varying : (n, m, A) features u, which change along the response
    outer : (m, L) the basis of each γ
    values : (n, m) response
    row_weights : (n,) each curve's mean cell weight
    cell_weights : (n, m), or None if every point has its curve's weight
    random : the curves that groups of rows share, or None if the rows are independent
    """

    columns: Array
    varying: Array
    outer: Array
    values: Array
    row_weights: Array
    cell_weights: Array | None
    random: RandomIntercept | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Self:
        by_row = ("columns", "varying", "values", "row_weights", "cell_weights", "random")
        return replace(self, **{name: part[rows] for name in by_row if (part := getattr(self, name)) is not None})

    def with_ratio(self, ratio: float) -> Self:
        """The same rows, with another variance between groups."""
        return self if self.random is None else replace(self, random=replace(self.random, ratio=ratio))

    def runs(self) -> list[slice] | list[Array]:
        """The rows in blocks that keep groups whole, and are small enough to work on in double precision."""
        width = 8 * max(self.values.shape[1], self.columns.shape[1])
        return list(row_blocks(len(self), width)) if self.random is None else self.random.runs(width)

    def blocks(self) -> Iterable[Self]:
        runs = self.runs()
        return [self] if len(runs) == 1 else (self[rows] for rows in runs)

    @property
    def weights(self) -> Array:
        """Cell weights, in a shape that broadcasts to (n, m)."""
        return self.row_weights[:, None] if self.cell_weights is None else self.cell_weights

    @property
    def has_local(self) -> bool:
        return self.varying.shape[2] > 0

    @cached_property
    def time_weights(self) -> Array:
        """(m,) how densely each time was observed, with mean one."""
        if self.cell_weights is None:
            return np.ones(self.values.shape[1])
        return self.cell_weights.sum(axis=0) / self.row_weights.sum()

    @cached_property
    def centre(self) -> Array:
        return self.mean_of(self.columns)

    @cached_property
    def mean_weights(self) -> Array:
        """(n,) each row's weight in the intercept, which is less where its group has many others."""
        return self.weighted(np.ones((len(self), 1)), self.row_weights[:, None])[:, 0]

    def mean_of(self, table: Array) -> Array:
        """The weighted mean of the rows of (n, k), with no copy of a table in single precision."""
        return np.einsum("i,ij->j", self.mean_weights, table) / self.mean_weights.sum()

    def group_part(self, table: Array, weights: Array) -> Array | float:
        """For each row of (n, k), the best linear unbiased prediction of its group's random curve."""
        return 0.0 if self.random is None else self.random.curves(table, weights)[self.random.groups]

    def weighted(self, table: Array, weights: Array) -> Array:
        """(n, k) times the inverse of the rows' covariance. `weights` are (n, k) or (n, 1)."""
        return weights * (table if self.random is None else table - self.group_part(table, weights))

    def whitener(self, table: Array) -> Callable[[slice], Array]:
        """A function that gives rows of (n, k), centred and transformed to have independent errors of one variance."""
        mean, roots, random = self.mean_of(table), np.sqrt(self.row_weights[:, None]), self.random
        if random is None:
            return lambda rows: (table[rows] - mean) * roots[rows]
        totals, means = random.means(table, self.row_weights)
        shifts = mean + (1 - np.sqrt(random.mean_share(totals))) * (means - mean)
        return lambda rows: (table[rows] - shifts[random.groups[rows]]) * roots[rows]

    @cached_property
    def root(self) -> Array:
        """(min(n, p), p) matrix R for which R'R is the weighted Gram matrix of the centred columns."""
        n, p = self.columns.shape
        if n <= p:
            return self.whitened(slice(None))
        gram = sum(block.T @ block for block in map(self.whitened, row_blocks(n, p)))
        sizes = np.sqrt(np.diag(gram))
        sizes = np.maximum(sizes, 1e-9 * sizes.max(initial=1e-9))
        spectrum, axes = np.linalg.eigh(gram / np.outer(sizes, sizes))
        kept = spectrum > 1e-12 * spectrum.max(initial=0)
        return (axes[:, kept] * np.sqrt(spectrum[kept])).T * sizes

    @cached_property
    def sizes(self) -> Array:
        """(p,) the sum of squares of each whitened column."""
        return (self.root**2).sum(axis=0)

    @cached_property
    def local_sizes(self) -> Array:
        """(A,) the same for each feature that changes along the response, summed over the points."""
        features = np.moveaxis(self.varying, 2, 0)
        return np.array([(cells * self.weighted(cells, self.weights)).sum(dtype=float) for cells in features])

    def between_squares(self, table: Array) -> Array:
        """For each whitened column of `table`, its sum of squares between the groups."""
        assert self.random is not None
        totals, means = self.random.means(table, self.row_weights)
        weights = (totals * self.random.mean_share(totals))[:, 0]
        means = means - weights @ means / weights.sum()
        return weights @ means**2

    @cached_property
    def whitened(self) -> Callable[[slice], Array]:
        return self.whitener(self.columns)

    def fitted(self, solution: Solution, basis: Array) -> Array:
        curves = (solution.intercept + self.columns @ solution.weights) @ basis.T
        return curves + local_part(self.varying, self.outer, solution.local) if self.has_local else curves


def local_part(varying: Array, outer: Array, coefficients: Array) -> Array:
    """Σ_a u_ia(t) γ_a(t): (n, m)."""
    return np.einsum("nma,ma->nm", varying, outer @ coefficients.T)


class Prior(NamedTuple):
    """Inverse penalties. The coefficient of column j on `basis[:, k]` has columns[j] * components[k]."""

    basis: Array  # (m, K), with orthonormal columns
    columns: Array  # (p,)
    components: Array  # (K,)
    local: Array  # (A, L)


class Solver:
    """One factorisation, which serves every strength of the penalty.

    It works on a flat vector: θ in coordinates that make both its penalty and its Kronecker Hessian diagonal,
    with the intercept as the first row, and then γ.
    """

    def __init__(self, design: Design, prior: Prior) -> None:
        self.design, self.prior = design, prior
        _, singular_values, axes = np.linalg.svd(design.root * np.sqrt(prior.columns), full_matrices=False)
        self.left, self.spectrum = np.sqrt(prior.columns)[:, None] * axes.T, singular_values**2
        self.right = np.diag(np.sqrt(prior.components))
        if design.cell_weights is not None:
            observed = np.sqrt(design.time_weights)[:, None] * prior.basis @ self.right
            self.right = self.right @ np.linalg.svd(observed, full_matrices=False)[2].T
        self.curves = prior.basis @ self.right
        self.diagonal = np.outer([design.mean_weights.sum(), *self.spectrum], design.time_weights @ self.curves**2)
        self.cross, self.local_gram = self._local_blocks()
        self.target = reduce(
            np.add, (self._cross_products(self._rotated(part), part.values) for part in design.blocks())
        )
        self._eliminated: dict[float, Array] = {}

    def solve(self, strength: float = 1.0, local_strength: Array | float = 1.0, tolerance: float = 1e-6) -> Solution:
        """The solution with the penalty of θ multiplied by `strength`, and that of γ by `local_strength`."""
        return self._unpack(self._solve(*self._system(strength, local_strength), tolerance))

    def jackknife(self, parts: list[Array]) -> tuple[Solution, list[Solution]]:
        """The solution, and how far it moves when each set of rows is left out."""
        penalty, precondition = self._system(1.0, 1.0)
        solution = self._solve(penalty, precondition, 1e-6)

        def shift(part: Design) -> Solution:
            def hessian(vector: Array) -> Array:
                return self._hessian(vector) + penalty * vector - self._cross_products(part, self._fitted(part, vector))

            gradient = self._cross_products(part, self._fitted(part, solution) - part.values)
            return self._unpack(_conjugate_gradients(hessian, gradient, precondition, 0.03))

        return self._unpack(solution), [shift(self._rotated(self.design[rows])) for rows in parts]

    def resolution(self) -> Array:
        """(p,) the share of each column's coefficient that the data determine, rather than the penalty."""
        kept = self.spectrum * self.prior.components.max()
        return self.left**2 @ (kept / (1 + kept)) / self.prior.columns

    def _solve(self, penalty: Array, precondition: Callable[[Array], Array], tolerance: float) -> Array:
        if self.design.cell_weights is None:
            return precondition(self.target)
        return _conjugate_gradients(lambda v: self._hessian(v) + penalty * v, self.target, precondition, tolerance)

    def _system(self, strength: float, local_strength: Array | float) -> tuple[Array, Callable[[Array], Array]]:
        """The diagonal penalty, and the solver of the equations that have no gaps."""
        penalty = np.full(self.diagonal.shape, float(strength))
        rows = 0.0 if self.design.cell_weights is None else INTERCEPT_PRIOR_ROWS * self.design.mean_weights.mean()
        penalty[0] = rows * (self.curves**2).sum(axis=0)
        diagonal, size = (self.diagonal + penalty).ravel(), penalty.size
        if not self.design.has_local:
            return penalty.ravel(), lambda vector: vector / diagonal

        from scipy.linalg import cho_factor, cho_solve

        if strength not in self._eliminated:
            scaled = self.cross / np.sqrt(diagonal)[:, None]
            self._eliminated[strength] = self.local_gram - scaled.T @ scaled
        local_penalty = (local_strength / self.prior.local).ravel() + 1e-10 * (np.trace(self.local_gram) + 1)
        factor = cho_factor(self._eliminated[strength] + np.diag(local_penalty))

        def precondition(vector: Array) -> Array:
            local = cho_solve(factor, vector[size:] - (vector[:size] / diagonal) @ self.cross)
            return np.concatenate([(vector[:size] - self.cross @ local) / diagonal, local])

        return np.concatenate([penalty.ravel(), local_penalty]), precondition

    def _local_blocks(self) -> tuple[Array, Array]:
        """The blocks θγ and γγ of the Hessian, with a cell's weight taken as its row's times its time's."""
        design, size = self.design, self.prior.local.size
        if not design.has_local:
            return np.zeros((self.diagonal.size, 0)), np.zeros((0, 0))
        (n, m, width), outer = design.varying.shape, design.outer * design.time_weights[:, None]
        weighted = design.weighted(design.varying.reshape(n, -1), design.row_weights[:, None])
        by_time = (self._rotated(design).columns.T @ weighted).reshape(-1, m, width)
        cross = np.einsum("jma,mk,ml->jkal", by_time, self.curves, outer, optimize=["einsum_path", (1, 2), (0, 1)])
        grams = weighted.reshape(n, m, width).transpose(1, 2, 0) @ design.varying.swapaxes(0, 1)
        gram = np.einsum("mab,mk,ml->akbl", grams, outer, design.outer, optimize=["einsum_path", (1, 2), (0, 1)])
        return cross.reshape(-1, size), gram.reshape(size, size)

    def _hessian(self, vector: Array) -> Array:
        if self.design.cell_weights is not None:
            return reduce(
                np.add, (self._cross_products(part, self._fitted(part, vector)) for part in self._rotated_blocks)
            )
        main, local = vector[: self.diagonal.size], vector[self.diagonal.size :]
        return np.concatenate(
            [self.diagonal.ravel() * main + self.cross @ local, main @ self.cross + self.local_gram @ local]
        )

    def _unpack(self, vector: Array) -> Solution:
        main = vector[: self.diagonal.size].reshape(self.diagonal.shape) @ self.right.T
        weights, local = self.left @ main[1:], vector[self.diagonal.size :].reshape(self.prior.local.shape)
        return Solution(main[0] - self.design.centre @ weights, weights, local)

    def _rotated(self, part: Design) -> Design:
        """Some rows in the solver's eigenbasis: a column of ones, and then the centred columns times `left`."""
        columns = (part.columns - self.design.centre) @ self.left
        return replace(part, columns=np.hstack([np.ones((len(part), 1)), columns]))

    @cached_property
    def _rotated_blocks(self) -> list[Design]:
        return [self._rotated(part) for part in self.design.blocks()]

    def _fitted(self, rotated: Design, vector: Array) -> Array:
        """Fitted values for rows in the solver's eigenbasis, which `_rotated` gives."""
        curves = rotated.columns @ vector[: self.diagonal.size].reshape(self.diagonal.shape) @ self.curves.T
        if not rotated.has_local:
            return curves
        local = vector[self.diagonal.size :].reshape(self.prior.local.shape)
        return curves + local_part(rotated.varying, rotated.outer, local)

    def _cross_products(self, rotated: Design, cells: Array) -> Array:
        """The transpose of `_fitted`, applied to weighted (n, m) values."""
        weighted = rotated.weighted(cells, rotated.weights)
        main = (rotated.columns.T @ (weighted @ self.curves)).ravel()
        if not rotated.has_local:
            return main
        return np.append(main, np.einsum("nma,nm->am", rotated.varying, weighted) @ rotated.outer)


def _conjugate_gradients(
    multiply: Callable[[Array], Array], target: Array, precondition: Callable[[Array], Array], tolerance: float
) -> Array:
    """Solve multiply(x) = target. Unlike SciPy's, it stops on the preconditioned residual, the fitted values' error."""
    solution, residual = np.zeros_like(target), target
    direction = precondition(residual)
    energy = residual @ direction
    goal = tolerance**2 * energy
    for _ in range(MAX_ITERATIONS):
        if energy <= goal:
            break
        image = multiply(direction)
        curvature = direction @ image
        if curvature <= 0:  # only rounding is left
            break
        solution, residual = solution + energy / curvature * direction, residual - energy / curvature * image
        step, previous = precondition(residual), energy
        energy = residual @ step
        direction = step + energy / previous * direction
    return solution
