"""The bike log against the wide files of the same days, through the command line.

python -m benchmarks.io.log_file [--model NAME] [--splits N]

Both are fitted on the same days and predict the same held-out days: the last eight weeks, then the task's splits.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.tasks import DATA

WIDE_FILES = ["count", "temperature", "humidity", "windspeed", "scalars"]
LOG_OPTIONS = ["--time", "timestamp", "--period", "day", "--response", "rentals", "--ignore", "casual"]
TARGET = 1.03  # "as accurate": the geometric mean of the ratios


def predictions(tables, day_column, test_days, options):
    """Fit on the other days of the tables and predict the test days, in time order."""

    def curvelearn(*arguments):
        subprocess.run(
            [sys.executable, "-m", "curvelearn", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL
        )

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        files = {part: [folder / f"{table}_{part}.csv" for table in tables] for part in ("train", "test")}
        for table, train, test in zip(tables.values(), files["train"], files["test"], strict=True):
            held_out = table[day_column].str[:10].isin(test_days)
            table[~held_out].to_csv(train, index=False)
            table[held_out].to_csv(test, index=False)
        named = [f"{table}={path}" for table, path in zip(tables, files["train"], strict=True)]
        curvelearn("fit", *named, *options, "--out", folder / "model")
        curvelearn("predict", folder / "model", *files["test"], "--out", folder / "out.csv")
        return pd.read_csv(folder / "out.csv")["prediction"].to_numpy().reshape(len(test_days), 24)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--splits", type=int, default=5)
    arguments = parser.parse_args()
    if not (DATA / "bike_all").is_dir():
        return print("Skipping: bike_all is absent. Set CURVELEARN_DATA to the folder that holds it.")
    wide = {name: pd.read_csv(DATA / "bike_all" / f"{name}.csv") for name in WIDE_FILES}
    log = {"log": pd.read_csv(cl.datasets.bike_hourly_path())}
    splits = pd.read_csv(DATA / "bike_all" / "splits.csv", index_col="id")
    tests = {"last 8 weeks": splits.index[-56:]}
    tests |= {name: splits.index[splits[name] == 1] for name in splits.columns[: arguments.splits]}

    ratios = []
    for name, days in tests.items():
        actual, model = wide["count"].set_index("id").loc[days].to_numpy(), ["--model", arguments.model]
        forward = ["--time-ordered"] * (name == "last 8 weeks")
        from_log = predictions(log, "timestamp", days, [*LOG_OPTIONS, *model])
        from_wide = predictions(wide, "id", days, ["--response", "count", *forward, *model])
        errors = [np.sqrt(np.nanmean((predicted - actual) ** 2)) for predicted in (from_log, from_wide)]
        ratios.append(errors[0] / errors[1])
        print(f"{name:>12}: RMSE {errors[0]:.1f} from the log, {errors[1]:.1f} from wide files", flush=True)
    print(f"Log over wide files: {np.exp(np.mean(np.log(ratios))):.3f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
