"""Sobol indices: each input's share of the variance of the prediction, at each point of the response."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_count, warn
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.types import InputsLike, Seed
from curvelearn.explain.arguments import explanation
from curvelearn.explain.designs import Ranges, inputs_at, uniform_points
from curvelearn.explain.probing import Probe, encoded
from curvelearn.models.base import CurveModel

CONSTANT_BELOW = 1e-8  # of the largest variance
CLEARLY_CORRELATED = 0.3  # beyond what chance gives


class SobolIndices(NamedTuple):
    """Sobol indices. The curves have the inputs as ids, and are NaN where the prediction does not vary.

    Attributes
    ----------
    first : the share of the variance that each input explains alone
    total : the share that involves it, alone or with others
    variance : the variance that is shared out, as one curve
    overall : a DataFrame of `first` and `total` for the whole curve, in which each point counts by its variance
    """

    first: FunctionalData
    total: FunctionalData
    variance: FunctionalData
    overall: pd.DataFrame


@explanation
def sobol(
    model: CurveModel,
    X: InputsLike | None = None,
    *,
    ranges: Ranges | None = None,
    n_samples: int = 2048,
    random_state: Seed = 0,
) -> Any:
    """The `SobolIndices` of the model's prediction, for inputs that vary independently.

    Parameters
    ----------
    model : a fitted model
    X : inputs, optional
        Each input takes its values in X, so curves can be inputs too. Without X, a number is uniform over the
        training range of a CurveRegressor, and a category's levels are equally likely.
    ranges : dict of (low, high), optional
        These numbers are uniform over these ranges.
    n_samples : int
        Rounded up to a power of two. The model predicts this many rows for each input, and twice more.
    """
    names, sample = list(model.encoder_.encoders), None if X is None else model._inputs(X)
    if sample is not None:
        check_count("The number of rows of X", len(sample), 2)
        _warn_of_correlation(sample, ranges or {})
    points = uniform_points(check_count("n_samples", n_samples, 16, 2**20), 2 * len(names), random_state)
    base, other = (
        model._encode_and_flag(inputs_at(model, half, ranges, sample, "Pass X, whose values it then takes."))[1]
        for half in np.hsplit(points, 2)
    )
    at_base, at_other = model._predict(base), model._predict(other)
    variance = (at_base.var(axis=0) + at_other.var(axis=0)) / 2
    at_other -= at_other.mean(axis=0)

    def sums(predicted: Array, rows: Array) -> Array:
        """Saltelli's estimator of the first-order variance, and Jansen's of the total."""
        changes = predicted - at_base[rows]
        return np.stack([(changes * at_other[rows]).sum(axis=1), (changes**2).sum(axis=1) / 2])

    probe = Probe(model, base, names, lambda k, rows: encoded(model, other, names[k])[rows])
    parts = np.zeros((2, len(names), len(variance)))
    for batch, own in probe.run([(model._predict, np.arange(len(points)))], sums):
        parts[:, batch.variants] += own / len(points)
    parts[1] = np.minimum(parts[1], variance)  # sampling error can break 0 <= first <= total <= 1
    parts[0] = np.clip(parts[0], 0, parts[1])
    grid, ids = model.response_.support, np.array(names, dtype=object)
    first, total = parts / np.where(variance > CONSTANT_BELOW * variance.max(), variance, np.nan)
    shares = (parts @ grid.weights).T / (variance @ grid.weights or np.nan)
    overall = pd.DataFrame(shares, pd.Index(names, name="input"), ["first", "total"])
    return SobolIndices(grid.wrap(first, ids), grid.wrap(total, ids), grid.wrap(variance[None]), overall)


def _warn_of_correlation(sample: Inputs, ranges: Ranges) -> None:
    numbers = {
        name: column
        for name, column in sample.columns.items()
        if isinstance(column, np.ndarray) and column.dtype != object and name not in ranges
    }
    strengths = np.triu(np.nan_to_num(pd.DataFrame(numbers).corr().abs().to_numpy()), 1)
    if strengths.max(initial=0) > CLEARLY_CORRELATED + 3 / np.sqrt(len(sample)):
        first, second = (list(numbers)[k] for k in np.unravel_index(strengths.argmax(), strengths.shape))
        warn(
            f"{first!r} and {second!r} correlate by {strengths.max():.2f} in X, but Sobol indices vary them "
            "independently, into combinations that the model has not seen. explain.importance may serve better."
        )
