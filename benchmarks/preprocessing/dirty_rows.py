"""The default model on rows as users have them: with bad readings, entered twice, or lacking an input.

python -m benchmarks.preprocessing.dirty_rows [planted] [bands] [time] [--tasks NAME ...] [--effort low] [--seed 0]

Each task's first split is used. A bad reading is planted in the training response, in the first training input curve,
or in that curve of the test rows.
"""

import argparse
import time
import warnings
from itertools import product

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.preprocessing.faults import FAULTS
from benchmarks.targets import show
from benchmarks.tasks import held_out_rmse, load_task, task_names
from curvelearn.data.inputs import as_inputs
from curvelearn.preprocessing.outliers.screening import Screening

TASKS = [
    *("adelaide", "air", "ankle_moment", "bike_all", "climate_uvic", "dti"),
    *("ecg_lead", "fertility", "fricatives", "mortality", "ocean", "vic_elec"),
]
LEVEL = 0.9


def fitted(task, options, X, y, groups):
    model = cl.CurveRegressor(effort=options.effort, time_ordered=task.time_ordered, random_state=0)
    return model.fit(X, y, groups=groups)


def planted_in(curves, fault, seed):
    values = curves.values.copy()
    FAULTS[fault](values, np.random.default_rng(seed))
    return curves.with_table(values)


def first_of(X, wanted):
    return next((name for name, column in X.items() if wanted(column)), None)


def is_curve(column):
    return isinstance(column, cl.Curves)


def is_number(column):
    return isinstance(column, np.ndarray) and column.dtype == float


def planted(tasks, options):
    ratios = {}
    for task in tasks:
        (X, y, groups), (X_new, y_new, _) = task.splits()[0]
        model, curve = fitted(task, options, X, y, groups), first_of(X, is_curve)
        clean = held_out_rmse(model, X_new, y_new)
        for fault in FAULTS:
            cases = {"response": (fitted(task, options, X, planted_in(y, fault, options.seed), groups), X_new)}
            if curve:
                dirty, dirty_new = (part | {curve: planted_in(part[curve], fault, options.seed)} for part in (X, X_new))
                cases |= {"input": (fitted(task, options, dirty, y, groups), X_new), "new input": (model, dirty_new)}
            for place, (own, inputs) in cases.items():
                ratios[place, task.name, fault] = held_out_rmse(own, inputs, y_new) / clean
    table = pd.Series(ratios).unstack(sort=False).sort_index()
    print("Test RMSE over that with clean data", table.round(3).to_string(), sep="\n")
    for place, fault in product(("response", "input"), FAULTS):
        column = table.loc[place, fault]
        label = f"{fault} in the {place}: {(column <= 1.08).sum()} of {len(column)} met; worst ({column.idxmax()})"
        show(label, column.max(), most=1.08)


def coverage(model, X, y):
    lower, upper = map(np.asarray, model.predict_band(X, LEVEL))
    return ((lower <= y.values) & (y.values <= upper)).sum() / y.n_observed.sum()


def bands(tasks, options):
    shares = {}
    for task in tasks:
        (X, y, groups), (X_new, y_new, _) = task.splits()[0]
        if groups is not None and len(np.unique(groups)) < LEVEL / (1 - LEVEL):
            print(f"Skipping {task.name}: it has too few groups for a band.")
            continue
        twice = task.rows(np.flatnonzero(~task.tests[0]).repeat(2))
        model = fitted(task, options, X, y, groups)
        row = {"clean": coverage(model, X_new, y_new), "twice": coverage(fitted(task, options, *twice), X_new, y_new)}
        if number := first_of(X, is_number):
            row["no number"] = coverage(model, X_new | {number: np.full(len(y_new), np.nan)}, y_new)
        if curve := first_of(X, is_curve):
            row["no curve"] = coverage(
                model, X_new | {curve: X_new[curve].with_table(X_new[curve].values * np.nan)}, y_new
            )
        shares[task.name] = row
    table = pd.DataFrame(shares).T
    print("Share of test points in the 90% band", table.round(3).to_string(), sep="\n")
    for name, column in table.items():
        show(
            f"{name}: mean of {column.count()} tasks", column.mean(), None if name in ("clean", "twice") else 0.97, 0.85
        )


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def screening_share(task, options):
    """The time of screening over that of the rest of a warm fit."""
    X, y, groups = task.splits()[0][0]
    rows = np.arange(len(y))
    fit = min(seconds(lambda: fitted(task, options, X, y, groups)) for _ in range(2))
    screening = min(seconds(lambda: Screening.fit(as_inputs(X), y, rows, rows, task.time_ordered)) for _ in range(3))
    return screening / (fit - screening)


def timing(tasks, options):
    shares = pd.Series({task.name: screening_share(task, options) for task in tasks})
    show(f"Screening over the rest of a warm fit: median of {len(shares)} tasks", shares.median(), most=0.15)
    for name, share in shares.nlargest(3).items():
        show(f"  {name}", share, most=0.15)


if __name__ == "__main__":
    parts = {"planted": planted, "bands": bands, "time": timing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--tasks", nargs="+")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in options.parts:
        names = options.tasks or (task_names() if part == "time" else TASKS)
        parts[part](filter(None, map(load_task, names)), options)
