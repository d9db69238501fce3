"""Whole paths that have a forecast's quantiles at each step, and hang together as its recent errors did."""

import numpy as np
from scipy import fft
from scipy.special import ndtr, ndtri

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.forecasting import gaps
from curvelearn.forecasting.engine import Engine
from curvelearn.forecasting.examples import CONTEXT
from curvelearn.forecasting.quantile_network import LEVELS
from curvelearn.forecasting.spread import band_width

MOST_POINTS = 40_000  # of the earlier forecasts that the correlation is learnt from


def sample_paths(engine: Engine, count: int, rng: np.random.Generator) -> Array:
    """(sites, steps, count), through a stationary Gaussian copula. Sites are drawn independently."""
    quantiles, roots = engine.issue(), np.sqrt(_spectrum(engine))
    length, paths = 2 * (len(roots) - 1), np.empty((*quantiles.shape[:2], count))
    for row, own in enumerate(quantiles):
        scores = fft.irfft(roots * fft.rfft(rng.standard_normal((count, length))), length)[:, : len(own)]
        paths[row] = engine.at_levels(own, ndtr(scores.T))
    return paths


def _spectrum(engine: Engine) -> Array:
    """Of the normal scores of recent errors. Steps count by the width of their band, as they do in a total."""
    memory, clean = engine.memory, engine.memory.clean
    steps = engine.horizon * clean.points
    rows, back = np.nonzero(clean.window(memory.period - CONTEXT, memory.period).observed[:, ::-1])
    chosen = subsample(np.arange(len(rows)), max(MOST_POINTS // steps, 8))
    if not len(chosen):
        return np.ones(steps + 1)
    requests = engine.requests_at(rows[chosen], memory.period - 1 - back[chosen])
    quantiles = engine.quantiles(requests).reshape(len(chosen), steps, -1)[:, memory.cut :]
    actual = clean.looking_back(requests.rows, requests.periods, 1)[:, 0, :, 0].reshape(len(chosen), -1)[
        :, memory.cut :
    ]
    widths = gaps.filled(band_width(quantiles)) * ~np.isnan(actual)
    weights = gaps.filled(gaps.ratio(widths, widths.max(axis=1, keepdims=True)))
    scores = np.where(weights > 0, normal_scores(actual, quantiles), 0)
    products, counts = (
        fft.irfft((np.abs(fft.rfft(part, 2 * steps)) ** 2).sum(0)) for part in (weights * scores, weights)
    )
    # The floor lets the longest lags, which few pairs span, fade to zero.
    spectrum = np.maximum(fft.rfft(products / (counts + 0.01 * counts[0] + 1e-12)).real, 1e-12)
    return spectrum / fft.irfft(spectrum)[0]


def normal_scores(actual: Array, quantiles: Array) -> Array:
    """Where each value lies among its quantiles at `LEVELS`, as a standard normal one; the outermost are the limits."""
    passed = gaps.filled(gaps.ratio(actual[..., None] - quantiles[..., :-1], np.diff(quantiles))).clip(0, 1)
    return ndtri(LEVELS[0]) + passed @ np.diff(ndtri(LEVELS))
