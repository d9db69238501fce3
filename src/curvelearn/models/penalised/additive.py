"""The continuously additive model, with smooth effects of numbers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import row_blocks
from curvelearn.models.base import estimator
from curvelearn.models.penalised.evidence import VarianceCovariate, VarianceCovariates
from curvelearn.models.penalised.model import PenalisedModel, TermsLike, check_terms, curves_with
from curvelearn.models.penalised.splines import ValueSplines
from curvelearn.models.penalised.summaries import share_columns
from curvelearn.models.penalised.terms import (
    ConcurrentTerm,
    LocalTerm,
    Term,
    integral_terms,
    scalar_terms,
    size_covariate,
    smooth_functions,
    smoothness,
)
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features, NumberEncoder

NONLINEAR_COLUMNS = 320  # shared by the curves; the numbers share as many again
NONLINEAR_COLUMNS_PER_CURVE = 128
NONLINEAR = VarianceCovariate(("nonlinear",), -1.0, 2.0)
VALUE_DECAY = VarianceCovariate(("decay", "in value"), 4.0, 1.5)


@dataclass(frozen=True, eq=False)
class NonlinearNumberTerm:
    """The part of f(z, t) that is not linear in the number z."""

    name: str
    column: int
    splines: ValueSplines

    def columns(self, features: Features) -> Array:
        return self.splines(features.scalars[:, self.column])

    def covariates(self) -> VarianceCovariates:
        return _nonlinear_covariates(self.name, np.arange(self.splines.size))


@dataclass(frozen=True, eq=False)
class NonlinearCurveTerm:
    """The part of ∫ f(x(s), s, t) ds that is not linear in x."""

    name: str
    level: Array  # the input's mean, which encoding took away
    splines: ValueSplines
    projection: Array  # (m, A): the basis in s times the quadrature weights
    orders: Array

    @classmethod
    def fit(cls, name: str, data: Dataset, most: int) -> Self:
        grid = data.encoder.functions[name].support
        n_values = int(np.clip(np.sqrt(most / 2), 2, 8))
        level, splines = _value_splines(name, data, n_values)
        functions, orders = smooth_functions(grid, int(np.clip(most // n_values, 1, 16)))
        return cls(name, level, splines, functions * grid.weights[:, None], orders)

    def columns(self, features: Features) -> Array:
        curves = features.curves[self.name]
        columns = np.empty((len(curves), len(self.orders), self.splines.size))
        for rows in row_blocks(len(curves), 16 * self.splines.size * curves.shape[1]):
            columns[rows] = self.projection.T @ self.splines(curves[rows] + self.level)
        return columns.reshape(len(curves), len(self.orders) * self.splines.size)

    def covariates(self) -> VarianceCovariates:
        in_time, in_value = (part.ravel() for part in np.meshgrid(self.orders, range(self.splines.size), indexing="ij"))
        return _nonlinear_covariates(self.name, in_value) | {
            VarianceCovariate(("curves",), 0.0, 2.0): np.ones(len(in_time)),
            VarianceCovariate(("decay", "nonlinear"), 2.0, 1.5): smoothness(in_time),
            VarianceCovariate(("decay", self.name), 0.0, 1.0): smoothness(in_time),
        }


@dataclass(frozen=True, eq=False)
class NonlinearConcurrentTerm:
    """The part of f(x(t), t) that is not linear in x."""

    linear: ConcurrentTerm
    level: Array  # the input's mean at the response's points
    splines: ValueSplines
    centre: Array  # (m, A) the features' means, which the intercept could not follow

    @classmethod
    def fit(cls, linear: ConcurrentTerm, data: Dataset) -> Self:
        level, splines = _value_splines(linear.name, data, 5)
        level = linear.axis.interpolate(level, linear.times, smooth=False)
        sample = data.features[:: 1 + data.values.size // 2**19]
        return cls(linear, level, splines, cls(linear, level, splines, np.zeros(1)).varying(sample).mean(axis=0))

    @property
    def orders(self) -> Array:
        return np.arange(self.splines.size, dtype=float)

    def varying(self, features: Features) -> Array:
        return self.splines(self.linear.varying(features)[..., 0] + self.level) - self.centre


def _value_splines(name: str, data: Dataset, size: int) -> tuple[Array, ValueSplines]:
    """An input curve's standardised mean, and `size` nonlinear functions of its values."""
    fpca, curves = data.encoder.functions[name], data.features.curves[name]
    level = fpca.mean_shape
    values = np.vstack([curves.min(axis=0), curves.max(axis=0), curves[:: 1 + curves.size // 2**17]]) + level
    return level, ValueSplines.fit(values, size + 2).without_lines()


def _nonlinear_covariates(name: str, orders: Array) -> VarianceCovariates:
    ones = np.ones(len(orders))
    return {
        NONLINEAR: ones,
        size_covariate(name): ones,
        size_covariate(name, "nonlinear"): ones,
        VALUE_DECAY: -np.log1p(orders / 1.5),
        VarianceCovariate(("decay", "in value", name), 0.0, 1.0): -np.log1p(orders / 1.5),
    }


@estimator
class AdditiveRegressor(PenalisedModel):
    """y(t) = α(t) + Σ f(z, t) + Σ ∫ f(x(s), s, t) ds, with smooth unknown functions f of numbers z and curves x.

    Each f is a linear part plus a nonlinear part with its own penalty, so the model becomes `LinearRegressor` where the
    data show no bend. Beyond the training range the nonlinear part continues straight for a quarter of that range,
    and then stays level.

    Parameters
    ----------
    terms : str, list of str, or dict of those by input
        How a curve enters: "integral" as above, "concurrent" as f(x(t), t), or both in a list.
    smoothing : float
        Multiplies the chosen penalties.
    outliers, time_ordered, random_state : as in `CurveModel`
    """

    terms: TermsLike = field(default="integral", kw_only=False)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_terms(self.terms, ("integral", "concurrent"), inputs, y)

    def _terms(self, data: Dataset) -> tuple[list[Term], list[LocalTerm]]:
        integral, concurrent = (curves_with(self.terms, kind, data) for kind in ("integral", "concurrent"))
        varying = {name for name, curves in data.features.curves.items() if np.ptp(curves, axis=0).max() > 1e-6}
        wanted = {name: NONLINEAR_COLUMNS_PER_CURVE for name in integral if name in varying}
        nonlinear = [
            NonlinearCurveTerm.fit(name, data, most)
            for name, most in share_columns(data, wanted, NONLINEAR_COLUMNS).items()
        ]
        terms = [*scalar_terms(data), *_nonlinear_numbers(data), *integral_terms(data, integral), *nonlinear]
        linear = [ConcurrentTerm.fit(name, data) for name in concurrent]
        local: list[LocalTerm] = [
            *linear,
            *(NonlinearConcurrentTerm.fit(t, data) for t in linear if t.name in varying),
        ]
        return terms, local


def _nonlinear_numbers(data: Dataset) -> list[Term]:
    numbers = [name for name, encoder in data.encoder.scalars.items() if isinstance(encoder, NumberEncoder)]
    wanted = dict.fromkeys(numbers, int(np.clip(len(data) // 30, 6, 18)))
    terms: list[Term] = []
    for name, most in share_columns(data, wanted, NONLINEAR_COLUMNS).items():
        column = data.encoder.blocks[name].start
        values = data.features.scalars[:, column]
        if (size := min(most + 2, len(np.unique(values)))) > 2:
            terms.append(NonlinearNumberTerm(name, column, ValueSplines.fit(values, size).without_lines()))
    return terms
