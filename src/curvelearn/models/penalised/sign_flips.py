"""A test of some columns of a regression at every point of the response, by flipping the signs of whole groups.

At each point the model is fitted without the tested columns, and each group gives a score: the product of its residuals
with those columns. If they have no effect, a group's curve of scores is as likely as its negative, whatever the
correlation along the curve or between the group's rows. So random signs give the joint null distribution.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.functional.grid import Grid
from curvelearn.models.penalised.random_intercept import RandomIntercept

FEWEST_FLIPPED = 8  # groups; fewer have too few patterns of signs, and get normal multipliers (a rotation test)
MANY_PARTS = 24  # more than those; with so many, a part of little leverage counts for little in the variance
LEVERAGE_POINTS = 8  # at which the share of a flipped score that the other columns absorb is worked out
# As shares of the domain: how far a variance is borrowed, from nearby or from afar; and the widths that bound a detail.
NEARBY, AFAR, DETAIL = 0.03, 0.3, (0.015, 0.06)


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That the `tested` columns add nothing to the `others`. Both are (n, 1, k), or (n, m, k) if they vary with time.

    values, weights : (n, m) the response; (n, 1) or (n, m)
    parts : (n,) numbers for the independent sets of rows, each of which has whole groups
    """

    tested: Array
    others: Array
    values: Array
    weights: Array
    random: RandomIntercept | None
    parts: Array

    def whitened(self, table: Array, weights: Array) -> Array:
        """(n, k) rows, transformed to be independent and of one variance under the working model."""
        if self.random is None:
            return np.sqrt(weights)[:, None] * table
        totals = self.random.sums(weights[:, None])
        means = self.random.sums(weights[:, None] * table) / np.where(totals > 0, totals, 1)
        shifts = (1 - np.sqrt(self.random.mean_share(totals))) * means
        return np.sqrt(weights)[:, None] * (table - shifts[self.random.groups])


class Scores(NamedTuple):
    """by_part : (G, q, m) the scores of the tested columns, once those are orthonormal and free of the others
    grams : (G, q, q) each part's products of those columns with each other
    overlaps : (G, q, k) each part's products of those columns with the others, side by side for a few points
    estimates : (q, m) their least squares coefficients; NaN where the data do not determine them
    spare : how many parts' scores are free to vary once the effect is fitted
    """

    by_part: Array
    grams: Array
    overlaps: Array
    estimates: Array
    spare: float


