"""The model of a blend's errors: their expected size for any row, times standardised residuals."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.fpca import principal_components
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.lengths import stop_short
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.residuals import ConditionalResiduals, ResidualSample
from curvelearn.uncertainty.spread import Spread
from curvelearn.uncertainty.tails import Tails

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
    tails: Tails | None = None  # for curves of different lengths

    @classmethod
    def fit(
        cls,
        data: Dataset,
        record: OutOfFold,
        missing: Array,
        varies: Array,
        symmetric: bool = False,
        inflation: Array | float = 1.0,
        knows_subjects: bool = False,
    ) -> tuple[Self, Array]:
        """Fit to the record of the rows in `data`. Also returns each row's spread, fitted without its fold.

        `missing` is the variance that missing inputs add. The model is of the errors that complete rows would have.
        It is also of errors without their (n, 1) `inflation`: by how little is known of a subject, or by the distance
        from a simulator's runs.
        """
        seen, predicted = record.cell_weights > 0, record.predictions
        counted = seen & varies if varies.any() else seen
        widening = _widening(record.errors, missing, seen) * inflation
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
        subjects = data.groups if data.has_subjects and not knows_subjects else None
        n_units = len(data) if knows_subjects else data.n_groups
        calibration = Calibration.of(standardised, counted, n_units, subjects, symmetric)
        by_row = standardised, spreads, table @ directions, counted
        residuals = ResidualSample.of(*by_row, data.response.support, calibration, data.rows, data.rng(7))
        tails = Tails.of(record.values, seen) if stop_short(data.source.response) else None
        model = cls(fitted(np.ones(len(data), bool)), trust, margin, directions, residuals, varies, tails)
        return model, margin * spreads * widening * varies

    def spreads(self, features: Features, predicted: Array) -> Array:
        base, shifts = self.spread.logarithms(_all_covariates(features, predicted), predicted)
        spreads = self.margin * np.exp(base + self.trust * shifts)
        return self.tails.widened(spreads) if self.tails else spreads

    def contexts(self, features: Features) -> Array:
        """A few numbers that sum up each row's inputs."""
        return features.table() @ self.directions

    @property
    def unconditional(self) -> ConditionalResiduals:
        nothing = np.zeros(len(self.varies), bool)
        return self.residuals.conditional(nothing, nothing)
