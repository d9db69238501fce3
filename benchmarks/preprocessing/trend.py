"""The automatic `trend` of a log: the error with it over the error without it, from several origins.

Only the days before each log's test period are used.

python -m benchmarks.preprocessing.trend [--effort low] [--seed 0]
"""

import argparse
import json
import warnings

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.targets import show
from benchmarks.tasks import DATA, held_out_rmse

AHEAD = {"days 1 to 14": (0, 14), "days 15 to 90": (14, 90), "days 91 to 210": (90, 210)}
TRAINING_DAYS = (60, 120, 240, 400)


def logs():
    """Each log's days as curves; only the bundled one if the others are absent."""
    folders = sorted(path.parent for path in DATA.parent.glob("logs/*/task.json"))
    if not folders:
        print("Only the bundled log is used: the others are absent.")
        log = pd.read_csv(cl.datasets.bike_hourly_path()).drop(columns="casual")
        yield "bike_rentals", log.rename(columns={"timestamp": "time"}), "rentals", None
    for folder in folders:
        spec, log = json.loads((folder / "task.json").read_text(encoding="utf-8")), pd.read_csv(folder / "log.csv")
        yield (
            folder.name,
            log[log["time"] < spec["test_start"]].drop(columns=spec["past"]),
            spec["response"],
            spec["site"],
        )


def ratios(log, response, site, length, effort, rng):
    day = pd.Series(pd.factorize(log["time"].str[:10], sort=True)[0], log.index)
    day -= rng.integers(max(1, day.max() - length - 210)) + length
    errors = []
    for ignore in (None, "trend"):
        cases = cl.cut_periods(log[day.between(-length, -1)], response, time="time", id=site, ignore=ignore)
        model = cl.CurveRegressor(effort=effort, time_ordered=True, random_state=0)
        model.fit(cases.X, cases.y, groups=cases.groups)
        later = [cases.read(log[day.between(start, end - 1)], response=True) for start, end in AHEAD.values()]
        errors.append([held_out_rmse(model, new.X, new.y) for new in later])
    return dict(zip(AHEAD, np.divide(*errors), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(arguments.seed)
    table = pd.DataFrame(
        {
            (name, length): ratios(log, response, site, length, arguments.effort, rng)
            for name, log, response, site in logs()
            for length in TRAINING_DAYS
            if log["time"].str[:10].nunique() > length + 120
        }
    ).T
    print(table.round(3).to_string())
    for ahead, column in table.items():
        show(f"{ahead}: geometric mean over {len(table)} fits", np.exp(np.log(column).mean()), most=1)
        show("  worst", column.max(), most=1.02)
