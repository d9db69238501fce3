"""Train the members on the same folds, drop the hopeless ones early, and weigh the rest."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.notices import holding_warnings
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.ensemble.extrapolation import LinearExtrapolator, TrainingRange, range_borne_out
from curvelearn.models.ensemble.smoothing import Smoothed, choose_smoother
from curvelearn.models.ensemble.weights import Blend, blend_weights, knot_functions, worth_finishing
from curvelearn.models.protocols import Member, Predictor, Trained
from curvelearn.preprocessing.encoders import Features, InputEncoder
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.response import ResponseEncoder
from curvelearn.runtime import progress

RACED_FOLDS = 2
TIME_STRETCHES = 15


class Entry(NamedTuple):
    """A model that may join the blend.

    raced : it is an average over folds, so it can be judged on a few before the rest are trained
    most_rows : it trains on no more rows than this
    """

    name: str
    model: Member
    raced: bool = False
    most_rows: int | None = None


class FittedMember(NamedTuple):
    name: str
    trained: Trained | None  # None if it was dropped early, and then its record has only the first folds
    record: OutOfFold


class Stack:
    """Members trained on the same folds.

    mean_curve : the record of predicting the mean of each fold's training rows
    trial : the rows of a record that choices rest on: all of them, or the first fold's if the folds are nested
    """

    def __init__(self, folds: Folds) -> None:
        self.folds, self.data = folds, folds.data
        self.members: list[FittedMember] = []
        self.tested = np.concatenate([split.test for split in folds.splits])
        self.ranges = [TrainingRange.fit(fold.data.encoder, fold.data.features, fold.train) for fold in folds]
        means = []
        for data, train, test in folds:
            shares = np.bincount(train, data.weights[train], len(data)) / data.weights[train].sum()
            means.append(np.tile(shares.astype(data.filled.dtype) @ data.filled, (len(test), 1)))
        numbers = np.repeat(np.arange(len(folds)), list(map(len, means)))
        self.mean_curve = OutOfFold.of(self.data[self.tested], numbers, self._joined(means, folds))
        self.trial = slice(len(means[0]) if folds.nested else None)
        self._knots = knot_functions(self.data.values.shape[1], not self.data.response.support.is_surface)
        # Of the finished members' errors, in each row and near each knot.
        self._products = np.zeros((len(self.tested), len(self._knots), 0, 0))

    @property
    def finished(self) -> list[FittedMember]:
        return [member for member in self.members if member.trained is not None]

    def add(self, entry: Entry) -> OutOfFold:
        """Train a member, and give the `trial` rows of its record."""
        progress.report("Fitting the blend", len(self.members), len(self.members) + 1)
        if entry.raced and self.members and len(self.folds) > RACED_FOLDS and not self.folds.nested:
            trained, predictions = self._race(entry)
        else:
            trained, predictions = self._train(entry, slice(None))
        record = self.mean_curve[: len(predictions)].with_predictions(predictions)
        self.members.append(FittedMember(entry.name, trained, record))
        if trained is not None:
            weighted = record.cell_weights * record.errors
            products = np.stack([weighted * other.record.errors @ self._knots.T for other in self.finished], axis=2)
            self._products = np.pad(self._products, ((0, 0), (0, 0), (0, 1), (0, 1)))  # a row and a column for this one
            self._products[:, :, -1] = self._products[..., -1] = products
        return record[self.trial]

    def _race(self, entry: Entry) -> tuple[Trained | None, Array]:
        first, predictions = self._train(entry, slice(RACED_FOLDS))
        so_far = self.blended([self.weights()] * len(self.folds))[: len(predictions)]
        if not worth_finishing(so_far.errors, so_far.values - predictions, so_far.cell_weights):
            return None, predictions
        rest, later = self._train(entry, slice(RACED_FOLDS, None))
        shares = np.array([len(first.by_fold), len(rest.by_fold)]) / len(self.folds)
        trained = Trained(Blend([first.predictor, rest.predictor], shares), first.by_fold + rest.by_fold)
        return trained, np.concatenate([predictions, later])

    def _train(self, entry: Entry, which: slice) -> tuple[Trained, Array]:
        trained = entry.model.fit_folds(self.folds[which].subsampled(entry.most_rows))
        if not isinstance(trained, Trained) or len(trained.by_fold) != len(self.folds[which]):
            raise ValueError(f"The fit_folds of {entry.name} must return Trained, with one predictor for each fold.")
        predictions = self.predictions(list(map(LinearExtrapolator, trained.by_fold, self.ranges[which])), which)
        if predictions.shape[1:] != self.data.values.shape[1:] or not np.isfinite(predictions).all():
            raise ValueError(f"{entry.name} must predict a finite number for each of a row's points. Leave it out.")
        return trained, predictions

    def predictions(self, by_fold: list[Predictor], which: slice = slice(None)) -> Array:
        """What each fold's predictor makes of that fold's test rows."""
        folds, size = self.folds[which], self.data.values.shape[1]
        pairs = zip(by_fold, folds, strict=True)
        return self._joined([predict_in_blocks(own, fold.data.features[fold.test], size) for own, fold in pairs], folds)

    def _joined(self, predictions: list[Array], folds: Folds) -> Array:
        """The folds' predictions as one table, standardised as all the data are."""
        for number, (fold, split) in enumerate(zip(folds.nested or (), folds.splits, strict=False)):
            in_units = fold.data.site_factors(fold.test) * fold.data.response.decode(predictions[number])
            predictions[number] = self.data.response.standardise(in_units / self.data.site_factors(split.test))
        return np.concatenate(predictions)

    def weights(self, rows: Array | slice = slice(None)) -> Array:
        """(members, points) the weights of the finished members, learnt from some of the tested rows."""
        products, groups = self._products[rows], self.mean_curve.groups[rows]
        if self.data.time_ordered:  # errors that follow each other are alike, so whole stretches count as one
            recency = (np.arange(len(groups)) + 0.5) / len(groups)  # later folds are more like the final model
            products, groups = products * recency[:, None, None, None], (recency * TIME_STRETCHES).astype(int)
        return blend_weights(products, groups, self.data.rng(5)) @ self._knots

    def fold_weights(self) -> list[Array]:
        """For each fold, the weights from the tested rows that it trained on; from its own, if there are none."""
        known = [np.isin(self.tested, split.train) for split in self.folds.splits]
        return [self.weights(rows if rows.any() else self.mean_curve.folds == k) for k, rows in enumerate(known)]

    def blended(self, by_fold: list[Array]) -> OutOfFold:
        """The record of a blend with weights for each fold."""
        pairs = zip(np.swapaxes(by_fold, 0, 1), self.finished, strict=True)
        parts = (weights[self.mean_curve.folds] * member.record.predictions for weights, member in pairs)
        return self.mean_curve.with_predictions(reduce(np.add, parts))

    def blend(self, weights: Array, fold: int | None = None) -> Blend:
        """The blend of the members that have any weight: for new rows, or as one fold trained them."""
        used = np.flatnonzero(weights.any(axis=1))
        kept = [trained for position in used if (trained := self.finished[position].trained)]
        return Blend([part.predictor if fold is None else part.by_fold[fold] for part in kept], weights[used])


