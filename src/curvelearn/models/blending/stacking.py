"""Train the members on shared folds, drop the hopeless ones early, and weigh the rest."""

from typing import Any, NamedTuple

import numpy as np

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.splits import Fold
from curvelearn.models.base import CurveModel, Predictor, Trained, predict_in_blocks
from curvelearn.models.blending.combined import Blend, Continued
from curvelearn.models.blending.reach import Reach
from curvelearn.models.blending.scales import Rescaled, Scale
from curvelearn.models.blending.weights import blend_weights, worth_finishing

TRIAL_FOLDS = 2
TIME_STRETCHES = 15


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


class Stack:
    """Members trained on the same folds. `tested` lists the folds' test rows, one fold after another."""

    def __init__(self, data: Dataset, folds: list[Fold]) -> None:
        self.data, self.folds = data, folds
        self.members: list[Member] = []
        self.tested = np.concatenate([fold.test for fold in folds])
        self.fold_of = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        self.actual, self.cell_weights = data.values[self.tested], data.cell_weights[self.tested]
        self.reaches = [Reach.fit(data.encoder, data.features, fold.train) for fold in folds]
        # Errors that follow each other in time are alike, so there whole stretches count as one.
        stretches = np.arange(len(self.tested)) * TIME_STRETCHES // len(self.tested)
        self._units = stretches if data.time_ordered else data.groups[self.tested]
        self._products = np.zeros((len(self.tested), 0, 0))  # of the finished members' errors, in each row
        self._rescaled: dict[str, tuple[Scale, Dataset]] = {}

    @property
    def finished(self) -> list[Member]:
        return [member for member in self.members if member.trained is not None]

    def add(self, entry: Entry) -> Member:
        progress.report("Fitting the blend", len(self.members), len(self.members) + 1)
        if not (entry.raced and self.members and len(self.folds) > TRIAL_FOLDS and not self.data.time_ordered):
            return self._admit(entry, *self._train(entry))
        trial, held_out = self._train(entry, slice(TRIAL_FOLDS))
        first = slice(len(held_out))
        errors = (self.blended(self.weights(), first) - self.actual[first], held_out - self.actual[first])
        if not worth_finishing(*errors, self.cell_weights[first]):
            return self._admit(entry, None, held_out)
        rest, later = self._train(entry, slice(TRIAL_FOLDS, None))
        shares = np.array([len(trial.by_fold), len(rest.by_fold)]) / len(self.folds)
        trained = Trained(Blend([trial.predictor, rest.predictor], shares), trial.by_fold + rest.by_fold)
        return self._admit(entry, trained, np.concatenate([held_out, later]))

    def _admit(self, entry: Entry, trained: Trained | None, held_out: Array) -> Member:
        error = self.data.squared_error(held_out, self.tested[: len(held_out)])
        self.members.append(Member(entry.name, trained, held_out, error))
        if trained is not None:
            weighted = self.cell_weights * (held_out - self.actual)
            products = [np.vecdot(weighted, other.held_out - self.actual) for other in self.finished]
            self._products = np.pad(self._products, ((0, 0), (0, 1), (0, 1)))  # a last row and column for this one
            self._products[:, -1] = self._products[:, :, -1] = np.transpose(products)
        return self.members[-1]

    def _train(self, entry: Entry, which: slice = slice(None)) -> tuple[Trained, Array]:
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
        return blend_weights(self._products[rows], self._units[rows], self.data.rng(5))

    def blended(self, weights: Array, rows: Any) -> Array:
        """The held-out predictions of a blend, for some of the tested rows."""
        return np.tensordot(weights, [member.held_out[rows] for member in self.finished], 1)

    def cross_fitted(self) -> tuple[list[Continued], Array]:
        """Each fold's blend, weighted on the other folds, and its predictions for the tested rows."""
        blends, held_out = [], np.empty(self.actual.shape)
        for number, reach in enumerate(self.reaches):
            own = self.fold_of == number
            weights = self.weights(own if own.all() else ~own)
            held_out[own] = self.blended(weights, own)
            blends.append(Continued(self.blend(weights, number), reach))
        return blends, held_out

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
