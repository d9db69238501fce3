"""What curves and surfaces share: rows with ids that index, join and convert as an array does."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks


class Sample(ABC):
    """A sample of functions, one to a row."""

    ids: Array | None
    name: str | None
    default_grid = False  # no grid was given, so the points were spread over [0, 1]
    holds_numbers = False  # it was given as one number a row, and is held as curves of one point

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of `np.asarray(self)`."""

    @property
    @abstractmethod
    def values(self) -> Array:
        """The values on the grid, NaN where not observed."""

    @abstractmethod
    def _take(self, rows: Array | slice) -> Self:
        """The values of some rows. The caller selects their ids."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of all the parts, in order."""

    @abstractmethod
    def to_long(self) -> pd.DataFrame:
        """A table with one row for each observed point."""

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[:0].values.dtype

    @property
    def n_observed(self) -> Array:
        """How many points of each row were observed."""
        values, counts = self.values, np.empty(len(self), int)
        for rows in row_blocks(len(self), values[:1].size):
            counts[rows] = (~np.isnan(values[rows])).sum(axis=tuple(range(1, values.ndim)))
        return counts

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, tuple):  # scikit-learn asks for sample[rows, ...]
            key, *rest = key
            if not all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in rest):
                raise IndexError("Only rows can be selected. Use np.asarray(...) to pick out points.")
        rows = key if isinstance(key, slice) else _as_rows(key)
        sample = self._take(rows)
        sample.ids = None if self.ids is None else self.ids[rows]
        return sample

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy or None)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        # cross_val_predict joins predictions with np.concatenate, which would lose their grid and ids.
        if function is np.concatenate and all(type(part) is type(self) for part in args[0]):
            axis = args[1] if len(args) > 1 else kwargs.get("axis", 0)
            if axis == 0:
                return self.concatenate(args[0])
        return function(*_as_arrays(args), **{key: _as_arrays(value) for key, value in kwargs.items()})

    def to_series(self, index: pd.Index | Array | list[Hashable] | None = None) -> pd.Series:
        """A column for a DataFrame, indexed by `index` or else by the ids."""
        from curvelearn.data.column import SampleArray

        return pd.Series(SampleArray(self), index=self.ids if index is None else index, name=self.name)

    def renamed(self, name: str) -> Self:
        """The same rows under another name."""
        return self._copy_with(name=name)

    @property
    def labels(self) -> Array:
        """The ids, or the row numbers where there are none."""
        return np.arange(len(self)) if self.ids is None else self.ids

    def _copy_with(self, **attributes: object) -> Self:
        sample = copy.copy(self)
        vars(sample).update(attributes)
        return sample


def joined_ids(parts: Sequence[Sample]) -> Array | None:
    """The ids of the parts in order, if they all have them."""
    ids = [part.ids for part in parts if part.ids is not None]
    if len(ids) < len(parts):
        return None
    return np.concatenate(ids, dtype=object if len({part.dtype.kind for part in ids}) > 1 else None)


def _as_rows(key: Any) -> Array:
    rows = np.atleast_1d(key)
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iub"):
        raise IndexError(f"Select rows with integers, a slice or a mask, not {key!r}.")
    return rows if len(rows) else rows.astype(int)


def _as_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_as_arrays(item) for item in value)
    return value.values if isinstance(value, Sample) else value
