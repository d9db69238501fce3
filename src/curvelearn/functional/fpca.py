"""Functional principal components of complete, gappy or sparse curves, and of surfaces."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.rows import row_blocks, subsample
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.grid import Axis, Grid, grid_of
from curvelearn.functional.sparse import expected_scores, fit_sparse

MAX_COMPONENTS = 64
MAX_POINTS = 200_000
MAX_ROWS, MAX_CELLS = 20_000, 2 * 10**7  # larger samples are thinned to estimate the covariance
MAX_ITERATED_ROWS = 2_000
SPARSE_BELOW = 0.5  # the observed share of the grid under which the covariance is modelled by splines
FILLING_RANK, FILLING_ROUNDS = 30, 8


@dataclass(frozen=True, eq=False)
class FPCA:
    """x(t) = mean(t) + Σ score_k components[k](t) + noise, with integrals over the domain rescaled to [0, 1].

    Build one with `FPCA.fit(curves)`.

    Attributes
    ----------
    support : the working grid. Irregular times too many to hold are replaced by an even grid.
    mean : (m,) array
    components : (r, m) array, orthonormal under the grid's quadrature
    variances : (r,) array, decreasing
    noise : the variance of one observation about the components that fill gaps
    sparse : whether curves had so few points that each is replaced by its conditional expectation (PACE)
    most_points : a curve with more points counts as only this many. Sparse curves determine the finer components
        poorly, and a much fuller curve would magnify their errors.
    """

    support: Grid
    mean: Array
    components: Array
    variances: Array
    noise: float
    filling_rank: int
    sparse: bool
    most_points: float = np.inf

    @classmethod
    def fit(cls, sample: Curves | Surfaces, name: str | None = None, support: Grid | None = None) -> Self:
        """Estimate the mean and components from the observed points. `support` sets the working grid."""
        own_grid, observed_share = _working_grid(sample, name)
        support = support or own_grid
        if isinstance(sample, Curves) and observed_share < SPARSE_BELOW:
            some = subsample(sample, MAX_ITERATED_ROWS)
            mean, factors, noise, _ = fit_sparse(some.points, len(some), support.axis)
            variances, components = principal_components(factors.T, support.weights, 1)
            counts = sample.n_observed
            most_points = float(counts.max() * counts[counts > 0].mean() ** 2)  # it binds only with very few visits
            return cls(support, mean, components, variances, noise, len(variances), True, most_points)
        values = _on_grid(subsample(sample, min(MAX_ROWS, MAX_CELLS // support.size)), support)
        gaps = np.isnan(values)
        if not gaps.any():
            return cls._of_complete(values, support)
        useful = np.flatnonzero(~gaps.all(axis=1))
        values = values[useful[:: ceil(len(useful) / MAX_ITERATED_ROWS)]]
        filled = _roughly_filled(values, support)
        for _ in range(FILLING_ROUNDS):
            fpca = cls._of_complete(filled, support)
            previous, filled = filled, fpca._filled(values)
            if np.square(filled - previous).sum() <= 0.01 * fpca.noise * np.isnan(values).sum():
                break
        return fpca

    @classmethod
    def _of_complete(cls, values: Array, grid: Grid) -> Self:
        mean = np.where((values == values[0]).all(axis=0), values[0], values.mean(axis=0, dtype=float))
        centred = values - mean
        if np.abs(centred).max() <= 1e-13 * np.abs(mean).max():
            centred = np.zeros_like(centred)
        variances, components = principal_components(centred, grid.weights, len(values), MAX_COMPONENTS)
        total = float(np.einsum("ij,ij->j", centred, centred) @ grid.weights) / len(values)
        rank = min(FILLING_RANK, len(variances), max(1, grid.size * 2 // 3), max(2, len(values) // 4))
        noise = (total - variances[:rank].sum()) * grid.size / max(grid.size - rank, 1)
        return cls(grid, mean, components, variances, max(float(noise), 1e-8 * total) or 1.0, rank, sparse=False)

    @property
    def std(self) -> float:
        """The root mean square distance of a curve from the mean; 1 if curves do not vary."""
        return float(np.sqrt(self.variances.sum())) or 1.0

    @property
    def loadings(self) -> Array:
        """(r, m) each component times the standard deviation of its score, in units of `std`."""
        return np.sqrt(self.variances)[:, None] / self.std * self.components

    @property
    def mean_shape(self) -> Array:
        """The mean curve less its average, in units of `std`. Add it to standardised curves to restore their shape."""
        return (self.mean - self.mean.mean()) / self.std

    def rank_for(self, share: float) -> int:
        """The fewest components that hold this share of the variance."""
        return 1 + int(np.searchsorted(np.cumsum(self.variances), share * self.variances.sum()))

    def scores(self, sample: Curves | Surfaces) -> Array:
        """The (n, r) scores; for curves with gaps, their conditional expectations."""
        return (self.complete(sample) - self.mean) @ (self.components * self.support.weights).T

    def complete(self, sample: Curves | Surfaces, what: str = "The sample") -> Array:
        """The (n, m) values on the working grid, with gaps filled by their conditional expectation."""
        own = grid_of(sample)
        self.support.check(sample, own.grid, what)
        if isinstance(sample, Curves) and (sample.irregular or self.sparse or not self._matches(own)):
            return self._from_points(sample)
        values = sample.values.reshape(len(sample), own.size)
        if not self._matches(own):
            values = own.resample(values, self.support.grid, smooth=False)
        return self._filled(values)

    def _matches(self, other: Grid) -> bool:
        pairs = zip(self.support.axes, other.grid, strict=True)
        return other.shape == self.support.shape and all(axis.coincide(times).all() for axis, times in pairs)

    def _factors(self) -> Array:
        """(r, m) loadings of standard normal scores, in units of the noise."""
        rank = self.filling_rank
        return np.sqrt(self.variances[:rank, None] / self.noise) * self.components[:rank]

    def _filled(self, values: Array) -> Array:
        gappy = np.flatnonzero(np.isnan(values).any(axis=1))
        if not len(gappy):
            return values
        filled, factors = values.copy(), self._factors()
        for block in row_blocks(len(gappy), factors.size):
            part = values[gappy[block]]
            rows, columns = np.nonzero(~np.isnan(part))
            scores = expected_scores(rows, factors.T[columns], part[rows, columns] - self.mean[columns], len(part))
            filled[gappy[block]] = np.where(np.isnan(part), self.mean + scores @ factors, part)
        return filled

    def _from_points(self, curves: Curves) -> Array:
        axis, factors = self.support.axis, self._factors()
        filled = np.empty((len(curves), len(axis)))
        typical = len(curves.points.rows) // max(len(curves), 1) if curves.irregular else len(curves.grid)
        for block in row_blocks(len(curves), (len(factors) + 1) * (len(factors) + typical + 1)):
            rows, times, values = curves[block].points
            deviations = values - axis.interpolate(self.mean, times)
            part = filled[block]
            roots = np.sqrt(np.minimum(1, self.most_points / np.bincount(rows)[rows]))
            scores = expected_scores(rows, (roots * axis.interpolate(factors, times)).T, roots * deviations, len(part))
            part[:] = self.mean + scores @ factors
            if not self.sparse:  # as on the grid itself, what was observed is kept
                columns = axis.nearest(times)
                exact = axis.coincide(times, columns)
                part[rows[exact], columns[exact]] = values[exact]
        return filled


def principal_components(
    centred: Array, weights: Array, divisor: float, most: int | None = None
) -> tuple[Array, Array]:
    """Variances (r,) and components (r, m), orthonormal under `weights`, of centred' centred / divisor."""
    root = np.sqrt(weights)
    matrix = centred * (root / np.sqrt(divisor))
    if most is not None and min(matrix.shape) > 10 * most:
        span = np.random.default_rng(0).normal(size=(len(matrix), 2 * most))
        for _ in range(3):
            span = np.linalg.qr(matrix @ (matrix.T @ span))[0]
        matrix = span.T @ matrix
    tall = len(matrix) >= matrix.shape[1]
    variances, vectors = np.linalg.eigh(matrix.T @ matrix if tall else matrix @ matrix.T)
    kept = np.flatnonzero(variances > 1e-13 * variances[-1])[::-1][:most]
    variances, vectors = variances[kept], vectors[:, kept].T
    components = (vectors if tall else vectors @ matrix / np.sqrt(variances)[:, None]) / root
    # Each sign makes the product with a fixed increasing function positive, so it does not depend on the grid.
    tilt = weights * np.exp(3 * np.cumsum(weights) / weights.sum())
    return variances, components * np.where(components @ tilt < 0, -1, 1)[:, None]