def scores_of(hypothesis: Hypothesis) -> Scores:
    (n, m), width = hypothesis.values.shape, hypothesis.tested.shape[2]
    parts = RandomIntercept.of(hypothesis.parts, np.ones(n))
    by_part, estimates, overlaps = np.zeros((parts.n_groups, width, m)), np.full((width, m), np.nan), []
    tables = hypothesis.tested, hypothesis.others, hypothesis.weights
    varies = max(own.shape[1] for own in tables) > 1
    steps = [slice(point, point + 1) for point in range(m)] if varies else [slice(0, m)]
    grams, spares = [], [0.0]
    for number, points in enumerate(steps):
        tested, others, weights = (own[:, number % own.shape[1]] for own in tables)
        table = hypothesis.whitened(np.hstack([tested, others, hypothesis.values[:, points]]), weights.astype(float))
        tested, others, values = np.hsplit(table, [width, width + others.shape[1]])
        others = _orthonormal(others, others)[0]
        columns, inverse = _orthonormal(tested - others @ (others.T @ tested), tested)
        if not (rank := len(inverse.T)):
            continue
        residuals = values - others @ (others.T @ values)
        residuals *= np.linalg.norm(residuals, axis=0) > 1e-6 * np.linalg.norm(values, axis=0)  # or it is rounding
        if rank == width:
            estimates[:, points] = inverse @ (columns.T @ residuals)
        # Of all orthonormal bases, the nearest to the columns themselves keeps its signs from point to point.
        columns = columns @ (inverse / np.linalg.norm(inverse, axis=0)).T
        by_part[..., points] = np.stack([parts.sums(column[:, None] * residuals) for column in columns.T], axis=1)
        if number % -(-len(steps) // LEVERAGE_POINTS) == 0:
            both = np.hstack([others, columns])
            products = np.stack([parts.sums(column[:, None] * both) for column in columns.T], axis=1)
            overlaps.append(products[..., :-width])
            grams.append(products[..., -width:])
            spares.append(parts.n_groups * (1 - np.square(products).sum() / rank))
    if not grams:
        return Scores(by_part, np.empty(0), np.empty(0), estimates, 0.0)
    return Scores(by_part, np.mean(grams, axis=0), np.dstack(overlaps) / np.sqrt(len(grams)), estimates, max(spares))


def _orthonormal(table: Array, source: Array) -> tuple[Array, Array]:
    """An orthonormal basis (n, r) of a table's span, and the (k, r) matrix that makes it.

    Whatever is negligible beside the `source` that the table was made from is left out.
    """
    left, lengths, right = np.linalg.svd(table, full_matrices=False)
    kept = lengths > 1e-6 * np.linalg.norm(source)
    return left[:, kept], right[kept].T / lengths[kept]


def multipliers(n_parts: int, count: int) -> Array:
    """(at most `count`, G) signs, of which the first are all plus. They are all the patterns, if those are few."""
    rng = np.random.default_rng(0)
    if n_parts < FEWEST_FLIPPED:
        signs = rng.standard_normal((count, n_parts))
    elif n_parts < 60:  # no pattern twice, as copies of the first would raise every p-value
        others = rng.choice(2 ** (n_parts - 1) - 1, min(count, 2 ** (n_parts - 1)) - 1, replace=False)
        signs = 1.0 - 2 * (np.append(0, others + 1)[:, None] >> np.arange(n_parts) & 1)
    else:
        signs = rng.choice([-1.0, 1.0], (count, n_parts))
    signs[0] = 1
    return signs


class Flips:
    """The statistics of the data, which come first, and of each flip.

    The other columns absorb part of a flipped score and none of the real one, so each is standardised by its own
    covariance (De Santis, Goeman, Hemerik and Finos). Without that, a test between a few groups rejects too often.
    """

    def __init__(self, scores: Scores, count: int) -> None:
        self.signs = multipliers(len(scores.by_part), count)
        absorbed = np.tensordot(self.signs, scores.overlaps, 1)
        covariances = np.tensordot(self.signs**2, scores.grams, 1) - absorbed @ absorbed.mT
        n_parts, width, _ = scores.by_part.shape
        self.whitening = _inverse_roots(covariances)
        ridge = (max(n_parts - FEWEST_FLIPPED, 0) / MANY_PARTS) ** 2 / n_parts
        self.part_whitening = _inverse_roots(scores.grams + ridge * np.eye(width))

    def standardised(self, by_part: Array, grid: Grid, width: float) -> Array:
        """Scores over the standard deviation of the residuals, which no flip changes.

        A few parts count alike in it, as in a t test, or an uneven design would make the test conservative. Many count
        by their leverage. It is smoothed by `width`, since a few parts give a noisy one.
        """
        variances = np.square(self.part_whitening @ by_part).mean(axis=(0, 1))
        return by_part / np.sqrt((_blurred(variances, grid, width) if width else variances) + 1e-300)

    def statistics(self, by_part: Array) -> Iterator[Array]:
        """Blocks of (flips, m) squared lengths of the sums of some (G, q, m) scores."""
        for rows in row_blocks(len(self.signs), by_part[0].size, 2**18):
            sums = np.tensordot(self.signs[rows], by_part, 1)
            yield np.square(self.whitening[rows] @ sums).sum(axis=1)


def p_values(scores: Scores, grid: Grid, count: int) -> tuple[float, Array]:
    """The p-value of no effect anywhere, and (m,) those of each point, adjusted for the family-wise error.

    The first joins four statistics by the harmonic mean of their p-values, which is itself judged by the flips: the
    largest pseudo-t statistic with variances from nearby and from afar, that of a narrow peak over its surroundings,
    and the mean squared t statistic. Together they find broad and narrow effects sooner than the largest t alone.
    The others are Westfall and Young's step-down p-values for the first statistic, and never below the global one.
    """
    from scipy.stats import rankdata

    flips, by_part = Flips(scores, count), scores.by_part
    pointwise, peaks = (
        flips.standardised(by_part, grid, NEARBY),
        np.subtract(*(_blurred(by_part, grid, w) for w in DETAIL)),
    )
    views: list[tuple[Array, Callable[..., Array]]] = [
        (pointwise, np.max),
        (flips.standardised(by_part, grid, AFAR), np.max),
        (flips.standardised(peaks, grid, DETAIL[1]), np.max),
        (flips.standardised(by_part, grid, 0), np.mean),
    ]
    statistics = [np.concatenate([over(block, axis=1) for block in flips.statistics(view)]) for view, over in views]
    evidence = (1 / rankdata(-np.array(statistics, np.float32), "max", axis=1)).sum(axis=0)
    overall = float(np.mean(evidence >= evidence[0] - 1e-12))

    observed = next(flips.statistics(pointwise))[0]
    order = np.argsort(observed, kind="stable")
    blocks = flips.statistics(pointwise[..., order])
    beaten = sum((np.maximum.accumulate(block, axis=1) >= observed[order] * (1 - 1e-9)).sum(axis=0) for block in blocks)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(beaten)[::-1])[::-1] / len(flips.signs)
    return overall, np.maximum(adjusted, overall)


def _inverse_roots(covariances: Array) -> Array:
    """Matrices that whiten vectors with these covariances, and drop any direction in which they do not vary."""
    variances, axes = np.linalg.eigh(covariances)
    return axes.mT / np.sqrt(np.where(variances > 1e-9, variances, np.inf))[..., None]


def _blurred(values: Array, grid: Grid, width: float) -> Array:
    """Flat values (..., m), smoothed by a Gaussian whose standard deviation is a share of each axis."""
    from scipy.ndimage import gaussian_filter1d

    block = values.reshape(*values.shape[:-1], *grid.shape)
    for position, axis in enumerate(grid.axes, start=values.ndim - 1):
        block = gaussian_filter1d(block, width * len(axis), position, mode="wrap" if axis.periodic else "reflect")
    return block.reshape(values.shape)
