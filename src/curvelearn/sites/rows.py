"""Split rows by site, and join the sites' results in the order of the rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import Inputs, as_categories, as_inputs
from curvelearn.data.sample import Sample
from curvelearn.data.tables import as_input_table, as_pandas
from curvelearn.data.types import ColumnLike, InputsLike

Sites: TypeAlias = str | ColumnLike  # the name of a column of X, or the site of each row


def site_names(labels: Sequence[object] | Array | pd.Series) -> Array:
    """Labels as text, so that a site is the same whether it is read as 7, 7.0 or "7"."""
    return as_categories(pd.Series(labels))


def split_by_site(
    X: InputsLike, by: Sites, wanted: Mapping[str, object] | None = None
) -> tuple[Inputs, dict[str, Array]]:
    """The inputs, and the rows of each site in order of first appearance. `by` is labels, or a column of X."""
    table, labels = as_input_table(X), as_pandas(by)
    if isinstance(by, str):
        if not isinstance(table, pd.DataFrame | Mapping) or by not in table:
            raise ValueError(f"X has no column {by!r} to name the sites. Add it, or pass by= with each row's site.")
        labels = table[by]
        table = table.drop(columns=by) if isinstance(table, pd.DataFrame) else {k: table[k] for k in table if k != by}
    inputs = as_inputs(table, wanted)
    if np.shape(labels) != (len(inputs),):
        raise ValueError(f"by must name the site of each of the {len(inputs)} rows; its shape is {np.shape(labels)}.")
    if not len(inputs):
        raise ValueError("X has no rows.")
    codes, names = pd.factorize(site_names(labels))
    if (codes < 0).any():
        raise ValueError(f"by is missing in row {listing(np.flatnonzero(codes < 0))}. Give every row a site.")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return inputs, dict(zip(names, rows, strict=True))


def for_each_response(value: object, change: Callable[[Any], object]) -> Any:
    """`change(value)`, or a dict of that if there is a value for each response."""
    return {name: change(part) for name, part in value.items()} if isinstance(value, Mapping) else change(value)


def gather(parts: list[Any], order: Array) -> Any:
    """Results of one form joined row by row, and then put in `order`."""
    first = parts[0]
    if isinstance(first, Sample):
        return first.concatenate(parts)[order]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)[order]
    if isinstance(first, Mapping):
        return {key: gather([part[key] for part in parts], order) for key in first}
    items = [gather(list(alike), order) for alike in zip(*parts, strict=True)]
    return getattr(first, "_make", list)(items)  # a band is a named tuple