def _working_grid(sample: Curves | Surfaces, name: str | None) -> tuple[Grid, float]:
    """The grid to work on, and the share of it that a typical curve was observed on."""
    grid = grid_of(sample, name)
    if isinstance(sample, Curves) and sample.irregular:
        counts = np.bincount(np.searchsorted(sample.grid, sample.points.times))
        n_seen = len(np.unique(sample.points.rows))
    else:
        counts, n_seen = np.zeros(grid.size, int), 0
        for block in row_blocks(len(sample), grid.size):
            seen = ~np.isnan(sample.values[block]).reshape(-1, grid.size)
            counts, n_seen = counts + seen.sum(axis=0), n_seen + int(seen.any(axis=1).sum())
    if not n_seen:
        raise ValueError(f"{grid.name or 'The sample'!r} has no observed value. Remove it, or check how it was read.")
    per_curve = counts.sum() / n_seen
    if (per_curve if isinstance(sample, Curves) else grid.size) > MAX_POINTS:
        raise ValueError(f"{grid.name!r} has more than {MAX_POINTS:,} points a row. Thin or average them.")
    if grid.is_surface:
        return grid, 1.0
    points = grid.axis.points[counts > 0]
    share = per_curve / len(points)
    size = int(np.clip(2 * per_curve, 128, 512))
    if share < SPARSE_BELOW and len(points) > size:
        points = np.linspace(points[0], points[-1], size * 3 // 4)
    elif share < SPARSE_BELOW:  # visits that scatter around one planned time would otherwise each get a knot
        cells = np.round((points - points[0]) / np.ptp(points) * size)
        points = points[np.unique(cells, return_index=True)[1]]
    axis: Axis = replace(grid.axis, points=points)
    return replace(grid, axes=(axis,)), share


def _on_grid(sample: Curves | Surfaces, grid: Grid) -> Array:
    """The (n, m) values at the points of `grid`, NaN where they were not observed."""
    values = sample.values.reshape(len(sample), -1)
    if isinstance(sample, Surfaces) or grid.axis.holds(sample.grid):
        return values
    placed = np.full((len(sample), grid.size), np.nan)
    shared = np.isin(sample.grid, grid.axis.points)
    placed[:, grid.axis.nearest(sample.grid[shared])] = values[:, shared]
    return placed


def _roughly_filled(values: Array, grid: Grid) -> Array:
    """Gaps bridged by straight lines in each curve's distance from the mean, as a start."""
    seen = ~np.isnan(values)
    counts = seen.sum(axis=0)
    mean = np.nansum(values, axis=0, dtype=float) / np.maximum(counts, 1)
    position = np.arange(grid.size) if grid.is_surface else grid.axis.points
    mean = np.interp(position, position[counts > 0], mean[counts > 0])
    deviations = values - mean
    for row in np.flatnonzero(~seen.all(axis=1)):
        deviations[row] = np.interp(position, position[seen[row]], deviations[row, seen[row]])
    lowest = np.fmin.reduce(values)
    constant = (lowest == np.fmax.reduce(values)) & (counts >= min(10, len(values) / 2))  # the night, for solar power
    return np.where(constant, lowest, mean + deviations)
