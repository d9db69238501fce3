"""Families and random effects beside refund's pffr: coefficient error, held-out deviance, time and memory.

Run: python -m benchmarks.models.penalised.families [coefficients] [deviance] [speed] [memory] [--draws 5]
The first three need R with refund, as pffr.py does. Times are CPU seconds for one fit.
"""

import argparse
import resource
import subprocess
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, xlogy

import curvelearn as cl
from benchmarks.models.penalised.pffr import TARGET_RATIO, find_rscript
from benchmarks.targets import show
from benchmarks.tasks import load_task

FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")
TASKS = {"infant_gaze": "binomial", "odour_spikes": "poisson", "medfly": "poisson"}
DEFAULT_SPLINES, MORE_SPLINES = 5, 10  # of each of pffr's coefficients


def simulate(family, rng, subjects=0, trials=8, points=40):
    """X, y, groups and the planted coefficients: a wave for `dose` and a bump for `arm`. With no subjects, 120 rows."""
    t, groups = np.linspace(0, 1, points), np.arange(subjects).repeat(trials) if subjects else None
    n = subjects * trials or 120
    X = {"dose": rng.normal(size=n), "arm": (np.arange(n) if groups is None else groups) % 2.0}
    truth = np.array([0.5 * np.sin(2 * np.pi * t), 0.8 * np.exp(-0.5 * ((t - 0.6) / 0.15) ** 2)])
    eta = 0.6 * np.cos(3 * np.pi * t) + np.column_stack(list(X.values())) @ truth
    if subjects:
        shapes = np.array([0.5 * np.ones(points), 0.4 * np.cos(np.pi * t), 0.3 * np.sin(2 * np.pi * t)])
        eta += (rng.normal(size=(subjects, 3)) @ shapes)[groups]
    draw = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 1 / 2, eta.shape)),
        "gamma": lambda: np.exp(eta) * rng.gamma(2, 1 / 2, eta.shape),
    }
    return X, draw[family]().astype(float), groups, truth


def pffr(rscript, family, tables, algorithm="bam", splines=DEFAULT_SPLINES):
    """pffr's linear predictor for the new rows, and its seconds. `tables` are the files that families.R reads."""
    with tempfile.TemporaryDirectory() as folder:
        for name, values in tables.items():
            if values is not None:
                pd.DataFrame(values).to_csv(Path(folder, f"{name}.csv"), header=False, index=False, na_rep="NA")
        command = [rscript, Path(__file__).with_suffix(".R"), folder, family, algorithm, str(splines)]
        if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
            raise SystemExit(f"pffr failed:\n{run.stderr}")
        return [np.loadtxt(Path(folder, f"{name}.csv"), delimiter=",") for name in ("link", "seconds")]


def simulated_tables(X, y, groups):
    """The new rows are the origin and a unit step in each input, whose differences are the coefficients."""
    return {"y": y, "z": np.column_stack(list(X.values())), "z_new": np.eye(3, 2, -1), "subject": groups}


def task_tables(X, y, X_new):
    """Standardised numbers and indicators, less those that the others determine; or the one input curve."""
    if curves := [name for name, column in X.items() if isinstance(column, cl.Curves)]:
        return {"y": y.values, "x": X[curves[0]].values, "x_new": X_new[curves[0]].values}
    both = pd.get_dummies(pd.concat([pd.DataFrame(X), pd.DataFrame(X_new)]), dtype=float).to_numpy()
    both = (both - both[: len(y)].mean(axis=0)) / both.std(axis=0)
    both = both[:, np.abs(np.linalg.qr(both[: len(y)]).R.diagonal()) > 1e-6]
    return {"y": y.values, "z": both[: len(y)], "z_new": both[len(y) :]}


