"""Headers that are times: numbers with a unit, times of day, durations, dates, months, or a name with a number."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.parsing.cells import BadCell

MIN_NUMBERED = 3  # fewer numbered headers, such as pm10 and pm25, are scalars
_NUMBER = r"(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?"
_TIME = re.compile(rf"([-+]?{_NUMBER})( ?(?:[^\W\d_]{{1,7}}|%|cm-1))?", re.IGNORECASE)
_NUMBERED = re.compile(rf"(.*?\D)((?<=[_ =])-{_NUMBER}|\d\d?:\d\d|\d+(?:[.,]\d+)?)")
_DATE = re.compile(r"\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}([T ]\d.*)?|\d{4}-\d\d")
_DURATION = re.compile(r"-?\d+ days?,? \+?\d\d?:\d\d:\d\d(\.\d+)?")
_MONTH_AND_DAY = re.compile(r"(?:(\d\d?)[-/. _]?)?([a-z]{3,9})(?:[-/. _]?(\d\d?))?")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_INDEX = {name: k for k, month in enumerate(_MONTHS.split()) for name in (month, month[:3], month[:4])}
_MONTH_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)  # 29 February keeps its place, as in a log cut by year


def is_moment(header: str) -> bool:
    """Whether a header is a time of day, a duration or a date."""
    return stamps.clock_hours(header) is not None or bool(_DATE.fullmatch(header) or _DURATION.fullmatch(header))


def is_monotone(values: Array) -> bool:
    return bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def is_even(values: Array) -> bool:
    """Whether values rise or fall in steps that are equal but for rounding."""
    return len(values) > 1 and bool(np.ptp(np.diff(values)) < 0.1 * abs(values[1] - values[0]))


def timed_headers(headers: Sequence[str]) -> list[int]:
    """The positions of the headers that are times."""
    by_unit = defaultdict(list)
    for position, header in enumerate(headers):
        if match := _TIME.fullmatch(header):
            by_unit[match[2] or ""].append(position)
        elif is_moment(header):
            by_unit[""].append(position)
    unit, timed = max(by_unit.items(), key=lambda item: len(item[1]), default=("", []))
    if len(timed) < (MIN_NUMBERED if unit else 1 if len(headers) == 2 else 2):
        return []
    # Any header among the times that starts with a digit is a mistyped time, which must not become an input.
    return sorted({*timed, *(j for j in range(timed[0], len(headers)) if headers[j][:1].isdigit())})


def numbered_headers(headers: Sequence[str], positions: Iterable[int]) -> dict[str, dict[int, str]]:
    """For each prefix of headers such as cca_1, cca_2, ..., the time that each position names."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for j in positions:
        if (match := _NUMBERED.fullmatch(headers[j])) and (prefix := match[1].rstrip("_ .-=")):
            groups[prefix][j] = match[2]
    return groups


def header_grid(times: list[str], date_order: str | None, mark: str | None) -> tuple[Array, str | None]:
    """The times in some headers as numbers, and the name of their axis unless they are plain numbers."""
    if within_year := _month_grid(times):
        return within_year
    if all(_DATE.fullmatch(time) for time in times):
        return stamps.as_stamps(pa.array(times), date_order).clock / stamps.DAY, stamps.DATE_AXIS
    if all(stamps.clock_hours(time) is not None for time in times):
        return _clock_grid(times), "hour"
    if all(_DURATION.fullmatch(time) for time in times):
        return np.array(pd.to_timedelta(times) / pd.Timedelta(hours=1)), "hour"
    units = Counter(match[2] or "" for time in times if (match := _TIME.fullmatch(time)))
    unit = max(units, key=units.__getitem__, default="")
    try:
        return cells.as_numbers(pa.array([time.removesuffix(unit) for time in times]), mark), None
    except BadCell as bad:
        problem = "is not a time like the others." if "not a number" in bad.problem else bad.problem
        raise BadCell(bad.position, problem) from None


def _clock_grid(times: list[str]) -> Array:
    """Hours, which count on past 24 if the curve runs through midnight."""
    hours = np.array([stamps.clock_hours(time) for time in times], float)
    falls = np.diff(hours, prepend=hours[0]) < 0
    overnight = hours + 24 * np.cumsum(falls)
    # A pivot sorts text, which puts 9:00 after 17:00. If that could explain the fall, the shorter reading wins.
    only_sorted = times == sorted(times) and np.ptp(hours) <= np.ptp(overnight)
    return overnight if falls.sum() == 1 and hours[-1] <= hours[0] and not only_sorted else hours


def _month_and_day(header: str) -> tuple[int, int] | None:
    """The month from 0, and the day from 1, or 0 for a whole month."""
    match = _MONTH_AND_DAY.fullmatch(header.lower())
    if not match or match[2] not in _MONTH_INDEX or (match[1] and match[3]):
        return None
    month, day = _MONTH_INDEX[match[2]], int(match[1] or match[3] or 0)
    return (month, day) if day <= _MONTH_DAYS[month] else None


def month_headers(headers: Sequence[str]) -> list[int]:
    """The positions of headers that name a month (Jan) or a day (jan01, 1-Jan), if they span at most a year."""
    positions = [j for j, header in enumerate(headers) if _month_and_day(header)]
    return positions if _month_grid([headers[j] for j in positions]) else []


def _month_grid(headers: Sequence[str]) -> tuple[Array, str] | None:
    """Months from 1, or days from 1 January, and the axis's name. January after December is month 13."""
    parts = [part for header in headers if (part := _month_and_day(header))]
    if len(parts) < max(3, len(headers)):
        return None
    months, days = np.array(parts).T
    if not days.any():
        times, year, name = months + 1, len(_MONTH_DAYS), "month"
    elif days.all() and not np.diff(months).all():  # with one header a month, Jan-20 more likely names a year
        times, year, name = np.cumsum((0, *_MONTH_DAYS))[months] + days - 1, sum(_MONTH_DAYS), "day"
    else:
        return None
    running = times + year * np.cumsum(np.diff(times, prepend=-1) <= 0)
    if np.ptp(running) < year:
        return running.astype(float), name
    only_sorted = list(headers) == sorted(set(headers))  # Apr, Aug, Dec, as a pivot leaves them
    return (times.astype(float), name) if only_sorted else None
