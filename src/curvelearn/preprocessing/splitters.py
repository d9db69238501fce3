"""The one place that decides which rows train and which are tested. Groups, repeats included, stay whole."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.types import ColumnLike

MAX_SPLITS = 100


class Split(NamedTuple):
    train: Array
    test: Array


class Splitter(Protocol):
    """Anything with the `split` of scikit-learn's splitters. X is a placeholder with the right number of rows."""

    def split(self, X: Array, y: None = None, groups: Array | None = None) -> Iterable[tuple[Array, Array]]:
        """The positions of the training rows and of the test rows, for each split."""


SplitterLike: TypeAlias = int | Splitter | Iterable[tuple[Array, Array]] | None


@dataclass(frozen=True)
class GroupFolds:
    """The default splitter: up to `count` folds of whole groups, or one that tests the share `test_share` of them.

    In time order the later half of the groups is cut into blocks, each predicted from all the rows before it.
    """

    count: int = 5
    time_ordered: bool = False
    seed: int | list[int] | np.random.Generator = 0
    test_share: float | None = None

    def split(self, X: Array, y: None = None, groups: Array | None = None) -> Iterator[Split]:
        labels, groups = np.unique(np.arange(len(X)) if groups is None else groups, return_inverse=True)
        if len(labels) == 1:  # a fold of a fold can be left with one group, whose rows then stand alone
            labels = groups = np.arange(len(groups))
        for tested in self._tested_groups(len(labels)):
            is_test = np.isin(groups, tested)
            test = np.flatnonzero(is_test)
            train = np.arange(test[0]) if self.time_ordered else np.flatnonzero(~is_test)
            if self.time_ordered and len(train) < (groups < tested[0]).sum() / 2:
                raise ValueError(
                    "The groups overlap in time, so no split can both keep each group whole and look only forward. "
                    "Use groups to judge new subjects, or time_ordered to judge later periods, but not both."
                )
            yield Split(train, test)

    def _tested_groups(self, n_groups: int) -> list[Array]:
        order = np.arange(n_groups) if self.time_ordered else np.random.default_rng(self.seed).permutation(n_groups)
        if self.test_share is not None:
            n_test = int(np.clip(round(self.test_share * n_groups), 1, n_groups - 1))
            return [order[-n_test:] if self.time_ordered else np.flatnonzero(order < n_test)]
        if self.time_ordered:
            return np.array_split(order[n_groups - n_groups // 2 :], min(self.count, n_groups // 2))
        return [np.flatnonzero(order % self.count == fold) for fold in range(min(self.count, n_groups))]


def group_splits(groups: Array, count: int, time_ordered: bool) -> list[Split]:
    """The default folds under a fixed seed, for a model's own choices."""
    return list(GroupFolds(count, time_ordered).split(groups, groups=groups))


def group_codes(groups: ColumnLike | None, n_rows: int) -> Array:
    """Each row's group as a number, in order of first appearance. Without groups, each row is its own."""
    if groups is None:
        return np.arange(n_rows)
    if (shape := np.shape(np.asarray(groups, object))) != (n_rows,):
        raise ValueError(f"groups must have one label for each of the {n_rows} rows; its shape is {shape}.")
    codes = pd.factorize(np.asarray(groups, object))[0]
    if (codes < 0).any():
        raise ValueError(f"groups is missing in row {(codes < 0).argmax()}. Give every row a group.")
    return codes


def as_splitter(
    cv: SplitterLike, time_ordered: bool, seed: list[int] | np.random.Generator
) -> Splitter | Iterable[tuple[Array, Array]]:
    """A user's `cv`, with None and numbers turned into the default splitter."""
    if cv is None or isinstance(cv, int | np.integer):
        return GroupFolds(5 if cv is None else check_count("cv", cv, 2, MAX_SPLITS), time_ordered, seed)
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number of folds, a splitter or a list of (train, test) positions, not {cv!r}.")
    return cv


def make_splits(
    splitter: Splitter | Iterable[tuple[Array, Array]], passed: Array, rows: Array, groups: Array, time_ordered: bool
) -> list[Split]:
    """Checked splits, as positions among the rows that are used.

    passed : the group of each row that the user passed. Their own splitter sees all of those rows
    rows, groups : the positions of the rows that are used, and their groups, in which repeats are joined
    """
    if isinstance(splitter, GroupFolds):
        return list(splitter.split(rows, groups=groups))
    declared = passed if len(np.unique(passed)) < len(passed) else None
    pairs = splitter if isinstance(splitter, Iterable) else splitter.split(np.zeros((len(passed), 1)), None, declared)
    splits = []
    for number, pair in enumerate(islice(pairs, MAX_SPLITS + 1)):
        if number == MAX_SPLITS:
            raise ValueError(f"cv makes more than {MAX_SPLITS} splits, and each is a whole fit. Use fewer.")
        train, test = (np.flatnonzero(np.isin(rows, _positions(part, len(passed)))) for part in pair)
        if np.isin(passed[rows[train]], passed[rows[test]]).any():
            raise ValueError(
                f"Split {number} of cv has {'a row' if declared is None else 'a group'} on both sides, which would "
                "flatter the model. Use a splitter that keeps them apart, such as GroupKFold."
            )
        train = train[~np.isin(groups[train], groups[test])]  # near-duplicates of the test rows
        if len(train) < 2 or not len(test):
            raise ValueError(f"Split {number} of cv has too few usable rows. It needs two to train on and one to test.")
        if time_ordered and train.max() > test.min():
            raise ValueError(
                f"Rows are in time order, but split {number} of cv trains on later rows than it tests. "
                "Use a forward splitter, such as TimeSeriesSplit."
            )
        splits.append(Split(train, test))
    if not splits:
        raise ValueError("cv gave no splits. Pass a splitter or a list, as a generator can be used only once.")
    return splits


def _positions(part: Array, n_rows: int) -> Array:
    try:
        return np.arange(n_rows)[np.asarray(part)]
    except IndexError:
        raise ValueError(f"cv must give whole-number positions among the {n_rows} rows. Check its splits.") from None
