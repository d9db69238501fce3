"""Read files for fitting, and remember how, so that new files are read the same way."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column
from curvelearn.files import matching
from curvelearn.files.calendar import Calendar
from curvelearn.files.formats import Arrays, open_file
from curvelearn.files.lags import History, lagged
from curvelearn.files.layouts import array_variable, table_variables
from curvelearn.files.logs import Log
from curvelearn.files.settings import FileSettings, find
from curvelearn.files.table import Table
from curvelearn.files.variables import Role, Variable, WideVariable
from curvelearn.storage import storable

_UNUSABLE = {"empty": "not used: it has no value", "dates": "not used: it holds dates"}


@storable
@dataclass(frozen=True, eq=False)
class Recipe:
    """How a model's files were read. The command line saves it with the model, as `recipe_`.

    inputs, responses : the role of each variable of the files that the model uses
    calendar_inputs : for each calendar column that the model uses, its name there
    histories : with lags, the last periods of each response, so that the next one can be predicted
    """

    settings: FileSettings
    inputs: dict[str, Role]
    responses: dict[str, Role]
    calendar: Calendar | None = None
    calendar_inputs: dict[str, str] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)

    def with_settings(self, **changes: Any) -> Self:
        """The same recipe for files that are saved another way."""
        return replace(self, settings=self.settings.updated(**changes))

    def calendar_columns(self, log: Log) -> dict[str, Column]:
        columns = {name: part for parts in log.calendar.inputs(log.numbers).values() for name, part in parts.items()}
        return {name: columns[own] for own, name in self.calendar_inputs.items()}


@dataclass(eq=False)
class Cases:
    """What was read, with rows matched by id: ready for `model.fit(cases.X, cases.y, groups=cases.groups)`.

    Attributes
    ----------
    X : dict of named columns
    responses : dict of the responses by name; `y` is the only one, or this dict if there are several
    ids, groups : (n,) arrays; `groups` may be None
    roles : what became of each column, in words
    recipe : how to read new files the same way
    """

    X: dict[str, Column]
    responses: dict[str, Any]
    ids: Array
    recipe: Recipe
    groups: Array | None = None
    roles: dict[str, str] = field(default_factory=dict)
    log: Log | None = None

    @property
    def y(self) -> Any:
        return self.responses if len(self.recipe.responses) > 1 else next(iter(self.responses.values()), None)

    @property
    def time_ordered(self) -> bool:
        return self.recipe.settings.time_ordered or self.log is not None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Self:
        """Some of the rows."""
        X, responses = ({name: part[rows] for name, part in parts.items()} for parts in (self.X, self.responses))
        groups, log = None if self.groups is None else self.groups[rows], None if self.log is None else self.log[rows]
        return replace(self, X=X, responses=responses, ids=self.ids[rows], groups=groups, log=log)

    def __repr__(self) -> str:
        return f"Cases: {len(self):,} rows, {listing(self.responses)} from {listing(self.X, 20)}"

    def read(self, files: Any, **options: Any) -> "Cases":
        """New files or DataFrames, read the same way for predicting. See `read_new` for the options."""
        from curvelearn.files.new_data import read_new

        return read_new(self.recipe, files, **options)

    def to_frame(self, predicted: Any, band: Any = None) -> pd.DataFrame:
        """Predictions for these rows as columns id, time, prediction; a log's have real time stamps."""
        from curvelearn.files.output import prediction_blocks

        return pd.concat([block.to_pandas() for block in prediction_blocks(self, predicted, band)], ignore_index=True)


