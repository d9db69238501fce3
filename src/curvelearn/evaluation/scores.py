"""Errors over the observed points of a response, of predictions that were made with `at=actual`."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.observations import Observations


def errors(actual: FunctionalData, predicted: FunctionalData) -> Array:
    return Observations(actual).values - Observations(predicted).values


def rmse(actual: FunctionalData, predicted: FunctionalData) -> float:
    return float(np.sqrt(np.mean(errors(actual, predicted) ** 2)))


def r_squared(actual: FunctionalData, predicted: FunctionalData, weights: Array) -> float:
    """One minus the squared error over the squared distance from the mean of all observed values."""
    values, weights = Observations(actual).values, weights.repeat(actual.n_observed)
    if not len(values):
        raise ValueError("y has no observed value, or only bad readings, so there is nothing to score.")
    error = np.average(errors(actual, predicted) ** 2, weights=weights)
    total = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
    return float(1 - error / total) if total else float(error == 0)
