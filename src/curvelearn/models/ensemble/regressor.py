"""CurveRegressor: the blend that needs no tuning, with bands, samples and updates."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs, as_response
from curvelearn.data.types import CurvesLike, InputsLike, Seed
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.families import GAUSSIAN, LINKS, Family
from curvelearn.models.base import FLAG_BEYOND, CurveModel, as_seed, estimator, per_response
from curvelearn.models.ensemble.drift import fit_fading
from curvelearn.models.ensemble.extrapolation import TrainingRange
from curvelearn.models.ensemble.floor import with_floor
from curvelearn.models.ensemble.known_subjects import KnownSubjects
from curvelearn.models.ensemble.lineup import EFFORTS, add_default_members, default_splitter
from curvelearn.models.ensemble.outside import OutsideMember
from curvelearn.models.ensemble.stacking import Entry, FittedBlend, FoldModel, Stack
from curvelearn.models.ensemble.summary import Validation, member_table, summary_text
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.likelihood import Likelihood
from curvelearn.models.protocols import Member, Predictor
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, Features
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.response import response_bounds
from curvelearn.preprocessing.splitters import GroupLabels, GroupsLike, SplitterLike
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.missing import Donors, Imputations, missing_variances
from curvelearn.uncertainty.predictive import PredictiveDistribution

MemberLike: TypeAlias = str | Member | BaseEstimator

WIDENING = 2.0  # a row one whole training range outside gets a band 1 + WIDENING times as wide
UNSEEN_CATEGORY_EXCESS = 0.25
MAX_SAMPLED_VALUES = 5 * 10**8


class UnsavedSettingError(ValueError):
    """A loaded model cannot be fitted again, as its file lacks one of its settings."""


@dataclass(frozen=True)
class UnsavedSetting:
    """What a model file keeps of a splitter or an outside member: its name, as loading must run no code."""

    name: str


@estimator
class CurveRegressor(GeneralisedModel):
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
    outliers, time_ordered, random_state : as for every `CurveModel`

    Attributes
    ----------
    members_ : list of dicts, each member's `name`, held-out `rmse`, `weight` and whether it was `dropped`
    out_of_fold_ : `OutOfFold`, each tested row's prediction by the fold that held it out
    validation_ : the blend's held-out `rmse`, beside `mean_curve_rmse`, with `n_curves` and the `scheme`
    """

    takes_surfaces = scales_sites = True
    families = ("auto", *LINKS)
    models: MemberLike | Sequence[MemberLike] | None = field(default=None, kw_only=False)
    family: str = "auto"
    effort: str = "normal"
    cv: SplitterLike = None
    response_range: str | tuple[float | None, float | None] | None = "auto"
    training_range_: TrainingRange = field(init=False)
    # A model from a file of an earlier format has none of its own.
    donors_: Donors | None = field(default=None, init=False)
    out_of_fold_: OutOfFold | None = field(default=None, init=False)
    known_subjects_: KnownSubjects | None = field(default=None, init=False)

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
        folds = Folds.of(data, default_splitter(data) if self.cv is None else self.cv)
        if self.horizon_ is None:
            blend = self._blend(folds)
        else:
            blend, self.horizon_ = fit_fading(folds, self.horizon_, self._blend)
        record = blend.record.clipped(self._mean_range)
        self.members_, self.validation_ = member_table(blend), Validation.of(record, blend.stack, self.cv)
        self.training_range_, self.donors_ = blend.training_range, Donors.of(data)
        # The folds' predictors are not saved: they would make the file several times as large.
        self._fold_models_ = [
            FoldModel(predictor, fold.data.encoder, fold.data.response, data.encoder, self._mean_range)
            for predictor, fold in zip(blend.by_fold, folds, strict=True)
        ]
        tested = data[blend.stack.tested]
        missing = missing_variances(data, folds.splits, self._fold_models_) / record.units**2
        self.errors_, spreads = ResidualModel.fit(tested, record, missing, data.varies, self._is_binary)
        if data.has_subjects:
            self.subjects_ = self._subject_effects(tested, record.in_units(record.predictions), (0.0, 0.0))
            self.known_subjects_ = KnownSubjects.fit(self, data, blend.stack.tested, record, missing)
        record = replace(record, spreads=spreads, checksums=tested.features.checksums(), seed=data.seed)
        self.out_of_fold_ = record.in_single_precision()
        return blend.predictor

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

    def _excess(self, inputs: Inputs, features: Features) -> dict[str, Array]:
        scalars = self.encoder_.scalars
        numbers = [name for name, encoder in scalars.items() if not isinstance(encoder, CategoryEncoder)]
        excess = dict(zip([*numbers, *self.encoder_.functions], self.training_range_.excess(features).T, strict=True))
        for name, encoder in scalars.items():
            if isinstance(encoder, CategoryEncoder) and encoder.levels:
                labels = np.asarray(inputs.columns[name])
                excess[name] = UNSEEN_CATEGORY_EXCESS * ((encoder.positions(labels) < 0) & pd.notna(labels))
        return excess | super()._excess(inputs, features)

    def _distribution(self, X: Any, at: Any, given: Any, groups: Any = None) -> PredictiveDistribution:
        inputs, features, excess = self._encode_and_flag(X)
        response, target = self.response_, self.response_.target(at, inputs)
        predicted, known, variances = self._predict_groups(features, groups)
        if given is not None:
            given = self._as_actual(given, "given")
            expected = self._at(response.target(given, inputs, "given"), predicted)
            given = self._screened(given, expected, inputs, "left out of what is given")
        factors = self._site_factors(features)
        units = response.fpca.std * factors
        standardised, errors = response.standardise(predicted / factors), [(self.errors_, np.arange(len(inputs)))]
        spreads = units * self.errors_.spreads(features, standardised)
        if self.known_subjects_ and variances is not None:
            own = self.known_subjects_.errors
            inflation = self._fitted_subjects().inflation(variances)
            spreads[known] = units[known] * inflation * own.spreads(features[known], standardised[known])
            errors = [(self.errors_, np.delete(np.arange(len(inputs)), known)), (own, known)]
        spreads *= 1 + WIDENING * np.maximum(excess - FLAG_BEYOND / 2, 0)[:, None]
        imputations = self.donors_ and Imputations.of(self.encoder_, self.donors_, self._predict, inputs, features)
        family = self.likelihood_.family
        trials = self.likelihood_.exposure(features) if family.name == "binomial" else None
        rows = predicted, spreads, units, self.errors_.contexts(features), imputations or None, given, trials
        return PredictiveDistribution(errors, response, family, self.response_range_, self._mean_range, target, *rows)

    @per_response
    def predict(
        self,
        X: InputsLike,
        at: CurvesLike | None = None,
        given: CurvesLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """Predicted Curves or Surfaces; a dict of them if there are several responses.

        Parameters
        ----------
        X : inputs, as in `fit`
        at : times, or Curves, optional
            A grid within the domain, or Curves whose observed times say where to predict each row.
            By default, the response's grid.
        given : Curves, optional
            The part of each row's response that has been seen so far, which updates the rest.
        groups : (n,) labels, optional
            Each row's subject. One that `fit` or `update` has seen gets its own curve, and any other the population's.
        """
        if given is None:
            return super().predict(X, at, groups=groups)
        return self._distribution(X, at, given, groups).mean()

    @per_response
    def predict_band(
        self,
        X: InputsLike,
        level: float = 0.9,
        simultaneous: bool = False,
        at: CurvesLike | None = None,
        given: CurvesLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A conformal band, with `lower` and `upper` curves.

        It holds the share `level` of new points or, if `simultaneous`, of whole new curves. `at`, `given` and `groups`
        are as in `predict`. With too few training curves for the level, it raises ValueError.
        """
        level = check_number("level", level, 0, 1, strict=True)
        self.errors_.residuals.calibration.check(level, f"a {100 * level:g}% band")
        return self._distribution(X, at, given, groups).band(level, simultaneous)

    @per_response
    def predict_quantiles(
        self,
        X: InputsLike,
        quantiles: ArrayLike = (0.05, 0.5, 0.95),
        at: CurvesLike | None = None,
        given: CurvesLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A dict from each quantile to its curves. `at`, `given` and `groups` are as in `predict`."""
        wanted = [
            check_number("Each quantile", q, 0, 1, strict=True) for q in as_times(quantiles, "quantiles").tolist()
        ]
        for quantile in wanted:
            self.errors_.residuals.calibration.check(abs(2 * quantile - 1), f"the {quantile:g} quantile")
        return dict(zip(wanted, self._distribution(X, at, given, groups).quantiles(wanted), strict=True))

    @per_response
    def sample(
        self,
        X: InputsLike,
        n_samples: int = 100,
        at: CurvesLike | None = None,
        given: CurvesLike | None = None,
        random_state: Seed = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A list of `n_samples` draws, each with one plausible curve for every row of X.

        `np.asarray` of it is (n_samples, rows, points), so its `.max(axis=2)` gives each row's possible
        peaks. `at`, `given` and `groups` are as in `predict`. Without a `random_state`, the model's is used.
        """
        distribution = self._distribution(X, at, given, groups)
        check_count("n_samples", n_samples, 1, MAX_SAMPLED_VALUES // max(distribution.predicted.size, 1))
        seed = as_seed(self.random_state if random_state is None else random_state)
        return distribution.draws(n_samples, np.random.default_rng(seed))

    @per_response
    def outside_range(self, X: InputsLike) -> Any:
        """For each row, whether an input is clearly beyond its training range, an unseen category or a bad reading."""
        inputs, found = self._screen_inputs(X)
        excess = self._excess(inputs, self.encoder_.encode(inputs))
        flags = np.max([np.zeros(len(inputs)), *excess.values()], axis=0) > FLAG_BEYOND
        for outliers in found.values():
            flags[outliers.rows] = True
        return flags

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
