"""Between a panel's steps and the dates and times that they stand for."""

from dataclasses import dataclass
from datetime import date, time, timedelta, timezone
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.forecasting.holidays import Holidays
from curvelearn.io.calendar import LEAP_DAY, Calendar
from curvelearn.io.parsing.cells import BadCell
from curvelearn.io.parsing.stamps import DAY, HOUR, as_stamps, clock_hours
from curvelearn.io.zones import Zone

Moment: TypeAlias = str | date
TimeOfDay: TypeAlias = str | time


@dataclass(frozen=True, eq=False)
class Timeline:
    """`grid` holds the times within a period at which the response is observed."""

    calendar: Calendar
    grid: Array
    zone: Zone
    holidays: Holidays

    @property
    def period(self) -> str:
        return self.calendar.period

    def clock(self, steps: Array) -> tuple[Array, Array]:
        """The local clock at each step, and whether there is such a date."""
        periods, positions = np.divmod(steps, len(self.grid))
        clock, exists = self.calendar.moments(periods, self.grid[positions])
        if self.period == "year" and not self.calendar.step and LEAP_DAY / DAY in self.grid:
            # Readings at each month's end have either 28 or 29 February.
            is_leap = self.calendar.moments(periods, np.array(LEAP_DAY / DAY))[1]
            exists &= ~is_leap | (self.grid[positions] != LEAP_DAY / DAY - 1)
        return clock, exists

    def days(self, periods: Array) -> Array:
        """The day of each point of some periods: (n, 1) if a period is a day, and otherwise (n, points)."""
        times = self.grid[: 1 if self.period == "day" else None]
        return (self.calendar.moments(periods[:, None], times)[0] - self.calendar.hour_ending) // DAY

    def stamps(self, clock: Array) -> tuple[Array, pd.DatetimeIndex]:
        """Positions in `clock` and their stamps. A time that the clocks skip has none, and one they repeat has two."""
        kept, texts = self.zone.stamped(clock, np.zeros(len(clock), int), dates_only=False)
        if not (self.zone.name or self.zone.offsets):
            return kept, pd.DatetimeIndex(clock.astype("datetime64[ms]")).as_unit("us")
        offsets = self.zone.offsets  # a column has one zone, so stamps with several offsets are given in UTC
        zone: Any = self.zone.name or timezone(timedelta(milliseconds=offsets[0] if len(offsets) == 1 else 0))
        return kept, pd.to_datetime(texts, utc=True).tz_convert(zone).as_unit("us")

    def moment(self, period: int, offset: int) -> pd.Timestamp:
        """Some milliseconds after a period's start; an hour later if the clocks skip that time."""
        return self.stamps(self.calendar.starts(np.array([period])) + offset + np.array([0, HOUR]))[1][0]

    def text(self, step: int) -> str:
        """A step, for a message."""
        moment = pd.Timestamp(int(self.clock(np.array([step]))[0][0]), unit="ms")
        return f"{moment:%Y-%m-%d %H:%M}".removesuffix(" 00:00" if self.calendar.step in (0, DAY) else "")

    def cut_at(self, offset: int) -> int:
        """How many of a period's points have been observed some milliseconds after its start."""
        times = np.round(self.grid * self.calendar.unit)
        return int(np.searchsorted(times, offset, "right" if self.calendar.hour_ending else "left"))

    def period_of(self, moment: Moment, name: str, date_order: str | None) -> tuple[int, int]:
        """The period that a user's date lies in, and the milliseconds since its start."""
        try:
            clock = self.zone.local(as_stamps(pa.array([str(moment)]), date_order))
        except BadCell:
            raise ValueError(f"{name} (--{name}) must be a date such as 2024-10-01, not {moment!r}.") from None
        periods = self.calendar.locate(clock + self.calendar.hour_ending)[0]
        return int(periods[0]), int((clock - self.calendar.starts(periods))[0])


def time_of_day(issued_at: TimeOfDay) -> int:
    """Milliseconds since midnight."""
    hours = clock_hours(str(issued_at))
    if hours is None or not 0 <= hours < 24:
        raise ValueError(f"issued_at (--issued-at) must be a time of day such as '10:00', not {issued_at!r}.")
    return round(hours * HOUR)
