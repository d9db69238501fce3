"""Learn on a square-root or log scale of the response, and still predict its mean."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.protocols import Member, Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds

OFFSETS = {"sqrt": 0.01, "log": 0.1}  # added, in standard deviations, to the distance from the lowest value


def suggested_transform(record: OutOfFold, std: float) -> str | None:
    """The scale on which errors would have even size, from how they grow with the predicted level."""
    seen = record.cell_weights > 0
    actual, level = (record.response.decode(part)[seen] for part in (record.values, record.predictions))
    height = np.log(np.maximum(level - actual.min(), 0) / std + OFFSETS["log"])
    size = np.log(np.abs(actual - level) + 0.1 * np.abs(actual - level).mean() + 1e-300)
    slope = np.mean((height - height.mean()) * size) / (height.var() + 0.01)
    return None if slope < 0.3 else "sqrt" if slope < 0.9 else "log"


@dataclass(frozen=True, eq=False)
class ResponseTransform:
    """The root or logarithm of the height above the lowest observed value, standardised by `mean` and `std`."""

    kind: str
    origin: Array  # (m,) the standardised value of height zero
    mean: Array
    std: float

    @classmethod
    def fit(cls, kind: str, data: Dataset, rows: Array | slice) -> tuple[Self, Dataset]:
        """The transform that some rows show, and all the data with their response on its scale."""
        response, seen = data.response, data.cell_weights > 0
        levels = response.decode(data.values) / response.fpca.std
        lowest = levels[rows][seen[rows]].min() - OFFSETS[kind]
        heights = np.where(seen, np.maximum(levels - lowest, OFFSETS[kind]), np.nan)
        transformed = np.sqrt(heights) if kind == "sqrt" else np.log(heights)
        fpca = FPCA.fit(response.support.wrap(transformed[rows]), support=response.support)
        values = np.where(seen, (transformed - fpca.mean) / fpca.std, 0).astype(data.values.dtype)
        transform = cls(kind, lowest - response.fpca.mean / response.fpca.std, fpca.mean, fpca.std)
        return transform, replace(data, response=replace(response, fpca=fpca), values=values)


@dataclass(frozen=True, eq=False)
class Untransformed:
    """A predictor of the transformed response, taken back. The (m,) `correction` turns its median into a mean."""

    inner: Predictor
    transform: ResponseTransform
    correction: Array

    def predict(self, features: Features) -> Array:
        transformed = self.transform.mean + self.transform.std * self.inner.predict(features)
        if self.transform.kind == "sqrt":
            return self.transform.origin + np.maximum(transformed, 0) ** 2 + self.correction
        return self.transform.origin + np.exp(np.minimum(transformed, 30)) * self.correction


def fit_transformed(member: Member, folds: Folds, kind: str) -> Trained:
    """A member that learns the transformed response. Its errors there, in the first of nested folds, correct it."""
    transforms = {}

    def transformed(data: Dataset, rows: Array | slice) -> Dataset:
        transform, data = ResponseTransform.fit(kind, data, rows)
        transforms[id(data)] = transform
        return data

    folds = folds.map(transformed)
    trained, errors, weights = member.fit_folds(folds), [], []
    for predictor, (data, _, test) in zip(trained.by_fold, folds[: 1 if folds.nested else None], strict=False):
        predicted = predict_in_blocks(predictor, data.features[test], data.values.shape[1])
        errors.append(data.response.fpca.std * (data.values[test] - predicted))
        weights.append(data.cell_weights[test])
    correction = _correction(kind, np.concatenate(errors), np.concatenate(weights))
    pairs = zip([trained.predictor, *trained.by_fold], [folds.data, *(fold.data for fold in folds)], strict=True)
    whole, *by_fold = (Untransformed(predictor, transforms[id(data)], correction) for predictor, data in pairs)
    return Trained(whole, [*by_fold])


def _correction(kind: str, errors: Array, weights: Array) -> Array:
    """The errors' variance or their mean exponential at each point, shrunk towards that of all points."""
    terms = errors**2 if kind == "sqrt" else np.exp(np.minimum(errors, 3))
    return ((weights * terms).sum(axis=0) + 10 * np.average(terms, weights=weights)) / (weights.sum(axis=0) + 10)
