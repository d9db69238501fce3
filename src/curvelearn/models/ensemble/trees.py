"""Extremely randomised trees from the inputs' scores to the response's components, held as node arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.ensemble.weights import Blend
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

INPUT_COMPONENTS, OUTPUT_COMPONENTS = 6, 10
MAX_LEAVES = 200  # about; leaves hold more rows as the sample grows


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all the trees. Both children of a leaf are the leaf itself."""

    roots: Array
    depth: int
    columns: Array
    thresholds: Array
    children: Array  # (nodes, 2)
    values: Array
    components: Array
    mean: Array
    scores_per_curve: int = INPUT_COMPONENTS

    @classmethod
    def of(cls, trees: list[Any], components: Array, mean: Array, scores_per_curve: int) -> Self:
        """From the `tree_` of each of scikit-learn's trees."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
        children = np.where(children < 0, np.arange(len(children))[:, None], children + roots.repeat(sizes)[:, None])
        return cls(
            roots,
            int(max(tree.max_depth for tree in trees)),
            np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            children.astype(np.int32),
            np.concatenate([tree.value[..., 0] for tree in trees], dtype=np.float32),
            components,
            mean,
            scores_per_curve,
        )

    def predict(self, features: Features) -> Array:
        table, rows = features.table(self.scores_per_curve, np.float32), np.arange(len(features))[:, None]
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(self.depth):
            nodes = self.children[nodes, (table[rows, self.columns[nodes]] > self.thresholds[nodes]).view(np.int8)]
        return self.mean + self.values[nodes].mean(axis=1, dtype=float) @ self.components


@estimator
class TreesRegressor(CurveModel):
    """A member of the blend. It is immune to outlying inputs, and finds steps that smooth models blur."""

    takes_surfaces = True
    trees: int = 24

    def _fit(self, data: Dataset) -> Forest:
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor

        mean, components, outputs = data.response_components(OUTPUT_COMPONENTS)
        if not len(components):
            components, outputs = np.zeros((1, len(mean))), np.zeros((len(data), 1))
        table = data.features.table(INPUT_COMPONENTS, np.float32)
        seeds = np.random.RandomState(data.rng(int(data.rows.sum())).integers(2**31))
        settings = {"max_features": 0.6, "min_samples_leaf": max(2, len(data) // MAX_LEAVES), "random_state": seeds}
        with config_context(skip_parameter_validation=True, assume_finite=True):
            trees = [
                ExtraTreeRegressor(**settings).fit(table, outputs, data.weights, check_input=False).tree_
                for _ in range(self.trees)
            ]
        return Forest.of(trees, components, mean, INPUT_COMPONENTS)

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        by_fold: list[Predictor] = [self._fit(data[split.train]) for split in splits]
        return Trained(Blend(by_fold, np.full(len(splits), 1 / len(splits))) if splits else self._fit(data), by_fold)
