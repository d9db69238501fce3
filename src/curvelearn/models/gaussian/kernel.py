"""Gaussian-process regression from curves, surfaces and scalars to the components of the response."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import subsample
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import estimator
from curvelearn.models.gaussian.covariance import Covariance
from curvelearn.models.gaussian.learning import learn_covariance, left_out_share, shorter_length_scales
from curvelearn.models.gaussian.spectrum import ExactSpectrum, KernelRows, LowRankSpectrum
from curvelearn.models.mixed.model import MixedModel
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.asinh import AsinhTransform
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split
from curvelearn.runtime.cores import thread_map

LEARNING_OUTPUTS = 12  # the leading components of the response that the covariance is learnt on
MAX_OUTPUTS = 512
MOST_SCORES, FEWEST_SCORES = 800, 8  # shared by all the input curves; for each
MAX_ROWS = 200_000  # with a fixed number of centres, more rows than this change nothing
RELEARN_BELOW = 150  # rows; a covariance learnt on so few would flatter the folds, so each learns its own
NEARLY_ALL = 0.9  # a lone fold that trains on this share of like rows also serves for new ones
NEARLY_NOISE_FREE = 0.05  # of the response's variance left unexplained
REFILL_ABOVE, REFILL_ROUNDS = 0.1, 4


def _scores(features: Features) -> dict[str, Array]:
    most = max(FEWEST_SCORES, MOST_SCORES // max(len(features.scores), 1))
    return {name: scores[:, :most] for name, scores in features.scores.items()}


def feature_table(features: Features, asinh: AsinhTransform) -> Array:
    return np.concatenate([*_scores(features).values(), asinh(features.scalars)], axis=1, dtype=float)


def _rows(data: Dataset, asinh: AsinhTransform) -> KernelRows:
    return KernelRows(feature_table(data.features, asinh), data.weights, data.groups)


@dataclass(frozen=True, eq=False)
class KernelPredictor:
    asinh: AsinhTransform
    covariance: Covariance
    centres: Array
    coefficients: Array
    components: Array
    mean: Array

    def predict(self, features: Features) -> Array:
        rows = feature_table(features, self.asinh) * self.covariance.relevance
        return self.mean + self.covariance(rows, self.centres) @ self.coefficients @ self.components


@estimator
class KernelRegressor(MixedModel):
    """A Gaussian process on the inputs' principal component scores and scalars.

    Marginal likelihood sets the relevance of each input and of each score, the mix of a smooth, a rough
    and a linear covariance, and a signal-to-noise ratio for every component of the response. No component
    is cut and no noise is assumed, so on a simulator's output the error keeps falling with more data.

    A saved model holds the encoded inputs of up to `max_centres` training rows.

    Parameters
    ----------
    max_centres : int
        With more rows than this, the model takes a low-rank form on this many of them.
    learning_rows : int
        The covariance is learnt on at most this many rows.
    evaluations : int
        About how many times the likelihood is evaluated while learning.
    outliers, time_ordered, random_state : as for every `CurveModel`. The seed picks the rows for the two limits above.

    Attributes
    ----------
    relevance_ : dict
        For each input, how far one standard deviation of it moves a row, in length scales.
    """

    takes_surfaces = scales_sites = True
    max_centres: int = 1500
    learning_rows: int = 300
    evaluations: int = 25

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_count("max_centres", self.max_centres, 2, 10_000)
        check_count("learning_rows", self.learning_rows, 4, 5_000)
        check_count("evaluations", self.evaluations, 1, 10_000)

    def _fit(self, data: Dataset) -> KernelPredictor:
        asinh = AsinhTransform.fit(data.features.scalars)
        return self._solve(data, asinh, self._covariance(data, asinh))

    def _fit_splits(self, data: Dataset, folds: list[Split]) -> Trained:
        if len(data) < RELEARN_BELOW:
            return super()._fit_splits(data, folds)
        asinh = AsinhTransform.fit(data.features.scalars)
        solve = partial(self._solve, asinh=asinh, covariance=self._covariance(data, asinh))
        if len(folds) == 1 and len(folds[0].train) >= NEARLY_ALL * len(data) and data.is_exchangeable:
            predictor = solve(data[folds[0].train])
            return Trained(predictor, [predictor])
        whole, *by_fold = thread_map(solve, [data, *(data[fold.train] for fold in folds)])
        return Trained(whole, list(by_fold))

    def _covariance(self, data: Dataset, asinh: AsinhTransform) -> Covariance:
        def problem(most: int) -> tuple[KernelRows, Array]:
            part = subsample(data, most, data.rng(3))
            *_, outputs = part.response_components(LEARNING_OUTPUTS)
            return _rows(part, asinh), outputs

        widths = {name: scores.shape[1] for name, scores in _scores(data.features).items()}
        widths |= {name: encoder.width for name, encoder in data.encoder.scalars.items()}
        owners = np.repeat(np.arange(len(widths)), list(widths.values()))
        rows, outputs = problem(self.learning_rows)
        covariance = learn_covariance(rows, outputs, owners, self.evaluations)
        share = left_out_share(covariance, rows, outputs)
        if share < 2 * NEARLY_NOISE_FREE and covariance.rough > 1:  # a local optimum, for a smooth but wavy response
            second = learn_covariance(rows, outputs, owners, self.evaluations, smooth=True)
            if (second_share := left_out_share(second, rows, outputs)) < share:
                covariance, share = second, second_share
        if share < NEARLY_NOISE_FREE:
            covariance = shorter_length_scales(covariance, *problem(3 * self.learning_rows))
        moves = np.bincount(owners, rows.features.var(axis=0) * covariance.relevance**2, len(widths))
        self.relevance_ = dict(zip(widths, np.sqrt(moves).tolist(), strict=True))
        return covariance

    def _solve(self, data: Dataset, asinh: AsinhTransform, covariance: Covariance) -> KernelPredictor:
        data = subsample(data, MAX_ROWS, data.rng(3))
        rows = _rows(data, asinh)
        spectrum: ExactSpectrum | LowRankSpectrum
        if len(data) <= self.max_centres:
            spectrum = ExactSpectrum.of(covariance, rows)
        else:
            spectrum = LowRankSpectrum(covariance, rows, data.rng(4).permutation(len(data))[: self.max_centres])
        mean, components, outputs = data.response_components(MAX_OUTPUTS)
        coefficients, (ridges, _, _) = spectrum.solve(outputs)
        if data.counts is not None and (data.counts == 0).mean() > REFILL_ABOVE and len(components):
            # Gaps filled from each curve alone are shrunk to the mean. Filling around the prediction is not.
            support, residuals = data.response.support, None
            for _ in range(REFILL_ROUNDS):
                predicted = mean + spectrum.left_out(outputs, coefficients, ridges) @ components
                gappy = support.wrap(np.where(data.counts > 0, data.values - predicted, np.nan))
                residuals = residuals or FPCA.fit(gappy, support=support)
                outputs = (predicted + residuals.complete(gappy) - mean) @ components.T
                coefficients = spectrum.solve_at(outputs, ridges)
        return KernelPredictor(asinh, covariance, spectrum.centres, coefficients, components, mean)
