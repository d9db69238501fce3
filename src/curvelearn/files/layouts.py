"""Tell wide, long and scalar tables apart, and list the variables of each."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves, Points
from curvelearn.data.surfaces import Surfaces
from curvelearn.files import cells, stamps
from curvelearn.files.cells import BadCell
from curvelearn.files.formats import Arrays
from curvelearn.files.months import month_grid, month_headers
from curvelearn.files.settings import find
from curvelearn.files.table import Table
from curvelearn.files.variables import ColumnVariable, Placed, Variable, WideVariable, check_repeats

DATE_AXIS = "days since 1970"  # the name of an axis whose times are written back as dates
MIN_NUMBERED = 3  # fewer numbered headers, such as pm10 and pm25, are scalars
_NUMBER = r"(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TIME = re.compile(rf"([-+]?{_NUMBER})( ?(?:[^\W\d_]{{1,7}}|%|cm-1))?", re.IGNORECASE)
_NUMBERED = re.compile(rf"(.*?\D)((?<=[_ =])-{_NUMBER}|\d\d?:\d\d|\d+(?:[.,]\d+)?)")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}([T ]\d.*)?|\d{4}-\d\d")


def table_variables(tables: Sequence[Table], curves: Collection[str], scalars: Collection[str]) -> list[Variable]:
    """The variables of some tables. `curves` and `scalars` are the names that are known to be such."""
    shapes = [TableLayout(table, curves, scalars, alone=len(tables) == 1) for table in tables]
    # Wide and long files go first, since they show what the id column of a scalar table is called.
    found: dict[TableLayout, list[Variable]] = {}
    for shape in sorted(shapes, key=lambda shape: not shape.timed and shape.time is None):
        id_names = [done.table.headers[done.id] for done in found if done.id is not None]
        found[shape] = shape.variables(id_names)
    # Parquet files may all do without ids. In text, that more likely means that the header is missing.
    if all(shape.id is None and shape.table.typed for shape in shapes):
        for shape in shapes:
            shape.alone = True
    return [variable for shape in shapes for variable in found[shape]]


class TableLayout:
    """One table: which column has the ids, which the times, and which headers are times themselves."""

    def __init__(self, table: Table, curves: Collection[str], scalars: Collection[str], alone: bool) -> None:
        self.table, self.curve_names, self.scalar_names, self.alone = table, curves, scalars, alone
        self.time = table.position(table.settings.time[0] if table.settings.time else None)
        self.timed = [] if self.time is not None else _timed_headers(table.headers) or self._month_headers()
        self.id: int | None = None
        self.rest: list[int] = []  # the columns that are each a variable
        self.undecided: set[str] = set()  # the prefixes of columns that could as well be scalars

    def _month_headers(self) -> list[int]:
        positions = month_headers(self.table.headers)
        scalars = [*self.scalar_names, *self.table.settings.as_scalars]
        return [] if any(find(self.table.headers[j], scalars) for j in positions) else positions

    def variables(self, id_names: list[str]) -> list[Variable]:
        table, headers = self.table, self.table.headers
        taken = {self.time, *self.timed}
        rest = [j for j in range(len(headers)) if j not in taken]
        if repeated := _repeated([headers[j] for j in rest if headers[j]]):
            raise ValueError(f"{table.source} has more than one column called {listing(repeated)}. Rename one.")
        groups = {} if self.time is not None else self._numbered_curves(rest)
        rest = sorted(set(rest).difference(*groups.values()))
        self.id = self._id_column(rest, id_names)
        rest = [j for j in rest if j != self.id and headers[j].lower() not in ("", "id")]
        if self.time is None and not self.timed and not groups and self._ids_repeat():
            self.time = next((j for j in rest if headers[j].lower() == "time"), None)
            rest = [j for j in rest if j != self.time]
        self.rest = rest

        found: list[Variable] = []
        if self.timed:
            found.append(self._wide(table.name, self.timed, [headers[j] for j in self.timed], True))
        for prefix, times in groups.items():
            by_file = len(groups) == 1 and not found and not rest and not find(prefix, self.curve_names)
            found.append(
                self._wide(table.name if by_file else prefix, list(times), list(times.values()), by_file, prefix)
            )
        for j in rest:
            if table.typed and _holds_lists(table.column(j)):
                found.append(WideVariable(headers[j], table.source, lambda: self.ids, partial(self._lists, j)))
            else:
                by_file = self.time is not None and headers[j].lower() == "value" and "value" not in self.curve_names
                found.append(ColumnVariable(table.name if by_file else headers[j], self, [(table, j)], by_file))
        keys = {headers[j]: role for j, role in ((self.id, "id"), (self.time, "time")) if j is not None and headers[j]}
        for variable in found:
            variable.keys, variable.headers = keys, headers
        return found

    def _id_column(self, rest: list[int], id_names: list[str]) -> int | None:
        table = self.table
        for name in (table.settings.id, "id", *filter(None, id_names)):
            if (position := table.position(name)) in rest:
                return position
        if not rest or (self.alone and find(table.headers[rest[0]], self.scalar_names)):
            return None
        if self.time == 0 and stamps.holds_dates(table.column(0)):
            raise ValueError(
                f"{table.source} starts with time stamps. Add --period day, week or year to cut it into curves, "
                "or name its column of ids with --id."
            )
        first = self._first_beyond_row_numbers(rest)
        if self.time is not None and find(table.headers[first], self.curve_names):
            others = [table.headers[j] for j in rest if j != first and table.headers[j]]
            raise ValueError(
                f"{table.source} starts with the curve {table.headers[first]!r}, where the ids were expected. "
                + (f"Name their column with --id, from {listing(others, 12)}." if others else "Add a column 'id'.")
            )
        return first

    def _first_beyond_row_numbers(self, rest: list[int]) -> int:
        table = self.table
        # pandas and R write row numbers under an empty header, which must not pass for the ids beside them.
        if len(rest) > 1 and not table.headers[rest[0]] and self._counts_rows(rest[0]):
            beside = table.column(rest[1])
            if self.time is not None or (self.timed and pc.count_distinct(beside).as_py() == len(table)):
                return rest[1]
        return rest[0]

    def _counts_rows(self, position: int) -> bool:
        texts = cells.as_text(self.table.column(position))
        return bool(cells.matches(texts, r"^(0|[1-9]\d*)$").all()) and pc.count_distinct(texts).as_py() == len(texts)

    def _numbered_curves(self, rest: list[int]) -> dict[str, dict[int, str]]:
        """Headers such as cca_1, cca_2, ... that are a curve, by prefix: the time that each position names."""
        table, settings = self.table, self.table.settings
        groups: dict[str, dict[int, str]] = defaultdict(dict)
        for j in rest:
            if (match := _NUMBERED.fullmatch(table.headers[j])) and (prefix := match[1].rstrip("_ .-=")):
                groups[prefix][j] = match[2]
        curves = {}
        for prefix, group in groups.items():
            headers = [table.headers[j] for j in group]
            if find(prefix, settings.as_scalars) or any(find(name, headers) for name in self.scalar_names):
                continue
            whole_file = not self.timed and len(group) >= max(2, len(rest) - 1)
            known = find(prefix, self.curve_names) or (whole_file and find(table.name, self.curve_names))
            if known or find(prefix, (*settings.as_curve, *settings.ignore)):
                curves[prefix] = group
            elif len(group) >= MIN_NUMBERED and all(cells.holds_numbers(table.column(j)) for j in list(group)[:3]):
                curves[prefix] = group
                self.undecided.add(prefix)
        return curves

    def _wide(
        self, name: str, positions: list[int], headers: list[str], by_file: bool, prefix: str = ""
    ) -> WideVariable:
        def read() -> Curves:
            grid, time_name = self._grid(headers)
            if (np.diff(grid) < 0).any():  # sorting here saves a copy of the values
                order = np.argsort(grid, kind="stable")
                return Curves(self.table.matrix([positions[j] for j in order]), grid[order], time_name=time_name)
            return Curves(self.table.matrix(positions), grid, time_name=time_name)

        variable = WideVariable(name, self.table.source, lambda: self.ids, read, named_by_file=by_file)
        if prefix in self.undecided:
            variable.question = (
                f"In {self.table.source}, the {len(positions)} columns {self.table.headers[positions[0]]!r} to "
                f"{self.table.headers[positions[-1]]!r} could be one curve or separate scalars. "
                f"Choose with --as-curve {prefix} or --as-scalars {prefix}."
            )
        return variable

    def _grid(self, headers: list[str]) -> tuple[Array, str | None]:
        table = self.table
        if within_year := month_grid(headers):
            return within_year
        try:
            if all(_DATE.fullmatch(header) for header in headers):
                return stamps.as_stamps(pa.array(headers), table.settings.date_order).clock / stamps.DAY, DATE_AXIS
            hours = np.array([stamps.clock_hours(header) for header in headers], float)
            if not np.isnan(hours).any():
                falls = np.diff(hours, prepend=hours[0]) < 0  # once, at midnight, if the curve runs through it
                return hours + 24 * np.cumsum(falls) * (falls.sum() == 1 and hours[-1] <= hours[0]), "hour"
            unit = Counter(match[2] or "" for header in headers if (match := _TIME.fullmatch(header))).most_common(1)
            numbers = [header.removesuffix(unit[0][0]) for header in headers] if unit else headers
            grid = cells.as_numbers(pa.array(numbers), table.mark)
        except BadCell as bad:
            problem = "is not a time like the others." if "not a number" in bad.problem else bad.problem
            raise ValueError(f"{table.source}: the header {headers[bad.position]!r} {problem}") from None
        first = table.headers[0]
        in_order = (np.diff(grid) > 0).all() or (np.diff(grid) < 0).all() or headers == sorted(set(headers))
        if not in_order and not find(first, ["id", "", table.settings.id or ""]) and self.id in (0, None):
            raise ValueError(
                f"{table.source} seems to have no header: it starts with {listing(table.headers[:4])}. "
                "Add a first row with 'id' and then the time of each column."
            )
        return grid, None

    def _lists(self, position: int) -> Curves:
        column = self.table.column(position)
        lengths = np.asarray(pc.fill_null(pc.list_value_length(column), 0))
        if np.ptp(lengths):
            raise ValueError(
                f"The lists in {self.table.source}, column {self.table.headers[position]!r} differ in length, "
                "so their times are unknown. Use a long table with a time column."
            )
        return Curves(np.asarray(pc.list_flatten(column)).reshape(len(lengths), -1))

    def _ids_repeat(self) -> bool:
        return self.id is not None and pc.count_distinct(self.table.column(self.id)).as_py() < len(self.table)

    @cached_property
    def _owners(self) -> tuple[Array, Array]:
        table = self.table
        if self.id is None:
            if not self.alone or self.time is not None:
                raise ValueError(f"{table.source} has no column of ids, or no header. Add a first column called 'id'.")
            return np.arange(len(table)), np.arange(len(table)).astype(str).astype(object)
        owners, ids = table.ids(self.id)
        if self.time is None and len(ids) < len(table):
            again = pd.Series(owners).duplicated().idxmax()
            others = [table.headers[j] for j in self.rest]
            raise ValueError(
                f"{table.source}, row {table.rows[again]} repeats the id {ids[owners[again]]!r} of column "
                f"{table.headers[self.id]!r}. Give each id one row, or name the right column with --id."
                + ("" if self.timed else f" For a long table add --time, with one of {listing(others, 12)}.")
            )
        return owners, ids

    @property
    def ids(self) -> Array:
        return self._owners[1]

    @cached_property
    def _placed(self) -> tuple[Placed, str | None]:
        table, owners = self.table, self._owners[0]
        if self.time is None:
            return Placed(owners, None), None
        if stamps.holds_dates(table.column(self.time)):
            times, time_name = self._dated_times(self.time, owners)
        else:
            times, time_name = table.times(self.time), table.headers[self.time]
        others = [j for j in self.rest if not find(table.headers[j], table.settings.ignore)]
        check_repeats(table, Placed(owners, times), others, "Give each {!r} its own column or its own ids")
        return Placed(owners, times), time_name

    def _dated_times(self, position: int, owners: Array) -> tuple[Array, str]:
        """Time stamps are usable if each id stays within a day, or if all ids cover the same dates."""
        clock = self.table.stamps(position).clock
        span = pd.Series(clock).groupby(owners).agg(["min", "max"])
        if (span["min"] // stamps.DAY == span["max"] // stamps.DAY).all() and (clock % stamps.DAY).any():
            return clock % stamps.DAY / stamps.HOUR, "hour"
        if (span["min"] - clock.min()).median() <= 0.1 * np.ptp(clock):
            return clock / stamps.DAY, DATE_AXIS
        raise ValueError(
            f"{self.table.source}, column {self.table.headers[position]!r} holds dates, and the curves start on "
            "different ones. Replace them with the days since each curve's start, or cut a log with --period."
        )

    def place(self, table: Table) -> Placed:
        return self._placed[0]

    def grid(self, placed: Placed, values: Array) -> None:
        return None

    def curves(self, placed: Placed, values: Array, grid: Array | None) -> Curves:
        assert placed.times is not None and self.time is not None
        timed = ~np.isnan(placed.times)
        if (untimed := ~timed & ~np.isnan(values)).any():
            with self.table.blaming(self.time):
                raise BadCell(untimed.argmax(), "should be a time. Fill it in or remove the row.")
        points = Points(placed.owners[timed], placed.times[timed], values[timed])
        return Curves.from_points(points, len(self.ids), time_name=self._placed[1])


def _timed_headers(headers: list[str]) -> list[int]:
    """The positions of the headers that are times: numbers with at most one unit, times of day, or dates."""
    by_unit = defaultdict(list)
    for position, header in enumerate(headers):
        if stamps.clock_hours(header) is not None or _DATE.fullmatch(header):
            by_unit[""].append(position)
        elif match := _TIME.fullmatch(header):
            by_unit[match[2] or ""].append(position)
    unit, timed = max(by_unit.items(), key=lambda item: len(item[1]), default=("", []))
    if len(timed) < (MIN_NUMBERED if unit else 1 if len(headers) == 2 else 2):
        return []
    # Any header among the times that starts with a digit is a mistyped time, which must not become an input.
    return sorted({*timed, *(j for j in range(timed[0], len(headers)) if headers[j][:1].isdigit())})


def _repeated(headers: list[str]) -> list[str]:
    index = pd.Index(headers, dtype=object)
    return list(index[index.duplicated()].unique())


def _holds_lists(column: cells.Cells) -> bool:
    return any(test(column.type) for test in (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list))


def array_variable(file: Arrays) -> WideVariable:
    """An (n, m) array is curves and an (n, h, w) array is surfaces. Without ids, rows count from 0."""
    arrays, values = file.arrays, file.arrays["values"]
    if values.ndim not in (2, 3):
        raise ValueError(f"{file.source} has shape {values.shape}, but needs (rows, points) or (rows, height, width).")

    def ids() -> Array:
        texts = np.asarray(arrays.get("ids", np.arange(len(values)))).astype(str).astype(object)
        if texts.shape != values.shape[:1] or _repeated(list(texts)):
            raise ValueError(f"The ids in {file.source} must be one distinct label for each of its {len(values)} rows.")
        return texts

    if values.ndim == 2:
        return WideVariable(file.name, file.source, ids, lambda: Curves(values, arrays.get("grid"), name=file.name))
    grid = (arrays["u"], arrays["v"]) if {"u", "v"} <= arrays.keys() else None
    return WideVariable(file.name, file.source, ids, lambda: Surfaces(values, grid, name=file.name), "surface")
