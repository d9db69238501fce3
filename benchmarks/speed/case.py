"""One timed case, in a process of its own: python -m benchmarks.speed.case CASE FOLDER [ARGUMENT...]

It prints its figures as JSON. A cold time is that of the first call, with whatever the call has to import.
"""

import json
import sys
import time
import timeit
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks.speed import data as speed_data


def timed(call):
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def cold_and_warm(call, patience):
    """A call that took longer than `patience` is not repeated, and a quick one is repeated for a median."""
    cold, value = timed(call)
    again = [timed(call)[0] for _ in range(0 if cold > float(patience) else 1 if cold > 0.2 else 5)]
    return {"cold": cold, "warm": float(np.median(again)) if again else None}, value


def error(folder, predicted):
    """RMSE against the noise-free signal."""
    return float(np.sqrt(np.mean((np.asarray(predicted) - np.load(folder / "signal.npy")) ** 2)))


def prepare(folder, *settings):
    speed_data.write(folder, *map(int, settings))
    return {}


def read(folder, reader, patience):
    files = sorted((folder / "train").glob("*.csv"))
    calls = {"curvelearn": lambda: cl.read_files(files, "y"), "pandas": lambda: list(map(pd.read_csv, files))}
    return cold_and_warm(calls[reader], patience)[0]


def fit(folder, name, patience):
    """NAME+ is that model inside a CurveRegressor, which gives it bands and updates."""
    X, y = speed_data.read(folder / "train")
    short_name, settings = ("auto", {"models": [name[:-1]]}) if name.endswith("+") else (name, {})
    figures, model = cold_and_warm(lambda: cl.make_model(short_name, random_state=0, **settings).fit(X, y), patience)
    model.save(folder / f"{name}.model")
    X_new = speed_data.read(folder / "test")[0]
    seconds, predicted = timed(lambda: model.predict(X_new))
    return figures | {"predicting": seconds, "error": error(folder, predicted)}


def compiling(folder):
    """The blend's first fit, and what tracing and compiling add to a fit once everything is imported."""
    X, y = speed_data.read(folder / "train")
    figures, model = cold_and_warm(lambda: cl.CurveRegressor(random_state=0).fit(X, y), np.inf)
    import jax

    from curvelearn.models.neural.training import runner

    runner._compile.cache_clear()
    jax.clear_caches()
    return figures | {"compiling": max(0, timed(lambda: model.fit(X, y))[0] - figures["warm"])}


def use(folder, name, patience, feature):
    path = folder / f"{name}.model"
    if feature == "load":
        return cold_and_warm(lambda: cl.load(path), patience)[0]
    model, (X, y) = cl.load(path), speed_data.read(folder / "test")
    first_half = cl.Curves(np.where(y.grid <= 0.5, y.values, np.nan), y.grid) if feature == "update" else None
    calls = {
        "predict": lambda: model.predict(X),
        "bands": lambda: model.predict_band(X, 0.9),
        "update": lambda: model.predict(X, given=first_half),
        "explain": lambda: (
            cl.explain.importance(model, X, y, unseen=True),
            cl.explain.sensitivity(model, X, "curve_a"),
        ),
        "report": lambda: cl.write_report(model, X, y, folder / "report.html", unseen=True),
        "save": lambda: model.save(folder / "copy.model"),
    }
    return cold_and_warm(calls[feature], patience)[0]


def peer(folder, name):
    """Fitting and predicting together. Peers compile nothing, so cold is warm plus the import."""
    (X, y), (X_new, _) = speed_data.read(folder / "train"), speed_data.read(folder / "test")
    importing, peers = timed(lambda: import_module("benchmarks.peers"))
    importing += timed(lambda: __import__("lightgbm"))[0] if name == "lightgbm" else 0
    seconds, predicted = timed(lambda: getattr(peers, name)(X, y, X_new))
    return {"cold": importing + seconds, "warm": seconds, "error": error(folder, predicted)}


def one_curve(folder, *names):
    """Seconds to predict one curve from each loaded model, and from the mlp peer's bare network."""
    from benchmarks import peers

    (X, y), (X_new, _) = speed_data.read(folder / "train"), speed_data.read(folder / "test")
    old, new = peers.flat(X, X_new)
    network = peers.fitted_mlp(old, (y.values - y.values.mean(0)) / y.values.std())
    models = {name: cl.load(folder / f"{name}.model") for name in names}
    row = {name: column[:1] for name, column in X_new.items()}
    calls = {name: lambda model=model: model.predict(row) for name, model in models.items()}
    calls["mlp"] = lambda: network.predict(new[:1])
    rounds = [[timeit.timeit(call, number=20) / 20 for call in calls.values()] for _ in range(9)]
    return dict(zip(calls, np.median(rounds, axis=0).tolist(), strict=True))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cases = {case.__name__: case for case in (prepare, read, fit, compiling, use, peer, one_curve)}
    print(json.dumps(cases[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])))