def read_files(files: Any, response: str | Sequence[str], **options: Any) -> Cases:
    """Read wide, long and scalar tables, or a time-stamped log, as `curvelearn fit` does.

    Parameters
    ----------
    files : path or DataFrame, or a list of them, or a dict of them by name
        CSV, TSV, Excel, Parquet or NumPy files. A wide file's variable takes the file's name, or NAME
        if the path is given as "NAME=path".
    response : name or names
    id : name, optional
        The column of ids; by default `id`, or else the first. In a log, a column that names several series.
    time : name, optional
        The time column of long tables and logs.
    groups : name, optional
        A column, such as the subject, whose rows stay together in validation. It is not an input.
    by : name, optional
        The column of sites, for `fit_by`. It stays in X as labels. In a log it is also the default `id`.
    inputs, ignore, categorical : names, optional
        The only inputs to use; columns to leave out; columns of numbers that are labels.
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
    if settings.period and not settings.id:
        settings = settings.updated(id=settings.by)
    found, log = open_variables(files, settings)
    if log and find(settings.by, ["id"]):
        settings = settings.updated(by="series")  # a log's name for that column
    calendar_names = ["weekday", "weekend", "season", "trend"] if log else []
    response_names, chosen, ignored, categorical, group_names, site_names = (
        _resolve(option, names, [*found, *extra])
        for option, names, extra in (
            ("--response", settings.response, []),
            ("--inputs", settings.inputs, calendar_names),
            ("--ignore", settings.ignore, [*calendar_names, *_key_names(settings)]),
            ("--categorical", settings.categorical, []),
            ("--groups", [settings.groups] if settings.groups else [], []),
            ("--by", [settings.by] if settings.by else [], []),
        )
    )
    if site_names and site_names == group_names:
        raise ValueError("Each site is fitted alone, so --groups cannot name the same column as --by. Leave it out.")
    others = (*chosen, *ignored, *categorical, *group_names, *site_names)
    if clash := [name for name in response_names if name in others]:
        raise ValueError(f"{listing(clash)} is a response, so it cannot have another role. Name it only in --response.")

    variables = {name: matching.sole(found[name]) for name in response_names}
    responses = {name: variable.role(response=True) for name, variable in variables.items()}
    if empty := [name for name, role in responses.items() if role.kind == "empty"]:
        raise ValueError(f"The response {listing(empty)} has no value in any row, so there is nothing to learn from.")
    inputs, unused = {}, {}
    for name in found:
        if name in group_names:
            variables[name], unused[name] = matching.sole(found[name]), "groups: its rows stay together in validation"
        elif name in site_names:
            variables[name], inputs[name], settings = (
                matching.sole(found[name]),
                Role("category"),
                settings.updated(by=name),
            )
        elif name in ignored or (chosen and name not in (*chosen, *responses)):
            unused[name] = "ignored"
        elif name not in responses:
            variable = matching.sole(found[name])
            names_series = log is not None and (name == "series" or find(name, [settings.id or ""]))
            role = variable.role(categorical=name in categorical or bool(names_series))
            if role.kind == "number" and not find(name, [*chosen, *settings.as_scalars]):
                _refuse_beside_response(variable, [variables[response] for response in responses])
            if role.kind in _UNUSABLE:
                unused[name] = _UNUSABLE[role.kind]
            else:
                variables[name], inputs[name] = variable, role

    ids = matching.common_ids(list(variables.values()), settings)
    if settings.time_ordered and not log and (dates := matching.as_dates(ids, settings)) is not None:
        ids = ids[np.argsort(dates, kind="stable")]
    X, y = (read_columns(variables, roles, ids, settings) for roles in (inputs, responses))
    cases = Cases(X, y, ids, Recipe(settings, inputs, responses), log=log)
    cases.roles = {name: f"response: {_describe(column)}" for name, column in y.items()}
    cases.roles |= {name: f"input: {_describe(column)}" for name, column in X.items()}
    for name in group_names:
        cases.groups = np.asarray(read_columns(variables, {name: Role("category")}, ids, settings)[name])
        _refuse_missing("group", name, cases.groups, ids)
    for name in site_names:
        _refuse_missing("site", name, X[name], ids)
        cases.roles[name] = f"sites: one model for each of {listing(pd.unique(X[name]), 3)}"
    if log:
        _add_log_inputs(cases, log, [name for name in ignored if name not in found], found)
    if len(cases.X) == len(site_names):
        raise ValueError(f"The files have no input beside {listing(responses)}. Add a file of curves or scalars.")
    keys = dict.fromkeys(settings.time, "time") if log else {}
    for variable in variables.values():
        keys |= variable.keys
    cases.roles |= unused | {name: role for name, role in keys.items() if name not in (*cases.roles, role)}
    return cases


def open_variables(
    files: Any, settings: FileSettings, recipe: Recipe | None = None
) -> tuple[dict[str, list[Variable]], Log | None]:
    """The variables of the files by name, none of them read yet, and the log if the files are one."""
    files = [files] if isinstance(files, str | os.PathLike | pd.DataFrame) else files
    named = list(files.items()) if isinstance(files, Mapping) else [(None, file) for file in files]
    if not named:
        raise ValueError("Give at least one file.")
    opened = [part for name, file in named for part in open_file(file, settings, name)]
    tables = [part for part in opened if isinstance(part, Table)]
    arrays = [part for part in opened if isinstance(part, Arrays)]
    if settings.period:
        if arrays:
            raise ValueError(f"{arrays[0].source} has no time stamps, so --period cannot cut it.")
        log = Log(tables, settings, recipe.calendar if recipe else None)
        return matching.by_name(log.variables()), log
    for option, name in (("--id", settings.id), *(("--time", name) for name in settings.time)):
        if recipe is None and name and all(table.position(name) is None for table in tables):
            headers = dict.fromkeys(header for table in tables for header in table.headers)
            raise ValueError(f"{option} names {name!r}, but the files have the columns {listing(headers, 20)}.")
    if recipe:
        roles = recipe.inputs | recipe.responses
        curves, scalars = ([name for name in roles if roles[name].is_function == flag] for flag in (True, False))
    else:
        curves = [*settings.response, *settings.inputs]
        scalars = [*settings.inputs, *settings.categorical, *filter(None, [settings.groups, settings.by])]
    return matching.by_name([*table_variables(tables, curves, scalars), *map(array_variable, arrays)]), None


def read_columns(
    variables: Mapping[str, Variable], roles: Mapping[str, Role], ids: Array, settings: FileSettings
) -> dict[str, Column]:
    """The model's columns for some variables, with a row for each id."""
    columns: dict[str, Column] = {}
    for name, role in roles.items():
        rows = matching.positions(ids, variables[name].ids, settings)
        columns |= {key: matching.aligned(part, rows, ids) for key, part in variables[name].read(name, role).items()}
    return columns


