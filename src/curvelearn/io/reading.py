"""Read files, or cut a log, into the cases that a model is fitted to."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column
from curvelearn.data.tables import as_pandas
from curvelearn.data.types import Table
from curvelearn.io import matching
from curvelearn.io.cases import Cases
from curvelearn.io.formats import Files
from curvelearn.io.lags import History, lagged
from curvelearn.io.layouts import open_variables
from curvelearn.io.logs import Log
from curvelearn.io.matching import read_columns
from curvelearn.io.previews import showing_first_rows
from curvelearn.io.recipe import Recipe
from curvelearn.io.roles import as_in_files, assign_roles
from curvelearn.io.settings import FileSettings
from curvelearn.io.subjects import find_subjects, names_subjects
from curvelearn.io.variables import ColumnVariable, Role, Variable


@showing_first_rows()
def read_files(files: Files, response: str | Sequence[str], **options: Any) -> Cases:
    """Read wide, long and scalar tables, or a time-stamped log, as `curvelearn fit` does.

    Parameters
    ----------
    files : path or DataFrame, or a list of them, or a dict of them by name
        Text files, which may be compressed, or Excel, Parquet, NumPy or MATLAB files. A wide file's variable takes
        the file's name, or NAME if the path is given as "NAME=path".
    response : name or names
    id : name or names, optional
        The column of ids, or several that make one; by default `id`, or else the first. "file" is each file's name.
        In a log, a column that names several series.
    time : name or names, optional
        The time column of long tables and logs. A log's stamps may span several, from the year to the second.
    variable : name, optional
        The column that says which variable each row holds.
    transpose : bool
        Each column is a curve, and each row a time.
    no_header : bool
        A first row of numbers is a curve, even if it rises as a grid would.
    groups : name, optional
        A column, such as the subject, whose rows stay together in validation. It is not an input. By default it is
        a column of repeated values with a name such as `subject` or `patient_id`.
    by : name, optional
        The column of sites, for `fit_by`. It stays in X as labels. In a log it is also the default `id`.
    inputs, ignore : names, optional
        The only inputs to use; columns to leave out.
    categorical, numeric : names, optional
        Columns that are labels, or amounts, whatever they look like.
    as_curve, as_scalars : prefixes, optional
        Whether headers such as cca_1, cca_2, ... are one curve or separate scalars.
    unmatched : "refuse", "drop" or "keep"
        What to do with ids that some file lacks.
    time_ordered : bool
        The rows are in time order. If the ids are dates, the rows are sorted by them.
    period, lag, timezone :
        For a log; see `cut_periods`.
    date_order : "dmy" or "mdy", decimal : "." or ",", encoding : str, sheet : names
        For files that leave these in doubt.

    Returns
    -------
    Cases, with `.X`, `.y`, `.groups` and `.ids`.
    """
    settings = FileSettings().updated(response=response, **options)
    if not settings.response:
        raise ValueError("Name the variable to predict with --response.")
    cases = read_cases(files, settings)
    if not cases.X.keys() - {cases.recipe.settings.by}:
        raise ValueError(f"The files have no input beside {listing(cases.responses)}. Add a file of curves or scalars.")
    return cases


def read_cases(files: Files, settings: FileSettings) -> Cases:
    """The work of `read_files`, for which there need be no response and no input."""
    if settings.period and not settings.id:
        settings = settings.updated(id=settings.by)
    found, log = open_variables(files, settings)
    named = as_in_files(settings, found)
    variables, inputs, responses, unused = assign_roles(found, named)

    if not variables:
        raise ValueError(f"The files have no column to use: {listing(unused, 20) or 'they hold only ids and times'}.")
    keys = dict.fromkeys(settings.time, "time") if log else {}
    for variable in variables.values():
        keys |= variable.keys
        settings = replace(settings, **variable.implied)

    ids = matching.common_ids(list(variables.values()), settings)
    if log and responses:  # a longer record of the weather adds nothing to learn from
        log = log[log.rows_with(named.response)]
        ids = log.ids
    if settings.time_ordered and not log and (dates := matching.as_dates(ids, settings)) is not None:
        ids = ids[np.argsort(dates, kind="stable")]
    X = read_columns(variables, inputs, ids, settings)
    y = matching.read_responses(variables, responses, ids, settings)
    scalars = {name: column for name, column in X.items() if isinstance(column, np.ndarray)}
    scalars |= _other_labels(found, named, ids)
    if subjects := find_subjects(scalars, next(iter(y.values())), named) if y else None:
        named, variables[subjects] = named.updated(groups=subjects), matching.sole(found[subjects])
        unused[subjects] = "groups: taken for subjects, whose rows stay together in validation; or see --categorical"
        X.pop(subjects, None)
        inputs.pop(subjects, None)
    if not log:
        inputs, responses = _with_spans(inputs, X), _with_spans(responses, y)
    cases = Cases(X, y, ids, Recipe(settings.updated(by=named.by, groups=subjects), inputs, responses), log=log)
    cases.layouts = {variable.source: variable.layout for variable in variables.values()}
    cases.roles = {name: f"response: {_describe(column)}" for name, column in y.items()}
    cases.roles |= {name: f"input: {_describe(column)}" for name, column in X.items()}
    if groups := named.groups:
        cases.groups = np.asarray(read_columns(variables, {groups: Role("category")}, ids, settings)[groups])
        _refuse_missing("group", groups, cases.groups, ids)
    if by := named.by:
        sites = np.asarray(X[by])
        _refuse_missing("site", by, sites, ids)
        cases.roles[by] = f"sites: one model for each of {listing(pd.unique(sites), 3)}"
    if log:
        _add_calendar(cases, log, [name for name in named.ignore if name not in found], found)
        if settings.lag:
            _add_lags(cases, log, found)
        if settings.id and not groups:
            cases.groups = log.numbers  # series that share a period must not validate each other
    cases.roles |= unused | {name: role for name, role in keys.items() if name not in (*cases.roles, role)}
    return cases


def _other_labels(found: Mapping[str, list[Variable]], named: FileSettings, ids: Array) -> dict[str, Array]:
    """The named groups, and any subjects that --inputs leaves out, whose rows belong together all the same."""
    variables = {named.groups: matching.sole(found[named.groups])} if named.groups else {}
    for name in filter(names_subjects, found) if named.inputs else ():
        variable = found[name][0]
        listed = name in (*named.inputs, *named.ignore, *named.response)
        if not listed and isinstance(variable, ColumnVariable) and variable.role().kind in ("number", "category"):
            variables.setdefault(name, variable)
    columns = read_columns(variables, dict.fromkeys(variables, Role("category")), ids, named)
    return {name: np.asarray(column) for name, column in columns.items()}


def _with_spans(roles: dict[str, Role], columns: Mapping[str, Any]) -> dict[str, Role]:
    """Note where each curve starts and ends, which tells on which day 01:00 in a new file falls."""
    spans = {name: np.array(column.domain) for name, column in columns.items() if isinstance(column, Curves)}
    return {name: replace(role, grid=spans.get(name, role.grid)) for name, role in roles.items()}


def _refuse_missing(kind: str, name: str, labels: Array, ids: Array) -> None:
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"The {kind} {name!r} is missing for {listing(ids[missing])}. Give every id a {kind}.")


def _add_calendar(cases: Cases, log: Log, ignored: list[str], taken: Collection[str]) -> None:
    """Add the calendar inputs, and note in the recipe what the log showed of its clock."""
    names = {
        own: f"calendar_{own}" if own in taken else own
        for group, columns in log.calendar.inputs(log.numbers).items()
        if group not in ignored
        for own in columns
    }
    recipe = cases.recipe.with_settings(timezone=log.zone.name, date_order=log.date_order)
    cases.recipe = replace(recipe, calendar=log.calendar, calendar_inputs=names)
    for name, column in cases.recipe.calendar_columns(log).items():
        cases.X[name], cases.roles[name] = column, f"input: {_describe(column)}; from the calendar"
    if log.calendar.period != "year" and not log.calendar.has_seasons:
        cases.roles.setdefault("season", "not used: in under a year it cannot be told from the trend")


def _add_lags(cases: Cases, log: Log, taken: Collection[str]) -> None:
    """Add earlier periods' responses as inputs, and keep the last ones in the recipe."""
    lags, histories = log.settings.lag, {}
    for name, response in cases.responses.items():
        history = History.of(log, response, response.grid)
        histories[name] = history.latest(lags)
        for (column, curves), lag in zip(lagged(log, name, history).items(), lags, strict=True):
            if column in taken or np.isnan(curves.values).all():
                problem = "is already a column of the log" if column in taken else "reaches back before the log starts"
                raise ValueError(f"The lag {column!r} {problem}. Change --lag.")
            origin = f"{name} {lag} {log.calendar.period}{'s' * (lag > 1)} earlier"
            cases.X[column], cases.roles[column] = curves, f"input: {_describe(curves)}; {origin}"
    cases.recipe = replace(cases.recipe, histories=histories)


