"""How large errors are expected to be, at each point of each row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array

MAX_POINTS = 20_000  # that the regression is fitted on
LEVEL_KNOTS = 6
ROW_PRIOR, LEVEL_PRIOR = 40.0, 1.0  # ridges, in independent errors
LARGEST_SHIFT = 1.5  # in logarithms, that a row's covariates may add or take away


@dataclass(frozen=True, eq=False)
class Spread:
    """log E|error(t)| = base(t) + f(predicted level at t) + g(its distance from the mean) + covariates' effects(t).

    It is a penalised gamma regression. `covariates` are standardised numbers that describe each row's inputs.
    """

    base: Array
    tilt: Array  # what the regression adds to `base`, once the level has explained its part
    centre: Array
    knots: Array  # (2, LEVEL_KNOTS) for f and g
    heights: Array
    effects: Array  # (covariates, m)

    def shifts(self, predicted: Array, covariates: Array) -> Array:
        shift = np.clip(covariates @ self.effects, -LARGEST_SHIFT, LARGEST_SHIFT)
        levels = np.interp(predicted + self.centre, self.knots[0], self.heights[0])
        return self.tilt + shift + levels + np.interp(predicted, self.knots[1], self.heights[1])

    @classmethod
    def fit(
        cls, predicted: Array, covariates: Array, sizes: Array, seen: Array, centre: Array, pooling: Array | None
    ) -> Self:
        """Fit to absolute errors `sizes` (n, m) where `seen`. `pooling` (m,) places the points of a curve in [0, 1]."""
        floor = 1e-3 * sizes[seen].mean() + 1e-15
        sizes = np.where(seen, sizes + floor, 0)
        base = np.log(_pointwise_mean(sizes, seen, pooling is not None))
        rows, columns = np.nonzero(seen)
        if len(rows) > MAX_POINTS:
            chosen = np.random.default_rng(0).choice(len(rows), MAX_POINTS, replace=False)
            rows, columns = rows[chosen], columns[chosen]
        levels = np.stack([predicted[rows, columns] + centre[columns], predicted[rows, columns]])
        knots = np.quantile(levels, np.linspace(0.01, 0.99, LEVEL_KNOTS), axis=1).T + 1e-9 * np.arange(LEVEL_KNOTS)
        hats = [
            np.interp(level, at, unit) for level, at in zip(levels, knots, strict=True) for unit in np.eye(LEVEL_KNOTS)
        ]
        clock = np.ones((1, len(base))) if pooling is None else np.cos(np.pi * np.arange(3)[:, None] * pooling)
        by_row = (covariates[rows][:, :, None] * clock.T[columns][:, None]).reshape(len(rows), -1)
        design = np.column_stack([*hats, base[columns] - base.mean(), np.ones(len(rows)), by_row])
        ridges = np.r_[[LEVEL_PRIOR] * (len(hats) + 1), 1e-6, [ROW_PRIOR] * by_row.shape[1]]
        ridges *= len(rows) / min(len(rows), _independent_points(sizes / np.exp(base), seen) * len(sizes))
        inverse = np.linalg.inv(design.T @ design + np.diag(ridges))
        ratios, coefficients = sizes[rows, columns] / np.exp(base[columns]), np.zeros(design.shape[1])
        for _ in range(8):  # Fisher scoring; for this link the information matrix never changes
            surprise = np.minimum(ratios * np.exp(-design @ coefficients), 8) - 1
            coefficients += inverse @ (surprise @ design - ridges * coefficients)
        heights, (tilt, lift), effects = np.split(coefficients, [len(hats), len(hats) + 2])
        return cls(
            base,
            tilt * (base - base.mean()) + lift,
            centre,
            knots,
            heights.reshape(2, -1),
            effects.reshape(-1, len(clock)) @ clock,
        )


def _independent_points(ratios: Array, seen: Array) -> float:
    """How many independent errors a curve holds: few, if its errors are all large or all small together."""
    counts = seen.sum(axis=1)
    by_curve = ratios.sum(axis=1)[counts > 0] / counts[counts > 0]
    return float(np.clip(ratios[seen].var() / (by_curve.var() + 1e-12), 1, 10))


def _pointwise_mean(sizes: Array, seen: Array, is_curve: bool) -> Array:
    """The mean size at each point, pooled with its neighbours until enough errors stand behind it."""
    from scipy.ndimage import gaussian_filter1d

    sums, counts = sizes.sum(axis=0), seen.sum(axis=0).astype(float)
    overall = sums.sum() / counts.sum()
    if is_curve:
        enough = 60 if seen.mean() > 0.5 else 400  # sparse curves are smooth, or they could not be modelled
        width = min(enough / (2.5 * counts.mean()), len(sums) / 8)
        sums, counts = (gaussian_filter1d(part, width) * max(1, 2.5 * width) for part in (sums, counts))
    borrowed = 0.1 if is_curve else 2.0
    return (sums + borrowed * overall) / (counts + borrowed)
