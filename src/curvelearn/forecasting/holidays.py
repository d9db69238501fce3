"""Holidays and weekends: those of a place, or the user's own dates."""

import difflib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.tables import as_pandas
from curvelearn.data.types import PathLike, Table
from curvelearn.io.formats import open_files
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.stamps import DAY, holds_dates
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import FileTable

HolidaysLike: TypeAlias = PathLike | Table | Iterable[str | date | np.datetime64] | None
SATURDAY, SUNDAY = 5, 6
NO = r"(?i)^(0(\.0)?|no?|false)$"
MAX_DAYS = 366  # of one holiday


@dataclass(frozen=True, eq=False)
class Holidays:
    """Days are numbered from 1970. `place` is a country's code, and perhaps that of a subdivision."""

    place: tuple[str, ...] = ()
    days: Array = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(cls, given: HolidaysLike, settings: FileSettings) -> Self:
        """From a place such as "AU-VIC", from dates, or from a table or a file with a column of them."""
        if isinstance(given, str | os.PathLike) and os.path.isfile(given):
            return cls(days=_listed_days(given, settings))
        table: Any = as_pandas(given)
        if getattr(table, "country", None) is not None and isinstance(table, dict) and not table:
            table = table.country, table.subdiv  # type: ignore[attr-defined]  # the package's own, which fills as it is asked
        if isinstance(table, pd.DataFrame):
            return cls(days=_listed_days(table, settings))
        items = [] if table is None else list(table) if pd.api.types.is_list_like(table) else [table]
        if items and isinstance(items[0], str | os.PathLike) and not str(items[0]).strip()[:1].isdigit():
            return cls(_place("-".join(str(item) for item in items if item)))
        texts = pd.DataFrame({"date": [part for item in items for part in str(item).split(",")]})
        return cls(days=_listed_days(texts, settings)) if items else cls()

    def holds(self, days: Array) -> Array:
        """Whether each day is a holiday."""
        first, last = np.array([days.min(), days.max()]).astype("datetime64[D]").astype("datetime64[Y]").astype(int)
        public = [_public_days(self.place, 1970 + year) for year in range(first, last + 1) if self.place]
        return np.isin(days, np.concatenate([self.days, *public]))

    def is_weekend(self, days: Array) -> Array:
        return np.isin(weekday(days), _weekend(self.place) if self.place else (SATURDAY, SUNDAY))


def weekday(days: Array) -> Array:
    """0 for Monday."""
    return (days + 3) % 7


def _listed_days(source: PathLike | pd.DataFrame, settings: FileSettings) -> Array:
    dialect = FileSettings(date_order=settings.date_order, encoding=settings.encoding)
    table = open_files(source, dialect)[0]
    dated = (
        [j for j in range(len(table.headers)) if holds_dates(table.column(j))] if isinstance(table, FileTable) else []
    )
    if not isinstance(table, FileTable) or not dated:
        raise ValueError(
            f"The holidays in {table.source} are not dates. Give dates such as 2024-12-25, or a place such as AU-VIC."
        )
    if len(dated) > 2 or len(flags := [j for j in range(len(table.headers)) if _holds_flags(table, j)]) > 1:
        raise ValueError(
            f"It is unclear which of the columns {listing(table.headers)} of {table.source} give the holidays. Keep "
            "one of dates, or a first and a last date, and at most one of flags."
        )
    listed = (
        ~(cells.is_blank(table.column(flags[0])) | cells.matches(cells.as_text(table.column(flags[0])), NO))
        if flags
        else slice(None)
    )
    firsts, lasts = (table.stamps(j).clock[listed] // DAY for j in (dated[0], dated[-1]))
    if (lasts < firsts).any() or (lasts - firsts > MAX_DAYS).any():
        raise ValueError(f"The two columns of dates in {table.source} are not each holiday's first and last. Keep one.")
    return np.unique(np.concatenate([firsts, *map(np.arange, firsts, lasts + 1)]))


def _holds_flags(table: FileTable, position: int) -> bool:
    """A calendar of every day says which are holidays with a flag, or with names among blanks."""
    column = table.column(position)
    is_no = cells.is_blank(column) | cells.matches(cells.as_text(column), NO)
    return bool(is_no.mean() > 0.5 and not is_no.all())


def _place(text: str) -> tuple[str, ...]:
    import holidays

    country, *rest = re.split(r"\s*[-_/,]\s*", text.strip(), maxsplit=1)
    known = holidays.list_supported_countries()
    if country.upper() not in known:
        names = {entry[0].upper(): entry[1] for entry in holidays.registry.COUNTRIES.values()}
        near = difflib.get_close_matches(country.upper().replace(" ", ""), names, 1, 0.75)
        raise ValueError(
            f"No holidays are known for {text!r}{f' (did you mean {names[near[0]]!r}?)' if near else ''}, and it is "
            "not a file. Give a country's two-letter code, such as DE, a code with a subdivision, such as AU-VIC, or "
            "your own dates."
        )
    parts = {part.upper(): part for part in known[country.upper()]}
    if rest and rest[0].upper() not in parts:
        raise ValueError(
            f"No holidays are known for {text!r}. {country.upper()} has the subdivisions "
            f"{listing(parts.values(), 60) or 'none'}. Give one of them, the country alone, or your own dates."
        )
    return country.upper(), *(parts[part.upper()] for part in rest)


@cache
def _public_days(place: tuple[str, ...], year: int) -> Array:
    import holidays

    return np.array(list(holidays.country_holidays(*place, years=year)), "datetime64[D]").astype(int)  # type: ignore


@cache
def _weekend(place: tuple[str, ...]) -> tuple[int, ...]:
    import holidays

    return tuple(holidays.country_holidays(*place).weekend)  # type: ignore
