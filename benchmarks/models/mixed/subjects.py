"""Predicting subjects that the model knows, and the bands of known and of new subjects.

Run: python -m benchmarks.models.mixed.subjects [tasks] [few] [--repeats 60]
In `tasks`, the last 30% of each training subject's rows in a split are its later curves, and the split's test
subjects are the new ones. `few` simulates studies with few subjects.
"""

import argparse
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.models.penalised.within_subjects import GROUPED, T, smooth_noise
from benchmarks.targets import show
from benchmarks.tasks import held_out_rmse, load_task


def later_rows(groups):
    subjects = pd.Series(groups).groupby(groups)
    size = subjects.transform("size")
    return ((subjects.cumcount() >= np.minimum(np.ceil(0.7 * size), size - 1)) & (size > 1)).to_numpy()


def grouped_tasks():
    for task in filter(None, map(load_task, GROUPED)):
        yield task
        if task.name == "dti":
            inputs = {name: column for name, column in task.X.items() if name != "cca"}
            yield replace(task, name="dti, cca from rcst", X=inputs | {"rcst": task.y}, y=task.X["cca"])


def coverage(model, X, y, groups):
    lower, upper = model.predict_band(X, groups=groups)
    return 100 * np.mean(((lower.values <= y) & (y <= upper.values))[~np.isnan(y)])


def tasks(_):
    print("RMSE of later curves, against that with the subject as a category; and the % of points in a 90% band.")
    for task in grouped_tasks():
        found = []
        for test in task.tests:
            rows = np.flatnonzero(~test)
            later = later_rows(task.groups[rows])
            (X, y, groups), (X_later, y_later, known) = task.rows(rows[~later]), task.rows(rows[later])
            X_new, y_new, new = task.rows(test)
            model = cl.CurveRegressor(random_state=0).fit(X, y, groups=groups)
            category = cl.CurveRegressor(random_state=0).fit(X | {"subject": groups.astype(str)}, y)
            errors = [
                np.sqrt(np.nanmean((model.predict(X_later, groups=known).values - y_later.values) ** 2)),
                held_out_rmse(category, X_later | {"subject": known.astype(str)}, y_later),
                held_out_rmse(model, X_later, y_later),
            ]
            bands = coverage(model, X_later, y_later.values, known), coverage(model, X_new, y_new.values, new)
            found.append([*errors, *bands])
        ours, as_category, population, *held = np.mean(found, axis=0)
        show(
            f"{task.name}: RMSE ({ours / as_category:.3f} of that; without groups {population:.4g})", ours, as_category
        )
        for kind, share in zip(("known", "new"), held, strict=True):
            show(f"  band, {kind} subjects", share, 95, 85)


def few(repeats):
    print("The % of points in a 90% band.")
    kinds = {
        "mostly a level between subjects": (1.5, 0, 0.3),
        "curves between": (0, 1, 0.5),
        "mostly within": (0, 0.3, 1),
    }
    for label, (level, between, within) in kinds.items():
        for subjects in (6, 12):
            rng, found = np.random.default_rng(subjects), []
            for _ in range(repeats):
                groups = np.r_[np.arange(subjects).repeat(10), np.arange(subjects).repeat(5), subjects + np.arange(40)]
                x, count = rng.normal(size=(len(groups), 1)), groups.max() + 1
                own = level * rng.normal(size=(count, 1)) + between * smooth_noise(rng, count)
                y = x * np.sin(6 * T) + own[groups] + within * smooth_noise(rng, len(x))
                train, *tests = np.split(np.arange(len(x)), [10 * subjects, 15 * subjects])
                model = cl.CurveRegressor(effort="low", random_state=0).fit(x[train], y[train], groups=groups[train])
                found.append([coverage(model, x[rows], y[rows], groups[rows]) for rows in tests])
            for kind, share in zip(("known", "new"), np.mean(found, axis=0), strict=True):
                show(f"{label}, {subjects} subjects: {kind}", share, 95, 85)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tasks", "few"], metavar="PART")
    parser.add_argument("--repeats", type=int, default=60)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        {"tasks": tasks, "few": few}[part](arguments.repeats)


if __name__ == "__main__":
    main()
