"""The linear, additive, quadratic and index models: on the simulations that they fit exactly, and on real data.

Run: python -m benchmarks.models.penalised.structured [simulations] [real] [--repeats 10]
"""

import argparse
import time

import numpy as np

import curvelearn as cl
from benchmarks.tasks import WIDE, fit_on, held_out_rmse, load_task, peer_scores
from curvelearn.datasets import make_rao_reimherr
from curvelearn.evaluation.scores import rmse

MODELS = ("linear", "additive", "quadratic", "index")
EXACT = {"linear": "linear", "cam": "additive", "quadratic": "quadratic", "single_index": "index"}
LINEAR_PEERS, SMOOTH_PEERS = ("ridge", "pffr_linear"), ("pffr_smooth", "pffr_sff")


def scored(name, train, test, time_ordered=False):
    """The held-out RMSE, and the seconds of the fit."""
    start = time.perf_counter()
    model = fit_on(cl.make_model(name, time_ordered=time_ordered), train)
    seconds = time.perf_counter() - start
    return held_out_rmse(model, *test[:2]), seconds


def simulations(repeats):
    for scenario, name in (EXACT | {"multiple_index": "index"}).items():
        figures, seconds = [], []
        for seed in range(repeats):
            train, test = make_rao_reimherr(scenario, random_state=seed).split(600)
            error, took = scored(name, (*train[:2], None), test)
            seconds.append(took)
            if scenario in EXACT:
                figures.append(error / rmse(test.y, test.signal) - 1)
            else:
                figures.append((error**2 - 1) / (scored("linear", (*train[:2], None), test)[0] ** 2 - 1))
        what, target = ("above the noise floor", 0.02) if scenario in EXACT else ("of linear's excess error", 0.2)
        print(
            f"{name:10}on {scenario:15}{np.mean(figures):7.2%} {what}, worst draw {max(figures):.2%} "
            f"(target {target:.0%}: {'met' if np.mean(figures) <= target else 'MISSED'}); {np.median(seconds):.2f} s"
        )


def real():
    peers = peer_scores()
    print(
        f"{'RMSE (seconds)':14}",
        *(f"{name:>17}" for name in MODELS),
        *(f"{p:>11}" for p in LINEAR_PEERS + SMOOTH_PEERS),
    )
    for task in filter(None, map(load_task, [*WIDE, "pbcseq"])):
        results = [np.mean([scored(name, *split, task.time_ordered) for split in task.splits()], 0) for name in MODELS]
        recorded = [None if peers is None else peers.get((task.name, peer)) for peer in LINEAR_PEERS + SMOOTH_PEERS]
        print(
            f"{task.name:14}",
            *(f"{error:10.5g} ({seconds:4.2f})" for error, seconds in results),
            *(f"{'':11}" if score is None else f"{score:11.5g}" for score in recorded),
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulations", "real"], help="simulations, real, or both")
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    if "simulations" in options.parts:
        simulations(options.repeats)
    if "real" in options.parts:
        real()


if __name__ == "__main__":
    main()
