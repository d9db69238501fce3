"""Splits of the rows that keep groups whole and, for data in time order, look only forward."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from curvelearn._typing import Array


class Fold(NamedTuple):
    train: Array
    test: Array


def group_codes(groups: Any, n_rows: int) -> Array:
    """Each row's group as a number, in order of first appearance. Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    if np.ndim(groups) != 1 or len(groups) != n_rows:
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; its shape is {np.shape(groups)}.")
    codes = pd.factorize(pd.Series(groups))[0]
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {(codes < 0).argmax()}. Give every row a group.")
    return codes


def make_folds(groups: Array, count: int, time_ordered: bool, rng: np.random.Generator) -> list[Fold]:
    """Up to `count` folds of the rows, whose groups are numbered in order of first appearance.

    In time order the later half of the groups is cut into `count` blocks, each predicted from all before it.
    """
    groups, n_groups = _renumbered(groups)
    if not time_ordered:
        count = min(count, n_groups)
        fold_of = (rng.permutation(n_groups) % count)[groups]
        return [Fold(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(count)]
    later = np.arange(n_groups - n_groups // 2, n_groups)
    return [_forward(groups, block[0], block[-1]) for block in np.array_split(later, min(count, len(later)))]


def hold_out(groups: Array, share: float, time_ordered: bool, rng: np.random.Generator) -> Fold:
    """One split that tests on about `share` of the groups: the last ones, if rows are in time order."""
    groups, n_groups = _renumbered(groups)
    n_test = int(np.clip(round(share * n_groups), 1, n_groups - 1))
    if time_ordered:
        return _forward(groups, n_groups - n_test, n_groups - 1)
    tested = (rng.permutation(n_groups) < n_test)[groups]
    return Fold(np.flatnonzero(~tested), np.flatnonzero(tested))


def _renumbered(groups: Array) -> tuple[Array, int]:
    """Groups as 0, 1, 2, ... A fold of a fold can be left with one group; its rows then stand alone."""
    labels, codes = np.unique(groups, return_inverse=True)
    return (codes, len(labels)) if len(labels) > 1 else (np.arange(len(groups)), len(groups))


def _forward(groups: Array, first: int, last: int) -> Fold:
    test = np.flatnonzero((groups >= first) & (groups <= last))
    train = np.arange(test[0])
    if len(train) < (groups < first).sum() / 2:
        raise ValueError(
            "The groups overlap in time, so no split can both keep each group whole and look only forward. "
            "Use groups to judge new subjects, or time_ordered to judge later periods, but not both."
        )
    return Fold(train, test)