def _refuse_missing(kind: str, name: str, labels: Column, ids: Array) -> None:
    if (missing := pd.isna(labels)).any():
        raise ValueError(f"The {kind} {name!r} is missing for {listing(ids[missing])}. Give every id a {kind}.")


def _refuse_beside_response(variable: Variable, responses: list[Variable]) -> None:
    """A number in the response's wide file is most likely its total or a mistyped time, and would leak it."""
    for response in responses:
        if isinstance(response, WideVariable) and response.named_by_file and response.source == variable.source:
            raise ValueError(
                f"{variable.source} has the column {variable.name!r} beside the times of the response. If it is "
                f"known before the response is, add --as-scalars '{variable.name}'. Otherwise correct or --ignore it."
            )


def _key_names(settings: FileSettings) -> list[str]:
    """Columns that are never inputs, so that ignoring them is harmless."""
    return ["id", *settings.time, *filter(None, [settings.id])]


def _resolve(option: str, names: Iterable[str], known: list[str]) -> list[str]:
    if unknown := [name for name in names if find(name, known) is None]:
        raise ValueError(
            f"{option} names {listing(unknown)}, but the files have {listing(dict.fromkeys(known), 30)}. "
            "A wide file's variable takes the file's name; to give it another, write NAME=FILE."
        )
    return [find(name, known) or name for name in names]


def _add_log_inputs(cases: Cases, log: Log, ignored: list[str], taken: Collection[str]) -> None:
    """Add the calendar and the lags, and note in the recipe what the log showed of its clock."""
    settings = cases.recipe.settings.updated(timezone=log.zone.name, date_order=log.date_order)
    calendar_inputs: dict[str, str] = {}
    histories = {}
    for group, columns in log.calendar.inputs(log.numbers).items():
        if group not in ignored:
            calendar_inputs |= {own: f"calendar_{own}" if own in taken else own for own in columns}
    cases.recipe = replace(cases.recipe, settings=settings, calendar=log.calendar, calendar_inputs=calendar_inputs)
    added = dict.fromkeys(cases.recipe.calendar_inputs.values(), "from the calendar")
    cases.X |= cases.recipe.calendar_columns(log)
    for name, response in cases.responses.items() if settings.lag else ():
        history = History.of(log, response, response.grid)
        histories[name], earlier = history.latest(settings.lag), lagged(log, name, history)
        for (column, curves), lag in zip(earlier.items(), settings.lag, strict=True):
            added[column] = f"{name} {lag} {settings.period}{'s' * (lag > 1)} earlier"
            if column in taken or np.isnan(curves.values).all():
                problem = "is already a column of the log" if column in taken else "reaches back before the log starts"
                raise ValueError(f"The lag {column!r} {problem}. Change --lag.")
        cases.X |= earlier
    cases.recipe = replace(cases.recipe, histories=histories)
    cases.roles |= {name: f"input: {_describe(cases.X[name])}; {origin}" for name, origin in added.items()}
    if settings.period != "year" and not log.calendar.has_seasons:
        cases.roles.setdefault("season", "not used: in under a year it cannot be told from the trend")
    if settings.id and cases.groups is None:
        cases.groups = log.numbers  # or one series' period would be validated on another's, from the same hours


def _describe(column: Column) -> str:
    if isinstance(column, Curves):
        return f"curve, {repr(column.renamed('')).split(', ', 1)[1]}"
    if not isinstance(column, np.ndarray):
        return f"surface, {' by '.join(map(str, column.shape[1:]))} points"
    missing = pd.isna(column)
    gaps = f", {missing.sum():,} missing" * bool(missing.any())
    if column.dtype == object:
        return f"category, {listing(pd.unique(column[~missing]), 3)}{gaps}"
    return f"number, {np.fmin.reduce(column):.4g} to {np.fmax.reduce(column):.4g}{gaps}"
