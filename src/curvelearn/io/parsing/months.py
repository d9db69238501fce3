"""Headers that name a month (Jan) or a day of the year (jan01, 1-Jan), with no year."""

import re
from collections.abc import Sequence

import numpy as np

from curvelearn._typing import Array

_MONTHS = "january february march april may june july august september october november december"
_NUMBERS = {name: number for number, month in enumerate(_MONTHS.split()) for name in (month, month[:3], month[:4])}
_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)  # 29 February keeps its place, as in a log cut by year
_HEADER = re.compile(r"(?:(\d\d?)[-/. _]?)?([a-z]{3,9})(?:[-/. _]?(\d\d?))?")


def _month_and_day(header: str) -> tuple[int, int] | None:
    """The month from 0, and the day from 1, or 0 for a whole month."""
    match = _HEADER.fullmatch(header.lower())
    if not match or match[2] not in _NUMBERS or (match[1] and match[3]):
        return None
    month, day = _NUMBERS[match[2]], int(match[1] or match[3] or 0)
    return (month, day) if day <= _LENGTHS[month] else None


def month_headers(headers: Sequence[str]) -> list[int]:
    """The positions of the headers that run through at most one year; none if they do not."""
    positions = [j for j, header in enumerate(headers) if _month_and_day(header)]
    return positions if month_grid([headers[j] for j in positions]) else []


def month_grid(headers: Sequence[str]) -> tuple[Array, str] | None:
    """Months from 1, or days from 1 January, and the axis's name. A season that passes New Year counts on."""
    parts = [part for header in headers if (part := _month_and_day(header))]
    if len(parts) < max(3, len(headers)):
        return None
    months, days = np.array(parts).T
    if not days.any():
        times, year, name = months + 1, len(_LENGTHS), "month"
    elif days.all() and not np.diff(months).all():  # with one header a month, Jan-20 more likely names a year
        times, year, name = np.cumsum((0, *_LENGTHS))[months] + days - 1, sum(_LENGTHS), "day"
    else:
        return None
    running = times + year * np.cumsum(np.diff(times, prepend=-1) <= 0)
    if np.ptp(running) < year:
        return running.astype(float), name
    only_sorted = list(headers) == sorted(set(headers))  # Apr, Aug, Dec, as a pivot leaves them
    return (times.astype(float), name) if only_sorted else None
