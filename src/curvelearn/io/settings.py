"""What the user says about their files. Each field has a command-line option of the same name."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from curvelearn.data.checks import check_choice, check_count

PERIODS = ("day", "week", "year")
MAX_LAG = 1_000
FILE_ID = "file"  # as a name in `id`, the name of each file


@dataclass(frozen=True)
class FileSettings:
    """See `read_files` for the meaning of each field."""

    response: tuple[str, ...] = ()
    id: str | None = None
    time: tuple[str, ...] = ()
    groups: str | None = None
    by: str | None = None
    inputs: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    as_curve: tuple[str, ...] = ()
    as_scalars: tuple[str, ...] = ()
    unmatched: str = "refuse"
    time_ordered: bool = False
    period: str | None = None
    lag: tuple[int, ...] = ()
    timezone: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    transpose: bool = False
    variable: str | None = None
    no_header: bool = False

    @property
    def id_columns(self) -> list[str]:
        """The names in `id`. Several are kept as one text, which is also what their joined column is called."""
        return [name.strip() for name in (self.id or "").split(",") if name.strip()]

    @cached_property
    def header_words(self) -> tuple[set[tuple[str, ...]], ...]:
        """The names by which a header is known: those of columns of labels, and those of columns of values."""
        values = (*self.time, *self.response * bool(self.time), *self.inputs) if not self.variable else self.time
        return tuple({*map(words, filter(None, names))} for names in ((*self.id_columns, self.variable), values))

    def updated(self, **changes: Any) -> Self:
        """These settings with some changed, checked. None changes nothing, and one name may stand for a list."""
        given = {name: value for name, value in changes.items() if value is not None}
        if not isinstance(given.get("id", ""), str):
            given["id"] = ", ".join(given["id"])
        for name, value in given.items():
            if isinstance(getattr(self, name, None), tuple):
                several = isinstance(value, Iterable) and not isinstance(value, str)
                given[name] = tuple(dict.fromkeys(value)) if several else (value,)
        settings = replace(self, **given)
        settings._check()
        return settings

    def _check(self) -> None:
        check_choice("--unmatched", self.unmatched, ("refuse", "drop", "keep"))
        for name, choices in (("period", PERIODS), ("date_order", ("dmy", "mdy")), ("decimal", (".", ","))):
            if getattr(self, name) is not None:
                check_choice(f"--{name.replace('_', '-')}", getattr(self, name), choices)
        for lag in self.lag:
            check_count("--lag", lag, 1, MAX_LAG)
        if self.period is None and (self.lag or self.timezone):
            raise ValueError("--lag and --timezone apply to a time-stamped log. Add --time COLUMN and --period.")
        if self.period and not self.time:
            raise ValueError("--period needs the column of time stamps. Name it with --time.")
        if len(self.time) > 1 and not self.period:
            raise ValueError("--time names several columns only for the stamps of a log. Add --period, or name one.")
        if self.period and self.transpose:
            raise ValueError("--transpose reads a curve from each column, and --period cuts a log. Choose one.")
        try:
            ZoneInfo(self.timezone or "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"There is no time zone {self.timezone!r}. Use a name such as Europe/Berlin.") from None


def find(name: str | None, names: Collection[str]) -> str | None:
    """The one of `names` that `name` means: itself, or else the only one that differs just in case or spacing."""
    if name is None or name in names:
        return name
    wanted = words(name)
    alike = {other for other in names if "".join(wanted[:1]) in other.casefold() and words(other) == wanted}
    return alike.pop() if len(alike) == 1 else None


def words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\s_,-]+", name.casefold()))
