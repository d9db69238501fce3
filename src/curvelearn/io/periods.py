"""Cut a time-stamped DataFrame into curves."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from curvelearn.data.tables import as_pandas
from curvelearn.data.types import Table
from curvelearn.io.cases import Cases
from curvelearn.io.reading import read_files


def cut_periods(
    log: Table,
    response: str | Sequence[str],
    *,
    time: str | Sequence[str] | None = None,
    period: str = "day",
    lag: int | Sequence[int] = (),
    timezone: str | None = None,
    **options: Any,
) -> Cases:
    """One curve for each day, week or year of a log, with the calendar as inputs.

    A column that varies within a period is a curve, and one that does not is a scalar. Missing rows, and
    the rest of a partial first or last period, are gaps. Periods follow the local clock: the hour skipped in
    spring is a gap, and the hour repeated in autumn is averaged.

    Parameters
    ----------
    log : DataFrame
    response : name or names
    time : name, optional
        The column of time stamps, or the columns of the date and the time of day. By default the index.
    period : "day", "week" or "year"
        Weeks start on Monday. Times are hours from the period's start, or days for a year.
    lag : int or ints
        Add the response that many periods earlier as an input: (1, 7) is yesterday and a week ago.
    timezone : str, optional
        The local clock, such as "Europe/Berlin". Stamps with a UTC offset are converted to it.
    **options :
        As for `read_files`: `id` for several series, `ignore`, `inputs`, `categorical`, `groups`.

    Returns
    -------
    Cases, with `.X` and `.y`. Its `read` cuts a new log the same way, and `to_frame` stamps predictions.
    """
    if not isinstance(log := as_pandas(log), pd.DataFrame):
        raise ValueError(f"log must be a DataFrame, not {type(log).__name__}. For a file, use read_files.")
    if time is None:
        if not isinstance(log.index, pd.DatetimeIndex | pd.PeriodIndex):
            raise ValueError("Name the column of time stamps with time=, or give the table a DatetimeIndex.")
        time = str(log.index.name or "index")
    return read_files(log, response, time=time, period=period, lag=lag, timezone=timezone, **options)
