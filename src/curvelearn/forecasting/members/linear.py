"""The linear members: the profile as it is, a lasso on whole periods, and a ridge on each time point's own features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting.examples import Examples
from curvelearn.forecasting.gaps import filled
from curvelearn.forecasting.standardiser import Standardiser

STRETCHES = 24  # of a period
MOST_COLUMNS = 600  # of the lasso's curves together
LASSO_CURVES = re.compile(r"lag [12]|a week ago|its weekday|profile|past \d+|known \d+( lag| anomaly)?")
LASSO, RIDGE = 0.7, 20.0
ROUNDS, LASSO_STEPS = 3, 150
NEIGHBOUR_WEIGHT = 0.45  # of the next stretch's rows in a stretch's ridge


@dataclass(frozen=True)
class Profile:
    """The recent mean of like periods. With little history nothing does better."""

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        return cls()

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        return np.zeros(examples.target.shape)


@dataclass(frozen=True)
class Persistence(Profile):
    """The profile, moved to pass through the last reading. For a series that wanders, nothing does better."""

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        return examples.features["persistence"]


@dataclass(frozen=True, eq=False)
class Lasso:
    """For each time, a sparse regression on whole earlier periods and whole curves of the inputs."""

    standardiser: Standardiser
    slopes: Array  # (folds, columns, points)
    intercepts: Array

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        table = _whole_periods(examples)
        standardiser = Standardiser.fit(table)
        table, weights = standardiser(table), examples.point_weights.mean(axis=1)
        parts = [robust_lasso(table[rows], examples.target[rows], weights[rows]) for rows in folds]
        return cls(standardiser, *map(np.stack, zip(*parts, strict=True)))

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        slopes, intercepts = (part[list(folds)].mean(axis=0) for part in (self.slopes, self.intercepts))
        return self.standardiser(_whole_periods(examples)) @ slopes + intercepts


def _whole_periods(examples: Examples) -> Array:
    features, profile = examples.features, examples.features["profile"]
    curves = [
        column + profile * name.startswith(("lag", "a week", "its"))
        for name, column in features.items()
        if LASSO_CURVES.fullmatch(name)
    ]
    starts = _stretch_starts(profile.shape[1], min(STRETCHES, MOST_COLUMNS // len(curves)))
    means = [np.add.reduceat(curve, starts, axis=1) / np.diff(starts, append=profile.shape[1]) for curve in curves]
    return np.hstack([*means, *(column for column in features.values() if column.shape[1] == 1)], dtype=np.float32)


def _stretch_starts(points: int, most: int) -> Array:
    return np.linspace(0, points, min(points, most), endpoint=False).astype(int)


def robust_lasso(table: Array, target: Array, weights: Array) -> tuple[Array, Array]:
    """Slopes and intercepts for all the outputs at once, by accelerated proximal gradient steps on one Gram matrix.

    Between rounds, gaps take their fitted values and large errors are pulled in, as for Huber's loss.
    """
    weights = weights / weights.sum()
    centre, slopes = weights @ table, np.zeros((table.shape[1], target.shape[1]), np.float32)
    weighted = (table - centre).T * weights
    gram, working = weighted @ (table - centre), filled(target)
    step, noise = 1 / (np.linalg.norm(gram, 2) + np.float32(1e-6)), working.std(axis=0)
    for _ in range(ROUNDS):
        products, mean, ahead = weighted @ working, weights @ working, slopes
        threshold = step * LASSO * noise * np.linalg.norm(weights)
        for count in range(LASSO_STEPS):
            moved = ahead - step * (gram @ ahead - products)
            moved -= moved.clip(-threshold, threshold)
            slopes, ahead = moved, moved + count / (count + 3) * (moved - slopes)
        fitted = (table - centre) @ slopes + mean
        errors = filled(target - fitted)
        noise = 1.25 * np.abs(errors).sum(axis=0) / np.maximum((~np.isnan(target)).sum(axis=0, dtype=np.float32), 1)
        working = fitted + errors.clip(-1.2 * noise, 1.2 * noise)
    return slopes, mean - centre @ slopes


@dataclass(frozen=True, eq=False)
class Concurrent:
    """A ridge regression on the features of each time point, whose slopes vary smoothly along the period."""

    standardiser: Standardiser
    slopes: Array  # (folds, stretches, features and an intercept)

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        standardiser = Standardiser.fit(examples.table)
        starts = _stretch_starts(examples.target.shape[1], STRETCHES)[1:]
        parts = _with_intercept(standardiser(examples.table)), filled(examples.target), examples.point_weights
        return cls(
            standardiser, np.stack([_ridge(*(np.split(part[rows], starts, 1) for part in parts)) for rows in folds])
        )

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        points = examples.target.shape[1]
        slopes = (
            self.slopes[list(folds)].mean(axis=0).repeat(np.diff(_stretch_starts(points, STRETCHES), append=points), 0)
        )
        return np.einsum("ntf,tf->nt", _with_intercept(self.standardiser(examples.table)), slopes)


def _with_intercept(table: Array) -> Array:
    return np.concatenate([table, np.full((*table.shape[:2], 1), 5, np.float32)], axis=2)  # large, so hardly shrunk


def _ridge(tables: list[Array], targets: list[Array], weights: list[Array]) -> Array:
    """Slopes for each stretch. Later rounds give large errors less weight, as for Huber's loss."""
    rows = [np.dstack(parts).reshape(-1, parts[0].shape[2] + 1) for parts in zip(tables, targets, strict=True)]
    nearness = NEIGHBOUR_WEIGHT ** np.abs(np.subtract.outer(*[np.arange(len(rows))] * 2))
    damping = [np.float32(1)] * len(rows)
    for _ in range(ROUNDS):
        moments = [
            (own.T * (weight.ravel() * less)) @ own for own, weight, less in zip(rows, weights, damping, strict=True)
        ]
        pooled = np.tensordot(nearness, moments, 1)
        gram = pooled[:, :-1, :-1] + RIDGE * np.eye(pooled.shape[1] - 1)
        slopes = np.linalg.solve(gram, pooled[:, :-1, -1:])[..., 0].astype(np.float32)
        errors = [np.abs(own[:, -1] - own[:, :-1] @ slope) for own, slope in zip(rows, slopes, strict=True)]
        sizes = [
            error @ weight.ravel() / (weight.sum() + 1e-9) + 1e-9 for error, weight in zip(errors, weights, strict=True)
        ]
        damping = [1 / np.maximum(error / size, 1) for error, size in zip(errors, sizes, strict=True)]
    return slopes
