"""The model of a blend's errors: their expected size for any row, times standardised residuals."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.fpca import principal_components
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.residuals import ConditionalResiduals, ResidualSample
from curvelearn.uncertainty.spread import Spread

MAX_COVARIATES, CONTEXT_SIZE = 24, 24
LEADING = 3
DRIFT_MARGIN = 1.1  # the future strays further than the few stretches of the past that a backtest sees


def _all_covariates(features: Features, predicted: Array) -> Array:
    """Numbers that might say how hard a row is: its inputs, their sizes, and how odd its curves are."""
    leading = [scores[:, :LEADING] for scores in features.scores.values()]
    oddness = [np.log(np.square(s[:, LEADING:]).sum(axis=1) + 1e-6)[:, None] for s in features.scores.values()]
    plain = np.hstack([predicted.mean(axis=1, keepdims=True), *leading, features.scalars])
    return np.hstack([plain, np.abs(plain), *oddness])


@dataclass(frozen=True, eq=False)
class SpreadOfRows:
    """The regression for the spread, with the `columns` of the covariates that it uses and their standardisation."""

    spread: Spread
    columns: Array
    means: Array
    scales: Array

    @classmethod
    def fit(cls, data: Dataset, covariates: Array, predicted: Array, errors: Array, counted: Array) -> Self:
        sizes = np.where(counted, np.abs(errors), 0)
        means, scales = covariates.mean(axis=0), np.where(covariates.std(axis=0) > 1e-9, covariates.std(axis=0), np.inf)
        standard = np.clip((covariates - means) / scales, -3, 3)
        columns = np.arange(len(means))
        if len(columns) > MAX_COVARIATES:
            hardness = np.log((sizes.sum(axis=1) + 1e-12) / (counted.sum(axis=1) + 1e-12) + 0.1 * sizes.mean())
            agreement = np.abs((hardness - hardness.mean()) @ standard).round(8)
            columns = np.sort(np.argsort(-agreement, kind="stable")[:MAX_COVARIATES])
        pooling = None if data.response.support.is_surface else data.response.support.axis.positions
        spread = Spread.fit(predicted, standard[:, columns], sizes, counted, data.response.fpca.mean_shape, pooling)
        return cls(spread, columns, means[columns], scales[columns])

    def logarithms(self, covariates: Array, predicted: Array) -> tuple[Array, Array]:
        """The log spread at each time (m,), and what each row adds to it (n, m)."""
        standard = np.clip((covariates[:, self.columns] - self.means) / self.scales, -3, 3)
        return self.spread.base, self.spread.shifts(predicted, standard)


def _widening(errors: Array, missing: Array, seen: Array) -> Array:
    """How many times larger missing inputs make each error, whose variance is a complete row's plus `missing`."""
    widening = np.ones(errors.shape)
    for _ in range(8 * missing.any()):
        complete = (np.square(errors / widening) * seen).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        widening = np.sqrt(1 + missing / (complete + 0.1 * complete.mean() + 1e-300))
    return widening


def _trust(sizes: Array, shifts: Array) -> float:
    """How far to shrink the rows' own log spreads: the factor that best fits the errors of other folds."""
    shares = np.linspace(0, 1, 6)
    costs = [np.log(np.mean(sizes * np.exp(-share * shifts)) + 1e-300) + share * shifts.mean() for share in shares]
    return float(shares[np.argmin(costs)])


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """error(t) = spread(row, t) z(t), where z is like a curve of the residual sample. All in standardised units."""

    spread: SpreadOfRows
    trust: float
    margin: float
    directions: Array
    residuals: ResidualSample
    varies: Array

    @classmethod
    def fit(
        cls,
        data: Dataset,
        record: OutOfFold,
        missing: Array,
        varies: Array,
        is_binary: bool = False,
        known: Array | None = None,
    ) -> tuple[Self, Array]:
        """Fit to the record of the rows in `data`. Also returns each row's spread, fitted without its fold.

        `missing` is the variance that missing inputs add. The model is of the errors that complete rows would have.
        If the rows' subjects were `known`, that is their (n, 1) `SubjectEffects.inflation`.
        """
        seen, predicted = record.cell_weights > 0, record.predictions
        counted = seen & varies if varies.any() else seen
        widening = _widening(record.errors, missing, seen) * (1.0 if known is None else known)
        errors, covariates = record.errors / widening, _all_covariates(data.features, predicted)

        def fitted(rows: Array) -> SpreadOfRows:
            rows = rows if counted[rows].any() else np.ones_like(rows)
            return SpreadOfRows.fit(data, covariates[rows], predicted[rows], errors[rows], counted[rows])

        parts = record.parts(3)
        bases, shifts = np.empty((2, *errors.shape))
        for part in np.unique(parts):
            own = parts == part
            bases[own], shifts[own] = fitted(~own).logarithms(covariates[own], predicted[own])
        trust = _trust(np.abs(errors[counted]) / np.exp(bases[counted]), shifts[counted])
        spreads = np.exp(bases + trust * shifts)
        table = data.features.table()
        directions = principal_components(table - table.mean(axis=0), np.ones(table.shape[1]), 1, CONTEXT_SIZE)[1].T
        directions /= np.sqrt(table.var(axis=0).sum()) or 1.0
        standardised = np.where(seen, errors / spreads, np.nan)
        margin = DRIFT_MARGIN if data.time_ordered else 1.0
        subjects = data.groups if data.has_subjects and known is None else None
        n_units = data.n_groups if known is None else len(data)
        calibration = Calibration.of(standardised, counted, n_units, subjects, is_binary)
        residuals = ResidualSample.of(
            standardised, spreads, table @ directions, counted, data.response.support, calibration, data.rng(7)
        )
        model = cls(fitted(np.ones(len(data), bool)), trust, margin, directions, residuals, varies)
        return model, margin * spreads * widening * varies

    def spreads(self, features: Features, predicted: Array) -> Array:
        base, shifts = self.spread.logarithms(_all_covariates(features, predicted), predicted)
        return self.margin * np.exp(base + self.trust * shifts)

    def contexts(self, features: Features) -> Array:
        """A few numbers that sum up each row's inputs."""
        return features.table() @ self.directions

    def conditionals(self, given: Array, exact: Array) -> Iterator[tuple[Array, Array, ConditionalResiduals]]:
        """For each distinct row of the (n, m) masks: the rows that have it, `given`, and their residuals."""
        if not given.any():
            nothing = np.zeros(given.shape[1], bool)
            yield np.arange(len(given)), nothing, self.residuals.conditional(nothing, nothing)
            return
        patterns = np.packbits(np.hstack([given, exact]), axis=1)
        _, firsts, codes = np.unique(patterns, axis=0, return_index=True, return_inverse=True)
        order = np.argsort(codes.ravel(), kind="stable")
        for first, rows in zip(firsts, np.split(order, np.cumsum(np.bincount(codes.ravel()))[:-1]), strict=True):
            yield rows, given[first], self.residuals.conditional(given[first], exact[first])
