"""The errors of a blend for subjects that it knows, by holding out some rows of each."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.uncertainty.errors import ResidualModel

FOLDS = 4
MAX_ROWS = 4_000  # about, as subjects stay whole


@dataclass(frozen=True, eq=False)
class KnownSubjects:
    """The model of those `errors`, their `rmse`, and that of the same rows with their subjects unknown."""

    errors: ResidualModel
    rmse: float
    population_rmse: float

    @classmethod
    def fit(cls, model: Any, data: Dataset, record: OutOfFold, missing: Array, varies: Array) -> Self:
        """Each row of `data` is predicted by the fold that lacked its subject, plus what its subject's other rows add.

        The arguments are those of `ResidualModel.fit`.
        """
        levels, effects = np.unique(data.groups), model.subjects_.forgetting()
        kept = np.flatnonzero(np.isin(data.groups, subsample(levels, max(10, len(levels) * MAX_ROWS // len(data)))))
        data, record, folds = data[kept], record[kept], np.empty(len(kept), int)
        folds[np.lexsort([data.rng(8).random(len(data)), data.groups])] = np.arange(len(data)) % FOLDS
        population = record.in_units(record.predictions)
        predicted, inflation = np.empty(population.shape), np.empty((len(data), 1))
        for fold in np.unique(folds):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            own = model._knowing(effects, data[train], population[train]) if len(train) else effects
            rows = population[test], data.features[test], data.labels.take(test)
            predicted[test], variances = model._with_effects(own, *rows)
            inflation[test] = effects.inflation(variances)
        known = record.with_predictions(record.response.standardise(predicted / record.factors))
        errors = ResidualModel.fit(data, known, missing[kept], varies, model._is_binary, inflation)[0]
        return cls(errors, known.rmse, record.rmse)
