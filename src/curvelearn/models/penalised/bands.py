"""Confidence bands for coefficients, by a jackknife over whole curves or whole groups.

Penalties that suit prediction bias a coefficient by about its standard error, and flatten a weak one together
with its band. So the bands surround a second fit that hardly penalises scalars and undersmooths curves. With
groups it penalises their own curves less too, so that a group's level cannot pass for the effect of an input.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.rows import row_blocks
from curvelearn.models.penalised.groups import with_freer_groups
from curvelearn.models.penalised.regression import Regression
from curvelearn.models.penalised.smoothing import MAX_FUNCTIONS
from curvelearn.models.penalised.solver import LOOSE, Design, Prior, Solver
from curvelearn.models.penalised.terms import (
    ConcurrentTerm,
    IntegralTerm,
    InteractionTerm,
    ScalarTerm,
    column_slices,
    smooth_functions,
)
from curvelearn.preprocessing.dataset import Dataset

MAX_PARTS, MAX_BLOCKS_IN_TIME = 40, 16
MAX_STORED = 2**24
UNDERSMOOTHING = 16.0
FREE, NEARLY_FREE = 1e8, 1e3  # prior signal-to-noise ratios of a scalar, and at least of a curve's smoothest part
DETAIL_LEVEL = 0.05  # the chance that noise alone enlarges the basis
MIN_FUNCTIONS = 40  # with groups; 24 cut a weak, narrow peak to 85% of its height
POINTS_PER_FUNCTION = 20
FEWEST_EFFECTIVE_PARTS = 6  # with fewer, or under half of them, one odd part would multiply the width
ROTATIONS = 4_000


class CoefficientBand(NamedTuple):
    """A confidence band, and the lightly penalised estimate at its centre."""

    lower: FunctionalData
    upper: FunctionalData
    estimate: FunctionalData


@dataclass(frozen=True, eq=False)
class Jackknife:
    """The lightly penalised coefficients, and their shift when each of G parts of the data is left out."""

    weights: Array  # (p, K)
    local: Array  # (A, L)
    weight_shifts: Array  # (G, p, K)
    local_shifts: Array  # (G, A, L)
    resolution: Array  # (p,); see Solver.resolution
    basis: Array | None = None  # (m, K); None for the predictor's


def jackknife(regression: Regression) -> Jackknife | None:
    """None if the model has too many coefficients to keep their shifts."""
    parts, basis = independent_parts(regression.data), regression.prior.basis
    most_functions = MAX_STORED // (len(parts) * max(len(regression.prior.columns), 1))
    if basis.shape[1] > most_functions:
        return None
    design, light = _lightly_penalised(regression)
    fine = _fine_basis(regression)[:, :most_functions]
    # A basis that suits prediction may cut a peak off. It doubles for as long as the residuals show that it does.
    if design.random is not None:
        basis = fine[:, : max(basis.shape[1], MIN_FUNCTIONS)]
    while True:
        solver = Solver(design, light._replace(basis=basis, components=np.ones(basis.shape[1])))
        if basis.shape[1] >= fine.shape[1] or not _misses_detail(solver):
            break
        basis = fine[:, : 2 * basis.shape[1]]
    solution, shifts = solver.jackknife(parts)
    weight_shifts, local_shifts = (np.array([shift[field] for shift in shifts], np.float32) for field in (1, 2))
    return Jackknife(
        solution.weights, solution.local, weight_shifts, local_shifts, solver.resolution(), basis * regression.varies
    )


def _fine_basis(regression: Regression) -> Array:
    """All the functions that the fit chose from; for sparse curves, as many as their points can determine."""
    data = regression.data
    if data.counts is None or not data.response.fpca.sparse:
        return regression.functions
    size = np.clip(data.counts.sum() // POINTS_PER_FUNCTION, regression.functions.shape[1], MAX_FUNCTIONS)
    return np.linalg.qr(smooth_functions(data.response.support, int(size))[0])[0]


def _lightly_penalised(regression: Regression) -> tuple[Design, Prior]:
    """The design and prior of the fit at the centre of the bands."""
    design, prior = with_freer_groups(regression.design, regression.prior, UNDERSMOOTHING)
    variances = prior.columns * prior.components.max() * UNDERSMOOTHING
    for term, own in zip(regression.terms, column_slices(regression.terms), strict=True):
        if isinstance(term, ScalarTerm | InteractionTerm):
            variances[own] = FREE / design.row_weights.sum()
        elif isinstance(term, IntegralTerm):
            variances[own] *= max(1.0, NEARLY_FREE / (variances[own] @ design.sizes[own] or np.inf))
    local = prior.local * UNDERSMOOTHING
    if design.random is not None:
        for local_term, rows in zip(regression.local_terms, column_slices(regression.local_terms), strict=True):
            if isinstance(local_term, ConcurrentTerm):
                local[rows] = np.maximum(local[rows], NEARLY_FREE / (design.local_sizes[rows].sum() or np.inf))
    return design, prior._replace(columns=variances, local=local)


def _misses_detail(solver: Solver) -> bool:
    """Whether, at some point, a column is significantly correlated with the residuals outside the basis."""
    from scipy.special import ndtri

    design, basis = solver.design, solver.prior.basis
    solution, scores, variances = solver.solve(tolerance=LOOSE), 0.0, 0.0
    for part in design.blocks():
        residuals = part.weights * (part.values - part.fitted(solution, basis))
        rough, columns = residuals - residuals @ basis @ basis.T, part.columns - design.centre
        scores, variances = scores + columns.T @ rough, variances + columns.T**2 @ rough**2
    return bool(np.any(np.square(scores) > ndtri(DETAIL_LEVEL / 2 / max(np.size(scores), 1)) ** 2 * variances))


def independent_parts(data: Dataset, most: int = MAX_PARTS) -> list[Array]:
    """Nearly independent sets of rows: whole groups assigned at random, or blocks of time."""
    labels, groups = np.unique(data.groups, return_inverse=True)
    count = min(len(labels), MAX_BLOCKS_IN_TIME if data.time_ordered else most)
    places = np.arange(len(labels)) if data.time_ordered else np.random.default_rng(0).permutation(len(labels))
    part_of = (places * count // len(labels))[groups]
    return [np.flatnonzero(part_of == part) for part in range(count)]


def half_width(shifts: Array, level: float, simultaneous: bool) -> Array:
    """(points,) half the band's width, from the (G, points) jackknife shifts of the estimate."""
    from scipy.special import stdtr, stdtrit

    count = len(shifts)
    lengths = np.linalg.norm(shifts, axis=0)
    multiple = stdtrit(count - 1, (1 + level) / 2)
    if simultaneous and lengths.any():
        directions = shifts[:, lengths > 0] / lengths[lengths > 0]
        tail = float(stdtr(count - 1, -max(float(multiple), _largest_t(directions, level))))
        multiple = -stdtrit(_effective_parts(directions) - 1, tail)
    return multiple * lengths * np.sqrt((count - 1) / count)


