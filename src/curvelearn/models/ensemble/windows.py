"""A ridge regression at each time, on the input curves at and around that time."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

OFFSETS = np.array([0, -1, 1, -2, 2])  # in points, or in hundredths of a longer curve
SCORES, MOST_COLUMNS, MOST_POINTS = 4, 60, 1_000
TUNING_POINTS, AVERAGED = 24, 3  # the settings are tried at some times, and the best few are averaged
REACHES, RIDGES, WHOLE_CURVE_FACTORS = (0.0, 0.02, 0.1, 1e3), (0.01, 0.3, 3.0, 30.0), (1.0, 30.0)


def on_response_grid(data: Dataset) -> list[str]:
    """The input curves that share the response's grid; none if the regressions would be too large."""
    grid, features = data.response.support, data.features
    names = [
        name
        for name, fpca in data.encoder.functions.items()
        if not data.has_surfaces and fpca.support.size == grid.size and np.allclose(fpca.support.grid, grid.grid)
    ]
    columns = len(OFFSETS) * len(names) + SCORES * len(features.scores) + features.scalars.shape[1]
    return names if columns <= MOST_COLUMNS and grid.size <= MOST_POINTS else []


def _design(features: Features, names: list[str]) -> Array:
    """(points, n, columns): each curve's value and its neighbours' differences from it, then scores and scalars."""
    points = features.curves[names[0]].shape[1]
    around = (np.arange(points)[:, None] + OFFSETS * max(1, points // 100)).clip(0, points - 1)
    windows = [features.curves[name][:, around] for name in names]
    for window in windows:
        window[..., 1:] = 0.7 * (window[..., 1:] - window[..., :1])
    whole = np.hstack([*(scores[:, :SCORES] for scores in features.scores.values()), 0.5 * features.scalars])
    return np.concatenate([*windows, whole[:, None].repeat(points, axis=1)], axis=2, dtype=float).swapaxes(0, 1)


@dataclass(frozen=True, eq=False)
class WindowPredictor:
    names: list[str]
    slopes: Array  # (points, columns, 1)
    intercepts: Array

    def predict(self, features: Features) -> Array:
        predicted = np.empty((len(features), len(self.intercepts)))
        for rows in row_blocks(len(features), self.slopes.size):
            predicted[rows] = (_design(features[rows], self.names) @ self.slopes)[..., 0].T + self.intercepts
        return predicted


class _Moments(NamedTuple):
    """At each time, of the columns and then the response."""

    means: Array
    products: Array

    @classmethod
    def of(cls, table: Array, weights: Array) -> Self:
        means = (weights @ table / weights.sum())[:, None]
        centred = (table - means) * np.sqrt(weights)[:, None]
        return cls(means, centred.swapaxes(1, 2) @ centred)

    def slopes(self, reach: float, ridges: Array, points: Array) -> Array:
        """(settings, points, columns, 1). Times within about `reach` of the curve's length share their rows."""
        nearness = np.exp(-np.abs(points[:, None] - np.arange(len(self.means))) / (reach * len(self.means) + 1e-9))
        pooled = np.tensordot(nearness / nearness.sum(axis=1, keepdims=True), self.products, 1)
        return np.linalg.solve(pooled[:, :-1, :-1] + ridges[:, None], pooled[:, :-1, -1:])


@estimator
class WindowRegressor(CurveModel):
    """A member of the blend, for inputs that act at the same time as the response, with effects that may be rough."""

    def _fit(self, data: Dataset) -> WindowPredictor:
        return self._fit_splits(data, []).predictor  # type: ignore[return-value]

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        if not (names := on_response_grid(data)):  # a fold's own encoders may differ from those of all the rows
            names = [name for name, curves in data.features.curves.items() if curves.shape == data.values.shape][:1]
        table = np.concatenate([_design(data.features, names), data.filled.T[..., None]], axis=2)
        local = np.arange(table.shape[2] - 1) < len(OFFSETS) * len(names)
        ridges = np.array(
            [np.diag(np.where(local, 1, factor) * ridge) for ridge, factor in product(RIDGES, WHOLE_CURVE_FACTORS)]
        )
        tuning = splits if len(splits) > 1 else data.splits(4)
        moments = [_Moments.of(table[:, train], data.weights[train]) for train, _ in tuning]
        some, errors = np.unique(np.linspace(0, len(table) - 1, TUNING_POINTS).astype(int)), 0
        for own, (_, test) in zip(moments, tuning, strict=True):
            centred = table[some][:, test] - own.means[some]
            slopes = np.stack([own.slopes(reach, ridges, some) for reach in REACHES])
            errors += (((centred[..., :-1] @ slopes)[..., 0] - centred[..., -1]) ** 2 @ data.weights[test]).sum(axis=2)
        best = list(zip(*np.unravel_index(np.argsort(errors, axis=None)[:AVERAGED], np.shape(errors)), strict=True))

        def solved(own: _Moments) -> WindowPredictor:
            points = np.arange(len(table))
            slopes = np.mean([own.slopes(REACHES[reach], ridges[[ridge]], points)[0] for reach, ridge in best], axis=0)
            return WindowPredictor(names, slopes, own.means[:, 0, -1] - (own.means[..., :-1] @ slopes)[:, 0, 0])

        by_fold = (
            moments if tuning is splits else [_Moments.of(table[:, train], data.weights[train]) for train, _ in splits]
        )
        return Trained(solved(_Moments.of(table, data.weights)), list(map(solved, by_fold)))
