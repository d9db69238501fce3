"""The linear terms of a model: each turns one input into features for the solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise
from typing import Protocol, Self, runtime_checkable

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import table_dtype
from curvelearn.functional.bases import orthonormal_basis
from curvelearn.functional.grid import Axis, Grid, matching_times
from curvelearn.models.penalised.evidence import VarianceCovariate, VarianceCovariates
from curvelearn.models.penalised.summaries import share_columns
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features, InputEncoder, NumberEncoder

CURVE_COLUMNS = 512  # shared by all the input curves


class Term(Protocol):
    """Features that each multiply a coefficient curve."""

    def columns(self, features: Features) -> Array:
        """(n, p)"""

    def covariates(self) -> VarianceCovariates:
        """What the prior variance of each of the p columns depends on."""


@runtime_checkable
class HasSlopes(Protocol):
    """A term with a few columns that hold a plain effect: of a number, of a category's levels, or of an index."""

    @property
    def slopes(self) -> Array:
        """Their positions among the term's columns."""


@runtime_checkable
class LocalTerm(Protocol):
    """Features that change along the response."""

    @property
    def orders(self) -> Array:
        """(A,) each feature's frequency, which is zero for the smoothest."""

    def varying(self, features: Features) -> Array:
        """(n, m, A)"""


