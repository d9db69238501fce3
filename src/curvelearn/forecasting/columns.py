"""One column of a log as variables of a panel: on the response's grid, and with labels as indicators."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves
from curvelearn.forecasting import gaps
from curvelearn.io.variables import MAX_STATES, Role, Variable

FLAG = "flag"  # a further kind of role: one number or a blank, which stands for zero


def input_role(role: Role, variable: Variable, name: str) -> Role:
    """A label, such as a holiday's name, may have many levels. The rare ones count only as having a label."""
    if role.kind == "category":
        counts = pd.Series(np.asarray(variable.read(name, role)[name]), dtype=object).value_counts()
        return replace(role, levels=tuple(sorted(map(str, counts.index[:MAX_STATES]))))
    if role.kind == "number":
        values = np.asarray(variable.read(name, role)[name], float)
        if np.nanmin(values) == np.nanmax(values) and np.isnan(values).mean() > 0.1:
            return Role(FLAG)
    return role


def width(role: Role) -> int:
    """How many variables a column becomes."""
    if role.kind == "category":
        return len(role.levels) + 1
    return len(role.levels) if role.kind == "states" and len(role.levels) > 2 else 1


def read_column(name: str, variable: Variable, role: Role, grid: Array, use: str) -> list[Array]:
    """Each of its variables, as (curves, points). `use` is "response", "past" or "known"."""
    if role.kind == "category":
        labels = np.asarray(variable.read(name, role)[name])
        if len(role.levels) < MAX_STATES and (unseen := {*labels[pd.notna(labels)]} - {*role.levels}):
            warn(f"{name!r} has {listing(sorted(unseen))}, which training did not have. Expect larger errors there.")
        return [
            _for_whole_periods(own, grid, use)
            for own in (*(labels == level for level in role.levels), pd.notna(labels))
        ]
    if role.kind in ("curve", "states"):
        parts: Any = variable.read(name, role)
        return [_on_grid(name, curves, grid, use) for curves in parts.values()]
    # It was constant within each period of training, but may not be now.
    table, now = np.full((len(variable.ids), len(grid)), np.nan), variable.role(response=True)
    if now.kind != "empty":
        curves: Any = variable.read(name, now)[name]
        once = len(curves.grid) == 1
        table = (
            _for_whole_periods(curves.values[:, 0], grid, use)
            if once
            else _on_grid(name, curves, grid, use, role.kind != FLAG)
        )
    return [gaps.filled(table) if role.kind == FLAG else table]


def _for_whole_periods(values: Array, grid: Array, use: str) -> Array:
    """One value that stands for a period. If it is seen only afterwards, that is at the period's end."""
    table = np.full((len(values), len(grid)), np.nan)
    table[:, -1 if use == "past" else 0 :] = values[:, None]
    return table


def _on_grid(name: str, curves: Curves, grid: Array, use: str, fills: bool = True) -> Array:
    times = np.union1d(grid, curves.grid)
    if use == "response" and len(times) > len(grid):
        warn(f"{name!r} has readings at times that the forecaster was not fitted to. They are left out.")
    table = np.full((len(curves), len(times)), np.nan)
    table[:, np.isin(times, curves.grid)] = curves.values
    return (_between_readings(table) if use == "known" and fills else table)[:, np.isin(times, grid)]


def _between_readings(table: Array) -> Array:
    """Rows at a coarser step, filled in up to one step beyond their readings, so that they replace older ones whole."""
    seen, index = ~np.isnan(table), np.arange(table.shape[1])
    first, last, counts = seen.argmax(axis=1), index[-1] - seen[:, ::-1].argmax(axis=1), seen.sum(axis=1)
    steps = np.where(counts > 1, (last - first) / np.maximum(counts - 1, 1), 0)
    rows = np.flatnonzero(steps > 1.5)
    near = (index > (first - steps)[rows, None]) & (index < (last + steps)[rows, None])
    table[rows] = np.where(near, gaps.interpolated(table[rows], 1), np.nan)
    return table
