"""Fitted stages and their recent errors: what turns a panel into quantiles."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.forecasting import pretrained
from curvelearn.forecasting.dates import WEEK
from curvelearn.forecasting.examples import CONTEXT, NEAR, Requests
from curvelearn.forecasting.features import Featuriser
from curvelearn.forecasting.members.lineup import CHRONOS
from curvelearn.forecasting.members.protocols import Member
from curvelearn.forecasting.memory import Memory
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.quantile_network import LEVELS, at_levels
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.requirements import check_history
from curvelearn.forecasting.screening import SiteScreens, joined
from curvelearn.forecasting.stage import ANY_CUT, Scope, Stage, no_errors
from curvelearn.forecasting.timeline import Timeline
from curvelearn.runtime import progress
from curvelearn.runtime.cores import one_blas_thread


class Plan(NamedTuple):
    """How to fit an engine."""

    members: Mapping[str, Member]
    chronos: bool
    horizon: int
    screens: bool
    seed: int

    def scopes(self, cuts: Collection[int]) -> list[Scope]:
        """The latest readings matter most to the first two periods, so each cut has stages of its own for those."""
        near = range(1, min(self.horizon, NEAR) + 1)
        scopes = [Scope(lead, lead, cut) for cut in sorted(cuts) if cut != ANY_CUT for lead in near]
        return (
            scopes
            + [Scope(1, near[-1], ANY_CUT)] * (ANY_CUT in cuts)
            + [Scope(NEAR + 1, self.horizon, ANY_CUT)] * (self.horizon > NEAR)
        )


@dataclass(frozen=True, eq=False)
class Engine:
    """`errors` holds each stage's record of the periods before the origin.

    nonnegative : whether the response has never been below zero
    trained : the origin at which it was fitted
    chronos_losses : if Chronos is a member, how each share of it would have done of late
    """

    timeline: Timeline
    horizon: int
    featuriser: Featuriser
    stages: list[Stage]
    nonnegative: bool
    trained: int
    memory: Memory
    errors: list[Panel]
    chronos_losses: Panel | None = None

    @classmethod
    def fit(
        cls, plan: Plan, reader: LogReader, panel: Panel, origin: int, cuts: Collection[int]
    ) -> tuple[Self, pd.DataFrame]:
        """Learn from what was observed before `origin`, for origins with these `cuts`. Also gives the bad readings."""
        timeline, scopes = reader.timeline, plan.scopes(cuts)
        stages: list[Stage] = []
        check_history(reader, panel, origin, plan.horizon)
        if plan.chronos:
            pretrained.pipeline()  # if it cannot be had, say so before the work
        screens = SiteScreens(reader.measured if plan.screens else (), {})
        with one_blas_thread():
            memory, found = Memory.of(panel, origin, reader.n_observed, screens, timeline)
            clean = memory.clean
            featuriser = Featuriser.fit(clean, reader.n_observed, timeline)
            for scope in scopes:
                progress.report("Fitting", len(stages), len(scopes))
                if not (stage := Stage.fit(scope, plan.members, clean, timeline, featuriser, plan.seed)):
                    raise ValueError(
                        f"Before {timeline.text(origin)}, {reader.response!r} never changes, or its readings lie too "
                        f"far apart to learn from. Give a log with more {timeline.period}s in a row."
                    )
                stages.append(stage)
            progress.report("Fitting", len(scopes), len(scopes))
        errors = [no_errors(clean.sites, clean.end, clean.end, (clean.points, len(plan.members) + 1)) for _ in stages]
        losses = no_errors(clean.sites, clean.end, clean.end, (1, len(pretrained.SHARES))) if plan.chronos else None
        nonnegative = not (clean.values[..., 0] < 0).any()
        engine = cls(timeline, plan.horizon, featuriser, stages, nonnegative, origin, memory, errors, losses)
        engine, later = engine.advanced(panel, origin, clean.sites)
        return engine, joined([found, later]).drop_duplicates()

    def advanced(self, new: Panel, origin: int, sites: Array, just_to_issue: bool = False) -> tuple[Self, pd.DataFrame]:
        """The engine of some sites at another origin, having taken in new rows; and the bad readings among them."""
        memory, changed, found = self.memory.merged(new, origin, sites, self.horizon, self.timeline)
        needed = {self.stage_for(lead, memory.cut) for lead in range(1, self.horizon + 1)}
        kept = [k for k in range(len(self.stages)) if k in needed or not just_to_issue]
        # An error is out of date once its own period, or any before it, has changed.
        recent = slice(memory.period - CONTEXT - memory.raw.first, memory.period - memory.raw.first)
        stale = np.maximum.accumulate(changed, axis=1)[:, recent]
        nonnegative = self.nonnegative and not (memory.clean.values[..., 0] < 0).any()
        engine = replace(self, memory=memory, stages=[self.stages[k] for k in kept], nonnegative=nonnegative)
        with one_blas_thread():
            engine = replace(engine, errors=[engine._tracked(self.stages[k], self.errors[k], stale) for k in kept])
            return replace(engine, chronos_losses=engine._with_chronos_tried(stale)), found

    def _refreshed(self, record: Panel, stale: Array) -> tuple[Panel, Array]:
        """A record of the periods before the origin, and the (sites, periods) that it has yet to score."""
        memory = self.memory
        record = record.window(memory.period - CONTEXT, memory.period, memory.raw.sites)
        record.values[stale] = np.nan
        observed = memory.clean.observed[:, record.first - memory.raw.first : record.end - memory.raw.first]
        return record, observed & ~record.observed

    def _tracked(self, stage: Stage, errors: Panel, stale: Array) -> Panel:
        errors, wanted = self._refreshed(errors, stale)
        for examples in self.featuriser.blocks(self.memory.clean, self.timeline, stage.scope.requests(errors, wanted)):
            stage.track(examples, errors)
        return errors

    def _with_chronos_tried(self, stale: Array) -> Panel | None:
        if self.chronos_losses is None:
            return None
        losses, wanted = self._refreshed(self.chronos_losses, stale)
        stage = self.stages[self.stage_for(1, self.memory.cut)]
        requests = stage.scope.requests(losses, pretrained.worth_trying(wanted, losses))
        if len(requests.rows):
            actual = self.memory.clean.looking_back(requests.rows, requests.periods, 1)[:, 0, :, 0]
            own, its = self.quantiles(requests), self._chronos(requests)
            losses.values[requests.rows, requests.periods - losses.first, 0] = pretrained.losses(own, its, actual)
        return losses

    def stage_for(self, lead: int, cut: int) -> int:
        """The position of the stage that forecasts a horizon."""
        fits = (stage.nearest <= lead <= stage.farthest and stage.cut in (cut, ANY_CUT) for stage in self.stages)
        return next(position for position, fitting in enumerate(fits) if fitting)

    def weights(self, lead: int) -> dict[str, float]:
        """Each member's weight in the forecast of a horizon from this origin."""
        position = self.stage_for(lead, self.memory.cut)
        stage, share = self.stages[position], pretrained.share(self.chronos_losses) if self.chronos_losses else 0.0
        weights = dict(
            zip(stage.ensemble.members, (stage.weights(self.errors[position]) * (1 - share)).tolist(), strict=True)
        )
        return weights | ({CHRONOS: share} if self.chronos_losses else {})

    def quantiles(self, requests: Requests) -> Array:
        """(n, points, levels) from the trained members; NaN for a site with no recent history."""
        result = np.empty((len(requests.rows), self.memory.raw.points, len(LEVELS)))
        pairs, pair_of = np.unique(np.column_stack([requests.leads, requests.cuts]), axis=0, return_inverse=True)
        stage_of = np.array([self.stage_for(*pair) for pair in pairs])[pair_of]
        with one_blas_thread():
            for position in np.unique(stage_of):
                stage, errors, own = self.stages[position], self.errors[position], stage_of == position
                blocks = self.featuriser.blocks(self.memory.clean, self.timeline, requests.only(own))
                weights = stage.weights(errors)
                result[own] = np.concatenate([stage.quantiles(examples, errors, weights) for examples in blocks])
        return result

    def _chronos(self, requests: Requests) -> Array:
        return pretrained.forecast(self.memory.clean, self.timeline, self.featuriser, requests)

    def requests_at(self, rows: Array, periods: Array) -> Requests:
        """Every horizon from origins in some periods, at this origin's time of the period."""
        leads = np.tile(np.arange(1, self.horizon + 1), len(rows))
        targets = periods.repeat(self.horizon) + leads - 1
        return Requests(rows.repeat(self.horizon), targets, leads, np.full(len(leads), self.memory.cut))

    def issue(self) -> Array:
        """(sites, steps, levels): the quantiles at `LEVELS` of every step from the origin on."""
        rows = np.arange(len(self.memory.raw.sites))
        requests = self.requests_at(rows, np.full(len(rows), self.memory.period))
        result = self.quantiles(requests)
        if self.chronos_losses is not None:
            result = pretrained.mixed(result, self._chronos(requests), pretrained.share(self.chronos_losses))
        return result.reshape(len(rows), -1, len(LEVELS))[:, self.memory.cut :]

    @property
    def is_open(self) -> Array:
        """For each of `steps`, whether the log ever has readings on its weekday."""
        return ~np.isin(self.steps // self.memory.raw.points % WEEK, self.featuriser.closed)

    def at_levels(self, quantiles: Array, levels: Array) -> Array:
        return at_levels(quantiles, levels).clip(0 if self.nonnegative else -np.inf)

    @property
    def steps(self) -> Array:
        """Those that `issue` forecasts."""
        return np.arange(self.memory.origin, (self.memory.period + self.horizon) * self.memory.raw.points)