def smooth_functions(grid: Grid, size: int) -> tuple[Array, Array]:
    """Up to `size` orthonormal splines (m, k) from smooth to rough, and their orders (k,), which act as frequencies."""
    per_axis = size if not grid.is_surface else max(int(1.2 * np.sqrt(size)) + 1, size // min(grid.shape))
    tables = [orthonormal_basis("bspline", per_axis, axis).on(axis) for axis in grid.axes]
    orders = reduce(np.hypot.outer, (np.arange(table.shape[1], dtype=float) for table in tables))
    kept = np.argsort(orders, axis=None, kind="stable")[:size]
    factors = [table[:, chosen] for table, chosen in zip(tables, np.unravel_index(kept, orders.shape), strict=True)]
    return reduce(lambda u, v: (u[:, None] * v).reshape(-1, len(kept)), factors), orders.ravel()[kept]


def smoothness(orders: Array) -> Array:
    """The covariate that makes rough functions less likely: minus the log of the frequency, level near zero."""
    return -np.log(np.hypot(1, orders / 3))


def size_covariate(*key: str) -> VarianceCovariate:
    """The covariate that lets one input's effect be larger or smaller than the others'."""
    return VarianceCovariate(("size", *key), 0.0, 1.5)


@dataclass(frozen=True, eq=False)
class ScalarTerm:
    """z β(t) for a number, or a curve for each level of a category."""

    name: str
    start: int
    stop: int

    @property
    def slopes(self) -> Array:
        return np.arange(self.stop - self.start)

    def columns(self, features: Features) -> Array:
        return features.scalars[:, self.start : self.stop]

    def covariates(self) -> VarianceCovariates:
        return {size_covariate(self.name): np.ones(self.stop - self.start)}


@dataclass(frozen=True, eq=False)
class InteractionTerm:
    """The products of two numbers or categories, each about its mean. So their own effects are those on average."""

    first: ScalarTerm
    second: ScalarTerm

    @classmethod
    def of(cls, encoder: InputEncoder, pair: tuple[str, str]) -> Self:
        """A number's flag for missing values is left out."""
        blocks = [(name, encoder.blocks[name], isinstance(encoder.scalars[name], NumberEncoder)) for name in pair]
        return cls(
            *(ScalarTerm(name, own.start, own.start + 1 if number else own.stop) for name, own, number in blocks)
        )

    @property
    def name(self) -> str:
        return f"{self.first.name}:{self.second.name}"

    @property
    def slopes(self) -> Array:
        return np.arange(len(self.first.slopes) * len(self.second.slopes))

    def columns(self, features: Features) -> Array:
        products = self.first.columns(features)[:, :, None] * self.second.columns(features)[:, None]
        return products.reshape(len(features), len(self.slopes))

    def covariates(self) -> VarianceCovariates:
        return {size_covariate(self.name, "interaction"): np.ones(len(self.slopes))}


@dataclass(frozen=True, eq=False)
class IntegralTerm:
    """∫ β(s, t) x(s) ds. The prior variance of β falls as a fitted power of the frequency in s."""

    name: str
    projection: Array  # (m, p): the basis in s times the quadrature weights
    orders: Array

    def columns(self, features: Features) -> Array:
        curves = features.curves[self.name]
        return curves @ self.projection.astype(curves.dtype, copy=False)

    def covariates(self) -> VarianceCovariates:
        ones = np.ones(len(self.orders))
        return {
            VarianceCovariate(("curves",), 0.0, 2.0): ones,
            size_covariate(self.name): ones,
            VarianceCovariate(("decay",), 1.0, 5.0): smoothness(self.orders),
            VarianceCovariate(("decay", self.name), 0.0, 1.0): smoothness(self.orders),
        }


def column_slices(terms: Sequence[Term | LocalTerm]) -> list[slice]:
    """Where each term's features lie among all of them."""
    widths = [len(t.orders if isinstance(t, LocalTerm) else next(iter(t.covariates().values()))) for t in terms]
    return [slice(*ends) for ends in pairwise([0, *accumulate(widths)])]


def scalar_terms(data: Dataset) -> list[Term]:
    return [ScalarTerm(name, block.start, block.stop) for name, block in data.encoder.blocks.items()]


def integral_terms(data: Dataset, names: list[str]) -> list[Term]:
    grids = {name: data.encoder.functions[name].support for name in names}
    size = int(np.clip(len(data) // 10, 32, 128))
    wanted = {name: min(grid.size, size * len(grid.axes)) for name, grid in grids.items()}
    terms: list[Term] = []
    for name, granted in share_columns(data, wanted, CURVE_COLUMNS).items():
        functions, orders = smooth_functions(grids[name], max(granted, 4))
        terms.append(IntegralTerm(name, functions * grids[name].weights[:, None], orders))
    return terms


def linear_terms(data: Dataset) -> list[Term]:
    """A linear term for every input."""
    return [*scalar_terms(data), *integral_terms(data, list(data.encoder.functions))]


@dataclass(frozen=True, eq=False)
class ConcurrentTerm:
    """β(t) x(t)."""

    name: str
    axis: Axis
    times: Array

    @classmethod
    def fit(cls, name: str, data: Dataset) -> Self:
        axis = data.encoder.functions[name].support.axis
        return cls(name, axis, matching_times(axis, data.response.support.axis))

    @property
    def orders(self) -> Array:
        return np.zeros(1)

    def varying(self, features: Features) -> Array:
        return self.axis.interpolate(features.curves[self.name], self.times, smooth=False)[..., None]


@dataclass(frozen=True, eq=False)
class HistoricalTerm:
    """∫ β(s, t) x(s) ds over t - window ≤ s ≤ t, as a difference of running sums."""

    name: str
    projection: Array  # as in IntegralTerm
    orders: Array
    starts: Array  # for each point of the response, the input's points in [start, stop) count
    stops: Array

    @classmethod
    def fit(cls, name: str, data: Dataset, window: float | None, size: int) -> Self:
        grid = data.encoder.functions[name].support
        axis = grid.axis
        times, rounding = matching_times(axis, data.response.support.axis), 1e-9 * axis.length
        starts = np.searchsorted(axis.points, times - (np.inf if window is None else window) - rounding)
        stops = np.searchsorted(axis.points, times + rounding)
        functions, orders = smooth_functions(grid, size)
        return cls(name, functions * axis.weights[:, None], orders, starts, stops)

    def varying(self, features: Features) -> Array:
        curves = features.curves[self.name]
        shape = (len(self.stops), len(self.orders))
        result: Array = np.empty((len(curves), *shape), table_dtype(len(curves), shape[0] * shape[1]))
        sums = np.zeros((len(curves), curves.shape[1] + 1))
        for position, function in enumerate(self.projection.T):
            np.cumsum(curves * function, axis=1, out=sums[:, 1:])
            result[..., position] = sums[:, self.stops] - sums[:, self.starts]
        return result
