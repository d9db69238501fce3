"""One response to predict: its splits, and a model's score on one of them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.inputs import Functions, Inputs
from curvelearn.data.sample import Sample
from curvelearn.data.tables import take_rows
from curvelearn.encoded.dataset import MIN_ROWS
from curvelearn.encoded.splits import Fold, make_folds
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.observations import Observations
from curvelearn.functional.support import support_of
from curvelearn.models.base import CurveModel


@dataclass(frozen=True)
class Problem:
    """The inputs, both as the user gave them and as checked, and one response."""

    X: Any
    inputs: Inputs
    y: Functions
    groups: Array
    weights: Array

    def splits(self, folds: int, repeats: int, time_ordered: bool, seed: int) -> list[Fold]:
        seen = self.y.n_observed > 0
        if not seen.all():
            message = f"The response has no observed value for {listing(self.y.labels[~seen])}, so they are not scored."
            warn(message)
        rows = np.flatnonzero(seen & (self.weights > 0))
        count, least = len(np.unique(self.groups[rows])), 4 if time_ordered else 2
        rng, splits = np.random.default_rng(seed), []
        for _ in range(repeats if count >= least else 0):
            splits += make_folds(self.groups[rows], folds, time_ordered, rng)
        if not splits or min(len(fold.train) for fold in splits) < MIN_ROWS:
            raise ValueError(
                f"There are too few curves to compare models: {len(rows)} with a response, in {count} groups. "
                f"Comparing needs {least} groups, and {MIN_ROWS} curves to train on in every split."
            )
        return [Fold(rows[fold.train], rows[fold.test]) for fold in splits]

    def score(self, model: Any, fold: Fold) -> dict[str, Any]:
        """The held-out error of a fresh copy of the model; with no model, that of the mean curve."""
        start, seen = time.perf_counter(), Observations(self.y[fold.test])
        predicted = self._mean_curve(fold, seen) if model is None else self._predicted(clone(model), fold, seen)
        seconds, rmse = time.perf_counter() - start, seen.rmse(predicted, self.weights[fold.test])
        return {"rmse": rmse, "seconds": seconds, "n_train": len(fold.train), "n_test": len(fold.test)}

    def _mean_curve(self, fold: Fold, seen: Observations) -> Array:
        fpca = FPCA.fit(self.y[fold.train], "response")
        return seen.of(np.broadcast_to(fpca.mean, (len(fold.test), fpca.support.size)), fpca.support)

    def _predicted(self, model: Any, fold: Fold, seen: Observations) -> Array:
        """Predictions at the observed points of the test rows."""
        y, groups, extras = self.y[fold.train], self.groups[fold.train], {}
        if len(np.unique(groups)) > 1 and has_fit_parameter(model, "groups"):
            extras["groups"] = groups
        if (self.weights != 1).any():
            extras["sample_weight"] = self.weights[fold.train]
        if isinstance(model, CurveModel):
            model.fit(self.inputs[fold.train], y, **extras)
            return Observations(model.predict(self.inputs[fold.test], at=seen.sample)).values
        predicted = model.fit(self._as_given(fold.train), y, **extras).predict(self._as_given(fold.test))
        support = support_of(predicted if isinstance(predicted, Functions) else y)
        return seen.of(np.asarray(predicted).reshape(len(fold.test), -1), support)

    def _as_given(self, rows: Array) -> Any:
        """Rows of X in the form that the user gave, which a pipeline may rely on."""
        if (table := take_rows(self.X, rows)) is not None:
            return table
        if isinstance(self.X, Mapping):
            return self.inputs[rows].columns
        return self.X[rows] if isinstance(self.X, Sample) else np.asarray(self.X)[rows]
