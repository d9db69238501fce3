"""The runs of a noise-free simulator: a prediction passes through them, and its band grows with the distance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.ensemble.stacking import FittedBlend, FittedMember, Stack
from curvelearn.models.gaussian.covariance import squared_distances
from curvelearn.models.gaussian.kernel import KernelPredictor, KernelRegressor, feature_table
from curvelearn.models.gaussian.spectrum import ExactSpectrum, KernelRows
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.asinh import AsinhTransform
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

LEAST_SPACING, JITTER = 0.1, 1e-10  # in length scales, and of the variance; they keep the factorisation sound
POWERS = (0.25, 0.5, 0.75, 1.0, 1.25)
LEAST_INFLATION = 0.02
LEADING_OUTPUTS = 8


def correlation(a: Array, b: Array) -> Array:
    """Matérn 3/2. A smoother one would claim to know much more between runs than a simulator with a kink allows."""
    r = np.sqrt(3 * squared_distances(a, b))
    return (1 + r) * np.exp(-r)


@dataclass(frozen=True, eq=False)
class Runs:
    """Where the runs lie, in length scales. A row's errors are `inflation` times those at the `typical` distance."""

    asinh: AsinhTransform
    relevance: Array
    centres: Array
    typical: float = 1.0
    power: float = 1.0
    floor: float = LEAST_INFLATION

    @classmethod
    def of(cls, kernel: KernelPredictor, features: Features) -> Self:
        centres = feature_table(features, kernel.asinh) * kernel.covariance.relevance
        stretch = max(1.0, LEAST_SPACING / (np.median(_spacings(centres)) or np.inf))
        return cls(kernel.asinh, stretch * kernel.covariance.relevance, stretch * centres)

    def place(self, features: Features) -> Array:
        return feature_table(features, self.asinh) * self.relevance

    @cached_property
    def _root(self) -> Array:
        return np.linalg.cholesky(correlation(self.centres, self.centres) + JITTER * np.eye(len(self.centres)))

    def explained(self, places: Array) -> Array:
        """(runs, n) E, such that the runs leave the covariance correlation(places, places) - E'E."""
        from scipy.linalg import solve_triangular

        return solve_triangular(self._root, correlation(self.centres, places), lower=True)

    def stds(self, places: Array) -> Array:
        """(n,) the kriging standard deviation: zero at a run, and one far from all."""
        stds = np.empty(len(places))
        for rows in row_blocks(len(places), len(self.centres)):
            stds[rows] = np.sqrt(np.maximum(1 - np.square(self.explained(places[rows])).sum(axis=0) - JITTER, 0))
        return stds

    def inflation(self, stds: Array) -> Array:
        return np.hypot(self.floor, (stds / self.typical) ** self.power)[:, None]

    def calibrated(self, splits: list[Split], record: OutOfFold, gain: float) -> tuple[Self, Array]:
        """With the power that best fits held-out errors. Also the inflation of those, from their folds' runs.

        All the runs leave errors that are `gain` times those of a fold's.
        """
        stds = np.concatenate(
            [replace(self, centres=self.centres[train]).stds(self.centres[test]) for train, test in splits]
        )
        sizes = np.sqrt(np.average(record.errors**2, axis=1, weights=record.cell_weights))

        def cost(runs: Runs) -> float:
            return float(np.var(np.log(sizes + 1e-300) - np.log(runs.inflation(stds)[:, 0])))

        runs = min((replace(self, typical=stds.mean() or 1.0, power=power) for power in POWERS), key=cost)
        left_out = np.linalg.inv(self._root @ self._root.T).diagonal()[np.concatenate([test for _, test in splits])]
        foreseen = _geometric_mean(runs.inflation(left_out**-0.5) / runs.inflation(stds))
        return replace(runs, typical=runs.typical * (foreseen / gain) ** (1 / runs.power)), runs.inflation(stds)


