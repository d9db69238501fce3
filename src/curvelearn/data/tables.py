"""Tables and columns of other libraries as pandas ones, with their names."""

import sys
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import pandas as pd
import pyarrow as pa
from narwhals.exceptions import DuplicateError

from curvelearn._typing import Array

if TYPE_CHECKING:
    import xarray


def as_pandas(value: object) -> Any:
    """A table or a column of polars, Arrow or any library that narwhals knows, in pandas; anything else as it is."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value
    wrapped = _wrapped(value)
    if isinstance(wrapped, nw.Series):  # through a table, since an Arrow column alone loses its categories
        return wrapped.to_frame().to_pandas().iloc[:, 0]
    return wrapped.to_pandas() if isinstance(wrapped, nw.DataFrame) else value


def take_rows(table: object, rows: Array) -> Any:
    """Some rows of a table or a column, in its own library; None if it is neither."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return table.iloc[rows]
    wrapped = _wrapped(table)
    return wrapped[rows].to_native() if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _wrapped(value: Any) -> Any:
    if isinstance(value, pa.RecordBatch | pa.Array):  # narwhals takes only their chunked forms
        value = pa.table(value) if isinstance(value, pa.RecordBatch) else pa.chunked_array([value])
    try:
        wrapped = nw.from_native(value, pass_through=True, allow_series=True)
    except DuplicateError:
        raise ValueError("The table has more than one column of the same name. Rename one.") from None
    return wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped


def is_xarray(value: object, kind: str = "DataArray") -> bool:
    """Whether a value is an xarray object. xarray is optional, so this does not import it."""
    return isinstance(value, getattr(sys.modules.get("xarray"), kind, ()))


def rows_first(array: "xarray.DataArray") -> "xarray.DataArray":
    """A DataArray whose dimension `id`, if it has one, comes first."""
    return array.transpose(*(dim for dim in array.dims if str(dim).lower() == "id"), ...)


def coordinates(array: "xarray.DataArray | xarray.Dataset") -> list[pd.Index | None]:
    """The labels along each dimension: its index, or else the only coordinate along it, or else None."""

    def labels(dim: Hashable) -> pd.Index | None:
        if dim in array.indexes:
            return array.indexes[dim]
        along = [own for own in array.coords.values() if own.dims == (dim,)]
        return pd.Index(along[0].values, name=along[0].name) if len(along) == 1 else None

    return [labels(dim) for dim in array.dims]


def as_input_table(X: object) -> Any:
    """As `as_pandas`; and an xarray Dataset of columns, or a 2-D DataArray with named columns, as a DataFrame."""
    value = as_pandas(X)
    if is_xarray(value, "Dataset") and len(value.dims) == 1:
        return pd.DataFrame({name: part.values for name, part in value.items()}, coordinates(value)[0])
    if is_xarray(value) and value.ndim == 2:
        value = rows_first(value)
        index, columns = coordinates(value)
        return value.values if columns is None else pd.DataFrame(value.values, index, columns, copy=False)
    return value
