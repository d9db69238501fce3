"""What the report says and shows about one response."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from curvelearn import plot
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.surfaces import Surfaces
from curvelearn.explain.assessment import NEW_DATA, Assessment
from curvelearn.explain.linear_twin import MAX_TESTED_INPUTS, linear_twin
from curvelearn.models.ensemble.regressor import UnsavedSettingError
from curvelearn.models.ensemble.summary import notes_on_rows
from curvelearn.models.penalised.effects_table import NUMBERS, Effects
from curvelearn.models.penalised.hypotheses import EffectTest
from curvelearn.models.penalised.linear import LinearRegressor
from curvelearn.report.figures import Figure, figure
from curvelearn.report.wording import counted, number, versus
from curvelearn.uncertainty.predictive import Band

LEVEL = 0.9
SAMPLE_CURVES, STRETCHES = 25, 6
MAX_SHUFFLED_INPUTS, MAX_SHOWN_INPUTS = 500, 12
# Shuffling is the dearest part of the report, so its predictions are held to a few for each row of the data.
PREDICTIONS_PER_ROW, LEAST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS = 3, 60, 500


def _note(test: EffectTest) -> str:
    several = test.estimate is not None and len(test.estimate) > 1
    return f"p: {test.shown_p_value}" + "; a line for each level, against the average row" * several


@dataclass(frozen=True)
class Section:
    """`linear_rmse` is None where it cannot be known."""

    assessment: Assessment
    linear_rmse: float | None
    is_blend: bool
    numeric_headers = NUMBERS

    @property
    def name(self) -> str:
        return str(self.assessment.model.response_.support.name)

    @property
    def response(self) -> FunctionalData:
        return self.assessment.passed.as_given[1]

    @property
    def noun(self) -> str:
        if self.response.holds_numbers:
            return "value"
        return "surface" if isinstance(self.response, Surfaces) else "curve"

    @property
    def on_new_data(self) -> bool:
        return self.assessment.scheme == NEW_DATA

    @property
    def members(self) -> list[dict[str, Any]]:
        return getattr(self.assessment.model, "members_", []) if self.is_blend else []

    @property
    def sentences(self) -> list[str]:
        found, noun = self.assessment, self.noun
        said = [
            f"On {counted(len(found.rows), noun)} that it had not seen, the model's typical error (RMSE) in "
            f"{self.name} was {number(found.rmse)}.",
            f"That is {versus(found.rmse, found.mean_curve_rmse)} the error of always predicting the mean {noun} "
            f"({number(found.mean_curve_rmse)})",
        ]
        if self.linear_rmse is None:
            said[-1] += "."
        elif [member["name"] for member in self.members] == ["linear"]:
            said[-1] += ". The model is the linear model alone."
        else:
            linear = f"that of a linear model ({number(self.linear_rmse)})"
            said[-1] += f", and {versus(found.rmse, self.linear_rmse)} {linear}."
        if found.rmse >= 0.98 * found.mean_curve_rmse > 0:
            said.append("So these inputs tell the model little or nothing about it.")
        if self.band is not None:
            said.append(f"Its {LEVEL:.0%} band held {self.coverage.loc[LEVEL, 'points']:.0%} of the observed points.")
        if found.n_bad:
            said.append(f"These scores leave out {counted(found.n_bad, 'bad reading')} of {self.name}.")
        return said

    @property
    def notes(self) -> list[str]:
        return notes_on_rows(self.assessment.model) if self.is_blend else []

    @cached_property
    def band(self) -> Band | None:
        return self.assessment.band(LEVEL) if self.assessment.highest_level >= LEVEL else None

    @cached_property
    def coverage(self) -> Any:
        return self.assessment.calibration((0.5, 0.7, 0.8, LEVEL, 0.95)).dropna()

    @property
    def sample(self) -> Figure | None:
        if not isinstance(self.response, Curves) or self.response.holds_numbers:
            return None
        title = f"{min(len(self.response), SAMPLE_CURVES)} of the curves"
        return figure(title, "drawn at random", partial(plot.curves, self.response, most=SAMPLE_CURVES))

    @property
    def cases(self) -> list[Figure]:
        """Two rows from the middle of the ranking by error, and the two worst; for surfaces, one of each."""
        if self.response.holds_numbers:
            return []
        ranked = self.assessment.cases()
        middle, last = (len(ranked) - 1) // 2, len(ranked) - 1
        places = {middle: "Typical", middle + 1: "Typical", last: "Worst", last - 1: "Second worst"}
        if isinstance(self.response, Surfaces) or len(ranked) < 6:
            places = {middle: "Typical", last: "Worst"}
        rows, found = ranked["row"].to_numpy()[list(places)], self.assessment
        tables = [part[rows].values for part in (found.actual, found.predicted, *(self.band or ()))]
        low, high = min(map(np.nanmin, tables)), max(map(np.nanmax, tables))
        room = 0.04 * (high - low) or abs(high) or 1.0
        chosen = zip(places.values(), ranked.iloc[list(places)].itertuples(), strict=True)
        return [item for word, case in chosen for item in self._case(word, (low - room, high + room), *case)]

    def _case(self, word: str, limits: tuple[float, float], id: object, row: int, rmse: float) -> list[Figure]:
        """One row's prediction, on the scale that all the cases share. A surface takes a figure for each side."""
        found, label = self.assessment, str(id).removesuffix(" 00:00:00")
        kind = "row " if found.labels is found.rows else "id " if label.isdigit() else ""
        title, note = f"{word}: {kind}{label}", f"RMSE {number(rmse)}"
        sides: list[Any] = [side[row] for side in (found.actual, found.predicted, *(self.band or ()))]
        if isinstance(self.response, Curves):
            actual, predicted, *band = sides
            actual.ids = predicted.ids
            return [figure(title, note, partial(plot.prediction, predicted, tuple(band) or None, actual), limits)]
        names = "observed", "predicted", "lower side of the band", "upper side of the band"
        pairs = zip(names, sides, strict=False)
        return [figure(f"{title}, {name}", note, partial(plot.surface, side, limits=limits)) for name, side in pairs]

    @property
    def calibration(self) -> Figure | None:
        draw = self.band and partial(plot.calibration, self.coverage)
        return figure("Calibration", "honest bands follow the grey line", draw) if draw else None

    @property
    def residuals(self) -> Figure | None:
        if not isinstance(self.response, Curves) or len(table := self.assessment.residuals()) < 2:
            return None
        return figure("Errors along the curve", "their mean and middle 90%", partial(plot.residuals, table))

    @cached_property
    def effects(self) -> Effects | None:
        """The tests of a linear model, or of a blend of that alone."""
        model: Any = self.assessment.model
        if not isinstance(model, LinearRegressor):
            passed = self.assessment.passed
            training = *passed.as_given, passed.groups, passed.sample_weight
            model = None if self.on_new_data else linear_twin(model, *training)
        if model is None or model.tested_rows_ is None or model.n_features_in_ > MAX_TESTED_INPUTS:
            return None
        return model.summary().effects[0]

    @property
    def effect_figures(self) -> list[Figure]:
        """Those of the terms with the least p-values, in the order of the table."""
        if self.effects is None or isinstance(self.response, Surfaces):
            return []
        tests = [test for test in self.effects.tests.values() if test]
        shown = sorted(tests, key=lambda test: test.p_value)[:MAX_SHOWN_INPUTS]
        return [figure(own.label, _note(own), partial(plot.effect_test, own)) for own in tests if own in shown]

    def _shuffling(self, parts: int) -> dict[str, int]:
        rows = PREDICTIONS_PER_ROW * len(self.response) // parts
        return {"repeats": 1, "max_rows": int(np.clip(rows, LEAST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS))}

    @cached_property
    def importance(self) -> Any:
        """The leading inputs, or None if they cannot be ranked here."""
        count = self.assessment.model.n_features_in_
        if count > MAX_SHUFFLED_INPUTS or len(self.assessment.rows) < 2:
            return None
        try:
            return self.assessment.importance(**self._shuffling(count))[:MAX_SHOWN_INPUTS]
        except UnsavedSettingError:
            return None

    @property
    def stretches(self) -> Figure | None:
        """The stretches of the input curve that matters most, if one clearly does."""
        if self.importance is None:
            return None
        encoders = self.assessment.model.encoder_.functions
        clear = self.importance.index[self.importance["increase"] > 2 * self.importance["std_error"]]
        name = next((name for name in clear if name in encoders and not encoders[name].support.is_surface), None)
        if name is None:
            return None
        table = self.assessment.stretch_importance(name, STRETCHES, **self._shuffling(2 * STRETCHES))
        return figure(f"Which stretch of {name}", "each shuffled alone", partial(plot.stretch_importance, table))
