"""Save one small model of each kind in the current file format, with its inputs and results.

python tests/saved/make.py
"""

import json
import sys
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import curvelearn as cl
from curvelearn.forecasting.members import boosting
from curvelearn.forecasting.members import network as points
from curvelearn.io.model_files import VERSION
from curvelearn.io.new_data import read_new
from curvelearn.models.ensemble.boosting import BoostingRegressor
from curvelearn.models.ensemble.trees import TreesRegressor
from curvelearn.models.registry import MODELS

SUBJECT_MODELS, SUBJECTS = ("subjects", "mixed"), np.arange(48) // 6


def inputs_of(arrays, name):
    if name == "log":
        return pd.DataFrame({"when": arrays["when"], "load": arrays["y"].ravel(), "heat": arrays["x"].ravel()})
    if name == "surfaces":
        return cl.Surfaces(arrays["x"].reshape(-1, 2, 4))
    if name == "dirty":  # a running number, a code and a missing value, in the rows whose results are kept
        size = np.append(arrays["size"][:-2], [-999, np.nan])
        return inputs_of(arrays, "") | {"size": size, "number": np.arange(len(size))}
    return {"x": cl.Curves(arrays["x"]), "size": arrays["size"], "kind": arrays["kind"]}


def dirty_response(arrays):
    """Two sites of very different size, with a trend."""
    return (arrays["y"] + np.arange(len(arrays["y"]))[:, None] / 10) * np.where(arrays["kind"] == "a", 1, 50)[:, None]


def results_of(model, name, arrays):
    """Everything that a saved model must go on giving."""
    if name == "forecaster":
        table = inputs_of(arrays, "log")
        table.loc[len(table) - 29 :, "load"] = np.nan
        return model.predict(table, [0.1]).filter(["prediction", "q0.1"]).to_numpy().ravel()
    X = inputs_of(arrays, name)
    if name == "log":
        X = read_new(model.recipe_, [X]).X
    results = [model.predict(X)]
    if name in SUBJECT_MODELS:
        results.append(model.predict(X, groups=SUBJECTS))
        results += model.predict_band(X, groups=SUBJECTS) if name == "subjects" else [model.test("size:kind").p_values]
    if isinstance(model, cl.CurveRegressor):
        given = np.where(np.arange(8) < 3, arrays["y"], np.nan) if name == "auto" else None
        results += model.predict_band(X, 0.8, given=given)
    return np.concatenate([np.asarray(result)[-4:].ravel() for result in results])


def fitted_models(arrays, folder):
    X, y, small = (
        inputs_of(arrays, ""),
        arrays["y"],
        {"steps": 200, "folds": 2, "neurons": 2, "grid_size": 8, "hidden": 8},
    )
    for name in MODELS:
        settings = {key: value for key, value in small.items() if key in cl.make_model(name).get_params()}
        yield name, cl.make_model(name, random_state=0, **settings).fit(X, y)
    members = [
        cl.AdditiveRegressor(terms="concurrent"),
        cl.LinearRegressor(terms=["historical", "concurrent"]),
        cl.GatedNetworkRegressor(width=4, local=True, bounded=True),
    ]
    sparse = np.where(np.random.default_rng(0).random(y.shape) < 0.6, np.nan, y)
    yield "sparse", cl.CurveRegressor(members, random_state=0).fit(X, sparse)
    yield "trees", cl.CurveRegressor([TreesRegressor(trees=2)], random_state=0).fit(X, y).set_params(models=None)
    network = cl.make_model("ffbnn", neurons=2, steps=50, folds=2, random_state=0)
    yield "surfaces", network.fit(inputs_of(arrays, "surfaces"), y.reshape(-1, 2, 4))
    cases = cl.read_files([inputs_of(arrays, "log")], "load", time="when", period="day", lag=1)
    model = cl.CurveRegressor(["linear"], time_ordered=True, random_state=0).fit(cases.X, cases.y)
    model.recipe_ = cases.recipe
    yield "log", model
    yield "boosting", cl.CurveRegressor([BoostingRegressor(trees=3)], random_state=0).fit(X, y).set_params(models=None)
    with patch.multiple(boosting, TREES=2), patch.multiple(points, TRAINING=points.TRAINING._replace(units=4)):
        yield "forecaster", cl.Forecaster("load", "when", holidays="DE").fit(inputs_of(arrays, "log")[:160])
    yield "dirty", cl.CurveRegressor(["linear"], random_state=0).fit(inputs_of(arrays, "dirty"), dirty_response(arrays))
    counts = np.round(y * (1 + SUBJECTS[:, None] % 3))
    yield (
        "subjects",
        cl.CurveRegressor(random_state=0).fit(X, counts, groups=SUBJECTS, sample_weight=np.arange(48) % 6 < 4),
    )
    mixed = cl.LinearRegressor(family="negative_binomial", interactions="size:kind", random_slopes="size")
    yield "mixed", mixed.fit(X, counts, groups={"mouse": SUBJECTS, "day": np.arange(48) // 3})
    yield "sites", cl.fit_by(cl.make_model("linear"), X, y, by="kind", store=folder / "sites.model")


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version{VERSION}")
    if folder.exists():
        sys.exit(f"{folder} exists, and the files of a released version must stay as they are.")
    folder.mkdir()
    warnings.simplefilter("ignore")
    rng, n = np.random.default_rng(0), 48
    x, size = rng.normal(size=(n, 8)).cumsum(axis=1) / 3, rng.normal(size=n)
    y = np.exp(0.5 * np.abs(x) + 0.4 * size[:, None] + 0.15 * rng.normal(size=x.shape))
    when = pd.date_range("2020-01-01", periods=8 * n, freq="3h").astype(str).to_numpy(str)
    arrays = {"x": x, "y": y, "size": size, "kind": np.tile(["a", "b"], n // 2), "when": when}
    np.savez(folder / "data.npz", **arrays)
    expected = {}
    for name, model in fitted_models(arrays, folder):
        if name != "sites":
            model.save(folder / f"{name}.model")
        expected[name] = results_of(model, name, arrays).round(6).tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
