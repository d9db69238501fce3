"""From terms to a fitted predictor."""

from dataclasses import dataclass

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import tabulated
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.smoothing import PriorSearch, response_functions, working_values
from curvelearn.models.penalised.solver import Design, Prior, Solution, Solver, local_part
from curvelearn.models.penalised.terms import LocalTerm, Term, column_slices, smooth_functions
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

TYPICAL_COLUMNS = 512  # only to size the blocks of rows
LOCAL_COEFFICIENTS = 1_000  # shared by all the terms that vary along the response
FINE_LOCAL_COEFFICIENTS = 64  # shared by a few concurrent terms, so that they can hold a narrow peak
MOST_ABSORBED = 0.75  # of the degrees of freedom; the rest must still give a variance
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
        self.functions = response_functions(data.response.fpca, lambda: working_values(design, None))
        self.smoothing = smoothing
        self._choose(design, PriorSearch(data, self.functions, terms, shapes, validate))

    def _choose(self, design: Design, search: PriorSearch) -> None:
        """Set the `design` and its `prior`."""
        self.design, prior = search.finish(search.step(design)[0])
        self.prior = self._smoothed(prior)

    def _smoothed(self, prior: Prior) -> Prior:
        return prior._replace(components=prior.components / self.smoothing, local=prior.local / self.smoothing)

    def absorbed(self) -> tuple[float, float]:
        """The share of the rows' degrees of freedom that the fit takes, and the share of the groups'."""
        design = self.design
        assert design.random is not None
        freedom = Solver(design, self.prior).resolution()
        between = freedom @ (design.between_squares(design.columns) / (design.sizes + 1e-300))
        shares = (1 + freedom.sum()) / len(design), (1 + between) / design.random.n_groups
        return tuple(np.minimum(shares, MOST_ABSORBED).tolist())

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
