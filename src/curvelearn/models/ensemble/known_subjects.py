"""What a blend does for subjects that it knows, judged by holding out some rows of each."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.inputs import Inputs
from curvelearn.data.notices import holding_warnings
from curvelearn.data.rows import subsample
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features, InputEncoder
from curvelearn.preprocessing.response import ResponseEncoder
from curvelearn.uncertainty.errors import ResidualModel

FOLDS = 4
MAX_ROWS = 4_000  # that are held out in turn, and that a second blend is fitted to
MAX_LEVELS = 200  # of subjects as a category
MOST_WEIGHT = 0.5  # of that blend, which the folds flatter: the random effects are tested without their subject's fold
SUBJECT = "(subject)"


@dataclass(frozen=True, eq=False)
class CategoryBlend:
    """A second blend, with the subject as one more category. Its members can learn how a subject bends any effect.

    Its errors differ from those of the random effects, so their mean was better than either on the grouped benchmarks.

    counts : the rows that it had of each subject
    """

    predictor: Predictor
    encoder: InputEncoder
    response: ResponseEncoder
    counts: dict[str, int]
    weight: float = 0.0

    @classmethod
    def fit(cls, model: Any, data: Dataset) -> tuple[Self, Array]:
        """Also gives its out-of-fold predictions (n, m), which are NaN for a row that it did not test."""
        inputs, y, subjects = data.source.inputs[data.rows], data.source.response[data.rows], data.labels.subjects
        blend = model._unfitted().set_params(outliers="keep", cv=None, random_state=data.seed)
        with holding_warnings():  # the first blend gave them
            blend.fit(_with_subjects(inputs, subjects), y, sample_weight=data.weights)
        record, response, held_out = blend.out_of_fold_, blend.response_, np.full(data.values.shape, np.nan)
        predicted = record.in_units(record.predictions)
        held_out[record.rows] = response.support.resample(predicted, data.response.support.grid)
        return cls(blend.predictor_, blend.encoder_, response, dict(Counter(subjects.tolist()))), held_out

    def mixed_into(self, predicted: Array, model: Any, features: Features, subjects: Array) -> Array:
        """Its share falls as `update` adds rows that it has not seen, and is zero for a subject that it has not."""
        now = pd.Series(model.subjects_.known.subjects).value_counts()
        shares = self.weight * (pd.Series(self.counts) / now).fillna(0)[subjects].to_numpy()
        if not len(rows := np.flatnonzero(shares)):
            return predicted
        with holding_warnings():
            own = self.encoder.encode(_with_subjects(model.encoder_.decode(features[rows]), subjects[rows]))
        values = self.response.decode(predict_in_blocks(self.predictor, own, self.response.support.size))
        values *= self.encoder.site_factors(self.response.site_scale, own)
        values = np.clip(self.response.support.resample(values, model.response_.support.grid), *model._mean_range)
        predicted[rows] += shares[rows, None] * (model._inside(values, features[rows]) - predicted[rows])
        return predicted


def _with_subjects(inputs: Inputs, subjects: Array) -> Inputs:
    return Inputs(inputs.columns | {SUBJECT: subjects.astype(object)})


@dataclass(frozen=True, eq=False)
class KnownSubjects:
    """The model of their `errors`, their `rmse`, and that of the same rows with their subjects unknown."""

    errors: ResidualModel
    rmse: float
    population_rmse: float
    category_blend: CategoryBlend | None

    @classmethod
    def fit(cls, model: Any, data: Dataset, tested: Array, record: OutOfFold, missing: Array) -> Self:
        """`record` and `missing` are for the rows `tested`, as in `ResidualModel.fit`."""
        groups = data.groups[tested]
        levels = np.unique(groups)
        kept = np.flatnonzero(np.isin(groups, subsample(levels, max(10, len(levels) * MAX_ROWS // len(groups)))))
        some, record, second = data[tested[kept]], record[kept], None
        predicted, inflation = _with_other_rows(model, some, record.in_units(record.predictions))
        # The second blend's folds are random, and so too kind to set a band by.
        known = _with_values(record, predicted)
        errors = ResidualModel.fit(some, known, missing[kept], data.varies, model._is_binary, inflation, True)[0]
        is_small = len(data) <= MAX_ROWS and data.n_groups <= MAX_LEVELS
        if is_small and model.effort != "low" and not (model._entries() or model.subjects_.nested):
            second, held_out = CategoryBlend.fit(model, data)
            changes = np.nan_to_num(held_out[tested[kept]] - predicted)
            weight = min(known.share_for(_with_values(record, predicted + changes).predictions), MOST_WEIGHT)
            second = replace(second, weight=weight) if weight else None
            known = _with_values(record, predicted + weight * changes)
        return cls(errors, known.rmse, record.rmse, second)


def _with_values(record: OutOfFold, predicted: Array) -> OutOfFold:
    return record.with_predictions(record.response.standardise(predicted / record.factors))


def _with_other_rows(model: Any, data: Dataset, population: Array) -> tuple[Array, Array]:
    """Each row's `population` prediction plus what its subject's rows in other folds add; and its `inflation`.

    A fold has consecutive rows of each subject, since neighbouring trials are more alike than later ones will be.
    """
    effects, in_order = model.subjects_.forgetting(), pd.Series(data.rows).groupby(data.groups)
    runs = (in_order.rank() - 1) * FOLDS // in_order.transform("size")
    folds = (runs.to_numpy(int) + data.groups) % FOLDS
    predicted, inflation = np.empty(population.shape), np.empty((len(data), 1))
    for fold in np.unique(folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        own = model._knowing(effects, data[train], population[train]) if len(train) else effects
        rows = population[test], data.features[test], data.labels.take(test)
        predicted[test], variances = model._with_effects(own, *rows)
        inflation[test] = effects.inflation(variances)
    return predicted, inflation
