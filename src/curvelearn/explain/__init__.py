"""What a fitted model does and how far to trust it, returned as data. `curvelearn.plot` draws each result."""

from curvelearn.explain.assessment import Assessment
from curvelearn.explain.effects import Mode, mode, relation, what_if
from curvelearn.explain.out_of_sample import assess, importance, stretch_importance
from curvelearn.explain.slopes import sensitivity
from curvelearn.explain.suggestions import next_runs
from curvelearn.explain.variance_shares import SobolIndices, sobol

__all__ = [
    "Assessment",
    "Mode",
    "SobolIndices",
    "assess",
    "importance",
    "mode",
    "next_runs",
    "relation",
    "sensitivity",
    "sobol",
    "stretch_importance",
    "what_if",
]
