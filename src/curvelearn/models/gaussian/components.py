"""A Gaussian process with its own length scales for each leading component of the response."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.ensemble.weights import Blend
from curvelearn.models.gaussian.kernel import KernelRegressor
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import Split

BLOCKS = (0, 1, 2, 4)  # the first component of each block; the last block is all that the others leave


@estimator
class ComponentKernelRegressor(CurveModel):
    """A member of the blend for simulators, whose size may be smooth in the inputs while their details are not."""

    takes_surfaces = True

    def _fit(self, data: Dataset) -> Predictor:
        return self._fit_splits(data, []).predictor

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        _, components, scores = data.response_components(BLOCKS[-1] + 1)
        edges = [edge for edge in BLOCKS if edge < len(components)]
        parts = [scores[:, start:end] @ components[start:end] for start, end in pairwise(edges)]
        parts.append(data.filled - sum(parts))
        kernel = KernelRegressor(learning_rows=200)
        fits = [kernel._fit_splits(replace(data, values=part, counts=None), splits) for part in parts]
        whole, *by_fold = (
            Blend(list(own), np.ones(len(fits)))
            for own in zip(*([fit.predictor, *fit.by_fold] for fit in fits), strict=True)
        )
        return Trained(whole, list(by_fold))
