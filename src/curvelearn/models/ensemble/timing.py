"""Where peaks move in time: one regression for the aligned curves, and one for the warps that aligned them.

Added errors cannot move a peak. They lower it in one place and raise a second in another.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.rows import row_blocks, subsample
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional import warping
from curvelearn.functional.families import Family
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Axis, Grid
from curvelearn.models.ensemble.drift import without_growth
from curvelearn.models.ensemble.stacking import Entry, FittedBlend, Stack
from curvelearn.models.protocols import Predictor
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.response import ResponseEncoder
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.picks import Picks

FEWEST_ROWS, FEWEST_POINTS, TRIAL_ROWS = 20, 16, 60
# Shares of the variance. With less beyond two components, peaks move too little to matter. Aligning must then leave
# little of the second to tenth components, which on real curves without moving peaks it did not.
BEYOND_TWO, LEFT_IN_ALL, LEFT_IN_LATER = 0.04, 0.6, 0.3
TOLERATED_LOSS = 1.1  # over the blend's; then the timing model describes the curves about as well
MOST_WARPS, WARPS_PER_POINT = 48, 8  # that a mean is taken over; for each point that a typical error moves a curve by


@dataclass(frozen=True, eq=False)
class TimingRegression:
    """From features to the aligned curves, or to the delays, in their own units. It ignores the `unused` scalars."""

    predictor: Predictor
    response: ResponseEncoder
    unused: Array

    def standardised(self, features: Features) -> Array:
        scalars = features.scalars.copy()
        scalars[:, self.unused] = 0
        return self.predictor.predict(replace(features, scalars=scalars))

    def __call__(self, features: Features) -> Array:
        return self.response.decode(self.standardised(features))


@dataclass(frozen=True, eq=False)
class Retimed:
    """The predicted aligned curve, under the predicted warp plus each of the errors in `scatter`, and averaged.

    It has the share `weight` of the prediction, and `inner` has the rest.
    """

    inner: Predictor
    shapes: TimingRegression
    delays: TimingRegression
    scatter: Array
    response: ResponseEncoder
    weight: float = 1.0

    def predict(self, features: Features) -> Array:
        if not self.weight:
            return self.inner.predict(features)
        shapes, delays, axis = self.shapes(features), self.delays(features), self.response.support.axis
        total = sum(warping.unaligned(shapes, warping.valid(delays + error, axis), axis) for error in self.scatter)
        own = self.response.standardise(np.divide(total, len(self.scatter)))
        return own if self.weight == 1 else self.weight * own + (1 - self.weight) * self.inner.predict(features)


@dataclass(frozen=True, eq=False)
class Timing:
    """The two regressions and the models of their errors; the held-out `rmse` of their mean, and its `weight`."""

    shapes: TimingRegression
    delays: TimingRegression
    shape_errors: ResidualModel
    delay_errors: ResidualModel
    rmse: float
    weight: float

    def draws(self, features: Features, widening: Array, rows: Array, picks: Picks, rng: np.random.Generator) -> Array:
        """(draws, rows, m) curves for some `rows` of the features, with errors times their `widening` (n, 1)."""
        axis = self.shapes.response.support.axis
        drawn = np.empty((len(picks), len(rows), len(axis)))
        for block in row_blocks(len(rows), 4 * len(picks) * len(axis)):
            own = features[rows[block]], widening[rows[block]], picks[block], rng
            shapes, delays = _drawn(self.shapes, self.shape_errors, *own), _drawn(self.delays, self.delay_errors, *own)
            curves = warping.unaligned(shapes, warping.valid(delays, axis), axis)
            drawn[:, block] = curves.reshape(len(picks), -1, len(axis))
        return drawn


def _drawn(
    part: TimingRegression,
    errors: ResidualModel,
    features: Features,
    widening: Array,
    picks: Picks,
    rng: np.random.Generator,
) -> Array:
    predicted = part.standardised(features)
    drawn = predicted + widening * errors.spreads(features, predicted) * errors.unconditional.draw(picks, rng)
    return part.response.decode(drawn.reshape(-1, predicted.shape[1]))


@dataclass(frozen=True, eq=False)
class _Part:
    """One of the two regressions, as it is being fitted."""

    folds: Folds
    blend: FittedBlend

    @classmethod
    def fit(cls, folds: Folds, sample: FunctionalData) -> Self:
        """`sample` has a row for each of `folds.data`."""
        response = ResponseEncoder(fpca := FPCA.fit(sample), fpca.support.grid)
        table = response.standardise(sample.values)

        def with_response(data: Dataset) -> Dataset:
            values = table[np.searchsorted(folds.data.rows, data.rows)]
            return without_growth(replace(data, response=response, values=values, counts=None))

        stack = Stack(folds.map(with_response))
        for name in ("linear", "kernel"):
            stack.add(Entry(name, make_model(name), most_rows=20_000))
        return cls(stack.folds, FittedBlend.of(stack, smooths=True))

    def regressions(self) -> list[TimingRegression]:
        """For new rows, and then for each fold."""
        encodings = [self.folds.data, *(fold.data for fold in self.folds)]
        return [
            TimingRegression(predictor, data.response, data.encoder.growing_columns)
            for predictor, data in zip([self.blend.predictor, *self.blend.by_fold], encodings, strict=True)
        ]

    def errors(self) -> ResidualModel:
        data, record = self.folds.data, self.blend.record
        return ResidualModel.fit(data[self.blend.stack.tested], record, np.zeros(record.values.shape), data.varies)[0]


def wants_timing(setting: bool | str, data: Dataset, family: Family, alone: bool) -> bool:
    """Whether an `align` setting calls for the two regressions. A model that is `alone` keeps its predictions."""
    response, grid = data.response, data.response.support
    obstacles = {
        f"dense curves of at least {FEWEST_POINTS} points": grid.is_surface
        or response.fpca.sparse
        or grid.size < FEWEST_POINTS,
        f"at least {FEWEST_ROWS} curves": len(data) < FEWEST_ROWS,
        "family='gaussian'": not family.is_gaussian,
        "sites of like size": response.site_scale is not None,
    }
    lacking = [need for need, is_lacking in obstacles.items() if is_lacking]
    if setting == "auto":
        return not (lacking or alone) and _peaks_move(data)
    if setting and lacking:
        raise ValueError(f"To align {grid.name!r}, the model needs {' and '.join(lacking)}. Leave align as 'auto'.")
    return bool(setting)


def _peaks_move(data: Dataset) -> bool:
    """A quick look at some curves, so that ordinary data are spared the two regressions."""
    variances = data.response.fpca.variances
    if not variances[2:].sum() > BEYOND_TWO * variances.sum():
        return False
    curves, axis = data.response.decode(subsample(data, TRIAL_ROWS).filled), data.response.support.axis
    aligned = warping.aligned(curves, warping.Template.fit(curves, axis, rounds=0).delays(curves), axis)
    before, after = (np.linalg.svd(own - own.mean(axis=0), compute_uv=False) ** 2 for own in (curves, aligned))
    return bool(after.sum() < LEFT_IN_ALL * before.sum() and after[1:10].sum() < LEFT_IN_LATER * before[1:10].sum())


def with_timing(blend: FittedBlend, folds: Folds, always: bool) -> tuple[FittedBlend, Timing | None]:
    """The blend with the timing model mixed in, as far as held-out errors bear it out; and that model, if they do.

    With `always`, it predicts alone, and under the predicted warp alone: a typical curve, in place of the mean.
    """
    shapes, delays = (_Part.fit(folds, sample) for sample in _split(folds.data))
    scatter = np.zeros((1, len(warping.KNOTS))) if always else _scatter(delays.blend.record, folds.data.values.shape[1])
    responses = [folds.data.response, *(fold.data.response for fold in folds)]
    parts = zip([blend.predictor, *blend.by_fold], shapes.regressions(), delays.regressions(), responses, strict=True)
    whole, *by_fold = (Retimed(inner, shape, delay, scatter, response) for inner, shape, delay, response in parts)
    record = blend.record
    own = record.with_predictions(blend.stack.predictions([*by_fold]))
    if not always and own.loss > TOLERATED_LOSS * record.loss:
        return blend, None
    weight = 1.0 if always else record.share_for(own.predictions)
    timing = Timing(whole.shapes, whole.delays, shapes.errors(), delays.errors(), own.rmse, weight)
    return replace(
        blend,
        predictor=replace(whole, weight=weight),
        by_fold=[replace(predictor, weight=weight) for predictor in by_fold],
        record=record.with_predictions(weight * own.predictions + (1 - weight) * record.predictions),
    ), timing


def _split(data: Dataset) -> tuple[FunctionalData, FunctionalData]:
    """The aligned curves, and their delays."""
    curves, grid = data.response.decode(data.filled), data.response.support
    delays = warping.Template.fit(subsample(curves, 3 * TRIAL_ROWS), grid.axis).delays(curves)
    return grid.wrap(warping.aligned(curves, delays, grid.axis)), Grid((Axis(warping.KNOTS),)).wrap(delays)


def _scatter(record: OutOfFold, n_points: int) -> Array:
    """Held-out errors of the delays, at evenly spaced quantiles of their mean. Few will do if they span few points."""
    errors = record.units * record.errors
    count = min(len(errors), MOST_WARPS, 1 + int(WARPS_PER_POINT * record.rmse * n_points))
    chosen = errors[np.argsort(errors.mean(axis=1))[((np.arange(count) + 0.5) * len(errors) / count).astype(int)]]
    return chosen - chosen.mean(axis=0)
