"""The quadratic model: the linear one, plus products of the inputs' values."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.models.base import estimator
from curvelearn.models.penalised.evidence import VarianceCovariate, VarianceCovariates
from curvelearn.models.penalised.model import PenalisedModel
from curvelearn.models.penalised.splines import REACH
from curvelearn.models.penalised.summaries import Summaries
from curvelearn.models.penalised.terms import LocalTerm, Term, linear_terms, size_covariate
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, Features

MAX_FACTORS, MAX_PRODUCTS = 48, 400


@dataclass(frozen=True, eq=False)
class ProductTerm:
    """Products of pairs of summaries. Each factor is held within bounds, so that an outlier cannot explode."""

    summaries: Summaries
    first: Array
    second: Array
    bounds: Array  # (2, summaries)

    @classmethod
    def fit(cls, data: Dataset, interactions: bool) -> Self:
        summaries = Summaries.fit(data, MAX_FACTORS if interactions else MAX_PRODUCTS)
        table, owners = summaries(data.features), np.array(summaries.owners, dtype=object)
        first, second = np.triu_indices(len(owners))
        same = owners[first] == owners[second]
        is_category = np.array([isinstance(data.encoder.encoders[name], CategoryEncoder) for name in owners], bool)
        wanted = np.flatnonzero(np.where(same, ~is_category[first], interactions))
        sizes = summaries.relevance[first[wanted]] * summaries.relevance[second[wanted]]
        kept = wanted[np.argsort(-sizes, kind="stable")[:MAX_PRODUCTS]]
        low, high = table.min(axis=0), table.max(axis=0)
        return cls(summaries, first[kept], second[kept], np.array([low, high]) + np.outer([-REACH, REACH], high - low))

    def columns(self, features: Features) -> Array:
        factors = np.clip(self.summaries(features), *self.bounds)
        return factors[:, self.first] * factors[:, self.second]

    def covariates(self) -> VarianceCovariates:
        owners, log_relative_stds = np.array(self.summaries.owners, dtype=object), self.summaries.log_relative_stds
        first, second = owners[self.first], owners[self.second]
        covariates = {
            VarianceCovariate(("products",), -2.0, 3.0): np.ones(len(first)),
            VarianceCovariate(("interactions",), -1.0, 1.5): 1.0 * (first != second),
            VarianceCovariate(("decay", "products"), 0.0, 0.7): log_relative_stds[self.first]
            + log_relative_stds[self.second],
        }
        for name in dict.fromkeys(owners):
            covariates[size_covariate(name)] = 0.5 * (first == name) + 0.5 * (second == name)
            covariates[size_covariate(name, "products")] = 1.0 * (first == name) + (second == name)
        return covariates


@estimator
class QuadraticRegressor(PenalisedModel):
    """y(t) = α(t) + Σ ∫ β(s, t) x(s) ds + Σ ∫∫ β(q, s, t) x(q) x(s) dq ds, and squares of numbers.

    The double integral is expanded in each curve's leading principal components. With many inputs, only those
    that say most about the response get second-order terms.

    Parameters
    ----------
    interactions : bool
        Also multiply different inputs with each other, numbers and categories included.
    smoothing : float
        Multiplies the chosen penalties.
    outliers, time_ordered, random_state : as in `CurveModel`
    """

    always_validates = True  # REML would spend products on fitting single outlying rows
    interactions: bool = field(default=True, kw_only=False)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("interactions", self.interactions, (False, True))

    def _terms(self, data: Dataset) -> tuple[list[Term], list[LocalTerm]]:
        return [*linear_terms(data), ProductTerm.fit(data, bool(self.interactions))], []