def _describe(column: Column) -> str:
    if isinstance(column, Curves) and column.holds_numbers:
        return _describe(column.values[:, 0])
    if isinstance(column, Curves):
        return f"curve, {repr(column.renamed('')).split(', ', 1)[1]}"
    if not isinstance(column, np.ndarray):
        return f"surface, {' by '.join(map(str, column.shape[1:]))} points"
    missing = pd.isna(column)
    gaps = f", {missing.sum():,} missing" * bool(missing.any())
    if column.dtype == object:
        return f"category, {listing(pd.unique(column[~missing]), 3)}{gaps}"
    return f"number, {np.fmin.reduce(column):.4g} to {np.fmax.reduce(column):.4g}{gaps}"


def cut_periods(
    log: Table,
    response: str | Sequence[str],
    *,
    time: str | Sequence[str] | None = None,
    period: str = "day",
    lag: int | Sequence[int] = (),
    timezone: str | None = None,
    **options: Any,
) -> Cases:
    """One curve for each day, week or year of a log, with the calendar as inputs.

    A column that varies within a period is a curve, and one that does not is a scalar. Missing rows, and
    the rest of a partial first or last period, are gaps. Periods follow the local clock: the hour skipped in
    spring is a gap, and the hour repeated in autumn is averaged.

    Parameters
    ----------
    log : DataFrame
    response : name or names
    time : name, optional
        The column of time stamps, or the columns of their parts, such as the date and the hour. By default the index.
    period : "day", "week" or "year"
        Weeks start on Monday. Times are hours from the period's start, or days for a year.
    lag : int or ints
        Add the response that many periods earlier as an input: (1, 7) is yesterday and a week ago.
    timezone : str, optional
        The local clock, such as "Europe/Berlin". Stamps with a UTC offset are converted to it.
    **options :
        As for `read_files`: `id` for several series, `ignore`, `inputs`, `categorical`, `groups`.

    Returns
    -------
    Cases, with `.X` and `.y`. Its `read` cuts a new log the same way, and `to_frame` stamps predictions.
    """
    if not isinstance(log := as_pandas(log), pd.DataFrame):
        raise ValueError(f"log must be a DataFrame, not {type(log).__name__}. For a file, use read_files.")
    if time is None:
        if not isinstance(log.index, pd.DatetimeIndex | pd.PeriodIndex):
            raise ValueError("Name the column of time stamps with time=, or give the table a DatetimeIndex.")
        time = str(log.index.name or "index")
    return read_files(log, response, time=time, period=period, lag=lag, timezone=timezone, **options)
