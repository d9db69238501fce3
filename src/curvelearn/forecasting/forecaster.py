"""The forecaster that users hold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from curvelearn.data.checks import check_choice, check_count, listing, warn
from curvelearn.data.types import PathLike, Seed
from curvelearn.forecasting import backtest, paths
from curvelearn.forecasting.engine import Engine, Plan
from curvelearn.forecasting.features import Featuriser
from curvelearn.forecasting.holidays import HolidaysLike
from curvelearn.forecasting.members.lineup import ModelsLike, lineup
from curvelearn.forecasting.origins import Origins
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.requirements import check_history, check_known_inputs, check_origin, check_recent_history
from curvelearn.forecasting.result import Backtest
from curvelearn.forecasting.screening import described, warn_of_bad_readings
from curvelearn.forecasting.stage import ANY_CUT
from curvelearn.forecasting.tables import RESERVED, as_levels, check_table_size, forecast_table, peaks_of
from curvelearn.forecasting.timeline import Moment, TimeOfDay, time_of_day
from curvelearn.io import model_files
from curvelearn.io.formats import Files
from curvelearn.io.settings import PERIODS, FileSettings
from curvelearn.models.base import as_seed
from curvelearn.runtime.cluster import Scheduler
from curvelearn.runtime.progress import progress_bar

MAX_HORIZON = 400
QUANTILES = (0.05, 0.5, 0.95)

Quantiles = Iterable[float] | None


@dataclass(repr=False, eq=False)
class Forecaster(BaseEstimator):
    """Forecasts a time-stamped log from its own history, its inputs and the calendar, with no tuning.

    The *origin* of a forecast is the moment after the last observed response. A column that is not the response, the
    time, the site or in `past` is an input that is known in advance.

    Parameters
    ----------
    response : name
    time : name or names
        The column of time stamps, or the columns of their parts. It may be the index of a DataFrame.
    period : "day", "week" or "year"
    site : name, optional
        The column that tells several series apart. They share one model, each at its own scale.
    past : names
        The inputs that are seen only up to the origin.
    holidays : optional
        A country ("DE"), a country and a subdivision ("AU-VIC"), a list of dates, or a table or file of them.
    horizon : int
        How many periods to forecast. At midnight, 1 is the day now beginning; at 10:00 it is the rest of today.
    model : optional
        The members to blend: "auto" for the usual ones, which are "profile", "persistence", "boosting", "lasso",
        "concurrent", "network" and "kernel"; any other model of the package, or its name; or a list. "chronos" adds
        the pretrained Chronos-2, which needs the extra of that name, and is downloaded on first use.
    outliers : "auto" or "keep"
        "auto" treats bad readings as gaps, and lists those of training in `outliers_`.
    random_state : int, optional

    Attributes
    ----------
    origin_ : Timestamp, the first time that a forecast from the rows seen so far would hold
    weights_ : DataFrame of each member's weight, by horizon
    outliers_ : DataFrame of the bad readings of `fit`: `variable`, `id`, `time`, `value`, `reason`
    """

    response: str = ""
    time: str | Sequence[str] = "time"
    period: str = "day"
    site: str | None = None
    past: str | Sequence[str] | None = ()
    holidays: HolidaysLike = None
    horizon: int = 1
    model: ModelsLike = None
    random_state: Seed = 0
    outliers: str = "auto"

    reader_: LogReader = field(init=False)
    engine_: Engine = field(init=False)
    bad_readings_: dict[str, Any] = field(init=False)

    def fit(self, log: Files, **options: Any) -> Self:
        """Learn from a log. It may end in future rows that hold only the known inputs.

        Parameters
        ----------
        log : DataFrame or path, or a list of them
        **options : as for `read_files`: `ignore`, `inputs`, `categorical`, `timezone`, and the format of the files
        """
        return self._fit(log, options, any_origin=True)

    def _fit(self, log: Files, options: dict[str, Any], any_origin: bool, to_predict: bool = False) -> Self:
        """Without `any_origin`, it serves only the time of day at which the log ends.

        With `to_predict`, a log that lacks the future rows of its known inputs is refused before the work.
        """
        plan, reader, panel = self._read(log, options)
        origin = panel.origin or 0
        if to_predict:
            check_history(reader, panel, origin, plan.horizon)
            featuriser = Featuriser.fit(panel, reader.n_observed, reader.timeline)
            check_known_inputs(panel, origin, plan.horizon, featuriser, reader)
        engine, found = Engine.fit(plan, reader, panel, origin, {origin % panel.points, *[0, ANY_CUT] * any_origin})
        warn_of_bad_readings(found, reader)
        self.bad_readings_ = {str(name): column.to_numpy() for name, column in described(found, reader).items()}
        self.reader_, self.engine_ = reader, engine
        return self

    def _read(self, log: Files, options: dict[str, Any]) -> tuple[Plan, LogReader, Panel]:
        if not isinstance(self.response, str) or not self.response:
            raise ValueError(f"response must name one column of the log, not {self.response!r}.")
        if self.site in RESERVED:
            raise ValueError(f"The column of sites is called {self.site!r}, as is one of the forecast's. Rename it.")
        check_choice("period", self.period, PERIODS)
        check_choice("outliers", self.outliers, ("auto", "keep"))
        horizon = check_count("horizon", self.horizon, 1, MAX_HORIZON)
        plan = Plan(*lineup(self.model), horizon, self.outliers == "auto", as_seed(self.random_state))
        own = {"response": self.response, "time": self.time, "period": self.period, "id": self.site}
        past = [self.past] if isinstance(self.past, str) else list(() if self.past is None else self.past)
        reader, panel = LogReader.fit(log, FileSettings().updated(**own).updated(**options), past, self.holidays)
        check_origin(panel, None, reader)
        return plan, reader, panel

    def _read_new(self, files: Files, options: dict[str, Any]) -> tuple[LogReader, Panel, list[str]]:
        memory = self._fitted().memory
        reader, panel, lacking = self.reader_.read(files, memory.raw.sites, **options)
        check_origin(panel, memory.origin, reader)
        return reader, panel, lacking

    def _fitted(self) -> Engine:
        if "engine_" not in vars(self):
            raise NotFittedError("This Forecaster is not fitted yet. Call fit first.")
        engine = self.engine_
        if self.outliers == "keep":
            return replace(engine, memory=replace(engine.memory, screens=replace(engine.memory.screens, variables=())))
        return engine

    def update(self, new_rows: Files, **options: Any) -> Self:
        """Take in new observations, with no refit. They move the origin, the members' weights and the bands.

        Rows that were seen before may be given again, or corrected. `options` are the format of the files.
        """
        engine = self._fitted()
        if isinstance(new_rows, pd.DataFrame) and new_rows.empty:
            return self
        reader, panel, _ = self._read_new(new_rows, options)
        sites = np.union1d(engine.memory.raw.sites, panel.sites)
        engine, found = engine.advanced(panel, max(engine.memory.origin, panel.origin or -np.inf), sites)  # type: ignore
        warn_of_bad_readings(found, reader)
        self.reader_, self.engine_ = reader, engine
        return self

    def _at_origin(self, table: Files | None, options: dict[str, Any]) -> tuple[LogReader, Engine]:
        """The engine as it would be after `update(table)`, for the table's sites and origin."""
        engine, reader = self._fitted(), self.reader_
        if table is not None:
            reader, panel, _ = self._read_new(table, options)
            origin = engine.memory.origin if panel.origin is None else panel.origin
            engine, found = engine.advanced(panel, origin, panel.sites, just_to_issue=True)
            warn_of_bad_readings(found, reader)
        memory = engine.memory
        if not engine.is_open.any():
            raise ValueError(
                f"The log never has readings on the weekday of {reader.timeline.text(memory.origin)}, so a horizon of "
                f"{engine.horizon} has nothing to forecast. Fit with one that reaches the next day with readings."
            )
        if len(ended := check_known_inputs(memory.raw, memory.origin, engine.horizon, engine.featuriser, reader)):
            warn(f"There is no forecast for {listing(ended)}, which has neither recent readings nor future inputs.")
            engine = engine.advanced(memory.raw, memory.origin, np.setdiff1d(memory.raw.sites, ended), True)[0]
        check_recent_history(engine.memory, engine.featuriser.sites, reader)
        return reader, engine

    def predict(self, table: Files | None = None, quantiles: Quantiles = None, **options: Any) -> pd.DataFrame:
        """Columns `time`, the site, `horizon`, `prediction` and one for each quantile, from the origin on.

        The prediction is the median. The forecaster is left as it was.

        Parameters
        ----------
        table : DataFrame or path, or a list of them, optional
            Any rows since those that the forecaster has seen, and future rows of the known inputs.
        quantiles : levels, optional
            0.05 gives the column `q0.05`.
        **options : the format of the files, as for `read_files`
        """
        levels = {"prediction": 0.5} | as_levels(quantiles)
        reader, engine = self._at_origin(table, options)
        values = engine.at_levels(engine.issue(), np.array([*levels.values()]))
        columns = {name: values[..., position] for position, name in enumerate(levels)}
        return forecast_table(reader, engine.memory.raw.sites, engine.steps, columns, engine.is_open)

    def sample(
        self, table: Files | None = None, n_samples: int = 200, random_state: Seed = 0, **options: Any
    ) -> pd.DataFrame:
        """Possible paths, as columns `draw`, `time`, the site, `horizon` and `value`. `table` is as in `predict`."""
        count = check_count("n_samples", n_samples)
        reader, engine = self._at_origin(table, options)
        sites, steps = engine.memory.raw.sites, engine.steps
        check_table_size(count * len(sites) * len(steps), 5, "Ask for fewer samples, or pass fewer sites.")
        values = paths.sample_paths(engine, count, np.random.default_rng(as_seed(random_state)))
        places = forecast_table(
            reader, sites, steps, {"value": np.arange(values[..., 0].size).reshape(len(sites), -1)}, engine.is_open
        )
        draws, rows = np.divmod(np.arange(count * len(places)), len(places))
        result = places.iloc[rows].reset_index(drop=True)
        result.insert(0, "draw", draws)
        return result.assign(value=values.reshape(-1, count)[result["value"], draws])

    def peaks(
        self, table: Files | None = None, n_samples: int = 1_000, random_state: Seed = 0, **options: Any
    ) -> pd.DataFrame:
        """For each path of `sample` and each period: the `peak`, its `time`, and the `total` from the origin on."""
        return peaks_of(self.sample(table, n_samples, random_state, **options), self.reader_.site)

    def backtest(
        self,
        log: Files,
        start: Moment | None = None,
        issued_at: TimeOfDay = "00:00",
        quantiles: Quantiles = QUANTILES,
        *,
        end: Moment | None = None,
        refit_every: int | None = None,
        n_jobs: int | None = None,
        scheduler: Scheduler | None = None,
        **options: Any,
    ) -> Backtest:
        """Issue a forecast in each period from `start`, using nothing observed from its moment on. It needs no `fit`.

        Parameters
        ----------
        log, **options : as for `fit`
        start, end : dates, optional
            Of the first and the last origin. By default the log's last quarter, up to 90 periods.
        issued_at : time of day
            For weeks and years, on their first day.
        quantiles : as for `predict`
        refit_every : int, optional
            In periods: by default 30 days, 8 weeks or 1 year. In between, rows are taken in as by `update`.
        n_jobs, scheduler : run the refits on local processes or on a Dask cluster, as in `fit_by`
        """
        levels, offset = as_levels(quantiles), time_of_day(issued_at)
        if refit_every is not None:
            check_count("refit_every (--refit-every)", refit_every)
        plan, reader, panel = self._read(log, options)
        origins = Origins.of(reader, panel, start, end, offset)
        every = refit_every or backtest.REFIT_EVERY[self.period]
        with progress_bar(backtest.TASK):
            return backtest.backtest(plan, reader, panel, origins, levels, every, n_jobs, scheduler)

    def evaluate(
        self, log: Files, issued_at: TimeOfDay = "00:00", quantiles: Quantiles = QUANTILES, **options: Any
    ) -> Backtest:
        """A backtest of this fitted forecaster, with no refit, on the periods of a log that come after its training."""
        levels, offset, engine = as_levels(quantiles), time_of_day(issued_at), self._fitted()
        reader, panel, lacking = self._read_new(log, options)
        if lacking:
            raise ValueError(
                f"The log lacks {listing(lacking)}, which the forecaster was fitted with. Add the columns."
            )
        origins = Origins.after(engine.trained, reader, panel, offset)
        with progress_bar(backtest.TASK):
            return backtest.replay(engine, reader, panel, origins, levels)

    @property
    def origin_(self) -> pd.Timestamp:
        engine = self._fitted()
        return forecast_table(self.reader_, np.array([""], object), engine.steps, {})["time"].iloc[0]

    @property
    def weights_(self) -> pd.DataFrame:
        engine = self._fitted()
        horizons = pd.RangeIndex(1, engine.horizon + 1, name="horizon")
        return pd.DataFrame([engine.weights(lead) for lead in horizons], horizons)

    @property
    def outliers_(self) -> pd.DataFrame:
        self._fitted()
        return pd.DataFrame(self.bad_readings_)

    def save(self, path: PathLike) -> None:
        """Write the fitted forecaster, with its last periods of the log, to one file. `curvelearn.load` reads it."""
        self._fitted()
        model_files.write(self, path)

    def _stored(self) -> dict[str, Any]:
        """Holidays are stored as what they came to, since the user's own may be a file or a table."""
        holidays = self.reader_.timeline.holidays
        dates = holidays.days.astype("datetime64[D]").astype(str).tolist()
        past = self.past if isinstance(self.past, str | None) else list(self.past)
        return vars(self) | {"holidays": "-".join(holidays.place) or dates or None, "past": past}

    def __sklearn_is_fitted__(self) -> bool:
        return "engine_" in vars(self)
