"""Training data with its splits, each of which may be encoded by what its own training rows show."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import GroupFolds, Split, SplitterLike, as_splitter, make_splits


class Fold(NamedTuple):
    """Encoded rows, and the positions among them of those to train on and those to test."""

    data: Dataset
    train: Array
    test: Array

    @property
    def training(self) -> Dataset:
        return self.data[self.train]


@dataclass(frozen=True, eq=False)
class Folds:
    """All the `data`, and its `splits`. Iterating gives each split as a `Fold`.

    `nested` holds folds with encoders of their own, in which a model must learn everything afresh. Without it the
    folds share the encoders of `data`, and a model may share its tuning between them.
    """

    data: Dataset
    splits: list[Split]
    nested: list[Fold] | None = None

    @classmethod
    def of(cls, data: Dataset, cv: SplitterLike) -> Self:
        """Folds are nested in time order, where sharing would leak the future, and under a user's own splitter."""
        splitter, splits = as_splitter(cv, data.time_ordered, data.seed), []
        untested = np.ones(len(data), bool)
        for train, test in make_splits(splitter, data.source.groups, data.rows, data.groups, data.time_ordered):
            if untested[test].any():  # a row that several splits test counts only in the first
                splits.append(Split(train, test[untested[test]]))
                untested[test] = False
        if isinstance(splitter, GroupFolds) and not data.time_ordered:
            return cls(data, splits)
        return cls(data, splits, [_encoded_afresh(data, split) for split in splits])

    def __len__(self) -> int:
        return len(self.splits)

    def __iter__(self) -> Iterator[Fold]:
        return iter(self.nested or (Fold(self.data, *split) for split in self.splits))

    def __getitem__(self, which: slice) -> Self:
        return type(self)(self.data, self.splits[which], self.nested and self.nested[which])

    def map(self, change: Callable[[Dataset], Dataset]) -> Self:
        """The folds with a change made to each encoding of the data."""
        nested = self.nested and [fold._replace(data=change(fold.data)) for fold in self.nested]
        return replace(self, data=change(self.data), nested=nested)

    def subsampled(self, most_rows: int | None) -> Self:
        """The folds with training rows left out at random, down to about `most_rows`."""
        if most_rows is None or len(self.data) <= most_rows:
            return self
        kept = self.data.rng(6).random(len(self.data)) < most_rows / len(self.data)
        kept[np.concatenate([split.test for split in self.splits])] = True
        nested = []
        for data, *split in self.nested or ():
            own = np.isin(data.rows, self.data.rows[kept])
            nested.append(Fold(data[own], *_among(own, *split)))
        return type(self)(self.data[kept], [_among(kept, *split) for split in self.splits], nested or None)


def _among(kept: Array, train: Array, test: Array) -> Split:
    """A split as positions among the rows in the mask `kept`."""
    position = np.cumsum(kept) - 1
    return Split(position[train[kept[train]]], position[test])


def _encoded_afresh(data: Dataset, split: Split) -> Fold:
    used = np.isin(np.arange(len(data)), np.concatenate(split))
    own = _among(used, *split)
    return Fold(data.encoded_afresh(np.flatnonzero(used), own.train), *own)
