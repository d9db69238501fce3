"""From terms to a fitted predictor: the base of the models that share the penalised solver."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_number
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import tabulated
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.smoothing import choose_prior, response_functions
from curvelearn.models.penalised.solver import Design, Solution, Solver, local_part
from curvelearn.models.penalised.terms import LocalTerm, Term, local_slices, smooth_functions
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

# The `group_share` in a blend. It predicts new groups, whose inputs also predict their random curves, so the
# full share cost it 3% or more.
MEMBER_GROUP_SHARE = 0.04
TYPICAL_COLUMNS = 512  # only to size the blocks of rows
LOCAL_COEFFICIENTS = 1_000  # shared by all the terms that vary along the response
FINE_LOCAL_COEFFICIENTS = 64  # shared by a few concurrent terms, so that they can hold a narrow peak
LOCAL_RATIO = 1e3  # the signal-to-noise ratio at which the search for such a term's penalty starts


@dataclass(frozen=True, eq=False)
class TermsPredictor:
    """intercept + columns @ weights @ basis' + the local terms, whose coefficients are in the basis `outer`."""

    terms: list[Term]
    local_terms: list[LocalTerm]
    intercept: Array
    weights: Array
    basis: Array
    local: Array
    outer: Array

    def predict(self, features: Features) -> Array:
        curves = self.intercept + _columns(self.terms, features) @ self.weights @ self.basis.T
        if self.local_terms:
            curves += local_part(_varying(self.local_terms, features, len(self.outer)), self.outer, self.local)
        return curves


def _columns(terms: list[Term], features: Features) -> Array:
    return np.hstack([np.empty((len(features), 0)), *(term.columns(features) for term in terms)])


def _varying(terms: list[LocalTerm], features: Features, size: int) -> Array:
    return np.concatenate([np.empty((len(features), size, 0), np.float32), *(t.varying(features) for t in terms)], 2)


class Regression:
    """Terms laid out on the training data, with their penalties chosen and then multiplied by `smoothing`.

    `group_share` is the share of the variance between groups that is allowed for. With one, effects are those within
    a group. With zero, differences between groups count as much, as they do in ordinary least squares.
    """

    def __init__(
        self,
        data: Dataset,
        terms: list[Term],
        local_terms: list[LocalTerm],
        smoothing: float = 1.0,
        validate: bool = False,
        group_share: float = 1.0,
    ) -> None:
        self.data, self.terms, self.local_terms = data, terms, local_terms
        grid = data.response.support
        varying = _varying(local_terms, data.features, grid.size)
        outer, shapes = np.empty((grid.size, 0)), []
        if local_terms:
            width = varying.shape[2]
            size = np.clip(LOCAL_COEFFICIENTS // width, 4, max(16, FINE_LOCAL_COEFFICIENTS // width))
            outer, orders = smooth_functions(grid, int(size))
            firsts = [rows.start for rows in local_slices(local_terms)]
            sizes = np.square(varying[:, :, firsts]).sum(axis=(0, 1), dtype=float)
            shapes = [
                np.outer(_falling(term.orders), _falling(orders)) * LOCAL_RATIO / max(size, 1e-6)
                for term, size in zip(local_terms, sizes, strict=True)
            ]
        cells = None if data.counts is None else data.cell_weights
        row_weights = data.weights if cells is None else cells.mean(axis=1)
        columns = tabulated(lambda rows: _columns(terms, data.features[rows]), len(data), TYPICAL_COLUMNS)
        random = RandomIntercept.of(data.groups, data.weights, group_share) if data.has_groups else None
        design = Design(columns, varying, outer, data.values, row_weights, cells, random)
        self.varies = data.varies[:, None]  # or splines would carry an effect to points where the response is constant
        self.functions = response_functions(data.response.fpca, design)
        self.design, prior = choose_prior(data, design, self.functions, terms, shapes, validate)
        self.prior = prior._replace(components=prior.components / smoothing, local=prior.local / smoothing)

    def predictor(self, rows: Array | None = None) -> TermsPredictor:
        """The fit to all the rows, or to some of them under the same penalties."""
        design, basis = self.design if rows is None else self.design[rows], self.prior.basis
        solution = Solver(design, self.prior).solve()
        intercept = basis @ solution.intercept
        if basis.shape[1] < len(basis) and not self.data.response.fpca.sparse:
            intercept += self._rough_intercept(design, solution)
        intercept, basis, outer = intercept * self.varies[:, 0], basis * self.varies, design.outer * self.varies
        return TermsPredictor(self.terms, self.local_terms, intercept, solution.weights, basis, solution.local, outer)

    def _rough_intercept(self, design: Design, solution: Solution) -> Array:
        """The part of the mean that the basis cannot hold, shrunk by the share of it that is noise (James-Stein).

        The response is centred on its pointwise mean, so the result is a correction to that.
        """
        basis, fpca = self.prior.basis, self.data.response.fpca

        def rough(curves: Array) -> Array:
            return curves - curves @ basis @ basis.T

        sums, squares, totals = np.zeros((3, len(basis)))
        for part in design.blocks():
            residuals = part.weights * (part.values - part.fitted(solution, basis))
            sums += residuals.sum(axis=0)
            squares += np.square(rough(residuals)).sum(axis=0)
            totals += part.weights.sum(axis=0)
        totals[totals == 0] = np.inf
        correction = rough(sums / totals)
        detail = rough(fpca.mean / fpca.std) + correction
        return correction - min(1.0, (squares / totals**2).sum() / (detail @ detail or 1.0)) * detail


def _falling(orders: Array) -> Array:
    """Prior variances that fall with the cube of the frequency."""
    return np.hypot(1, orders / 2) ** -3.0


@estimator
class PenalisedModel(CurveModel):
    """A model that is a sum of terms. A subclass says which."""

    always_validates: ClassVar[bool] = False
    smoothing: float = 1.0

    def _terms(self, data: Dataset) -> tuple[list[Term], list[LocalTerm]]:
        raise NotImplementedError

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_number("smoothing", self.smoothing, 1e-12, 1e12)

    def _regression(self, data: Dataset, group_share: float = 1.0) -> Regression:
        return Regression(data, *self._terms(data), self.smoothing, self.always_validates, group_share)

    def _fit(self, data: Dataset) -> TermsPredictor:
        return self._regression(data).predictor()

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        regression = self._regression(data, MEMBER_GROUP_SHARE)
        return Trained(regression.predictor(), [regression.predictor(split.train) for split in splits])
