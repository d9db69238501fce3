"""The time stamps of a log's rows, from one column or from several: a date, and then the time of day."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.io.formats.header import OWN_READER
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.stamps import COMPACT, DAY, HOUR, MINUTE, SECOND, Stamps, ends_at_24, holds_dates, iso_texts
from curvelearn.io.settings import words
from curvelearn.io.table import FileTable

Numbering = tuple[int, ...]  # of the periods of a day: how many it has, and the number of the first. Or () for hours
_UNITS = ("year", "month", "day", "hour", "minute", "second")
_PERIODS_A_DAY = (24, 48, 96, 144, 288, 1440)


def time_columns(table: FileTable, is_main: bool) -> list[int]:
    """The columns that --time names. A table beside the main one may have just their date, or one of its own."""
    names = table.settings.time
    if all(name.lower() in _UNITS for name in names):
        names = tuple(sorted(names, key=lambda name: _UNITS.index(name.lower())))
    if len(positions := table.positions(names)) == len(names):
        return positions
    if positions and positions == table.positions(names[: len(positions)]):  # a daily table needs no time of day
        series = [table.ids(j)[0] for j in table.positions([table.settings.id or "id"])]
        if pd.MultiIndex.from_arrays([read_stamps(table, positions, ())[0].clock, *series]).is_unique:
            return positions
    dated = [] if positions else [j for j in table.others() if _holds_dates(table.column(j))]
    if (dated[:1] == [0] and not table.headers[0]) or (len(dated) == 1 and not is_main):
        return dated[:1]
    lacking, hint = listing(name for name in names if table.position(name) is None), f" {OWN_READER}"
    raise ValueError(
        f"{table.source} has no column {lacking} of time stamps. It has {listing(table.headers, 20)}. Name the right "
        f"one with --time.{hint if len(table.headers) == 1 else ''}"
    )


def _holds_dates(column: cells.Cells) -> bool:
    return holds_dates(column) or bool(cells.matches(cells.as_text(column[:20]), f"^{COMPACT}$").all())


def read_stamps(table: FileTable, columns: list[int], numbering: Numbering) -> tuple[Stamps, Numbering]:
    """The stamps, and how the periods of a day are numbered. A `numbering` from training saves guessing it."""
    stamps, columns = _dates(table, columns)
    if not columns:
        return _closing_midnights(stamps), numbering
    days, hours = stamps.clock // DAY * DAY, _hours(table, columns[0])
    is_clock = cells.matches(cells.as_text(table.column(columns[0])[:1]), ":")[0]
    are_numbers, late = not (is_clock or (hours % 1).any()), np.quantile(hours, 0.9)  # a stray 99 is no period
    if are_numbers and late >= 100 and (hours % 100 < 60).all():  # 0830
        hours, are_numbers = hours // 100 + hours % 100 / 60, False
    if are_numbers and not numbering and (late > 24 or hours.max() == 25):
        numbering = next((n for n in _PERIODS_A_DAY if late <= n), 24), int(hours.min() > 0)
    if are_numbers and numbering and len(columns) == 1:
        hours = _period_starts(table, days, (hours - numbering[1]) * 24 / numbering[0], 24 / numbering[0])
        hours = hours + (numbering == (24, 1))  # hours that are numbered from 1 end at that time
    for position, unit in zip(columns[1:], (MINUTE, SECOND), strict=False):
        part = table.numbers(position)
        with table.locating_errors(position):
            cells.refuse(~((part >= 0) & (part < 60)), "is not a minute or a second, from 0 to 59.")
        if unit == MINUTE and part.min() == 1 and part.max() in (2, 4, 6, 12):  # the quarters of an hour, say
            hours, part = hours - (hours.min() > 0), (part - 1) * 60 / part.max()
        hours = hours + part * unit / HOUR
    with table.locating_errors(columns[0]):
        problem = "is not a time of day. Write it as 08:30, as hours from 0 to 24, or as the number of a period."
        cells.refuse(~((hours >= 0) & (hours <= 24)), problem)
    # A date stored as midnight in UTC says nothing of the clock that the hours are on.
    offsets = None if stamps.are_dates and not (stamps.offsets is None or stamps.offsets.any()) else stamps.offsets
    clock = days + np.round(hours * HOUR).astype(np.int64)
    return _closing_midnights(stamps._replace(clock=clock, offsets=offsets, hour_ending=ends_at_24(hours))), numbering


def _hours(table: FileTable, position: int) -> Array:
    """A column of times, in which a number may have a label, as in HE08, or start an interval, as in 08 - 09."""
    column, pattern = table.column(position), r"^\pL+ ?(\d+)$|^(\d+) ?[-–] ?\d+$"
    if not cells.matches(cells.as_text(column[:1]), pattern)[0]:
        return table.times(position)
    numbers = pc.replace_substring_regex(cells.as_text(column), pattern, r"\1\2")
    return table.select([], added={table.headers[position]: numbers}).times(0)


def _dates(table: FileTable, columns: Sequence[int]) -> tuple[Stamps, list[int]]:
    """The dates in the first of some columns, and the columns that are left."""
    starts = [cells.as_text(table.column(j)[:20]) for j in columns[:3]]
    year = next((k for k, texts in enumerate(starts) if cells.matches(texts, r"^(1[89]|2[01])\d\d$").all()), None)
    if year is None or len(columns) == 1 or cells.matches(starts[0], r"\d.{4}").any():
        return table.stamps(columns[0]), list(columns[1:])
    if year == 0 and {"doy", "day", "yday", "jday", "julian", "dayofyear"} & {*words(table.headers[columns[1]])}:
        day = table.numbers(columns[1])
        with table.locating_errors(columns[1]):
            cells.refuse(~((day >= 1) & (day < 367)), "is not a day of the year, from 1 to 366.")
        return Stamps(_joined(table, columns[:1]).clock + np.round((day - 1) * DAY).astype(np.int64)), list(columns[2:])
    return _joined(table, columns[:3]), list(columns[3:])


def _joined(table: FileTable, columns: Sequence[int]) -> Stamps:
    """The date whose parts are in some columns. A month or a day that is not there is the first."""
    parts = [cells.as_text(table.column(j)) for j in columns] + ["1"] * (3 - len(columns))
    name = ", ".join(table.headers[j] for j in columns)
    return table.select([], added={name: pc.binary_join_element_wise(*parts, "-")}).stamps(0)


def _period_starts(table: FileTable, days: Array, elapsed: Array, step: float) -> Array:
    """The hour on the clock after some hours have `elapsed` since midnight, on days of 23 and 25 hours too."""
    if zone := table.settings.timezone:
        midnights = pd.DatetimeIndex(days.astype("datetime64[ms]")).tz_localize(zone, "NaT", "shift_forward")
        local = (midnights + pd.to_timedelta(elapsed, "h")).tz_localize(None)
        return ((local - midnights.tz_localize(None)) / pd.Timedelta(hours=1)).to_numpy()
    length = pd.Series(elapsed).groupby(days).transform("max").to_numpy() + step
    is_sunday = (days // DAY % 7 == 3) & (days < days.max())  # the last day may only be unfinished
    shift = 1.0 * (np.isclose(length, 23) & is_sunday) - np.isclose(length, 25)
    if shift.any():
        warn(
            f"In {table.source}, {listing(iso_texts(np.unique(days[shift != 0])))} has an hour more or less, so the "
            "clocks are taken to change at 02:00. Give --timezone to be exact."
        )
    return elapsed + shift * (elapsed >= 2)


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
