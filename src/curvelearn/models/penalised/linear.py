"""The penalised linear model: function-on-function, function-on-scalar, concurrent and historical terms."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_number, listing
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.models.base import estimator, per_response
from curvelearn.models.penalised.bands import CoefficientBand, Jackknife, half_width, jackknife
from curvelearn.models.penalised.coefficients import Between, CoefficientMap, coefficient_map, locate
from curvelearn.models.penalised.model import (
    PenalisedModel,
    TermsLike,
    TermsPredictor,
    check_names,
    check_terms,
    curves_with,
    kinds_for,
    setting_for,
)
from curvelearn.models.penalised.terms import (
    ConcurrentTerm,
    HistoricalTerm,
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
    smoothing : float
        Multiplies the chosen penalties.
    bands : bool
        Prepare for `coefficient_band`. False makes the fit quicker and its file smaller. With `time_ordered`, the
        bands allow for serial correlation.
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
    bands: bool = True
    jackknife_: Jackknife | None = field(init=False)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("bands", self.bands, (False, True))
        check_terms(self.terms, KINDS, inputs, y)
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
        return [*scalar_terms(data), *integral_terms(data, integral)], local

    def _fit(self, data: Dataset) -> TermsPredictor:
        regression = self._regression(data)
        self.jackknife_ = jackknife(regression) if self.bands else None
        return regression.predictor()

    @per_response
    def intercept(self) -> Any:
        """α(t): the response when every curve and number is zero, averaged over the categories."""
        curves = {name: -fpca.mean[None] / fpca.std for name, fpca in self.encoder_.functions.items()}
        scalars = [
            np.zeros((1, encoder.width)) if isinstance(encoder, CategoryEncoder) else encoder.encode(np.zeros(1), name)
            for name, encoder in self.encoder_.scalars.items()
        ]
        origin = Features(curves, {}, np.hstack([np.empty((1, 0)), *scalars]))
        return self.response_.support.wrap(self.response_.decode(self.predictor_.predict(origin)))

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
        return own.wrap(own(self.predictor_.weights, self.predictor_.local))

    @per_response
    def coefficients(self) -> Any:
        """Every `coefficient`, by input. An input's second term has a key such as "x (concurrent)"."""
        found: dict[str, Any] = {}
        for name, kind in locate(self.predictor_):
            key = f"{name} ({kind})" if name in found else name
            found[key] = self.coefficient(name, term=kind)
        return {name: found.pop(name) for name in self.encoder_.encoders} | found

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

    def _coefficient_map(
        self, name: str, between: Between, term: str | None, fit: Jackknife | None = None
    ) -> CoefficientMap:
        if not isinstance(name, str) or name not in self.encoder_.encoders:
            raise ValueError(f"The model has no input {name!r}. It has {listing(self.encoder_.encoders, 20)}.")
        places = {kind: place for (own, kind), place in locate(self.predictor_).items() if own == name}
        check_choice(f"For {name!r}, term", term, [None, *places])
        place = places[term or next(iter(places))]
        predictor = self.predictor_ if fit is None or fit.basis is None else replace(self.predictor_, basis=fit.basis)
        return coefficient_map(*place, predictor, self.encoder_, self.response_, between)


def _identified(encoder: NumberEncoder | CategoryEncoder, resolution: Array) -> bool:
    """Whether the data determine a number's slope, or every difference between a category's levels."""
    if isinstance(encoder, NumberEncoder):
        return bool(resolution[0] > 0.99)
    return bool(resolution.sum() > max(len(encoder.levels) - 1, 1) - 0.01)
