"""CurveRegressor: the blend that needs no tuning, with bands, samples and updates."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number
from curvelearn.data.inputs import Functions, Inputs, as_response
from curvelearn.encoded.bounds import response_bounds
from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.features import CategoryCode, Features
from curvelearn.models.base import FLAG_BEYOND, CurveModel, Predictor, as_seed, per_response
from curvelearn.models.blending.drift import fit_fading
from curvelearn.models.blending.fitting import FittedBlend
from curvelearn.models.blending.held_out import HeldOut, member_table, validation_of
from curvelearn.models.blending.lineup import EFFORTS, choose_folds
from curvelearn.models.blending.stacking import Entry
from curvelearn.models.blending.summary import summary_text
from curvelearn.models.registry import make_model
from curvelearn.storage import storable
from curvelearn.uncertainty.errors import ErrorModel
from curvelearn.uncertainty.forecast import Band, Forecast
from curvelearn.uncertainty.missing import Donors, Imputations, held_out_doubts

WIDENING = 2.0  # a row one whole training range outside gets a band 1 + WIDENING times as wide
UNSEEN_CATEGORY_EXCESS = 0.25
MAX_SAMPLED_VALUES = 5 * 10**8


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
        Predictions, bands and samples stay within it; either end may be None. "auto" is [0, 1] for a response
        that stays there, and zero or more for one that is never negative.
    outliers : "auto" or "keep"
        "auto" treats bad readings as gaps, and lists those of training in `outliers_`.
    time_ordered : bool
        Rows are in time order, so validate forward.
    random_state : int, optional
        Makes the fit repeatable.

    Attributes
    ----------
    members_ : list of dicts, each member's `name`, held-out `rmse`, `weight` and whether it was `dropped`
    validation_ : the blend's held-out `rmse`, beside `mean_curve_rmse`, with `n_curves` and the `scheme`
    outliers_ : DataFrame of the bad readings that were treated as gaps: `variable`, `id`, `time`, `value`, `reason`
    response_range_ : (low, high)
    """

    takes_surfaces = scales_sites = True
    models: Any
    effort: str
    response_range: Any
    donors_: Donors | None = None

    def __init__(
        self,
        models: Any = None,
        *,
        effort: str = "normal",
        response_range: Any = "auto",
        outliers: str = "auto",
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

    def _prepare(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        data = super()._prepare(X, y, groups, sample_weight)
        if not isinstance(self.response_range, str):
            self.response_range_ = response_bounds(self.response_range, as_response(y))
        return data

    def _blend(self, data: Dataset) -> FittedBlend:
        fit = partial(FittedBlend.fit, folds=choose_folds(data), entries=self._entries(), effort=self.effort)
        if self.horizon_ is None:
            return fit(data)
        blend, self.horizon_ = fit_fading(data, self.horizon_, fit)
        return blend

    def _fit(self, data: Dataset) -> Predictor:
        blend = self._blend(data)
        stack, response, tested = blend.stack, data.response, data[blend.stack.tested]
        factors = self._site_factors(tested.features)
        predicted = np.clip(factors * response.decode(blend.held_out), *self.response_range_)
        held_out = response.standardise(predicted / factors)
        self.members_, self.validation_ = member_table(stack, blend.weights), validation_of(stack, held_out)
        self.reach_, self.donors_ = blend.reach, Donors.of(data)
        doubts = held_out_doubts(data, stack.folds, [predictor.predict for predictor in blend.by_fold])
        self.errors_, spreads = ErrorModel.fit(tested, held_out, doubts, stack.fold_of, blend.varies)
        spreads *= response.fpca.spread * factors
        self._held_out_ = HeldOut(tested.rows, tested.weights, stack.fold_of, predicted, spreads, blend.by_fold)
        return blend.predictor

    def _faded(self, features: Features) -> Features:
        return features  # the predictor turns to a blend without the inputs that only grow

    def _excess(self, inputs: Inputs, features: Features) -> dict[str, Array]:
        scalars = self.encoder_.scalars
        numbers = [name for name, code in scalars.items() if not isinstance(code, CategoryCode)]
        excess = dict(zip([*numbers, *self.encoder_.functions], self.reach_.excess(features).T, strict=True))
        for name, code in scalars.items():
            if isinstance(code, CategoryCode) and code.levels:
                labels = np.asarray(inputs.columns[name])
                excess[name] = UNSEEN_CATEGORY_EXCESS * ((code.positions(labels) < 0) & pd.notna(labels))
        return excess | super()._excess(inputs, features)

    def _forecast(self, X: Any, at: Any, given: Any) -> Forecast:
        inputs, features, excess = self._encode_and_flag(X)
        response, target, predicted = self.response_, self.response_.target(at, inputs), self._predict(features)
        if given is not None:
            given = self._as_actual(given, "given")
            expected = self._at(response.target(given, inputs, "given"), predicted)
            given = self._screened(given, expected, inputs, "left out of what is given")
        factors = self._site_factors(features)
        units = response.fpca.spread * factors
        spreads = units * self.errors_.spreads(features, response.standardise(predicted / factors))
        spreads *= 1 + WIDENING * np.maximum(excess - FLAG_BEYOND / 2, 0)[:, None]
        imputations = self.donors_ and Imputations.of(self.encoder_, self.donors_, self._predict, inputs, features)
        rows = predicted, spreads, units, self.errors_.contexts(features)
        return Forecast(self.errors_, response, self.response_range_, target, *rows, imputations or None, given)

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
        return super().predict(X, at) if given is None else self._forecast(X, at, given).mean()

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
