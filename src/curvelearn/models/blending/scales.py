"""Learn on a square-root or log scale of the response, and still predict its mean."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import Features
from curvelearn.functional.fpca import FPCA
from curvelearn.storage import storable

OFFSETS = {"sqrt": 0.01, "log": 0.1}  # added, in standard deviations, to the distance from the lowest value


def suggested_scale(data: Dataset, rows: Array, predicted: Array) -> str | None:
    """The scale on which errors would have even size, from how they grow with the predicted level."""
    seen = data.cell_weights[rows] > 0
    centre = data.response.fpca.mean / data.response.fpca.spread
    actual, level = (data.values[rows] + centre)[seen], (predicted + centre)[seen]
    height = np.log(np.maximum(level - actual.min(), 0) + OFFSETS["log"])
    size = np.log(np.abs(actual - level) + 0.1 * np.abs(actual - level).mean() + 1e-300)
    slope = np.mean((height - height.mean()) * size) / (height.var() + 0.01)
    return None if slope < 0.3 else "sqrt" if slope < 0.9 else "log"


@storable
@dataclass(frozen=True, eq=False)
class Scale:
    """Heights are measured from the lowest observed value, so shifting the response changes nothing else."""

    kind: str
    origin: Array  # (m,) the standardised value of height zero
    mean: Array  # (m,) and
    spread: float  # standardise the rescaled heights

    @classmethod
    def applied(cls, kind: str, data: Dataset) -> tuple[Self, Dataset]:
        """The scale, and the data with their response on it."""
        response, seen = data.response, data.cell_weights > 0
        levels = response.decode(data.values) / response.fpca.spread
        lowest = levels[seen].min() - OFFSETS[kind]
        rescaled = (np.sqrt if kind == "sqrt" else np.log)(np.where(seen, levels - lowest, np.nan))
        fpca = FPCA.fit(response.support.wrap(rescaled), support=response.support)
        values = np.where(seen, (rescaled - fpca.mean) / fpca.spread, 0).astype(data.values.dtype)
        scale = cls(kind, lowest - response.fpca.mean / response.fpca.spread, fpca.mean, fpca.spread)
        return scale, replace(data, response=replace(response, fpca=fpca), values=values)

    def correction(self, errors: Array, weights: Array) -> Array:
        """(m,) what held-out errors on this scale add to the mean: their variance, or their mean exponential."""
        errors = self.spread * errors
        terms = errors**2 if self.kind == "sqrt" else np.exp(np.minimum(errors, 3))
        overall = np.average(terms, weights=weights)
        return ((weights * terms).sum(axis=0) + 10 * overall) / (weights.sum(axis=0) + 10)


@storable
@dataclass(frozen=True, eq=False)
class Rescaled:
    inner: Any
    scale: Scale
    correction: Array

    def predict(self, features: Features) -> Array:
        return self.undo(self.inner.predict(features))

    def undo(self, predicted: Array) -> Array:
        rescaled = self.scale.mean + self.scale.spread * predicted
        if self.scale.kind == "sqrt":
            return self.scale.origin + np.maximum(rescaled, 0) ** 2 + self.correction
        return self.scale.origin + np.exp(np.minimum(rescaled, 30)) * self.correction
