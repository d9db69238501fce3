"""Rows of data, and predictions for them by predictors that never saw them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import Functions, Inputs
from curvelearn.encoded.dataset import as_weights
from curvelearn.encoded.response import ResponseCode
from curvelearn.encoded.splits import group_codes
from curvelearn.explain.probing import Predict
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.site_scales import divided, site_factors


@dataclass(frozen=True, eq=False)
class Rows:
    """Checked data, less the bad readings of training. `positions` says where each row stands in what was passed."""

    inputs: Inputs
    actual: Functions
    weights: Array
    groups: Array
    positions: Array

    @classmethod
    def checked(cls, model: CurveModel, X: Any, y: Any, groups: Any, sample_weight: Any) -> Self:
        inputs, actual = model.encoder_.match(X, type(model).__name__), model._as_actual(y)
        model.response_.check(actual, inputs, "y")
        (inputs, actual), count = model.screening_.without_found(inputs, actual), len(actual)
        return cls(inputs, actual, as_weights(sample_weight, count), group_codes(groups, count), np.arange(count))

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Array) -> Self:
        if np.array_equal(rows, np.arange(len(self))):
            return self
        parts = self.inputs[rows], self.actual[rows], self.weights[rows], self.groups[rows], self.positions[rows]
        return type(self)(*parts)

    def usable(self) -> Self:
        """The rows that have a positive weight and an observed response."""
        rows = np.flatnonzero((self.actual.n_observed > 0) & (self.weights > 0))
        if not len(rows):
            raise ValueError("y has no observed value, so there is nothing to score.")
        return self[rows]

    def on_grid(self, response: ResponseCode) -> tuple[Array, Array]:
        """The response on the working grid, in its own units, and the count of observations behind each value."""
        values, counts = response.encode(self.at_common_scale(response))
        values = response.decode(values) * site_factors(response.site_scale, self.inputs)[:, None]
        return values, np.broadcast_to(1.0, values.shape) if counts is None else counts

    def at_common_scale(self, response: ResponseCode) -> Any:
        """The response as the model encodes it."""
        return divided(self.actual, response.site_scale.factors(self.inputs)) if response.site_scale else self.actual


@dataclass(frozen=True, eq=False)
class Tested:
    """Row i of `data` has the prediction `predictions[i]` on the working grid, from `predictors[fold_of[i]]`."""

    model: CurveModel
    data: Rows
    predictions: Array
    predictors: Sequence[Predict]
    fold_of: Array

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, rows: Array) -> Self:
        return replace(self, data=self.data[rows], predictions=self.predictions[rows], fold_of=self.fold_of[rows])

    def shares(self) -> list[tuple[Predict, Array]]:
        """Each predictor, with the rows that it never saw."""
        return [(self.predictors[fold], np.flatnonzero(self.fold_of == fold)) for fold in np.unique(self.fold_of)]
