"""Where to run a simulator next: the runs that remove the most variance from the predictions everywhere else."""

from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_count, listing
from curvelearn.data.rows import subsample
from curvelearn.data.types import InputsLike, Seed
from curvelearn.explain.arguments import check_model
from curvelearn.explain.designs import Ranges, inputs_at, uniform_points
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.runs import JITTER, correlation
from curvelearn.preprocessing.encoders import Features

CANDIDATES, MAX_CANDIDATES, JUDGED = 2048, 20_000, 1024
MAX_SUGGESTED = 500


def next_runs(
    model: CurveModel,
    count: int = 1,
    *,
    ranges: Ranges | None = None,
    candidates: InputsLike | None = None,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """The inputs at which to run a noise-free simulator next, best first.

    Each run is chosen as if those before it had been made, so a batch spreads out. With several responses, the runs
    serve them all.

    Parameters
    ----------
    model : a CurveRegressor that is `noise_free_`
    count : int
    ranges : dict of (low, high), optional
        The region in which predictions matter, and runs may lie. By default, each number's training range.
    candidates : inputs, optional
        Choose among these rows instead: for constraints, whole numbers, or inputs that are curves.

    Returns
    -------
    A DataFrame of the numbers and categories. For `candidates`, its index holds their positions.
    """
    check_model(model)
    singles: list[Any] = list((model.responses_ or {"": model}).values())
    if noisy := [own.response_.support.name for own in singles if not getattr(own, "runs_", None)]:
        raise ValueError(
            f"The model does not take {listing(noisy)} to be free of noise. If a simulator made it, fit "
            "CurveRegressor(noise_free=True), or on the command line give --noise-free yes."
        )
    if candidates is None:
        points = uniform_points(CANDIDATES, len(model.encoder_.encoders), random_state)
        inputs = inputs_at(singles[0], points, ranges, None, "Pass candidates to choose from.")
    elif ranges:
        raise ValueError("Give ranges or candidates, not both: the candidates themselves mark out the region.")
    else:
        inputs = model.encoder_.match(candidates, type(model).__name__)
        check_count("The number of candidates", len(inputs), 1, MAX_CANDIDATES)
    check_count("count", count, 1, min(MAX_SUGGESTED, len(inputs)))
    posteriors, chosen = [_Posterior(own, own.encoder_.encode(inputs)) for own in singles], list[int]()
    for _ in range(count):
        gains = np.sum([posterior.gains() for posterior in posteriors], axis=0)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        for posterior in posteriors:
            posterior.observe(chosen[-1])
    columns = {name: inputs.columns[name][np.array(chosen)] for name in model.encoder_.scalars}
    return pd.DataFrame(columns, index=None if candidates is None else chosen)


class _Posterior:
    """The kriging covariance between the candidates and some of them that stand for the region."""

    def __init__(self, model: Any, features: Features) -> None:
        self.places, self.judged = model.runs_.place(features), subsample(np.arange(len(features)), JUDGED)
        self.explained = model.runs_.explained(self.places)
        self.variances = 1 - np.square(self.explained).sum(axis=0)
        self.covariances = self._with(self.judged)
        # A place counts for more where held-out errors were larger than its distance from the runs explains.
        some = features[self.judged]
        weights = np.mean(model.errors_.spreads(some, model.predictor_.predict(some)) ** 2, axis=1)
        self.weights = weights / (weights @ np.maximum(self.variances[self.judged], JITTER))

    def _with(self, rows: Array) -> Array:
        return correlation(self.places, self.places[rows]) - self.explained.T @ self.explained[:, rows]

    def gains(self) -> Array:
        """The share of the region's first variance that a run at each candidate would remove."""
        return self.covariances**2 @ self.weights / (np.maximum(self.variances, 0) + 100 * JITTER)

    def observe(self, row: int) -> None:
        factor = self._with(np.array([row]))[:, 0] / np.sqrt(max(self.variances[row], 0) + 100 * JITTER)
        self.explained = np.vstack([self.explained, factor])
        self.covariances -= np.outer(factor, factor[self.judged])
        self.variances -= factor**2
