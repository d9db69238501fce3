"""The calendar as features, and which earlier periods are like the one to forecast."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting.holidays import SUNDAY, weekday
from curvelearn.forecasting.timeline import Timeline
from curvelearn.io.calendar import YEAR
from curvelearn.io.parsing.stamps import DAY

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEK = len(WEEKDAYS)
CHRISTMAS_EVE, DAYS_OF_YEAR_END = 357, 10


def day_types(timeline: Timeline, periods: Array) -> tuple[Array, Array]:
    """For periods of any shape: the weekday, with a holiday as a Sunday, and whether it is a day off.

    Weeks and years are all of one type.
    """
    if timeline.period != "day":
        return np.zeros(periods.shape, int), np.zeros(periods.shape, bool)
    holiday = timeline.holidays.holds(periods)
    return np.where(holiday, SUNDAY, weekday(periods)), holiday | timeline.holidays.is_weekend(periods)


def calendar_features(timeline: Timeline, periods: Array, seasons: bool) -> dict[str, Array]:
    """Each (n, 1) for a day, and otherwise (n, points). `seasons` adds the time of year."""
    days = timeline.days(periods)
    around = days[..., None] + np.arange(-7, 8)
    holidays, weekends = timeline.holidays.holds(around), timeline.holidays.is_weekend(around)
    off = holidays | weekends
    before, own, after = 6, 7, 8
    day_of_year = days - days.astype("datetime64[D]").astype("datetime64[Y]").astype("datetime64[D]").astype(int)
    features = {name: weekday(days) == number for number, name in enumerate(WEEKDAYS)} | {
        "day off": off[..., own],
        "day off before": off[..., before],
        "day off after": off[..., after],
        "bridge day": off[..., before] & off[..., after] & ~off[..., own],
        "holiday": holidays[..., own],
        "holiday on a weekday": holidays[..., own] & ~weekends[..., own],
        "holiday before": holidays[..., before],
        "holiday after": holidays[..., after],
        "holiday a week before": holidays[..., 0],
        "holidays near": holidays.sum(axis=-1),
        "year end": (day_of_year - CHRISTMAS_EVE) % 365 < DAYS_OF_YEAR_END,
    }
    if seasons:
        angle = 2 * np.pi * days * DAY / YEAR
        features |= {"season sine": np.sin(angle), "season cosine": np.cos(angle)}
    position = np.arange(len(timeline.grid)) / len(timeline.grid)
    hours = timeline.grid * timeline.calendar.unit % DAY / DAY
    daily = timeline.period != "day" and np.ptp(hours) > 0
    shape = len(periods), len(position)
    return (
        features
        | {"time": np.broadcast_to(hours if daily else position, shape)}
        | ({"position": np.broadcast_to(position, shape)} if daily else {})
    )
