"""The penalised regression of a response that is not Gaussian, by iteratively reweighted least squares.

Each round fits the working response under the weights of the round before. The first and the third choose the
penalties, as REML would for that working model (penalised quasi-likelihood). With subjects, the working response is
taken about each one's own curve, so coefficients are those for a given subject, as in a mixed model.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.grid import Grid
from curvelearn.models.mixed.design import SubjectDesign
from curvelearn.models.mixed.effects import Rows, SubjectEffects, stepped
from curvelearn.models.penalised.groups import with_freer_groups
from curvelearn.models.penalised.regression import Regression, TermsPredictor
from curvelearn.models.penalised.smoothing import PriorSearch
from curvelearn.models.penalised.solver import LOOSE, Design, Solution, Solver
from curvelearn.models.penalised.terms import smooth_functions

CHOOSING_ROUND, MAX_ROUNDS = 2, 12
# The regression pools a subject's rows only at each point, so it weighs subjects too much by their information, which
# goes with their effects. Without this factor on their variance a logistic slope came out 9% below glmer's.
FREER_SUBJECTS = 2.0
SETTLED = 0.01  # the root mean square change on the link scale
INTERCEPT_FUNCTIONS = 64
LOG_STRENGTHS = np.arange(-15.0, 25.0, 0.5)


class ReweightedRegression(Regression):
    """A `Regression` of data that have `rates`. Its `design` is the working model of the last round.

    family : with its dispersion, if it has one
    effects : the subjects' curves, if it was given their design
    """

    def __init__(self, subjects: SubjectDesign | None, *settings: Any) -> None:
        self.subjects = subjects
        self.effects: SubjectEffects | None = None
        super().__init__(*settings)

    def _choose(self, design: Design, search: PriorSearch) -> None:
        data, fpca = self.data, self.data.response.fpca
        assert data.rates is not None
        rates, self.varies, self.offset = data.rates, np.ones_like(self.varies), np.zeros(len(fpca.mean))
        eta, unit = rates.start(rates.family.mean(fpca.mean)), None
        variance: Array | float = 0.0
        for number in range(MAX_ROUNDS):
            working, weights = rates.working(eta, variance)
            unit = unit or weights.mean()
            values, cells = (working - fpca.mean) / fpca.std - self.offset, weights / unit
            design = replace(design, values=values, cell_weights=cells, row_weights=cells.mean(axis=1))
            if number in (0, CHOOSING_ROUND):
                design, prior = search.finish(design) if number else search.step(design)
                if self.subjects:
                    design, prior = with_freer_groups(design, prior, FREER_SUBJECTS)
                self.prior = self._smoothed(prior)
            solution = Solver(design, self.prior).solve(tolerance=LOOSE)
            effects = design.fitted(solution, self.prior.basis) - self._at_centre(design, solution)
            offset = self._smooth_offset(design, effects)
            fitted = fpca.mean + fpca.std * (offset + effects)
            self.design, self.offset = replace(design, values=values + self.offset - offset), offset
            shifts, variance = self._subject_step(working - fitted, weights)
            previous, eta = eta, stepped(eta, fitted + shifts)
            rates = rates.with_dispersion(rates.family.posterior_mean(eta, variance))
            if number >= CHOOSING_ROUND and np.average((eta - previous) ** 2, weights=cells) < SETTLED**2:
                break
        self.family = family = rates.family
        if self.effects:
            averaged = self.effects.population_variance
            if family.link_name == "log":  # Duan's smearing estimate needs no normal effects, and cannot run away
                means = family.posterior_mean(fitted + shifts, variance), family.mean(fitted)
                with_effects, without = ((data.weights[:, None] * rates.sizes * own).sum(axis=0) for own in means)
                averaged = 2 * np.log(with_effects / without)
            self.effects = replace(self.effects, averaged=averaged)

    def _subject_step(self, residuals: Array, weights: Array) -> tuple[Array | float, Array | float]:
        """Estimate the subjects' effects afresh, and give them as `SubjectEffects.predict` does."""
        if not (design := self.subjects):
            return 0.0, 0.0
        rows = Rows(self.data.labels, design(self.data.features))
        effects = self.effects or SubjectEffects.empty(design, rows, self.data.response.fpca, residuals, weights)
        self.effects = effects.forgetting().with_residuals(rows, residuals, weights, self.absorbed())
        return self.effects.predict(rows)

    def _at_centre(self, design: Design, solution: Solution) -> Array:
        return (solution.intercept + design.centre @ solution.weights) @ self.prior.basis.T

    def _smooth_offset(self, design: Design, effects: Array) -> Array:
        """The curve of the average row, given the `effects` of the inputs about it."""
        residuals, weights = design.values - effects, design.weights
        totals = design.weighted(np.ones(residuals.shape), weights).sum(axis=0)
        mean = design.weighted(residuals, weights).sum(axis=0) / np.where(totals > 0, totals, np.inf)
        noise = np.sum((residuals - mean) * design.weighted(residuals - mean, weights)) / np.count_nonzero(weights)
        start = self.data.response.fpca.mean / self.data.response.fpca.std
        precision = weights.sum(axis=0) / (noise + 1e-12)
        return smoothed(start + self.offset + mean, precision, self.data.response.support) - start

    def predictor(self, rows: Array | None = None) -> TermsPredictor:
        design = self.design if rows is None else self.design[rows]
        solution, basis = Solver(design, self.prior).solve(tolerance=LOOSE / 10), self.prior.basis
        offset = self._smooth_offset(design, design.fitted(solution, basis) - self._at_centre(design, solution))
        intercept = offset - design.centre @ solution.weights @ basis.T
        return TermsPredictor(
            self.terms, self.local_terms, intercept, solution.weights, basis, solution.local, design.outer
        )


def smoothed(curve: Array, precision: Array, grid: Grid) -> Array:
    """A penalised spline through values of known precision, whose strength maximises the marginal likelihood.

    What splines cannot hold is shrunk by the share of it that is noise.
    """
    level = np.average(curve, weights=precision)
    functions, orders = smooth_functions(grid, INTERCEPT_FUNCTIONS)
    functions = functions / np.hypot(1, orders / 2) ** 2
    roots = np.sqrt(precision)
    left, spectrum, right = np.linalg.svd(roots[:, None] * functions, full_matrices=False)
    rotated = left.T @ (whitened := roots * (curve - level))
    signals = np.outer(np.exp(LOG_STRENGTHS), (spectrum / spectrum[0]) ** 2)
    best = signals[np.argmin((np.log1p(signals) + rotated**2 / (1 + signals)).sum(axis=1))]
    smooth = functions @ right.T @ (best / (1 + best) * rotated / (spectrum + 1e-12 * spectrum[0]))
    rough = whitened - left @ rotated
    kept = max(0.0, 1 - (np.count_nonzero(precision) - len(rotated)) / (rough @ rough + 1e-300))
    return level + smooth + min(kept, 1.0) * rough / np.where(roots > 0, roots, np.inf)
