"""Every accepted form of X and y, brought to one: named columns of equal length whose ids agree."""

from collections.abc import Container, Mapping, Sized
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, id_texts, index_ids, listing
from curvelearn.data.column import unwrapped
from curvelearn.data.curves import Curves
from curvelearn.data.sample import Sample
from curvelearn.data.surfaces import Surfaces
from curvelearn.data.tables import as_input_table, as_pandas, is_xarray

FunctionalData: TypeAlias = Curves | Surfaces
Column: TypeAlias = FunctionalData | Array
"""Curves, surfaces, numbers (floats, NaN where missing) or categories (objects: text, None where missing)."""

MAX_COLUMNS = 10_000
SOLE_INPUT = "x"


@dataclass(frozen=True)
class Inputs:
    """Named input columns, and the ids of their rows if they have any."""

    columns: dict[str, Column]
    ids: Array | None = None
    named: bool = True  # False if the user gave no names, so that columns match by position

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, rows: Array | slice) -> Self:
        columns = {name: column[rows] for name, column in self.columns.items()}
        return type(self)(columns, None if self.ids is None else self.ids[rows], self.named)

    def replace(self, name: str, column: Column) -> Self:
        """The same inputs with one column changed."""
        return type(self)(self.columns | {name: column}, self.ids, self.named)


def as_inputs(X: object, wanted: Mapping[str, object] | None = None, categorical: Container[str] = ()) -> Inputs:
    """Check X. A column called `id` gives ids and is never an input.

    With `wanted`, named columns that it lacks are left unread. Text in a `categorical` column stays text.
    """
    if isinstance(X, Inputs):
        return X
    raw, ids, named = _raw_columns(as_input_table(X))
    for name in [name for name in raw if name.lower() == "id"]:
        ids = np.asarray(raw.pop(name))
    if len(raw) > MAX_COLUMNS:
        raise ValueError(
            f"X has {len(raw):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "If they are the points of a curve, wrap them in Curves."
        )
    if not raw:
        raise ValueError("X has no input columns. Give at least one column of curves, numbers or categories.")
    if named and wanted is not None and raw.keys() >= wanted.keys():
        raw = {name: raw[name] for name in wanted}
    columns = {name: _as_column(name, column, name in categorical) for name, column in raw.items()}
    curve_ids = check_rows_match({f"input {name!r}": column for name, column in columns.items()})
    return Inputs(columns, ids if curve_ids is None else curve_ids, named)


def _raw_columns(X: Any) -> tuple[dict[str, Any], Array | None, bool]:
    if isinstance(X, Sample):
        return {X.name or SOLE_INPUT: X}, None, False
    if isinstance(X, pd.Series):
        return {str(X.name or SOLE_INPUT): X}, index_ids(X.index), False
    if isinstance(X, pd.DataFrame | Mapping):
        names = pd.Index([str(name) for name in X], dtype=object)
        if not names.is_unique:
            raise ValueError(f"X has more than one column called {listing(names[names.duplicated()])}. Rename one.")
        ids = index_ids(X.index) if isinstance(X, pd.DataFrame) else None
        return {str(name): column for name, column in X.items()}, ids, True
    if isinstance(X, list | tuple) and any(isinstance(part, Sample) for part in X):
        raise ValueError(
            "X is a list of curves. Give several inputs as a dict by name: {'a': curves_a, 'b': curves_b}."
        )
    table = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if hasattr(X, "toarray") or table.ndim != 2:
        as_numbers(X, "X")
        raise ValueError(
            f"X must be Curves, a DataFrame, a dict of columns or a 2-D array, but it has shape {table.shape}. "
            "Reshape your data: one number a row is X.reshape(-1, 1), and an (n, h, w) array is Surfaces(X)."
        )
    if not table.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required. Add an input.")
    return {f"x{position}": column for position, column in enumerate(table.T)}, None, False


def _gathered(column: Any) -> Any:
    """A column or a list whose rows are curves or surfaces, as one sample. Anything else is left as it is."""
    if isinstance(column := unwrapped(column), Sample):
        return column
    if isinstance(column, list | tuple) or getattr(column, "ndim", 0) == 1:
        first = next(iter(column), None)
        if isinstance(first, Sample) and all(type(row) is type(first) and len(row) == 1 for row in column):
            return first.concatenate(list(column))
    return column


