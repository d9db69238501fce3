"""What was read: each variable's kind, extent and gaps, in words."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, FunctionalData
from curvelearn.data.rows import row_blocks
from curvelearn.data.surfaces import Surfaces
from curvelearn.report.wording import counted

MAX_LEVELS = 7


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
    if isinstance(sample, Curves) and sample.irregular:
        seen = sample.n_observed
        least = f"{seen.min():,} to " if np.ptp(seen) else ""
        size, gaps = f"{least}{counted(int(seen.max()), 'point')} each", ["irregular times"]
    else:
        points = int(np.prod(sample.shape[1:]))
        blocks = (sample.values[rows].reshape(-1, points) for rows in row_blocks(len(sample), points))
        seen = np.concatenate([(~np.isnan(block)).sum(axis=1) for block in blocks])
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
