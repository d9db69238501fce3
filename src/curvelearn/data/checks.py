"""Turn what a user passes into arrays of known form, or say plainly why that is not possible."""

import inspect
import warnings
from collections.abc import Iterable
from itertools import takewhile
from traceback import walk_stack
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.notices import hold
from curvelearn.data.rows import row_blocks
from curvelearn.data.tables import as_pandas


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    texts = [repr(item.item() if isinstance(item, np.generic) else item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    if hold(message, category):
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe()))
    depth = sum(1 for _ in takewhile(lambda module: module.startswith("curvelearn."), modules))
    warnings.warn(message, category, stacklevel=depth + 1)


def as_numbers(values: object, what: str) -> Array:
    """`values` as floats, NaN where missing. Float arrays are not copied, so a memory map stays one."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{what} is a sparse matrix. Pass a dense array, from .toarray().")
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{what} has rows of different lengths. Pad them with NaN, or use Curves.from_long.") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {what} into real and imaginary parts.")
    if array.dtype.kind in "mM":
        raise ValueError(f"{what} holds dates or durations. Convert them to numbers, such as hours or days.")
    if array.dtype.kind in "OUST":
        cells = pd.Series(array.ravel(), dtype=object)
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(float, na_value=np.nan)
        text = np.flatnonzero(np.isnan(numbers) & cells.notna().to_numpy())
        if len(text):
            raise ValueError(
                f"{what} holds {cells.iloc[text[0]]!r} at {_cell(values, array.shape, text[0])}, which is "
                "not a number. Correct it, or use NaN for a value that was not observed."
            )
        array = numbers.reshape(array.shape)
    elif array.dtype not in (np.float32, np.float64):
        array = array.astype(float)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    _refuse_infinite(np.atleast_1d(array), values, what)
    return array


def _refuse_infinite(array: Array, source: Any, what: str) -> None:
    width = array[:1].size
    for rows in row_blocks(len(array), width):
        infinite = np.isinf(array[rows])
        if infinite.any():
            where = _cell(source, array.shape, rows.start * width + int(infinite.argmax()))
            raise ValueError(f"{what} holds an infinite value at {where}. Use NaN for a value that was not observed.")


def _cell(source: Any, shape: tuple[int, ...], flat_index: int) -> str:
    position = [int(i) for i in np.unravel_index(flat_index, shape)] or [0]
    labels = [listing([axis[i]]) for axis, i in zip(getattr(source, "axes", []), position, strict=False)]
    row, *column = labels or [str(i) for i in position]
    return f"row {row}" + (f", column {', '.join(column)}" if column else "")


def as_times(times: object, what: str) -> Array:
    """A one-dimensional array of finite times."""
    array = np.atleast_1d(as_numbers(times, what)).astype(float)
    if array.ndim != 1 or not len(array):
        raise ValueError(f"{what} must be a list of one or more times, but has shape {array.shape}.")
    if np.isnan(array).any():
        raise ValueError(f"{what} is missing a time at position {np.isnan(array).argmax()}. Fill it in.")
    return array


def as_domain(domain: tuple[float, float] | None, times: Array) -> tuple[float, float]:
    """The interval that curves live on: as given, or else the range of their times."""
    first, last = (float(times.min()), float(times.max())) if len(times) else (np.inf, -np.inf)
    if domain is None:
        return (first, last) if len(times) else (0.0, 1.0)
    ends = as_times(domain, "domain")
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"domain must be (start, end) with start before end, not {domain!r}.")
    rounding = 1e-6 * (ends[1] - ends[0])  # a grid in single precision may overshoot this far
    if first < ends[0] - rounding or last > ends[1] + rounding:
        raise ValueError(
            f"The times run from {first:g} to {last:g}, outside the domain ({ends[0]:g}, {ends[1]:g}). "
            "Widen the domain."
        )
    return min(first, float(ends[0])), max(last, float(ends[1]))


def as_ids(ids: object, n_rows: int) -> Array | None:
    """One id for each row, or None."""
    if ids is None:
        return None
    array = ids if isinstance(ids, np.ndarray) else pd.Index(as_pandas(ids)).to_numpy()
    if array.shape != (n_rows,):
        raise ValueError(f"There are {n_rows} rows but ids has shape {array.shape}. Give one id a row.")
    return array


def id_texts(ids: Array) -> Array:
    """Ids as text, to compare them whatever their types. Those of a MultiIndex are tuples."""
    if ids.dtype != object:
        return ids.astype(str)
    return np.array([str(tuple(map(str, label)) if isinstance(label, tuple) else label) for label in ids], dtype=str)


def index_ids(index: pd.Index) -> Array | None:
    """The labels of a pandas index, unless it is only the default numbering 0, 1, 2, ..."""
    is_default = isinstance(index, pd.RangeIndex) and index.name is None and (index.start, index.step) == (0, 1)
    return None if is_default else index.to_numpy()


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a setting that is not one of its choices."""
    choices = list(choices)
    if not (value is None or np.isscalar(value)) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices, 30)}, not {value!r}.")


def check_count(name: str, value: object, least: int = 1, most: int = 10**9) -> int:
    """Refuse a setting that is not a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not least <= int(value) <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    return int(value)


def check_number(name: str, value: object, low: float = 0.0, high: float = np.inf, strict: bool = False) -> float:
    """Refuse a setting that is not a finite number from `low` to `high` (between them if `strict`)."""
    number = float(value) if isinstance(value, int | float | np.integer | np.floating) else np.nan
    if not np.isfinite(number) or not (low < number < high if strict else low <= number <= high):
        span = f"{'above' if strict else 'of at least'} {low:g}"
        if np.isfinite(high):
            span += f" and {'below' if strict else 'at most'} {high:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}.")
    return number
