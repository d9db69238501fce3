"""The predictive distribution of some new rows, given whatever part of their responses has been seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.preprocessing.response import ResponseEncoder, Target
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.missing import Imputations
from curvelearn.uncertainty.residuals import ConditionalResiduals


class Band(NamedTuple):
    """The lower and upper curves of a prediction band."""

    lower: FunctionalData
    upper: FunctionalData


@dataclass(frozen=True)
class PredictiveDistribution:
    """Means, quantiles and draws, all on the working grid until `target` takes them to the times asked for.

    predicted, spreads : (n, m) in the response's units, before anything is given
    units : (n, 1) what one standardised unit is at each row's site
    contexts : (n, d) from `ResidualModel.contexts`
    imputations : None unless some rows lack an input
    """

    errors: ResidualModel
    response: ResponseEncoder
    bounds: tuple[float, float]
    target: Target
    predicted: Array
    spreads: Array
    units: Array
    contexts: Array
    imputations: Imputations | None
    given: FunctionalData | None

    def mean(self) -> FunctionalData:
        means = self.predicted.copy()
        for rows, mean, _, _ in self._by_pattern(self.spreads):
            means[rows] = mean
        return self._finish(self.target.sample(means))

    def quantiles(self, multiples: Callable[[Calibration], Sequence[float]], count: int) -> list[FunctionalData]:
        """The curves that lie `count` multiples of the spread from the mean."""
        means, offsets = self.predicted.copy(), np.empty((count, *self.predicted.shape))
        for rows, mean, spread, residuals in self._by_pattern(self.total_spreads):
            means[rows], offsets[:, rows] = mean, np.multiply.outer(multiples(residuals.calibration), spread)
        middle = self.target.sample(means)
        return [self._finish(middle + self.target.sample(offset, smooth=False)) for offset in offsets]

    def draws(self, count: int, rng: np.random.Generator) -> list[FunctionalData]:
        drawn, scales = np.empty((count, *self.predicted.shape)), np.empty(self.predicted.shape)
        for rows, mean, spread, residuals in self._by_pattern(self.spreads):
            drawn[:, rows] = mean + spread * residuals.draw(count * len(rows), rng).reshape(count, *mean.shape)
            scales[rows] = np.minimum(residuals.scale, 1)
        for rows, shifts in self.imputations.shifts() if self.imputations else ():
            drawn[:, rows] += (
                scales[rows] * shifts[rng.integers(len(shifts), size=(count, len(rows))), range(len(rows))]
            )
        return [self._finish(self.target.sample(draw)) for draw in drawn]

    @property
    def total_spreads(self) -> Array:
        """The spreads, with what missing inputs add."""
        if self.imputations is None:
            return self.spreads * self.errors.varies
        variances = np.zeros(self.spreads.shape)
        self.imputations.add_variances(variances)
        # That part is taken to be Gaussian, and is put in the units of a spread by the width of a 90% band.
        low, high = self.errors.residuals.calibration.band(0.9, simultaneous=False)
        return self.errors.varies * np.sqrt(self.spreads**2 + variances * (2 * 1.645 / max(high - low, 1e-9)) ** 2)

    def _finish(self, sampled: Array) -> FunctionalData:
        return self.target.wrap(np.clip(sampled, *self.bounds))

    def _by_pattern(self, spreads: Array) -> Iterator[tuple[Array, Array, Array, ConditionalResiduals]]:
        """Rows with the same given points, their updated means and spreads, and their residuals."""
        surprises, seen, exact = self._surprises()
        widths = spreads * self.errors.varies
        for rows, mask, residuals in self.errors.conditionals(seen, exact):
            shift, unit = surprises[rows], self.units[rows]
            if residuals.update:
                expected = unit * residuals.update(shift[:, mask] / unit, self.contexts[rows])
                shift[:, residuals.unseen] = expected * self.errors.varies[residuals.unseen]
            yield rows, self.predicted[rows] + shift, widths[rows] * residuals.scale, residuals

    def _surprises(self) -> tuple[Array, Array, Array]:
        """What was seen minus what was predicted; the grid points it was nearest to; and those it was on."""
        support = self.response.support
        exact = np.zeros(self.predicted.shape, bool)
        if self.given is None:
            return np.zeros(self.predicted.shape), exact, exact
        if isinstance(self.given, Curves):
            points = self.given.points
            gaps = points.values - support.axis.interpolate(self.predicted, points.times, rows=points.rows)
            surprises, counts = self.response.binned(points._replace(values=gaps), len(self.given))
            columns = support.axis.nearest(points.times)
            on_grid = support.axis.coincide(points.times, columns)
            exact[points.rows[on_grid], columns[on_grid]] = True
            surprises[points.rows[on_grid], columns[on_grid]] = gaps[on_grid]
            return surprises, counts > 0, exact
        if not all(axis.holds(times) for axis, times in zip(support.axes, self.given.grid, strict=True)):
            raise ValueError("given must be on the grid of the response's surfaces, with NaN where nothing was seen.")
        gaps = self.given.values.reshape(self.predicted.shape) - self.predicted
        return np.nan_to_num(gaps), ~np.isnan(gaps), ~np.isnan(gaps)
