"""The report's figures, each drawn from one result of an assessment."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from curvelearn.data.curves import Curves
from curvelearn.report.charts import Chart, Mark, Scale, chart, heat_map, vertical_scale
from curvelearn.report.wording import number

MAX_DOTS = 60  # a curve with more observations is drawn as a line


class Figure(NamedTuple):
    title: str
    note: str
    chart: Chart


class Case(NamedTuple):
    """One row, as curves or surfaces of length one. `band` is its two sides, or empty."""

    title: str
    rmse: float
    actual: Any
    predicted: Any
    band: list[Any]


def sample(curves: Curves, time_name: str, name: str) -> Figure:
    marks = [Mark("line", "faint", *_traced(curve)) for curve in curves]
    return Figure(f"{len(curves)} of the curves", "drawn at random from those tested", chart(marks, time_name, name))


def curve_cases(cases: list[Case], time_name: str, name: str) -> list[Figure]:
    """A figure for each case, all on one vertical scale."""
    marks = [_curve_marks(case) for case in cases]
    scale = vertical_scale([mark for own in marks for mark in own])
    return [
        Figure(case.title, f"RMSE {number(case.rmse)}", chart(own, time_name, name, y=scale))
        for case, own in zip(cases, marks, strict=True)
    ]


def _curve_marks(case: Case) -> list[Mark]:
    grid, kind = case.predicted.grid, "dots" if len(case.actual.points.times) <= MAX_DOTS else "line"
    band = [Mark("area", "band", grid, *(side.values[0] for side in case.band))] if case.band else []
    return [*band, Mark("line", "main", grid, case.predicted.values[0]), Mark(kind, "seen", *_traced(case.actual))]


def _traced(curve: Curves) -> tuple[Any, Any]:
    """The times and values of one curve, with NaN in its gaps."""
    return curve.points[1:] if curve.irregular else (curve.grid, curve.values[0])


def surface_case(case: Case) -> list[Figure]:
    """What was observed, the prediction and the band's sides, all in the same shades."""
    sides = {"observed": case.actual, "predicted": case.predicted}
    sides |= zip(("lower side of the band", "upper side of the band"), case.band, strict=False)
    shades = Scale.over([side.values for side in sides.values()])
    note = f"RMSE {number(case.rmse)}; pale {number(shades.low)} to strong {number(shades.high)}"
    return [
        Figure(f"{case.title}, {what}", note, heat_map(side.grid, side.values[0], side.axis_names, shades))
        for what, side in sides.items()
    ]


def calibration(table: pd.DataFrame) -> Figure:
    marks = [Mark("line", "guide", [50, 100], [50, 100])]
    for column, look in (("curves", "other"), ("points", "main")):
        marks += [Mark(kind, look, 100 * table.index, 100 * table[column]) for kind in ("line", "dots")]
    drawn = chart(marks, "level of the band", "share inside the band", suffix="%")
    return Figure("Calibration", "honest bands follow the grey line", drawn)


def residuals(table: pd.DataFrame) -> Figure:
    marks = [
        Mark("area", "band", table.index, table["lower"], table["upper"]),
        Mark("line", "guide", table.index[[0, -1]], [0, 0]),
        Mark("line", "main", table.index, table["mean"]),
    ]
    drawn = chart(marks, str(table.index.name), "observed − predicted")
    return Figure("Errors along the curve", "their mean and middle 90%", drawn)


def stretches(table: pd.DataFrame) -> Figure:
    marks = [
        Mark("area", "bar", np.interp([0.02, 0.98], [0, 1], [start, end]), [0, 0], [increase] * 2)
        for start, end, increase in table[["start", "end", "increase"]].to_numpy()
    ]
    marks.append(Mark("line", "guide", [table["start"].min(), table["end"].max()], [0, 0]))
    drawn = chart(marks, table.attrs["time"], "rise in RMSE")
    return Figure(f"Which stretch of {table.attrs['input']}", "each shuffled alone", drawn)
