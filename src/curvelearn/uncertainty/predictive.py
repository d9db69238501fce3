"""The predictive distribution of some new rows, given whatever part of their responses has been seen."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.families import Family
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

    errors : the model of the errors of some rows, and those rows: of new subjects, and perhaps of known ones
    bounds, mean_bounds : of the response, and of its mean
    predicted, spreads : (n, m) in the response's units, before anything is given
    units : (n, 1) what one standardised unit is at each row's site
    contexts : (n, d) from `ResidualModel.contexts`
    imputations : None unless some rows lack an input
    trials : (n, 1) or (n, m) for the binomial, and otherwise None
    """

    errors: list[tuple[ResidualModel, Array]]
    response: ResponseEncoder
    family: Family
    bounds: tuple[float, float]
    mean_bounds: tuple[float, float]
    target: Target
    predicted: Array
    spreads: Array
    units: Array
    contexts: Array
    imputations: Imputations | None
    given: FunctionalData | None
    trials: Array | None

    def mean(self) -> FunctionalData:
        return self._finish(self.target.sample(self._means))

    @cached_property
    def _means(self) -> Array:
        means = self.predicted.copy()
        for rows, mean, _, _ in self._by_pattern(self.spreads):
            means[rows] = mean
        return means

    def band(self, level: float, simultaneous: bool) -> Band:
        lower, upper = self._limits(lambda errors: errors.band(level, simultaneous), 2)
        if self._has_rare_counts:  # a band that is right on average could lie between two whole numbers
            means = self.target.sample(self._means)
            lower = np.where(means < (0.5 if self._is_binary else 1), 0, lower)
            upper = np.where(self._is_binary & (means >= 0.5), 1, upper)
        return Band(self._finish(lower), self._finish(upper))

    def quantiles(self, levels: Sequence[float]) -> list[FunctionalData]:
        if self._is_binary:
            means = self.target.sample(self._means)
            return [self._finish(self.family.quantiles(np.array(level), means, means)) for level in levels]
        return list(map(self._finish, self._limits(lambda errors: list(map(errors.quantile, levels)), len(levels))))

    def _limits(self, multiples: Callable[[Calibration], Sequence[float]], count: int) -> list[Array]:
        """The values at the target that lie `count` multiples of the spread from the mean."""
        means, offsets = self.predicted.copy(), np.empty((count, *self.predicted.shape))
        for rows, mean, spread, residuals in self._by_pattern(self.total_spreads):
            means[rows], offsets[:, rows] = mean, np.multiply.outer(multiples(residuals.calibration), spread)
        middle = self.target.sample(means)
        return [middle + self.target.sample(offset, smooth=False) for offset in offsets]

    def draws(self, count: int, rng: np.random.Generator) -> list[FunctionalData]:
        drawn, (scales, stds) = np.empty((count, *self.predicted.shape)), np.empty((2, *self.predicted.shape))
        levels = np.empty(drawn.shape, np.float32) if self._has_rare_counts else None
        for rows, mean, spread, residuals in self._by_pattern(self.spreads):
            errors = residuals.draw(count * len(rows), rng)
            drawn[:, rows] = mean + spread * errors.reshape(count, *mean.shape)
            scales[rows], stds[rows] = np.minimum(residuals.scale, 1), spread * residuals.errors.std(axis=0)
            if levels is not None:
                levels[:, rows] = residuals.levels(errors, rng).reshape(count, *mean.shape)
        for rows, shifts in self.imputations.shifts() if self.imputations else ():
            drawn[:, rows] += (
                scales[rows] * shifts[rng.integers(len(shifts), size=(count, len(rows))), range(len(rows))]
            )
        sampled = map(self.target.sample, drawn)
        if self.family.is_discrete:
            sampled = map(np.round, sampled)
        if levels is not None:
            means, variances = (self.target.sample(own, smooth=False) for own in (self._means, stds**2))
            sampled = map(partial(self._with_rare_counts, means, variances), sampled, levels)
        return [self._finish(draw + 0.0) for draw in sampled]

    @property
    def _is_binary(self) -> bool:
        return self.trials is not None and bool((self.trials == 1).all())

    @property
    def _has_rare_counts(self) -> bool:
        return self._is_binary or (self.family.is_discrete and self.trials is None and bool((self._means < 1).any()))

    def _with_rare_counts(self, means: Array, variances: Array, draw: Array, levels: Array) -> Array:
        """Rounding would distort a mean below one. There a drawn error only picks the quantile, as in a copula."""
        rare = means < 1
        draw[rare] = self.family.quantiles(self.target.sample(levels, smooth=False)[rare], means[rare], variances[rare])
        return draw

    @property
    def _varies(self) -> Array:
        return self.errors[0][0].varies

    @property
    def total_spreads(self) -> Array:
        """The spreads, with what missing inputs add."""
        if self.imputations is None:
            return self.spreads * self._varies
        variances = np.zeros(self.spreads.shape)
        self.imputations.add_variances(variances)
        for errors, rows in self.errors:
            # That part is taken to be Gaussian, and is put in the units of a spread by the width of a 90% band.
            low, high = errors.residuals.calibration.band(0.9, simultaneous=False)
            variances[rows] *= (2 * 1.645 / max(high - low, 1e-9)) ** 2
        return self._varies * np.sqrt(self.spreads**2 + variances)

    def _finish(self, sampled: Array) -> FunctionalData:
        if self.trials is not None:
            trials = self.target.sample(np.broadcast_to(self.trials, self.predicted.shape), smooth=False)
            sampled = np.minimum(sampled, np.round(trials))
        return self.target.wrap(np.clip(sampled, *(self.bounds if self.family.is_discrete else self.mean_bounds)))

    def _by_pattern(self, spreads: Array) -> Iterator[tuple[Array, Array, Array, ConditionalResiduals]]:
        """Rows with the same errors and given points, their updated means and spreads, and their residuals."""
        surprises, seen, exact = self._surprises()
        widths = spreads * self._varies
        for errors, own in self.errors:
            for places, mask, residuals in errors.conditionals(seen[own], exact[own]) if len(own) else ():
                rows = own[places]
                means, unit, unseen = self.predicted[rows] + surprises[rows], self.units[rows], residuals.unseen
                if residuals.update:
                    expected = unit * residuals.update(surprises[rows][:, mask] / unit, self.contexts[rows])
                    means[:, unseen] = self.predicted[rows][:, unseen] + expected * self._varies[unseen]
                    if not self.family.is_gaussian:
                        means[:, unseen] = np.clip(means[:, unseen], *self.mean_bounds)
                yield rows, means, widths[rows] * residuals.scale, residuals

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
