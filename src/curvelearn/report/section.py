"""What the report says and shows about one response."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.rows import subsample
from curvelearn.data.surfaces import Surfaces
from curvelearn.explain.assessment import NEW_DATA, Assessment
from curvelearn.models.ensemble.summary import notes_on_rows
from curvelearn.report import figures
from curvelearn.report.figures import Case, Figure
from curvelearn.report.wording import counted, number, versus
from curvelearn.uncertainty.predictive import Band

LEVEL = 0.9
SAMPLE_CURVES, STRETCHES = 25, 6
MAX_SHUFFLED_INPUTS, MAX_SHOWN_INPUTS = 500, 12
# Shuffling is the dearest part of the report, so its predictions are held to a few for each row of the data.
PREDICTIONS_PER_ROW, LEAST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS = 3, 60, 500


@dataclass(frozen=True)
class Section:
    """`response` is all of the response that was passed; `linear_rmse` is None where it cannot be known."""

    name: str
    response: FunctionalData
    assessment: Assessment
    linear_rmse: float | None
    is_blend: bool

    @property
    def noun(self) -> str:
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
    def time_name(self) -> str:
        return self.assessment.model.response_.support.axis.name or "time"

    @property
    def sample(self) -> Figure | None:
        shown = subsample(self.assessment.actual, SAMPLE_CURVES)
        return figures.sample(shown, self.time_name, self.name) if isinstance(shown, Curves) else None

    @property
    def cases(self) -> list[Figure]:
        """Two rows from the middle of the ranking by error, and the two worst; for surfaces, one of each."""
        ranked = self.assessment.cases()
        middle, last = (len(ranked) - 1) // 2, len(ranked) - 1
        places = {middle: "Typical", middle + 1: "Typical", last: "Worst", last - 1: "Second worst"}
        if isinstance(self.response, Surfaces) or len(ranked) < 6:
            places = {middle: "Typical", last: "Worst"}
        chosen = zip(places.values(), ranked.iloc[list(places)].itertuples(), strict=True)
        cases = [self._case(word, *entry) for word, entry in chosen]
        if isinstance(self.response, Surfaces):
            return [figure for case in cases for figure in figures.surface_case(case)]
        return figures.curve_cases(cases, self.time_name, self.name)

    def _case(self, word: str, id: Any, row: int, rmse: float) -> Case:
        found, label = self.assessment, str(id).removesuffix(" 00:00:00")
        kind = "row " if found.labels is found.rows else "id " if label.isdigit() else ""
        band = [side[row] for side in self.band or ()]
        return Case(f"{word}: {kind}{label}", rmse, found.actual[row], found.predicted[row], band)

    @property
    def calibration(self) -> Figure | None:
        return None if self.band is None else figures.calibration(self.coverage)

    @property
    def residuals(self) -> Figure | None:
        if not isinstance(self.response, Curves) or len(table := self.assessment.residuals()) < 2:
            return None
        return figures.residuals(table)

    def _shuffling(self, parts: int) -> dict[str, int]:
        rows = PREDICTIONS_PER_ROW * len(self.response) // parts
        return {"repeats": 1, "max_rows": int(np.clip(rows, LEAST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS))}

    @cached_property
    def importance(self) -> Any:
        """The leading inputs, or None if there are too many inputs or too few rows."""
        count = self.assessment.model.n_features_in_
        if count > MAX_SHUFFLED_INPUTS or len(self.assessment.rows) < 2:
            return None
        return self.assessment.importance(**self._shuffling(count))[:MAX_SHOWN_INPUTS]

    @property
    def stretches(self) -> Figure | None:
        """The stretches of the input curve that matters most, if one clearly does."""
        if self.importance is None:
            return None
        codes = self.assessment.model.encoder_.functions
        clear = self.importance.index[self.importance["increase"] > 2 * self.importance["std_error"]]
        name = next((name for name in clear if name in codes and not codes[name].support.is_surface), None)
        if name is None:
            return None
        return figures.stretches(self.assessment.stretch_importance(name, STRETCHES, **self._shuffling(2 * STRETCHES)))
