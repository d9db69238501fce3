"""Dates, time stamps and times of day, as people and programs write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.io.parsing.cells import BadCell, Cells, as_text, factorized, is_text, matches, refuse

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000  # moments are milliseconds since 1970
DATE_AXIS = "days since 1970"  # the name of an axis whose times are written back as dates
DAY_ZERO, DAY_ZERO_1904 = -25_569 * DAY, -24_107 * DAY  # where the two date systems of spreadsheets start

MAX_OFFSETS = 3  # of one clock. With more, 08:00-09:00 may be an interval

_CLOCK = re.compile(  # an interval stands for its start
    r"(?i)(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\.?)?(?:\s*(?:[-–]|to)\s*\d\d?:\d\d.*)?"
)
COMPACT = r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"
_RESPELLINGS = (
    (r"(?i)(:\d\d\S*?(?: [ap]m)?)(\s+(-|to)\s+|\s*[–—/]\s*)\d.*$", r"\1"),  # an interval
    (rf"^{COMPACT}[T:_ -]?((?:\d\d:?){{0,3}}(?:Z|[+-].*)?)$", r"\1-\2-\3 \4"),
    (r"^(\d+[-/.]\d+[-/.]\d+)[T ](\d\d)(\d\d)", r"\1 \2:\3"),  # 0830
    (r"( \d\d:\d\d)(\d\d)", r"\1:\2"),
    (r"^(\d+[-/.]\d+[-/.]\d+)[T ](\d\d?)$", r"\1 \2:00"),
)
_STAMP = (
    r"(?i)^(?P<date>.*?)(?:[T\s,_]+(?P<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\.?)?)"
    r"\s*(?P<offset>Z|(?:UTC|GMT)?(?:[+-]\d\d?(?::?\d\d)?)?))?$"
)
_YEAR_FIRST = r"(\d{4})[-/.年] ?(\d\d?|[a-zA-Z]{3,9})[-/.月] ?(\d\d?)[.日]?"
_YEAR_LAST = r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)"
_WITH_MONTH_NAME = r"([a-z]+,? )?(\d\d?[a-z.]*[- /][a-z]{3,9}\.?|[a-z]{3,9}\.? \d\d?[a-z]*),?[- /](\d{4}|\d\d)"
DATED = rf"(?i)^(({_YEAR_FIRST}|{_YEAR_LAST}|{_WITH_MONTH_NAME})([T\s,_]|$)|{COMPACT}[T:_ ]\d)"
_FIXED_ZONE = re.compile(r"[+-]|(Etc/)?(UTC|GMT)$")  # such a zone says nothing of the local clock
_LENGTHS = {"Y": 4, "D": 10, "m": 16, "s": 19, "ms": 23}  # of 2024-01-31 08:30:00.000, up to each unit
_STEPS = {"D": DAY, "m": MINUTE, "s": SECOND, "ms": 1}
_NOT_A_DATE = "is not a date or a time stamp. Write it as 2024-01-31 08:30."


class Stamps(NamedTuple):
    """What the clock showed, and how far it was ahead of UTC where the text says so."""

    clock: Array
    offsets: Array | None = None
    timezone: str | None = None
    date_order: str | None = None  # if some date showed it
    hour_ending: bool = False  # whether midnight is written as 24:00, the end of the day before

    @property
    def are_dates(self) -> bool:
        return not (self.hour_ending or (self.clock[:2] % DAY).any() or (self.clock % DAY).any())


def holds_dates(cells: Cells) -> bool:
    """Whether a column starts with dates or time stamps."""
    if not is_text(cells):
        return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)
    start = as_text(cells.drop_null()[:20])
    return bool(2 * matches(start, DATED).sum() > len(start))


def holds_clock_times(cells: Cells) -> bool:
    """Whether a column starts with a time such as 08:30."""
    is_clock = is_text(cells) or pa.types.is_time(cells.type)
    return is_clock and bool(matches(as_text(cells.drop_null()[:1]), r"^\d+:\d").any())


def clock_hours(text: str) -> float | None:
    """08:30 or 8:30 am as 8.5; None for any other text."""
    if not (match := _CLOCK.fullmatch(text)):
        return None
    hour, minute, second, half = match.groups()
    whole = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    return whole + int(minute) / 60 + float((second or "0").replace(",", ".")) / 3600


def as_stamps(cells: Cells, date_order: str | None, day_zero: int = DAY_ZERO) -> Stamps:
    """Read a column in which every cell is a date or a time stamp."""
    if not pa.types.is_timestamp(cells.type):
        if iso := _from_iso(cells):
            return iso
        cells = as_text(cells)
    refuse(np.asarray(cells.is_null()), "should be a time stamp. Fill it in or remove the row.")
    if is_text(cells):
        if iso := _from_iso(cells := _spelt_out(cells)):
            return iso
        numeric = matches(cells, r"^\d+([.,]\d+)?$").all() if matches(cells[:1], r"^[\d.,]+$")[0] else False
        return _from_numbers(cells, day_zero) if numeric else _from_text(cells, date_order)
    if cells.type.tz is None:
        return Stamps(_moments(cells))
    clock = _moments(pc.local_timestamp(cells))
    return Stamps(clock, clock - _moments(cells), None if _FIXED_ZONE.match(cells.type.tz) else cells.type.tz)


def _from_iso(texts: Cells) -> Stamps | None:
    """Stamps that all keep to ISO 8601, which Arrow reads quickly; otherwise None."""
    if not is_text(texts) or texts.null_count:
        return None
    has_offsets = matches(texts[:1], r":.*[Z+-]")[0]
    kind = pa.timestamp("us", "UTC" if has_offsets else None)
    try:
        texts[:1].cast(kind)  # Arrow goes on past a bad cell, and words an error for each
        moments = _moments(texts.cast(kind))
    except pa.ArrowInvalid:
        return None
    if not has_offsets:
        return Stamps(moments)
    codes, ends = factorized(pc.binary_slice(texts.cast(pa.large_binary()), -6))
    offsets = np.array([_offset(end.decode()) for end in ends.to_pylist()], np.int64)
    return Stamps(moments + offsets[codes], offsets[codes]) if len(set(offsets)) <= MAX_OFFSETS else None


def _spelt_out(texts: Cells) -> Cells:
    """An interval as its start, and a compact stamp such as 20240131:0830 with the usual separators."""
    for pattern, spelling in _RESPELLINGS:
        if matches(texts[:1], pattern)[0]:
            texts = pc.utf8_rtrim_whitespace(pc.replace_substring_regex(texts, pattern, spelling))
    return texts


def _moments(cells: Cells) -> Array:
    return np.asarray(cells).astype("datetime64[ms]").astype(np.int64)


def _from_numbers(texts: Cells, day_zero: int) -> Stamps:
    """A spreadsheet's day count, or seconds or milliseconds since 1970."""
    numbers = np.asarray(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
    for low, high, unit in ((15_000, 80_000, DAY), (1e8, 1e10, SECOND), (1e11, 1e13, 1)):
        fits = (low < numbers) & (numbers < high)
        if fits[0]:
            refuse(~fits, _NOT_A_DATE)
            if unit == DAY:
                return Stamps(day_zero + np.round(numbers * 86_400).astype(np.int64) * SECOND)
            return Stamps(np.round(numbers * unit).astype(np.int64), np.zeros(len(numbers), np.int64))
    raise BadCell(0, _NOT_A_DATE)


def _from_text(texts: Cells, date_order: str | None) -> Stamps:
    """Stamps in any spelling. A log repeats few dates, times and offsets, so each distinct one is read once."""
    parts = pc.extract_regex(texts, _STAMP)
    refuse(np.asarray(parts.is_null()), _NOT_A_DATE)
    (date_of, dates), (clock_of, clocks), (offset_of, offsets) = (
        factorized(pc.struct_field(parts, name)) for name in ("date", "clock", "offset")
    )
    try:
        days, shown = _days(dates.to_pylist(), date_order)
    except BadCell as bad:
        raise BadCell((date_of == bad.position).argmax(), bad.problem) from None
    hours = np.array([clock_hours(text or "0:00") for text in clocks.to_pylist()], float)[clock_of]
    refuse(~(hours <= 24), _NOT_A_DATE)
    clock = days[date_of] + np.round(hours * HOUR).astype(np.int64)
    ahead = np.array([_offset(text) for text in offsets.to_pylist()])[offset_of]
    ends_intervals = len(offsets) > MAX_OFFSETS and np.mean(-ahead % DAY > hours * HOUR) > 0.8
    if np.isnan(ahead).all() or ends_intervals:
        return Stamps(clock, date_order=shown, hour_ending=ends_at_24(hours))
    refuse(np.isnan(ahead), "has no UTC offset, though other stamps have one. Add it.")
    return Stamps(clock, ahead.astype(np.int64), date_order=shown, hour_ending=ends_at_24(hours))


def ends_at_24(hours: Array) -> bool:
    """Whether midnight is written as hour 24, and never as hour 0."""
    return bool(hours.max() == 24 and hours.min() > 0)


def _offset(text: str) -> float:
    if match := re.search(r"([+-])(\d\d?):?(\d\d)?$", text):
        return int(f"{match[1]}1") * (int(match[2]) * HOUR + int(match[3] or 0) * MINUTE)
    return 0 if text else np.nan


def _days(texts: list[str], date_order: str | None) -> tuple[Array, str | None]:
    """The moment at which each date starts, and the order of day and month if the dates show it."""
    year_last = {i: match for i, text in enumerate(texts) if (match := re.fullmatch(_YEAR_LAST, text))}
    shown = None
    for match in year_last.values():
        shown = shown or ("dmy" if int(match[1]) > 12 else "mdy" if int(match[3]) > 12 else None)
    order = shown or date_order
    days = np.empty(len(texts), np.int64)
    for position, text in enumerate(texts):
        try:
            if found := year_last.get(position):
                first, separator, second, year = found.groups()
                if order is None and separator != "." and int(first) != int(second):
                    raise BadCell(position, "could have the day or the month first. Add --date-order dmy or mdy.")
                day, month = (second, first) if order == "mdy" else (first, second)
                century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
                date = pd.Timestamp(century + int(year), int(month), int(day))
            elif found := re.fullmatch(_YEAR_FIRST, text):
                date = pd.Timestamp("-".join(found.groups()))
            elif re.fullmatch(rf"{_WITH_MONTH_NAME}|\d{{4}}-\d\d|[a-z]{{3,9}} \d{{4}}", text, re.IGNORECASE):
                date = pd.Timestamp(text)
            else:
                raise BadCell(position, _NOT_A_DATE)
        except ValueError:
            raise BadCell(position, _NOT_A_DATE) from None
        days[position] = _moments(date.to_datetime64())
    return days, shown


def coarsest_unit(moments: Array, units: Iterable[str]) -> str:
    """The first of the `units` that writes all the moments exactly."""
    return next(unit for unit in units if not (moments % _STEPS[unit]).any())


def iso_texts(moments: Array, unit: str | None = None) -> Array:
    """Moments as ISO 8601 text, to the `unit` Y, D, m, s or ms; by default the coarsest that loses nothing."""
    unit = unit or coarsest_unit(moments, _STEPS)
    codes, distinct = pd.factorize(moments)  # several series share their stamps
    texts = pa.array(distinct, pa.timestamp("ms")).cast(pa.string())
    return pc.utf8_slice_codeunits(texts, 0, _LENGTHS[unit]).to_numpy(zero_copy_only=False)[codes]
