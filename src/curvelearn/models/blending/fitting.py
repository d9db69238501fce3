"""One whole blend: its members on the folds, their weights, its reach and its smoothing."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.splits import Fold
from curvelearn.models.blending.combined import Continued
from curvelearn.models.blending.extrapolation import tested_reach
from curvelearn.models.blending.finish import smoothed
from curvelearn.models.blending.lineup import add_default_members
from curvelearn.models.blending.reach import Reach
from curvelearn.models.blending.stacking import Entry, Stack


@dataclass(frozen=True, eq=False)
class FittedBlend:
    """A `predictor` for new rows, one for each fold, and those folds' predictions for `stack.tested`."""

    stack: Stack
    weights: Array
    reach: Reach
    varies: Array
    predictor: Any
    by_fold: list[Any]
    held_out: Array

    @classmethod
    def fit(cls, data: Dataset, folds: list[Fold], entries: list[Entry], effort: str) -> Self:
        """A blend of the `entries`, or of the default members if there are none."""
        stack = Stack(data, folds)
        for entry in entries:
            stack.add(entry)
        if not entries:
            add_default_members(stack, effort)
        progress.report("Fitting the blend", len(stack.members), len(stack.members))
        weights, (blends, held_out) = stack.weights(), stack.cross_fitted()
        reach = tested_reach(data, folds, blends)
        predictor = smoothed(Continued(stack.blend(weights), reach), data, stack.tested, held_out, len(entries) != 1)
        by_fold = [replace(predictor, inner=blend) for blend in blends]
        return cls(stack, weights, reach, predictor.varies, predictor, by_fold, np.asarray(predictor.apply(held_out)))