def mean_loss(family, y, mean):
    """The log loss of zeros and ones, or the Poisson deviance of counts, over the observed points."""
    if family == "binomial":
        return -np.nanmean(xlogy(y, mean) + xlogy(1 - y, 1 - mean))
    return 2 * np.nanmean(xlogy(y, y / mean) - y + mean)


def coefficients(rscript, draws):
    print("Root mean squared error of the coefficients. The target is pffr's, with the better of 5 and 10 splines.")
    for subjects in (0, 16):
        for family in FAMILIES[not subjects :]:
            errors = []
            for seed in range(draws):
                X, y, groups, truth = simulate(family, np.random.default_rng(seed), subjects)
                model = cl.LinearRegressor(family=family, bands=False).fit(X, y, groups=groups)
                found = [np.vstack([model.coefficient(name).values for name in X])]
                for splines in (DEFAULT_SPLINES, MORE_SPLINES):
                    link = pffr(rscript, family, simulated_tables(X, y, groups), splines=splines)[0]
                    found.append(link[1:] - link[0])
                errors.append(np.mean((np.array(found) - truth) ** 2, axis=(1, 2)))
            ours, *theirs = np.sqrt(np.mean(errors, axis=0))
            show(f"{family}, {subjects or 'no'} subjects (pffr: {theirs[0]:.4f}, {theirs[1]:.4f})", ours, min(theirs))


def deviance(rscript, _):
    print("Held-out log loss or Poisson deviance. The target is pffr's, with the better of 5 and 10 splines.")
    for name, family in TASKS.items():
        if not (task := load_task(name)):
            continue
        models, losses = {"linear": cl.LinearRegressor(family=family), "blend": cl.CurveRegressor(random_state=0)}, []
        for (X, y, groups), (X_new, y_new, _) in task.splits():
            means = [model.fit(X, y, groups=groups).predict(X_new).values for model in models.values()]
            for splines in (DEFAULT_SPLINES, MORE_SPLINES):
                link = pffr(rscript, family, task_tables(X, y, X_new), splines=splines)[0]
                means.append(expit(link) if family == "binomial" else np.exp(link))
            losses.append([mean_loss(family, y_new.values, mean) for mean in means])
        *ours, few, more = np.mean(losses, axis=0)
        for label, loss in zip(models, ours, strict=True):
            show(f"{name}, {label} (pffr: {few:.4f}, {more:.4f})", loss, min(few, more))


def speed(rscript, _):
    print("How many times faster than pffr, by its default algorithm (gam) and by its quickest (bam).")
    for family in FAMILIES:
        X, y, groups, _ = simulate(family, np.random.default_rng(0), subjects=30, trials=10)
        times = []
        for _ in range(5):
            start = time.process_time()
            cl.LinearRegressor(family=family).fit(X, y, groups=groups)
            times.append(time.process_time() - start)
        for algorithm in ("gam", "bam"):
            ours, theirs = np.median(times), pffr(rscript, family, simulated_tables(X, y, groups), algorithm)[1]
            label = f"{family}, 30 subjects, {algorithm}: {ours:.3f} s against {theirs:.1f} s"
            show(label, theirs / ours, least=TARGET_RATIO)


def memory():
    """The peak is that of the whole process so far, so each line covers those before it."""
    for name, family in product(("linear", "auto"), ("gaussian", "binomial")):
        X, y, groups, _ = simulate(family, np.random.default_rng(0), subjects=2000, trials=20, points=100)
        start = time.process_time()
        cl.make_model(name, family=family).fit(X, y, groups=groups).predict(X, groups=groups)
        label = f"{name}, {family}, 2,000 subjects of 20 curves: {time.process_time() - start:.0f} s, GiB"
        show(label, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20, 2)


def main():
    beside_pffr = {"coefficients": coefficients, "deviance": deviance, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["memory", *beside_pffr], metavar="PART")
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part == "memory":
            memory()
        elif rscript := find_rscript():
            beside_pffr[part](rscript, arguments.draws)


if __name__ == "__main__":
    main()
