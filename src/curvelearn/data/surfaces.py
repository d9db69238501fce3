"""A sample of surfaces on one rectangular grid."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_ids, as_numbers
from curvelearn.data.headers import given_times, header_times
from curvelearn.data.sample import Sample, joined_ids
from curvelearn.data.tables import as_pandas, coordinates, is_xarray, rows_first

if TYPE_CHECKING:
    from curvelearn.data.types import ColumnLike


class Surfaces(Sample):
    """A sample of surfaces, such as images or fields, one to a row.

    Parameters
    ----------
    values : (n, h, w) array or xarray DataArray
        NaN marks a point that was not observed.
    grid : pair of (h,) and (w,) arrays, optional
        The coordinates along each axis; by default a DataArray's own, or else evenly spaced on [0, 1].
    ids : (n,) array, optional
        A label for each surface.
    name : str, optional
        A label for plots and messages.
    axis_names : pair of str, optional
        Labels for the two axes; by default a DataArray's dimensions, or else "u" and "v".
    """

    def __init__(
        self,
        values: ArrayLike,
        grid: Sequence[ArrayLike] | None = None,
        *,
        ids: "ColumnLike | None" = None,
        name: str | None = None,
        axis_names: tuple[str, str] | None = None,
    ) -> None:
        source = as_pandas(values)
        own_axes: list[pd.Index | None] = [None, None]
        if is_xarray(source) and source.ndim == 3:
            source, name = rows_first(source), name or (None if source.name is None else str(source.name))
            own_ids, *own_axes = coordinates(source)
            ids = own_ids if ids is None else ids
            axis_names = axis_names or (str(source.dims[1]), str(source.dims[2]))
        array = as_numbers(source, name or "values")
        if array.ndim != 3 or 0 in array.shape[1:]:
            raise ValueError(
                f"Surfaces needs values of shape (surfaces, height, width), but they have shape {array.shape}."
            )
        found = [header_times(axis) for axis in own_axes] if grid is None else [given_times(axis) for axis in grid]
        self.default_grid = not any(found)
        axes = [times.grid if times else np.linspace(0, 1, array.shape[1 + k]) for k, times in enumerate(found)]
        sizes = tuple(map(len, axes))
        if sizes != array.shape[1:]:
            raise ValueError(
                f"The values have shape {array.shape} but the grid's axes have lengths {sizes[:3]}. "
                "Pass grid=(u, v), and values of shape (surfaces, len(u), len(v))."
            )
        for position, axis in enumerate(axes):
            ordered, order = np.unique(axis, return_index=True)
            if len(ordered) < len(axis):
                raise ValueError(f"Axis {position} of the grid repeats a coordinate. Give each one once.")
            if (ordered != axis).any():
                array, axes[position] = array.take(order, position + 1), ordered
        self._values, self.grid = array, (axes[0], axes[1])
        self.ids, self.name, self.axis_names = as_ids(ids, len(array)), name, axis_names or ("u", "v")

    @property
    def values(self) -> Array:
        return self._values

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    @property
    def domain(self) -> tuple[tuple[float, float], ...]:
        """The range of each axis."""
        return tuple((float(axis[0]), float(axis[-1])) for axis in self.grid)

    def with_table(self, values: Array) -> Self:
        """The same surfaces with other (n, h, w) values."""
        return self._copy_with(_values=values)

    def to_long(self) -> pd.DataFrame:
        """The observed points as columns `id`, `u`, `v` and `value`."""
        rows, i, j = np.nonzero(~np.isnan(self._values))
        columns = {"id": self.labels[rows], "u": self.grid[0][i], "v": self.grid[1][j]}
        return pd.DataFrame(columns | {"value": self._values[rows, i, j]})

    def _take(self, rows: Array | slice) -> Self:
        return self.with_table(self._values[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        if not all(np.array_equal(a, b) for part in parts for a, b in zip(part.grid, first.grid, strict=True)):
            raise ValueError("Surfaces can be joined only if they have the same grid.")
        values = np.concatenate([part.values for part in parts])
        return cls(values, first.grid, ids=joined_ids(parts), name=first.name, axis_names=first.axis_names)

    def __repr__(self) -> str:
        n, height, width = self.shape
        gaps = int(np.isnan(self._values).sum())
        return (
            f"Surfaces{f' {self.name!r}' if self.name else ''}: {n:,} surface{'s' * (n != 1)}, "
            f"{height} by {width} points" + (f", {gaps:,} missing" if gaps else "")
        )
