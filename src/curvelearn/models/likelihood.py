"""A response's family and exposure, and the way between its own units and the link scale."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.families import GAUSSIAN, Family, Rates
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Grid
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features, NumberEncoder
from curvelearn.preprocessing.response import ResponseEncoder

NEGLIGIBLE = 1e-7  # of the mean response, or of the mean exposure


@dataclass(frozen=True, eq=False)
class Exposure:
    """The exposure or the number of trials: one `number` for all the rows, or the input `name`.

    columns : where a scalar input lies in `Features.scalars`
    grid : the response's, onto which an input curve is taken
    """

    number: float = 1.0
    name: str | None = None
    encoder: NumberEncoder | FPCA | None = None
    columns: Array | None = None
    grid: Grid | None = None

    @classmethod
    def of(cls, data: Dataset, setting: str | float | None) -> Self:
        if not isinstance(setting, str):
            return cls(float(setting or 1))
        encoder: Any = data.encoder.encoders[setting]
        if isinstance(encoder, FPCA):
            return cls(float(encoder.mean.mean()), setting, encoder, grid=data.response.support)
        block = data.encoder.blocks[setting]
        return cls(encoder.mean, setting, encoder, np.arange(block.start, block.stop))

    def __call__(self, features: Features) -> Array:
        """(n, 1) or (n, m). A row that lacks the input has its mean."""
        if self.encoder is None:
            return np.full((len(features), 1), self.number)
        if isinstance(self.encoder, FPCA):
            assert self.grid is not None
            sizes = self.encoder.mean + self.encoder.std * features.curves[str(self.name)]
            sizes = self.encoder.support.resample(sizes, self.grid.grid, smooth=False)
        else:
            sizes = self.encoder.mean + self.encoder.std * features.scalars[:, self.columns][:, :1]
        return np.maximum(sizes, NEGLIGIBLE * self.number)

    def hidden(self, features: Features) -> Features:
        """The features with this input at its mean, as it is an offset and has no coefficient."""
        if self.name is None:
            return features
        if self.columns is not None:
            return replace(features, scalars=features.scalars * ~np.isin(range(len(features.scalars.T)), self.columns))
        curves, scores = (part | {self.name: 0 * part[self.name]} for part in (features.curves, features.scores))
        return Features(curves, scores, features.scalars)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A family and an exposure. A predicted rate keeps a `margin` from 0, and a probability from 1 too."""

    family: Family = GAUSSIAN
    exposure: Exposure = Exposure()
    margin: float = 0.0

    @classmethod
    def of(cls, data: Dataset, family: Family, size: str | float | None, share: float = NEGLIGIBLE) -> Self:
        """The margin is a `share` of the mean rate, or of one count if that is less."""
        if family.is_gaussian:
            return cls()
        exposure = Exposure.of(data, size)
        mean = float(data.response.fpca.mean.mean()) / exposure.number
        usual = min(mean, 1 - mean) if family.name == "binomial" else min(mean, 1 / exposure.number)
        return cls(family, exposure, share * max(usual, 0.0) or NEGLIGIBLE)

    def rates(
        self, response: ResponseEncoder, values: Array, weights: Array, features: Features, sites: Array
    ) -> Rates:
        """Standardised `values` as rates. The (n, 1) sizes of the rows' `sites` count as exposure."""
        exposures = self.exposure(features)
        rates = response.decode(values) / exposures
        if not self.family.is_gaussian:  # rounding, or moving a time onto the grid, may take a value out of its range
            rates = self.family.inside(rates * (exposures > NEGLIGIBLE * self.exposure.number), 0.0)
        return Rates(self.family, rates, exposures * sites, weights)

    def rates_of(self, data: Dataset) -> Rates:
        weights = data.weights[:, None] if data.counts is None else data.cell_weights
        return self.rates(data.response, data.values, weights, data.features, data.site_factors())

    def on_link_scale(self, data: Dataset, with_components: bool) -> Dataset:
        """The data with their `rates`, whose values are standardised about the link of the mean curve.

        Those values only approximate the link scale. They start a fit, and give it the response's `components`.
        """
        if self.family.is_gaussian:
            return data
        rates, support = self.rates_of(data), data.response.support
        weights = np.broadcast_to(rates.weights * rates.sizes, rates.values.shape)
        mean = self._mean_curve(rates, weights, data.response.fpca)
        centre = self.family.link(mean)
        values = 2 * (rates.start(mean) - centre)
        fpca = data.response.fpca
        if with_components:
            fpca = FPCA.fit(support.wrap(np.where(rates.weights > 0, values, np.nan)), support=support)
        std = float(np.sqrt(np.average(values**2, weights=weights))) or 1.0
        variances = fpca.variances * (std / fpca.std) ** 2 if len(fpca.variances) else fpca.variances
        scale = replace(fpca, mean=centre, variances=variances, noise=fpca.noise * (std / fpca.std) ** 2)
        return replace(
            data,
            response=ResponseEncoder(scale, data.response.grid),
            features=self.exposure.hidden(data.features),
            values=values / scale.std,
            counts=weights / data.weights[:, None] / weights.mean(),
            rates=rates.with_dispersion(mean),
        )

    def _mean_curve(self, rates: Rates, weights: Array, fpca: FPCA) -> Array:
        """The mean rate at each point, with half an event added so that its link is finite."""
        totals, sums = weights.sum(axis=0), (weights * rates.values).sum(axis=0)
        overall = self.family.inside(sums.sum() / totals.sum(), self.margin)
        rare = min(overall, 1 - overall) if self.family.name == "binomial" else overall
        if fpca.sparse:
            return self.family.inside(fpca.mean / self.exposure.number, rare / 10)
        borrowed = min(0.5 / rare, totals.mean()) if self.family.is_discrete else 1e-9 * totals.mean()
        return (sums + borrowed * overall) / (totals + borrowed)


@dataclass(frozen=True, eq=False)
class Linked:
    """The mean of a response, from a predictor whose values are standardised by `scale` on the link scale.

    variance : that of a new subject's effect, over which the mean is taken
    """

    inner: Predictor
    likelihood: Likelihood
    scale: ResponseEncoder
    response: ResponseEncoder
    variance: Array | float = 0.0

    def predict(self, features: Features) -> Array:
        family, exposure = self.likelihood.family, self.likelihood.exposure
        eta = self.scale.fpca.mean + self.scale.fpca.std * self.inner.predict(exposure.hidden(features))
        return self.response.standardise(exposure(features) * family.mean(eta, self.variance))
