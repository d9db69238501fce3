"""From terms to a fitted predictor: the base of the models that share the penalised solver."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_number, listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import tabulated
from curvelearn.data.sample import Sample
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.smoothing import choose_prior, response_functions
from curvelearn.models.penalised.solver import Design, Solution, Solver, local_part
from curvelearn.models.penalised.terms import LocalTerm, Term, column_slices, smooth_functions
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

TermsLike: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]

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
            firsts = [rows.start for rows in column_slices(local_terms)]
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


def setting_for(setting: object, name: str, default: object = None) -> Any:
    """One input's value of a setting that is either common to all or a dict by input."""
    return setting.get(name, default) if isinstance(setting, Mapping) else setting


def kinds_for(terms: TermsLike, name: str) -> list[Any]:
    """The kinds of term that the `terms` setting gives one input."""
    kinds = setting_for(terms, name, "integral")
    return list(kinds) if isinstance(kinds, list | tuple) else [kinds]


def curves_with(terms: TermsLike, kind: str, data: Dataset) -> list[str]:
    """The input curves that have one kind of term."""
    return [name for name in data.encoder.functions if kind in kinds_for(terms, name)]


def check_names(what: str, setting: object, inputs: Inputs) -> None:
    """Refuse a setting by input that names anything but input curves."""
    curves = [name for name, column in inputs.columns.items() if isinstance(column, Sample)]
    if isinstance(setting, Mapping) and (unknown := [name for name in setting if name not in curves]):
        known = f"The input curves are {listing(curves, 20)}." if curves else "X has no curves."
        raise ValueError(f"{what} names {listing(unknown)}, which is not an input curve. {known}")


def check_terms(terms: TermsLike, allowed: Iterable[str], inputs: Inputs, y: FunctionalData) -> None:
    check_names("terms", terms, inputs)
    for name, column in inputs.columns.items():
        kinds = kinds_for(terms, name)
        for kind in kinds or [None]:  # an empty list is refused too
            check_choice("Each of terms", kind, allowed)
        if {"integral", "historical"} <= set(kinds):
            raise ValueError(
                f"terms gives {name!r} an integral term, which already holds its historical one. Drop one."
            )
        on_surfaces = isinstance(column, Sample) and not (isinstance(column, Curves) and isinstance(y, Curves))
        if on_surfaces and set(kinds) != {"integral"}:
            raise ValueError(f"Concurrent and historical terms need curves, not Surfaces. Give {name!r} 'integral'.")
