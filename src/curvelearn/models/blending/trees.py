"""Extremely randomised trees from the inputs' scores to the response's components, held as node arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import Features
from curvelearn.encoded.splits import Fold
from curvelearn.models.base import CurveModel, Predictor, Trained
from curvelearn.models.blending.combined import Blend
from curvelearn.storage import storable

INPUT_COMPONENTS, OUTPUT_COMPONENTS = 6, 10
MAX_LEAVES = 200  # about; leaves hold more rows as the sample grows


def _table(features: Features) -> Array:
    scores = [part[:, :INPUT_COMPONENTS] for part in features.scores.values()]
    return np.concatenate([*scores, features.scalars, np.zeros((len(features), 1))], axis=1, dtype=np.float32)


@storable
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

    def predict(self, features: Features) -> Array:
        table, rows = _table(features), np.arange(len(features))[:, None]
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(self.depth):
            nodes = self.children[nodes, (table[rows, self.columns[nodes]] > self.thresholds[nodes]).view(np.int8)]
        return self.mean + self.values[nodes].mean(axis=1, dtype=float) @ self.components


class TreesRegressor(CurveModel):
    """A member of the blend. It is immune to outlying inputs, and finds steps that smooth models blur."""

    takes_surfaces = True
    trees: int

    def __init__(
        self, *, trees: int = 24, outliers: str = "auto", time_ordered: bool = False, random_state: Any = None
    ) -> None:
        self._keep(locals())

    def _fit(self, data: Dataset) -> Forest:
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor

        mean, components, outputs = data.response_components(OUTPUT_COMPONENTS)
        if not len(components):
            components, outputs = np.zeros((1, len(mean))), np.zeros((len(data), 1))
        table = _table(data.features)
        seeds = np.random.RandomState(data.rng(int(data.rows.sum())).integers(2**31))
        settings = {"max_features": 0.6, "min_samples_leaf": max(2, len(data) // MAX_LEAVES), "random_state": seeds}
        with config_context(skip_parameter_validation=True, assume_finite=True):
            trees = [
                ExtraTreeRegressor(**settings).fit(table, outputs, data.weights, check_input=False).tree_
                for _ in range(self.trees)
            ]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = np.vstack([np.c_[tree.children_left, tree.children_right] for tree in trees])
        offsets = np.repeat(roots, [tree.node_count for tree in trees])[:, None]
        return Forest(
            roots,
            int(max(tree.max_depth for tree in trees)),
            np.concatenate([np.maximum(tree.feature, 0) for tree in trees]).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            np.where(children < 0, np.arange(len(children))[:, None], children + offsets).astype(np.int32),
            np.concatenate([tree.value[..., 0] for tree in trees], dtype=np.float32),
            components,
            mean,
        )

    def _fit_folds(self, data: Dataset, folds: list[Fold]) -> Trained:
        by_fold: list[Predictor] = [self._fit(data[fold.train]) for fold in folds]
        return Trained(self._fit(data) if data.time_ordered else Blend.average(by_fold), by_fold)
