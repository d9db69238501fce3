"""What a fitted blend says of itself."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from curvelearn.data.checks import listing
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.ensemble.stacking import FittedBlend, Stack
from curvelearn.preprocessing.outliers.table import outlier_lines
from curvelearn.preprocessing.splitters import SplitterLike

if TYPE_CHECKING:
    from curvelearn.models.ensemble.regressor import CurveRegressor


@dataclass(frozen=True)
class Validation:
    """Out-of-fold root mean squared errors, in the response's units. Copies of a curve are not tested."""

    rmse: float
    mean_curve_rmse: float
    n_curves: int
    scheme: str
    n_copies: int = 0

    @classmethod
    def of(cls, record: OutOfFold, stack: Stack, cv: SplitterLike) -> Self:
        count, source = len(stack.folds), stack.data.source
        scheme = f"{count}-fold cross-validation" if count > 1 else "one held-out set"
        if not isinstance(cv, int | np.integer | None):
            scheme = f"{count} split{'s' * (count > 1)} from cv"
        elif stack.data.time_ordered:
            scheme = f"{count} block{'s' * (count > 1)} forward in time"
        scheme += f", {source.grouping}" if source.grouping else ""
        return cls(record.rmse, stack.mean_curve.rmse, len(record), scheme, source.n_copies)


def member_table(blend: FittedBlend) -> list[dict[str, Any]]:
    """Each member's out-of-fold RMSE and mean weight. One dropped early was scored on the first folds only."""
    weights = iter(blend.weights.mean(axis=1).tolist())
    return [
        {"name": name, "rmse": record.rmse, "weight": next(weights) if trained else 0.0, "dropped": not trained}
        for name, trained, record in blend.stack.members
    ]


def summary_text(model: "CurveRegressor") -> str:
    validation, members = model.validation_, model.members_
    width = max(len(member["name"]) for member in (*members, {"name": "Member"}))
    lines = [
        f"Held-out RMSE of {model.response_.support.name}: {validation.rmse:.4g}, against "
        f"{validation.mean_curve_rmse:.4g} for the mean curve",
        f"({validation.scheme}; {validation.n_curves:,} curves tested)",
        "",
        f"  {'Member':<{width}}  {'RMSE':>10}  Weight",
    ]
    for member in members:
        weight = "dropped early" if member["dropped"] else f"{member['weight']:6.2f}"
        lines.append(f"  {member['name']:<{width}}  {member['rmse']:>10.4g}  {weight}")
    bounds = zip(("at least", "at most"), model.response_range_, strict=True)
    ends = [f"{word} {end:g}" for word, end in bounds if np.isfinite(end)]
    lines += ["", f"Response range: {' and '.join(ends) or 'unbounded'}", *notes_on_rows(model)]
    if len(outliers := model.outliers_):
        lines.append(f"Bad readings: {len(outliers):,} treated as missing, and left out of the scores")
        lines += [f"  {line}" for line in outlier_lines(outliers)]
    return "\n".join(lines)


def notes_on_rows(model: "CurveRegressor") -> list[str]:
    """What was done about the family, subjects, repeated rows, sites of different size and inputs that only grow."""
    notes = []
    if not (family := model.likelihood_.family).is_gaussian:
        notes.append(
            f"Family: {family.name.replace('_', ' ')}{', recognised from the values' * (model.family == 'auto')}"
        )
    if known := model.known_subjects_:
        notes.append(
            f"Subjects: held-out RMSE {known.rmse:.4g} for another curve of a known one, against "
            f"{known.population_rmse:.4g} for a new one"
        )
    if model.monotone_:
        notes.append(f"Monotone: predictions, bands and draws are {model.monotone_}")
    if timing := model.timing_:
        notes.append(
            f"Timing: peaks move, so draws come from a model of aligned curves and their warps (held-out RMSE "
            f"{timing.rmse:.4g}; {timing.weight:.0%} of the prediction)"
        )
    if model.noise_free_:
        notes.append("Noise-free: bands are narrow at the training rows, and grow with the distance from them")
    if count := model.validation_.n_copies:
        notes.append(f"Repeated rows: {count:,} merged with the rows that they repeat, which take their weight")
    if scale := model.response_.site_scale:
        notes.append(f"Scale: each level of {scale.by!r} has its own, as their sizes differ {scale.ratio:,.0f}-fold")
    if horizon := model.horizon_:
        fades = f"which fades out by {horizon.limit:.0%} of its range ahead"
        use = f"a steady trend, {fades}" if horizon.steady else f"a drift, {fades}; the members are scored without it"
        use = use if horizon.limit else "of no help, so not used"
        notes.append(f"Only grows: {listing(horizon.names)} ({use})")
    return notes
