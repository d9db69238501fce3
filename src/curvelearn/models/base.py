"""The base of every model. It owns checking, encoding, several responses, predicting at any time and saving.

A model implements `_fit`, which turns a `Dataset` into a `Predictor`: plain arrays with a NumPy forward pass.
"""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, listing, warn
from curvelearn.data.inputs import FunctionalData, Inputs, as_inputs, as_response
from curvelearn.data.rows import row_blocks
from curvelearn.data.sample import Sample
from curvelearn.data.surfaces import Surfaces
from curvelearn.data.types import ColumnLike, InputsLike, PathLike, ResponseLike, Seed
from curvelearn.evaluation.scores import r_squared
from curvelearn.io import model_files
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.models.responses import per_response
from curvelearn.preprocessing.dataset import Dataset, as_weights
from curvelearn.preprocessing.encoders import Features, InputEncoder
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.horizon import Horizon
from curvelearn.preprocessing.outliers.screening import RESPONSE, Screening
from curvelearn.preprocessing.outliers.table import Outliers, OutlierWarning, outlier_table, warn_of_outliers
from curvelearn.preprocessing.response import UNBOUNDED, ResponseEncoder, Target
from curvelearn.preprocessing.splitters import GroupsLike, Split
from curvelearn.runtime.cores import one_blas_thread, thread_map

SMALL_ROWS = 5_000
FLAG_BEYOND = 0.05  # of the training range; less is the ordinary scatter of new rows

_Class = TypeVar("_Class", bound=type)


class OutsideRangeWarning(UserWarning):
    """Some rows have inputs beyond those that the model was trained on."""


class BadInputWarning(OutlierWarning, OutsideRangeWarning):
    """Some new rows have bad readings in their inputs."""


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
def estimator(cls: _Class) -> _Class:
    """Make a model's annotated attributes, with those of its bases, the keywords of its constructor."""
    dataclass(kw_only=True, repr=False, eq=False)(cls)
    return cls


def predict_in_blocks(predictor: Predictor, features: Features, size: int) -> Array:
    """`predictor.predict`, a few thousand rows at a time so that its temporary arrays stay small."""
    parts = [predictor.predict(features[rows]) for rows in row_blocks(len(features), max(8 * size, 1024))]
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, size), np.float32), *parts])


