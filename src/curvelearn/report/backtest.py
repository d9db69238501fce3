"""Write the report of a backtest."""

from functools import partial
from pathlib import Path

import pandas as pd

from curvelearn import plot
from curvelearn.data.types import PathLike
from curvelearn.forecasting.result import Backtest
from curvelearn.report.figures import Figure, figure
from curvelearn.report.templates import write_page
from curvelearn.report.wording import counted, number, versus
from curvelearn.runtime.atomic import check_writable

MAX_ROWS = 40  # of a table
SHOWN_PERIODS = 3  # in a picture of forecasts


def write_backtest_report(result: Backtest, path: PathLike) -> Path:
    """Write one self-contained HTML page on a backtest: its scores by horizon, time and site, and example forecasts."""
    target, overall = check_writable(path), result.scores().iloc[0]
    scores = {key: result.scores(key) for key in ("horizon", "time_of_day", "origin")}
    sites = result.scores("site") if result.site else pd.DataFrame()
    if len(sites) > MAX_ROWS:
        sites = sites.loc[(sites["mae"] / sites["naive_mae"]).sort_values(ascending=False).index]

    def pair(key: str, words: str) -> list[Figure]:
        shown = {"mae": "Error", "pinball": "Pinball loss", "coverage": "Coverage"}
        wanted = [
            name for name in shown if name in overall and len(scores[key]) > 1 and (key != "origin" or name == "mae")
        ]
        return [
            figure(f"{shown[name]} {words}", "", partial(plot.backtest_scores, scores[key], name)) for name in wanted
        ]

    along = "by time of day" if result.period == "day" else f"along the {result.period}"
    return write_page(
        "backtest.html",
        target,
        result=result,
        overall=overall,
        lead=_lead(result, overall),
        cases=_cases(result),
        figures=pair("time_of_day", along) + pair("horizon", "by horizon") + pair("origin", "by origin"),
        tables={"horizon": scores["horizon"]} | ({str(result.site): sites} if result.site else {}),
        weights=result.weights.mean().sort_values(ascending=False),
        max_rows=MAX_ROWS,
    )


def _lead(result: Backtest, overall: pd.Series) -> str:
    error, naive = float(overall["mae"]), float(overall["naive_mae"])
    text = (
        f"Over {counted(len(result.weights), 'origin')}, the forecasts were off by {number(error, 3)} on average. "
        f"That is {versus(error, naive)} the error of repeating the value of {result.naive_rule}."
    )
    if result.band:
        text += f" The {result.band_level:.0%} band held {overall['coverage']:.0%} of the readings."
    return text


def _cases(result: Backtest) -> list[Figure]:
    """The period with the median error and that with the largest, each after the periods before it."""
    table = result.forecasts[result.scored]
    lead = min(table["horizon"].max(), 1 + (table["origin"].iloc[0].time() > pd.Timestamp(0).time()))
    table = table[table["horizon"] == lead]
    site = table[result.site] if result.site else pd.Series("", table.index)
    sizes = table["actual"].abs().groupby(site).transform("mean") + 1e-300
    errors = (
        ((table["actual"] - table["prediction"]).abs() / sizes).groupby([site, table["origin"]]).mean().sort_values()
    )
    figures = []
    for title, (own, origin) in {"A typical": errors.index[len(errors) // 2], "The worst": errors.index[-1]}.items():
        earlier = table[(site == own) & (table["origin"] <= origin)]
        rows = earlier[earlier["origin"].isin(earlier["origin"].unique()[-SHOWN_PERIODS:])]
        note = f"{own}{', ' * bool(result.site)}issued {origin:%Y-%m-%d %H:%M}, and the {result.period}s before it"
        figures.append(figure(f"{title} {result.period}", note, partial(plot.forecast, rows, name=result.response)))
    return figures