@dataclass(frozen=True, eq=False)
class Interpolating:
    """A predictor plus its residual at the nearest run, which fades out within half the way to the next run."""

    inner: Predictor
    runs: Runs
    residuals: Array

    @cached_property
    def _reaches(self) -> Array:
        return _spacings(self.runs.centres) / 2 + 1e-300

    def predict(self, features: Features) -> Array:
        squares = squared_distances(self.runs.place(features), self.runs.centres)
        nearest = squares.argmin(axis=1)
        shares = (1 - np.minimum(np.sqrt(squares.min(axis=1)) / self._reaches[nearest], 1) ** 2) ** 2
        return self.inner.predict(features) + shares[:, None] * self.residuals[nearest]


def _spacings(centres: Array) -> Array:
    """The distance from each run to the nearest other."""
    return np.sqrt(np.partition(squared_distances(centres, centres), 1, axis=1)[:, 1])


def _geometric_mean(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))


def _gain_from_all_runs(kernel: KernelPredictor, record: OutOfFold, data: Dataset, splits: list[Split]) -> float:
    """The typical ratio of a run's leave-one-out error to its error in its fold.

    Without noise, a quarter more runs can halve the error, so a band from the folds alone would be too wide. Small
    folds also learn their own covariance. To ignore that understates the gain, and to count it overstates it, as the
    covariance of all the runs has seen the one left out. So this is midway.
    """
    _, components, outputs = data.response_components(LEADING_OUTPUTS)
    rows = KernelRows(feature_table(data.features, kernel.asinh), data.weights, groups=data.rows)
    exact = ExactSpectrum.of(kernel.covariance, rows)
    coefficients, evidence = exact.solve(outputs)
    left_out, in_folds = np.square(exact.left_out(outputs, coefficients, evidence.ridges) - outputs).sum(axis=1), []
    for train, test in splits:
        held, squares = np.delete(np.arange(len(data)), train), np.zeros(len(data))
        for own, ridge in zip(coefficients.T, evidence.ridges, strict=True):
            precision = exact.vectors[held] / (exact.spectrum + ridge) @ exact.vectors[held].T
            squares[held] += np.linalg.solve(precision, own[held]) ** 2
        in_folds.append(squares[test])
    alone = left_out[np.concatenate([test for _, test in splits])]
    shared, relearnt = np.concatenate(in_folds), np.square(record.errors @ components.T).sum(axis=1)
    return min(1.0, _geometric_mean((alone + 1e-300) / (np.sqrt(shared * relearnt) + 1e-300)) ** 0.5)


def _likeness(first: OutOfFold, second: OutOfFold) -> float:
    """The median over the rows of the cosine between two records' errors, or zero if that is negative."""
    a, b = (np.sqrt(record.cell_weights) * record.errors for record in (first, second))
    cosines = np.vecdot(a, b) / (np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1) + 1e-300)
    return max(0.0, float(np.median(cosines)))


def kernel_member(stack: Stack) -> tuple[FittedMember, KernelPredictor] | None:
    for member in stack.finished:
        if member.trained and isinstance(member.trained.predictor, KernelPredictor):
            return member, member.trained.predictor
    return None


def with_runs(blend: FittedBlend, data: Dataset, interpolates: bool) -> tuple[FittedBlend, Runs, Array]:
    """The blend, made to pass through the runs if it `interpolates`; the runs; and the tested rows' inflation."""
    found = kernel_member(blend.stack)
    kernel, splits = found[1] if found else KernelRegressor()._fit(data), blend.stack.folds.splits
    runs, gain = Runs.of(kernel, data.features), 1.0
    if found:  # its gain speaks for the blend as far as they err alike
        gain = _gain_from_all_runs(kernel, found[0].record, data, splits) ** _likeness(found[0].record, blend.record)
    size, predictor = data.values.shape[1], blend.predictor
    if interpolates:
        residuals = (data.values - predict_in_blocks(predictor, data.features, size)) * (data.cell_weights > 0)
        predictor = Interpolating(predictor, runs, residuals)
    left = data.squared_error(predict_in_blocks(predictor, data.features, size)) / (blend.record.loss or np.inf)
    runs, inflation = replace(runs, floor=max(LEAST_INFLATION, left**0.5)).calibrated(splits, blend.record, gain)
    return replace(blend, predictor=predictor), runs, inflation
