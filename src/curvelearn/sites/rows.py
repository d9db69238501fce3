"""Rows dealt out to their sites, and the sites' results gathered back into the order of the rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import Inputs, as_categories, as_inputs
from curvelearn.data.sample import Sample
from curvelearn.data.tables import as_input_table, as_pandas


def site_names(labels: Any) -> Array:
    """Labels as text, so that a site is the same whether it is read as 7, 7.0 or "7"."""
    return as_categories(pd.Series(labels))


def split_by_site(X: Any, by: Any, wanted: Mapping[str, Any] | None = None) -> tuple[Inputs, dict[str, Array]]:
    """The inputs, and the rows of each site in order of first appearance. `by` is labels, or a column of X."""
    X, by = as_input_table(X), as_pandas(by)
    if isinstance(by, str):
        if not isinstance(X, pd.DataFrame | Mapping) or by not in X:
            raise ValueError(f"X has no column {by!r} to name the sites. Add it, or pass by= with each row's site.")
        rest = X.drop(columns=by) if isinstance(X, pd.DataFrame) else {name: X[name] for name in X if name != by}
        X, by = rest, X[by]
    inputs = as_inputs(X, wanted)
    if np.shape(by) != (len(inputs),):
        raise ValueError(f"by must name the site of each of the {len(inputs)} rows; its shape is {np.shape(by)}.")
    if not len(inputs):
        raise ValueError("X has no rows.")
    codes, names = pd.factorize(site_names(by))
    if (codes < 0).any():
        raise ValueError(f"by is missing in row {listing(np.flatnonzero(codes < 0))}. Give every row a site.")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return inputs, dict(zip(names, rows, strict=True))


def for_each_response(value: Any, change: Any) -> Any:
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
