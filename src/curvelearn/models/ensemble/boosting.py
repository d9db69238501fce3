"""Boosted trees with one row for each time point. The forecaster uses the same trees."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import CACHED_CELLS, row_blocks, subsample
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.ensemble.weights import Blend
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split
from curvelearn.runtime.cores import thread_map

DEPTH = 6
SETTINGS = {
    "learning_rate": 0.15,
    "max_depth": DEPTH,
    "num_leaves": 31,
    "extra_trees": True,
    "max_bin": 63,
    "bin_construct_sample_cnt": 4_000,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
INPUT_COMPONENTS, MOST_CURVES = 6, 30


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """LightGBM's trees as full binary ones, in arrays (trees, nodes): they load with no parser, and predict with NumPy.

    Node 1 is the root, and node k has the children 2k and 2k + 1.
    """

    columns: Array
    thresholds: Array
    values: Array

    @classmethod
    def fit(cls, table: Array, target: Array, weights: Array, trees: int, **settings: Any) -> Self:
        import lightgbm

        data = lightgbm.Dataset(table, target, weight=weights / weights.mean())
        found = lightgbm.train(SETTINGS | settings, data, trees).dump_model()["tree_info"]
        shape = len(found), 2**DEPTH
        fitted = cls(np.zeros(shape, np.int32), np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32))
        waiting = [(number, 1, tree["tree_structure"]) for number, tree in enumerate(found)]
        while waiting:
            number, node, split = waiting.pop()
            if "leaf_value" in split:  # above the last level, it passes every row on to its leftmost descendant
                fitted.values[number, (node << (DEPTH + 1 - node.bit_length())) - 2**DEPTH] = split["leaf_value"]
            else:
                fitted.columns[number, node], fitted.thresholds[number, node] = (
                    split["split_feature"],
                    split["threshold"],
                )
                waiting += [(number, 2 * node, split["left_child"]), (number, 2 * node + 1, split["right_child"])]
        return fitted

    def predict(self, table: Array) -> Array:
        """For a table (..., columns) in single precision."""
        rows, width = table.reshape(-1, table.shape[-1]), self.columns.shape[1]
        roots, totals = np.arange(0, self.columns.size, width, dtype=np.int32), np.empty(len(rows))
        for block in row_blocks(len(rows), len(roots), CACHED_CELLS):
            starts = np.arange(block.stop - block.start, dtype=np.int32)[:, None] * np.int32(rows.shape[1])
            cells, nodes = rows[block].ravel(), np.ones((1, len(roots)), np.int32)
            while nodes[0, 0] < width:
                places = roots + nodes
                nodes = 2 * nodes + (cells.take(starts + self.columns.take(places)) > self.thresholds.take(places))
            totals[block] = self.values.take(roots + nodes - width).sum(axis=1, dtype=float)
        return totals.reshape(table.shape[:-1])


def _point_rows(features: Features, mean: Array, rows: Array, points: Array) -> Array:
    """The time, the mean response there, each input curve there and a little earlier, and the scores and scalars."""
    columns = [points, mean[points]]
    for curves in list(features.curves.values())[:MOST_CURVES]:
        own = np.round(points * (curves.shape[1] - 1) / max(len(mean) - 1, 1)).astype(int)
        columns += [curves[rows, own], curves[rows, np.maximum(own - max(1, curves.shape[1] // 12), 0)]]
    return np.hstack([np.transpose(columns), features.table(INPUT_COMPONENTS, np.float32)[rows]], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class BoostingPredictor:
    trees: BoostedTrees
    mean: Array

    def predict(self, features: Features) -> Array:
        predicted = np.empty((len(features), len(self.mean)))
        for block in row_blocks(*predicted.shape, CACHED_CELLS):
            rows, points = np.divmod(np.arange(predicted[block].size), len(self.mean))
            predicted[block][rows, points] = self.trees.predict(_point_rows(features[block], self.mean, rows, points))
        return predicted


@estimator
class BoostingRegressor(CurveModel):
    """A member of the blend. It finds thresholds and interactions that hold over only a part of the curve."""

    trees: int = 100
    most_points: int = 8_000

    def _fit(self, data: Dataset) -> BoostingPredictor:
        rng, mean = data.rng(int(data.rows.sum())), data.response.fpca.mean_shape
        cells = subsample(np.flatnonzero(data.cell_weights), self.most_points, rng)
        rows, points = np.divmod(cells, len(mean))
        table, settings = (
            _point_rows(data.features, mean, rows, points),
            {"feature_fraction": 0.5, "seed": int(rng.integers(2**31))},
        )
        trees = BoostedTrees.fit(
            table, data.values[rows, points], data.cell_weights[rows, points], self.trees, **settings
        )
        return BoostingPredictor(trees, mean)

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        by_fold: list[Predictor] = list(thread_map(self._fit, [data[split.train] for split in splits]))
        return Trained(Blend(by_fold, np.full(len(splits), 1 / len(splits))) if splits else self._fit(data), by_fold)
