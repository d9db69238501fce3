"""Choosing the response's basis and every penalty from the data."""

from collections.abc import Callable
from functools import cache

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import tabulated
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.splits import make_folds
from curvelearn.functional.fpca import FPCA, principal_components
from curvelearn.models.penalised.evidence import Evidence, TraitTable
from curvelearn.models.penalised.solver import Design, Prior, Solver, local_part
from curvelearn.models.penalised.terms import smooth_functions

MAX_FUNCTIONS, ROUGH_FUNCTIONS = 128, 32
GAIN_PER_FUNCTION = 0.75  # in log likelihood; pure noise gains about 0.25
HEAVY_GAPS = 0.2
MAX_SEPARATE_LOCAL_TERMS = 8
LOOSE = 3e-3  # the solver's tolerance while choosing


def choose_prior(data: Dataset, design: Design, traits: TraitTable, local: list[Array], validate: bool) -> Prior:
    """REML, then cross-validation of the overall strength wherever REML's assumptions do not hold, or on request.

    `local` has the starting prior (A, L) of each term that varies along the response.
    """
    prior = _by_likelihood(data, design, traits, np.vstack([np.empty((0, design.outer.shape[1])), *local]))
    gappy = data.counts is not None and np.mean(data.counts == 0) > HEAVY_GAPS
    if validate or not data.is_exchangeable or gappy or local:
        return _validated(data, design, prior, [len(shape) for shape in local])
    return prior


def _by_likelihood(data: Dataset, design: Design, traits: TraitTable, local: Array) -> Prior:
    exact = design.cell_weights is None and not design.has_local
    values = working_values(design, None)
    functions = _response_functions(data.response.fpca, values)
    point, size = np.zeros(traits.matrix.shape[1]), 0
    for attempt in range(2):
        targets = project(values, functions)
        n_effective = effective_rows(targets, design.row_weights, data.groups)
        whole = Evidence(design, targets, n_effective)
        del targets  # for a million curves, a gigabyte may be at stake
        previous, size = size, _size_needed(whole.gains(whole.normalised(traits.offset + traits.matrix @ point)))
        if exact and size <= previous:
            break
        basis = functions[:, :size] @ np.linalg.eigh(whole.scatter[:size, :size])[1][:, ::-1]
        evidence = Evidence(design, project(values, basis), n_effective)
        point = evidence.search(traits, point)
        variances = evidence.normalised(traits.offset + traits.matrix @ point)
        prior = Prior(basis, variances, evidence.ratios(variances), local)
        if not exact and not attempt:
            values = working_values(design, prior)
    return prior


def working_values(design: Design, prior: Prior | None) -> Array:
    """A complete (n, m) response that says about θ what the observed points say.

    It is the fit under `prior`, less its local terms, plus residuals scaled up to stand for the gaps.
    """
    if design.cell_weights is None and (prior is None or not design.has_local):
        return design.values
    solution = None if prior is None else Solver(design, prior).solve(tolerance=LOOSE)

    def block(rows: slice) -> Array:
        part, fitted, local = design[rows], np.zeros(()), np.zeros(())
        if prior is not None and solution is not None:
            fitted, local = part.fitted(solution, prior.basis), local_part(part.varying, part.outer, solution.local)
        expected = part.row_weights[:, None] * np.maximum(design.time_weights, 0.5)
        return fitted - local + part.weights / expected * (part.values - fitted)

    return tabulated(block, *design.values.shape)


def project(values: Array, basis: Array) -> Array:
    return tabulated(lambda rows: values[rows] @ basis, *values.shape)


def _response_functions(fpca: FPCA, values: Array) -> Array:
    """Orthonormal columns from smooth to rough. On a long grid the last are the main axes of what splines miss."""
    m = fpca.support.size
    size = max(8, 2 * len(fpca.variances)) if fpca.sparse else MAX_FUNCTIONS - ROUGH_FUNCTIONS * (m > MAX_FUNCTIONS)
    functions = np.linalg.qr(smooth_functions(fpca.support, size)[0])[0]
    if fpca.sparse or functions.shape[1] == m:
        return functions
    sample = values[:: -(-values.size // 2**22)].astype(float)
    rough = sample - sample @ functions @ functions.T
    if np.abs(rough).max() < 1e-5:
        return functions
    variances, axes = principal_components(rough, np.full(m, 1 / m), 1, ROUGH_FUNCTIONS)
    return np.linalg.qr(np.hstack([functions, axes[variances > 1e-9 * variances[0]].T]))[0]


def _size_needed(gains: Array) -> int:
    """The leading functions that pay for themselves, and a margin so that little is cut off."""
    paying = int(np.argmax(np.cumsum(gains - GAIN_PER_FUNCTION))) + 1
    return min(len(gains), paying + paying // 4 + 4)


def effective_rows(targets: Array, weights: Array, groups: Array) -> float:
    """The number of rows over the design effect of their groups."""
    labels, codes = np.unique(groups, return_inverse=True)
    if len(labels) in (1, len(groups)):
        return len(groups)
    between = total = 0.0
    for column in targets.T:
        weighted = weights * (column - weights @ column / weights.sum())
        between, total = between + np.square(np.bincount(codes, weighted)).sum(), total + weighted @ weighted
    effect = between / (total or 1.0)
    return float(np.clip(len(groups) / max(effect, 1.0), min(len(groups), 10), None))


def _validated(data: Dataset, design: Design, prior: Prior, local_widths: list[int]) -> Prior:
    """The prior with the strengths of θ's penalty and of each local term's that predict held-out curves best."""
    # A fixed seed keeps these models deterministic.
    folds = make_folds(data.groups, 5, data.time_ordered, np.random.default_rng(0))
    folds = folds[-max(1, 20_000 * len(folds) // len(design)) :]
    trials = [(Solver(design[fold.train], prior), design[fold.test]) for fold in folds]

    def strengths(point: tuple[float, ...] | Array) -> tuple[float, Array]:
        return float(np.exp(point[0])), np.repeat(np.exp(point[1:]), local_widths)[:, None]

    @cache
    def error(point: tuple[float, ...]) -> float:
        total = 0.0
        for solver, test in trials:
            solution = solver.solve(*strengths(point), tolerance=LOOSE)
            for part in test.blocks():
                total += (part.weights * (part.values - part.fitted(solution, prior.basis)) ** 2).sum()
        return total

    main, *each = np.eye(1 + len(local_widths))
    directions = [main]
    if each:
        directions = [1 - main, main, *(each if len(each) <= MAX_SEPARATE_LOCAL_TERMS else [])]
    point = np.zeros_like(main)
    for step in (2.0, 1.0):
        for direction in directions:
            point = _descend(error, point, step * direction)
    strength, local_strength = strengths(point)
    return prior._replace(components=prior.components / strength, local=prior.local / local_strength)


def _descend(error: Callable[[tuple[float, ...]], float], point: Array, step: Array) -> Array:
    """Walk along plus or minus `step` for as long as the error falls noticeably."""
    for signed in (step, -step):
        for _ in range(12):
            if not error(tuple(point + signed)) < error(tuple(point)) * (1 - 2e-5):
                break
            point = point + signed
    return point
