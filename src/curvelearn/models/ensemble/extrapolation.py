"""The range of inputs that training covered, and how predictions go on beyond it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import Features, InputEncoder, NumberEncoder
from curvelearn.preprocessing.folds import Folds

# Members extrapolate by themselves up to these multiples of the farthest training value. With only the first, the
# error on a quartic simulation triples; with only the second, so does that on a task that drifts.
TRUSTED, TRUSTED_IF_STEEP = 1.15, 1.6
WELL_INSIDE, MOST_TESTED_ROWS = 0.6, 500  # to choose between them, in each fold
BASELINE = 0.4  # the share of the way back to the centre over which the slope at the edge is measured
LEADING = 2  # the components of a curve whose scores are watched
PER_CURVE = LEADING + 3
MOST_USUAL_EXCESS = 0.5  # of the training range


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """The lowest and highest training value of some measures of the inputs, which are all zero at their mean.

    The measures are each number, and for each curve its highest and lowest deviation from the mean curve,
    its distance from it, and its leading scores.
    """

    numbers: Array  # columns of `Features.scalars`
    low: Array
    high: Array
    trusted: float = TRUSTED
    usual: float = 0.0  # an excess to allow for: with many inputs, most new rows set a record in one

    @classmethod
    def fit(cls, encoder: InputEncoder, features: Features, rows: Array | slice = slice(None)) -> Self:
        numbers = [
            encoder.blocks[name].start
            for name, column_encoder in encoder.scalars.items()
            if isinstance(column_encoder, NumberEncoder)
        ]
        columns = np.array(numbers, int)
        measures = _measures(features, columns)[rows]
        return cls(columns, measures.min(axis=0), measures.max(axis=0))

    def excess(self, features: Features) -> Array:
        """(n, inputs) how far each number, and then each curve, lies outside its range, as a share of that range."""
        measures = _measures(features, self.numbers)
        span = np.maximum(self.high, 0) - np.minimum(self.low, 0)
        beyond = np.maximum(measures - np.maximum(self.high, 0), np.minimum(self.low, 0) - measures)
        return np.maximum(self._by_input(beyond / np.where(span > 1e-9, span, np.inf)) - self.usual, 0)

    def pull_back(self, features: Features) -> tuple[Array, Features, Features, Array]:
        """What a straight line beyond the trusted range is drawn from.

        Returns the rows that lie beyond it; all the features, with those rows moved back to its edge; those rows
        moved a step further in; and how many such steps each lies beyond the edge.
        """
        measures = _measures(features, self.numbers)
        # A fold's own mean may be far from zero, so the centre is never closer to an end than a quarter range.
        ends = np.maximum(np.where(measures > 0, self.high, -self.low), (self.high - self.low) / 4)
        ratios = np.abs(measures) / np.where(ends > 1e-9, self.trusted * ends, np.inf)
        overshoot = ratios.max(axis=1, initial=0) - 1
        rows = np.flatnonzero(overshoot > 0)
        if not len(rows):
            return rows, features, features, overshoot[rows]
        ratios = np.maximum(self._by_input(ratios), 1)
        steps = overshoot[rows] / BASELINE
        inward = (1 - (ratios[rows] - 1) / steps[:, None]) / ratios[rows]
        return rows, self._scaled(features, 1 / ratios), self._scaled(features[rows], inward), steps

    def _by_input(self, by_measure: Array) -> Array:
        """The largest of each input's measures."""
        numbers, curves = np.hsplit(by_measure, [len(self.numbers)])
        return np.hstack([numbers, curves.reshape(len(curves), curves.shape[1] // PER_CURVE, PER_CURVE).max(axis=2)])

    def _scaled(self, features: Features, factors: Array) -> Features:
        scalars = features.scalars.copy()
        scalars[:, self.numbers] *= factors[:, : len(self.numbers)]
        by_curve = dict(zip(features.curves, factors.T[len(self.numbers) :, :, None], strict=True))
        curves, scores = ({k: v * by_curve[k] for k, v in part.items()} for part in (features.curves, features.scores))
        return Features(curves, scores, scalars)


@dataclass(frozen=True, eq=False)
class LinearExtrapolator:
    """A predictor that goes on in a straight line once the inputs leave the range that it was trained on.

    Left alone there, trees go flat, a Gaussian process returns to the mean and a gated network explodes.
    """

    inner: Predictor
    training_range: TrainingRange

    def predict(self, features: Features) -> Array:
        rows, edge, inside, steps = self.training_range.pull_back(features)
        predicted = self.inner.predict(edge)
        if len(rows):
            predicted[rows] += steps[:, None] * (predicted[rows] - self.inner.predict(inside))
        return predicted


def range_borne_out(folds: Folds, blends: list[LinearExtrapolator]) -> TrainingRange:
    """The range of all the data, with the margins that the folds' blends bear out."""
    whole = TrainingRange.fit(folds.data.encoder, folds.data.features)
    pairs = zip(blends, folds, strict=True)
    excesses = [
        blend.training_range.excess(data.features[test]).max(axis=1, initial=0) for blend, (data, _, test) in pairs
    ]
    usual = 0.0 if folds.data.time_ordered else min(2 * float(np.median(np.concatenate(excesses))), MOST_USUAL_EXCESS)
    return replace(whole, trusted=TRUSTED_IF_STEEP if _follows_steepening(folds, blends) else TRUSTED, usual=usual)


def _follows_steepening(folds: Folds, blends: list[LinearExtrapolator]) -> bool:
    """Whether, on the outermost test rows, the response steepens and the members beat a line from well inside."""
    own_error = line_error = steepening = 0.0
    for blend, (data, _, test) in zip(blends, folds, strict=True):
        inner_range = replace(blend.training_range, trusted=WELL_INSIDE)
        rows = test[inner_range.pull_back(data.features[test])[0]][:MOST_TESTED_ROWS]
        if len(rows):
            features, actual, weights = data.features[rows], data.values[rows], data.cell_weights[rows]
            edge = blend.inner.predict(inner_range.pull_back(features)[1])
            line = LinearExtrapolator(blend.inner, inner_range).predict(features)
            own_error += (weights * (blend.inner.predict(features) - actual) ** 2).sum()
            line_error += (weights * (line - actual) ** 2).sum()
            steepening += (weights * (actual - line) * (line - edge)).sum()
    return steepening > 0 and own_error < line_error / 2


def _measures(features: Features, numbers: Array) -> Array:
    measures = np.zeros((len(features), len(numbers) + PER_CURVE * len(features.curves)))
    measures[:, : len(numbers)] = features.scalars[:, numbers]
    for position, (name, curves) in enumerate(features.curves.items()):
        own, leading = measures[:, len(numbers) + PER_CURVE * position :], features.scores[name][:, :LEADING]
        own[:, 0], own[:, 1] = curves.max(axis=1), curves.min(axis=1)
        own[:, 2] = np.sqrt(np.einsum("ij,ij->i", curves, curves) / curves.shape[1])
        own[:, 3 : 3 + leading.shape[1]] = leading
    return measures
