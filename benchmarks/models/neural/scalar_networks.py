"""The coefficient networks and the neural baselines, at their defaults, beside their targets."""

import argparse

import numpy as np

import curvelearn as cl
from benchmarks import peers
from benchmarks.models.neural.reproduce_published import TABLES
from benchmarks.tasks import held_out_rmse, load_task, peer_scores
from curvelearn.datasets import SCENARIOS, make_moving_peak, make_rao_reimherr, make_wu_beaulac_cao

NETWORKS = ("nnbb", "nnss", "nnbr", "nnsr")


def show(what, value, target, source):
    print(f"{what:<54}{value:>9.4f}   at most {target:>8.4f}  {'met' if value <= target else 'MISSED':<7} {source}")


def mse(name, train, test):
    model = cl.make_model(name, random_state=0).fit(*train[:2])
    return held_out_rmse(model, *test[:2]) ** 2


def peer_mse(peer, train, test):
    return peers.error(peer(train.X, train.y, test.X), test.y) ** 2


def designs(draws):
    """Each draw is another problem, so the worst is shown. 1,000 test curves keep the noise's MSE near 4."""
    for design in (1, 2, 3, 4):
        samples = [make_wu_beaulac_cao(design, 2800, random_state=draw).split(1800) for draw in range(draws)]
        linear = np.array([mse("linear", *pair) for pair in samples])
        for name in ("nnbr", "nnsr"):
            errors = np.array([mse(name, *pair) for pair in samples])
            if design == 2:
                show(f"{name}, design 2, worst share of linear's MSE", max(errors / linear), 0.01, "")
            else:
                show(f"{name}, design {design}, worst MSE", max(errors), 4.4, f"noise + 10%; linear {max(linear):.2f}")


def fertility(draws):
    if (task := load_task("fertility")) is None:
        return
    splits, recorded = task.splits(), peer_scores()
    if recorded is None:
        ridge = np.mean([peers.error(peers.ridge(*old[:2], new[0]), new[1]) for old, new in splits])
    else:
        ridge = recorded["fertility", "ridge"]
    for name in NETWORKS:
        show(
            f"{name}, fertility, RMSE",
            np.mean([mse(name, *pair) ** 0.5 for pair in splits]),
            1.05 * ridge,
            "ridge + 5%",
        )


def peak(draws):
    samples = [make_moving_peak(1000, random_state=draw).split(500) for draw in range(draws)]
    mlp = np.mean([peer_mse(peers.mlp, *pair) ** 0.5 for pair in samples])
    for name in NETWORKS:
        show(
            f"{name}, moving peak, RMSE", np.mean([mse(name, *pair) ** 0.5 for pair in samples]), mlp, "mlp; noise 0.1"
        )


def baselines(draws):
    """Heavy tails make a draw easy or hard, so errors are set against the linear model's on the same draws."""
    for scenario in SCENARIOS:
        paper = dict(zip(TABLES["2"].methods, TABLES["2"].published[scenario], strict=True))
        samples = [make_rao_reimherr(scenario, random_state=draw).split(600) for draw in range(draws)]
        floors = np.array([peers.error(test.signal.values, test.y) ** 2 for _, test in samples])
        linear = np.array([mse("linear", *pair) for pair in samples])
        for name in ("nn", "fnn"):
            errors, theirs = np.array([mse(name, *pair) for pair in samples]), paper[name.upper()]
            source = f"RMSE {np.sqrt(errors).mean():.3f}, paper {theirs}"
            if scenario == "linear":  # the linear model has no excess to share
                show(f"{name}, linear, RMSE over the noise's", np.sqrt(errors / floors).mean(), theirs, source)
            else:
                share = (errors - floors).sum() / (linear - floors).sum()
                target = (theirs**2 - 1) / (paper["FFLM"] ** 2 - 1)
                show(f"{name}, {scenario}, share of linear's excess", share, target, source)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (designs, fertility, peak, baselines)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, default=3, help="of each simulation")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.draws)
