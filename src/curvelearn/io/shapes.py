"""Bring tables to the plain layouts: one column of ids, and one column for each variable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.io.matching import as_dates
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.settings import FILE_ID, FileSettings, find, words
from curvelearn.io.subjects import MIN_SUBJECTS, names_subjects
from curvelearn.io.table import FileTable

MAX_VARIABLES = 2_000
_VALUE_NAMES = ("value", "state", "reading", "result", "measurement")


def reshaped(tables: Sequence[FileTable], settings: FileSettings) -> list[FileTable]:
    """The tables, each with one column of ids and with a column for each variable."""
    if not tables:
        return []
    if settings.variable and not any(table.positions([settings.variable]) for table in tables):
        raise ValueError(f"--variable names {settings.variable!r}, but no file has that column.")
    if not (settings.period or settings.transpose):
        tables = _with_repeats_counted(_with_file_ids(tables, settings), settings)
    if len(tables[0].settings.id_columns) > 1:
        tables = _with_joined_ids(tables)
    return [part for table in tables for part in _by_variable(table)]


def same_columns(table: FileTable) -> frozenset[tuple[str, ...]]:
    """A key that tables share if they have the same columns, in any order or letter case."""
    return frozenset(words(header) if header[:1].isalpha() else (header,) for header in table.headers)


def _with_file_ids(tables: Sequence[FileTable], settings: FileSettings) -> Sequence[FileTable]:
    """Where each file is one trial, its name is its id."""
    time = settings.time or ("time",)
    trials = [table for table in tables if table.positions(time) and table.position(FILE_ID) is None]
    are_alike = len({*map(same_columns, trials)}) < len(trials)
    if not settings.id and are_alike and all(_is_trial(table, *table.positions(time)) for table in trials):
        settings = settings.updated(id=FILE_ID)
    if not find(FILE_ID, settings.id_columns):
        return tables
    settings, counts = settings.updated(time=time), Counter((own.name, same_columns(own)) for own in trials)

    def named(table: FileTable) -> FileTable:
        folder = f"{Path(table.source).parent.name}/" * (counts[table.name, same_columns(table)] > 1)
        return table.select(table.others(), added={FILE_ID: pa.repeat(folder + table.name, len(table))})

    return [replace(named(table) if table in trials else table, settings=settings) for table in tables]


def _is_trial(table: FileTable, time: int) -> bool:
    """Whether a table has nearly every time just once, and no column where ids would be."""
    first = next((j for j in table.others([time]) if table.headers[j]), None)
    if first is None or table.positions(["id"]) or len(pc.unique(table.column(time))) < 0.9 * len(table):
        return False
    column = table.column(first)
    return len(pc.unique(column)) == 1 or (cells.holds_numbers(column) and not names_subjects(table.headers[first]))


def _with_repeats_counted(tables: Sequence[FileTable], settings: FileSettings) -> Sequence[FileTable]:
    """Where --groups names the ids of a wide table, they may repeat. A row is then known by its id and its turn."""
    first = tables[0].headers[0] if len(tables) > 1 and len({words(own.headers[0]) for own in tables}) == 1 else ""
    name = find(settings.groups, [settings.id] if settings.id else ["id", first])
    if not name or (name != "id" and not settings.id and any(table.positions(["id"]) for table in tables)):
        return tables
    counted = {}
    for table in tables:
        if (position := table.position(name)) is not None and not table.positions([*settings.time, "time"]):
            turns = pd.Series(codes := table.ids(position)[0]).groupby(codes).cumcount() + 1
            if turns.max() > 1:
                counted[table] = table.select(table.others(), added={"#": pa.array("#" + turns.astype(str))})
    settings = settings.updated(id=[name, "#"])
    return [replace(counted.get(table, table), settings=settings) for table in tables] if counted else tables


def _with_joined_ids(tables: Sequence[FileTable]) -> list[FileTable]:
    """Ids that span several columns, as one. A table with only some of them gives its row to each id that has them."""
    settings = tables[0].settings
    names, joint = settings.id_columns, str(settings.id)
    keys = {
        table: pd.DataFrame({name: _id_texts(table, name) for name in names if table.positions([name])})
        for table in tables
    }
    if not (whole := [own for own in keys.values() if own.shape[1] == len(names)]):
        return list(tables)
    roles = (*settings.inputs, *settings.categorical, *settings.numeric, settings.groups or "", settings.by or "")
    joined = []
    for table, own in keys.items():
        if own.empty:
            joined.append(table)
            continue
        rows = None
        if own.shape[1] < len(names):
            own = own.reset_index().merge(pd.concat(whole).drop_duplicates(), "inner", on=list(own))
            rows = own["index"].to_numpy()
        # The parts of an id are inputs only on request, but subjects must stay together in validation.
        subjects = [name for name in names if names_subjects(name) and own[name].nunique() >= MIN_SUBJECTS]
        spent = [name for name in names if not find(name, [*roles, *subjects])]
        ids = pc.binary_join_element_wise(*(pa.array(own[name], pa.string()) for name in names), " ")
        joined.append(table.select(table.others(table.positions(spent)), rows, {joint: ids}))
    return joined


def _id_texts(table: FileTable, name: str) -> Array:
    codes, ids = table.ids(*table.positions([name]))
    dates = as_dates(ids, table.settings)
    return (ids if dates is None else stamps.iso_texts(dates))[codes]


def _by_variable(table: FileTable) -> list[FileTable]:
    """A table whose column `variable` says what each row measures, as a table for each variable."""
    if (position := table.position(table.settings.variable)) is None:
        return [table]
    codes, names = table.ids(position)
    if len(names) > MAX_VARIABLES:
        raise ValueError(
            f"{table.source} names {len(names):,} variables, and the limit is {MAX_VARIABLES:,}. Check --variable."
        )
    kept, values = _kept_and_values(table, position)
    parts = []
    for code, name in enumerate(names):
        headers = [table.headers[j] for j in kept] + [
            f"{name} {table.headers[j]}" if values[1:] else name for j in values
        ]
        parts.append(replace(table.select(kept + values, np.flatnonzero(codes == code)), name=name, headers=headers))
    return parts


def _kept_and_values(table: FileTable, variable: int) -> tuple[list[int], list[int]]:
    """The columns that keep their names, since they describe a time or an id, and those that hold the readings."""
    settings = table.settings
    if not (times := table.positions(settings.time or ["time"])):  # a wide table
        return table.others([variable]), []
    rest = [j for j in table.others([variable, *times]) if table.headers[j]]
    keys = table.positions([settings.id or "id"]) or ([] if settings.period else rest[:1])
    ids = table.ids(keys[0])[0] if keys else np.zeros(len(table))
    fixed = [j for j in rest if pd.Series(cells.factorized(table.column(j))[0]).groupby(ids).nunique().max() == 1]
    numbers = [j for j in rest if cells.holds_numbers(table.column(j))]
    values = table.positions(_VALUE_NAMES)[:1] or [j for j in numbers if j not in fixed] or numbers[-1:]
    if unused := [table.headers[j] for j in rest if j not in (*fixed, *values)]:
        warn(f"In {table.source}, {listing(unused)} is not used: it holds no readings, and changes along the curves.")
    return sorted({*times, *fixed} - {*values}), values
