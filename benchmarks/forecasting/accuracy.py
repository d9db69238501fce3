"""The forecaster's pinball loss over that of each log's best peer, and its bands' coverage.

python -m benchmarks.forecasting.accuracy [LOG...] [--chronos] [--horizon 7] [--issued-at 10:00] [--earlier 90]

Choose defaults with --earlier, which leaves the test days alone. The peers' scores are for the test days only.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

from benchmarks.forecasting.logs import FOLDER, LEVELS, log_tasks
from benchmarks.forecasting.simulations import make_solar
from benchmarks.targets import show
from curvelearn import Forecaster
from curvelearn.forecasting.quantile_network import pinball_loss


def measure(task, arguments):
    began = time.process_time()
    forecaster = task.forecaster(horizon=arguments.horizon, model="chronos" if arguments.chronos else None)
    result = forecaster.backtest(task.log, task.start, arguments.issued_at, LEVELS, refit_every=arguments.refit_every)
    seconds, table = time.process_time() - began, result.forecasts.dropna(subset="actual")
    assert table["prediction"].notna().all()
    # Unlike `scores`, the peers' protocol counts every reading, good or bad.
    losses = pd.Series(
        pinball_loss(table["actual"].to_numpy(), table[list(result.levels)].to_numpy(), np.array(LEVELS))
    )
    held = table["actual"].between(table["q0.05"], table["q0.95"]).groupby(table["horizon"]).mean()
    by_horizon = losses.groupby(table["horizon"].to_numpy()).mean()
    row = {"pinball": by_horizon.iloc[0], "held": held.iloc[0], "CPU s": seconds}
    if arguments.horizon > 1:
        row |= {
            "last pinball": by_horizon.iloc[-1],
            "last held": held.iloc[-1],
            "last MAE": result.scores("horizon")["mae"].iloc[-1],
        }
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--chronos", action="store_true")
    parser.add_argument("--horizon", type=int, default=1)
    parser.add_argument("--issued-at", default="00:00")
    parser.add_argument("--refit-every", type=int)
    parser.add_argument("--earlier", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    table = pd.DataFrame(
        {task.name: measure(task, arguments) for task in log_tasks(arguments.logs, arguments.earlier)}
    ).T
    if not arguments.earlier and arguments.issued_at == "00:00":
        table["over best peer"] = table["pinball"] / pd.read_csv(FOLDER / "peers.csv").groupby("task")["pinball"].min()
    print(table.to_string(float_format="{:.4g}".format))
    if "over best peer" in table:
        ratios = table["over best peer"]
        show(
            "pinball loss over the best peer's, geometric mean",
            np.exp(np.log(ratios).mean()),
            0.92 if arguments.chronos else 0.97,
        )
        show("  worst", ratios.max(), 1.05)
    for column, least, most in (("held", 0.87, 0.93), ("last held", 0.85, 0.95)):
        for end in table[column].agg(["min", "max"]) if column in table else ():
            show(f"90% band {column}", end, most, least)
    if not (arguments.logs or arguments.chronos or arguments.horizon > 1):
        days = Forecaster("power").backtest(make_solar(seed=1)).forecasts.query("actual > 0")
        show(
            "90% band held on simulated solar power, by day",
            days["actual"].between(days["q0.05"], days["q0.95"]).mean(),
            0.93,
            0.87,
        )


if __name__ == "__main__":
    main()
