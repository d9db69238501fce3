"""CPU time beside Chronos-2's, on one thread, for one forecast and for a whole backtest. It needs the chronos extra.

OMP_NUM_THREADS=1 python -m benchmarks.forecasting.speed [LOG...]

Chronos-2 takes the same time at every origin, so it is timed at a few, and that is multiplied by their number.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.forecasting.logs import LEVELS, log_tasks
from benchmarks.targets import show
from curvelearn.forecasting import pretrained

TIMED_ORIGINS = 3


def cpu_seconds(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def chronos(task, origin):
    """As the peer was run: 2,048 hours of context, with the inputs and a flag for holidays, all sites in one batch."""
    spec, log, items = task.spec, task.log.assign(holiday=0.0), []
    hours = pd.date_range(origin - pd.Timedelta(hours=2048), periods=2048 + 24, freq="h")
    for _, rows in log.groupby(spec["site"] or np.zeros(len(log))):
        rows = rows.drop_duplicates(spec["time"]).set_index(spec["time"]).reindex(hours)
        known = [*spec["known"], "holiday"]
        items.append(
            {
                "target": rows[spec["response"]].to_numpy(float)[:2048].copy(),
                "past_covariates": {name: rows[name].to_numpy(float)[:2048].copy() for name in known + spec["past"]},
                "future_covariates": {name: rows[name].to_numpy(float)[2048:].copy() for name in known},
            }
        )
    return cpu_seconds(pretrained.pipeline().predict, items, 24)


def measure(task):
    spec, day = task.spec, pd.Timedelta(days=1)
    times, origins = task.log[spec["time"]], [task.start + (1 + k) * day for k in range(TIMED_ORIGINS)]
    whole = cpu_seconds(task.forecaster().backtest, task.log, task.start, "00:00", LEVELS)
    fitted, ours = task.forecaster().fit(task.log[times < task.start]), []
    for origin in origins:  # yesterday's rows are new, and are screened and scored too
        table = task.log[times.between(origin - day, origin + day, "left")].copy()
        table.loc[times >= origin, [spec["response"], *spec["past"]]] = np.nan
        ours.append(cpu_seconds(fitted.predict, table, LEVELS))
        fitted.update(table)
    one = np.median([chronos(task, origin) for origin in origins])
    count = (times.max() - task.start).days + 1
    return {"backtest": whole, "Chronos backtest": one * count, "forecast": np.median(ours), "Chronos forecast": one}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame({task.name: measure(task) for task in log_tasks(sys.argv[1:])}).T
    print(table.to_string(float_format="{:.3g}".format))
    for work, most in (("backtest", 0.25), ("forecast", 0.1)):
        show(f"{work} over Chronos-2's, summed", table[work].sum() / table[f"Chronos {work}"].sum(), most)
        show("  worst", (table[work] / table[f"Chronos {work}"]).max(), most)
