"""What the blend's folds say about its accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.blending.stacking import Stack
from curvelearn.storage import storable


@storable
@dataclass(frozen=True)
class Validation:
    """Root mean squared errors on held-out curves, in the response's units. Copies of a curve are not tested."""

    rmse: float
    mean_curve_rmse: float
    n_curves: int
    scheme: str
    n_copies: int = 0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out predictions themselves. They stay in memory after a fit, and are never saved.

    rows : the position of each tested row in the data that were fitted
    weights : its sample weight, with those of its copies
    fold_of : the fold that tested it
    predicted, spreads : (rows, m) on the working grid in the response's units, made without that fold
    predictors : for each fold, the blend that never saw it
    """

    rows: Array
    weights: Array
    fold_of: Array
    predicted: Array
    spreads: Array
    predictors: list[Any]


def validation_of(stack: Stack, predicted: Array) -> Validation:
    data = stack.data
    shares = np.stack([np.bincount(train, data.weights[train], len(data)) for train, _ in stack.folds])
    means = (shares / shares.sum(axis=1, keepdims=True)).astype(data.filled.dtype) @ data.filled
    rmse, mean_curve_rmse = (data.rmse(part, stack.tested) for part in (predicted, means[stack.fold_of]))
    count = len(stack.folds)
    scheme = f"{count}-fold cross-validation" if count > 1 else "one held-out set"
    if data.time_ordered:
        scheme = f"{count} block{'s' * (count > 1)} forward in time"
    if data.source.grouping:
        scheme += f", {data.source.grouping}"
    return Validation(rmse, mean_curve_rmse, len(stack.tested), scheme, data.source.n_copies)


def member_table(stack: Stack, weights: Array) -> list[dict[str, Any]]:
    """Each member's held-out RMSE and weight. A member dropped early was scored on the first folds only."""
    shares = iter(weights.tolist())
    return [
        {
            "name": name,
            "rmse": stack.data.rmse(held_out, stack.tested[: len(held_out)]),
            "weight": next(shares) if trained else 0.0,
            "dropped": not trained,
        }
        for name, trained, held_out, _ in stack.members
    ]
