"""Explanations against planted answers, the time that the report adds to a fit, and that of importance.

Run: python -m benchmarks.explain.explain [sensitivity] [importance] [relation] [report] [peer] [--repeats 5]
"""

import argparse
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.inspection import permutation_importance

import curvelearn as cl
from benchmarks.speed import data as speed_data
from curvelearn.datasets import load_bike, make_rao_reimherr, make_wu_beaulac_cao, wu_beaulac_cao_truth
from curvelearn.datasets.simulation import matern_curves


def relative_error(found, truth):
    return np.linalg.norm(found - truth) / np.linalg.norm(truth)


def sensitivity(repeats):
    print("Sensitivity surface against the planted β(s, t), 600 curves: relative error (target: recovered)")
    for name in ("linear", "auto", "kernel", "ffbnn"):
        errors = []
        for seed in range(repeats):
            X, y, _ = make_rao_reimherr("linear", 600, random_state=seed)
            planted = 15 * np.outer(np.sin(2 * np.pi * X.grid), np.sin(3 * np.pi * y.grid))
            model = cl.make_model(name, random_state=seed).fit(X, y)
            surfaces = (cl.explain.sensitivity(model, X, "x", components=count) for count in ("auto", None))
            errors.append([relative_error(surface.values[0], planted) for surface in surfaces])
        mean, worst = np.mean(errors, axis=0), np.max(errors, axis=0)
        print(f"  {name:8}{mean[0]:6.1%} (worst {worst[0]:.1%}); full derivative: {mean[1]:.1%} (worst {worst[1]:.1%})")


def two_of_eight(seed, n=300):
    """Four curves, three numbers and a category. One curve acts linearly, and one number only through its square."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, 30)
    X = {f"curve {k}": cl.Curves(matern_curves(rng, n, 30, 0.2)) for k in range(4)}
    X |= {f"number {k}": rng.normal(size=n) for k in range(3)} | {"kind": rng.choice(list("abc"), n)}
    signal = np.outer(X["curve 2"].values[:, :10].mean(axis=1), np.sin(np.pi * t)) + np.outer(X["number 1"] ** 2, t)
    return X, signal + rng.normal(size=signal.shape), {"curve 2", "number 1"}


def importance(repeats):
    found, ratios = 0, []
    for seed in range(repeats):
        X, y, planted = two_of_eight(seed)
        increase = cl.explain.importance(cl.CurveRegressor(random_state=seed).fit(X, y), X, y)["increase"]
        found += set(increase.index[:2]) == planted
        ratios.append(increase.drop(list(planted)).max() / increase[list(planted)].min())
    print(
        f"Importance ranks the two inputs that matter first among eight in {found} of {repeats} draws (target: all); "
        f"the largest idle input has at most {max(ratios):.1%} of the weaker one's importance"
    )


def relation(repeats):
    errors = []
    for seed in range(repeats):
        X, y, _ = make_wu_beaulac_cao("poster", random_state=seed)
        truth, model = wu_beaulac_cao_truth("poster", random_state=seed), cl.make_model("nnbr", random_state=seed)
        model.fit(X, y)
        for k in (1, 3, 5, 7):
            table = cl.explain.relation(model, X, f"x{k + 1}", truth.curves)
            true = truth.coefficients(np.outer(table.index, np.ones(len(X))))[:, k]
            errors.append(np.sqrt(np.mean((table[k] - true) ** 2)) / np.std(true))
    print(f"nnbr reconstructs the poster's curved relations to {np.mean(errors):.1%} of their spread", end=" ")
    print(f"(worst {max(errors):.1%}; no target)")


def report(repeats):
    bike, large = load_bike(), make_rao_reimherr("quadratic", 20_000, random_state=0)[:2]
    cases = [
        ("bike, first in the process", bike, {}, 1),
        ("bike", bike, {}, repeats),
        ("bike, effort='low'", bike, {"effort": "low"}, repeats),
        ("bike, linear alone", bike, {"models": ["linear"]}, repeats),
        ("bike, kernel alone", bike, {"models": ["kernel"]}, repeats),
        ("100 simulated curves", make_rao_reimherr("cam", 100, random_state=0)[:2], {}, repeats),
        ("20,000 simulated curves", large, {}, 1),
    ]
    print("The report's time over the fit's (target: at most 50%)")
    with tempfile.TemporaryDirectory() as folder:
        for label, data, settings, count in cases:
            seconds = []
            for _ in range(count):
                start = time.perf_counter()
                model = cl.CurveRegressor(random_state=0, **settings).fit(*data)
                fitted = time.perf_counter()
                page = cl.write_report(model, *data, Path(folder, "report.html"))
                seconds.append((fitted - start, time.perf_counter() - fitted))
            fit, writing = np.min(seconds, axis=0)
            print(
                f"  {label:28}{writing:6.2f} s / {fit:5.2f} s = {writing / fit:4.0%} "
                f"({'met' if writing <= fit / 2 else 'MISSED'}); {page.stat().st_size / 1000:.0f} kB"
            )


def peer(repeats):
    print("Importance over scikit-learn's permutation_importance, on the same 200 new rows (target: at most 50%)")
    for n_points, n_inputs in ((100, 3), (48, 30)):
        X, y, _ = speed_data.simulate(800, n_points, n_inputs, 0)
        frame = pd.DataFrame(
            {name: cl.Curves(part).to_series() if part.ndim == 2 else part for name, part in X.items()}
        )
        model = cl.CurveRegressor(random_state=0).fit(frame[:600], y[:600])
        data = model, frame[600:], y[600:]
        calls = (
            partial(permutation_importance, *data, n_repeats=3),
            partial(cl.explain.importance, *data, unseen=True, repeats=3),
            partial(cl.explain.importance, *data, unseen=True),
        )
        theirs, ours, usual = (min(timeit.repeat(call, number=1, repeat=repeats)) for call in calls)
        print(
            f"  {n_inputs:3} inputs, 3 shuffles each: {ours:.2f} s / {theirs:.2f} s = {ours / theirs:.0%} "
            f"({'met' if ours <= theirs / 2 else 'MISSED'}); by default {usual:.2f} s"
        )


def main():
    parts = {part.__name__: part for part in (report, peer, sensitivity, importance, relation)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cl.OutsideRangeWarning)
    for name, part in parts.items():
        if name in options.parts:
            part(options.repeats)


if __name__ == "__main__":
    main()
