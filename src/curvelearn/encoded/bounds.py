"""The interval that a response keeps to, and so its predictions, bands and draws."""

from typing import Any

import numpy as np

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Functions

UNBOUNDED = (-np.inf, np.inf)


def response_bounds(setting: Any, y: Functions) -> tuple[float, float]:
    """The interval for a `response_range`. "auto" is [0, 1] or zero and above, if the response stays there."""
    if setting is None:
        return UNBOUNDED
    values = y.points.values if isinstance(y, Curves) and y.irregular else y.values
    lowest = np.fmin.reduce(values, axis=None, initial=np.inf)
    highest = np.fmax.reduce(values, axis=None, initial=-np.inf)
    if isinstance(setting, str) and setting == "auto":
        return UNBOUNDED if lowest < 0 else (0.0, 1.0 if highest <= 1 else np.inf)
    try:
        low, high = (default if end is None else float(end) for end, default in zip(setting, UNBOUNDED, strict=True))
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise ValueError(f"response_range must be 'auto', None or (low, high) with low < high, not {setting!r}.")
    if lowest > high or highest < low:
        raise ValueError(
            f"The response runs from {lowest:g} to {highest:g}, wholly outside response_range={setting!r}. "
            "Give the range in the response's own units."
        )
    return low, high
