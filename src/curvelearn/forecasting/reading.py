"""Read logs into panels, with the readers that cut a log into curves for `fit --period`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.tables import as_pandas
from curvelearn.forecasting.columns import input_role, read_column, width
from curvelearn.forecasting.holidays import Holidays, HolidaysLike
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.timeline import Timeline
from curvelearn.io import matching
from curvelearn.io.formats import Files
from curvelearn.io.layouts import open_variables
from curvelearn.io.logs import SERIES, Log, NoSeries
from curvelearn.io.previews import showing_first_rows
from curvelearn.io.recipe import Recipe
from curvelearn.io.roles import as_in_files, assign_roles
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import check_size
from curvelearn.io.variables import Role, Variable

MAX_INPUTS = 100  # a category counts once for each level
MAX_POINTS = 20_000  # in a period


@dataclass(frozen=True, eq=False)
class LogReader:
    """How a log's columns become the variables of a panel: the response, then `past` inputs, then known ones.

    A category becomes an indicator for each of its levels. Sites are held as text, and given back as numbers if the
    log's own column held numbers.
    """

    settings: FileSettings
    timeline: Timeline
    roles: dict[str, Role]
    past: tuple[str, ...]
    unused: dict[str, str]
    site: str | None
    numbered_sites: bool

    @classmethod
    @showing_first_rows()
    def fit(
        cls, files: Files, settings: FileSettings, past: Sequence[str], holidays: HolidaysLike
    ) -> tuple[Self, Panel]:
        found, log = open_variables(files, settings)
        assert log is not None
        if unknown := [name for name in past if find(name, found) is None]:
            raise ValueError(f"past (--past) names {listing(unknown)}, but the log has {listing(found, 30)}.")
        past = tuple(find(name, found) or name for name in past)
        named = as_in_files(settings, found)
        if settings.id:
            found = {name: own for name, own in found.items() if name != SERIES and not find(name, [settings.id])}
        named = replace(named, inputs=(*named.inputs, *past) if named.inputs else ())
        variables, inputs, responses, unused = assign_roles(found, named)
        ordered = {name: inputs[name] for name in past if name in inputs} | inputs
        roles = responses | {name: input_role(role, variables[name], name) for name, role in ordered.items()}
        settings = settings.updated(timezone=log.zone.name, date_order=log.date_order)
        grid: Any = next(iter(responses.values())).grid
        timeline = Timeline(log.calendar, grid, log.zone, Holidays.of(holidays, settings))
        past = tuple(name for name in past if name in inputs)
        reader = cls(settings, timeline, roles, past, unused, settings.id, _numbers_sites(files, settings.id))
        reader._check_limits()
        panel = reader._panel(log, variables)
        reader._check_times(panel)
        return reader, panel

    def _check_times(self, panel: Panel) -> None:
        """Readings on each Sunday fall on other dates every year, so a forecast would be for the wrong ones."""
        shares = (~np.isnan(panel.values[..., 0])).mean(axis=2)[panel.observed]
        if not self.timeline.calendar.step and shares.max() < 0.5:
            raise ValueError(
                f"The times of {self.response!r} differ from one {self.timeline.period} to the next, so those of a "
                "forecast are unknown. Average the log to a regular step that divides the period, such as hours, "
                "days or months."
            )

    def _check_limits(self) -> None:
        if len(self.columns) > 1 + MAX_INPUTS:
            raise ValueError(
                f"The log has {len(self.columns) - 1:,} inputs, counting each level of a category, and the limit is "
                f"{MAX_INPUTS}. Choose some with --inputs or --ignore."
            )
        if not 2 <= len(self.timeline.grid) <= MAX_POINTS:
            raise ValueError(
                f"{self.response!r} has {len(self.timeline.grid):,} times in a {self.timeline.period}, and a forecast "
                f"takes 2 to {MAX_POINTS:,}. Choose another period, or average the log to a coarser step."
            )

    @showing_first_rows()
    def read(self, files: Files, sites: Array, **options: Any) -> tuple[Self, Panel, list[str]]:
        """New files as a panel, and the columns that they lack. The reader that comes back knows their clock.

        Inputs with no column of sites, such as a weather forecast, hold for all the `sites`.
        """
        settings, timeline = self.settings.updated(**options), self.timeline
        recipe, shared = Recipe(settings, {}, {}, timeline.calendar), False
        try:
            found, log = open_variables(files, settings, recipe)
        except NoSeries:
            (found, log), shared = open_variables(files, replace(settings, id=None), recipe), True
        assert log is not None
        names = {name: find(name, found) for name in self.roles}
        variables = {name: matching.sole(found[own]) for name, own in names.items() if own}
        if not variables:
            raise ValueError(f"The log has {listing(found, 20) or 'only times'}, but not {listing(self.roles, 20)}.")
        reader = replace(self, timeline=replace(timeline, zone=log.zone if log.zone.offsets else timeline.zone))
        panel = self._panel(log, variables)
        if shared:
            if self.response in variables:
                raise ValueError(f"The readings of {self.response!r} have no column {self.site!r}. Add it.")
            panel = Panel(sites, panel.first, panel.values.repeat(len(sites), axis=0))
        return reader, panel, [name for name in names if name not in variables]

    @property
    def response(self) -> str:
        return next(iter(self.roles))

    @property
    def columns(self) -> list[str]:
        """The column behind each variable."""
        return [name for name, role in self.roles.items() for _ in range(width(role))]

    @property
    def n_observed(self) -> int:
        """How many of the variables are seen only in the past."""
        return sum(name == self.response or name in self.past for name in self.columns)

    @property
    def measured(self) -> tuple[int, ...]:
        """The variables that are readings, and not indicators."""
        return tuple(j for j, name in enumerate(self.columns) if self.roles[name].kind in ("curve", "number"))

    @property
    def descriptions(self) -> dict[str, str]:
        """What became of each column, in words."""
        timeline = self.timeline
        words = {
            name: "input: seen only in the past" if name in self.past else "input: known in advance"
            for name in self.roles
        }
        words[self.response] = f"response: {len(timeline.grid):,} times a {timeline.period}"
        return words | dict.fromkeys(filter(None, [self.site]), "sites: pooled, each at its own scale") | self.unused

    def site_labels(self, sites: Array) -> Array:
        if self.numbered_sites:
            with suppress(ValueError):  # a new site may have a name
                return np.asarray(pd.to_numeric(sites))
        return sites

    def _panel(self, log: Log, variables: Mapping[str, Variable]) -> Panel:
        rows, sites = pd.factorize(log.series, sort=True)
        first, grid, columns = int(log.numbers.min()), self.timeline.grid, self.columns
        shape = len(sites), int(log.numbers.max()) + 1 - first, len(grid), len(columns)
        check_size("The log, with a row for every site and period,", shape[0] * shape[1] * shape[3], shape[2])
        values = np.full(shape, np.nan)
        for name, variable in variables.items():
            use = "response" if name == self.response else "past" if name in self.past else "known"
            for position, table in enumerate(
                read_column(name, variable, self.roles[name], grid, use), columns.index(name)
            ):
                values[rows, log.numbers - first, :, position] = table
        return Panel(np.asarray(sites, object), first, values)


def _numbers_sites(files: Any, site: str | None) -> bool:
    table = as_pandas(files)
    return isinstance(table, pd.DataFrame) and site in table and pd.api.types.is_numeric_dtype(table[site])
