"""The blend over tuned kernel ridge, on noise-free simulators with shocks and sharp fronts.

python -m benchmarks.models.ensemble.fronts [--seed 0]
"""

import argparse
import warnings

import numpy as np

import curvelearn as cl
from benchmarks import peers
from benchmarks.targets import show

TIMES, N_TEST = np.linspace(0, 1, 100), 300


def step(a, b, c):
    """A shock whose place and height vary."""
    return (1 + b) * (0.2 + 0.6 * a * (1 - 0.3 * c) > TIMES)


def flame(a, b, c):
    """A front that is sharp in only a few runs."""
    return (1 + 0.5 * c) * np.tanh((TIMES - 0.3 - 0.4 * a) / (0.005 + 0.3 * b**2))


def shock_tube(a, b, c):
    """A fan, a contact and a shock."""
    speed = 0.15 + 0.25 * np.sqrt(a + 0.2 * b)
    fan = np.clip((0.5 - TIMES) / (0.1 + 0.3 * b), 0, 1)
    return (0.5 + a) * fan + (0.3 + 0.4 * c) * (0.5 + 0.5 * speed > TIMES) + 0.3 * (0.5 + speed > TIMES)


def runaway(a, b, c):
    """Ignition, which only the hottest runs reach."""
    delay = 0.15 * np.exp(4 * (1 - a) * (1 - 0.5 * b))
    return a * TIMES + (2 + c) / (1 + np.exp(np.clip((delay - TIMES) / 0.02, -50, 50)))


def draw(problem, n, seed):
    if problem is None:
        return cl.datasets.make_burgers(n + N_TEST, random_state=seed)[:2]
    inputs = np.random.default_rng(seed).random((3, n + N_TEST))
    return dict(zip("abc", inputs, strict=True)), cl.Curves(problem(*inputs[..., None]), TIMES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore")
    for problem in (step, flame, shock_tube, runaway, None):
        for n in (50, 300):
            X, y = draw(problem, n, seed)
            X = X if isinstance(X, dict) else {"x": X}
            train, new = ({name: column[rows] for name, column in X.items()} for rows in (slice(n), slice(n, None)))
            ours = cl.CurveRegressor(random_state=0).fit(train, y[:n]).predict(new).values
            ratio = peers.error(ours, y.values[n:]) / peers.error(peers.kernel_ridge(train, y[:n], new), y.values[n:])
            show(f"{problem.__name__ if problem else 'Burgers'}, {n} runs", ratio, most=1)
