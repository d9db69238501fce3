"""The mean and covariance of curves that are each seen at only a few noisy points.

Curves are splines with Gaussian coefficients, fitted by maximum likelihood with the EM algorithm. Unlike
a smoothed raw covariance, the result is always positive definite, uses subjects seen once, and allows
for drop-out that depends on earlier values."""

from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Points
from curvelearn.functional.bases import orthonormal_basis
from curvelearn.functional.grid import Axis

SIZES = (4, 6, 9, 13, 19, 28, 40)
ROUNDS = 40
COST_PER_PARAMETER = 1.2  # in log-likelihood; a little above Akaike's 1
PRIOR_CURVES = 0.5  # the weight of a smooth starting covariance, which fills in what the data leave open


def normal_equations(rows: Array, design: Array, values: Array, n_curves: int) -> tuple[Array, Array]:
    """Each curve's design' design (n, r, r) and design' values (n, r), from points sorted by curve."""
    rank = design.shape[1]
    grams, products = np.zeros((n_curves, rank, rank)), np.zeros((n_curves, rank))
    counts = np.bincount(rows, minlength=n_curves)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 0]):
        curves = np.flatnonzero(counts == count)
        points = starts[curves, None] + np.arange(count)
        block = design[points]
        grams[curves] = block.mT @ block
        products[curves] = (values[points][:, None] @ block)[:, 0]
    return grams, products


def expected_scores(rows: Array, design: Array, values: Array, n_curves: int) -> Array:
    """E[z | values] for values = design @ z + noise, with z and the noise standard normal."""
    grams, products = normal_equations(rows, design, values, n_curves)
    return np.linalg.solve(grams + np.eye(design.shape[1]), products[..., None])[..., 0]


class SparseFit(NamedTuple):
    mean: Array  # (m,)
    factors: Array  # (m, r); the covariance is factors @ factors.T
    noise: float
    criterion: float


def fit_sparse(points: Points, n_curves: int, axis: Axis) -> SparseFit:
    """The best fit over spline sizes, tried in increasing order until one does not improve the criterion."""
    centre, std = points.values.mean(), points.values.std() or 1.0
    standard = points._replace(values=(points.values - centre) / std)
    best = None
    for size in sorted({min(size, len(axis)) for size in SIZES}):
        fit = _fit_size(standard, n_curves, axis, size, best)
        if best is not None and fit.criterion >= best.criterion:
            break
        best = fit
    assert best is not None
    return SparseFit(centre + std * best.mean, std * best.factors, std**2 * best.noise, best.criterion)


def _fit_size(points: Points, n: int, axis: Axis, size: int, start: SparseFit | None) -> SparseFit:
    """EM for `n` curves in `size` splines, from the covariance and noise of a smaller fit if there is one."""
    basis = orthonormal_basis("bspline", size, axis)
    on_axis = basis.on(axis)
    size = on_axis.shape[1]
    grams, products = normal_equations(points.rows, basis(axis.unit(points.times)), points.values, n)
    n_points, total_square = len(points.values), float(points.values @ points.values)
    prior = np.diag(0.5 / (1.0 + np.arange(size)) ** 3)
    mean = np.linalg.solve(grams.sum(0) + 1e-3 * np.linalg.inv(prior), products.sum(0))
    covariance, noise = prior, 0.25
    if start is not None:
        carried = on_axis.T @ (axis.weights[:, None] * start.factors)
        covariance, noise = carried @ carried.T + 0.05 * prior, start.noise
    deviance = np.inf
    for _ in range(ROUNDS):
        root = np.linalg.cholesky(covariance)
        precision = np.eye(size) + root.T @ grams @ root / noise
        posterior = root @ np.linalg.inv(precision) @ root.T
        gap = products - grams @ mean
        shifts = (posterior @ gap[..., None])[..., 0] / noise
        square = total_square - mean @ (products + gap).sum(0)
        explained = (shifts * gap).sum()
        previous = deviance
        deviance = np.linalg.slogdet(precision)[1].sum() + n_points * np.log(noise) + (square - explained) / noise
        if abs(previous - deviance) < 0.2:
            break
        left = square - 2 * explained + ((grams @ shifts[..., None])[..., 0] * shifts).sum()
        noise = max((left + (grams * posterior).sum()) / n_points, 1e-6)
        mean = mean + shifts.mean(0)
        shifts -= shifts.mean(0)
        scatter = shifts.T @ shifts + posterior.sum(0)
        covariance = (scatter + PRIOR_CURVES * np.trace(covariance) * prior) / (n + PRIOR_CURVES)
    criterion = deviance / 2 + COST_PER_PARAMETER * size * (size + 3) / 2
    return SparseFit(on_axis @ mean, on_axis @ np.linalg.cholesky(covariance), float(noise), float(criterion))
