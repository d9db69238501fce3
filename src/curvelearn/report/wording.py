"""Numbers, and what was read, as the report words them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, FunctionalData
from curvelearn.data.surfaces import Surfaces

MAX_LEVELS = 7


def number(value: float, figures: int = 4) -> str:
    """Some significant figures, or a whole number with separators if that is longer."""
    return f"{value:,.0f}" if 10 ** (figures - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{figures}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def versus(error: float, other: float) -> str:
    """How one error stands to another, as in "12% below"."""
    if abs(error - other) <= 0.005 * other or max(error, other) == 0:
        return "about the same as"
    if error > 2 * other:
        return "more than twice"
    change = min(abs(error / other - 1), 0.99 if error < other else 1)
    return f"{'more than ' * (error < 0.01 * other)}{change:.0%} {'below' if error < other else 'above'}"


class Description(NamedTuple):
    name: str
    kind: str
    extent: str
    gaps: str


def describe(name: str, column: Column) -> Description:
    if isinstance(column, Curves | Surfaces):
        return _describe_functions(name, column)
    missing = pd.isna(column)
    gaps, known = counted(int(missing.sum()), "row") if missing.any() else "none", column[~missing]
    if column.dtype != object:
        return Description(name, "number", f"{known.min():.6g} to {known.max():.6g}" if len(known) else "", gaps)
    levels = pd.unique(known)
    shown = ", ".join(map(str, levels[:MAX_LEVELS])) + ", …" * (len(levels) > MAX_LEVELS)
    return Description(name, "category", f"{counted(len(levels), 'level')}: {shown}", gaps)


def _describe_functions(name: str, sample: FunctionalData) -> Description:
    seen = sample.n_observed
    if isinstance(sample, Curves) and sample.irregular:
        least = f"{seen.min():,} to " if np.ptp(seen) else ""
        size, gaps = f"{least}{counted(int(seen.max()), 'point')} each", ["irregular times"]
    else:
        points = int(np.prod(sample.shape[1:]))
        height = f"{sample.shape[1]:,} by " if isinstance(sample, Surfaces) else ""
        size, lacking = height + counted(sample.shape[-1], "point"), points - seen
        share = lacking.mean() / points
        text = f"{counted(int(lacking.sum()), 'point')} ({f'{share:.1%}' if share >= 1e-3 else 'under 0.1%'})"
        gaps = [f"{text} in {counted(int((lacking > 0).sum()), 'row')}"] if lacking.any() else []
    if not seen.all():
        gaps.append(f"{counted(int((seen == 0).sum()), 'row')} empty")
    if isinstance(sample, Curves):
        size += f", {sample.time_name or 'time'} {sample.domain[0]:.10g} to {sample.domain[1]:.10g}"
    return Description(name, "curve" if isinstance(sample, Curves) else "surface", size, "; ".join(gaps) or "none")
