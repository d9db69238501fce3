"""The one place that decides which rows train and which are tested. Groups, repeats included, stay whole."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import as_categories
from curvelearn.data.tables import as_pandas
from curvelearn.data.types import ColumnLike

GroupsLike: TypeAlias = ColumnLike | Mapping[str, ColumnLike] | pd.DataFrame

MAX_SPLITS = 100


class Split(NamedTuple):
    train: Array
    test: Array


class Splitter(Protocol):
    """Anything with the `split` of scikit-learn's splitters. X holds only each row's position, and y is None."""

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
    seed: int | list[int] = 0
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


class GroupLabels(NamedTuple):
    """Each row's subject as text, so that 3, 3.0 and "3" are one; and its visit within the subject, if there are any.

    A label that is missing is empty.
    """

    subjects: Array
    visits: Array | None = None
    names: tuple[str, ...] = ("subject",)

    @classmethod
    def of(cls, groups: GroupsLike, n_rows: int) -> Self:
        columns = group_columns(groups, n_rows)
        texts = [pd.Series(as_categories(labels)).fillna("").to_numpy(str) for labels in columns.values()]
        return cls(texts[0], texts[1] if len(texts) > 1 else None, tuple(columns))

    def take(self, rows: Array) -> "GroupLabels":
        return GroupLabels(self.subjects[rows], None if self.visits is None else self.visits[rows], self.names)


def group_columns(groups: GroupsLike, n_rows: int) -> dict[str, Array]:
    """One column of labels by its name; or, for nested groups, the outer one and then the inner."""
    table = as_pandas(groups)
    several = isinstance(table, Mapping | pd.DataFrame)
    columns = dict(table.items()) if several else {getattr(table, "name", None) or "subject": table}
    if not 1 <= len(columns) <= 2:
        raise ValueError(
            f"groups has {len(columns)} columns. Give one, or for nested groups two: the subject, and then the visit."
        )
    labels = {str(name): np.asarray(column, object) for name, column in columns.items()}
    for column in labels.values():
        if column.shape != (n_rows,):
            raise ValueError(f"groups must have one label for each of the {n_rows} rows; its shape is {column.shape}.")
    return labels


class PassedGroups(NamedTuple):
    """The user's `labels`, if any, and their `codes` in order of first appearance. With none, each row is its own.

    Of nested groups those are the outer ones, and `columns` has both levels.
    """

    labels: Array | None
    codes: Array
    columns: dict[str, Array] | None = None

    @classmethod
    def of(cls, groups: GroupsLike | None, n_rows: int) -> Self:
        if groups is None:
            return cls(None, np.arange(n_rows))
        columns = group_columns(groups, n_rows)
        for labels in columns.values():
            if (missing := pd.isna(labels)).any():
                raise ValueError(f"groups is missing in row {missing.argmax()}. Give every row a group.")
        labels = next(iter(columns.values()))
        return cls(pd.Series(labels).infer_objects().to_numpy(), pd.factorize(labels)[0], columns)


def as_splitter(cv: SplitterLike, time_ordered: bool, seed: int) -> Splitter | Iterable[tuple[Array, Array]]:
    """A user's `cv`, with None and numbers turned into the default splitter. One that has no seed takes this one."""
    if cv is None or isinstance(cv, int | np.integer):
        return GroupFolds(5 if cv is None else check_count("cv", cv, 2, MAX_SPLITS), time_ordered, [seed, 1])
    if isinstance(cv, str | type) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(f"cv must be a number of folds, a splitter or a list of (train, test) positions, not {cv!r}.")
    if getattr(cv, "random_state", 0) is None:
        cv = copy.copy(cv)
        vars(cv)["random_state"] = seed % 2**32
    return cv


def make_splits(
    splitter: Splitter | Iterable[tuple[Array, Array]], passed: PassedGroups, rows: Array, groups: Array, ordered: bool
) -> list[Split]:
    """Checked splits, as positions among the `rows` that are used. Their `groups` also join near-duplicates.

    A user's own splitter sees all the rows that were passed. `ordered` says that they are in time order.
    """
    if isinstance(splitter, GroupFolds):
        return list(splitter.split(rows, groups=groups))
    splits = []
    for number, pair in enumerate(_own_splits(splitter, passed)):
        train, test = (np.flatnonzero(np.isin(rows, part)) for part in pair)
        if np.isin(passed.codes[rows[train]], passed.codes[rows[test]]).any():
            raise ValueError(
                f"Split {number} of cv has {'a row' if passed.labels is None else 'a group'} on both sides, which "
                "would flatter the model. Use a splitter that keeps them apart, such as GroupKFold."
            )
        if not len(test):  # its rows are copies, or have no weight or no response
            continue
        train = train[~np.isin(groups[train], groups[test])]
        if len(train) < 2:
            raise ValueError(f"Split {number} of cv trains on under two distinct rows with a weight. Use fewer splits.")
        if ordered and train.max() > test.min():
            raise ValueError(
                f"Rows are in time order, but split {number} of cv trains on later rows than it tests. "
                "Use a forward splitter, such as TimeSeriesSplit."
            )
        splits.append(Split(train, test))
    if not splits:
        raise ValueError("cv gave no splits. Pass a splitter or a list, as a generator can be used only once.")
    return splits


def _own_splits(splitter: Splitter | Iterable[tuple[Array, Array]], passed: PassedGroups) -> list[Split]:
    positions = np.arange(len(passed.codes))
    try:
        pairs = splitter if isinstance(splitter, Iterable) else splitter.split(positions[:, None], None, passed.labels)
        splits = [Split(positions[train], positions[test]) for train, test in islice(pairs, MAX_SPLITS + 1)]
    except (IndexError, TypeError, ValueError) as error:
        raise ValueError(
            f"cv must give pairs of (train, test) positions among the {len(positions)} rows, without needing y. "
            f"It failed with: {error}"
        ) from error
    if len(splits) > MAX_SPLITS:
        raise ValueError(f"cv makes more than {MAX_SPLITS} splits, and each is a whole fit. Use fewer.")
    return splits
