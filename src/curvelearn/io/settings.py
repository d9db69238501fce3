"""What the user says about their files. Each field has a command-line option of the same name."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from curvelearn.data.checks import check_choice, check_count

PERIODS = ("day", "week", "year")
MAX_LAG = 1_000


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

    def updated(self, **changes: Any) -> Self:
        """These settings with some changed, checked. None changes nothing, and one name may stand for a list."""
        given = {name: value for name, value in changes.items() if value is not None}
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
        if len(self.time) > (2 if self.period else 1):
            raise ValueError("--time names one column; for a log it may name two, the date and the time of day.")
        try:
            ZoneInfo(self.timezone or "UTC")
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"There is no time zone {self.timezone!r}. Use a name such as Europe/Berlin.") from None


def find(name: str | None, names: Collection[str]) -> str | None:
    """The one of `names` that `name` means: itself, or else the only one that differs just in case or spacing."""
    if name is None or name in names:
        return name
    wanted = _words(name)
    alike = {other for other in names if _words(other) == wanted}
    return alike.pop() if len(alike) == 1 else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\s_-]+", name.casefold())
