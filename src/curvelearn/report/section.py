"""What the report says and shows about one response."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Functions
from curvelearn.data.surfaces import Surfaces
from curvelearn.explain.assessment import Assessment
from curvelearn.explain.out_of_sample import NEW_DATA
from curvelearn.explain.probing import some_rows
from curvelearn.report.charts import Chart, Mark, Scale, chart, heat_map, vertical_scale
from curvelearn.report.reading import counted, number
from curvelearn.uncertainty.forecast import Band

LEVEL = 0.9
SAMPLE_CURVES, MAX_DOTS = 25, 60
MAX_SHUFFLED_INPUTS, MAX_SHOWN_INPUTS = 500, 12
# Shuffling is the dearest part of the report, so its predictions are held to a few for each row of the data.
PREDICTIONS_PER_ROW, LEAST_SHUFFLED_ROWS, MOST_SHUFFLED_ROWS = 3, 60, 500


class Figure(NamedTuple):
    title: str
    note: str
    chart: Chart


def versus(error: float, other: float) -> str:
    """How one error stands to another, as in "12% below"."""
    if abs(error - other) <= 0.005 * other or max(error, other) == 0:
        return "about the same as"
    if error > 2 * other:
        return "more than twice"
    change = min(abs(error / other - 1), 0.99 if error < other else 1)
    return f"{'more than ' * (error < 0.01 * other)}{change:.0%} {'below' if error < other else 'above'}"


@dataclass(frozen=True)
class Section:
    """`response` is all of the response that was passed; `linear_rmse` is None where it cannot be known."""

    name: str
    response: Functions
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
        return said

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
        if not isinstance(self.response, Curves):
            return None
        shown = self.assessment.actual[some_rows(len(self.assessment.rows), SAMPLE_CURVES)]
        assert isinstance(shown, Curves)
        marks = [Mark("line", "faint", *_traced(curve)) for curve in shown]
        return Figure(
            f"{len(shown)} of the curves", "drawn at random from those tested", chart(marks, self.time_name, self.name)
        )

    @property
    def cases(self) -> list[Figure]:
        """Two rows from the middle of the ranking by error, and the two worst; for surfaces, one of each."""
        ranked = self.assessment.cases()
        middle, last = (len(ranked) - 1) // 2, len(ranked) - 1
        places = {middle: "Typical", middle + 1: "Typical", last: "Worst", last - 1: "Second worst"}
        if isinstance(self.response, Surfaces) or len(ranked) < 6:
            places = {middle: "Typical", last: "Worst"}
        named = self.assessment.labels is not self.assessment.rows
        chosen = [
            (f"{word}: {'id ' * str(label).isdigit() if named else 'row '}{_label(label)}", row, rmse)
            for word, (label, row, rmse) in zip(places.values(), ranked.iloc[list(places)].itertuples(), strict=True)
        ]
        if isinstance(self.response, Surfaces):
            return [figure for title, row, rmse in chosen for figure in self._surface_case(title, row, rmse)]
        marks = [self._curve_case(row) for _, row, _ in chosen]
        scale = vertical_scale([mark for case in marks for mark in case])
        return [
            Figure(title, f"RMSE {number(rmse)}", chart(case, self.time_name, self.name, y=scale))
            for (title, _, rmse), case in zip(chosen, marks, strict=True)
        ]

    def _curve_case(self, row: int) -> list[Mark]:
        predicted, actual = self.assessment.predicted[row], self.assessment.actual[row]
        assert isinstance(actual, Curves)
        marks = [Mark("line", "main", predicted.grid, predicted.values[0])]
        if self.band is not None:
            marks.insert(0, Mark("area", "band", predicted.grid, *(side.values[row] for side in self.band)))
        return [*marks, Mark("dots" if len(actual.points.times) <= MAX_DOTS else "line", "seen", *_traced(actual))]

    def _surface_case(self, title: str, row: int, rmse: float) -> list[Figure]:
        sides: dict[str, Any] = {"observed": self.assessment.actual, "predicted": self.assessment.predicted}
        if self.band is not None:
            sides |= {"lower side of the band": self.band.lower, "upper side of the band": self.band.upper}
        shades = Scale.over([side.values[row] for side in sides.values()])
        note = f"RMSE {number(rmse)}; pale {number(shades.low)} to strong {number(shades.high)}"
        return [
            Figure(f"{title}, {what}", note, heat_map(side.grid, side.values[row], side.axis_names, shades))
            for what, side in sides.items()
        ]

    @property
    def calibration(self) -> Figure | None:
        if self.band is None:
            return None
        table = 100 * self.coverage
        levels = 100 * table.index
        marks = [Mark("line", "guide", [50, 100], [50, 100])]
        for column, look in (("curves", "other"), ("points", "main")):
            marks += [Mark(kind, look, levels, table[column]) for kind in ("line", "dots")]
        drawn = chart(marks, "level of the band", "share inside the band", suffix="%")
        return Figure("Calibration", "honest bands follow the grey line", drawn)

    @property
    def residuals(self) -> Figure | None:
        if not isinstance(self.response, Curves) or len(table := self.assessment.residuals()) < 2:
            return None
        marks = [
            Mark("area", "band", table.index, table["lower"], table["upper"]),
            Mark("line", "guide", table.index[[0, -1]], [0, 0]),
            Mark("line", "main", table.index, table["mean"]),
        ]
        drawn = chart(marks, self.time_name, "observed − predicted")
        return Figure("Errors along the curve", "their mean and middle 90%", drawn)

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
        table = self.assessment.stretch_importance(name, 6, **self._shuffling(12))
        marks = [
            Mark("area", "bar", np.interp([0.02, 0.98], [0, 1], [start, end]), [0, 0], [increase] * 2)
            for start, end, increase in table[["start", "end", "increase"]].to_numpy()
        ]
        marks.append(Mark("line", "guide", [table["start"].min(), table["end"].max()], [0, 0]))
        drawn = chart(marks, table.attrs["time"], "rise in RMSE")
        return Figure(f"Which stretch of {name}", "each shuffled alone", drawn)


def _traced(curve: Curves) -> tuple[Any, Any]:
    """The times and values of one curve, with NaN in its gaps."""
    return curve.points[1:] if curve.irregular else (curve.grid, curve.values[0])


def _label(id: Any) -> str:
    return str(id).removesuffix(" 00:00:00")
