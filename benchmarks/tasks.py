"""The real benchmark tasks: one folder each, with its files, `task.json` and fixed splits."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import curvelearn as cl

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("CURVELEARN_DATA", HERE.parents[1] / "shared" / "data"))
BUNDLED = HERE / "data"
WIDE = [
    *("adelaide", "adelaide_week", "aemet", "air", "bike", "bike_all"),
    *("dti", "fertility", "medfly", "ocean", "tecator", "viscosity"),
]


@dataclass
class Task:
    name: str
    X: dict
    y: object
    groups: np.ndarray | None
    tests: np.ndarray  # (splits, rows), true for a test row
    time_ordered: bool

    def rows(self, chosen):
        """X, y and groups for some rows."""
        groups = None if self.groups is None else self.groups[chosen]
        return {name: column[chosen] for name, column in self.X.items()}, self.y[chosen], groups

    def splits(self):
        """(training rows, test rows) for each fixed split, each as `rows` gives them."""
        return [(self.rows(~test), self.rows(test)) for test in self.tests]

    def resamples(self, count=3):
        """Splits of the first split's training rows, on which defaults may be chosen. A quarter is tested."""
        rows = np.flatnonzero(~self.tests[0])
        units = pd.factorize(rows if self.groups is None else self.groups[rows])[0]
        n_units = units.max() + 1
        for seed in range(count):
            if self.time_ordered:
                places = units / (n_units * (1 - 0.15 * seed))
            else:
                places = np.random.default_rng(seed).permutation(n_units)[units] / n_units
            yield self.rows(rows[places < 0.75]), self.rows(rows[(places >= 0.75) & (places < 1)])


def task_names():
    return sorted({path.parent.name for root in (DATA, BUNDLED) for path in root.glob("*/task.json")})


def wide_tasks():
    return [name for name in task_names() if name not in ("darcy", "pbcseq")]  # surfaces, and a long file


def load_task(name):
    """The task, or None with a message if its data are absent."""
    folder = next((root / name for root in (DATA, BUNDLED) if (root / name / "task.json").exists()), None)
    if folder is None:
        print(f"Skipping {name}: its data are absent. Set CURVELEARN_DATA to the folder that holds them.")
        return None
    spec = json.loads((folder / "task.json").read_text(encoding="utf-8"))
    splits = pd.read_csv(folder / "splits.csv", index_col="id")
    X = {curve: _read_functions(folder, curve, spec["layout"], splits.index) for curve in spec["curves"]}
    groups = None
    if (folder / "scalars.csv").exists():
        scalars = pd.read_csv(folder / "scalars.csv", index_col="id").loc[splits.index]
        X |= {column: scalars[column].to_numpy(float) for column in spec["scalars"]}
        X |= {column: scalars[column].to_numpy(object) for column in spec["categorical"]}
        groups = scalars[spec["group"]].to_numpy() if spec["group"] else None
    y = _read_functions(folder, spec["response"], spec["layout"], splits.index)
    return Task(name, X, y, groups, splits.to_numpy(bool).T, spec.get("time_ordered", False))


def _read_functions(folder, name, layout, ids):
    if layout == "npz":
        with np.load(folder / f"{name}.npz") as arrays:
            return cl.Surfaces(arrays["values"].astype(float), name=name)
    table = pd.read_csv(folder / f"{name}.csv")
    if layout == "long":
        curves = cl.Curves.from_long(table, "id", table.columns[1], name)
        return curves[pd.Index(curves.ids).get_indexer(ids)]
    return cl.Curves(table.set_index("id").loc[ids], name=name)


def fit_on(model, rows):
    X, y, groups = rows
    return model.fit(X, y, groups=groups)


def held_out_rmse(model, X, y):
    actual, predicted = (own.values if own.ndim > 2 else own.points.values for own in (y, model.predict(X, at=y)))
    return float(np.sqrt(np.nanmean((actual - predicted) ** 2)))


def peer_scores():
    """Each peer's recorded RMSE by task and peer, or None if the table is absent."""
    path = DATA / "peers.csv"
    return pd.read_csv(path).set_index(["task", "peer"])["rmse"] if path.exists() else None
