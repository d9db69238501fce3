"""The ways in which a sample of curves varies."""

from typing import Any, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import FunctionalData, as_response
from curvelearn.functional.fpca import FPCA

DEVIATIONS = (-2.0, -1.0, 0.0, 1.0, 2.0)


class Mode(NamedTuple):
    """A mode of variation: the `curves`, with standard deviations as ids, and its `share` of the variance."""

    curves: FunctionalData
    component: int
    share: float


def mode(sample: Any, component: int = 0) -> Mode:
    """The mean of Curves, Surfaces or a fitted FPCA, moved by -2 to 2 standard deviations along one component."""
    fpca = sample if isinstance(sample, FPCA) else FPCA.fit(as_response(sample, "sample"))
    moves = np.outer(DEVIATIONS, deviation_along(fpca, component))
    curves = fpca.support.wrap(fpca.mean + moves, np.array(DEVIATIONS))
    return Mode(curves, component, float(fpca.variances[component] / fpca.variances.sum()))


def deviation_along(fpca: FPCA, component: int) -> Array:
    """One standard deviation along a component."""
    if not len(fpca.variances):
        raise ValueError(f"{fpca.support.name!r} is the same in every row, so it has no components.")
    check_count("component", component, 0, len(fpca.variances) - 1)
    return np.sqrt(fpca.variances[component]) * fpca.components[component]
