"""Predictions for rows that the predictor never saw, and everything that follows from their errors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.types import Seed
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.explain.arguments import encoder_of
from curvelearn.explain.passed import PassedRows
from curvelearn.explain.shuffling import Part, Tested, shuffled
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.observations import Observations
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.runtime.cores import thread_map_if_slow
from curvelearn.uncertainty.calibration import Calibration
from curvelearn.uncertainty.predictive import Band

CALIBRATED_PARTS = 5  # that a single held-out set is cut into, so that its bands are not judged on their own rows
NEW_DATA = "new data"
LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MAX_ROWS, MAX_STRETCHES, MAX_WINDOWS = 1_000, 200, 100
ERRORS_PER_TIME, ERRORS_PER_WINDOW = 20, 100  # with fewer at each time, times are pooled into windows


@dataclass(frozen=True, eq=False)
class Bands:
    """A band lies some multiples of `spreads` (rows, m) from the prediction, and within `bounds`.

    Row i takes its multiples from `calibrations[part_of[i]]`.
    """

    spreads: Array
    bounds: tuple[float, float]
    calibrations: list[Calibration]
    part_of: Array

    @classmethod
    def of(cls, model: CurveRegressor, record: OutOfFold, unseen: bool) -> Self:
        """For new rows, the model's own band. Training rows set that, so each fold is calibrated on the others."""
        assert record.spreads is not None
        spreads, own = record.units * record.spreads, model.errors_.residuals.calibration
        if unseen:
            return cls(spreads, model.response_range_, [own], record.folds)
        part_of, counted = record.parts(CALIBRATED_PARTS), (record.cell_weights > 0) & (spreads > 0)
        standardised = record.errors / np.where(spreads > 0, record.spreads, 1)

        def without(part: int) -> Calibration:
            others = part_of != part
            n_units = max(1, round(own.n_units * others.mean()))
            subjects = record.groups[others] if own.freedom else None
            return Calibration.of(standardised[others], counted[others], n_units, subjects, own.symmetric)

        return cls(spreads, model.response_range_, thread_map_if_slow(without, range(part_of.max() + 1)), part_of)

    @property
    def highest_level(self) -> float:
        return min(calibration.highest_level for calibration in self.calibrations)

    def multiples(self, level: float, simultaneous: bool) -> Array:
        """(2, rows): those of the lower side, and those of the upper."""
        return np.array([calibration.band(level, simultaneous) for calibration in self.calibrations])[self.part_of].T

    def sides(self, predicted: Array, level: float, simultaneous: bool) -> Array:
        """(2, rows, m): the lower side and the upper."""
        return np.clip(predicted + self.multiples(level, simultaneous)[..., None] * self.spreads, *self.bounds)

    def reaching(self, values: Array, predicted: Array, spreads: Array) -> Array:
        """The multiple at which a side passes each value. It is infinite where `bounds` keep sides from passing."""
        with np.errstate(divide="ignore", invalid="ignore"):
            multiples = (values - predicted) / spreads
        multiples[values < self.bounds[0]], multiples[values > self.bounds[1]] = -np.inf, np.inf
        return multiples


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """How a model does out of sample. `assess` makes one.

    Attributes
    ----------
    actual, predicted : Curves or Surfaces for the tested rows
    rows : the position of each tested row in X
    rmse, mean_curve_rmse : root mean squared errors of the model, and of the training curves' mean
    scheme : how the rows were held out, in words
    refitted : whether copies of the model had to be fitted again
    n_bad : how many bad readings of the response are left out of every score
    highest_level : the highest level of band that the data can support; 0 for a model with no bands
    """

    model: CurveModel
    passed: PassedRows
    record: OutOfFold
    tested: Callable[[], Tested]  # called at first need, as a loaded model must be fitted again for it
    rmse: float
    mean_curve_rmse: float
    scheme: str
    n_bad: int
    refitted: bool = False

    def __repr__(self) -> str:
        left_out = f"; {self.n_bad:,} bad readings left out" * bool(self.n_bad)
        return (
            f"Assessment of {self.model.response_.support.name!r}: RMSE {self.rmse:.4g}, against "
            f"{self.mean_curve_rmse:.4g} for the mean curve ({self.scheme}; {len(self.rows):,} rows{left_out})"
        )

    @property
    def rows(self) -> Array:
        return self.record.rows

    @cached_property
    def actual(self) -> FunctionalData:
        return self.passed.actual[self.rows]

    @cached_property
    def predicted(self) -> FunctionalData:
        return self._wrap(self._predictions)

    @cached_property
    def labels(self) -> Array:
        """The ids of the tested rows, or else their positions."""
        ids = self.passed.inputs.ids if self.passed.actual.ids is None else self.passed.actual.ids
        return self.rows if ids is None else ids[self.rows]

    @property
    def highest_level(self) -> float:
        return 0.0 if self.record.spreads is None else self._bands.highest_level

    def band(self, level: float = 0.9, simultaneous: bool = False) -> Band:
        """The band around each prediction. It too is made without that row."""
        level = check_number("level", level, 0, 1, strict=True)
        check_choice("simultaneous", simultaneous, (False, True))
        bands = self._bands
        if level > bands.highest_level:
            most = np.floor(100 * bands.highest_level) / 100
            raise ValueError(f"Too few curves for a {100 * level:g}% band. Ask for a level of at most {most:g}.")
        return Band(*map(self._wrap, bands.sides(self._predictions, level, simultaneous)))

    def calibration(self, levels: ArrayLike = LEVELS) -> pd.DataFrame:
        """For each level, the share of `points` inside the pointwise band, and of whole `curves` inside the
        simultaneous one. Both are NaN where there are too few curves for the level.
        """
        bands, seen, predicted = self._bands, self._observations, self._at_points
        wanted = [check_number("Each level", level, 0, 1, strict=True) for level in as_times(levels, "levels")]
        spreads = seen.of(bands.spreads, self.model.response_.support, smooth=False)
        slack = 1e-6 * self.model.response_.fpca.std
        most_lower, least_upper = (bands.reaching(seen.values + side, predicted, spreads) for side in (slack, -slack))

        def missed(level: float, simultaneous: bool) -> Array:
            lower, upper = bands.multiples(level, simultaneous)
            return (lower.repeat(seen.counts) > most_lower) | (upper.repeat(seen.counts) < least_upper)

        def shares(level: float) -> tuple[float, float]:
            if level > bands.highest_level:
                return np.nan, np.nan
            return 1 - missed(level, False).mean(), 1 - np.mean(seen.by_row(missed(level, True)) > 0)

        return pd.DataFrame(map(shares, wanted), pd.Index(wanted, name="level"), ["points", "curves"])

    def cases(self) -> pd.DataFrame:
        """Each tested row's `rmse`, worst last, with its position in `actual` and `predicted` as `row`."""
        errors = np.sqrt(self._observations.by_row(self._errors() ** 2) / self._observations.counts)
        table = pd.DataFrame({"row": np.arange(len(errors)), "rmse": errors}, pd.Index(self.labels, name="id"))
        return table.sort_values("rmse", kind="stable")

    def residuals(self) -> pd.DataFrame:
        """Observed minus predicted along the curve: its `mean`, `rmse`, 5% and 95% quantiles (`lower`, `upper`)
        and `count`. Times are pooled into windows where they are many or thinly observed.
        """
        if not isinstance(self.actual, Curves):
            raise ValueError("Residuals over time are for curves. For surfaces, subtract predicted from actual.")
        support, times, errors = self.model.response_.support, self.actual.points.times, self._errors()
        windows = _windows(np.searchsorted(self.actual.grid, times))
        middles = pd.Index([times[own].mean() for own in windows], name=support.axis.name or "time")
        table = pd.DataFrame([_summary(errors[own]) for own in windows], middles)
        table.attrs["response"] = support.name
        return table

    def importance(
        self, *, repeats: int | None = None, max_rows: int = MAX_ROWS, random_state: Seed = 0
    ) -> pd.DataFrame:
        """How much the error grows when an input is shuffled among the rows, most important first.

        The columns are the `increase` in RMSE, in the response's units, and its `std_error` over rows or groups.
        Inputs that stand in for each other share their importance. Up to `max_rows` rows are each given
        another's value `repeats` times. By default that is three times, or once for an input that the first
        shuffle puts clearly below 1% of the most important.
        """
        names = list(self.model.encoder_.encoders)
        table = shuffled(self.tested(), [Part(name) for name in names], repeats, max_rows, random_state)
        return table.set_axis(pd.Index(names, name="input")).sort_values("increase", ascending=False, kind="stable")

    def stretch_importance(
        self,
        name: str,
        stretches: int = 8,
        *,
        repeats: int | None = None,
        max_rows: int = MAX_ROWS,
        random_state: Seed = 0,
    ) -> pd.DataFrame:
        """As `importance`, for equal stretches of one input curve, which run from `start` to `end`."""
        encoder = encoder_of(self.model, name)
        if not isinstance(encoder, FPCA) or encoder.support.is_surface:
            raise ValueError(f"{name!r} is not a curve, so it has no stretches. Use importance for the whole input.")
        axis = encoder.support.axis
        edges = np.linspace(*axis.domain, check_count("stretches", stretches, 1, MAX_STRETCHES) + 1)
        stretch_of = np.minimum((axis.positions * stretches + 1e-9).astype(int), stretches - 1)
        held = np.unique(stretch_of)
        parts = [Part(name, stretch_of == number) for number in held]
        table = shuffled(self.tested(), parts, repeats, max_rows, random_state)
        table.insert(0, "start", edges[held])
        table.insert(1, "end", edges[held + 1])
        table.attrs |= {"input": name, "time": axis.name or "time"}
        return table

    def _wrap(self, values: Array) -> FunctionalData:
        return self.model.response_.support.wrap(values, self.labels)

    @cached_property
    def _bands(self) -> Bands:
        if not isinstance(self.model, CurveRegressor):
            raise ValueError("This model has no bands. Fit it as CurveRegressor(models=[model]) to give it some.")
        return Bands.of(self.model, self.record, self.scheme == NEW_DATA)

    @cached_property
    def _predictions(self) -> Array:
        return np.clip(self.record.in_units(self.record.predictions), *self.model.response_range_)

    @cached_property
    def _observations(self) -> Observations:
        return Observations(self.actual)

    @cached_property
    def _at_points(self) -> Array:
        return self._observations.of(self._predictions, self.model.response_.support)

    def _errors(self) -> Array:
        return self._observations.values - self._at_points


def _windows(columns: Array) -> list[Array]:
    """The points of each window, from each point's column of the grid. Pooled windows hold about equal numbers."""
    counts = np.bincount(columns)
    if np.count_nonzero(counts) <= min(MAX_WINDOWS, len(columns) // ERRORS_PER_TIME):
        window_of = np.cumsum(counts > 0, dtype=int)
    else:
        most = int(np.clip(len(columns) // ERRORS_PER_WINDOW, 4, MAX_WINDOWS))
        window_of = (np.cumsum(counts) - 1) * most // len(columns)
    windows = window_of.astype(np.int16)[columns]  # NumPy sorts short integers in linear time
    order = np.argsort(windows, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(windows[order])) + 1)


def _summary(errors: Array) -> dict[str, Any]:
    lower, upper = np.quantile(errors, [0.05, 0.95])
    rmse = np.sqrt(np.mean(errors**2))
    return {"mean": errors.mean(), "rmse": rmse, "lower": lower, "upper": upper, "count": len(errors)}
