"""Noise-free simulators: bands, Sobol indices against closed forms, and suggested runs against other designs.

python -m benchmarks.models.ensemble.simulators
"""

import warnings

import numpy as np
from scipy.stats import qmc

import curvelearn as cl
from benchmarks.targets import show

T = np.linspace(0, 1, 60)
UNIT_CUBE = {f"x{number}": (0, 1) for number in range(4)}
SEEDS = (11, 12, 13)
SINE, POWER = 7 * (1 - T / 2), 0.1 * T  # the coefficients of Ishigami's function, which change along the curve
WEIGHTS = np.array([1 + 8 * T, 9 - 8 * T, 3 + 0 * T, 99 + 0 * T])  # of Sobol's g function


def weibull(U):
    a, b, c, d = U.T[:, :, None]
    return 1 - np.exp(-((T / (0.2 + 0.4 * b + 0.1 * c * d)) ** (1.5 + 5 * a)))


def oscillator(U):
    a, b, c, d = U.T[:, :, None]
    return (1 + c) * np.exp(-(0.5 + 3 * a) * T) * np.cos((5 + 10 * b) * T + d)


def ishigami(U):
    a, b, c, _ = np.pi * (2 * U.T[:, :, None] - 1)
    return np.sin(a) * (1 + POWER * c**4) + SINE * np.sin(b) ** 2


def ishigami_indices():
    alone = np.array([(1 + POWER * np.pi**4 / 5) ** 2 / 2, SINE**2 / 8, 0 * T, 0 * T])
    together = 8 * POWER**2 * np.pi**8 / 225
    variance = alone.sum(axis=0) + together
    return alone / variance, (alone + np.outer([1, 0, 1, 0], together)) / variance


def g_function(U):
    return np.prod((np.abs(4 * U[:, :, None] - 2) + WEIGHTS) / (1 + WEIGHTS), axis=1)


def g_indices():
    alone = 1 / (3 * (1 + WEIGHTS) ** 2)
    product = np.prod(1 + alone, axis=0)
    return alone / (product - 1), alone * product / (1 + alone) / (product - 1)


def design(n, seed):
    return qmc.LatinHypercube(4, seed=seed).random(n)


def fitted(simulator, U, **settings):
    return cl.CurveRegressor(random_state=0, **settings).fit(U, cl.Curves(simulator(U), T))


def bands(simulator, n, new):
    ratios, shares, actual = [], [], simulator(new)
    for seed in SEEDS:
        model = fitted(simulator, U := design(n, seed))
        known, band = (np.array(model.predict_band(rows)) for rows in (U, new))
        ratios.append(np.diff(known, axis=0).mean() / np.diff(band, axis=0).mean())
        shares.append(np.mean((band[0] <= actual) & (actual <= band[1])))
    show(f"{simulator.__name__}, {n} runs: width at the runs over that at new ones, worst", max(ratios), 0.5)
    show("  share of new points in the 90% band", np.mean(shares), 0.97, 0.85)


def sobol(simulator, truth):
    found = [cl.explain.sobol(fitted(simulator, design(200, seed)), ranges=UNIT_CUBE) for seed in SEEDS]
    errors = np.abs([np.array(indices[:2]) - truth for indices in found]).max(axis=(1, 2, 3))
    show(f"{simulator.__name__}, 200 runs: largest error of any index at any time, worst", errors.max(), 0.05)


def next_runs(simulator, new):
    def error(*parts):
        return np.std(fitted(simulator, np.vstack(parts), effort="low").predict(new) - simulator(new))

    ratios = []
    for seed in SEEDS:
        model = fitted(simulator, U := design(40, seed), effort="low", noise_free=True)
        suggested = cl.explain.next_runs(model, 20, ranges=UNIT_CUBE).to_numpy()
        ratios.append(error(U, suggested) / error(U, design(20, 100 + seed)))
    show(f"{simulator.__name__}, 40 + 20 runs: RMSE of suggested over Latin hypercube", np.exp(np.log(ratios).mean()))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cl.OutsideRangeWarning)
    points = np.random.default_rng(0).uniform(size=(1000, 4))
    for function in (weibull, oscillator):
        for count in (30, 100):
            bands(function, count, points)
    sobol(ishigami, ishigami_indices())
    sobol(g_function, g_indices())
    for function in (weibull, oscillator, ishigami, g_function):
        next_runs(function, points)
