"""CurveRegressor: the blend that needs no tuning, with bands, samples and updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone, is_regressor

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs, as_response
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.families import GAUSSIAN, LINKS, Family
from curvelearn.functional.monotone import DIRECTIONS, direction_for
from curvelearn.models.base import CurveModel, estimator, per_response
from curvelearn.models.ensemble.drift import fit_fading
from curvelearn.models.ensemble.floor import with_floor
from curvelearn.models.ensemble.known_subjects import KnownSubjects
from curvelearn.models.ensemble.lineup import EFFORTS, add_default_members, default_splitter
from curvelearn.models.ensemble.noise_free import check_runs, is_noise_free
from curvelearn.models.ensemble.outside import OutsideMember
from curvelearn.models.ensemble.probabilistic import ProbabilisticModel
from curvelearn.models.ensemble.runs import with_runs
from curvelearn.models.ensemble.stacking import Entry, FittedBlend, FoldModel, Stack
from curvelearn.models.ensemble.summary import Validation, member_table, summary_text
from curvelearn.models.ensemble.timing import wants_timing, with_timing
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.likelihood import Likelihood
from curvelearn.models.protocols import Member, Predictor
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.outliers.screening import RESPONSE
from curvelearn.preprocessing.response import response_bounds
from curvelearn.preprocessing.splitters import GroupLabels, SplitterLike
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.missing import Donors, missing_variances

MemberLike: TypeAlias = str | Member | BaseEstimator


class UnsavedSettingError(ValueError):
    """A loaded model cannot be fitted again, as its file lacks one of its settings."""


@dataclass(frozen=True)
class UnsavedSetting:
    """What a model file keeps of a splitter or an outside member: its name, as loading must run no code."""

    name: str


@estimator
class CurveRegressor(ProbabilisticModel):
    """A blend of a Gaussian process, networks, trees and a linear model, weighted by held-out error.

    The same held-out errors calibrate its bands, quantiles and samples, and say how to update a
    prediction once part of the response has been seen.

    Parameters
    ----------
    models : list of short names or models, optional
        Blend only these. One model alone keeps its predictions and gains bands. A scikit-learn regressor sees the
        inputs' principal component scores and scalars. It is saved if linear, a tree or a random forest.
    effort : "low", "normal" or "high"
        "low" blends only the linear model and the Gaussian process, and compiles nothing. "high" adds
        members and repeats, and takes several times longer.
    cv : int, splitter or list of (train, test) positions, optional
        The folds that weigh the members and calibrate the bands: by default five, of whole groups, or forward in
        time. Any of scikit-learn's splitters that needs no y will do. A row counts only in the first that tests it.
    response_range : "auto", None or (low, high)
        Predictions, bands and samples stay within it; either end may be None. "auto" is [0, 1] for a response
        that stays there, and zero or more for one that is never negative.
    family : "auto", or as in `GeneralisedModel`, like `exposure` and `trials`
        "auto" recognises zeros and ones, and counts. Their means stay above zero, and their draws are whole numbers.
    monotone : "auto", "increasing", "decreasing" or None
        Predictions, bands and draws only rise, or only fall. "auto" does so if every training curve does.
    align : "auto", True or False
        Model the timing of peaks apart from their shape. "auto" does where held-out errors support it, and predicts
        the mean. True predicts the typical curve, which keeps its height even if its timing is uncertain.
    noise_free : "auto", True or False
        The same inputs always give the same response, as with a simulator. Predictions then pass through the training
        rows, and bands grow with the distance from them. "auto" asks the Gaussian process.
    outliers, time_ordered, random_state : as for every `CurveModel`

    Attributes
    ----------
    members_ : list of dicts, each member's `name`, held-out `rmse`, `weight` and whether it was `dropped`
    out_of_fold_ : `OutOfFold`, each tested row's prediction by the fold that held it out
    validation_ : the blend's held-out `rmse`, beside `mean_curve_rmse`, with `n_curves` and the `scheme`
    monotone_, aligned_, noise_free_ : what those three settings came to
    """

    takes_surfaces = scales_sites = True
    families = ("auto", *LINKS)
    models: MemberLike | Sequence[MemberLike] | None = field(default=None, kw_only=False)
    family: str = "auto"
    effort: str = "normal"
    cv: SplitterLike = None
    response_range: str | tuple[float | None, float | None] | None = "auto"
    monotone: str | None = "auto"
    align: bool | str = "auto"
    noise_free: bool | str = "auto"
    out_of_fold_: OutOfFold | None = field(default=None, init=False)  # a file of an earlier format has none

    def _named_members(self) -> list[Any]:
        return [] if self.models is None else [*self.models] if isinstance(self.models, list | tuple) else [self.models]

    def _entries(self, family: Family | None = None) -> list[Entry]:
        """The members that the user named, of which those given by a short name take the `family`; perhaps none."""
        wanted = self._named_members()
        if self.models is not None and not wanted:
            raise ValueError("models is empty. Name at least one model, or leave it as None.")
        entries = [Entry(item if isinstance(item, str) else type(item).__name__, _as_member(item)) for item in wanted]
        for item, entry in zip(wanted, entries, strict=True):
            if family and isinstance(item, str) and isinstance(entry.model, GeneralisedModel):
                entry.model.set_params(**self._settings_for(family))
        if any(isinstance(entry.model, CurveRegressor) for entry in entries):
            if len(wanted) == 1 and isinstance(wanted[0], str):
                return []
            raise ValueError("A blend cannot be a member of a blend. Leave models as None for the default.")
        return entries

    def _settings_for(self, family: Family) -> dict[str, Any]:
        return {"family": family.name, "exposure": self.exposure, "trials": self.trials}

    @property
    def _named_family(self) -> Family:
        if self.family != "auto":
            return Family(self.family)
        return Family("binomial" if self.trials is not None else "gaussian" if self.exposure is None else "poisson")

    def _family_of(self, y: FunctionalData) -> Family:
        if self.family != "auto" or self._size is not None or self.response_range is None:
            return self._named_family
        return Family.recognised(y.points.values if isinstance(y, Curves) and y.irregular else y.values)

    def _likelihood(self, data: Dataset) -> Likelihood:
        """Members that ignore the family may predict a zero. The margin is then about what n rows of zeros leave."""
        family = self._family_of(data.source.response)
        if family.name == "binomial" and data.response.site_scale:  # bad readings hid that it was one
            family = GAUSSIAN
        return Likelihood.of(data, family, self._size, 1 / (len(data) + 1))

    def _check_values(self, inputs: Inputs, y: FunctionalData) -> None:
        if self.likelihood_.family.name == "binomial" or self.family != "auto":
            super()._check_values(inputs, y)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("effort", self.effort, EFFORTS)
        check_choice("monotone", self.monotone, ("auto", *DIRECTIONS))
        check_choice("align", self.align, ("auto", True, False))
        check_choice("noise_free", self.noise_free, ("auto", True, False))
        for setting in (self.cv, *self._named_members()):
            if isinstance(setting, UnsavedSetting):
                raise UnsavedSettingError(
                    f"A model file does not hold the {setting.name} that the model was given, so it cannot be "
                    "fitted again as it is. Give that again with set_params."
                )
        for entry in self._entries():
            if isinstance(entry.model, CurveModel):
                entry.model._check(inputs, y)
        response_bounds(self.response_range, y)

    def _unscreened(self, y: FunctionalData) -> tuple[str | None, ...]:
        is_simulated = self.noise_free != "auto" and self.noise_free
        return (*super()._unscreened(y), RESPONSE) if is_simulated else super()._unscreened(y)

    def _stored(self) -> dict[str, Any]:
        def plain(setting: Any) -> Any:
            is_plain = isinstance(setting, str | int | np.integer | CurveModel | UnsavedSetting | None)
            return setting if is_plain else UnsavedSetting(type(setting).__name__)

        several = isinstance(self.models, list | tuple)
        models = list(map(plain, self._named_members())) if several else plain(self.models)
        return vars(self) | {"cv": plain(self.cv), "models": models}

    def _prepare(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        data = super()._prepare(X, y, groups, sample_weight)
        if not isinstance(self.response_range, str):
            self.response_range_ = response_bounds(self.response_range, as_response(y))
        self.response_ = replace(self.response_, direction=direction_for(self.monotone, data.source.response))
        return data

    def _blend(self, folds: Folds) -> FittedBlend:
        # Counts that were only recognised may as well be large and symmetric, so least squares goes on serving them.
        family = self.likelihood_.family
        by_least_squares = family.name == "poisson" and self._named_family.is_gaussian
        stack, entries = Stack(folds), self._entries(None if by_least_squares else family)
        for entry in entries:
            stack.add(entry)
        if not entries:
            add_default_members(stack, self.effort, self._settings_for(family), by_least_squares)
        return with_floor(FittedBlend.of(stack, smooths=len(entries) != 1), self.likelihood_)

    def _fit(self, data: Dataset) -> Predictor:
        aligns = wants_timing(self.align, data, self.likelihood_.family, len(self._entries()) == 1)
        check_runs(self.noise_free, data)
        folds = Folds.of(data, default_splitter(data) if self.cv is None else self.cv)
        if self.horizon_ is None:
            blend = self._blend(folds)
        else:
            blend, self.horizon_ = fit_fading(folds, self.horizon_, self._blend)
        if aligns:
            blend, self.timing_ = with_timing(blend, folds, always=self.align != "auto")
        inflation: Array | float = 1.0
        if is_noise_free(self.noise_free, blend.stack, data, self.likelihood_.family):
            blend, self.runs_, inflation = with_runs(blend, data, interpolates=len(self._entries()) != 1)
        record = blend.record.constrained(self._mean_range, self.response_.direction)
        self.members_, self.validation_ = member_table(blend), Validation.of(record, blend.stack, self.cv)
        self.training_range_, self.donors_ = blend.training_range, Donors.of(data)
        # The folds' predictors are not saved: they would make the file several times as large.
        self._fold_models_ = [
            FoldModel(predictor, fold.data.encoder, fold.data.response, data.encoder, self._mean_range)
            for predictor, fold in zip(blend.by_fold, folds, strict=True)
        ]
        tested = data[blend.stack.tested]
        missing = missing_variances(data, folds.splits, self._fold_models_) / record.units**2
        symmetric = self._is_binary or self.runs_ is not None  # so that the band at a run holds that run
        self.errors_, spreads = ResidualModel.fit(tested, record, missing, data.varies, symmetric, inflation)
        if data.has_subjects:
            self.subjects_ = self._subject_effects(tested, record.in_units(record.predictions), (0.0, 0.0))
            self.known_subjects_ = KnownSubjects.fit(self, data, blend.stack.tested, record, missing)
        record = replace(record, spreads=spreads, checksums=tested.features.checksums(), seed=data.seed)
        self.out_of_fold_ = record.in_single_precision()
        return blend.predictor

    @property
    @per_response
    def monotone_(self) -> Any:
        return next(name for name, direction in DIRECTIONS.items() if direction == self.response_.direction)

    @property
    @per_response
    def aligned_(self) -> Any:
        return self.timing_ is not None

    @property
    @per_response
    def noise_free_(self) -> Any:
        return self.runs_ is not None

    @property
    def _is_binary(self) -> bool:
        return self.likelihood_.family.name == "binomial" and self.trials in (None, 1)

    def _learn_subjects(self, data: Dataset) -> None:
        """The variances come from held-out errors, but a subject's curve is what the final blend leaves unexplained."""
        effects = self._fitted_subjects().forgetting()
        self.subjects_ = self._knowing(effects, data, self._predict(data.features))

    def _for_known(self, population: Array, features: Features, labels: GroupLabels) -> tuple[Array, Array]:
        predicted, variances = super()._for_known(population, features, labels)
        if self.known_subjects_ and (second := self.known_subjects_.category_blend):
            predicted = second.mixed_into(predicted, self, features, labels.subjects)
        return predicted, variances

    def _faded(self, features: Features) -> Features:
        return features  # the predictor turns to a blend without the inputs that only grow

    def summary(self) -> str:
        """The held-out error beside the mean curve's, each member's error and weight, and what was set aside."""
        self._check_fitted()
        if self.responses_ is not None:
            return "\n\n".join(model.summary() for model in self.responses_.values())
        return summary_text(self)


def _as_member(item: Any) -> Member:
    if isinstance(item, str):
        return make_model(item)
    if isinstance(item, Member) and not isinstance(item, type):
        return clone(item, safe=False)
    if isinstance(item, BaseEstimator) and is_regressor(item):
        return OutsideMember(item)
    raise ValueError(f"models holds {item!r}. Give short names, such as 'kernel', or regressors, such as Ridge().")
