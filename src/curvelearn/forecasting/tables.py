"""Forecasts as tables, and the checks of what a user asks them to hold."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_number
from curvelearn.forecasting.reading import LogReader

MAX_CELLS = 200_000_000
RESERVED = ("time", "horizon", "prediction", "origin", "actual", "draw", "value", "peak", "total")


def as_levels(quantiles: Iterable[float] | float | None) -> dict[str, float]:
    """Each level by the name of its column."""
    wanted = [] if quantiles is None else np.atleast_1d(np.array(quantiles, object)).tolist()
    levels = [check_number("Each of the quantiles (--quantiles)", level, 0, 1, strict=True) for level in wanted]
    return {f"q{level:g}": level for level in levels}


def check_table_size(n_rows: int, n_columns: int, remedy: str) -> None:
    if n_rows * n_columns > MAX_CELLS:
        raise ValueError(
            f"The result would have {n_rows:,} rows of {n_columns} values; the limit is {MAX_CELLS:,} values. {remedy}"
        )


def forecast_table(
    reader: LogReader, sites: Array, steps: Array, columns: Mapping[str, Array], wanted: Array | bool = True
) -> pd.DataFrame:
    """Columns time, [site], horizon and `columns`, each (sites, steps), for the `wanted` steps from an origin on."""
    timeline = reader.timeline
    clock, exists = timeline.clock(steps)
    exists = exists & wanted
    kept, times = timeline.stamps(clock[exists])
    kept, periods = np.flatnonzero(exists)[kept], steps // len(timeline.grid)
    rows, positions = np.divmod(np.arange(len(sites) * len(kept)), len(kept))
    table = {"time": times[positions]} | ({reader.site: reader.site_labels(sites)[rows]} if reader.site else {})
    table["horizon"] = (periods - periods[0] + 1)[kept][positions]
    return pd.DataFrame(table | {name: values[:, kept].ravel() for name, values in columns.items()})


def peaks_of(paths: pd.DataFrame, site: str | None) -> pd.DataFrame:
    """For each path and period: its highest value, the time of that, and its sum."""
    keys = ["draw", *filter(None, [site]), "horizon"]
    groups = paths.dropna(subset="value").groupby(keys, sort=False)["value"]
    highest = paths.loc[groups.idxmax(), [*keys, "time", "value"]].rename(columns={"value": "peak"})
    return highest.assign(total=groups.sum().to_numpy()).reset_index(drop=True)
