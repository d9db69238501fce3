"""The work of `curvelearn inspect`: what `fit` would read, with no fit."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.cli.console import say, say_table
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, as_inputs
from curvelearn.io.cases import Cases
from curvelearn.io.lags import lag_name
from curvelearn.io.parsing.header_times import is_even
from curvelearn.io.parsing.stamps import DATE_AXIS, DAY, iso_texts
from curvelearn.io.previews import preview, showing_first_rows
from curvelearn.io.reading import read_cases
from curvelearn.io.settings import FileSettings
from curvelearn.preprocessing.outliers.screening import RESPONSE, Screening
from curvelearn.preprocessing.outliers.table import Outliers, outlier_lines, outlier_table
from curvelearn.runtime.atomic import replacing

MAX_FILES = 3  # whose first rows are shown


def inspect_files(files: list[str], reading: dict[str, Any], screens: bool, plot: str | None) -> None:
    with showing_first_rows() as noted:
        cases = read_cases(files, FileSettings().updated(**reading))
    recipe = cases.recipe
    lags = (lag_name(name, lag) for name in cases.responses for lag in recipe.settings.lag)
    derived = {*recipe.calendar_inputs.values(), *lags}
    columns = cases.responses | {name: column for name, column in cases.X.items() if name not in derived}

    say("Layout:")
    say_table(list(cases.layouts.items()))
    for source in list(noted)[:MAX_FILES]:
        say(f"\n{source} is read as:\n{preview(noted[source])}")
    say(f"\n{_summary(cases)}")
    say_table(list(cases.roles.items()))
    _section("Grid", [(name, _grid(column)) for name, column in columns.items() if isinstance(column, Curves)])
    _section("Gaps", [*_absent_periods(cases), *_gaps(columns, cases.ids)])
    bad = _bad_readings(cases) if screens else outlier_table({})
    if screens:
        _section("Bad readings, which fit would treat as gaps", [(line,) for line in outlier_lines(bad)])
    if all(isinstance(column, np.ndarray) for column in columns.values()):
        say("\nNo curve was found. For a log, add --time and --period; for a long table, --time; or see --transpose.")
    elif not cases.responses:
        say("\nTo fit, name the curve to predict with --response.")
    elif not cases.X.keys() - {recipe.settings.by}:
        say("\nTo fit, add a file with an input.")
    if plot is not None:
        from curvelearn.plot.overview import overview

        with replacing(plot) as draft:
            overview(columns, cases.ids, bad).savefig(draft, format=Path(plot).suffix[1:].lower(), dpi=110)
        say(f"\nDrew it in {plot}.")


def _section(title: str, rows: list[Any]) -> None:
    say(f"\n{title}:{'' if rows else ' none'}")
    say_table(rows)


def _summary(cases: Cases) -> str:
    each = f" of one {period} each" if (period := cases.recipe.settings.period) else ""
    groups = "" if cases.groups is None else f", in {len(pd.unique(cases.groups)):,} groups"
    noun = "row" if all(isinstance(column, np.ndarray) for column in (cases.X | cases.responses).values()) else "curve"
    return f"{len(cases):,} {noun}{'s' * (len(cases) > 1)}{each}, from {cases.ids[0]} to {cases.ids[-1]}{groups}:"


def _grid(curves: Curves) -> str:
    grid, steps = curves.grid, np.diff(curves.grid)
    if not len(steps):
        return f"{len(grid)} point"
    ends = iso_texts(np.round(grid[[0, -1]] * DAY).astype(np.int64)) if curves.time_name == DATE_AXIS else None
    span = f"{grid[0]:g} to {grid[-1]:g}" if ends is None else " to ".join(ends)
    step = f"every {steps.mean():.4g}" if is_even(grid) else f"in steps of {steps.min():.4g} to {steps.max():.4g}"
    unit = "the file gives no times" if getattr(curves, "default_grid", False) else curves.time_name
    own = "; each curve has its own" * curves.irregular
    return f"{len(grid):,} points from {span}, {step}{f' ({unit})' if unit else ''}{own}"


def _absent_periods(cases: Cases) -> Iterator[tuple[str, str]]:
    """The periods between the first and the last of each series that have no row at all."""
    if log := cases.log:
        for series, numbers in pd.Series(log.numbers).groupby(log.series):
            if len(absent := np.setdiff1d(np.arange(numbers.min(), numbers.max()), numbers)):
                starts = listing(iso_texts(log.calendar.starts(absent), "D"))
                periods = log.calendar.period + "s" * (len(absent) > 1)
                yield str(series) or "the log", f"no row for {len(absent):,} {periods}: {starts}"


def _gaps(columns: dict[str, Column], ids: Array) -> Iterator[tuple[str, str]]:
    for name, column in columns.items():
        if isinstance(column, np.ndarray):
            size, counts = 1, 1 * pd.isna(column)
        elif isinstance(column, Curves) and column.irregular:  # only a curve with no point lacks anything
            size, counts = 1, 1 * (column.n_observed == 0)
        else:
            size = int(np.prod(column.shape[1:]))
            counts = size - column.n_observed
        if total := counts.sum():
            share = total / size / len(ids)
            yield name, f"{total:,} of {size * len(ids):,} missing ({share:.1%}), in {listing(ids[counts > 0])}"


def _bad_readings(cases: Cases) -> pd.DataFrame:
    """The readings that a fit would set aside. Without a response, the first curve stands in for it."""
    X = dict(cases.X)
    first = next((name for name, column in X.items() if not isinstance(column, np.ndarray)), None)
    found: dict[str, Outliers] = {}
    for name, y in (cases.responses or ({first: X.pop(first)} if first else {})).items():
        if len(rows := np.flatnonzero(y.n_observed > 0)) > 1:
            inputs = as_inputs(X or {"constant": np.zeros(len(y))})[rows]
            screening = Screening.fit(inputs, y[rows], rows, cases.ids[rows], cases.time_ordered)
            found |= {name if key is RESPONSE else key: own for key, own in screening.found.items()}
    return outlier_table(found)
