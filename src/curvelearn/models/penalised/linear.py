"""The penalised linear model: function-on-function, function-on-scalar, concurrent and historical terms."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, check_number, listing
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.models.base import estimator, per_response
from curvelearn.models.penalised.bands import CoefficientBand, Jackknife, half_width, jackknife
from curvelearn.models.penalised.coefficients import Between, CoefficientMap, LinearTerm, coefficient_map, locate
from curvelearn.models.penalised.effects_table import Effects, Summary
from curvelearn.models.penalised.hypotheses import RESAMPLES, EffectTest, TestedRows, UntestableError, as_pair
from curvelearn.models.penalised.model import (
    PenalisedModel,
    TermsLike,
    as_names,
    check_names,
    check_scalars,
    check_terms,
    curves_with,
    kinds_for,
    setting_for,
)
from curvelearn.models.penalised.regression import Regression
from curvelearn.models.penalised.terms import (
    ConcurrentTerm,
    HistoricalTerm,
    InteractionTerm,
    LocalTerm,
    Term,
    integral_terms,
    scalar_terms,
)
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, Features, NumberEncoder

KINDS = ("integral", "concurrent", "historical")
HISTORICAL_FEATURES = 96  # shared by all the historical terms


@estimator
class LinearRegressor(PenalisedModel):
    """y(t) = α(t) + Σ z β(t) + Σ ∫ β(s, t) x(s) ds, for numbers or categories z and curves x.

    Each input has its own smoothing, chosen by REML. With groups, time order, or concurrent or historical
    terms, cross-validation over whole curves then sets the penalties' strength. The fit is deterministic.

    Parameters
    ----------
    terms : str, list of str, or dict of those by input
        How a curve enters: "integral" as above, "concurrent" as β(t) x(t), or "historical" as the integral
        over s ≤ t. A list adds terms up. If the input and the response have largely different domains, s and t
        are matched by relative position.
    window : float, or dict of floats by input, optional
        How far back a historical term looks, in the input's unit of time.
    interactions : str or list of str, optional
        Products of two numbers or categories, each written as "dose:sex".
    smoothing : float
        Multiplies the chosen penalties.
    bands : bool
        Prepare for `coefficient_band`, `test` and `summary`, for which the model keeps its training rows. False makes
        the fit quicker and its file smaller. With `time_ordered`, they allow for serial correlation.
    family, exposure, trials, random_slopes : as in `PenalisedModel`
    outliers, time_ordered, random_state : as in `CurveModel`

    Examples
    --------
    >>> from curvelearn.datasets import make_rao_reimherr
    >>> X, y, _ = make_rao_reimherr("linear", 100, random_state=0)
    >>> LinearRegressor().fit(X, y).coefficient("x")
    Surfaces 'x': 1 surface, 100 by 75 points
    """

    takes_surfaces = True
    terms: TermsLike = field(default="integral", kw_only=False)
    window: float | Mapping[str, float] | None = None
    interactions: str | Sequence[str] | None = None
    bands: bool = True
    jackknife_: Jackknife | None = field(init=False)
    tested_rows_: TestedRows | None = field(default=None, init=False)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("bands", self.bands, (False, True))
        check_terms(self.terms, KINDS, inputs, y)
        for name in as_names(self.interactions):
            check_scalars("interactions", as_pair(name, inputs.columns), inputs)
        check_names("window", self.window, inputs)
        windowed = [name for name in inputs.columns if setting_for(self.window, name) is not None]
        for name in windowed:
            check_number("window", setting_for(self.window, name), strict=True)
        unused = [name for name in windowed if "historical" not in kinds_for(self.terms, name)]
        if unused and (isinstance(self.window, dict) or unused == windowed):
            raise ValueError("window applies only to historical terms. Pass terms='historical', or drop window.")

    def _terms(self, data: Dataset) -> tuple[list[Term], list[LocalTerm]]:
        integral, concurrent, historical = (curves_with(self.terms, kind, data) for kind in KINDS)
        size = int(np.clip(HISTORICAL_FEATURES // max(len(historical), 1), 3, 12))
        local: list[LocalTerm] = [
            *(HistoricalTerm.fit(name, data, setting_for(self.window, name), size) for name in historical),
            *(ConcurrentTerm.fit(name, data) for name in concurrent),
        ]
        pairs = [
            InteractionTerm.of(data.encoder, as_pair(name, data.encoder.encoders))
            for name in as_names(self.interactions)
        ]
        return [*scalar_terms(data), *pairs, *integral_terms(data, integral)], local

    def _examine(self, regression: Regression) -> None:
        self.jackknife_ = jackknife(regression) if self.bands else None
        self.tested_rows_ = TestedRows.of(regression) if self.bands else None

    @per_response
    def intercept(self) -> Any:
        """α(t): the response when every curve and number is zero, averaged over the categories."""
        curves = {name: -fpca.mean[None] / fpca.std for name, fpca in self.encoder_.functions.items()}
        scalars = [
            np.zeros((1, encoder.width)) if isinstance(encoder, CategoryEncoder) else encoder.encode(np.zeros(1), name)
            for name, encoder in self.encoder_.scalars.items()
        ]
        origin = Features(curves, {}, np.hstack([np.empty((1, 0)), *scalars]))
        origin = self.likelihood_.exposure.hidden(origin)
        return self.response_.support.wrap(self._linear_scale.decode(self._linear_predictor.predict(origin)))

    @per_response
    def coefficient(self, name: str, *, between: Between = None, term: str | None = None) -> Any:
        """One input's coefficient, in the units of the response, the input and its time.

        A number or a concurrent term gives one curve β(t). A category gives a curve for each level, its
        difference from the average row. A curve gives one surface β(s, t), with the input's time s first.
        A surface gives a surface for each point of the response.

        Parameters
        ----------
        name : the input
        between : pair of levels, optional
            For a category, give the first level minus the second.
        term : str, optional
            Which of an input's terms, if it has two. By default, the integral or historical one.
        """
        own = self._coefficient_map(name, between, term)
        return own.wrap(own(self._linear_predictor.weights, self._linear_predictor.local))

    @per_response
    def coefficients(self) -> Any:
        """Every `coefficient`, by input. An input's second term has a key such as "x (concurrent)"."""
        found: dict[str, Any] = {}
        for name, kind in self._places():
            key = f"{name} ({kind})" if name in found else name
            found[key] = self.coefficient(name, term=kind)
        return {name: found.pop(name) for name in self.encoder_.encoders if name in found} | found

    @per_response
    def coefficient_band(
        self,
        name: str,
        level: float = 0.95,
        simultaneous: bool = False,
        *,
        between: Between = None,
        term: str | None = None,
    ) -> Any:
        """A confidence band for a `coefficient`, with fields `lower`, `upper` and `estimate`.

        It allows for any correlation along a curve, for unequal variances, and for the `groups` given to `fit`.
        Its `estimate` is penalised less than `coefficient`, so that smoothing does not bias the band.

        Parameters
        ----------
        level : the confidence level
        simultaneous : bool
            Cover the whole coefficient at once (all the levels of a category), rather than each point.
        name, between, term : as in `coefficient`
        """
        level = check_number("level", level, 0, 1, strict=True)
        check_choice("simultaneous", simultaneous, (False, True))
        fit = getattr(self, "jackknife_", None)
        own = self._coefficient_map(name, between, term, fit)
        if fit is None:
            raise ValueError(
                "This model has no confidence bands. Fit a LinearRegressor on its own with bands=True, and with "
                "fewer inputs if it has thousands."
            )
        if name in self.encoder_.scalars and not _identified(self.encoder_.scalars[name], fit.resolution[own.rows]):
            raise ValueError(
                f"The effect of {name!r} cannot be told apart from the other inputs': it is constant, they "
                "determine it, or there are too few curves. Drop the inputs that overlap with it and fit again."
            )
        estimate, shifts = own(fit.weights, fit.local), own(fit.weight_shifts, fit.local_shifts)
        width = half_width(shifts.reshape(len(shifts), -1), level, simultaneous).reshape(estimate.shape)
        return CoefficientBand(*(own.wrap(values) for values in (estimate - width, estimate + width, estimate)))

    @per_response
    def test(self, name: str, alpha: float = 0.05, *, between: Between = None, resamples: int = RESAMPLES) -> Any:
        """Test whether an input has any effect on the response, and find where along the curve it has one.

        It gives an `EffectTest`, with a `p_value` and `stretches`. The signs of whole subjects' scores are flipped at
        random, so it holds for effects between and within subjects, and for any correlation along the curve.

        Parameters
        ----------
        name : an input, or an interaction of two numbers or categories such as "dose:sex", which need not be a term
        alpha : the chance, at most, that any stretch is false
        between : pair of levels, optional
            For a category, test only the first level minus the second.
        resamples : int
            How many patterns of signs to try. The least p-value is one over their number.
        """
        alpha = check_number("alpha", alpha, 0, 1, strict=True)
        rows, count = self._tested_rows(), check_count("resamples", resamples, 100, 10**6)
        terms = [term for term, _ in self._places().values()]
        if not (isinstance(name, str) and ":" in name and name not in self.encoder_.encoders):
            self._terms_of(name)
        return rows.test(name, terms, self.encoder_, self._linear_scale, between, alpha, count)

    def summary(self, alpha: float = 0.05, contrasts: Sequence[tuple[str, Hashable, Hashable]] = ()) -> Summary:
        """The `test` of every term, as the text of a table. Its `to_frame()` gives the numbers.

        `contrasts` adds a row for each (category, level, other level).
        """
        self._check_fitted()
        return Summary.of([model._effects(alpha, contrasts) for model in (self.responses_ or {"": self}).values()])

    def _effects(self, alpha: float, contrasts: Sequence[tuple[str, Hashable, Hashable]] = ()) -> Effects:
        """What `summary` says of one response."""
        rows, tests = self._tested_rows(), dict[str, EffectTest | None]()
        wanted: list[Any] = [*dict.fromkeys((name,) for name, _ in self._places()), *contrasts]
        for name, *levels in wanted:
            try:
                test = self.test(name, alpha, between=levels or None)
                tests[test.label] = test
            except UntestableError:
                tests[name + f" ({' - '.join(map(str, levels))})" * bool(levels)] = None
        subjects = self.subjects_.names[0] if self.subjects_ else None
        variances = self.variance_components() if self.subjects_ else None
        return Effects(self.response_.support, self.likelihood_.family, rows, subjects, tests, variances, alpha)

    def _tested_rows(self) -> TestedRows:
        if self.tested_rows_ is None:
            raise ValueError("This model has no tests. Fit a LinearRegressor on its own again, with bands=True.")
        return self.tested_rows_

    def _places(self) -> dict[tuple[str, str], tuple[LinearTerm, slice]]:
        """As `locate`, less any exposure, whose coefficient is fixed."""
        return {key: place for key, place in locate(self._linear_predictor).items() if key[0] != self._size}

    def _terms_of(self, name: str) -> dict[str, tuple[LinearTerm, slice]]:
        """An input's terms, by their kind."""
        places = self._places()
        if not isinstance(name, str) or not (own := {kind: at for (key, kind), at in places.items() if key == name}):
            raise ValueError(
                f"The model has no input {name!r}. It has {listing(dict.fromkeys(key for key, _ in places), 20)}."
            )
        return own

    def _coefficient_map(
        self, name: str, between: Between, term: str | None, fit: Jackknife | None = None
    ) -> CoefficientMap:
        places = self._terms_of(name)
        check_choice(f"For {name!r}, term", term, [None, *places])
        place = places[term or next(iter(places))]
        predictor = self._linear_predictor
        if fit is not None and fit.basis is not None:
            predictor = replace(predictor, basis=fit.basis)
        return coefficient_map(*place, predictor, self.encoder_, self._linear_scale, between)


def _identified(encoder: NumberEncoder | CategoryEncoder, resolution: Array) -> bool:
    """Whether the data determine a number's slope, or every difference between a category's levels."""
    if isinstance(encoder, NumberEncoder):
        return bool(resolution[0] > 0.99)
    return bool(resolution.sum() > max(len(encoder.levels) - 1, 1) - 0.01)
