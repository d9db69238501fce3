"""CurveRegressor with default settings: accuracy, bands and updates on the real tasks, and on simulations.

python -m benchmarks.models.ensemble.blend [real] [simulations] [sparse] [--tasks NAME ...]
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

import curvelearn as cl
from benchmarks import peers
from benchmarks.targets import show
from benchmarks.tasks import WIDE, fit_on, held_out_rmse, load_task, peer_scores
from curvelearn.evaluation.scores import rmse

LEVEL = 0.9
SCORED_BANDS, UPDATED = ("adelaide", "bike_all"), ("adelaide", "bike", "bike_all")


def interval_score(lower, upper, actual):
    misses = np.maximum(lower - actual, 0) + np.maximum(actual - upper, 0)
    return np.nanmean(upper - lower + 2 / (1 - LEVEL) * misses)


def one_split(task, train, test):
    model = fit_on(cl.CurveRegressor(time_ordered=task.time_ordered, random_state=0), train)
    (X, y, _), (X_new, y_new, _) = train, test
    actual, predicted, seen = y_new.values, model.predict(X_new).values, ~np.isnan(y_new.values)
    (lower, upper), (floor, ceiling) = (
        map(np.asarray, model.predict_band(X_new, LEVEL, whole)) for whole in (False, True)
    )
    held_out = model.out_of_fold_
    offsets = np.nanquantile(
        y.values[held_out.rows] - held_out.predicted.values, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0
    )
    result = {
        "rmse": peers.error(predicted, actual),
        "points": ((lower <= actual) & (actual <= upper)).sum() / seen.sum(),
        "curves": (((floor <= actual) & (actual <= ceiling)) | ~seen).all(axis=1).mean(),
        "interval": interval_score(lower, upper, actual),
        "plain interval": interval_score(predicted + offsets[0], predicted + offsets[1], actual),
    }
    if task.name in UPDATED:
        half = len(y.grid) // 2
        morning, morning_new = (cl.Curves(part.values[:, :half], y.grid[:half]) for part in (y, y_new))
        retrained = peers.kernel_ridge(
            X | {"morning": morning}, cl.Curves(y.values[:, half:]), X_new | {"morning": morning_new}
        )
        result["updated"] = peers.error(model.predict(X_new, given=morning_new).values[:, half:], actual[:, half:])
        result["retrained"] = peers.error(retrained, actual[:, half:])
    return result


def real(names):
    recorded, ratios = peer_scores(), []
    for task in filter(None, map(load_task, names)):
        name, small = task.name, len(task.y) < 100
        means = pd.DataFrame([one_split(task, *split) for split in task.splits()]).mean()
        show(f"{name}: RMSE", means["rmse"])
        if recorded is not None:
            ratios.append(means["rmse"] / recorded[name].min())
            show(f"  over the best peer's ({recorded[name].idxmin()})", ratios[-1], most=1.05 if small else 1.03)
        show("  points in the 90% band", means["points"], None if small else 0.93, 0.87)
        show("  curves in the 90% whole-curve band", means["curves"], None if small else 0.96, 0.86)
        ratio = means["interval"] / means["plain interval"]
        show("  interval score over per-time held-out residual quantiles", ratio, 0.9 if name in SCORED_BANDS else None)
        if name in UPDATED:
            show(
                f"  second half given the first ({means['updated']:.4g}), over retrained kernel ridge",
                means["updated"] / means["retrained"],
                most=1,
            )
    if ratios:
        show(f"Geometric mean over {len(ratios)} tasks", np.exp(np.mean(np.log(ratios))), most=0.97)


def simulations():
    makers = {name: partial(cl.datasets.make_rao_reimherr, name) for name in cl.datasets.SCENARIOS}
    for name in ("lagged", "threshold", "moving_peak", "irrelevant"):
        makers[name] = getattr(cl.datasets, f"make_{name}")
    recorded = peer_scores()
    for name, make in makers.items():
        rows = []
        for seed in range(3):
            train, test = make(1100, random_state=seed).split(600)
            rivals = ("kernel_ridge", "mlp", *(() if name in cl.datasets.SCENARIOS else ("lightgbm",)))
            row = {peer: peers.error(getattr(peers, peer)(train.X, train.y, test.X), test.y) for peer in rivals}
            ours = held_out_rmse(cl.CurveRegressor(random_state=0).fit(train.X, train.y), test.X, test.y)
            rows.append(row | {"ours": ours, "noise": rmse(test.y, test.signal)})
        means = pd.DataFrame(rows).mean()
        excess = means**2 - means["noise"] ** 2
        best = excess[list(rivals)].idxmin()
        at_floor = means["ours"] <= 1.002 * means["noise"]
        show(f"{name}: RMSE over the noise floor", means["ours"] / means["noise"])
        show(
            f"  excess squared error over {best}'s on the same draws",
            excess["ours"] / excess[best],
            None if at_floor else 0.5,
        )
        if recorded is not None and name in recorded:
            theirs = recorded[name].drop("true_signal")
            ratio = excess["ours"] / (theirs.min() ** 2 - recorded[name]["true_signal"] ** 2)
            show(f"  and over {theirs.idxmin()}'s, recorded on other draws", ratio, None if at_floor else 0.5)
    for n in (150, 600, 2400):
        draws = [cl.datasets.make_burgers(n + 500, random_state=seed).split(n) for seed in range(2)]
        ours = np.mean([held_out_rmse(cl.CurveRegressor(random_state=0).fit(a.X, a.y), b.X, b.y) for a, b in draws])
        theirs = np.mean([peers.error(peers.kernel_ridge(a.X, a.y, b.X), b.y) for a, b in draws])
        show(f"Burgers' equation, {n} curves: RMSE ({ours:.3g}) over kernel ridge's", ours / theirs, most=1)


def sparse():
    if task := load_task("pbcseq"):
        errors = [
            held_out_rmse(fit_on(cl.CurveRegressor(random_state=0), train), *test[:2]) for train, test in task.splits()
        ]
        show("pbcseq: RMSE", np.mean(errors), most=peer_scores()["pbcseq"].min())
    errors, rng = [], np.random.default_rng(0)
    for seed in range(3):
        train, test = cl.datasets.make_rao_reimherr("cam", random_state=seed).split(600)
        X, y, X_new = (
            cl.Curves(np.where(rng.random(c.shape) < 0.9, np.nan, c.values)) for c in (train.X, train.y, test.X)
        )
        errors.append(held_out_rmse(cl.CurveRegressor(random_state=0).fit(X, y), X_new, test.y))
    show("cam with 90% of input points and training response points removed", np.mean(errors), most=1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["real", "simulations", "sparse"])
    parser.add_argument("--tasks", nargs="+", default=WIDE)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cl.OutsideRangeWarning)
    parts = {"real": partial(real, arguments.tasks), "simulations": simulations, "sparse": sparse}
    for part in arguments.parts:
        parts[part]()
