"""The accuracy of `ffdnn` and `ffbnn` with default settings, and of each way of stopping.

python -m benchmarks.models.neural.networks [--stopping]
"""

import argparse

import numpy as np

import curvelearn as cl
from benchmarks.models.neural.reproduce_published import RAO_METHODS, TABLES
from benchmarks.targets import show
from benchmarks.tasks import fit_on, held_out_rmse, load_task
from curvelearn.evaluation.scores import rmse
from curvelearn.models.neural.model import STOPPING

NETWORKS = ("ffdnn", "ffbnn")


def simulation_errors(scenario, names, seeds, **settings):
    """Mean test RMSE of each model, and of the true signal."""
    draws = [cl.datasets.make_rao_reimherr(scenario, random_state=seed).split(600) for seed in seeds]
    errors = {"signal": np.mean([rmse(test.y, test.signal) for _, test in draws])}
    for name in names:
        model = cl.make_model(name, random_state=0, **(settings if name in NETWORKS else {}))
        errors[name] = np.mean([held_out_rmse(model.fit(a.X, a.y), b.X, b.y) for a, b in draws])
    return errors


def share(error, linear):
    return (error**2 - 1) / (linear**2 - 1)


def defaults():
    for scenario in cl.datasets.SCENARIOS:
        errors = simulation_errors(scenario, ("linear", *NETWORKS), range(10))
        paper = dict(zip(RAO_METHODS, TABLES["2"].published[scenario], strict=True))
        for name in NETWORKS:
            if scenario == "linear":
                show(f"{name} on linear: RMSE over the noise floor", errors[name] / errors["signal"], most=1.01)
            else:
                ours, theirs = share(errors[name], errors["linear"]), share(paper[name.upper()], paper["FFLM"])
                show(f"{name} on {scenario}: share of the linear model's excess", ours, most=theirs)
    for task, target in ((load_task("adelaide"), 110), (load_task("bike"), 35)):
        for name in NETWORKS:
            model = cl.make_model(name, random_state=0)
            errors = [held_out_rmse(fit_on(model, train), *test[:2]) for train, test in task.splits()]
            show(f"{name} on {task.name}: RMSE", np.mean(errors), most=target)


def stopping():
    """On draws that no reported figure uses."""
    for kind in STOPPING:
        errors = [simulation_errors(s, NETWORKS, range(100, 103), stopping=kind) for s in cl.datasets.SCENARIOS]
        excess = [np.log(row[name] ** 2 - row["signal"] ** 2) for row in errors for name in NETWORKS]
        show(f"stopping={kind}: geometric mean of the excess squared error", np.exp(np.mean(excess)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stopping", action="store_true", help="compare the ways of stopping instead")
    (stopping if parser.parse_args().stopping else defaults)()
