"""The two steps that fitting and predicting share: list the variables of files, and read the ones that are used."""

import os
from collections.abc import Mapping
from typing import Any

import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import Column
from curvelearn.data.tables import as_pandas
from curvelearn.io import matching
from curvelearn.io.formats import open_file
from curvelearn.io.layouts import table_variables
from curvelearn.io.logs import Log
from curvelearn.io.recipe import Recipe
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import Table
from curvelearn.io.variables import Role, Variable


def open_variables(
    files: Any, settings: FileSettings, recipe: Recipe | None = None
) -> tuple[dict[str, list[Variable]], Log | None]:
    """The variables of the files by name, none of them read yet, and the log if the files are one."""
    files = as_pandas(files)
    files = [files] if isinstance(files, str | os.PathLike | pd.DataFrame) else files
    named = list(files.items()) if isinstance(files, Mapping) else [(None, file) for file in files]
    if not named:
        raise ValueError("Give at least one file.")
    opened = [part for name, file in named for part in open_file(as_pandas(file), settings, name)]
    tables = [part for part in opened if isinstance(part, Table)]
    arrays = [part for part in opened if isinstance(part, Variable)]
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
        scalars = [*settings.inputs, *settings.categorical, *settings.numeric]
        scalars += filter(None, [settings.groups, settings.by])
    return matching.by_name([*table_variables(tables, curves, scalars), *arrays]), None


def read_columns(
    variables: Mapping[str, Variable], roles: Mapping[str, Role], ids: Array, settings: FileSettings
) -> dict[str, Column]:
    """The model's columns for some variables, with a row for each id."""
    columns: dict[str, Column] = {}
    for name, role in roles.items():
        rows = matching.positions(ids, variables[name].ids, settings)
        columns |= {key: matching.aligned(part, rows, ids) for key, part in variables[name].read(name, role).items()}
    return columns
