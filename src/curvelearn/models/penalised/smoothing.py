"""Choosing the response's basis and every penalty from the data."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import ceil

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import table_dtype, tabulated
from curvelearn.functional.fpca import FPCA, principal_components
from curvelearn.models.penalised.evidence import CovariateTable, Evidence
from curvelearn.models.penalised.groups import clear_effects, with_clear_effects_freed, with_estimated_ratio
from curvelearn.models.penalised.solver import LOOSE, Design, Prior, Solver, local_part
from curvelearn.models.penalised.terms import Term, smooth_functions
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import group_splits

MAX_FUNCTIONS, ROUGH_FUNCTIONS = 128, 32
GAIN_PER_FUNCTION = 0.75  # in log likelihood; pure noise gains about 0.25
MAX_SEPARATE_LOCAL_TERMS = 8


class PriorSearch:
    """REML, then cross-validation of the overall strength wherever REML's assumptions do not hold, or on request.

    The basis is chosen within `functions`. `local` has the starting prior (A, L) of each term that varies along the
    response. A design comes back with the variance between its groups estimated.
    """

    def __init__(self, data: Dataset, functions: Array, terms: list[Term], local: list[Array], validate: bool) -> None:
        self.data, self.functions, self.terms, self.local, self.validate = data, functions, terms, local, validate
        self.covariates = CovariateTable.of([term.covariates() for term in terms])
        self.point = np.zeros(self.covariates.matrix.shape[1])
        self.prior: Prior | None = None

    def step(self, design: Design) -> tuple[Design, Prior]:
        """The REML prior. The working response and the variance between groups come from the step before, if any.

        The components are the response's principal axes. But counts, and zeros and ones, are so noisy that those
        follow the noise. For them the functions themselves are kept, and the rough ones are penalised more.
        """
        design, functions, covariates = with_estimated_ratio(design, self.prior), self.functions, self.covariates
        values, by_roughness = working_values(design, self.prior), self.data.rates is not None
        whole = Evidence(design, project(values, functions))
        size = _size_needed(whole.gains(whole.normalised(covariates.log_variances(self.point))))
        if by_roughness:
            basis = functions[:, : 2 * size]
        else:
            basis = functions[:, :size] @ np.linalg.eigh(whole.scatter[:size, :size])[1][:, ::-1]
        self.evidence = evidence = Evidence(design, project(values, basis))
        self.point = evidence.search(covariates, self.point)
        variances = evidence.normalised(covariates.log_variances(self.point))
        ratios = evidence.falling_ratios(variances) if by_roughness else evidence.ratios(variances)
        self.prior = Prior(basis, variances, ratios, np.vstack([np.empty((0, design.outer.shape[1])), *self.local]))
        return design, self.prior

    def finish(self, design: Design) -> tuple[Design, Prior]:
        """After a `step`: a second if the first rested on guesses, and then the validation."""
        assert self.prior is not None
        prior, data = self.prior, self.data
        if design.cell_weights is not None or design.has_local or design.random is not None:
            design, prior = self.step(design)
        clear = clear_effects(design, prior, self.evidence, self.terms) if data.rates is None else []
        if self.validate or not data.is_exchangeable or self.local:
            prior = _validated(data, design, prior, [len(shape) for shape in self.local])
        return with_clear_effects_freed(design, prior, clear)


def working_values(design: Design, prior: Prior | None) -> Array:
    """A complete (n, m) pseudo-response, whose regression on the columns approximates that of the observed points.

    It is the fit under `prior`, less its local terms, plus each group's curve and residuals scaled up to stand for
    the gaps.
    """
    if design.cell_weights is None and (prior is None or not design.has_local):
        return design.values
    solution = None if prior is None else Solver(design, prior).solve(tolerance=LOOSE)
    values: Array = np.empty(design.values.shape, table_dtype(*design.values.shape))
    for rows in design.runs():
        part, fitted, local = design[rows], np.zeros(()), np.zeros(())
        if prior is not None and solution is not None:
            fitted, local = part.fitted(solution, prior.basis), local_part(part.varying, part.outer, solution.local)
        fitted = fitted + part.group_part(part.values - fitted, part.weights)
        expected = part.row_weights[:, None] * np.maximum(design.time_weights, 0.5)
        values[rows] = fitted - local + part.weights / expected * (part.values - fitted)
    return values


def project(values: Array, basis: Array) -> Array:
    """values @ basis, with no copy of large values in double precision."""
    return tabulated(lambda rows: values[rows] @ basis, *values.shape)


def response_functions(fpca: FPCA, values: Callable[[], Array]) -> Array:
    """Orthonormal columns from smooth to rough. On a long grid the last are the main axes of what splines miss.

    Only then are the (n, m) `values` asked for.
    """
    m = fpca.support.size
    size = max(8, 2 * len(fpca.variances)) if fpca.sparse else MAX_FUNCTIONS - ROUGH_FUNCTIONS * (m > MAX_FUNCTIONS)
    functions = np.linalg.qr(smooth_functions(fpca.support, size)[0])[0]
    if fpca.sparse or functions.shape[1] == m:
        return functions
    table = values()
    sample = table[:: ceil(table.size / 2**22)].astype(float)
    rough = sample - sample @ functions @ functions.T
    if np.abs(rough).max() < 1e-5:
        return functions
    variances, axes = principal_components(rough, np.full(m, 1 / m), 1, ROUGH_FUNCTIONS)
    return np.linalg.qr(np.hstack([functions, axes[variances > 1e-9 * variances[0]].T]))[0]


def _size_needed(gains: Array) -> int:
    """The leading functions that pay for themselves, and a margin so that little is cut off."""
    paying = int(np.argmax(np.cumsum(gains - GAIN_PER_FUNCTION))) + 1
    return min(len(gains), paying + paying // 4 + 4)


def _validated(data: Dataset, design: Design, prior: Prior, local_widths: list[int]) -> Prior:
    """The prior with the strengths of θ's penalty and of each local term's that predict held-out curves best."""
    # A fixed seed keeps these models deterministic.
    splits = group_splits(data.groups, 5, data.time_ordered)
    splits = splits[-max(1, 20_000 * len(splits) // len(design)) :]
    independent = replace(design, random=None)  # a held-out group's own curve is unknown, and counts as error
    trials = [(Solver(design[split.train], prior), independent[split.test]) for split in splits]

    def strengths(point: tuple[float, ...] | Array) -> tuple[float, Array]:
        return float(np.exp(point[0])), np.repeat(np.exp(point[1:]), local_widths)[:, None]

    @cache
    def errors(point: tuple[float, ...]) -> Array:
        """The squared error of each held-out row."""
        found = []
        for solver, test in trials:
            solution = solver.solve(*strengths(point), tolerance=LOOSE)
            for part in test.blocks():
                found.append((part.weights * (part.values - part.fitted(solution, prior.basis)) ** 2).sum(axis=1))
        return np.concatenate(found)

    main, *each = np.eye(1 + len(local_widths))
    directions = [main]
    if each:
        directions = [1 - main, main, *(each if len(each) <= MAX_SEPARATE_LOCAL_TERMS else [])]
    point = np.zeros_like(main)
    for step in (2.0, 1.0):
        for direction in directions:
            point = _descend(lambda point: errors(point).sum(), point, step * direction)
    if design.random is not None:
        point = _within_one_standard_error(errors, point, data.groups[np.concatenate([split.test for split in splits])])
    strength, local_strength = strengths(point)
    return prior._replace(components=prior.components / strength, local=prior.local / local_strength)


def _within_one_standard_error(errors: Callable[[tuple[float, ...]], Array], best: Array, groups: Array) -> Array:
    """The one-standard-error rule: move θ's strength back towards REML's, since a few groups are a noisy test."""
    groups, point = np.unique(groups, return_inverse=True)[1], best
    while point[0]:
        nearer = np.array([point[0] - np.sign(point[0]), *point[1:]])
        losses = np.bincount(groups, errors(tuple(nearer)) - errors(tuple(best)))
        if losses.sum() > losses.std() * np.sqrt(len(losses)):
            break
        point = nearer
    return point


def _descend(error: Callable[[tuple[float, ...]], float], point: Array, step: Array) -> Array:
    """Walk along plus or minus `step` for as long as the error falls noticeably."""
    for signed in (step, -step):
        for _ in range(12):
            if not error(tuple(point + signed)) < error(tuple(point)) * (1 - 2e-5):
                break
            point = point + signed
    return point
