"""Moving peaks, several responses and curves of different lengths, against the simulations' own truth.

python -m benchmarks.models.ensemble.shapes
"""

import warnings

import numpy as np
from scipy.signal import find_peaks

import curvelearn as cl
from benchmarks.targets import show

T = np.linspace(0, 1, 100)
TRAIN, TEST = 200, 500


def fitted(X, y, **settings):
    return cl.CurveRegressor(random_state=0, **settings).fit(X, y)


def rmse(predicted, actual):
    return np.sqrt(np.mean((np.asarray(predicted) - actual) ** 2))


def smooth_noise(rng, n):
    variances, modes = np.linalg.eigh(np.exp(-0.5 * ((T[:, None] - T) / 0.15) ** 2))
    return rng.normal(size=(n, len(T))) @ (modes * np.sqrt(variances.clip(0))).T


def moving_peak(rng, height_std):
    x = rng.uniform(-1, 1, (TRAIN + TEST, 1))
    centres, heights = 0.5 + 0.2 * x + rng.normal(0, 0.05, x.shape), rng.normal(1, height_std, x.shape)
    y = heights * np.exp(-0.5 * ((T - centres) / 0.04) ** 2) + rng.normal(0, 0.01, (len(x), len(T)))
    print(f"One moving peak, whose height has the standard deviation {height_std}")
    for align in (False, "auto", True):
        model = fitted(x[:TRAIN], y[:TRAIN], align=align)
        draws, predicted = np.vstack(model.sample(x[TRAIN:], 10)), model.predict(x[TRAIN:]).values
        several = np.mean([len(find_peaks(draw, prominence=0.15)[0]) > 1 for draw in draws])
        spread = draws.max(axis=1).std() / y.max(axis=1).std()
        is_default = align == "auto"
        show(f"  align={align}: share of draws with several peaks", several, 0.05 if is_default else None)
        show("    spread of their heights over the true spread", spread, *(1.25, 0.75) * is_default)
        show("    height of the predicted peak", predicted.max(axis=1).mean())
        show("    RMSE", rmse(predicted, y[TRAIN:]))


def two_responses(rng, correlation, is_rough):
    X = rng.uniform(-1, 1, (TRAIN + TEST, 2))
    first, other = (rng.normal(size=(len(X), len(T))) if is_rough else smooth_noise(rng, len(X)) for _ in range(2))
    a = X[:, :1] * np.sin(6 * T) + 0.3 * first
    b = 50 * X[:, 1:] * T + 10 * (correlation * first + np.sqrt(1 - correlation**2) * other)
    model, new = fitted(X[:TRAIN], {"a": a[:TRAIN], "b": b[:TRAIN]}), X[TRAIN:]
    deviations = [np.ravel(own - own.mean(axis=0)) for own in map(np.asarray, model.sample(new, 20).values())]
    plain, updated = (rmse(model.predict(new, given=given)["a"], a[TRAIN:]) for given in (None, {"b": b[TRAIN:]}))
    print(f"Two responses, whose {'white' if is_rough else 'smooth'} errors correlate by {correlation}")
    show("  correlation of the draws", np.corrcoef(deviations)[0, 1], correlation + 0.1, correlation - 0.1)
    show("  RMSE given the other, over that without", updated / plain, 0.55 if correlation == 0.9 else None)


def different_lengths(rng):
    lengths, values = rng.uniform(0.25, 1, (TRAIN + TEST, 1)), smooth_noise(rng, TRAIN + TEST)
    x = cl.Curves(np.where(lengths > T, values, np.nan), T)
    y = lengths * T + 0.1 * values[:, :1] + rng.normal(0, 0.02, values.shape)
    print("Input curves of different lengths, with noise of 0.02 in the response")
    show("  RMSE", rmse(fitted(x[:TRAIN], y[:TRAIN]).predict(x[TRAIN:]), y[TRAIN:]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", cl.OutsideRangeWarning)
    generator = np.random.default_rng(2024)
    for std in (0, 0.2):
        moving_peak(generator, std)
    for case in ((0.9, False), (0.9, True), (-0.5, False), (0, False)):
        two_responses(generator, *case)
    different_lengths(generator)
