"""Time-stamped logs, cut into one curve for each period."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves, group_means
from curvelearn.io.calendar import Calendar, stamp_tolerance, usual_step
from curvelearn.io.parsing.cells import refuse
from curvelearn.io.parsing.stamps import DAY, HOUR, MINUTE, Stamps, ends_at_24, holds_dates, iso_texts
from curvelearn.io.rows import Placement, check_repeats
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable, check_size
from curvelearn.io.variables import ColumnVariable, Variable
from curvelearn.io.zones import Zone

SERIES = "series"  # what a column `id` is called as an input, since a model takes `id` for the labels of its rows


class Log:
    """The periods of one or more tables, in time order. Tables may add columns to a log, or rows.

    With `settings.id` there are several series, such as sites, and a curve for each series and period.

    Attributes
    ----------
    numbers, series, ids : (n,) the period, the series and the label of each curve
    """

    def __init__(self, tables: Sequence[FileTable], settings: FileSettings, calendar: Calendar | None = None) -> None:
        assert settings.period is not None
        self.tables, self.settings = tables, settings
        self._time_columns = {table: _time_columns(table) for table in tables}
        stamps = {table: _stamps(table, self._time_columns[table]) for table in tables}
        self.date_order = next((part.date_order for part in stamps.values() if part.date_order), settings.date_order)
        if not all(part.are_dates for part in stamps.values()):  # a date is the same day on any clock
            stamps |= {table: Stamps(part.clock) for table, part in stamps.items() if part.are_dates}
        self.zone = Zone(stamps, settings.timezone, calendar.offsets if calendar else None)
        clocks = {table: self.zone.local(stamps[table]) for table in tables}
        names, series = self._series()
        steps = {table: usual_step(clocks[table], series[table]) for table in tables}
        has_response = (table for table in tables if any(find(name, table.headers) for name in settings.response))
        main = next(has_response, tables[0])
        self.calendar = calendar or Calendar.fit(
            settings.period, clocks[main], steps[main], self.zone.offsets, stamps[main].hour_ending
        )
        if calendar and 0 < steps[main] < calendar.step / 1.5:
            warn(
                f"{main.source} has a row every {steps[main] / MINUTE:g} minutes, but training had one every "
                f"{calendar.step / MINUTE:g}. The rows are averaged to match; add up counts yourself first."
            )

        self._clocks, self._steps = clocks, steps
        located = {
            table: self.calendar.locate(self.calendar.aligned(clocks[table], steps[table], stamps[table].hour_ending))
            for table in tables
        }
        keys = {table: located[table][0] * len(names) + codes for table, codes in series.items()}
        curves = np.unique(np.concatenate(list(keys.values())))
        self.numbers, self.series = curves // len(names), names[curves % len(names)]
        starts = self.calendar.starts(self.numbers)
        self.ids = iso_texts(starts, "Y" if settings.period == "year" else "D")
        if settings.id:
            self.ids = self.series + " " + self.ids
        self._placed = {table: Placement(np.searchsorted(curves, keys[table]), located[table][1]) for table in tables}
        for table in tables:
            self._check_repeats(table, stamps[table], series[table])
        if calendar is None and len(np.unique(located[main][1])) < 2:
            raise ValueError(
                f"{main.source} has only one time in each {settings.period}, which makes no curve. Choose a longer "
                "--period, or name the column with the time of day too, as in --time date,hour."
            )

    def _series(self) -> tuple[Array, dict[FileTable, Array]]:
        """The names of the series, and the series of each table's rows."""
        if not self.settings.id:
            return np.array([""], dtype=object), {table: np.zeros(len(table), int) for table in self.tables}
        own = {}
        for table in self.tables:
            if (position := table.position(self.settings.id)) is None:
                raise ValueError(
                    f"{table.source} has no column {self.settings.id!r} to say which series each row belongs to. "
                    f"It has {listing(table.headers, 20)}."
                )
            own[table] = table.ids(position)
        names = np.unique(np.concatenate([ids for _, ids in own.values()]))
        return names, {table: np.searchsorted(names, ids)[codes] for table, (codes, ids) in own.items()}

    def _check_repeats(self, table: FileTable, stamps: Stamps, series: Array) -> None:
        instants = stamps.clock if stamps.offsets is None else stamps.clock - stamps.offsets
        # Without offsets, one hour's stamps come twice in each autumn of each series.
        autumns = (1 + np.ptp(instants) // (365 * DAY)) * (series.max() + 1) * (stamps.offsets is None)
        expected = autumns * HOUR // max(self.calendar.step, MINUTE)
        others, remedy = self._columns(table, ids=True), "Add --id {} to make a series of each"
        check_repeats(table, series, instants, others, remedy, min(expected, len(table) // 10))

    def _columns(self, table: FileTable, ids: bool = False) -> list[int]:
        """The positions of the variables. A column `id` counts only with `ids`, or if it names the series."""
        unused = ("",) if ids or find("id", [self.settings.id or ""]) else ("", "id")
        return [
            j
            for j, name in enumerate(table.headers)
            if j not in self._time_columns[table] and name.lower() not in unused
        ]

    def variables(self) -> list[Variable]:
        parts: dict[str, list[tuple[FileTable, int]]] = defaultdict(list)
        for table in self.tables:
            earlier = list(parts)
            for j in self._columns(table):
                name = table.name if table.headers[j].lower() == "value" and len(self.tables) > 1 else table.headers[j]
                if table.headers.count(table.headers[j]) > 1:
                    raise ValueError(f"{table.source} has more than one column called {name!r}. Rename one.")
                parts[SERIES if name.lower() == "id" else find(name, earlier) or name].append((table, j))
        return [ColumnVariable(name, self, columns) for name, columns in parts.items()]

    def place(self, table: FileTable) -> Placement:
        return self._placed[table]

    def until(self, limit: float, is_moment: bool) -> Self:
        """The log without the rows stamped after a moment, or after a time in each period, before any averaging."""
        log = copy.copy(self)
        log._placed = {}
        for table, (id_codes, times) in self._placed.items():
            assert times is not None
            clock, rounded = self._clocks[table], self.calendar.moments(self.numbers[id_codes], times)[0]
            cutoff = limit if is_moment else rounded + np.round((limit - times) * self.calendar.unit)
            slack = min(stamp_tolerance(clock, self._steps[table]), MINUTE - 1)
            is_late = (clock > cutoff + slack) | (rounded > cutoff)
            log._placed[table] = Placement(id_codes, np.where(is_late, np.nan, times))
        return log

    def grid(self, placed: Placement, values: Array) -> Array:
        assert placed.times is not None
        return self.calendar.full_grid(placed.times[~np.isnan(values)])

    def curves(self, placed: Placement, values: Array, grid: Array | None) -> Curves:
        """The mean of the values at each time; on `grid`, and on any other time that has a value."""
        assert placed.times is not None and grid is not None
        known = ~np.isnan(values) & ~np.isnan(placed.times)
        grid = np.union1d(grid, placed.times[known])
        check_size(f"The log, cut by {self.calendar.period},", len(self.ids), len(grid))
        cells = placed.id_codes[known] * len(grid) + np.searchsorted(grid, placed.times[known])
        means = group_means(cells, values[known], len(self.ids) * len(grid))
        return Curves(means.reshape(len(self.ids), -1), grid, ids=self.ids, time_name=self.calendar.time_name)

    def stamped(self, rows: Array, times: Array) -> tuple[Array, Array]:
        """For points of the curves: the positions of those that exist, and their time stamps as text."""
        clock, exists = self.calendar.moments(self.numbers[rows], times)
        real = np.flatnonzero(exists)
        dates_only = Stamps(clock, hour_ending=self.calendar.hour_ending).are_dates
        positions, texts = self.zone.stamped(clock[real], rows[real], dates_only)
        return real[positions], texts

    def __getitem__(self, rows: Array | slice) -> Self:
        """Some of the periods, for stamping their predictions."""
        log = copy.copy(self)
        log.numbers, log.series, log.ids = self.numbers[rows], self.series[rows], self.ids[rows]
        return log

    def keys(self, back: int = 0) -> pd.MultiIndex:
        """The series and the period of each curve, or of the one `back` periods before it."""
        return pd.MultiIndex.from_arrays([self.series, self.numbers - back])


def _time_columns(table: FileTable) -> list[int]:
    positions = [table.position(name) for name in table.settings.time]
    if None not in positions:
        return [position for position in positions if position is not None]
    if positions[0] is not None and _one_row_a_date(table, positions[0]):  # a daily file needs no time of day
        return [positions[0]]
    if holds_dates(table.column(0)) and table.headers[0] == "":
        return [0]
    raise ValueError(
        f"{table.source} has no column {listing(table.settings.time)} of time stamps. It has "
        f"{listing(table.headers, 20)}. Name the right one with --time."
    )


def _one_row_a_date(table: FileTable, position: int) -> bool:
    series = table.position(table.settings.id)
    keys = [table.stamps(position).clock // DAY, *([] if series is None else [table.ids(series)[0]])]
    return pd.MultiIndex.from_arrays(keys).is_unique


def _stamps(table: FileTable, columns: list[int]) -> Stamps:
    """From one column, or from a date and a time of day."""
    stamps = table.stamps(columns[0])
    if len(columns) == 1:
        return _closing_midnights(stamps)
    hours = table.times(columns[1])
    is_hour = (hours >= 0) & (hours <= 24)
    with table.locating_errors(columns[1]):
        refuse(~is_hour, "is not a time of day. Write it as 08:30, or as hours from 0 to 24.")
    clock = stamps.clock // DAY * DAY + np.round(hours * HOUR).astype(np.int64)
    # A date stored as midnight in UTC says nothing of the clock that the hours are on.
    offsets = None if stamps.are_dates and not (stamps.offsets is None or stamps.offsets.any()) else stamps.offsets
    return _closing_midnights(stamps._replace(clock=clock, offsets=offsets, hour_ending=ends_at_24(hours)))


def _closing_midnights(stamps: Stamps) -> Stamps:
    """A spreadsheet shows 24:00 as 00:00. Read it as 24:00 if it always follows the evening of the same date."""
    midnight = stamps.clock % DAY == 0
    rows = np.flatnonzero(midnight)
    if stamps.hour_ending or not len(rows) or rows[0] < 2:
        return stamps
    earlier, evening = (stamps.clock[rows - back] - stamps.clock[rows] for back in (2, 1))
    if not ((evening >= 18 * HOUR) & (evening < DAY) & (earlier > 0) & (earlier <= evening)).all():
        return stamps
    return stamps._replace(clock=stamps.clock + DAY * midnight, hour_ending=True)