@dataclass(frozen=True, eq=False)
class FittedBlend:
    """A `predictor` for new rows, one for each fold, and the `record` of those folds' predictions."""

    stack: Stack
    weights: Array
    training_range: TrainingRange
    predictor: Predictor
    by_fold: list[Predictor]
    record: OutOfFold

    @classmethod
    def of(cls, stack: Stack, smooths: bool) -> Self:
        """Weigh the members of a stack, extrapolate them in straight lines, and smooth their blend."""
        progress.report("Fitting the blend", len(stack.members), len(stack.members))
        folds, weights, fold_weights = stack.folds, stack.weights(), stack.fold_weights()
        blends = [LinearExtrapolator(stack.blend(own, k), stack.ranges[k]) for k, own in enumerate(fold_weights)]
        training_range = range_borne_out(folds, blends)
        rough = stack.blended(fold_weights)
        smoother = choose_smoother(rough) if smooths else None
        predictor = Smoothed.of(LinearExtrapolator(stack.blend(weights), training_range), smoother, stack.data)
        if folds.nested:
            smoother = choose_smoother(rough[stack.trial]) if smooths else None
            pairs = zip(blends, folds, strict=True)
            by_fold: list[Predictor] = [Smoothed.of(blend, smoother, fold.training) for blend, fold in pairs]
            predictions = stack.predictions(by_fold)
        else:
            by_fold = [replace(predictor, inner=blend) for blend in blends]
            predictions = predictor.apply(rough.predictions)
        return cls(stack, weights, training_range, predictor, by_fold, rough.with_predictions(predictions))


@dataclass(frozen=True, eq=False)
class FoldModel:
    """A fold's blend with its own encoders, as a function from the `outer` encoder's features to the response."""

    predictor: Predictor
    encoder: InputEncoder
    response: ResponseEncoder
    outer: InputEncoder
    bounds: tuple[float, float]

    def __call__(self, features: Features) -> Array:
        if self.encoder is not self.outer:
            with holding_warnings():  # of categories that only later rows have
                features = self.encoder.encode(self.outer.decode(features))
        predicted = self.response.decode(predict_in_blocks(self.predictor, features, self.response.support.size))
        return np.clip(self.encoder.site_factors(self.response.site_scale, features) * predicted, *self.bounds)
