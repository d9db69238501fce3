"""Curves that only rise or only fall: how to recognise them, and the nearest such curve to any other."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.rows import CACHED_CELLS, row_blocks, subsample
from curvelearn.data.surfaces import Surfaces

DIRECTIONS = {"increasing": 1, "decreasing": -1, None: 0}
FEWEST_STEPS = 20  # that all go one way, before that is taken for a rule
ROUNDING = 1e-7  # of the curves' range


def direction_for(setting: str | None, y: Curves | Surfaces) -> int:
    """What a `monotone` setting comes to for a response: 1 to rise, -1 to fall, and 0 for neither."""
    if not isinstance(y, Curves) or y.holds_numbers:
        if setting not in ("auto", None) and not y.holds_numbers:
            raise ValueError(f"monotone={setting!r} applies to curves, and the response is Surfaces. Leave it out.")
        return 0
    if setting == "auto":
        return _common_direction(y)
    if direction := DIRECTIONS[setting]:
        rows, _, values = subsample(y, 1_000).points
        if direction * np.diff(values)[np.diff(rows) == 0].sum() < 0:
            raise ValueError(
                f"monotone is {setting!r}, but on average the curves of {y.name or 'the response'!r} go the other way. "
                "Give the other direction, or 'auto'."
            )
    return direction


def _common_direction(curves: Curves) -> int:
    """That of every curve between all its observed points, if they have one."""
    rises = falls = 0
    for block in row_blocks(len(curves), int(curves.n_observed.max(initial=1)), CACHED_CELLS):
        rows, _, values = curves[block].points
        steps = np.diff(values)[np.diff(rows) == 0]
        least = ROUNDING * np.ptp(values) if len(values) else 0
        rises, falls = rises + np.sum(steps > least), falls + np.sum(steps < -least)
        if rises and falls:
            return 0
    return 0 if curves.periodic or rises + falls < FEWEST_STEPS else int(np.sign(rises - falls))


def projected(values: Array, direction: int, rows: Array | None = None) -> Array:
    """The isotonic regression of each row of a table; or, of flat values, of each run of equal `rows`.

    It is never further than the values from any monotone curve, and it keeps two curves in their order.
    """
    from scipy.optimize import isotonic_regression

    if not direction or not values.size:
        return values
    flat = values.flatten()
    rows = np.arange(len(values)).repeat(values.shape[1]) if rows is None else rows
    wrong = np.unique(rows[1:][(direction * np.diff(flat) < 0) & (np.diff(rows) == 0)])
    for start, end in np.searchsorted(rows, [wrong, wrong + 1]).T:
        flat[start:end] = isotonic_regression(flat[start:end], increasing=direction > 0).x
    return flat.reshape(values.shape)


def through(values: Array, fixed: Array, direction: int) -> Array:
    """As `projected`, for a table that must keep the values in the mask `fixed`, as far as those are monotone."""
    if direction and fixed.any():
        rising = direction * values
        floor = np.maximum.accumulate(np.where(fixed, rising, -np.inf), axis=1)
        ceiling = np.minimum.accumulate(np.where(fixed, rising, np.inf)[:, ::-1], axis=1)[:, ::-1]
        values = np.where(fixed, values, direction * np.clip(rising, floor, ceiling))
    return projected(values, direction)
