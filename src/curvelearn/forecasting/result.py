"""What a backtest found."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.forecasting.quantile_network import pinball_loss

TIME_OF_DAY = ("time", "time_of_day", "hour")


@dataclass(frozen=True, eq=False, repr=False)
class Backtest:
    """The forecasts of a backtest, and their scores. `curvelearn.write_backtest_report` makes a page of it.

    Attributes
    ----------
    forecasts : DataFrame with the columns of `Forecaster.predict`, and `origin` and `actual`
    naive : the same for the seasonal naive forecast, which repeats the value of `season` periods earlier
    weights : DataFrame of each member's weight at horizon 1, by origin
    bad : for each row, whether its `actual` is a bad reading. Those are not scored
    """

    forecasts: pd.DataFrame
    naive: pd.DataFrame
    weights: pd.DataFrame
    bad: Array
    within: pd.Series
    levels: dict[str, float]
    roles: dict[str, str]
    response: str
    site: str | None
    period: str
    season: int
    refit_every: int | None

    @property
    def band(self) -> tuple[str, str] | None:
        """The columns of the lowest and the highest quantile, whose coverage is scored."""
        names = sorted(self.levels, key=self.levels.__getitem__)
        return (names[0], names[-1]) if len(names) > 1 else None

    @property
    def band_level(self) -> float:
        return float(np.ptp([*self.levels.values()] or [0]))

    @property
    def naive_rule(self) -> str:
        return f"a {self.period if self.season == 1 else 'week'} earlier"

    @property
    def scored(self) -> Array:
        """Whether each row counts in the scores."""
        return (
            self.forecasts[["actual", "prediction"]].notna().all(axis=1) & self.naive["prediction"].notna()
        ).to_numpy() & ~self.bad

    def scores(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """`mae`, `rmse`, `pinball` and `coverage`, the same with the prefix `naive_`, and the number of points `n`.

        The pinball loss is the mean over the quantiles. Coverage is the share between the lowest and the highest.

        Parameters
        ----------
        by : "horizon", "time_of_day", "site", "origin", or a list of them, optional
            The index of the table; by default it has one row. For weeks and years, "time_of_day" is the time in them.
        """
        ours, naive = self._losses(self.forecasts), self._losses(self.naive)
        losses = pd.DataFrame(ours | {f"naive_{name}": loss for name, loss in naive.items()})[self.scored]
        keys = [self._key(name)[self.scored] for name in ([by] if isinstance(by, str) else by or ())]
        groups = losses.groupby(keys or np.full(len(losses), "all"))
        table = groups.mean().assign(n=groups.size())
        return table.assign(rmse=np.sqrt(table["rmse"]), naive_rmse=np.sqrt(table["naive_rmse"]))

    def _losses(self, table: pd.DataFrame) -> dict[str, Array]:
        actual = table["actual"].to_numpy()
        errors = actual - table["prediction"].to_numpy()
        losses = {"mae": np.abs(errors), "rmse": errors**2}
        if self.levels:
            losses["pinball"] = pinball_loss(
                actual, table[list(self.levels)].to_numpy(), np.array([*self.levels.values()])
            )
        if self.band:
            losses["coverage"] = table["actual"].between(table[self.band[0]], table[self.band[1]]).to_numpy(float)
        return losses

    def _key(self, name: str) -> pd.Series:
        if name in ("horizon", "origin") or (self.site and name in ("site", self.site)):
            return self.forecasts[name if name in ("horizon", "origin") else str(self.site)]
        if str(name).replace(" ", "_") in TIME_OF_DAY:
            return self.within
        choices = ["horizon", "time_of_day", "origin", *["site"] * bool(self.site)]
        raise ValueError(f"by must be one of {listing(choices)}, or a list of them, not {name!r}.")

    def __repr__(self) -> str:
        origins = self.weights.index
        head = f"Backtest of {self.response!r} from {len(origins):,} origins, {origins[0]} to {origins[-1]}"
        return f"{head}\n{self.scores('horizon').to_string(float_format='{:.4g}'.format)}"
