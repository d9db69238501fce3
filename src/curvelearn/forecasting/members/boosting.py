"""Boosted trees with one row for each time point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import CACHED_CELLS, row_blocks
from curvelearn.forecasting.examples import Examples
from curvelearn.runtime.cores import thread_map

TREES, DEPTH = 150, 6
SETTINGS = {
    "objective": "huber",
    "learning_rate": 0.15,
    "max_depth": DEPTH,
    "num_leaves": 31,
    "min_data_in_leaf": 30,
    "lambda_l2": 5,
    "feature_fraction": 0.25,
    "extra_trees": True,
    "max_bin": 63,
    "bin_construct_sample_cnt": 4_000,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """Full binary trees as arrays (folds, trees, nodes), so that they load with no parser and predict with NumPy.

    Node 1 is the root, and node k has the children 2k and 2k + 1.
    """

    columns: Array
    thresholds: Array
    values: Array

    @classmethod
    def fit(cls, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self:
        import lightgbm

        table = examples.table

        def fit_fold(task: tuple[Array, int]) -> tuple[Array, Array, Array]:
            rows, seed = task
            example, point = np.nonzero(examples.point_weights[rows])
            cells = rows[example], point
            target, weights = examples.target[cells], examples.point_weights[cells]
            settings = SETTINGS | {"alpha": max(float(np.abs(target).mean()), 1e-6), "seed": seed}
            data = lightgbm.Dataset(table[cells], target, weight=weights / weights.mean())
            return _as_arrays(lightgbm.train(settings, data, TREES).dump_model()["tree_info"])

        parts = thread_map(fit_fold, zip(folds, rng.integers(2**31, size=len(folds)).tolist(), strict=True))
        return cls(*map(np.stack, zip(*parts, strict=True)))

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        table = examples.table.reshape(-1, examples.table.shape[-1])
        columns, thresholds, values = (
            part[list(folds)].ravel() for part in (self.columns, self.thresholds, self.values)
        )
        roots, totals = np.arange(0, len(columns), self.columns.shape[2], dtype=np.int32), np.empty(len(table))
        for rows in row_blocks(len(table), len(roots), CACHED_CELLS):
            starts = np.arange(rows.stop - rows.start, dtype=np.int32)[:, None] * np.int32(table.shape[1])
            cells, nodes = table[rows].ravel(), np.ones((1, len(roots)), np.int32)
            while nodes[0, 0] < self.columns.shape[2]:
                places = roots + nodes
                nodes = 2 * nodes + (cells.take(starts + columns.take(places)) > thresholds.take(places))
            totals[rows] = values.take(roots + nodes - self.columns.shape[2]).sum(axis=1, dtype=float)
        return totals.reshape(examples.target.shape) / len(folds)


def _as_arrays(trees: list[dict[str, Any]]) -> tuple[Array, Array, Array]:
    """A leaf above the last level passes every row on to its leftmost descendant."""
    shape = TREES, 2**DEPTH
    columns, thresholds, values = (
        np.zeros(shape, np.int32),
        np.full(shape, np.inf, np.float32),
        np.zeros(shape, np.float32),
    )
    waiting = [(number, 1, tree["tree_structure"]) for number, tree in enumerate(trees)]
    while waiting:
        number, node, split = waiting.pop()
        if "leaf_value" in split:
            values[number, (node << (DEPTH + 1 - node.bit_length())) - 2**DEPTH] = split["leaf_value"]
        else:
            columns[number, node], thresholds[number, node] = split["split_feature"], split["threshold"]
            waiting += [(number, 2 * node, split["left_child"]), (number, 2 * node + 1, split["right_child"])]
    return columns, thresholds, values
