"""The rows that a forecaster remembers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.forecasting.examples import CONTEXT
from curvelearn.forecasting.gaps import filled
from curvelearn.forecasting.panel import Panel, positions
from curvelearn.forecasting.screening import SiteScreens
from curvelearn.forecasting.timeline import Timeline

KEPT = 2 * CONTEXT  # periods: the errors before an origin come from forecasts that had a context of their own


@dataclass(frozen=True, eq=False)
class Memory:
    """A log as it stood at the step `origin`, when the first `n_observed` variables had no later value.

    `bad` is 1 for a bad reading of `raw`, and elsewhere NaN.
    """

    origin: int
    n_observed: int
    raw: Panel
    bad: Panel
    screens: SiteScreens

    @classmethod
    def of(
        cls, panel: Panel, origin: int, n_observed: int, screens: SiteScreens, timeline: Timeline
    ) -> tuple[Self, pd.DataFrame]:
        """All of a log before the origin, and its bad readings."""
        raw = panel.window(panel.first, -(-origin // panel.points)).hide_from(origin)
        if not (seen := raw.observed.any(axis=1)).all():
            raw = raw.window(raw.first, raw.end, raw.sites[seen])
        bad = replace(raw, values=np.full(raw.values.shape, np.nan, np.float16))
        return cls(origin, n_observed, raw, bad, screens)._screened(raw.observed, timeline)

    @property
    def period(self) -> int:
        """The one that the origin lies in."""
        return self.origin // self.raw.points

    @property
    def cut(self) -> int:
        return self.origin % self.raw.points

    @cached_property
    def clean(self) -> Panel:
        return replace(self.raw, values=np.where(self.bad.values == 1, np.nan, self.raw.values))

    def merged(
        self, new: Panel, origin: int, sites: Array, ahead: int, timeline: Timeline
    ) -> tuple[Self, Array, pd.DataFrame]:
        """The memory of some sites at another origin, with new rows and known inputs for `ahead` periods.

        Also the (sites, periods) that changed, and their bad readings. A gap in the new rows changes nothing.
        """
        period = origin // self.raw.points
        window = period - KEPT - ahead, period + ahead, sites
        old = self.raw.window(*window)
        raw = replace(old, values=filled(new.window(*window).values, old.values)).hide_from(
            origin, slice(self.n_observed)
        )
        changed = ~((raw.values == old.values) | (np.isnan(raw.values) & np.isnan(old.values))).all(axis=(2, 3))
        bad = self.bad.window(*window)
        bad.values[changed] = np.nan
        memory, found = replace(self, origin=origin, raw=raw, bad=bad)._screened(changed, timeline)
        return memory, changed, found

    def _screened(self, wanted: Array, timeline: Timeline) -> tuple[Self, pd.DataFrame]:
        screens, found = self.screens.screen(self.raw, wanted, timeline)
        if len(found):
            periods, points = np.divmod(found["step"].to_numpy(), self.raw.points)
            rows = positions(found["site"].to_numpy(object), self.raw.sites)
            self.bad.values[rows, periods - self.raw.first, points, found["variable"].to_numpy()] = 1
        return replace(self, screens=screens), found
