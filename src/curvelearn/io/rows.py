"""The id that each row of a table belongs to and, in a long table, its time."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves, Points
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.settings import find
from curvelearn.io.table import FileTable

MANY_REPEATS = 20  # fewer may differ in some column by chance
MIN_BREAK = 8  # hours without a reading that show where the day of unordered rows starts


class Placement(NamedTuple):
    """For each row of a table, the position of its id among the distinct ids, and its time if the table has times."""

    id_codes: Array
    times: Array | None


class RowsById(Protocol):
    """Rows that are grouped by id: those of one table (`TableRows`), or of all the tables of a `Log`."""

    @property
    def ids(self) -> Array:
        """The distinct ids."""

    def place(self, table: FileTable) -> Placement:
        """The id and the time of each row of one of the tables."""

    def grid(self, placed: Placement, values: Array) -> Array | None:
        """The times that a model should remember for a variable, if any."""

    def curves(self, placed: Placement, values: Array, grid: Array | None) -> Curves:
        """A curve for each id."""


@dataclass(eq=False)
class TableRows:
    """The rows of one table, by the positions of its columns.

    others : the columns that are each a variable
    wide : whether some headers are times
    countable : whether rows may count from 0 in place of ids
    """

    table: FileTable
    id: int | None
    time: int | None
    others: list[int]
    wide: bool
    countable: bool

    @property
    def ids(self) -> Array:
        return self._codes_and_ids[1]

    def place(self, table: FileTable) -> Placement:
        return self._placed[0]

    def grid(self, placed: Placement, values: Array) -> Array | None:
        assert placed.times is not None
        return np.array([np.nanmin(placed.times), np.nanmax(placed.times)]) if self._clock_hours is not None else None

    def curves(self, placed: Placement, values: Array, grid: Array | None) -> Curves:
        assert placed.times is not None and self.time is not None
        times = placed.times
        if self._clock_hours is not None:  # 01:00 is hour 25 only if the curves of training ran through midnight
            times = self._clock_hours if grid is None or grid[-1] < 24 else unwrap_hours(grid, times)
        timed = ~np.isnan(times)
        with self.table.locating_errors(self.time):
            cells.refuse(~timed & ~np.isnan(values), "should be a time. Fill it in or remove the row.")
        points = Points(placed.id_codes[timed], times[timed], values[timed])
        return Curves.from_points(points, len(self.ids), time_name=self._placed[1])

    @cached_property
    def _codes_and_ids(self) -> tuple[Array, Array]:
        table = self.table
        if self.id is None:
            if not self.countable or self.time is not None:
                raise ValueError(
                    f"{table.source} has no column of ids. Add a first column called 'id' or, if its first row is a "
                    "curve and no grid, add --no-header."
                )
            return np.arange(len(table)), np.arange(len(table)).astype(str).astype(object)
        id_codes, ids = table.ids(self.id)
        if self.time is None and len(ids) < len(table):
            again = int(pd.Series(id_codes).duplicated().argmax())
            others = [table.headers[j] for j in self.others]
            raise ValueError(
                f"{table.row_name(again)} repeats the id {ids[id_codes[again]]!r} of column "
                f"{table.headers[self.id]!r}. Give each id one row, or name the right columns with --id, as in "
                f"--id site,date. If it names subjects with several curves, add --groups {table.headers[self.id]}."
                + ("" if self.wide else f" For a long table add --time, with one of {listing(others, 12)}.")
            )
        return id_codes, ids

    @cached_property
    def _clock_hours(self) -> Array | None:
        """The times as written, if they are times of day."""
        assert self.time is not None
        column = self.table.column(self.time)
        is_clock = stamps.holds_clock_times(column) and not stamps.holds_dates(column)
        return self.table.times(self.time) if is_clock else None

    @cached_property
    def _placed(self) -> tuple[Placement, str | None]:
        """The rows, and the name of their time axis."""
        table, id_codes = self.table, self._codes_and_ids[0]
        if self.time is None:
            return Placement(id_codes, None), None
        if stamps.holds_dates(table.column(self.time)):
            times, time_name = self._dated_times(self.time, id_codes)
        elif self._clock_hours is not None:
            times, time_name = _through_midnight(self._clock_hours, id_codes), table.headers[self.time]
        else:
            times, time_name = table.times(self.time), table.headers[self.time]
        check_repeats(
            table, id_codes, times, self.others, "Add --variable {0} if each is another quantity, or add it to --id"
        )
        return Placement(id_codes, times), time_name

    def _dated_times(self, position: int, id_codes: Array) -> tuple[Array, str]:
        """Time stamps are usable if each id stays within a day, or if all ids cover the same dates."""
        clock = self.table.stamps(position).clock
        span = pd.Series(clock).groupby(id_codes).agg(["min", "max"])
        if (span["min"] // stamps.DAY == span["max"] // stamps.DAY).all() and (clock % stamps.DAY).any():
            return clock % stamps.DAY / stamps.HOUR, "hour"
        if (span["min"] - clock.min()).median() <= 0.1 * np.ptp(clock):
            return clock / stamps.DAY, stamps.DATE_AXIS
        raise ValueError(
            f"{self.table.source}, column {self.table.headers[position]!r} holds dates, and the curves start on "
            "different ones. Replace them with the days since each curve's start, or cut a log with --period."
        )


def check_repeats(
    table: FileTable, id_codes: Array, times: Array, others: Iterable[int], remedy: str, expected: int = 0
) -> None:
    """Warn that rows with the same id and time are averaged, or refuse if one of the `others` columns tells them apart.

    Up to `expected` repeats pass without a warning.
    """
    if are_sorted(id_codes, times):
        return
    cell = pd.DataFrame({"id": id_codes, "time": times}).dropna()
    repeated = cell.duplicated()
    if repeated.sum() <= expected:
        return
    if repeated.mean() > 0.2 or repeated.sum() >= expected + MANY_REPEATS:
        most = cell.value_counts().max()
        for position in sorted(others, key=lambda j: cells.holds_numbers(table.column(j))):  # labels first
            if find(header := table.headers[position], (*table.settings.ignore, *table.settings.response)):
                continue
            codes, levels = table.labels(position)
            if not 1 < len(levels) <= 2 * most:
                continue
            # Each series may have repeats of its own, as when the clocks go back.
            left = cell.assign(other=codes[cell.index]).duplicated().sum()
            if left <= min(expected * len(levels) + 0.1 * repeated.sum(), 0.25 * repeated.sum()):
                raise ValueError(
                    f"{table.source} has several rows for the same time, one for each {header!r} "
                    f"({listing(levels, 3)}). {remedy.format(header)}, or --ignore it to average those rows."
                )
    warn(
        f"In {table.source}, {repeated.sum():,} of the rows repeat the time of an earlier row of their curve, first "
        f"row {table.rows[cell.index[repeated][0]]}. Values at the same time are averaged."
    )


def are_sorted(id_codes: Array, times: Array) -> bool:
    """Whether rows strictly rise by id and time, or by time and id, which is a quick proof that none repeats."""
    return any(
        ((major[1:] > major[:-1]) | ((major[1:] == major[:-1]) & (minor[1:] > minor[:-1]))).all()
        for major, minor in ((id_codes, times), (times, id_codes))
    )


def _through_midnight(hours: Array, id_codes: Array) -> Array:
    """The hours of a long table's rows, with 24 added to those that come after their curve's midnight."""
    rows = pd.DataFrame({"id": id_codes, "hour": hours}).dropna()
    by_curve = rows.groupby("id")["hour"]
    steps = by_curve.diff()
    if rows["hour"].max() >= 24 or not (steps < 0).any():
        return hours
    falls = (steps < 0).groupby(rows["id"])
    first, last, crosses = by_curve.first(), by_curve.last(), falls.any()
    # Rows in time order fall once, by a long way, and end before the hour at which they began.
    in_order = (falls.sum() == 1) & (last <= first) & (steps.groupby(rows["id"]).min() <= -12)
    contrary = ~crosses & (first <= last[crosses].median()) & (last >= first[crosses].median())
    if 4 * ((crosses & ~in_order) | contrary).sum() > in_order.sum():
        return _after_longest_break(hours)
    later = hours.copy()
    later[rows.index] += 24 * ((falls.cumsum() > 0) & rows["id"].map(in_order)).to_numpy()
    # A curve that lacks its evening, or whose rows are out of order, follows the others.
    followers = ~np.isin(id_codes, in_order.index[in_order])
    span = np.array([first[in_order].min(), last[in_order].max() + 24])
    return np.where(followers, unwrap_hours(span, hours), later)


def _after_longest_break(hours: Array) -> Array:
    """For rows in no order: if readings pause for long by day but not at midnight, the curves start after the pause."""
    times = np.unique(hours[~np.isnan(hours)])
    gaps = np.diff(times)
    if gaps.max() < max(MIN_BREAK, 3 * (times[0] + 24 - times[-1])):
        return hours
    return hours + 24 * (hours <= times[gaps.argmax()])


def unwrap_hours(span: Array, hours: Array) -> Array:
    """Add 24 to the hours that this brings nearer to `span`, if the span is one night, such as 22 to 30."""
    start, end = span
    if not 24 <= end <= start + 24:
        return hours
    return hours + 24 * (hours < (start + end - 24) / 2)
