"""The rows that are passed with a fitted model, and whether they are those that it was fitted on."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import subsample
from curvelearn.data.types import ColumnLike, InputsLike, ResponseLike
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.dataset import as_weights
from curvelearn.preprocessing.encoders import CategoryEncoder, InputEncoder
from curvelearn.preprocessing.response import ResponseEncoder
from curvelearn.preprocessing.splitters import GroupsLike, PassedGroups


@dataclass(frozen=True, eq=False)
class PassedRows:
    """Checked inputs and response, less the bad readings of training, which `as_given` still has."""

    inputs: Inputs
    actual: FunctionalData
    as_given: tuple[Inputs, FunctionalData]
    groups: GroupsLike | None
    sample_weight: ColumnLike | None

    @classmethod
    def of(
        cls, model: CurveModel, X: InputsLike, y: ResponseLike, groups: GroupsLike | None, weights: ColumnLike | None
    ) -> Self:
        inputs, actual = model.encoder_.match(X, type(model).__name__), model._as_actual(y)
        model.response_.check(actual, inputs, "y")
        named = actual.renamed(str(model.response_.support.name))
        return cls(*model.screening_.without_found(inputs, actual), (inputs, named), groups, weights)

    @property
    def group_codes(self) -> Array:
        return PassedGroups.of(self.groups, len(self.actual)).codes

    @cached_property
    def weights(self) -> Array:
        return as_weights(self.sample_weight, len(self.actual))

    @cached_property
    def usable(self) -> Array:
        """The rows that have a positive weight and an observed response."""
        if not len(rows := np.flatnonzero((self.actual.n_observed > 0) & (self.weights > 0))):
            raise ValueError("y has no observed value, so there is nothing to score.")
        return rows

    def trained(self, model: CurveModel) -> bool:
        """Whether these rows, in any order, give the model's encoders. Means and spreads serve as a fingerprint."""
        inputs, actual = self.inputs, self.actual
        if len(self.usable) < len(actual):
            inputs, actual = inputs[self.usable], actual[self.usable]
        if not _same(model.response_.fpca, ResponseEncoder.fit(actual, inputs, bool(model.response_.site_scale)).fpca):
            return False
        encoders = InputEncoder.fit(inputs, False, model.encoder_.site_scales).encoders
        return all(_same(encoder, encoders[name]) for name, encoder in model.encoder_.encoders.items())

    def follow(self, model: CurveModel, record: OutOfFold) -> bool:
        """Whether the rows stand where the record has them, judging by a sample. X and y must agree on that."""
        record = subsample(record, 200)
        if record.rows.max() >= len(self.actual):
            return False
        inputs = self.inputs[record.rows]
        gaps = model.response_.encode(self.actual[record.rows], inputs)[0] - record.values
        # Near copies were averaged, which moves a row by much less than its distance from another.
        y_follows = np.square(gaps).sum() <= 0.02 * np.square(record.values).sum()
        if y_follows != np.allclose(model.encoder_.encode(inputs).checksums(), record.checksums, atol=1e-3):
            raise ValueError("The rows of X and y are not paired as in fit. Pass both in their original order.")
        return bool(y_follows)


def _same(fitted: Any, other: Any) -> bool:
    if type(fitted) is not type(other) or isinstance(fitted, CategoryEncoder):
        return bool(fitted == other)
    if np.shape(fitted.mean) != np.shape(other.mean):
        return False
    gaps = np.append(fitted.mean - other.mean, fitted.std - other.std)
    return bool(np.abs(gaps).max() <= 1e-6 * fitted.std + 1e-12 * np.abs(fitted.mean).max())
