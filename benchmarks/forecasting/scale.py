"""Time and peak memory of a fit and a forecast, from a DataFrame of hourly rows, as sites and history grow.

python -m benchmarks.forecasting.scale
"""

import resource
import subprocess
import sys
import time

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.forecasting.simulations import make_load
from benchmarks.speed.process import UNITS_IN_A_MIB
from benchmarks.targets import show


def run(sites, days):
    one, rng = make_load(days + 1)[0], np.random.default_rng(0)
    load = np.exp(rng.normal(size=(sites, 1))) * (one["load"].to_numpy() + rng.normal(size=(sites, len(one))))
    load[:, -24:] = np.nan
    columns = {name: np.tile(one[name], sites) for name in ("time", "temperature")}
    log = pd.DataFrame(columns | {"load": load.ravel(), "site": np.arange(sites).repeat(len(one))})
    began = time.process_time()
    table = cl.Forecaster("load", site="site").fit(log).predict()
    assert len(table) == 24 * sites and table["prediction"].notna().all()
    print(time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / UNITS_IN_A_MIB / 1024)


def measure(sites, days):
    output = subprocess.check_output([sys.executable, "-m", __spec__.name, str(sites), str(days)], text=True)
    seconds, peak = map(float, output.split())
    show(f"{sites:,} sites, {days:,} days: CPU seconds", seconds)
    show("  peak GiB", peak, most=4)
    return seconds


if __name__ == "__main__":
    if sys.argv[1:]:
        run(*map(int, sys.argv[1:]))
    else:
        base = measure(250, 365)
        show("time with 4 times the sites", measure(1_000, 365) / base, most=4)
        show("time with 4 times the history", measure(250, 4 * 365) / base, most=4)
