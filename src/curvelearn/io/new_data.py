"""Read new files as a fitted model's were read, without showing the model the response that it is to predict."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa

from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves, Points
from curvelearn.data.inputs import Column
from curvelearn.io import matching
from curvelearn.io.cases import Cases
from curvelearn.io.formats import Files
from curvelearn.io.lags import History, lagged
from curvelearn.io.layouts import open_variables
from curvelearn.io.logs import Log
from curvelearn.io.matching import read_columns
from curvelearn.io.parsing import stamps
from curvelearn.io.parsing.cells import BadCell
from curvelearn.io.previews import showing_first_rows
from curvelearn.io.recipe import Recipe
from curvelearn.io.rows import unwrap_hours
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.variables import ColumnVariable, Role, Variable

UNNAMED_RESPONSE = "response"


@showing_first_rows()
def read_new(
    recipe: Recipe, files: Files, response: bool = False, until: float | str | datetime | None = None
) -> Cases:
    """The inputs in new files. Variables that the model does not use are never read.

    Parameters
    ----------
    response : bool
        Also read the response, to score against or to pass as `given`. Otherwise `responses` is empty, and
        the response is read only for the lags, which take it from earlier periods alone.
    until : number, time of day or time stamp, optional
        Read the response, but only up to and including this time along each curve, or this moment of a log.
    """
    settings, response = recipe.settings, response or until is not None
    found, log = open_variables(files, settings, recipe)
    names = _names_in_files(recipe, found, response)
    present = {name: role for name, role in recipe.responses.items() if name in names and (response or settings.lag)}
    variables = {name: matching.sole(found[names[name]]) for name in recipe.inputs | present}
    needed, optional = ([variables[name] for name in roles] for roles in (recipe.inputs, present))
    ids = log.ids if log else matching.common_ids(needed, settings, optional)
    X = read_columns(variables, recipe.inputs, ids, settings)
    actual = matching.read_responses(variables, present, ids, settings)
    for name, column in X.items():
        if isinstance(column, Curves) and (empty := column.n_observed == 0).any():
            warn(
                f"The input {name!r} has no value for {listing(ids[empty])}, so its average stands in. "
                "An input that is not known in advance should be left out with fit --ignore."
            )
    past = actual
    if until is not None:
        cutoff = str(until)
        if log:
            actual = read_columns(_cut_short(variables, log, cutoff), present, ids, settings)
        else:
            actual = {name: _up_to(curves, present[name], cutoff, settings) for name, curves in actual.items()}
        if _time_along_curve(cutoff) is None:  # a moment hides later periods from the lags too
            past = actual
    if log:
        X |= recipe.calendar_columns(log)
        for name, remembered in recipe.histories.items():
            X |= lagged(log, name, History.of(log, past.get(name), remembered.grid), remembered)
    groups = None
    if own := find(settings.groups, found):
        groups = np.asarray(read_columns({own: matching.sole(found[own])}, {own: Role("category")}, ids, settings)[own])
    return Cases(X, actual if response else {}, ids, recipe, groups, log=log)


def _names_in_files(recipe: Recipe, found: Mapping[str, list[Variable]], need_response: bool) -> dict[str, str]:
    """What the files call each of the model's variables. One file with a name such as new.csv may hold any."""
    names = matching.recognise(recipe.inputs | recipe.responses, found)
    spare = matching.unclaimed(found, names)

    def can_take_spare(unnamed: bool) -> bool:
        return len(spare) == 1 and (unnamed or not matching.telling_words(spare[0]))

    lacking = [name for name in recipe.inputs if name not in names]
    bare_curves = list(recipe.inputs) == ["x"] and not recipe.settings.response  # fitted in Python, with no name
    if len(lacking) == 1 and recipe.inputs[lacking[0]].is_function and can_take_spare(bare_curves):
        names[lacking.pop()] = spare.pop()
    if lacking:
        hint = f" To say which variable a wide file holds, write NAME=FILE, such as {lacking[0]}=new.csv."
        raise ValueError(
            f"The model needs the input {listing(lacking, 20)}, but the files have {listing(found, 20)}. "
            f"Add what is missing.{hint if spare else ''}"
        )
    if need_response and not names.keys() & recipe.responses.keys():
        if len(recipe.responses) > 1 or not can_take_spare(UNNAMED_RESPONSE in recipe.responses):
            raise ValueError(
                f"The files do not have the response {listing(recipe.responses)}; they have {listing(found, 20)}. "
                "Add it; to say which variable a wide file holds, write NAME=FILE."
            )
        names[next(iter(recipe.responses))] = spare[0]
    return names


def _time_along_curve(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return stamps.clock_hours(text)


def _stamp(until: str, dated: bool, settings: FileSettings) -> stamps.Stamps:
    try:
        return stamps.as_stamps(pa.array([until if dated else ""]), settings.date_order)
    except BadCell:
        raise ValueError(
            "--given-until must be a time along the curve, such as 12 or 12:00"
            f"{', or a time stamp, such as 2024-01-31 12:00' * dated}, not {until!r}."
        ) from None


def _cut_short(variables: Mapping[str, Variable], log: Log, until: str) -> dict[str, Variable]:
    """A log's variables, without the rows after `until`."""
    time = _time_along_curve(until)
    limit = log.zone.local(_stamp(until, True, log.settings))[0] if time is None else time
    earlier = log.until(limit, is_moment=time is None)
    return {name: replace(own, rows=earlier) for name, own in variables.items() if isinstance(own, ColumnVariable)}


def _up_to(curves: Column, role: Role, until: str, settings: FileSettings) -> Curves:
    if not isinstance(curves, Curves):
        raise ValueError("--given-until applies to curves. For surfaces, use --given with the unknown cells empty.")
    if curves.holds_numbers:
        raise ValueError(f"--given-until applies to curves, and {curves.name!r} is a number. Use --given.")
    limit: Any = _time_along_curve(until)
    if limit is None:
        limit = _stamp(until, curves.time_name == stamps.DATE_AXIS, settings).clock[0] / stamps.DAY
    elif ":" in until and role.grid is not None and role.grid[-1] > 24:
        limit = unwrap_hours(role.grid, limit)
    rows, times, values = curves.points
    known = times <= limit + 1e-9
    if curves.irregular:
        points = Points(rows[known], times[known], values[known])
        return Curves.from_points(points, len(curves), ids=curves.ids, name=curves.name, time_name=curves.time_name)
    return curves.with_values(np.where(known, values, np.nan))
