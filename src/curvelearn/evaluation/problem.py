"""One response to predict: its splits, and a model's score on one of them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.notices import holding_warnings
from curvelearn.data.sample import Sample
from curvelearn.data.tables import take_rows
from curvelearn.data.types import InputsLike
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import grid_of
from curvelearn.functional.observations import Observations
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.dataset import MIN_ROWS, Dataset
from curvelearn.preprocessing.outliers.screening import RESPONSE
from curvelearn.preprocessing.outliers.table import warn_of_outliers
from curvelearn.preprocessing.splitters import PassedGroups, Split, SplitterLike, as_splitter, make_splits


@dataclass(frozen=True)
class Problem:
    """The inputs, both as the user gave them and as checked, and one response.

    scored : the response less its bad readings. Each model is fitted to `y`, and does with those what it will
    rows : those to split, which have a response and are not copies
    groups : the `passed_groups`, with near-duplicates joined
    """

    X: Any
    inputs: Inputs
    y: FunctionalData
    scored: FunctionalData
    rows: Array
    passed_groups: PassedGroups
    groups: Array
    weights: Array

    @classmethod
    def of(
        cls,
        X: InputsLike,
        inputs: Inputs,
        y: FunctionalData,
        passed: PassedGroups,
        weights: Array,
        time_ordered: bool,
        screens: bool,
    ) -> Self:
        """The rows as a model takes them, so that repeats share a split and bad readings are not scored."""
        seen, groups = y.n_observed > 0, passed.codes
        if not seen.all():
            warn(f"The response has no observed value for {listing(y.labels[~seen])}, so they are not scored.")
        rows = np.flatnonzero(seen & (weights > 0))
        if len(rows) < MIN_ROWS or not np.ptp(groups[rows]):
            return cls(X, inputs, y, y, rows, passed, groups, weights)  # `splits` says what is lacking
        with holding_warnings():
            data = Dataset.build(inputs, y, groups, weights, time_ordered, 0, screens)
        screening, joined, merged = data.source.screening, groups.copy(), weights.copy()
        joined[data.rows] = data.groups
        if data.source.n_copies:
            merged[data.rows] = data.weights if np.ptp(data.weights) > 1e-9 else 1.0
        if RESPONSE in screening.found:
            warn_of_outliers({y.name or "response": screening.found[RESPONSE]}, "left out of the scores")
        return cls(X, inputs, y, data.source.response, data.rows, passed, joined, merged)

    @property
    def n_bad(self) -> int:
        return int(self.y.n_observed.sum() - self.scored.n_observed.sum())

    def splits(self, cv: SplitterLike, repeats: int, time_ordered: bool, seed: int) -> list[Split]:
        rows, groups, splits = self.rows, self.groups[self.rows], []
        count, least = len(np.unique(groups)), 4 if time_ordered else 2
        for repeat in range(repeats if count >= least else 0):
            splitter = as_splitter(cv, time_ordered, seed + repeat)
            splits += make_splits(splitter, self.passed_groups, rows, groups, time_ordered)
        if len(splits) == 1:
            raise ValueError("cv makes one split, and a paired test needs two or more. Use more splits.")
        if not splits or min(len(split.train) for split in splits) < MIN_ROWS:
            raise ValueError(
                f"There are too few curves to compare models: {len(rows)} with a response, in {count} groups. "
                f"Comparing needs {least} groups, and {MIN_ROWS} curves to train on in every split."
            )
        return [Split(rows[split.train], rows[split.test]) for split in splits]

    def score(self, model: BaseEstimator | None, fold: Split) -> dict[str, Any]:
        """The held-out error of a fresh copy of the model; with no model, that of the mean curve."""
        start, seen = time.perf_counter(), Observations(self.scored[fold.test])
        predicted = self._mean_curve(fold, seen) if model is None else self._predicted(clone(model), fold, seen)
        seconds, rmse = time.perf_counter() - start, seen.rmse(predicted, self.weights[fold.test])
        return {"rmse": rmse, "seconds": seconds, "n_train": len(fold.train), "n_test": len(fold.test)}

    def _mean_curve(self, fold: Split, seen: Observations) -> Array:
        fpca = FPCA.fit(self.scored[fold.train], "response")
        return seen.of(np.broadcast_to(fpca.mean, (len(fold.test), fpca.support.size)), fpca.support)

    def _predicted(self, model: Any, fold: Split, seen: Observations) -> Array:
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
        support = grid_of(predicted if isinstance(predicted, FunctionalData) else y)
        return seen.of(np.asarray(predicted).reshape(len(fold.test), -1), support)

    def _as_given(self, rows: Array) -> Any:
        """Rows of X in the form that the user gave, which a pipeline may rely on."""
        if (table := take_rows(self.X, rows)) is not None:
            return table
        if isinstance(self.X, Mapping):
            return self.inputs[rows].columns
        return self.X[rows] if isinstance(self.X, Sample) else np.asarray(self.X)[rows]
