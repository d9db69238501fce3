"""Time-stamped logs, cut into one curve for each period."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves, group_means
from curvelearn.io.calendar import Calendar, stamp_tolerance, usual_step
from curvelearn.io.log_parts import Part
from curvelearn.io.log_stamps import Numbering, read_stamps, time_columns
from curvelearn.io.parsing.stamps import DAY, HOUR, MINUTE, Stamps, iso_texts
from curvelearn.io.rows import Placement, check_repeats
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable, check_size
from curvelearn.io.variables import ColumnVariable, Variable
from curvelearn.io.zones import Zone

SERIES = "series"  # what a column `id` is called as an input, since a model takes `id` for the labels of its rows


class NoSeries(ValueError):
    """Tables of inputs alone, none of which says what series a row belongs to."""


class Log:
    """The periods of one or more tables, in time order. Tables may add columns to a log, or rows.

    With `settings.id` there are several series, such as sites, and a curve for each series and period.

    Attributes
    ----------
    numbers, series, ids : (n,) the period, the series and the label of each curve
    """

    def __init__(self, tables: Sequence[FileTable], settings: FileSettings, calendar: Calendar | None = None) -> None:
        assert settings.period is not None
        self.settings = settings
        tables = [_with_value_named(table, alone=len(tables) == 1) for table in tables]
        if not calendar:  # the response's tables set the step
            tables.sort(key=lambda table: not table.positions(settings.response))
        names, parts, numbering = self._open(tables, calendar)
        flags = {part: part.flags(calendar.flags if calendar else None) for part in (parts if calendar else parts[1:])}
        leading = _leading([part for part in parts if not flags.get(part)] or parts, settings)
        main = [part for part in leading if part.table.positions(settings.response)] or leading[:1]
        if calendar is None:
            calendar = replace(self._fit_calendar(main), numbering=numbering, flags=tuple(chain(*flags.values())))
        elif 0 < main[0].step < calendar.step / 1.5:
            warn(
                f"{main[0].table.source} has a row every {main[0].step / MINUTE:g} minutes, but training had one every "
                f"{calendar.step / MINUTE:g}. The rows are averaged to match; add up counts yourself first."
            )
        self.calendar = calendar

        def locate(part: Part) -> tuple[Array, Array]:
            """A number for each row's series and period, and its time."""
            numbers, times = calendar.locate(calendar.aligned(part.clock, part.step, part.stamps.hour_ending))
            return numbers * len(names) + part.series, times

        located = {part: locate(part) for part in leading}
        curves = np.sort(pd.unique(np.concatenate([keys for keys, _ in located.values()])))
        self.numbers, self.series = curves // len(names), names[curves % len(names)]
        self.ids = iso_texts(calendar.starts(self.numbers), "Y" if settings.period == "year" else "D")
        if settings.id:
            self.ids = self.series + " " + self.ids
        self._parts: dict[FileTable, Part] = {}
        self._placed: dict[FileTable, Placement] = {}
        for part in parts:
            if flags.get(part):
                rows, days = calendar.days(self.numbers)
                part = part.on_days(flags[part], curves[rows] % len(names), days)
            elif part not in leading:
                if not (inside := np.isin(locate(part)[0], curves)).any():
                    raise ValueError(f"{part.table.source} has no row from {self.ids[0]} to {self.ids[-1]}. Add them.")
                part = part.take(np.flatnonzero(inside))
            keys, times = located.get(part) or locate(part)
            self._parts[part.table], self._placed[part.table] = part, Placement(np.searchsorted(curves, keys), times)
            self._check_repeats(part)
        self.tables = list(self._parts)

    def _fit_calendar(self, main: list[Part]) -> Calendar:
        period, first, clock = str(self.settings.period), main[0], np.concatenate([part.clock for part in main])
        calendar = Calendar.fit(period, clock, first.step, self.zone.offsets, first.stamps.hour_ending)
        samples = (clock[:100], clock)  # the first rows mostly settle it
        if not any(np.ptp(calendar.locate(calendar.rounded(sample))[1]) for sample in samples):
            raise ValueError(
                f"{first.table.source} has only one time in each {period}, which makes no curve. Choose a longer "
                "--period, or name the column with the time of day too, as in --time date,hour."
            )
        return calendar

    def _open(self, tables: Sequence[FileTable], calendar: Calendar | None) -> tuple[Array, list[Part], Numbering]:
        """The names of the series, the tables on the local clock, and how they number the periods of a day."""
        settings, numbering, stamps = self.settings, calendar.numbering if calendar else (), {}
        for table in tables:
            columns = time_columns(table, is_main=len(tables) == 1 or (table is tables[0] and not calendar))
            own, numbering = read_stamps(table, columns, numbering)
            stamps[table.select(table.others(columns))] = own
        self.date_order = next((own.date_order for own in stamps.values() if own.date_order), settings.date_order)
        if not all(own.are_dates for own in stamps.values()):  # a date is the same day on any clock
            stamps |= {table: Stamps(own.clock) for table, own in stamps.items() if own.are_dates}
        self.zone = Zone.of(stamps, settings.timezone, calendar.offsets if calendar else None)
        ids = {table: table.ids(j) for table in stamps if (j := table.position(settings.id)) is not None}
        names = np.unique(np.concatenate([own for _, own in ids.values()] or [np.array([""], object)]))
        parts = []
        for table, own in stamps.items():
            series = np.searchsorted(names, ids[table][1])[ids[table][0]] if table in ids else np.zeros(len(table), int)
            part = Part(table, own, clock := self.zone.local(own), series, usual_step(clock, series))
            if settings.id and table not in ids:  # one table, such as the weather, may serve every series
                if (has_response := table.positions(settings.response)) or not ids:
                    raise (ValueError if has_response else NoSeries)(
                        f"{table.source} has no column {settings.id!r} to say which series each row belongs to. "
                        f"It has {listing(table.headers, 20)}."
                    )
                series, rows = np.divmod(np.arange(len(names) * len(table)), len(table))
                part = replace(part.take(rows, {settings.id: pa.array(names).take(series)}), series=series)
            parts.append(part)
        return names, parts, numbering

    def _check_repeats(self, part: Part) -> None:
        stamps = part.stamps
        instants = stamps.clock if stamps.offsets is None else stamps.clock - stamps.offsets
        # Without offsets, one hour's stamps come twice in each autumn of each series.
        autumns = (1 + np.ptp(instants) // (365 * DAY)) * (part.series.max() + 1) * (stamps.offsets is None)
        expected = min(autumns * HOUR // max(self.calendar.step, MINUTE), len(instants) // 10)
        remedy = (
            "Add --id {0} to make a series of each (to forecast, --site {0}), or --variable {0} for other quantities"
        )
        check_repeats(part.table, part.series, instants, part.columns(), remedy, expected)

    def variables(self) -> list[Variable]:
        parts: dict[str, list[tuple[FileTable, int]]] = defaultdict(list)
        for table, part in self._parts.items():
            earlier = list(parts)
            for j in part.columns(None if find("id", [self.settings.id or ""]) else "id"):
                if table.headers.count(name := table.headers[j]) > 1:
                    raise ValueError(f"{table.source} has more than one column called {name!r}. Rename one.")
                parts[SERIES if name.lower() == "id" else find(name, earlier) or name].append((table, j))
        return [ColumnVariable(name, self, own, layout="log: a row for each stamp") for name, own in parts.items()]

    def rows_with(self, names: Sequence[str]) -> Array:
        """The positions of the periods that the tables with some columns have rows in."""
        codes = [placed.id_codes for table, placed in self._placed.items() if table.positions(names)]
        return np.flatnonzero(np.bincount(np.concatenate(codes)))

    def place(self, table: FileTable) -> Placement:
        return self._placed[table]

    def until(self, limit: float, is_moment: bool) -> Self:
        """The log without the rows stamped after a moment, or after a time in each period, before any averaging."""
        log = copy.copy(self)
        log._placed = {}
        for table, (id_codes, times) in self._placed.items():
            assert times is not None
            clock, rounded = self._parts[table].clock, self.calendar.moments(self.numbers[id_codes], times)[0]
            cutoff = limit if is_moment else rounded + np.round((limit - times) * self.calendar.unit)
            slack = min(stamp_tolerance(clock, self._parts[table].step), MINUTE - 1)
            is_late = (clock > cutoff + slack) | (rounded > cutoff)
            log._placed[table] = Placement(id_codes, np.where(is_late, np.nan, times))
        return log

    def grid(self, placed: Placement, values: Array) -> Array:
        assert placed.times is not None
        return self.calendar.full_grid(placed.times[~np.isnan(values)])

    def curves(self, placed: Placement, values: Array, grid: Array | None) -> Curves:
        """The mean of the values at each time; on `grid`, and on any other time within it that has a value."""
        assert placed.times is not None and grid is not None
        known = ~np.isnan(values) & ~np.isnan(placed.times)
        if len(grid) and (outside := known & ((placed.times < grid[0]) | (placed.times > grid[-1]))).any():
            warn(f"Training had the times {grid[0]:g} to {grid[-1]:g}, so readings at other times are left out.")
            known &= ~outside
        columns, times = pd.factorize(placed.times[known])
        grid = np.union1d(grid, times)
        check_size(f"The log, cut by {self.calendar.period},", len(self.ids), len(grid))
        cells = placed.id_codes[known] * len(grid) + np.searchsorted(grid, times)[columns]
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


def _with_value_named(table: FileTable, alone: bool) -> FileTable:
    """Among several files, a column `value` takes its file's name, unless it is wanted as `value`."""
    wanted = (*table.settings.response, *table.settings.inputs)
    if find("value", wanted) or (alone and not find(table.name, wanted)):
        return table
    return replace(table, headers=[table.name if header.lower() == "value" else header for header in table.headers])


def _leading(parts: list[Part], settings: FileSettings) -> list[Part]:
    """The tables whose rows make the periods. A daily table beside finer inputs only adds columns."""
    if not any(not part.stamps.are_dates and part.columns(settings.id, *settings.response) for part in parts):
        return parts
    return [part for part in parts if not part.stamps.are_dates or part.table.positions(settings.response)]
