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
    """Root mean squared errors on held-out curves, in the response's units."""

    rmse: float
    mean_curve_rmse: float
    n_curves: int
    scheme: str


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The held-out predictions themselves. They stay in memory after a fit, and are never saved.

    rows : the position of each tested row in the data that were fitted
    fold_of : the fold that tested it
    predicted, spreads : (rows, m) on the working grid in the response's units, made without that fold
    predictors : for each fold, the blend that never saw it
    """

    rows: Array
    fold_of: Array
    predicted: Array
    spreads: Array
    predictors: list[Any]


def validation_of(stack: Stack, predicted: Array) -> Validation:
    data = stack.data
    shares = np.stack([np.bincount(train, data.weights[train], len(data)) for train, _ in stack.folds])
    means = (shares / shares.sum(axis=1, keepdims=True)).astype(data.filled.dtype) @ data.filled
    errors = (data.squared_error(part, stack.tested) for part in (predicted, means[stack.fold_of]))
    rmse, mean_curve_rmse = (data.response.fpca.spread * float(np.sqrt(error)) for error in errors)
    count = len(stack.folds)
    scheme = f"{count}-fold cross-validation" if count > 1 else "one held-out set"
    if data.time_ordered:
        scheme = f"{count} block{'s' * (count > 1)} forward in time"
    if data.has_groups:
        scheme += ", groups kept whole"
    return Validation(rmse, mean_curve_rmse, len(stack.tested), scheme)


def member_table(stack: Stack, weights: Array) -> list[dict[str, Any]]:
    """Each member's held-out RMSE and weight. A member dropped early was scored on the first folds only."""
    shares, spread = iter(weights.tolist()), stack.data.response.fpca.spread
    return [
        {
            "name": name,
            "rmse": spread * float(np.sqrt(error)),
            "weight": next(shares) if trained else 0.0,
            "dropped": not trained,
        }
        for name, trained, _, error in stack.members
    ]


def summary_text(name: Any, validation: Validation, members: list[dict[str, Any]], bounds: tuple[float, float]) -> str:
    width = max(len(member["name"]) for member in (*members, {"name": "Member"}))
    lines = [
        f"Held-out RMSE of {name}: {validation.rmse:.4g}, against {validation.mean_curve_rmse:.4g} for the mean curve",
        f"({validation.scheme}; {validation.n_curves:,} curves tested)",
        "",
        f"  {'Member':<{width}}  {'RMSE':>10}  Weight",
    ]
    for member in members:
        weight = "dropped early" if member["dropped"] else f"{member['weight']:6.2f}"
        lines.append(f"  {member['name']:<{width}}  {member['rmse']:>10.4g}  {weight}")
    ends = [f"{word} {end:g}" for word, end in zip(("at least", "at most"), bounds, strict=True) if np.isfinite(end)]
    return "\n".join([*lines, "", f"Response range: {' and '.join(ends) or 'unbounded'}"])
