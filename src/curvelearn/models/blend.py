"""CurveRegressor: the blend that needs no tuning, with bands, samples and updates."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number, listing, warn
from curvelearn.data.inputs import Functions, Inputs
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import CategoryCode, Features
from curvelearn.models.base import CurveModel, Predictor, as_seed, per_response
from curvelearn.models.blending.combined import Continued
from curvelearn.models.blending.extrapolation import tested_reach
from curvelearn.models.blending.finish import response_bounds, smoothed
from curvelearn.models.blending.held_out import HeldOut, member_table, summary_text, validation_of
from curvelearn.models.blending.lineup import EFFORTS, add_default_members, choose_folds
from curvelearn.models.blending.reach import FLAG_BEYOND
from curvelearn.models.blending.stacking import Entry, Stack
from curvelearn.models.registry import make_model
from curvelearn.storage import storable
from curvelearn.uncertainty.errors import ErrorModel
from curvelearn.uncertainty.forecast import Band, Forecast

UNSEEN_CATEGORY_EXCESS = 0.25
MAX_SAMPLED_VALUES = 5 * 10**8


class OutsideRangeWarning(UserWarning):
    """Some rows have inputs beyond those that the model was trained on."""


@storable
class CurveRegressor(CurveModel):
    """A blend of a Gaussian process, networks, trees and a linear model, weighted by held-out error.

    The same held-out errors calibrate its bands, quantiles and samples, and say how to update a
    prediction once part of the response has been seen.

    Parameters
    ----------
    models : list of short names or models, optional
        Blend only these. One model alone keeps its predictions and gains bands.
    effort : "low", "normal" or "high"
        "low" blends only the linear model and the Gaussian process, and compiles nothing. "high" adds
        members and repeats, and takes several times longer.
    response_range : "auto", None or (low, high)
        Predictions, bands and samples stay within it; either end may be None. "auto" keeps counts, and
        other responses that pile up at zero, from going negative.
    time_ordered : bool
        Rows are in time order, so validate forward.
    random_state : int, optional
        Makes the fit repeatable.

    Attributes
    ----------
    members_ : list of dicts, each member's `name`, held-out `rmse`, `weight` and whether it was `dropped`
    validation_ : the blend's held-out `rmse`, beside `mean_curve_rmse`, with `n_curves` and the `scheme`
    response_range_ : (low, high)
    """

    takes_surfaces = True
    models: Any
    effort: str
    response_range: Any

    def __init__(
        self,
        models: Any = None,
        *,
        effort: str = "normal",
        response_range: Any = "auto",
        time_ordered: bool = False,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _entries(self) -> list[Entry]:
        """The members that the user named; none if the choice is left to the blend."""
        wanted = [] if self.models is None else self.models if isinstance(self.models, list | tuple) else [self.models]
        if self.models is not None and not wanted:
            raise ValueError("models is empty. Name at least one model, or leave it as None.")
        entries = []
        for item in wanted:
            model = clone(item) if isinstance(item, CurveModel) else make_model(item)
            if isinstance(model, CurveRegressor):
                if len(wanted) == 1 and isinstance(item, str):
                    return []
                raise ValueError("A blend cannot be a member of a blend. Leave models as None for the default.")
            entries.append(Entry(item if isinstance(item, str) else type(item).__name__, model))
        return entries

    def _check(self, inputs: Inputs, y: Functions) -> None:
        check_choice("effort", self.effort, EFFORTS)
        for entry in self._entries():
            entry.model._check(inputs, y)
        response_bounds(self.response_range, y)

    def _learn(self, inputs: Inputs, y: Functions, groups: Any, sample_weight: Any) -> "CurveRegressor":
        self.response_range_ = response_bounds(self.response_range, y)
        return super()._learn(inputs, y, groups, sample_weight)

    def _fit(self, data: Dataset) -> Predictor:
        stack = Stack(data, choose_folds(data))
        for entry in (entries := self._entries()):
            stack.add(entry)
        if not entries:
            add_default_members(stack, self.effort)
        progress.report("Fitting the blend", len(stack.members), len(stack.members))
        weights, (by_fold, held_out) = stack.weights(), stack.cross_fitted()
        self.reach_ = tested_reach(data, stack.folds, by_fold)
        blended = Continued(stack.blend(weights), self.reach_)
        predictor = smoothed(blended, data, stack.tested, held_out, allowed=len(entries) != 1)
        response = data.response
        predicted = np.clip(response.decode(predictor.apply(held_out)), *self.response_range_)
        held_out = response.standardise(predicted)
        self.members_, self.validation_ = member_table(stack, weights), validation_of(stack, held_out)
        self.errors_, spreads = ErrorModel.fit(data[stack.tested], held_out, stack.fold_of, predictor.varies)
        predictors = [replace(predictor, inner=blend) for blend in by_fold]
        rows = data.rows[stack.tested]
        self._held_out_ = HeldOut(rows, stack.fold_of, predicted, response.fpca.spread * spreads, predictors)
        return predictor

    def _predict(self, features: Features) -> Array:
        return np.clip(super()._predict(features), *self.response_range_)

    def _excess(self, inputs: Inputs, features: Features) -> Array:
        excess = self.reach_.excess(features)
        for name, code in self.encoder_.scalars.items():
            if isinstance(code, CategoryCode) and code.levels:
                unseen = code.positions(np.asarray(inputs.columns[name])) < 0
                excess = np.maximum(excess, UNSEEN_CATEGORY_EXCESS * unseen)
        return excess

    def _encode_and_flag(self, X: Any) -> tuple[Inputs, Features, Array]:
        inputs, features = self._encode(X)
        excess = self._excess(inputs, features)
        if len(outside := np.flatnonzero(excess > FLAG_BEYOND)):
            warn(
                f"{len(outside)} of {len(inputs)} rows have inputs outside the training range: "
                f"{listing(outside if inputs.ids is None else inputs.ids[outside])}. "
                "Their predictions are extrapolations, with wider bands.",
                OutsideRangeWarning,
            )
        return inputs, features, excess

    def _forecast(self, X: Any, at: Any, given: Any) -> Forecast:
        inputs, features, excess = self._encode_and_flag(X)
        response, target = self.response_, self.response_.target(at, inputs)
        if given is not None:
            given = self._as_actual(given, "given")
            response.check(given, inputs, "given")
        predicted = self._predict(features)
        spreads = response.fpca.spread * self.errors_.spreads(features, response.standardise(predicted))
        excess, contexts = np.maximum(excess - FLAG_BEYOND / 2, 0), self.errors_.contexts(features)
        return Forecast(
            self.errors_, response, self.response_range_, target, predicted, spreads, excess, contexts, given
        )

    @per_response
    def predict(self, X: Any, at: Any = None, given: Any = None) -> Any:
        """Predicted Curves or Surfaces; a dict of them if there are several responses.

        Parameters
        ----------
        X : inputs, as in `fit`
        at : times, or Curves, optional
            A grid within the domain, or Curves whose observed times say where to predict each row.
            By default, the response's grid.
        given : Curves, optional
            The part of each row's response that has been seen so far, which updates the rest.
        """
        if given is not None:
            return self._forecast(X, at, given).mean()
        inputs, features, _ = self._encode_and_flag(X)
        target = self.response_.target(at, inputs)
        return target.wrap(np.clip(target.sample(self._predict(features)), *self.response_range_))

    @per_response
    def predict_band(
        self, X: Any, level: float = 0.9, simultaneous: bool = False, at: Any = None, given: Any = None
    ) -> Any:
        """A conformal band, with `lower` and `upper` curves.

        It holds the share `level` of new points or, if `simultaneous`, of whole new curves. `at` and
        `given` are as in `predict`. With too few training curves for the level, it raises ValueError.
        """
        level = check_number("level", level, 0, 1, strict=True)
        self.errors_.library.calibration.check(level, f"a {100 * level:g}% band")
        return Band(*self._forecast(X, at, given).quantiles(lambda errors: errors.band(level, simultaneous), 2))

    @per_response
    def predict_quantiles(self, X: Any, quantiles: Any = (0.05, 0.5, 0.95), at: Any = None, given: Any = None) -> Any:
        """A dict from each quantile to its curves. `at` and `given` are as in `predict`."""
        wanted = [
            check_number("Each quantile", q, 0, 1, strict=True) for q in as_times(quantiles, "quantiles").tolist()
        ]
        for quantile in wanted:
            self.errors_.library.calibration.check(abs(2 * quantile - 1), f"the {quantile:g} quantile")
        curves = self._forecast(X, at, given).quantiles(lambda errors: list(map(errors.quantile, wanted)), len(wanted))
        return dict(zip(wanted, curves, strict=True))

    @per_response
    def sample(self, X: Any, n_samples: int = 100, at: Any = None, given: Any = None, random_state: Any = None) -> Any:
        """A list of `n_samples` draws, each with one plausible curve for every row of X.

        `np.asarray` of it is (n_samples, rows, points), so its `.max(axis=2)` gives each row's possible
        peaks. `at` and `given` are as in `predict`. Without a `random_state`, the model's is used.
        """
        forecast = self._forecast(X, at, given)
        check_count("n_samples", n_samples, 1, MAX_SAMPLED_VALUES // max(forecast.predicted.size, 1))
        seed = as_seed(self.random_state if random_state is None else random_state)
        return forecast.draws(n_samples, np.random.default_rng(seed))

    @per_response
    def outside_range(self, X: Any) -> Any:
        """For each row, whether an input lies clearly beyond its training range or is an unseen category."""
        return self._excess(*self._encode(X)) > FLAG_BEYOND

    def summary(self) -> str:
        """The held-out error beside the mean curve's, each member's error and weight, and the response range."""
        self._check_fitted()
        if self.responses_ is not None:
            return "\n\n".join(model.summary() for model in self.responses_.values())
        return summary_text(self.response_.support.name, self.validation_, self.members_, self.response_range_)
