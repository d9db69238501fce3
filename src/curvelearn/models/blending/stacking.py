"""Train the members on shared folds, drop the hopeless ones early, and weigh the rest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.models.base import CurveModel, Predictor, Trained, predict_in_blocks
from curvelearn.models.blending.combined import Blend, Continued
from curvelearn.models.blending.reach import TRUSTED, Reach
from curvelearn.models.blending.scales import Rescaled, Scale
from curvelearn.models.blending.weights import blend_weights, error_products, worth_finishing
from curvelearn.models.dataset import Dataset
from curvelearn.models.splits import Fold

TRIAL_FOLDS = 2
TIME_STRETCHES = 15
TEST_REACH, FAR_REACH = 0.6, 1.6  # multiples of the farthest training value
MOST_USUAL_EXCESS = 0.5  # of the training range


class Entry(NamedTuple):
    """A model that may join the blend.

    raced : it is an average over folds, so it can be judged on a few before the rest are trained
    most_rows : it trains on no more rows than this
    """

    name: str
    model: CurveModel
    scale: str | None = None
    raced: bool = False
    most_rows: int | None = None


class Member(NamedTuple):
    name: str
    trained: Trained | None  # None if it was dropped early
    held_out: Array  # predictions for the first rows of `Stack.tested`
    error: float


@dataclass
class Stack:
    """Members trained on the same folds. `tested` lists the folds' test rows, one fold after another."""

    data: Dataset
    folds: list[Fold]
    members: list[Member] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.tested = np.concatenate([fold.test for fold in self.folds])
        self.fold_of = np.repeat(np.arange(len(self.folds)), [len(fold.test) for fold in self.folds])
        self.actual, self.cell_weights = self.data.values[self.tested], self.data.cell_weights[self.tested]
        self.reaches = [Reach.fit(self.data.encoder, self.data.features, fold.train) for fold in self.folds]
        # Errors that follow each other in time are alike, so there whole stretches count as one.
        stretches = np.arange(len(self.tested)) * TIME_STRETCHES // len(self.tested)
        self.units = stretches if self.data.time_ordered else self.data.groups[self.tested]
        self._rescaled: dict[str, tuple[Scale, Dataset]] = {}

    @property
    def finished(self) -> list[Member]:
        return [member for member in self.members if member.trained is not None]

    def add(self, entry: Entry) -> Member:
        progress.report("Fitting the blend", len(self.members), len(self.members) + 1)
        racing = entry.raced and bool(self.members) and len(self.folds) > TRIAL_FOLDS and not self.data.time_ordered
        trained: Trained | None
        trained, held_out = self._train(entry, slice(TRIAL_FOLDS if racing else None))
        if racing:
            first = slice(len(held_out))
            errors = (self.blended(self.weights())[first] - self.actual[first], held_out - self.actual[first])
            if worth_finishing(*errors, self.cell_weights[first]):
                rest, later = self._train(entry, slice(TRIAL_FOLDS, None))
                by_fold = trained.by_fold + rest.by_fold
                trained, held_out = Trained(Blend.average(by_fold), by_fold), np.concatenate([held_out, later])
            else:
                trained = None
        error = self.data.squared_error(held_out, self.tested[: len(held_out)])
        self.members.append(Member(entry.name, trained, held_out, error))
        return self.members[-1]

    def _train(self, entry: Entry, which: slice) -> tuple[Trained, Array]:
        data, folds = self.data, self.folds[which]
        if entry.scale:
            if entry.scale not in self._rescaled:
                self._rescaled[entry.scale] = Scale.applied(entry.scale, data)
            scale, data = self._rescaled[entry.scale]
        trained = entry.model._fit_folds(*_within(data, folds, entry.most_rows))
        if entry.scale:
            rows = np.concatenate([fold.test for fold in folds])
            errors = data.values[rows] - self._held_out(trained.by_fold, which)
            correction = scale.correction(errors, data.cell_weights[rows])
            whole, *by_fold = (Rescaled(part, scale, correction) for part in (trained.predictor, *trained.by_fold))
            trained = Trained(whole, list(by_fold))
        return trained, self._held_out(trained.by_fold, which)

    def _held_out(self, predictors: list[Predictor], which: slice) -> Array:
        """Each fold's predictions for its test rows, made just as they would be for new rows."""
        parts = zip(predictors, self.reaches[which], self.folds[which], strict=True)
        size, features = self.data.values.shape[1], self.data.features
        return np.concatenate([predict_in_blocks(Continued(p, r), features[fold.test], size) for p, r, fold in parts])

    def weights(self, rows: Any = slice(None)) -> Array:
        """The weights of the finished members, learnt from some of the tested rows."""
        errors = [member.held_out[rows] - self.actual[rows] for member in self.finished]
        products = error_products(errors, self.cell_weights[rows], self.units[rows])
        return blend_weights(products, self.data.rng(5))

    def blended(self, weights: Array) -> Array:
        return np.tensordot(weights, [member.held_out for member in self.finished], 1)

    def cross_fitted(self) -> tuple[list[Continued], Array]:
        """Each fold's blend, weighted on the other folds, and its predictions for the tested rows."""
        blends, held_out = [], np.empty(self.actual.shape)
        for number, reach in enumerate(self.reaches):
            own = self.fold_of == number
            weights = self.weights(own if own.all() else ~own)
            held_out[own] = self.blended(weights)[own]
            blends.append(Continued(self.blend(weights, number), reach))
        return blends, held_out

    def trusted_reach(self, blends: list[Continued]) -> float:
        """How far members may extrapolate: further, if the response steepens and they follow it as no line does.

        The test is on the outermost held-out rows, against a straight line from well inside them.
        """
        own_error = line_error = steepening = 0.0
        for blend, fold in zip(blends, self.folds, strict=True):
            early = blend.trusting(TEST_REACH)
            rows = fold.test[early.reach.pull_back(self.data.features[fold.test])[0]][:500]
            if len(rows):
                features, actual, weights = (
                    self.data.features[rows],
                    self.data.values[rows],
                    self.data.cell_weights[rows],
                )
                edge, line = blend.inner.predict(early.reach.pull_back(features)[1]), early.predict(features)
                own_error += (weights * (blend.inner.predict(features) - actual) ** 2).sum()
                line_error += (weights * (line - actual) ** 2).sum()
                steepening += (weights * (actual - line) * (line - edge)).sum()
        return FAR_REACH if steepening > 0 and own_error < line_error / 2 else TRUSTED

    def usual_excess(self) -> float:
        """Zero, unless most held-out rows lie outside their fold's range by chance alone."""
        if self.data.time_ordered:
            return 0.0
        pairs = zip(self.reaches, self.folds, strict=True)
        median = np.median(np.concatenate([reach.excess(self.data.features[fold.test]) for reach, fold in pairs]))
        return min(2 * float(median), MOST_USUAL_EXCESS)

    def blend(self, weights: Array, fold: int | None = None) -> Blend:
        """The blend of the members that have any weight: for new rows, or as one fold trained them."""
        kept = [
            member.trained for member, weight in zip(self.finished, weights, strict=True) if weight and member.trained
        ]
        return Blend([part.predictor if fold is None else part.by_fold[fold] for part in kept], weights[weights > 0])


def _within(data: Dataset, folds: list[Fold], most_rows: int | None) -> tuple[Dataset, list[Fold]]:
    """The data and folds with training rows left out at random, down to about `most_rows`."""
    if most_rows is None or len(data) <= most_rows:
        return data, folds
    kept = data.rng(6).random(len(data)) < most_rows / len(data)
    kept[np.concatenate([fold.test for fold in folds])] = True
    position = np.cumsum(kept) - 1
    return data[kept], [Fold(position[train[kept[train]]], position[test]) for train, test in folds]
