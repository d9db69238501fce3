"""Means, quantiles and smoothers of arrays with gaps. Each gives NaN, and no warning, where it has no value."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import uniform_filter1d

from curvelearn._typing import Array


def filled(values: Array, otherwise: Array | float = 0.0) -> Array:
    return np.where(np.isnan(values), otherwise, values)


def ratio(totals: Array, counts: Array) -> Array:
    return totals / np.where(counts > 0, counts, np.nan)


def mean(values: Array, axis: int | tuple[int, ...]) -> Array:
    seen = ~np.isnan(values)
    return ratio(np.where(seen, values, 0).sum(axis), seen.sum(axis, values.dtype))


def weighted_means(weights: Array, values: Array) -> Array:
    """(n, k, ...) the means of `values` (n, length, ...) under k sets of `weights` (n, k, length) or (k, length)."""
    flat, weights = values.reshape(*values.shape[:2], -1), weights.astype(values.dtype)
    seen = ~np.isnan(flat)
    means = ratio(weights @ np.where(seen, flat, 0), weights @ seen.astype(values.dtype))
    return means.reshape(*means.shape[:2], *values.shape[2:])


def quantiles(values: Array, levels: Sequence[float]) -> list[Array]:
    """Along axis 1, by the nearest rank. NumPy's own takes the columns one by one."""
    ordered, last = np.sort(values, axis=1), np.maximum((~np.isnan(values)).sum(axis=1, keepdims=True) - 1, 0)
    return [np.take_along_axis(ordered, (level * last + 0.5).astype(int), axis=1)[:, 0] for level in levels]


def interpolated(values: Array, axis: int) -> Array:
    """Gaps filled linearly along an axis, and at its ends with the nearest value."""
    lines = np.moveaxis(values.copy(), axis, -1)
    gaps, size = np.isnan(lines), values.shape[axis]
    partly = gaps.any(axis=-1) & ~gaps.all(axis=-1)
    part, gaps, index = lines[partly], gaps[partly], np.arange(size)
    before = np.maximum.accumulate(np.where(gaps, -1, index), axis=1)
    after = np.minimum.accumulate(np.where(gaps, size, index)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before), np.where(after == size, before, after)
    left, right = np.take_along_axis(part, before, 1), np.take_along_axis(part, after, 1)
    lines[partly] = left + (right - left) * (index - before) / np.maximum(after - before, 1)
    return np.moveaxis(lines, -1, axis)


def smoothed(values: Array, share: float) -> Array:
    """A moving mean along axis 1, over about a share of its length. It takes no gaps."""
    return uniform_filter1d(values, int(share * values.shape[1]) // 2 * 2 + 1, axis=1, mode="nearest")


def trailing(values: Array, half_life: float) -> Array:
    """An exponentially weighted mean of each point and those before it, for (n, periods, points, k), latest first."""
    from scipy.signal import lfilter

    line = values[:, ::-1].reshape(len(values), -1, values.shape[3])
    seen, decay = ~np.isnan(line), np.array([1, -(0.5 ** (1 / half_life))], values.dtype)
    totals, counts = (lfilter(decay[:1], decay, part, axis=1) for part in (filled(line), seen.astype(values.dtype)))
    return np.where(seen, ratio(totals, counts), np.nan).reshape(values.shape)[:, ::-1]


def recency(length: int, half_life: float) -> Array:
    """Weights for periods, latest first."""
    return (0.5 ** (np.arange(length) / half_life)).astype(np.float32)