def _effective_parts(directions: Array) -> float:
    """Satterthwaite's count of the parts, from the kurtosis of their shifts.

    Parts of unequal influence give a t statistic heavier tails, which is where the largest of many lies.
    """
    count = len(directions)
    if_normal = 3 * (count - 1) / (count * (count + 1))
    fewest = max(count / 2, min(count, FEWEST_EFFECTIVE_PARTS))
    return float(np.clip(count * if_normal / (directions**4).sum(axis=0).mean(), fewest, count))


def _largest_t(directions: Array, level: float) -> float:
    """The quantile of the largest t statistic over the points.

    A t statistic is a function of the angle between the parts' errors and a fixed vector. For normal errors that
    vector may as well be random, which gives their joint law and allows for the noise in the standard errors.
    """
    count = len(directions)
    directions = directions[:, :: 1 + directions.shape[1] // 20_000]
    vectors = np.random.default_rng(0).standard_normal((ROTATIONS, count))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    directions = directions.astype(np.float32)
    blocks = row_blocks(ROTATIONS, directions.shape[1])
    largest = np.concatenate([np.abs(vectors[rows] @ directions).max(axis=1) for rows in blocks])
    cosine = float(np.quantile(largest, level))
    return cosine * np.sqrt((count - 1) / max(1 - cosine**2, 1e-7))