@estimator
class CurveModel(RegressorMixin, BaseEstimator):
    """Predicts curves or surfaces from curves, surfaces, numbers and categories.

    Parameters
    ----------
    outliers : "auto" or "keep"
        "auto" treats bad readings as gaps, and lists those of training in `outliers_`.
    time_ordered : bool
        Rows are in time order, so validate forward.
    random_state : int, optional
        Makes the fit repeatable.

    Attributes
    ----------
    responses_ : dict of fitted models by name if `y` was a dict, and otherwise None
    outliers_ : DataFrame of the bad readings that were treated as gaps: `variable`, `id`, `time`, `value`, `reason`
    response_range_ : (low, high), which predictions keep to
    encoder_, response_, predictor_ : what was learnt of the inputs, the response and their relation
    """

    takes_surfaces: ClassVar[bool] = False
    scales_sites: ClassVar[bool] = False  # not for a model that reports effects in the response's own units
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"groups": False}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"groups": False}
    outliers: str = "auto"
    time_ordered: bool = False
    random_state: Seed = None

    responses_: dict[str, Any] | None = field(init=False)
    encoder_: InputEncoder = field(init=False)
    response_: ResponseEncoder = field(init=False)
    predictor_: Any = field(init=False)
    # A model from a file of an earlier format has none of its own.
    screening_: Screening = field(default=Screening(), init=False)
    horizon_: Horizon | None = field(default=None, init=False)
    response_range_: tuple[float, float] = field(default=UNBOUNDED, init=False)

    def _fit(self, data: Dataset) -> Predictor:
        """Learn from the data. It may set further attributes that end in an underscore."""
        raise NotImplementedError

    def fit_folds(self, folds: Folds) -> Trained:
        """Learn from encoded data and from each fold's training rows, as a member of a blend."""
        return self._fit_nested(folds) if folds.nested else self._fit_splits(folds.data, folds.splits)

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        """For folds that share their encoders. A model overrides this if they can share more."""
        by_fold = [self._fit(data[split.train]) for split in splits]
        return Trained(self._fit(data), by_fold)

    def _fit_nested(self, folds: Folds) -> Trained:
        parts = [folds.data, *(fold.training for fold in folds)]
        whole, *by_fold = thread_map(lambda data: self._fit_splits(data, []).predictor, parts)
        return Trained(whole, by_fold)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        """Refuse settings or kinds of data that this model cannot take, before any work."""
        if not self.takes_surfaces and any(isinstance(part, Surfaces) for part in (y, *inputs.columns.values())):
            raise ValueError(f"{type(self).__name__} cannot take Surfaces. Use CurveRegressor, 'kernel' or 'ffbnn'.")

    def fit(
        self,
        X: InputsLike,
        y: ResponseLike,
        *,
        groups: GroupsLike | None = None,
        sample_weight: ColumnLike | None = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : Curves, Surfaces, DataFrame, dict of columns, or (n, p) array of scalars
        y : Curves, Surfaces, (n, m) array, (n,) numbers, or a dict of them for several responses
        groups : (n,) labels, optional
            Each row's subject. Its rows share a random curve, and stay in one fold of every validation. For visits
            within subjects, a table or dict of two columns: the subject, and then the visit.
        sample_weight : (n,) numbers, optional
        """
        inputs = as_inputs(X)
        if not isinstance(y, Mapping):
            # A copy does the work, so that a fit that fails leaves this model as it was.
            self._learn([fresh := self._unfitted()], inputs, [as_response(y)], groups, sample_weight)
            return self._become(fresh)
        if not y:
            raise ValueError("y is an empty dict. Give at least one response.")
        responses = {name: as_response(part, f"Response {name!r}") for name, part in y.items()}
        for response in responses.values():
            self._check(inputs, response)
        fresh, seed = self._unfitted(), as_seed(self.random_state)  # one seed, so that they hold out the same rows
        fresh.responses_ = {name: self._unfitted().set_params(random_state=seed) for name in responses}
        named = [response.renamed(response.name or str(name)) for name, response in responses.items()]
        self._learn(list(fresh.responses_.values()), inputs, named, groups, sample_weight)
        fresh._name_inputs(next(iter(fresh.responses_.values())).encoder_)
        return self._become(fresh)

    def _unfitted(self) -> Self:
        return type(self)(**self.get_params(deep=False))

    def _learn(self, models: list[Self], inputs: Inputs, ys: list[FunctionalData], groups: Any, weights: Any) -> None:
        """Fit a copy of this model to each response."""
        with one_blas_thread() if len(inputs) <= SMALL_ROWS else nullcontext():
            datasets = (model._prepare(inputs, y, groups, weights) for model, y in zip(models, ys, strict=True))
            for model, (data, predictor) in zip(models, self._fit_each(models, datasets), strict=True):
                model._adopt(predictor, data)

    def _fit_each(self, models: list[Self], datasets: Iterator[Dataset]) -> Iterator[tuple[Dataset, Predictor]]:
        """A model overrides this if its responses can share what they learn."""
        return ((data, model._fit(data)) for model, data in zip(models, datasets, strict=True))

    def _scales_sites(self, y: FunctionalData) -> bool:
        return self.scales_sites

    def _unscreened(self, y: FunctionalData) -> tuple[str | None, ...]:
        """The variables that are never screened for bad readings."""
        return ()

    def _prepare(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        inputs, response = as_inputs(X), as_response(y)
        check_choice("time_ordered", self.time_ordered, (False, True))
        check_choice("outliers", self.outliers, ("auto", "keep"))
        self._check(inputs, response)
        settings = (
            bool(self.time_ordered),
            as_seed(self.random_state),
            self.outliers == "auto",
            self._scales_sites(response),
        )
        data = Dataset.build(inputs, response, groups, sample_weight, *settings, self._unscreened(response))
        self.response_, self.screening_, self.response_range_ = data.response, data.source.screening, data.source.bounds
        self.horizon_ = Horizon.fit(data) if data.encoder.growing else None
        self._name_inputs(data.encoder)
        warn_of_outliers(self._named(self.screening_.found), "treated as missing")
        return data

    def _adopt(self, predictor: Predictor, data: Dataset) -> Self:
        self.responses_, self.predictor_ = None, predictor
        return self

    def _named(self, found: Mapping[str | None, Outliers | None]) -> dict[str, Outliers]:
        name = str(self.response_.support.name)
        return {name if key is RESPONSE else key: outliers for key, outliers in found.items() if outliers}

    @property
    def outliers_(self) -> pd.DataFrame:
        self._check_fitted()
        if self.responses_ is None:
            return outlier_table(self._named(self.screening_.found))
        tables = [table for model in self.responses_.values() if len(table := model.outliers_)] or [outlier_table({})]
        return pd.concat(tables).drop_duplicates(ignore_index=True)

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `outliers` also takes effect on a fitted model, for its new data."""
        for model in (vars(self).get("responses_") or {}).values():
            model.set_params(**params)
        return super().set_params(**params)

    def _name_inputs(self, encoder: InputEncoder) -> None:
        self.encoder_, self.n_features_in_ = encoder, len(encoder.passed)
        if encoder.named:
            self.feature_names_in_ = np.array(list(encoder.passed), dtype=object)

    def _become(self, fitted: Self) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.__dict__.update({name: value for name, value in vars(fitted).items() if name.endswith("_")})
        return self

    def _check_fitted(self) -> None:
        if "responses_" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _inputs(self, X: Any) -> Inputs:
        """New inputs under the training names, with gaps in place of bad readings."""
        inputs, found = self._screen_inputs(X)
        warn_of_outliers(found, "treated as missing", BadInputWarning)
        return inputs

    def _screen_inputs(self, X: Any) -> tuple[Inputs, dict[str, Outliers]]:
        inputs = self.encoder_.match(X, type(self).__name__)
        if self.outliers == "keep":
            return inputs, {}
        screened = {name: self.screening_.screen_new(name, column, inputs) for name, column in inputs.columns.items()}
        columns = {name: column for name, (column, _) in screened.items()}
        return replace(inputs, columns=columns), {name: found for name, (_, found) in screened.items() if found}

    def _screened(
        self, actual: FunctionalData, predicted: FunctionalData, inputs: Inputs, outcome: str
    ) -> FunctionalData:
        """New values of the response, with gaps in place of bad readings. `predicted` has the same points."""
        if self.outliers == "keep":
            return actual
        actual, found = self.screening_.screen_new(RESPONSE, actual, inputs, predicted)
        warn_of_outliers(self._named({RESPONSE: found}), outcome)
        return actual

    def _encode(self, X: Any) -> tuple[Inputs, Features]:
        inputs = self._inputs(X)
        return inputs, self.encoder_.encode(inputs)

    def _site_factors(self, features: Features) -> Array:
        return self.encoder_.site_factors(self.response_.site_scale, features)

    def _predict(self, features: Features, predictor: Predictor | None = None) -> Array:
        """The response on the working grid, in its own units."""
        standardised = predict_in_blocks(
            predictor or self.predictor_, self._faded(features), self.response_.support.size
        )
        values = self.response_.decode(standardised)
        if self.response_.site_scale:
            values *= self._site_factors(features)
        if not np.isfinite(values).all():
            row = np.flatnonzero(~np.isfinite(values).all(axis=1))[0]
            raise ValueError(f"The inputs of row {row} are too large to predict from. Check their units.")
        return np.clip(values, *self.response_range_, out=values)

    def _predictions(self, features: Features, groups: GroupsLike | None) -> Array:
        """As `_predict`, with whatever the model knows of the rows' subjects."""
        return self._predict(features)

    def _faded(self, features: Features) -> Features:
        return self.horizon_.faded(features) if self.horizon_ else features

    def _excess(self, inputs: Inputs, features: Features) -> dict[str, Array]:
        """For each input that is watched, how far each row lies outside what the model can be trusted with."""
        return self.horizon_.excess(features) if self.horizon_ else {}

    def _encode_and_flag(self, X: Any) -> tuple[Inputs, Features, Array]:
        """Also warn of the rows that are outside the range, and give each row's largest excess."""
        inputs, features = self._encode(X)
        by_input = self._excess(inputs, features)
        excess = np.max([np.zeros(len(inputs)), *by_input.values()], axis=0)
        if len(outside := np.flatnonzero(excess > FLAG_BEYOND)):
            warn(
                f"{len(outside)} of {len(inputs)} rows have inputs outside the training range: "
                f"{listing(outside if inputs.ids is None else inputs.ids[outside])}, in "
                f"{listing(name for name, own in by_input.items() if (own > FLAG_BEYOND).any())}. "
                "Their predictions are less certain.",
                OutsideRangeWarning,
            )
        return inputs, features, excess

    def _at(self, target: Target, values: Array) -> FunctionalData:
        return target.wrap(np.clip(target.sample(values), *self.response_range_))

    @per_response
    def predict(self, X: InputsLike, at: ResponseLike | None = None, *, groups: GroupsLike | None = None) -> Any:
        """Predicted Curves, Surfaces or numbers; a dict of them if there are several responses.

        Parameters
        ----------
        X : inputs, as in `fit`
        at : times, or Curves, optional
            A grid within the domain, or Curves whose observed times say where to predict each row.
            By default, the response's grid.
        groups : (n,) labels, optional
            Each row's subject. One that `fit` or `update` has seen gets its own curve, and any other the population's.
        """
        inputs, features, _ = self._encode_and_flag(X)
        return self._at(self.response_.target(at, inputs), self._predictions(features, groups))

    def score(
        self,
        X: InputsLike,
        y: ResponseLike,
        sample_weight: ColumnLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> float:
        """R² over all the observed points of `y`, pooled; with several responses, the mean of theirs.

        Bad readings of `y` are left out, and a warning counts them. `groups` is as in `predict`.
        """
        self._check_fitted()
        if self.responses_ is not None:
            if not isinstance(y, Mapping) or y.keys() != self.responses_.keys():
                raise ValueError(f"y must be a dict of the responses {listing(self.responses_)}.")
            models = self.responses_.items()
            return float(np.mean([model.score(X, y[name], sample_weight, groups=groups) for name, model in models]))
        actual, predicted = self._scored(X, self._as_actual(y), groups)
        return r_squared(actual, predicted, as_weights(sample_weight, len(actual)))

    def _scored(self, X: Any, actual: FunctionalData, groups: Any = None) -> tuple[FunctionalData, FunctionalData]:
        """The response without its bad readings, and the predictions at the points that are left."""
        inputs, features, _ = self._encode_and_flag(X)
        values = self._predictions(features, groups)
        predicted = self._at(self.response_.target(actual, inputs, "y"), values)
        kept = self._screened(actual, predicted, inputs, "left out of the score")
        return kept, predicted if kept is actual else self._at(self.response_.target(kept, inputs), values)

    def _as_actual(self, y: Any, what: str = "y") -> FunctionalData:
        """New values of the response. A bare array or table is taken to be on the grid of the predictions."""
        actual = as_response(y, what)
        if actual.holds_numbers and self.response_.support.size > 1:
            raise ValueError(
                f"{what} has one number a row, but the response is a curve. Pass Curves, or (rows, points)."
            )
        if isinstance(y, Sample | pd.Series) or actual.holds_numbers or not actual.default_grid:
            return actual
        grid = self.response_.grid
        if actual.shape[1:] != tuple(map(len, grid)):
            raise ValueError(
                f"{what} has shape {actual.shape}, but the response has {tuple(map(len, grid))} points a row. "
                "Use NaN where it was not observed, or pass Curves with their own grid."
            )
        return self.response_.support.wrap(actual.values, actual.ids, grid)

    def save(self, path: PathLike) -> None:
        """Write the fitted model to one file, atomically. `curvelearn.load` reads it."""
        self._check_fitted()
        model_files.write(self, path)

    def _stored(self) -> dict[str, Any]:
        """The attributes that go into a model file."""
        return dict(vars(self))

    def __sklearn_is_fitted__(self) -> bool:
        return "responses_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, True
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        settings = super().__repr__(N_CHAR_MAX)
        if not self.__sklearn_is_fitted__():
            return settings
        names = self.responses_ or [self.response_.support.name]
        return f"{settings}: fitted, {listing(names)} from {listing(self.encoder_.encoders)}"


def as_seed(random_state: Seed) -> int:
    """One whole number from any of the forms that scikit-learn and NumPy take."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    return check_count("random_state", random_state, 0, 2**63 - 1)
