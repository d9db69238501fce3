"""A random curve for each group, which is integrated out of the regression (generalised least squares).

Rows of one group share a curve whose variance is `ratio` times that of a row's own noise. A difference between rows
of one group is free of that curve, so it keeps its full weight. The mean of a group of n rows keeps 1 / (1 + n ratio).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks

MAX_RATIO = 50.0  # beyond it, rounding in the inputs of repeated rows would outweigh all that the groups say


@dataclass(frozen=True, eq=False)
class RandomIntercept:
    """The groups of some rows, and the variance between groups over the variance within them.

    groups : (n,) numbers from 0 to G - 1
    group_weights : (G,) mean sample weights, which scale a group's whole share of the loss
    share : the share of the estimated variance between groups that `ratio` is to be set to
    """

    groups: Array
    group_weights: Array
    ratio: float = 0.0
    share: float = 1.0

    @classmethod
    def of(cls, groups: Array, sample_weights: Array, share: float = 1.0) -> Self:
        codes = np.unique(groups, return_inverse=True)[1]
        return cls(codes, np.bincount(codes, sample_weights) / np.bincount(codes), share=share)

    def __getitem__(self, rows: Array | slice) -> Self:
        present, codes = np.unique(self.groups[rows], return_inverse=True)
        return replace(self, groups=codes, group_weights=self.group_weights[present])

    @property
    def n_groups(self) -> int:
        return len(self.group_weights)

    @cached_property
    def _membership(self) -> Any:
        return self._weighted_membership(np.ones(len(self.groups), np.float32))

    def _weighted_membership(self, weights: Array) -> Any:
        """A sparse (G, n) matrix with each row's weight in its group's place."""
        from scipy.sparse import csc_array

        return csc_array((weights, self.groups, np.arange(len(weights) + 1)), shape=(self.n_groups, len(weights)))

    def sums(self, table: Array) -> Array:
        """(G, k) the sum of each group's rows of an (n, k) table."""
        if table.shape[1] == 1:
            return np.bincount(self.groups, table[:, 0])[:, None]
        return self._membership @ table

    def means(self, table: Array, row_weights: Array) -> tuple[Array, Array]:
        """Each group's total weight (G, 1), and its weighted mean (G, k) of an (n, k) table."""
        totals = self.sums(row_weights[:, None])
        return totals, self._weighted_membership(row_weights.astype(table.dtype)) @ table / totals

    def mean_share(self, totals: Array) -> Array:
        """(G, k) the share of its weight that a group's mean keeps, given the (G, k) sums of its weights."""
        return 1 / (1 + self.ratio * totals / self.group_weights[:, None])

    def curves(self, residuals: Array, weights: Array) -> Array:
        """(G, m) each group's best linear unbiased prediction. `weights` are (n, m), or (n, 1) with no gaps."""
        variances = self.ratio / self.group_weights[:, None]
        return self.sums(weights * residuals) * (variances * self.mean_share(self.sums(weights)))

    def runs(self, cells_per_row: int) -> list[Array]:
        """The rows in short runs that keep each group whole."""
        order = np.argsort(self.groups, kind="stable")
        ordered = self.groups[order]
        starts = np.searchsorted(ordered, [ordered[rows.start] for rows in row_blocks(len(order), cells_per_row)])
        return np.split(order, np.unique(starts)[1:])
