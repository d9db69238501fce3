"""Bring tables to the plain layouts: one column of ids, and one column for each variable."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn.data.checks import listing, warn
from curvelearn.io.matching import as_dates
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.settings import FILE_ID, FileSettings, find, words
from curvelearn.io.subjects import MIN_SUBJECTS, names_subjects
from curvelearn.io.table import MAX_COLUMNS, FileTable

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
    if (
        not settings.id
        and len({*map(same_columns, trials)}) < len(trials)
        and all(_is_trial(own, *time) for own in trials)
    ):
        settings = settings.updated(id=FILE_ID)
    if not find(FILE_ID, settings.id_columns):
        return tables
    settings, counts = settings.updated(time=time), Counter((own.name, same_columns(own)) for own in trials)

    def named(table: FileTable) -> FileTable:
        folder = f"{Path(table.source).parent.name}/" * (counts[table.name, same_columns(table)] > 1)
        return table.select(table.others(), added={FILE_ID: pa.repeat(folder + table.name, len(table))})

    return [replace(named(table) if table in trials else table, settings=settings) for table in tables]


def _is_trial(table: FileTable, time: str) -> bool:
    """Whether a table has each time once, and no column where ids would be."""
    first = next((j for j in table.others(table.positions([time])) if table.headers[j]), None)
    if (
        first is None
        or table.position("id") is not None
        or not cells.are_distinct(table.column(*table.positions([time])))
    ):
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
        spent = [
            n for n in names if not find(n, roles) and not (names_subjects(n) and own[n].nunique() >= MIN_SUBJECTS)
        ]
        ids = pc.binary_join_element_wise(*(pa.array(own[name], pa.string()) for name in names), " ")
        joined.append(table.select(table.others(table.positions(spent)), rows, {joint: ids}))
    return joined


def _id_texts(table: FileTable, name: str) -> np.ndarray:
    codes, ids = table.ids(*table.positions([name]))
    dates = as_dates(ids, table.settings)
    return (ids if dates is None else stamps.iso_texts(dates))[codes]


def _by_variable(table: FileTable) -> list[FileTable]:
    """A table whose column `variable` says what each row measures, as a table for each variable."""
    settings = table.settings
    if (position := table.position(settings.variable)) is None:
        return [table]
    codes, names = table.ids(position)
    if len(names) > MAX_COLUMNS // 100:
        raise ValueError(
            f"--variable names {settings.variable!r}, but {table.source} has {len(names):,} different ones."
        )
    times, kept = table.positions(settings.time or ["time"]), table.others([position])
    values: list[int] = []
    if times:
        rest = [j for j in table.others([position, *times]) if table.headers[j]]
        ids = table.positions([settings.id or "id"]) or rest[: not settings.period]
        rest = [j for j in rest if j not in ids]
        fixed = [j for j in rest if ids and _is_fixed_by(table.ids(ids[0])[0], table.column(j))]
        numbers = [
            j for j in rest if cells.holds_numbers(table.column(j)) and not find(table.headers[j], settings.ignore)
        ]
        values = table.positions(_VALUE_NAMES)[:1] or [j for j in numbers if j not in fixed] or numbers[-1:]
        kept = sorted({*times, *ids, *fixed} - {*values})
        if unused := [table.headers[j] for j in rest if j not in (*kept, *values)]:
            warn(f"In {table.source}, only {listing(table.headers[j] for j in values)} is read, not {listing(unused)}.")
    parts = []
    for code, name in enumerate(names):
        part = table.select([*kept, *values], np.flatnonzero(codes == code))
        part.headers[len(kept) :] = [name if len(values) == 1 else f"{name} {table.headers[j]}" for j in values]
        parts.append(replace(part, name=name))
    return parts


def _is_fixed_by(codes: np.ndarray, column: cells.Cells) -> bool:
    return bool(pd.Series(cells.factorized(column)[0]).groupby(codes).nunique().max() == 1)
