"""Where a moment falls in its day, week or year, and the calendar inputs of a period.

All of it is on the local clock, so that 08:00 is the same point of every curve, summer and winter.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.io.parsing.stamps import DAY, HOUR, MINUTE, SECOND

INPUT_NAMES = ("weekday", "weekend", "season", "trend")
YEAR = 365.2425 * DAY
LEAP_DAY = 59 * DAY  # 29 February has its own place in every year, so that later dates line up
_MONDAY = -3 * DAY
_ROUND_STEPS = np.array(
    [count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)]
    + [count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 24)]
)


@dataclass(frozen=True)
class Calendar:
    """How a log is cut into periods, which are numbered from 1970.

    step, phase : stamps are rounded to phase + k step, unless the step is 0
    first, last : the periods that training saw
    offsets : the UTC offsets that training saw, if its stamps had offsets but no time zone
    hour_ending : midnight ends a period, as hour 24, and does not start the next
    keeps_dates : rows at another step stay on their date. Older model files round them like any other
    numbering : if a column numbers the periods of a day, how many a day has and the number of the first
    flags : the columns that came from lists of dates
    """

    period: str
    step: int = 0
    phase: int = 0
    first: int = 0
    last: int = 0
    offsets: tuple[int, ...] = ()
    hour_ending: bool = False
    keeps_dates: bool = False
    numbering: tuple[int, ...] = ()
    flags: tuple[str, ...] = ()

    @classmethod
    def fit(cls, period: str, clock: Array, step: int, offsets: tuple[int, ...], hour_ending: bool = False) -> Self:
        """Round stamps to their usual step, unless they keep to a few uneven times, such as 08:00 and 13:00."""
        step, phase = step if step <= DAY else 0, 0
        if step:
            phase, share = _usual_phase(clock, step)
            if share < 0.9:
                numbers, times = cls(period).locate(np.unique(clock))
                if len(np.unique(times)) <= min(2 * np.bincount(numbers - numbers[0]).max(), len(numbers) / 2):
                    step = phase = 0
        calendar = cls(period, step, phase, offsets=offsets, hour_ending=hour_ending, keeps_dates=True)
        numbers = calendar.locate(calendar.rounded(clock))[0]
        return replace(calendar, first=int(numbers.min()), last=int(numbers.max()))

    @property
    def unit(self) -> int:
        """The unit of time along a curve."""
        return DAY if self.period == "year" else HOUR

    @property
    def time_name(self) -> str:
        return {"day": "hour", "week": "hour of the week", "year": "day of the year"}[self.period]

    def starts(self, numbers: Array) -> Array:
        if self.period == "year":
            return numbers.astype("datetime64[Y]").astype("datetime64[ms]").astype(np.int64)
        return numbers * DAY if self.period == "day" else numbers * 7 * DAY + _MONDAY

    def days(self, numbers: Array) -> tuple[Array, Array]:
        """For every day of some periods: the position of its period among them, and its midnight."""
        starts = self.starts(numbers)
        lengths = (self.starts(numbers + 1) - starts) // DAY
        rows, within = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
        return rows, starts[rows] + DAY * within

    def rounded(self, clock: Array) -> Array:
        """The nearest of the usual times."""
        return (clock - self.phase + self.step // 2) // self.step * self.step + self.phase if self.step else clock

    def aligned(self, clock: Array, step: int, hour_ending: bool) -> Array:
        """A table's stamps rounded to the usual times. If the table has another `step`, each row stays on its date."""
        daily = step >= DAY or not step
        if not self.keeps_dates or (not daily and self.step in (step, 0)):
            return self.rounded(clock)
        slack = stamp_tolerance(clock, step)
        ends = hour_ending or (self.hour_ending and not daily)
        midnights = (clock - slack - 1 if ends else clock + slack) // DAY * DAY
        if self.hour_ending and 0 < step < self.step:  # the hour ending 11:00 holds 10:15 to 11:00
            clock = clock - slack + self.step // 2 - 1
        earliest = midnights + (self.phase or (self.step or DAY) * self.hour_ending)
        latest = midnights + DAY if self.hour_ending else earliest + DAY - (self.step or 1)
        return np.clip(self.rounded(clock), earliest, latest)

    def locate(self, clock: Array) -> tuple[Array, Array]:
        """The number of each moment's period, and its time within the period."""
        clock = clock - self.hour_ending  # a millisecond earlier, midnight is in the period that it ends
        if self.period == "year":
            numbers = clock.astype("datetime64[ms]").astype("datetime64[Y]").astype(np.int64)
        else:
            numbers = clock // DAY if self.period == "day" else (clock - _MONDAY) // (7 * DAY)
        within = clock - self.starts(numbers)
        within += DAY * (self._lacks_leap_day(numbers) & (within >= LEAP_DAY))
        return numbers, (within + self.hour_ending) / self.unit

    def moments(self, numbers: Array, times: Array) -> tuple[Array, Array]:
        """The reverse of `locate`, and whether each moment exists, as 29 February mostly does not."""
        within = np.round(times * self.unit).astype(np.int64) - self.hour_ending
        skipped = self._lacks_leap_day(numbers) & (within >= LEAP_DAY)
        moments = self.starts(numbers) + within + self.hour_ending - DAY * skipped
        return moments, ~(skipped & (within < LEAP_DAY + DAY))

    def _lacks_leap_day(self, numbers: Array) -> Array:
        return self.starts(numbers + 1) - self.starts(numbers) == 365 * DAY

    def full_grid(self, times: Array) -> Array:
        """The distinct times; in a year of daily or finer data, with 29 February even if training had none."""
        grid = np.sort(pd.unique(times))
        if self.period == "year" and self.step:
            within = np.round(grid * DAY)
            grid = np.union1d(grid, (within[(within - self.hour_ending) // DAY == LEAP_DAY // DAY - 1] + DAY) / DAY)
        return grid

    @property
    def has_seasons(self) -> bool:
        """Whether training spans a year. In less, the season cannot be told from the trend."""
        first, end = self.starts(np.array([self.first, self.last + 1]))
        return self.period != "year" and end - first >= 360 * DAY

    def inputs(self, numbers: Array) -> dict[str, dict[str, Array]]:
        """The columns of each calendar input."""
        starts = self.starts(numbers)
        found: dict[str, dict[str, Array]] = {}
        if self.period == "day":
            days = pd.DatetimeIndex(starts.astype("datetime64[ms]"))
            found["weekday"] = {"weekday": days.day_name().to_numpy(object)}
            found["weekend"] = {"weekend": np.where(days.day_of_week >= 5, "yes", "no").astype(object)}
        if self.has_seasons:
            angle = 2 * np.pi * starts / YEAR
            found["season"] = {"season_sin": np.sin(angle), "season_cos": np.cos(angle)}
        return found | {"trend": {"trend": (starts - self.starts(np.array([self.first]))) / YEAR}}


def _usual_phase(clock: Array, step: int) -> tuple[int, float]:
    """The remainder modulo `step` that most stamps have, or else 0; and the share that have the commonest one."""
    phases, counts = np.unique(clock % step, return_counts=True)
    share = counts.max() / len(clock)
    return int(phases[counts.argmax()]) if share > 0.5 else 0, share


def stamp_tolerance(clock: Array, step: int) -> int:
    """How far a stamp may be from the time that it is meant for: 0 if stamps keep to a time such as :59."""
    step = min(step, DAY)
    return step // 24 if step and not _usual_phase(clock, step)[0] else 0


def usual_step(clock: Array, series: Array) -> int:
    """The median gap between the stamps of one series, as a round number if it is near one; 0 if there is none."""
    order = np.lexsort((clock, series))
    gaps = np.diff(clock[order])[np.diff(series[order]) == 0]
    if not gaps.any():
        return 0
    gap = np.quantile(gaps[gaps > 0], 0.5, method="lower")
    nearest = _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gap)).argmin()]
    return int(gap if gap > 1.2 * DAY or (DAY % gap == 0 and abs(gap / nearest - 1) > 0.1) else nearest)