def _as_column(name: str, column: Any, categorical: bool) -> Column:
    column = _gathered(as_pandas(column))
    if isinstance(column, Curves | Surfaces):
        return column
    what = f"Input {name!r}"
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "fiu":
        return as_numbers(column, what).astype(float, copy=False)
    if not pd.api.types.is_list_like(column) or getattr(column, "ndim", 1) != 1:
        raise ValueError(
            f"{what} must have one value for each row, but it has shape {np.shape(column)}. "
            "Wrap an (n, m) array in Curves, an (n, h, w) array in Surfaces, or a single value in a list."
        )
    series = pd.Series(column).infer_objects()
    if len(series) and pd.api.types.is_list_like(series.iloc[0]):
        raise ValueError(f"{what} holds a list in each row. Wrap it in Curves, or use Curves.from_long.")
    if series.dtype.kind in "mM" or pd.api.types.infer_dtype(series) in ("date", "datetime", "period"):
        raise ValueError(
            f"{what} holds dates or durations. Make it the index if it names the rows, or turn it into "
            "numbers and categories, such as a day count and a weekday."
        )
    if categorical or isinstance(series.dtype, pd.CategoricalDtype) or not _is_numeric(series):
        return as_categories(series)
    return as_numbers(series, what).astype(float, copy=False)


def _is_numeric(series: pd.Series) -> bool:
    """Whether a column is meant as numbers. A stray word among them is then reported, and does not become a level."""
    if series.dtype.kind in "bfiuc":
        return series.dtype.kind != "b"
    distinct = pd.Series(series.dropna().unique(), dtype=object)
    if any(isinstance(value, Number) and not isinstance(value, bool) for value in distinct):
        return True
    numbers = pd.to_numeric(distinct, errors="coerce").dropna()
    if (numbers % 1 > 0).any():
        return len(numbers) > len(distinct) / 2
    return max(10, 0.8 * len(distinct)) < len(numbers) < len(distinct)  # whole numbers as text may be codes


def as_categories(column: pd.Series | Array) -> Array:
    """Labels as text, None where missing; 3 and 3.0 are one label."""
    values: Any = column
    if isinstance(column, pd.Series) and column.dtype.kind in "iu":
        values = column.array  # or pandas mutes RuntimeWarning for the whole process while it builds an index
    codes, levels = pd.factorize(values)
    texts = [str(int(level)) if isinstance(level, float) and level.is_integer() else str(level) for level in levels]
    return np.array([*texts, None], dtype=object)[codes]


def as_response(y: object, what: str = "y") -> FunctionalData:
    """One response as Curves or Surfaces. Numbers become curves of one point."""
    given = as_pandas(_gathered(y))
    if isinstance(given, Curves | Surfaces):
        return given
    if y is None:
        raise ValueError(f"This model requires y to be passed, but the target {what} is None.")
    if isinstance(given, pd.DataFrame):
        return Curves(given)
    values = given if is_xarray(given) else as_numbers(given, what)
    if values.ndim == 1:
        name = getattr(given, "name", None)
        numbers = Curves(np.asarray(values)[:, None], name=None if name is None else str(name))
        numbers.holds_numbers = True
        return numbers
    if values.ndim not in (2, 3):
        raise ValueError(
            f"{what} must hold a curve or a number for each row: Curves, or an array of shape (rows, points) or "
            f"(rows,). It has shape {values.shape}."
        )
    return Curves(values) if values.ndim == 2 else Surfaces(values)


def check_rows_match(columns: Mapping[str, Sized]) -> Array | None:
    """Refuse columns of different lengths, or curves whose ids disagree. Returns the curves' ids."""
    (first_name, first), *others = columns.items()
    for name, column in others:
        if len(column) != len(first):
            shapes = " and ".join(str(getattr(part, "shape", len(part))) for part in (first, column))
            raise ValueError(
                f"The {first_name} has {len(first)} rows but the {name} has {len(column)} (shapes {shapes}). "
                "Give each one row for each case; an array of shape (points, curves) needs transposing."
            )
    labelled = [(name, part.ids) for name, part in columns.items() if isinstance(part, Sample) and part.ids is not None]
    for name, ids in labelled[1:]:
        reference_name, reference = labelled[0]
        if not np.array_equal(ids, reference) and (differ := id_texts(ids) != id_texts(reference)).any():
            row = int(differ.argmax())
            raise ValueError(
                f"The ids of the {reference_name} and the {name} disagree: row {row} is "
                f"{listing([reference[row]])} in one and {listing([ids[row]])} in the other. "
                "Rows are matched by position, so put them in the same order."
            )
    return labelled[0][1] if labelled else None


def check_paired(inputs: Inputs, other: Sized, what: str) -> None:
    """Refuse a response, or any other value given for each row, that does not line up with the inputs."""
    check_rows_match({f"input {name!r}": column for name, column in inputs.columns.items()} | {what: other})
    if inputs.ids is not None and (ids := getattr(other, "ids", None)) is not None:
        # A table's index need not be the curves' ids. If it is, in another order, the rows are surely mixed up.
        own, theirs = id_texts(inputs.ids), id_texts(ids)
        if (own != theirs).any() and np.array_equal(np.sort(own), np.sort(theirs)):
            raise ValueError(
                f"X and the {what} have the same ids in different orders, from row {(own != theirs).argmax()}. "
                "Rows are matched by position, so reorder the table, as in X.loc[curves.ids]."
            )
