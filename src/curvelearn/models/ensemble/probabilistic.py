"""What a fitted blend says of new rows: means, bands, quantiles and draws, given whatever has been seen of them."""

from collections.abc import Callable
from dataclasses import field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_count, check_number
from curvelearn.data.inputs import Inputs
from curvelearn.data.types import InputsLike, ResponseLike, Seed
from curvelearn.functional.monotone import projected
from curvelearn.models.base import FLAG_BEYOND, as_seed, estimator, per_response
from curvelearn.models.ensemble.extrapolation import TrainingRange
from curvelearn.models.ensemble.known_subjects import KnownSubjects
from curvelearn.models.ensemble.runs import Runs
from curvelearn.models.ensemble.timing import Timing
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import CategoryEncoder, Features
from curvelearn.preprocessing.splitters import GroupsLike
from curvelearn.uncertainty import joint
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.missing import Donors, Imputations
from curvelearn.uncertainty.predictive import PredictiveDistribution

WIDENING = 2.0  # a row one whole training range outside gets a band 1 + WIDENING times as wide
UNSEEN_CATEGORY_EXCESS = 0.25
MAX_SAMPLED_VALUES = 5 * 10**8


@estimator
class ProbabilisticModel(GeneralisedModel):
    """A model with a predictive distribution. `CurveRegressor` fits its parts."""

    errors_: ResidualModel = field(init=False)
    training_range_: TrainingRange = field(init=False)
    # A model from a file of an earlier format has none of its own.
    donors_: Donors | None = field(default=None, init=False)
    known_subjects_: KnownSubjects | None = field(default=None, init=False)
    timing_: Timing | None = field(default=None, init=False)
    runs_: Runs | None = field(default=None, init=False)

    def _predict(self, features: Features, predictor: Predictor | None = None) -> Array:
        return projected(super()._predict(features, predictor), self.response_.direction)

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
        widening = 1 + WIDENING * np.maximum(excess - FLAG_BEYOND / 2, 0)[:, None]
        if self.runs_:
            widening *= self.runs_.inflation(self.runs_.stds(self.runs_.place(features)))
        spreads *= widening
        imputations = self.donors_ and Imputations.of(self.encoder_, self.donors_, self._predict, inputs, features)
        family = self.likelihood_.family
        trials = self.likelihood_.exposure(features) if family.name == "binomial" else None
        retimed = partial(self.timing_.draws, features, widening) if self.timing_ else None
        rows = predicted, spreads, units, self.errors_.contexts(features), imputations or None, given, trials, retimed
        return PredictiveDistribution(errors, response, family, self.response_range_, self._mean_range, target, *rows)

    def _distributions(self, X: Any, at: Any, given: Any, groups: Any) -> dict[Any, PredictiveDistribution]:
        """By response, with None as the name of a lone one."""
        found: Any = per_response(ProbabilisticModel._distribution)(self, X, at, given, groups=groups)
        return joint.linked({None: found} if self.responses_ is None else found)

    def _for_each(self, result: Callable[[PredictiveDistribution], Any], *arguments: Any) -> Any:
        return self._as_fitted({name: result(own) for name, own in self._distributions(*arguments).items()})

    def _as_fitted(self, results: dict[Any, Any]) -> Any:
        """A dict only if `y` was one."""
        return results[None] if self.responses_ is None else results

    def _check_level(self, level: float, what: str) -> None:
        per_response(lambda model: model.errors_.residuals.calibration.check(level, what))(self)

    def predict(
        self,
        X: InputsLike,
        at: ResponseLike | None = None,
        given: ResponseLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """Predicted Curves, Surfaces or numbers; a dict of them if there are several responses.

        Parameters
        ----------
        X : inputs, as in `fit`
        at : times, or Curves, optional
            A grid within the domain, or Curves whose observed times say where to predict each row.
            By default, the response's grid.
        given : Curves, optional
            The part of each row's response that has been seen so far, which updates the rest. With several responses,
            a dict of any of them: each also updates the others.
        groups : (n,) labels, optional
            Each row's subject. One that `fit` or `update` has seen gets its own curve, and any other the population's.
        """
        if given is None:
            return super().predict(X, at, groups=groups)
        return self._for_each(PredictiveDistribution.mean, X, at, given, groups)

    def predict_band(
        self,
        X: InputsLike,
        level: float = 0.9,
        simultaneous: bool = False,
        at: ResponseLike | None = None,
        given: ResponseLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A conformal band, with `lower` and `upper` curves.

        It holds the share `level` of new points or, if `simultaneous`, of whole new curves. `at`, `given` and `groups`
        are as in `predict`. With too few training curves for the level, it raises ValueError.
        """
        level = check_number("level", level, 0, 1, strict=True)
        self._check_level(level, f"a {100 * level:g}% band")
        return self._for_each(lambda own: own.band(level, simultaneous), X, at, given, groups)

    def predict_quantiles(
        self,
        X: InputsLike,
        quantiles: ArrayLike = (0.05, 0.5, 0.95),
        at: ResponseLike | None = None,
        given: ResponseLike | None = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A dict from each quantile to its curves. `at`, `given` and `groups` are as in `predict`."""
        wanted = [
            check_number("Each quantile", q, 0, 1, strict=True) for q in as_times(quantiles, "quantiles").tolist()
        ]
        for quantile in wanted:
            self._check_level(abs(2 * quantile - 1), f"the {quantile:g} quantile")
        return self._for_each(lambda own: dict(zip(wanted, own.quantiles(wanted), strict=True)), X, at, given, groups)

    def sample(
        self,
        X: InputsLike,
        n_samples: int = 100,
        at: ResponseLike | None = None,
        given: ResponseLike | None = None,
        random_state: Seed = None,
        *,
        groups: GroupsLike | None = None,
    ) -> Any:
        """A list of `n_samples` draws, each with one plausible curve for every row of X.

        `np.asarray` of it is (n_samples, rows, points), so its `.max(axis=2)` gives each row's possible
        peaks. `at`, `given` and `groups` are as in `predict`. Without a `random_state`, the model's is used.
        With several responses, the k-th draw of each goes with the k-th of the others.
        """
        distributions = self._distributions(X, at, given, groups)
        size = sum(own.predicted.size for own in distributions.values())
        check_count("n_samples", n_samples, 1, MAX_SAMPLED_VALUES // max(size, 1))
        seed = as_seed(self.random_state if random_state is None else random_state)
        return self._as_fitted(joint.draws(distributions, n_samples, np.random.default_rng(seed)))

    @per_response
    def outside_range(self, X: InputsLike) -> Any:
        """For each row, whether an input is clearly beyond its training range, an unseen category or a bad reading."""
        inputs, found = self._screen_inputs(X)
        excess = self._excess(inputs, self.encoder_.encode(inputs))
        flags = np.max([np.zeros(len(inputs)), *excess.values()], axis=0) > FLAG_BEYOND
        for outliers in found.values():
            flags[outliers.rows] = True
        return flags
