"""`linear` and `additive` beside refund's pffr: time, error, and the coefficient surface of a planted example.

Run: python -m benchmarks.models.penalised.pffr [CASE...]
It needs R with refund, found as $RSCRIPT or as Rscript on PATH. Times cover one fit and one prediction,
without starting R or reading files; ours are medians of five.
The case "cam" runs only if it is named, as pffr is slowest there.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import curvelearn as cl
from benchmarks.peers import error, interpolated
from benchmarks.tasks import load_task
from curvelearn.datasets import make_rao_reimherr
from curvelearn.datasets.simulation import matern_curves
from curvelearn.functional.grid import unit_axis

CASES = ("planted", "bike", "adelaide", "linear", "cam")
TARGET_RATIO = 20


def find_rscript():
    rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
    if rscript and subprocess.run([rscript, "-e", "library(refund)"], capture_output=True).returncode == 0:
        return rscript
    print("Skipping pffr: R with refund is absent. Put Rscript on PATH, or set RSCRIPT.")
    return None


def pffr(rscript, term, x, y, x_new):
    """What pffr.R wrote, by name."""
    old, new = interpolated(x), interpolated(x_new)
    if term == "sff":  # it refuses values outside the training range
        new = np.clip(new, old.min(), old.max())
    with tempfile.TemporaryDirectory() as folder:
        given = {"x": old, "x_new": new, "y": y.values, "s": x.grid, "t": y.grid}
        for name, values in given.items():
            np.savetxt(Path(folder, f"{name}.csv"), values, delimiter=",")
        run = subprocess.run([rscript, Path(__file__).with_suffix(".R"), folder, term], capture_output=True, text=True)
        if run.returncode:
            raise SystemExit(f"pffr failed:\n{run.stderr}")
        return {file.stem: np.loadtxt(file, delimiter=",") for file in Path(folder).iterdir() if file.stem not in given}


def planted(rscript):
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 25)
    truth = 3 * np.outer(np.cos(np.pi * grid), np.sin(np.pi * grid)) + 2 * np.outer(grid, grid)
    x = matern_curves(rng, 200, 25, 0.15)
    x, y = cl.Curves(x), cl.Curves(x * unit_axis(25).weights @ truth + rng.normal(0, 0.3, (200, 25)))
    theirs = pffr(rscript, "surface", x, y, x)["surface"]
    ours = cl.LinearRegressor().fit(x, y).coefficient("x").values[0]

    def distance(surface, other):
        return np.linalg.norm(surface - other) / np.linalg.norm(truth)

    print(
        f"Planted surface: correlation with pffr's {np.corrcoef(ours.ravel(), theirs.ravel())[0, 1]:.4f}, distance "
        f"{distance(ours, theirs):.1%}. From the truth: ours {distance(ours, truth):.1%}, "
        f"pffr {distance(theirs, truth):.1%}.\npffr's surface at every sixth point:\n{theirs[::6, ::6].round(3)}"
    )


def side_by_side(rscript, case):
    if case in ("linear", "cam"):
        (x, y, _), (x_new, y_new, _) = make_rao_reimherr(case, random_state=0).split(600)
        models = ["linear" if case == "linear" else "additive"]
    elif task := load_task(case):
        (X, y, _), (X_new, y_new, _) = task.splits()[0]
        x, x_new, models = X["temperature"], X_new["temperature"], ["linear", "additive"]
    else:
        return
    for name in models:
        times = []
        for _ in range(5):  # one fit is too short to time, and the first pays for imports
            start = time.perf_counter()
            predicted = cl.make_model(name).fit(x, y).predict(x_new).values
            times.append(time.perf_counter() - start)
        seconds = np.median(times)
        # pffr's default 5 by 5 splines cannot hold the simulation's surface, so it gets 8 by 8 there.
        term = "sff" if name == "additive" else "surface" if case == "linear" else "ff"
        theirs = pffr(rscript, term, x, y, x_new)
        ours, other, ratio = error(predicted, y_new), error(theirs["predicted"], y_new), theirs["seconds"] / seconds
        print(
            f"{case:9}{name:9} RMSE {ours:.5g} against pffr's {other:.5g} ({'met' if ours <= other else 'MISSED'}); "
            f"{seconds:.3f} s against {theirs['seconds']:.1f} s, {ratio:.0f} times faster "
            f"(target {TARGET_RATIO}: {'met' if ratio >= TARGET_RATIO else 'MISSED'})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES[:-1], metavar="CASE", help=f"any of {', '.join(CASES)}")
    cases = parser.parse_args().cases
    if rscript := find_rscript():
        for case in cases:
            planted(rscript) if case == "planted" else side_by_side(rscript, case)


if __name__ == "__main__":
    main()
