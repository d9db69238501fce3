"""The default model on every shared task, beside another revision of curvelearn: test error and seconds.

python -m benchmarks.releases REVISION [--tasks NAME ...] [--resample] [--keep FOLDER]

`--resample` leaves the test rows of the first split alone, and splits its training rows afresh.
`--keep` stores each revision's results, and uses those that are there.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.targets import show
from benchmarks.tasks import HERE, held_out_rmse, load_task, task_names


def measure(names, resample):
    warnings.simplefilter("ignore")
    for task in filter(None, map(load_task, names)):
        errors, start = [], time.perf_counter()
        for (X, y, groups), (X_new, y_new, _) in task.resamples() if resample else task.splits():
            model = cl.CurveRegressor(time_ordered=task.time_ordered, random_state=0).fit(X, y, groups=groups)
            errors.append(held_out_rmse(model, X_new, y_new))
        yield task.name, np.mean(errors), (time.perf_counter() - start) / len(errors)


def results(revision, folder, options):
    """Each task's RMSE and seconds. The working tree is the revision None."""
    out = folder / f"{revision or 'now'}{'-resampled' * options.resample}.csv"
    if not (revision and out.exists()):
        with tempfile.TemporaryDirectory() as source:
            if revision:
                archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=HERE.parent)
                with tarfile.open(fileobj=io.BytesIO(archive)) as files:
                    files.extractall(source, filter="data")
            command = [sys.executable, "-m", __spec__.name, "", "--out", out, "--tasks", *options.tasks]
            environment = os.environ | {"PYTHONPATH": str(Path(source, "src"))}
            subprocess.run(command + ["--resample"] * options.resample, env=environment, check=True)
    return pd.read_csv(out, index_col="task")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("revision")
    parser.add_argument("--tasks", nargs="+", default=task_names())
    parser.add_argument("--resample", action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--out", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.out:
        table = pd.DataFrame(measure(options.tasks, options.resample), columns=["task", "rmse", "seconds"])
        sys.exit(table.to_csv(options.out, index=False))
    with tempfile.TemporaryDirectory() as scratch:
        before, now = (
            results(revision, options.keep or Path(scratch), options) for revision in (options.revision, None)
        )
    ratios = (now / before).dropna()
    print(now.join(ratios.add_suffix(" ratio")).to_string(float_format="{:.4g}".format))
    show(
        f"RMSE over {options.revision}'s: geometric mean of {len(ratios)} tasks",
        ratios["rmse"].prod() ** (1 / len(ratios)),
        1.005,
    )
    show(f"  worst ({ratios['rmse'].idxmax()})", ratios["rmse"].max(), 1.02)
    show("Seconds, summed over the tasks", now["seconds"].sum() / before["seconds"][now.index].sum())
