"""The work of `curvelearn forecast` and `backtest`, and of `predict` and `score` with a saved forecaster."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn.cli import options
from curvelearn.cli.console import say, say_table
from curvelearn.data.checks import listing
from curvelearn.forecasting.forecaster import QUANTILES, Forecaster
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.result import Backtest
from curvelearn.forecasting.tables import as_levels
from curvelearn.io.output import write_table
from curvelearn.loading import load
from curvelearn.runtime.progress import progress_bar

MAX_LISTED = 20
_SCORES = {"mae": "MAE", "rmse": "RMSE", "pinball": "pinball loss", "coverage": "in band"}


def new_forecaster(
    reading: dict[str, Any],
    response: str,
    period: str,
    site: str | None,
    past: list[str] | None,
    holidays: str | None,
    horizon: int,
    model: str,
    seed: int,
    outliers: str | None,
) -> Forecaster:
    """It takes --time and --id out of `reading`."""
    if site and "id" in reading:
        raise ValueError("--site and --id both name the column that tells series apart. Give one of them.")
    keys = reading.pop("time", "time"), period, reading.pop("id", site)
    members = options.split([model])
    return Forecaster(response, *keys, options.split(past or []), holidays, horizon, members, seed, outliers or "auto")


def quantile_levels(text: str | None) -> list[float]:
    try:
        levels = list(QUANTILES) if text is None else [float(part) for part in options.split([text])]
    except ValueError:
        raise ValueError(f"--quantiles must be numbers between 0 and 1, as in 0.05,0.5,0.95, not {text!r}.") from None
    return list(as_levels(levels).values())


def run_forecast(
    forecaster: Forecaster,
    files: list[str],
    reading: dict[str, Any],
    levels: list[float],
    out: str,
    save: str | None,
    peaks: str | None,
) -> None:
    with progress_bar("Forecasting"):
        forecaster._fit(files, reading, any_origin=save is not None, to_predict=True)
        forecasts, sampled = forecaster.predict(quantiles=levels), forecaster.peaks() if peaks else None
    say_roles(forecaster.reader_)
    weights = forecaster.weights_.iloc[0].sort_values(ascending=False)
    say(f"Weights: {', '.join(f'{name} {weight:.0%}' for name, weight in weights.items() if weight >= 0.005)}.\n")
    write_forecasts(forecasts, out)
    if peaks and sampled is not None:
        write_frame(sampled, peaks)
        say(f"Wrote the peak, its time and the total of each sampled path to {peaks}.")
    if save:
        forecaster.save(save)
        say(f"Saved the forecaster to {save}.")


def run_backtest(
    forecaster: Forecaster, files: list[str], out: str | None, report: str | None, **settings: Any
) -> None:
    """The `settings` go to `Forecaster.backtest`."""
    result = forecaster.backtest(files, **settings)
    say_table(list(result.roles.items()))
    say_scores(result)
    write_backtest(result, out, report)


def write_backtest(result: Backtest, out: str | Path | None, report: str | Path | None) -> None:
    if out:
        write_frame(result.forecasts, out)
        say(f"Wrote {len(result.forecasts):,} forecasts to {out}.")
    if report:
        from curvelearn.report.backtest import write_backtest_report

        write_backtest_report(result, report)
        say(f"Wrote the report to {report}.")


def load_forecaster(path: str, outliers: str | None, unused: dict[str, Any]) -> Forecaster:
    """`unused` holds the command's options that apply only to other models."""
    if given := [name for name, value in unused.items() if value]:
        raise ValueError(
            f"{path} holds a forecaster, which takes no {listing(given)}. It forecasts every time after the last "
            "reading in the files, with a band for each."
        )
    forecaster = load(path)
    return forecaster.set_params(outliers=outliers or forecaster.outliers)


def band_levels(band: float) -> list[float]:
    return [round((1 - band) / 2, 12), round((1 + band) / 2, 12)]


def predict_saved(
    forecaster: Forecaster, files: list[str], reading: dict[str, Any], out: str, band: float | None, text: str | None
) -> None:
    levels = [] if band and text is None else quantile_levels(text)
    table = forecaster.predict(files, [*levels, *(band_levels(band) if band else ())], **reading)
    if band:
        edges = dict(zip(("lower", "upper"), as_levels(band_levels(band)), strict=True))
        table = table.assign(**{edge: table[name] for edge, name in edges.items()})
        table = table.drop(columns=list({*edges.values()} - {*as_levels(levels)}))
    write_forecasts(table, out)


def score_saved(forecaster: Forecaster, files: list[str], reading: dict[str, Any], band: float | None) -> None:
    lower, upper = band_levels(band or 0.9)
    say_scores(forecaster.evaluate(files, quantiles=[lower, 0.5, upper], **reading))


def update_forecaster(path: str, files: list[str], reading: dict[str, Any], out: str) -> None:
    forecaster = load(path).update(files, **reading)
    forecaster.save(out)
    say(f"Saved the forecaster to {out}. Its next forecast starts at {forecaster.origin_:%Y-%m-%d %H:%M}.")


def say_roles(reader: LogReader) -> None:
    say_table(list(reader.descriptions.items()))
    say()


def say_scores(result: Backtest) -> None:
    origins, overall = result.weights.index, result.scores()
    left_out = f", and {result.bad.sum():,} left out as bad readings" * bool(result.bad.any())
    say(f"\n{len(origins):,} origins from {origins[0]:%Y-%m-%d %H:%M}: {result.scored.sum():,} points{left_out}.")
    names = [name for name in _SCORES if name in overall]

    def cells(row: pd.Series, prefix: str = "") -> list[str]:
        return [format(row[prefix + name], ".1%" if name == "coverage" else ".5g") for name in names]

    band = f"in {result.band_level:.0%} band"
    rows = [["", *(band if name == "coverage" else _SCORES[name] for name in names)]]
    rows += [
        ["forecaster", *cells(overall.iloc[0])],
        [f"naive: {result.naive_rule}", *cells(overall.iloc[0], "naive_")],
    ]
    for key in ("horizon", result.site):
        if key and len(table := result.scores(key)) > 1:
            rows += [[f"{key} {label}", *cells(row)] for label, row in table.head(MAX_LISTED).iterrows()]
            rows += [[f"and {len(table) - MAX_LISTED:,} more", *[""] * len(names)]] * (len(table) > MAX_LISTED)
    say_table(rows, numbers=True)


def write_forecasts(table: pd.DataFrame, out: str) -> None:
    write_frame(table, out)
    first, last = (f"{moment:%Y-%m-%d %H:%M}" for moment in table["time"].agg(["min", "max"]))
    say(f"Wrote {len(table):,} forecasts, from {first} to {last}, to {out}.")


def write_frame(table: pd.DataFrame, out: str | Path) -> None:
    columns: dict[str, Any] = {}
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            codes, distinct = pd.factorize(column)
            moments = pd.DatetimeIndex(distinct)
            unit: Any = "milliseconds" if (moments.second + moments.microsecond).any() else "minutes"
            columns[str(name)] = pa.array([moment.isoformat(timespec=unit) for moment in moments]).take(codes)
        else:
            columns[str(name)] = pa.array(np.asarray(column), from_pandas=True)
    write_table([pa.table(columns)], out)
