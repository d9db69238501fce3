"""The base of the models that share the penalised solver, and the checks of their settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from curvelearn.data.checks import check_choice, check_number, listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.sample import Sample
from curvelearn.models.base import estimator, per_response
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.mixed.components import subject_curves, variance_components, within_variance
from curvelearn.models.mixed.design import SubjectDesign
from curvelearn.models.penalised.regression import Regression
from curvelearn.models.penalised.reweighting import ReweightedRegression
from curvelearn.models.penalised.terms import LocalTerm, Term
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import Split

TermsLike: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]

# The `group_share` in a blend. It predicts new groups, whose inputs also predict their random curves, so the
# full share cost it 3% or more.
MEMBER_GROUP_SHARE = 0.04


@estimator
class PenalisedModel(GeneralisedModel):
    """A model that is a sum of terms. A subclass says which.

    Parameters
    ----------
    random_slopes : name or list of names, optional
        Numbers or categories whose effect differs from subject to subject. It needs `groups`.
    family, exposure, trials : as in `GeneralisedModel`
    """

    always_validates: ClassVar[bool] = False
    smoothing: float = 1.0
    random_slopes: str | Sequence[str] | None = None

    def _terms(self, data: Dataset) -> tuple[list[Term], list[LocalTerm]]:
        raise NotImplementedError

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_number("smoothing", self.smoothing, 1e-12, 1e12)
        check_scalars("random_slopes", as_names(self.random_slopes), inputs)

    def _prepare(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        data = super()._prepare(X, y, groups, sample_weight)
        for name in as_names(self.random_slopes):
            if not data.has_subjects:
                raise ValueError("random_slopes needs subjects with several rows each, in no time order. Pass groups.")
            if not data.varies_within_groups(data.features.scalars[:, data.encoder.blocks[name]]).any():
                raise ValueError(f"{name!r} is constant within each subject, so it can have no random slope. Drop it.")
        return data

    def _subject_design(self, data: Dataset) -> SubjectDesign:
        return SubjectDesign.with_slopes(data, as_names(self.random_slopes))

    def _regression(
        self,
        data: Dataset,
        terms: tuple[list[Term], list[LocalTerm]],
        group_share: float = 1.0,
        subjects: SubjectDesign | None = None,
    ) -> Regression:
        """For data on the link scale. With `subjects`, a family's coefficients are those for a given subject."""
        settings = data, *terms, self.smoothing, self.always_validates, group_share
        return Regression(*settings) if data.rates is None else ReweightedRegression(subjects, *settings)

    def _fit(self, data: Dataset) -> Predictor:
        scaled, linked = self._link_scale(data)
        subjects = self._subject_design(data) if data.has_subjects else None
        regression = self._regression(scaled, self._terms(scaled), subjects=subjects)
        self._examine(regression)
        if isinstance(regression, ReweightedRegression):
            self.subjects_, self.likelihood_ = regression.effects, replace(self.likelihood_, family=regression.family)
            return linked(regression.predictor(), self.subjects_.averaged if self.subjects_ else 0.0)
        self.predictor_ = regression.predictor()
        if subjects:
            self.subjects_ = self._subject_effects(data, self._predict(data.features), regression.absorbed())
        return self.predictor_

    def _examine(self, regression: Regression) -> None:
        """Keep whatever else is wanted of the regression of a model that is fitted on its own."""

    def _learn_subjects(self, data: Dataset) -> None:
        if self.subjects_ is None:
            super()._learn_subjects(data)
        effects, mean = self._fitted_subjects(), self._as_rates(self._predict(data.features), data.features)
        names, curves = variance_components(effects, self.encoder_)
        within = within_variance(effects, data, self.likelihood_.rates_of(data), mean)
        self.variances_ = [*names, "within"], np.vstack([curves, within])

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        scale = self._link_scale(data)
        regression = self._regression(scale.data, self._terms(scale.data), MEMBER_GROUP_SHARE)
        return scale.trained(Trained(regression.predictor(), [regression.predictor(split.train) for split in splits]))

    @per_response
    def variance_components(self) -> Any:
        """The variance on the link scale, along the curve, of each source of variation: one curve each, by id.

        They are "subject", or the name of the groups; "subject: dose" for a random slope, per unit of the input
        squared; any nested groups; and "within", which is all that is left.
        """
        self._fitted_subjects()
        names, curves = self.variances_
        return self.response_.support.wrap(curves.copy(), names)

    @per_response
    def subject_curves(self, slope: str | None = None) -> Any:
        """Each known subject's predicted difference from the population, on the link scale; or that of its `slope`."""
        subjects, curves = subject_curves(self._fitted_subjects(), self.encoder_, slope)
        return self.response_.support.wrap(curves, subjects)


def as_names(setting: object) -> list[Any]:
    """A setting that may be None, one name or several."""
    return [] if setting is None else list(dict.fromkeys(setting)) if isinstance(setting, list | tuple) else [setting]


def check_scalars(what: str, names: Iterable[object], inputs: Inputs) -> None:
    """Refuse names that are not those of numbers or categories."""
    scalars = [name for name, column in inputs.columns.items() if not isinstance(column, Sample)]
    if unknown := [name for name in names if not isinstance(name, str) or name not in scalars]:
        known = f"Those are {listing(scalars, 20)}." if scalars else "X has none."
        raise ValueError(f"{what} names {listing(unknown)}, which is not among the numbers and categories. {known}")


def setting_for(setting: object, name: str, default: object = None) -> Any:
    """One input's value of a setting that is either common to all or a dict by input."""
    return setting.get(name, default) if isinstance(setting, Mapping) else setting


def kinds_for(terms: TermsLike, name: str) -> list[Any]:
    """The kinds of term that the `terms` setting gives one input."""
    kinds = setting_for(terms, name, "integral")
    return list(kinds) if isinstance(kinds, list | tuple) else [kinds]


def curves_with(terms: TermsLike, kind: str, data: Dataset) -> list[str]:
    """The input curves that have one kind of term."""
    return [name for name in data.encoder.functions if kind in kinds_for(terms, name)]


def check_names(what: str, setting: object, inputs: Inputs) -> None:
    """Refuse a setting by input that names anything but input curves."""
    curves = [name for name, column in inputs.columns.items() if isinstance(column, Sample)]
    if isinstance(setting, Mapping) and (unknown := [name for name in setting if name not in curves]):
        known = f"The input curves are {listing(curves, 20)}." if curves else "X has no curves."
        raise ValueError(f"{what} names {listing(unknown)}, which is not an input curve. {known}")


def check_terms(terms: TermsLike, allowed: Iterable[str], inputs: Inputs, y: FunctionalData) -> None:
    check_names("terms", terms, inputs)
    for name, column in inputs.columns.items():
        kinds = kinds_for(terms, name)
        for kind in kinds or [None]:  # an empty list is refused too
            check_choice("Each of terms", kind, allowed)
        if {"integral", "historical"} <= set(kinds):
            raise ValueError(
                f"terms gives {name!r} an integral term, which already holds its historical one. Drop one."
            )
        on_surfaces = isinstance(column, Sample) and not (isinstance(column, Curves) and isinstance(y, Curves))
        if on_surfaces and set(kinds) != {"integral"}:
            raise ValueError(f"Concurrent and historical terms need curves, not Surfaces. Give {name!r} 'integral'.")
