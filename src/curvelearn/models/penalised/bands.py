"""Confidence bands for coefficients, by a jackknife over whole curves or whole groups.

Penalties that suit prediction bias a coefficient by about its standard error, and flatten a weak one together
with its band. So the bands surround a second fit that hardly penalises scalars and undersmooths curves.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import Functions
from curvelearn.data.rows import row_blocks
from curvelearn.encoded.dataset import Dataset
from curvelearn.models.penalised.model import Regression
from curvelearn.models.penalised.solver import Solver
from curvelearn.models.penalised.terms import IntegralTerm, ScalarTerm
from curvelearn.storage import storable

MAX_PARTS, MAX_BLOCKS_IN_TIME = 40, 16
MAX_STORED = 2**24
UNDERSMOOTHING = 16.0
FREE, NEARLY_FREE = 1e8, 1e3  # prior signal-to-noise ratios of a scalar, and at least of a curve's smoothest part
ROTATIONS = 4_000


class CoefficientBand(NamedTuple):
    """A confidence band, and the lightly penalised estimate at its centre."""

    lower: Functions
    upper: Functions
    estimate: Functions


@storable
@dataclass(frozen=True, eq=False)
class Jackknife:
    """The lightly penalised coefficients, and their shift when each of G parts of the data is left out."""

    weights: Array  # (p, K)
    local: Array  # (A, L)
    weight_shifts: Array  # (G, p, K)
    local_shifts: Array  # (G, A, L)
    resolution: Array  # (p,); see Solver.resolution


def jackknife(regression: Regression) -> Jackknife | None:
    """None if the model has too many coefficients to keep their shifts."""
    design, prior, parts = regression.design, regression.prior, _parts(regression.data)
    if len(parts) * len(prior.columns) * len(prior.components) > MAX_STORED:
        return None
    variances = prior.columns * prior.components.max() * UNDERSMOOTHING
    sizes, start = (design.root**2).sum(axis=0), 0
    for term in regression.terms:
        if isinstance(term, ScalarTerm):
            own = slice(start, start + term.stop - term.start)
            variances[own] = FREE / design.row_weights.sum()
        elif isinstance(term, IntegralTerm):
            own = slice(start, start + len(term.orders))
            variances[own] *= max(1.0, NEARLY_FREE / (variances[own] @ sizes[own] or np.inf))
        start = own.stop
    light = prior._replace(
        columns=variances, components=np.ones_like(prior.components), local=prior.local * UNDERSMOOTHING
    )
    solver = Solver(design, light)
    solution, shifts = solver.jackknife(parts)
    weight_shifts, local_shifts = (np.array([shift[field] for shift in shifts], np.float32) for field in (1, 2))
    return Jackknife(solution.weights, solution.local, weight_shifts, local_shifts, solver.resolution())


def _parts(data: Dataset) -> list[Array]:
    """Nearly independent sets of rows: whole groups dealt at random, or blocks of time."""
    labels, groups = np.unique(data.groups, return_inverse=True)
    count = min(len(labels), MAX_BLOCKS_IN_TIME if data.time_ordered else MAX_PARTS)
    places = np.arange(len(labels)) if data.time_ordered else np.random.default_rng(0).permutation(len(labels))
    part_of = (places * count // len(labels))[groups]
    return [np.flatnonzero(part_of == part) for part in range(count)]


def half_width(shifts: Array, level: float, simultaneous: bool) -> Array:
    """(points,) half the band's width, from the (G, points) jackknife shifts of the estimate."""
    from scipy.special import stdtrit

    count = len(shifts)
    lengths = np.linalg.norm(shifts, axis=0)
    multiple = stdtrit(count - 1, (1 + level) / 2)
    if simultaneous and lengths.any():
        multiple = max(multiple, _largest_t(shifts[:, lengths > 0] / lengths[lengths > 0], level))
    return multiple * lengths * np.sqrt((count - 1) / count)


def _largest_t(directions: Array, level: float) -> float:
    """The quantile of the largest t statistic over the points.

    A t statistic is a function of the angle between the parts' errors and a fixed vector. For normal errors that
    vector may as well be random, which gives their joint law and allows for the noise in the standard errors.
    """
    count = len(directions)
    directions = directions[:, :: 1 + directions.shape[1] // 20_000]
    turns = np.random.default_rng(0).standard_normal((ROTATIONS, count))
    turns = (turns / np.linalg.norm(turns, axis=1, keepdims=True)).astype(np.float32)
    directions = directions.astype(np.float32)
    blocks = row_blocks(ROTATIONS, directions.shape[1])
    cosine = float(
        np.quantile(np.concatenate([np.abs(turns[rows] @ directions).max(axis=1) for rows in blocks]), level)
    )
    return cosine * np.sqrt((count - 1) / max(1 - cosine**2, 1e-7))
