"""What a fitted blend says of itself."""

from typing import Any

import numpy as np

from curvelearn.data.checks import listing
from curvelearn.preprocessing.outliers import outlier_lines


def summary_text(model: Any) -> str:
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


def notes_on_rows(model: Any) -> list[str]:
    """What was done about repeated rows, sites of different size and inputs that only grow."""
    notes = []
    if count := model.validation_.n_copies:
        notes.append(f"Repeated rows: {count:,} merged with the rows that they repeat, which take their weight")
    if scale := model.response_.site_scale:
        notes.append(f"Scale: each level of {scale.by!r} has its own, as their sizes differ {scale.ratio:,.0f}-fold")
    if horizon := model.horizon_:
        kind = "a steady trend" if horizon.steady else "a drift"
        use = (
            f"{kind}, which fades out by {horizon.limit:.0%} of its range ahead"
            if horizon.limit
            else "of no help, so not used"
        )
        notes.append(f"Only grows: {listing(horizon.names)} ({use})")
    return notes
