"""Find the bad readings of all the variables, name them, and turn them into gaps."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.inputs import Column, FunctionalData, Inputs
from curvelearn.data.rows import row_blocks, subsample
from curvelearn.functional.fpca import principal_components
from curvelearn.preprocessing.growth import changes_slowly, only_grows
from curvelearn.preprocessing.outliers import explanations
from curvelearn.preprocessing.outliers.explanations import Context
from curvelearn.preprocessing.outliers.readings import Readings, cells_per_row, values_at, with_gaps
from curvelearn.preprocessing.outliers.rules import MILD
from curvelearn.preprocessing.outliers.screen import BLOCK_CELLS, CODE, REASONS, Screen, Suspects
from curvelearn.preprocessing.outliers.table import Outliers
from curvelearn.preprocessing.site_scales import site_factors

RESPONSE = None  # its key among the inputs' names
MAX_COMPARED_ROWS = 5_000
SIZE_RULES = ("magnified", "shrunk", "faint", "far")
NEW_ROW_ALLOWANCES = {"magnified": 2, "far": 2}  # a new input may really be extreme, and no response can show it
WEEK = 7
BORNE_OUT = 3  # how many times more severe a reading may be than the mild one that bears it out
SCORES, MAX_INDICATORS = 10, 50  # of a curve and of a category, in a regression

Key = str | None


@dataclass(frozen=True, eq=False)
class Screening:
    """The screen of each variable, for new data, and the bad readings that training had."""

    screens: dict[Key, Screen] = field(default_factory=dict)
    found: dict[Key, Outliers] = field(default_factory=dict)
    time_ordered: bool = False

    @classmethod
    def fit(cls, inputs: Inputs, y: FunctionalData, positions: Array, labels: Array, time_ordered: bool) -> Self:
        """`positions` and `labels` say where each row stands in what the user passed, and what it is called."""
        columns: dict[Key, Column] = {RESPONSE: y} | {
            name: column
            for name, column in inputs.columns.items()
            if column.dtype != object and not only_grows(column, time_ordered)
        }
        screens = {key: screen for key, column in columns.items() if (screen := Screen.fit(column, inputs))}
        suspects = {key: screen.suspects(columns[key], inputs) for key, screen in screens.items()}
        judge, found = _Judge(inputs, columns, dict(screens), suspects, time_ordered), {}
        for key in [key for key in screens if len(suspects[key].rows)]:  # the response first
            real = judge.real(key)
            screens[key] = screens[key].allowing(suspects[key].only(real))
            if not real.all():
                found[key] = Outliers.of(suspects[key].only(~real), columns[key], positions, labels)
        return cls(screens, found, time_ordered)

    def sparing(self, names: tuple[Key, ...]) -> Self:
        """The screening of all but some variables."""
        screens = {key: screen for key, screen in self.screens.items() if key not in names}
        return replace(self, screens=screens, found={key: own for key, own in self.found.items() if key in screens})

    def without_found(self, inputs: Inputs, y: FunctionalData) -> tuple[Inputs, FunctionalData]:
        """The rows that were passed to `fit`, with gaps in place of their bad readings."""
        for key, outliers in self.found.items():
            if key is RESPONSE:
                y = outliers.removed_from(y)
            else:
                inputs = inputs.replace(key, outliers.removed_from(inputs.columns[key]))
        return inputs, y

    def screen_new(
        self, key: Key, column: Any, inputs: Inputs, predicted: FunctionalData | None = None
    ) -> tuple[Any, Outliers | None]:
        """One variable of new rows, with gaps in place of its bad readings; and those readings, if it has any.

        A reading is real if `predicted`, which has the same points, goes most of the way to it.
        """
        if key not in self.screens or column.dtype == object:
            return column, None
        screen = self.screens[key]
        limits = {name: NEW_ROW_ALLOWANCES.get(name, 1) * limit for name, limit in screen.limits.items()}
        bad = replace(screen, limits=limits).suspects(column, inputs)
        if predicted is not None and len(bad.rows):
            usual = screen.profile.at(bad.times, screen.profile.median)
            usual *= site_factors(screen.sites, inputs)[bad.rows]
            foreseen = np.abs(bad.values - values_at(predicted, bad.rows, bad.times)) < np.abs(bad.values - usual) / 2
            bad = bad.only(~foreseen | (bad.reasons == REASONS.index("stuck")))
        if key is not RESPONSE and not self.time_ordered and isinstance(column, FunctionalData) and len(bad.rows):
            # Outside a log, an input curve that is level throughout is a scenario to try, not a stuck sensor.
            stuck = bad.reasons == REASONS.index("stuck")
            level = np.bincount(bad.rows[stuck], minlength=len(column)) == column.n_observed
            scenario = stuck & level[bad.rows]
            bad = bad.only(~scenario | np.isin(bad.values, bad.values[stuck & ~scenario]))
        if not len(bad.rows):
            return column, None
        positions = np.arange(len(column))
        labels = next(ids for ids in (getattr(column, "ids", None), inputs.ids, positions) if ids is not None)
        return with_gaps(column, bad.rows, bad.times), Outliers.of(bad, column, positions, labels)


@dataclass(frozen=True, eq=False)
class _Judge:
    """Tells the suspects of each variable that the other variables explain."""

    inputs: Inputs
    columns: dict[Key, Column]
    screens: dict[Key, Screen]
    suspects: dict[Key, Suspects]
    time_ordered: bool
    verdicts: dict[Key, Array] = field(default_factory=dict)

    def real(self, key: Key) -> Array:
        """Which of a variable's suspects are real."""
        suspects, real = self.suspects[key], np.zeros(len(self.suspects[key].rows), bool)
        # No input can explain a curve that reads exactly the same absurd value again and again.
        absurd = (suspects.reasons == REASONS.index(CODE)) & (suspects.severities > MILD) & (self.columns[key].ndim > 1)
        for reason in np.unique(suspects.reasons[~absurd]):
            own = (suspects.reasons == reason) & ~absurd
            judged = own & np.isin(suspects.rows, subsample(np.unique(suspects.rows[own]), MAX_COMPARED_ROWS))
            real[judged] = self._explained(key, REASONS[reason], suspects.only(judged), judged.sum() / own.sum())
            if real[judged].mean() > 0.5:  # of too many to judge, a sample speaks for the rest
                real[own & ~judged] = suspects.severities[own & ~judged] <= 2 * suspects.severities[real & own].max()
        # The peak of a curve that is in larger units passes for a spike, and shares the curve's fate.
        too_large = np.isin(suspects.reasons, [REASONS.index(name) for name in ("magnified", "far")])
        real &= ~np.isin(suspects.rows, suspects.rows[too_large & ~real]) | too_large
        self.verdicts[key] = real
        return real

    def _explained(self, key: Key, reason: str, suspects: Suspects, sampled: float) -> Array:
        n_rows, column = len(self.inputs), self.columns[key]
        rows = np.union1d(
            suspects.rows, subsample(np.arange(n_rows), max(MAX_COMPARED_ROWS, 3 * len(np.unique(suspects.rows))))
        )
        row_of, suspect = np.searchsorted(rows, suspects.rows), np.isin(rows, suspects.rows)
        episodes = rows - np.cumsum(suspect)  # the same along a run of suspect rows
        scattered = reason in (CODE, "spike")
        if not scattered and explanations.is_common(suspect, episodes, suspect.sum() / sampled / n_rows):
            return np.ones(len(row_of), bool)
        context = self._context(key, rows, suspects)
        real = explanations.fills_a_level(suspect, episodes, context.levels)
        real |= explanations.follows_a_pattern(suspect, episodes, context)
        if reason == CODE and column.ndim > 1:
            return real[row_of]
        readings = Readings.of(column[rows])
        if reason == "stuck":
            return real[row_of] | explanations.rests_on_a_bound(suspects.values, episodes, readings.values)
        doubted = readings.mask(row_of, suspects.times)
        if reason not in ("spike", "dead"):
            real |= explanations.resembles_its_level(doubted, episodes, context.levels, readings.values)
            sizes = np.fmax.reduce(np.abs(readings.values), axis=1)
            real |= explanations.scales_with_a_number(suspect, sizes, context.numbers)
        if reason == "far" and column.ndim == 2:
            real |= explanations.is_a_moved_peak(readings.values)
        if not real[row_of].all():
            severities = np.full(len(rows), np.inf if reason == "dead" else 1.0)
            np.maximum.at(severities, row_of, suspects.severities)
            predictors, deviations = self._predictors(key, context, suspects), self._deviations(key, rows)
            real |= explanations.follows_a_regression(doubted, episodes, predictors, deviations, severities)
        if reason == "dead":
            return real[row_of]
        # A number has no neighbours to betray it, so a response that was found real in its row bears it out.
        if column.ndim == 1 and RESPONSE in self.verdicts:
            real[np.isin(rows, self.suspects[RESPONSE].rows[self.verdicts[RESPONSE]])] = True
        coincides = explanations.coincides(suspect, episodes, context.numbers)[row_of]
        # What coincides again and again is no coincidence, and sets its own measure of what is mild.
        recurs = len(np.unique(episodes[row_of[coincides]])) > 1
        mild = MILD * max(BORNE_OUT, np.quantile(suspects.severities[coincides], 0.5, method="lower") if recurs else 0)
        if reason == "spike":
            coincides |= explanations.keeps_its_time(suspects.times, suspects.values, self.screens[key].profile.times)
        return real[row_of] | (coincides & (suspects.severities <= mild))

    def _context(self, key: Key, rows: Array, own: Suspects) -> Context:
        numbers, levels = [], [rows % WEEK] * self.time_ordered
        for labels in (column for column in self.inputs.columns.values() if column.dtype == object):
            levels.append(pd.factorize(np.asarray(labels)[rows], use_na_sentinel=False)[0])
        for other in (other for other in self.screens if other != key):
            column = self.columns[other]
            if isinstance(column, FunctionalData):
                summaries = self._summaries(other, rows)
                summaries[np.isin(rows, self._untrusted_rows(other, own))] = np.nan
                numbers += list(summaries.T)
            elif not (self.time_ordered or only_grows(column, True)) or not changes_slowly(column):
                numbers.append(np.where(np.isin(rows, self._untrusted_rows(other, own)), np.nan, column[rows]))
                if not self.time_ordered:  # the settings of an experiment
                    levels.append(pd.factorize(column[rows], use_na_sentinel=False)[0])
        return Context(rows, np.reshape(numbers, (-1, len(rows))).T, np.reshape(levels, (-1, len(rows))).astype(int).T)

    def _predictors(self, key: Key, context: Context, own: Suspects) -> Array:
        """For a regression: the numbers and their squares, indicators, and each curve's scores and their products."""
        table = pd.DataFrame(context.numbers)
        numbers = (table - table.median()).fillna(0).to_numpy().clip(-1e30, 1e30)
        parts = [numbers, numbers**2]
        parts += [codes[:, None] == np.unique(codes) for codes in context.levels.T if codes.max() < MAX_INDICATORS]
        for other in (other for other in self.screens if other != key and self.columns[other].ndim > 1):
            deviations = np.nan_to_num(self._deviations(other, context.rows)).clip(-MILD, MILD)
            deviations[np.isin(context.rows, self._untrusted_rows(other, own))] = 0
            axes = principal_components(deviations, np.ones(deviations.shape[1]), len(deviations), SCORES)[1]
            scores = deviations @ axes.T
            parts += [scores, *(scores[:, [first]] * scores[:, first:] for first in range(len(axes)))]
        return np.hstack(parts, dtype=float)

    def _deviations(self, key: Key, rows: Array) -> Array:
        screen = self.screens[key]
        return screen.compare(self.columns[key][rows], site_factors(screen.sites, self.inputs)[rows]).deviations

    def _summaries(self, key: Key, rows: Array) -> Array:
        """(rows, 3) each curve's mean, highest and lowest deviation."""
        blocks = row_blocks(len(rows), cells_per_row(self.columns[key]), BLOCK_CELLS)
        tables = (pd.DataFrame(self._deviations(key, rows[block])) for block in blocks)
        parts = [np.column_stack([table.mean(axis=1), table.max(axis=1), table.min(axis=1)]) for table in tables]
        return np.concatenate(parts, dtype=float)

    def _untrusted_rows(self, key: Key, own: Suspects) -> Array:
        """Rows in which a variable explains nothing: it is bad too, or is a lag that repeats the readings in doubt."""
        suspects = self.suspects[key]
        if key in self.verdicts:
            return suspects.rows[~self.verdicts[key]]
        extreme = np.isin(suspects.reasons, [REASONS.index(name) for name in ("spike", *SIZE_RULES)])
        return suspects.rows[~extreme | (suspects.severities > MILD) | np.isin(suspects.values, own.values)]
