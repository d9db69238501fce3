"""Curves or surfaces as a pandas column, so that splitters and pipelines can carry them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray, ExtensionDtype

from curvelearn._typing import Array
from curvelearn.data.sample import Sample


class SampleDtype(ExtensionDtype):
    name = "curves"
    type = Sample

    @classmethod
    def construct_array_type(cls) -> Any:
        return SampleArray


class SampleArray(ExtensionArray):
    """A read-only column that holds one `Curves` or `Surfaces`."""

    dtype = SampleDtype()

    def __init__(self, sample: Sample) -> None:
        self.sample = sample

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> "SampleArray":
        if isinstance(scalars, SampleArray):
            return scalars
        parts = list(scalars)
        if not parts or not all(isinstance(part, Sample) for part in parts):
            raise TypeError("A column of curves can be built only from Curves or Surfaces.")
        return cls(parts[0].concatenate(parts))

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence["SampleArray"]) -> "SampleArray":
        return cls._from_sequence([part.sample for part in to_concat])

    def __len__(self) -> int:
        return len(self.sample)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            (key,) = (part for part in key if part is not ...)
        if pd.api.types.is_integer(key):
            return self.sample[key]
        return SampleArray(self.sample[pd.api.indexers.check_array_indexer(self, key)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self.sample, dtype=object, count=len(self))

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, SampleArray) or len(other) != len(self):
            return np.zeros(len(self), bool)
        pairs = zip(self.sample, other.sample, strict=True)
        return np.array([a.to_long().iloc[:, 1:].equals(b.to_long().iloc[:, 1:]) for a, b in pairs], bool)

    @property
    def nbytes(self) -> int:
        return 8 * len(self.sample.to_long())

    def isna(self) -> Array:
        return np.zeros(len(self), bool)

    def take(
        self, indices: Sequence[int | np.integer] | Array, *, allow_fill: bool = False, fill_value: object = None
    ) -> "SampleArray":
        rows = np.asarray(indices, dtype=int)
        if allow_fill and (rows < 0).any():
            raise ValueError(
                f"{(rows < 0).sum()} rows of the table have no curve, because its index and the curves' ids "
                "differ. To match rows by position, use curves.to_series(index=table.index)."
            )
        return SampleArray(self.sample[rows])

    def copy(self) -> "SampleArray":
        return SampleArray(self.sample)

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return lambda row: f"<{len(row.to_long())} points>"


def unwrapped(value: object) -> Any:
    """The curves or surfaces in a column of them; anything else as it is."""
    return value.array.sample if isinstance(value, pd.Series) and isinstance(value.array, SampleArray) else value
