"""Tell logs and wide, long and scalar tables apart, and list the variables of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow.compute as pc

from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.io.formats import Files, open_files
from curvelearn.io.formats.header import OWN_READER
from curvelearn.io.logs import Log
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.parsing.header_times import (
    MIN_NUMBERED,
    header_grid,
    is_monotone,
    month_headers,
    numbered_headers,
    timed_headers,
)
from curvelearn.io.previews import showing_first_rows
from curvelearn.io.recipe import Recipe
from curvelearn.io.rows import TableRows
from curvelearn.io.settings import FILE_ID, FileSettings, find
from curvelearn.io.shapes import reshaped, same_columns
from curvelearn.io.table import FileTable
from curvelearn.io.transposed import ask_if_transposed, transposed
from curvelearn.io.variables import ColumnVariable, Variable, WideVariable


@showing_first_rows()
def open_variables(
    files: Files, settings: FileSettings, recipe: Recipe | None = None
) -> tuple[dict[str, list[Variable]], Log | None]:
    """The variables of the files by name, none of them read yet, and the log if the files are one."""
    if recipe:  # the model's inputs show where the header is, and which columns are wanted
        settings = replace(settings, inputs=tuple(recipe.inputs))
    opened = open_files(files, settings)
    tables = reshaped([part for part in opened if isinstance(part, FileTable)], settings)
    arrays = [part for part in opened if isinstance(part, Variable)]
    if settings.period and arrays:
        raise ValueError(f"{arrays[0].source} has no header or no time stamps, so --period cannot cut it. {OWN_READER}")
    log = Log(tables, settings, recipe.calendar if recipe else None) if settings.period else None
    found: dict[str, list[Variable]] = {}
    for variable in log.variables() if log else _table_variables(tables, settings, recipe, bool(arrays)) + arrays:
        found.setdefault(variable.name, []).append(variable)
    return found, log


def _table_variables(
    tables: Sequence[FileTable], settings: FileSettings, recipe: Recipe | None, has_arrays: bool
) -> list[Variable]:
    """The variables of tables that are not a log. The recipe, or else the settings, show which may be curves."""
    if recipe:
        roles = recipe.inputs | recipe.responses
        curves = [name for name in roles if roles[name].is_function]
        scalars = [name for name in roles if name not in curves]
    else:
        for option, name in (("--id", settings.id), *(("--time", name) for name in settings.time)):
            if name and not has_arrays and all(table.position(name) is None for table in tables):
                headers = dict.fromkeys(header for table in tables for header in table.headers)
                raise ValueError(f"{option} names {name!r}, but the files have the columns {listing(headers, 20)}.")
        curves = [*settings.response, *settings.inputs]
        scalars = [*settings.inputs, *settings.categorical, *settings.numeric]
        scalars += filter(None, [settings.groups, settings.by])
    turned: list[Variable] = []
    if settings.transpose:
        tables, turned = transposed(tables, scalars)
    layouts = _layouts(tables, curves, scalars, alone=len(tables) == 1 and not turned)
    if len(stacks := _stacks(layouts)) < len(tables):
        layouts = _layouts(stacks, curves, scalars, alone=len(stacks) == 1 and not turned)
    for layout in layouts if not (recipe or settings.transpose) else ():
        if layout.id == 0 and layout.time is None:
            ask_if_transposed(layout.table, bool(layout.timed or layout.numbered or find(layout.table.name, curves)))
    # Parquet files may all do without ids. In text, that more likely means that the header is missing.
    countable = len(layouts) == 1 or all(layout.id is None and layout.table.typed for layout in layouts)
    return turned + [variable for layout in layouts for variable in layout.variables(countable)]


def _layouts(tables: Sequence[FileTable], curves: list[str], scalars: list[str], alone: bool) -> list["Layout"]:
    layouts = [Layout(table, curves, scalars) for table in tables]
    id_names: dict[str, None] = {}
    # Wide and long files go first, since they show what the id column of a scalar table is called.
    for layout in sorted(layouts, key=lambda layout: not layout.timed and layout.time is None):
        layout.find_keys(list(id_names), alone)
        if layout.id is not None:
            id_names[layout.table.headers[layout.id]] = None
    return layouts


def _stacks(layouts: Sequence["Layout"]) -> list[FileTable]:
    """The tables, with those that add rows as one. They have the same columns, or the same named curves."""
    groups: dict[tuple[object, str], list[Layout]] = defaultdict(list)
    for layout in layouts:
        name = layout.table.name
        by_file = any(variable.named_by_file for variable in layout.variables(True))
        # The name of the variable, without the year or the letter that tells its files apart.
        stem = find(name, layout.curve_names) or re.sub(r"([-_ .]+[^\W_]|[-_ .]*\d[-_ .\d]*)$", "", name) or name
        held = [own for own in layout.curve_names if layout.time is not None and layout.table.positions([own])]
        groups[frozenset(held) or same_columns(layout.table), stem * by_file].append(layout)
    stacks = []
    for (_, stem), group in groups.items():
        tables = [layout.table for layout in group]
        adds_rows = len(group) > 1 and all(layout.id is not None for layout in group)
        if adds_rows and (stem or group[0].time is None):  # depth_10 and depth_20 are two variables of the same ids
            ids = [layout.table.ids(layout.id or 0)[1] for layout in group]
            adds_rows = len({table.name for table in tables}) == 1 or len({*chain(*ids)}) == sum(map(len, ids))
        stacks += [FileTable.stacked(tables, stem or tables[0].name)] if adds_rows else tables
    return stacks


class Layout:
    """What the columns of one table are, by position.

    id, time : the key columns, once `find_keys` has run
    timed : the columns whose headers are times
    numbered : for each prefix of headers such as cca_1, cca_2, ... that are a curve, the time of each column
    undecided : those of the prefixes whose columns could as well be scalars
    others : the columns that are each a variable
    """

    def __init__(self, table: FileTable, curves: Collection[str], scalars: Collection[str]) -> None:
        self.table, self.curve_names, self.scalar_names = table, curves, scalars
        self.id: int | None = None
        self.time = table.position(table.settings.time[0] if table.settings.time else None)
        self.timed = [] if self.time is not None else timed_headers(table.headers) or self._month_headers()
        self.others = sorted(set(range(len(table.headers))) - {self.time, *self.timed})
        counts = Counter(table.headers[j] for j in self.others)
        if repeated := [header for header, count in counts.items() if header and count > 1]:
            raise ValueError(f"{table.source} has more than one column called {listing(repeated)}. Rename one.")
        self.numbered: dict[str, dict[int, str]] = {}
        self.undecided: set[str] = set()
        if self.time is None:
            self._find_numbered()

    def _month_headers(self) -> list[int]:
        positions = month_headers(self.table.headers)
        scalars = [*self.scalar_names, *self.table.settings.as_scalars]
        return [] if any(find(self.table.headers[j], scalars) for j in positions) else positions

    def _find_numbered(self) -> None:
        table, settings = self.table, self.table.settings
        for prefix, group in numbered_headers(table.headers, self.others).items():
            headers = [table.headers[j] for j in group]
            if find(prefix, settings.as_scalars) or any(find(name, headers) for name in self.scalar_names):
                continue
            whole_file = not self.timed and len(group) >= max(2, len(self.others) - 1)
            known = find(prefix, self.curve_names) or (whole_file and find(table.name, self.curve_names))
            if known or find(prefix, (*settings.as_curve, *settings.ignore)):
                self.numbered[prefix] = group
            elif len(group) >= MIN_NUMBERED and all(cells.holds_numbers(table.column(j)) for j in list(group)[:3]):
                self.numbered[prefix] = group
                self.undecided.add(prefix)
        self.others = sorted(set(self.others).difference(*self.numbered.values()))

    def find_keys(self, id_names: list[str], alone: bool) -> None:
        """Find the ids, and the times of a long table that names them `time`. Other tables have the `id_names`."""
        table, headers = self.table, self.table.headers
        self.id = self._id_column(id_names, alone)
        groups = table.position(table.settings.groups)  # they may be the ids too
        self.others = [j for j in self.others if j == groups or (j != self.id and headers[j].lower() not in ("", "id"))]
        if self.id is not None and self.time is None and not self.timed and not self.numbered:
            time = next((j for j in self.others if headers[j].lower() == "time"), None)
            if time is not None and not cells.are_distinct(table.column(self.id)):
                self.time = time
                self.others.remove(time)

    def _id_column(self, id_names: list[str], alone: bool) -> int | None:
        table = self.table
        for name in (table.settings.id, "id", *filter(None, id_names)):
            if (position := table.position(name)) in self.others:
                return position
        if not self.others or (alone and find(table.headers[self.others[0]], self.scalar_names)):
            return None
        if self.time == 0 and stamps.holds_dates(table.column(0)):
            raise ValueError(
                f"{table.source} starts with time stamps. Add --period day, week or year to cut it into curves, "
                f"or name its column of ids with --id; --id {FILE_ID} makes each file one curve."
            )
        first = self.others[1] if self._starts_with_row_numbers() else self.others[0]
        are_readings = (
            self.time == 0 and cells.matches(cells.as_text(table.column(first)[:20]), r"^-?\d+[.,]\d*[1-9]").any()
        )
        if self.time is not None and (are_readings or find(table.headers[first], self.curve_names)):
            rest = [table.headers[j] for j in self.others if j != first and table.headers[j]]
            raise ValueError(
                f"{table.source} starts with the curve {table.headers[first]!r}, where the ids were expected. "
                + (f"Name their column with --id, from {listing(rest, 12)}." if rest else "Add a column 'id'.")
                + f" If the file is one curve, add --id {FILE_ID}."
            )
        return first

    def _starts_with_row_numbers(self) -> bool:
        """pandas and R write row numbers under an empty header, which must not pass for the ids beside them."""
        table = self.table
        if len(self.others) < 2 or table.headers[self.others[0]]:
            return False
        texts = cells.as_text(table.column(self.others[0]))
        if not (cells.matches(texts, r"^(0|[1-9]\d*)$").all() and cells.are_distinct(texts)):
            return False
        return self.time is not None or (bool(self.timed) and cells.are_distinct(table.column(self.others[1])))

    def variables(self, countable: bool) -> list[Variable]:
        """The table's variables. If it has no ids but is `countable`, its rows count from 0."""
        table, headers = self.table, self.table.headers
        rows = TableRows(table, self.id, self.time, self.others, bool(self.timed), countable)
        wide = partial(WideVariable, source=table.source, read_ids=lambda: rows.ids)
        found: list[Variable] = []
        if self.timed:
            found.append(wide(table.name, read_values=partial(self._curves, {j: headers[j] for j in self.timed})))
        for prefix, times in self.numbered.items():
            is_all = not self.others or bool(find(table.name, self.curve_names) and table.position(table.name) is None)
            by_file = len(self.numbered) == 1 and is_all and not (self.timed or find(prefix, self.curve_names))
            name, read = table.name if by_file else prefix, partial(self._curves, times)
            found.append(wide(name, read_values=read, named_by_file=by_file, question=self._question(prefix)))
        for j in self.others:
            if table.typed and cells.holds_lists(table.column(j)):
                found.append(wide(headers[j], read_values=partial(self._lists, j)))
            else:
                by_file = self.time is not None and headers[j].lower() == "value" and "value" not in self.curve_names
                found.append(ColumnVariable(table.name if by_file else headers[j], rows, [(table, j)], by_file))
        keys = {headers[j]: role for j, role in ((self.id, "id"), (self.time, "time")) if j is not None and headers[j]}
        layout = "long: a row for each id and time" if self.time is not None else "scalar table: a row for each id"
        layout = "wide: a row for each curve" if self.timed or self.numbered else layout
        for variable in found:
            variable.keys, variable.headers, variable.layout = keys, headers, layout
            variable.implied = {"id": FILE_ID} if table.settings.id == FILE_ID else {}
        return found

    def _question(self, prefix: str) -> str | None:
        if prefix not in self.undecided:
            return None
        headers = [self.table.headers[j] for j in self.numbered[prefix]]
        return (
            f"In {self.table.source}, the {len(headers)} columns {headers[0]!r} to {headers[-1]!r} could be one "
            f"curve or separate scalars. Choose with --as-curve {prefix} or --as-scalars {prefix}."
        )

    def _curves(self, times: dict[int, str]) -> Curves:
        """Curves from the columns at some positions, each with the text of its time."""
        table, positions, texts = self.table, list(times), list(times.values())
        try:
            grid, time_name = header_grid(texts, table.settings.date_order, table.mark)
        except cells.BadCell as bad:
            raise ValueError(f"{table.source}: the header {texts[bad.position]!r} {bad.problem}") from None
        in_order = time_name or is_monotone(grid) or texts == sorted(set(texts))
        if not in_order and not find(table.headers[0], ["id", "", table.settings.id or ""]) and self.id in (0, None):
            raise ValueError(
                f"{table.source} seems to have no header: it starts with {listing(table.headers[:4])}. "
                f"Add a first row with 'id' and then the time of each column. {OWN_READER}"
            )
        order = np.argsort(grid, kind="stable")  # sorting here saves a copy of the values
        return Curves(table.matrix([positions[j] for j in order]), grid[order], time_name=time_name)

    def _lists(self, position: int) -> Curves:
        column = self.table.column(position)
        lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
        if np.ptp(lengths):
            raise ValueError(
                f"The lists in {self.table.source}, column {self.table.headers[position]!r} differ in length, "
                "so their times are unknown. Use a long table with a time column."
            )
        return Curves(np.asarray(pc.list_flatten(column)).reshape(len(lengths), -1))
