"""The base of the models that learn each subject's own curves from `groups`."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.types import InputsLike, ResponseLike
from curvelearn.models.base import CurveModel, estimator
from curvelearn.models.likelihood import Likelihood
from curvelearn.models.mixed.design import SubjectDesign
from curvelearn.models.mixed.effects import Rows, SubjectEffects
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import GroupLabels, GroupsLike, PassedGroups

NO_SUBJECTS = (
    "The model knows no subjects. It learns them from fit(..., groups=), if some have several rows and the rows are "
    "not time_ordered."
)


class Predicted(NamedTuple):
    """(n, m) predictions on the working grid; the rows whose subject is known; their posterior variances."""

    values: Array
    known: Array
    variances: Array | None = None


@estimator
class MixedModel(CurveModel):
    """A model of the population, to which each subject that is named in `groups` adds a random curve of its own.

    Attributes
    ----------
    subjects_ : the variances of those curves and what is known of each subject; None without groups
    """

    # A model from a file of an earlier format has none of its own.
    subjects_: SubjectEffects | None = field(default=None, init=False)
    likelihood_: Likelihood = field(default=Likelihood(), init=False)

    def _adopt(self, predictor: Predictor, data: Dataset) -> Self:
        super()._adopt(predictor, data)
        if data.has_subjects:
            self._learn_subjects(data)
        return self

    def _learn_subjects(self, data: Dataset) -> None:
        """Set `subjects_`, once the population has been fitted."""
        self.subjects_ = self._subject_effects(data, self._predict(data.features), (1 / len(data), 1 / data.n_groups))

    def _subject_design(self, data: Dataset) -> SubjectDesign:
        return SubjectDesign.flexible(replace(data, features=self.likelihood_.exposure.hidden(data.features)))

    def _subject_effects(self, data: Dataset, predicted: Array, absorbed: tuple[float, float]) -> SubjectEffects:
        """Fitted about some predictions of the population. `absorbed` is as in `estimate_variances`."""
        design, rates = self._subject_design(data), self.likelihood_.rates_of(data)
        rows, mean = Rows(data.labels, design(data.features)), self._as_rates(predicted, data.features)
        rates = rates.with_dispersion(mean, ("poisson", "negative_binomial"))  # or a few large counts would decide all
        self.likelihood_ = replace(self.likelihood_, family=rates.family)
        eta, (working, weights) = rates.family.link(mean), rates.working(rates.start(mean))
        effects = SubjectEffects.empty(design, rows, data.response.fpca, working - eta, weights)
        if design.is_flexible:
            effects = effects.with_slope_within(data.labels, eta, *rates.working(eta))
        return effects.with_rates(rows, rates, mean, absorbed)

    def _knowing(self, effects: SubjectEffects, data: Dataset, predicted: Array) -> SubjectEffects:
        """The effects with some more training rows known, for which the population has `predicted` this."""
        rows = Rows(data.labels, effects.design(data.features))
        return effects.with_rates(rows, self.likelihood_.rates_of(data), self._as_rates(predicted, data.features))

    def _sizes(self, features: Features) -> Array:
        return self.likelihood_.exposure(features) * self._site_factors(features)

    def _as_rates(self, values: Array, features: Features) -> Array:
        return self.likelihood_.family.inside(values / self._sizes(features), self.likelihood_.margin)

    @property
    def _mean_range(self) -> tuple[float, float]:
        """As `response_range_`, less the ends that the family's mean cannot reach."""
        likelihood, (low, high) = self.likelihood_, self.response_range_
        if likelihood.family.is_gaussian or likelihood.exposure.name:
            return low, high
        ends = likelihood.exposure.number * likelihood.family.inside(np.array([0, np.inf]), likelihood.margin)
        return tuple(np.clip(ends, low, high).tolist())

    def _predict(self, features: Features, predictor: Predictor | None = None) -> Array:
        return self._inside(super()._predict(features, predictor), features)

    def _inside(self, values: Array, features: Features) -> Array:
        """Predictions, kept to the means that the family can have."""
        if self.likelihood_.family.is_gaussian:
            return values
        return self._as_rates(values, features) * self._sizes(features)

    def _predict_groups(self, features: Features, groups: GroupsLike | None) -> Predicted:
        values, effects = self._predict(features), self.subjects_
        if groups is None or effects is None:
            if groups is not None:
                warn(f"groups is not used. {NO_SUBJECTS}")
            return Predicted(values, np.zeros(0, int))
        labels = self._labels(groups, len(features))
        if not len(known := np.flatnonzero(effects.knows(labels))):
            return Predicted(values, known)
        values[known], variances = self._for_known(values[known], features[known], labels.take(known))
        return Predicted(values, known, variances)

    def _for_known(self, population: Array, features: Features, labels: GroupLabels) -> tuple[Array, Array]:
        return self._with_effects(self._fitted_subjects(), population, features, labels)

    def _with_effects(
        self, effects: SubjectEffects, population: Array, features: Features, labels: GroupLabels
    ) -> tuple[Array, Array]:
        """The predictions for some rows given their subjects, and the variances of `Posterior.predict`."""
        family, sizes = self.likelihood_.family, self._sizes(features)
        means, variances = effects.predict_components(Rows(labels, effects.design(features)))
        eta = effects.baseline(family, self._as_rates(population, features)) + means @ effects.basis.T
        rates = family.inside(family.posterior_mean(eta, variances @ effects.band_variances), self.likelihood_.margin)
        return np.clip(sizes * rates, *self.response_range_), variances

    def _labels(self, groups: GroupsLike, n_rows: int) -> GroupLabels:
        """The groups of new rows. Without the visit of a nested model, it is a new one."""
        assert self.subjects_ is not None
        names, labels = self.subjects_.names, GroupLabels.of(groups, n_rows)
        if labels.visits is not None and labels.names == names[::-1]:
            return GroupLabels(labels.visits, labels.subjects, names)
        if labels.visits is not None and len(names) == 1:
            raise ValueError(f"groups has two columns, but the model was fitted with one. Pass only the {names[0]}.")
        return labels

    def _at(self, target: Any, values: Array) -> FunctionalData:
        return target.wrap(np.clip(target.sample(values), *self._mean_range))

    def _predictions(self, features: Features, groups: GroupsLike | None) -> Array:
        return self._predict_groups(features, groups).values

    def update(self, X: InputsLike, y: ResponseLike, *, groups: GroupsLike) -> Self:
        """Take in more curves of some subjects, new or known, with no refit.

        Only those subjects' own curves change. The population, the variances and the tests stay as they were fitted.
        Each call adds its rows, so pass a curve only once.
        """
        self._check_fitted()
        if self.responses_ is None:
            self.subjects_ = self._updated(X, y, groups)
            return self
        if not isinstance(y, Mapping) or not y.keys() <= self.responses_.keys():
            raise ValueError(f"y must be a dict of some of the responses {listing(self.responses_)}.")
        updated = {name: self.responses_[name]._updated(X, part, groups) for name, part in y.items()}
        for name, effects in updated.items():
            self.responses_[name].subjects_ = effects
        return self

    def _updated(self, X: Any, y: Any, groups: GroupsLike) -> SubjectEffects:
        effects = self._fitted_subjects()
        inputs, features, _ = self._encode_and_flag(X)
        actual, predicted = self._as_actual(y), self._predict(features)
        expected = self._at(self.response_.target(actual, inputs, "y"), predicted)
        self._check_values(inputs, actual)
        PassedGroups.of(groups, len(inputs))  # which refuses a missing label
        labels = self._labels(groups, len(inputs))
        if labels.visits is None and effects.nested:
            raise ValueError(f"The model has nested groups, so update needs both {listing(effects.names)} in groups.")
        values, counts = self.response_.encode(self._screened(actual, expected, inputs, "left out"), inputs)
        weights = np.ones((len(values), 1)) if counts is None else counts
        if len(empty := np.flatnonzero(~weights.any(axis=1))):
            warn(f"The response has no observed value for {listing(actual.labels[empty])}, so those rows add nothing.")
        if not len(used := np.flatnonzero(weights.any(axis=1))):
            return effects
        rates = self.likelihood_.rates(self.response_, values, weights, features, self._site_factors(features))
        rows, mean = Rows(labels, effects.design(features)), self._as_rates(predicted, features)
        return effects.with_rates(rows.take(used), rates.take(used), mean[used])

    def _check_values(self, inputs: Inputs, y: FunctionalData) -> None:
        """Refuse values of the response that the model's family cannot give."""

    def _fitted_subjects(self) -> SubjectEffects:
        if self.subjects_ is None:
            raise ValueError(NO_SUBJECTS)
        return self.subjects_
