"""Boosted trees with one row for each time point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting.examples import Examples
from curvelearn.models.ensemble.boosting import BoostedTrees
from curvelearn.runtime.cores import thread_map

TREES = 150
SETTINGS = {"objective": "huber", "min_data_in_leaf": 30, "lambda_l2": 5, "feature_fraction": 0.25}


@dataclass(frozen=True, eq=False)
class Boosting:
    by_fold: list[BoostedTrees]

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        table, weights = examples.table, examples.point_weights

        def fit_fold(task: tuple[Array, int]) -> BoostedTrees:
            rows, seed = task
            example, point = np.nonzero(weights[rows])
            cells = rows[example], point
            settings = SETTINGS | {"alpha": max(float(np.abs(examples.target[cells]).mean()), 1e-6), "seed": seed}
            return BoostedTrees.fit(table[cells], examples.target[cells], weights[cells], TREES, **settings)

        return cls(thread_map(fit_fold, zip(folds, rng.integers(2**31, size=len(folds)).tolist(), strict=True)))

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        return np.mean([self.by_fold[fold].predict(examples.table) for fold in folds], axis=0)
