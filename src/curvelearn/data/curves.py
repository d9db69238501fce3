"""A sample of curves, on one grid or each at its own times."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_domain, as_ids, as_numbers, index_ids, listing
from curvelearn.data.headers import given_times, header_times
from curvelearn.data.sample import Sample, joined_ids
from curvelearn.data.tables import as_pandas, coordinates, is_xarray, rows_first

if TYPE_CHECKING:
    from curvelearn.data.types import ColumnLike, CurvesLike, Table


class Points(NamedTuple):
    """Observed points, by curve and then time."""

    rows: Array
    times: Array
    values: Array


class Curves(Sample):
    """A sample of curves, one to a row.

    Parameters
    ----------
    values : (n, m) array, wide table (pandas, polars or Arrow) or xarray DataArray
        NaN marks a point that was not observed. A table's index, or its column `id`, gives the ids.
    grid : (m,) array, optional
        The times of the columns. By default the headers or coordinates if they are times, and otherwise
        evenly spaced on [0, 1]. Clock times and durations become hours, and dates become days since 1970.
        Columns are sorted by time, and columns with the same time are averaged.
    ids : (n,) array, optional
        A label for each curve.
    domain : (start, end), optional
        The interval that the curves live on; by default the range of their times.
    periodic : bool
        The end of the domain joins its start. Without a `domain`, the period is the range of the times
        plus one step, so that hours 0 to 23 have period 24.
    name, time_name : str, optional
        Labels for plots and messages, such as "demand (MW)" and "hour".

    Examples
    --------
    >>> Curves([[1.0, 2.0, 4.0], [0.0, np.nan, 1.0]], grid=[0, 6, 12], name="load")
    Curves 'load': 2 curves, 3 points on [0, 12], 1 missing
    """

    def __init__(
        self,
        values: "CurvesLike",
        grid: ArrayLike | None = None,
        *,
        ids: "ColumnLike | None" = None,
        domain: tuple[float, float] | None = None,
        periodic: bool = False,
        name: str | None = None,
        time_name: str | None = None,
    ) -> None:
        source, headers = as_pandas(values), None
        own_ids: ArrayLike | None = None
        if is_xarray(source) and source.ndim == 2:
            source, name = rows_first(source), name or (None if source.name is None else str(source.name))
            own_ids, headers = coordinates(source)
        elif isinstance(source, pd.DataFrame):
            source = _indexed_by_id(source)
            own_ids, headers = index_ids(source.index), source.columns
        ids = own_ids if ids is None else ids
        matrix = as_numbers(source, name or "values")
        if matrix.ndim != 2 or not matrix.shape[1]:
            raise ValueError(
                f"Curves needs values of shape (curves, points), but they have shape {matrix.shape}. "
                "For one curve use values.reshape(1, -1); for (n, h, w) use Surfaces."
            )
        found = header_times(headers) if grid is None else given_times(grid)
        times, unit = found or (np.linspace(0, 1, matrix.shape[1]), None)
        if len(times) != matrix.shape[1]:
            remedy = "Transpose them." if len(times) == len(matrix) else "Give one time for each column."
            raise ValueError(
                f"The grid has {len(times)} times but the values have shape {matrix.shape}, which should "
                f"be (curves, {len(times)}). {remedy}"
            )
        if (np.diff(times) <= 0).any():
            merged = pd.DataFrame(matrix.T).groupby(times).mean()
            matrix, times = merged.to_numpy().T, merged.index.to_numpy()
        self._stored: Array | Points = matrix
        self.grid, self.default_grid = times, found is None
        self._describe(len(matrix), times, ids, domain, periodic, name, time_name or unit)

    def _describe(self, n: int, times: Array, ids: Any, domain: Any, periodic: bool, name: Any, time_name: Any) -> None:
        self._length, self.ids = n, as_ids(ids, n)
        self.domain = as_domain(domain, times)
        if periodic and domain is None and len(self.grid) > 1:
            self.domain = (self.domain[0], self.domain[1] + float(np.median(np.diff(self.grid))))
        self.periodic, self.name, self.time_name = bool(periodic), name, time_name

    @classmethod
    def from_long(
        cls,
        frame: "Table",
        id: str = "id",
        time: str = "time",
        value: str = "value",
        *,
        domain: tuple[float, float] | None = None,
        periodic: bool = False,
    ) -> Self:
        """Curves from a table (pandas, polars or Arrow) with one row for each observation.

        Ids keep their order of first appearance, and an id whose values are all missing stays, as an
        empty curve. Values at the same time in one curve are averaged.
        """
        if not isinstance(frame := as_pandas(frame), pd.DataFrame):
            raise ValueError(f"from_long needs a table with named columns, not a {type(frame).__name__}.")
        if levels := [name for name in (id, time) if name in frame.index.names and name not in frame.columns]:
            frame = frame.reset_index(levels)
        if absent := [column for column in (id, time, value) if column not in frame.columns]:
            raise ValueError(f"The table has no column {listing(absent)}. It has {listing(frame.columns, 20)}.")
        rows, ids = pd.factorize(frame[id])
        times = as_numbers(frame[time], f"Column {time!r}").astype(float)
        values = as_numbers(frame[value], f"Column {value!r}").astype(float)
        for column, lacking in ((id, rows < 0), (time, np.isnan(times) & ~np.isnan(values))):
            if lacking.any():
                raise ValueError(
                    f"Column {column!r} is empty in row {listing(frame.index[lacking])}. Fill it in or remove the row."
                )
        timed = ~np.isnan(times)
        points = Points(rows[timed], times[timed], values[timed])
        labels = {"name": str(value), "time_name": str(time)}
        return cls.from_points(points, len(ids), ids=ids, domain=domain, periodic=periodic, **labels)

    @classmethod
    def from_points(
        cls,
        points: Points,
        n_curves: int,
        *,
        ids: "ColumnLike | None" = None,
        domain: tuple[float, float] | None = None,
        periodic: bool = False,
        name: str | None = None,
        time_name: str | None = None,
    ) -> Self:
        """Curves from arrays of row numbers, times and values, in any order."""
        curves = cls.__new__(cls)
        columns, grid = pd.factorize(points.times, sort=True, use_na_sentinel=False)
        if len(grid):  # 3 * 0.1 and 0.3 are one time
            distinct = np.diff(grid, prepend=-np.inf) > 1e-14 * np.ptp(grid)
            grid, columns = grid[distinct], (np.cumsum(distinct) - 1)[columns]
        cells, means = points.rows.astype(np.int64) * len(grid) + columns, points.values.astype(float)
        if (cells[1:] <= cells[:-1]).any():  # rows that are in order, each time once, need no averaging
            cells, cell_of = np.unique(cells, return_inverse=True)
            seen = ~np.isnan(means)
            means = group_means(cell_of[seen], means[seen], len(cells))
        if len(cells) == n_curves * len(grid) > 0:
            curves._stored, curves.grid = means.reshape(n_curves, -1), grid
        else:
            observed = ~np.isnan(means)
            rows, columns = np.divmod(cells[observed], max(len(grid), 1))
            curves._stored = Points(rows, grid[columns], means[observed])
        curves._describe(n_curves, grid, ids, domain, periodic, name, time_name)
        return curves

    @cached_property
    def grid(self) -> Array:
        """The common times; for irregular curves, the union of their times."""
        return np.unique(self.points.times)

    @property
    def irregular(self) -> bool:
        """Whether each curve has its own times, and only the observed points are stored."""
        return isinstance(self._stored, Points)

    @property
    def points(self) -> Points:
        """The observed points, by curve and then time."""
        if isinstance(self._stored, Points):
            return self._stored
        rows, columns = np.nonzero(~np.isnan(self._stored))
        return Points(rows, self.grid[columns], self._stored[rows, columns])

    @property
    def values(self) -> Array:
        if not isinstance(self._stored, Points):
            return self._stored
        matrix = np.full(self.shape, np.nan)
        matrix[self._stored.rows, np.searchsorted(self.grid, self._stored.times)] = self._stored.values
        return matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self._length, len(self.grid)

    def __len__(self) -> int:
        return self._length

    @property
    def n_observed(self) -> Array:
        return np.bincount(self.points.rows, minlength=len(self)) if self.irregular else super().n_observed

    @property
    def lengths(self) -> Array:
        """The time from each curve's first observed point to its last; NaN if it has none."""
        rows, times, _ = self.points
        by_curve = pd.Series(times).groupby(rows)
        return (by_curve.last() - by_curve.first()).reindex(range(len(self))).to_numpy(copy=True)

    def with_values(self, observed: Array) -> Self:
        """The same curves with a new value at each observed point, given in the order of `points`."""
        if isinstance(self._stored, Points):
            return self._copy_with(_stored=self._stored._replace(values=observed))
        table = np.full(self.shape, np.nan)
        table[~np.isnan(self._stored)] = observed
        return self.with_table(table)

    def with_table(self, values: Array) -> Self:
        """Curves on a common grid, with other (n, m) values."""
        return self._copy_with(_stored=values)

    def with_points(self, points: Points) -> Self:
        """Irregular curves, with other points."""
        curves = self._copy_with(_stored=points)
        vars(curves).pop("grid", None)  # the cached union of the old times
        return curves

    def mean_curve(self) -> "Curves":
        """The mean at each time, over the curves that were observed then."""
        _, times, values = self.points
        means = group_means(np.searchsorted(self.grid, times), values, len(self.grid))
        return Curves(means[None], self.grid, **self._description())

    def to_long(self) -> pd.DataFrame:
        """The observed points as columns `id`, `time` and `value`, by curve and then time."""
        rows, times, values = self.points
        return pd.DataFrame({"id": self.labels[rows], "time": times, "value": values})

    def to_wide(self) -> pd.DataFrame:
        """A table with a row for each curve and a column for each time."""
        return pd.DataFrame(self.values, index=pd.Index(self.labels, name="id"), columns=self.grid)

    def _description(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("domain", "periodic", "name", "time_name")}

    def _take(self, rows: Array | slice) -> Self:
        if not isinstance(self._stored, Points):
            table = self._stored[rows]
            return self._copy_with(_stored=table, _length=len(table))
        chosen = np.arange(len(self))[rows]
        starts, ends = np.searchsorted(self._stored.rows, [chosen, chosen + 1])
        new_rows = np.repeat(np.arange(len(chosen)), ends - starts)
        kept = np.arange(len(new_rows)) + (ends - np.cumsum(ends - starts))[new_rows]
        points = Points(new_rows, self._stored.times[kept], self._stored.values[kept])
        return self._copy_with(_length=len(chosen)).with_points(points)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        domain = (min(part.domain[0] for part in parts), max(part.domain[1] for part in parts))
        description: dict[str, Any] = first._description() | {"domain": domain, "ids": joined_ids(parts)}
        if all(not part.irregular and np.array_equal(part.grid, first.grid) for part in parts):
            return cls(np.concatenate([part.values for part in parts]), first.grid, **description)
        starts = np.cumsum([0, *map(len, parts)])
        rows, times, values = zip(*(part.points for part in parts), strict=True)
        shifted = np.concatenate([part + start for part, start in zip(rows, starts, strict=False)])
        points = Points(shifted, np.concatenate(times), np.concatenate(values))
        return cls.from_points(points, int(starts[-1]), **description)

    def __repr__(self) -> str:
        if isinstance(self._stored, Points):
            counts = self.n_observed if len(self) else np.zeros(1, int)
            size, gaps = " to ".join(map(str, sorted({counts.min(), counts.max()}))) + " points each", 0
        else:
            size, gaps = f"{len(self.grid)} points", int(np.isnan(self._stored).sum())
        return (
            f"Curves{f' {self.name!r}' if self.name else ''}: {len(self):,} curve{'s' * (len(self) != 1)}, "
            f"{size} on [{self.domain[0]:g}, {self.domain[1]:g}]"
            + (", periodic" if self.periodic else "")
            + (f", {gaps:,} missing" if gaps else "")
        )


def group_means(groups: Array, values: Array, n_groups: int) -> Array:
    """The mean of the values in each group, numbered from 0; NaN for a group that has none."""
    if (groups[1:] > groups[:-1]).all():  # each has at most one
        means = np.full(n_groups, np.nan)
        means[groups] = values
        return means
    counts = np.bincount(groups, minlength=n_groups)
    return np.bincount(groups, values, n_groups) / np.where(counts, counts, np.nan)


def _indexed_by_id(frame: pd.DataFrame) -> pd.DataFrame:
    """A wide table whose column `id`, if it has one, is the index."""
    found = [j for j, header in enumerate(frame.columns.get_level_values(0)) if str(header).lower() == "id"]
    return frame.set_index(frame.columns[found[0]]) if found else frame
