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
from curvelearn.functional.monotone import through
from curvelearn.preprocessing.response import ResponseEncoder, Target
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.errors import ResidualModel
from curvelearn.uncertainty.missing import Imputations
from curvelearn.uncertainty.picks import Picks
from curvelearn.uncertainty.residuals import ConditionalResiduals, OtherErrors, ResidualSample


class Band(NamedTuple):
    """The lower and upper curves of a prediction band."""

    lower: FunctionalData
    upper: FunctionalData


class Surprises(NamedTuple):
    """(n, m) what was seen minus what was predicted; the grid points that it was nearest to; and those it was on."""

    values: Array
    seen: Array
    exact: Array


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
    retimed : where peaks move, what draws the curves of some rows
    others : the distributions of other responses of which something is given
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
    retimed: Callable[[Array, Picks, np.random.Generator], Array] | None = None
    others: tuple["PredictiveDistribution", ...] = ()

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
        if self.target.direction:  # on the working grid first, so that a limit does not depend on the times asked for
            offsets = np.array([self._monotone(means + offset) - means for offset in offsets])
        return [middle + self.target.sample(offset, smooth=False) for offset in offsets]

    def _monotone(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        """Some rows' values on the working grid, monotone if they are to be, and still through what is given."""
        fixed = self._surprises.exact[rows] & (not self.errors[0][0].residuals.noise)
        return through(values, fixed, self.target.direction)

    def draws(self, picks: Picks, rng: np.random.Generator) -> list[FunctionalData]:
        count = len(picks)
        drawn, (scales, stds) = np.empty((count, *self.predicted.shape)), np.empty((2, *self.predicted.shape))
        levels = np.empty(drawn.shape, np.float32) if self._has_rare_counts else None
        for rows, mean, spread, residuals in self._by_pattern(self.spreads):
            errors = residuals.draw(picks[rows], rng)
            drawn[:, rows] = mean + spread * errors
            scales[rows], stds[rows] = np.minimum(residuals.scale, 1), spread * residuals.errors.std(axis=0)
            if levels is not None:
                levels[:, rows] = residuals.levels(errors.reshape(-1, mean.shape[1]), rng).reshape(errors.shape)
        for rows, shifts in self.imputations.shifts() if self.imputations else ():
            drawn[:, rows] += (
                scales[rows] * shifts[rng.integers(len(shifts), size=(count, len(rows))), range(len(rows))]
            )
        if self.retimed and len(rows := self._plain_rows):
            drawn[:, rows] = self.retimed(rows, picks[rows], rng)
        sampled = map(self.target.sample, map(self._monotone, drawn))
        if levels is not None:
            means, variances = (self.target.sample(own, smooth=False) for own in (self._means, stds**2))
            sampled = map(partial(self._with_rare_counts, means, variances), sampled, levels)
        if self.family.is_discrete:
            sampled = map(np.round, map(self.target.monotone, sampled))
        return [self._finish(draw + 0.0) for draw in sampled]

    @property
    def _plain_rows(self) -> Array:
        """The rows of new subjects that have all their inputs, and of which nothing is given."""
        rows = self.errors[0][1]
        given = np.any([own._surprises.seen[rows].any(axis=1) for own in (self, *self.others)], axis=0)
        return np.setdiff1d(rows[~given], self.imputations.rows if self.imputations else [])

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
        widths = spreads * self._varies
        for kind, (_, own) in enumerate(self.errors):
            for rows, residuals, seen in self._conditionals(kind, own):
                means, unseen = self.predicted[rows] + self._surprises.values[rows], residuals.unseen
                if residuals.update:
                    expected = self.units[rows] * residuals.update(seen, self.contexts[rows])
                    means[:, unseen] = self.predicted[rows][:, unseen] + expected * self._varies[unseen]
                    if not self.family.is_gaussian:
                        means[:, unseen] = np.clip(means[:, unseen], *self.mean_bounds)
                yield rows, self._monotone(means, rows), widths[rows] * residuals.scale, residuals

    def _conditionals(self, kind: int, own: Array) -> Iterator[tuple[Array, ConditionalResiduals, Array]]:
        """For the rows of one kind of `errors` with the same points given: those rows, their residuals, and the
        errors that were seen, of this response and then of the others."""
        sample = self._sample(kind).distinct() if self.others else self._sample(kind)
        # Each response counts alike, however many points it has and however well it is predicted.
        balances = [(sample.size or 1.0) / (other._sample(kind).size or np.inf) for other in self.others]
        tables = [
            b * other._sample(kind).errors_of(sample.pool) for b, other in zip(balances, self.others, strict=True)
        ]
        masks = [self._surprises.exact, *(one._surprises.seen for one in (self, *self.others))]
        for rows in _alike(np.hstack(masks), own):
            exact, given, *given_of_others = (mask[rows[0]] for mask in masks)
            seen, others = [self._seen(rows, given)], []
            for other, balance, table, mask in zip(self.others, balances, tables, given_of_others, strict=True):
                if mask.any():
                    seen.append(balance * other._seen(rows, mask))
                    others.append(
                        OtherErrors(table[:, mask], mask, self.response.support.holds(other.response.support))
                    )
            yield rows, (sample if others else self._sample(kind)).conditional(given, exact, others), np.hstack(seen)

    def _sample(self, kind: int) -> ResidualSample:
        return self.errors[min(kind, len(self.errors) - 1)][0].residuals

    def _seen(self, rows: Array, given: Array) -> Array:
        return self._surprises.values[rows][:, given] / self.units[rows]

    @cached_property
    def _surprises(self) -> Surprises:
        support = self.response.support
        exact = np.zeros(self.predicted.shape, bool)
        if self.given is None:
            return Surprises(np.zeros(self.predicted.shape), exact, exact)
        if isinstance(self.given, Curves):
            points = self.given.points
            gaps = points.values - support.axis.interpolate(self.predicted, points.times, rows=points.rows)
            surprises, counts = self.response.binned(points._replace(values=gaps), len(self.given))
            columns = support.axis.nearest(points.times)
            on_grid = support.axis.coincide(points.times, columns)
            exact[points.rows[on_grid], columns[on_grid]] = True
            surprises[points.rows[on_grid], columns[on_grid]] = gaps[on_grid]
            return Surprises(surprises, counts > 0, exact)
        if not all(axis.holds(times) for axis, times in zip(support.axes, self.given.grid, strict=True)):
            raise ValueError("given must be on the grid of the response's surfaces, with NaN where nothing was seen.")
        gaps = self.given.values.reshape(self.predicted.shape) - self.predicted
        return Surprises(np.nan_to_num(gaps), ~np.isnan(gaps), ~np.isnan(gaps))


def _alike(masks: Array, rows: Array) -> list[Array]:
    """Some rows, in sets that have the same row of `masks`."""
    if not len(rows) or not masks.any():
        return [rows] if len(rows) else []
    codes = np.unique(np.packbits(masks[rows], axis=1), axis=0, return_inverse=True)[1].ravel()
    return np.split(rows[np.argsort(codes, kind="stable")], np.cumsum(np.bincount(codes))[:-1])
