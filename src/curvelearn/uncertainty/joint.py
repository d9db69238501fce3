"""Several responses together. Their errors in one training row belong together, and that is all that joins them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from curvelearn.uncertainty.picks import Picks
from curvelearn.uncertainty.predictive import PredictiveDistribution


def linked(distributions: Mapping[Any, PredictiveDistribution]) -> dict[Any, PredictiveDistribution]:
    """The distributions, each of which also learns from what is given of the others."""
    # A model from a file of an earlier format does not know which row each error came from.
    paired = all(own.errors[0][0].residuals.rows is not None for own in distributions.values())
    given = [own for own in distributions.values() if own.given is not None and paired]
    return {
        name: replace(own, others=tuple(other for other in given if other is not own))
        for name, own in distributions.items()
    }


def draws(distributions: Mapping[Any, PredictiveDistribution], count: int, rng: np.random.Generator) -> dict[Any, Any]:
    """For each response, `count` draws. The k-th of one goes with the k-th of the others."""
    pools = [errors.residuals.pool for own in distributions.values() for errors, _ in own.errors]
    picks = Picks.among(pools, count, len(next(iter(distributions.values())).predicted), rng)
    return {name: own.draws(picks, rng) for name, own in distributions.items()}
