"""The work of `curvelearn demo`."""

from pathlib import Path

import pandas as pd

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import say
from curvelearn.cli.forecast import say_roles, say_scores, write_backtest
from curvelearn.runtime.progress import progress_bar

HELD_OUT_FROM = "2012-11-06"  # the last eight weeks


def run_demo(out: Path, seed: int) -> None:
    if out.exists() and not out.is_dir():
        raise ValueError(f"Cannot write into {out}: it is a file. Name a folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    model_file, predictions, report = out / "bike.model", out / "predictions.csv", out / "report.html"
    options.check_outputs([model_file, predictions, report], [])

    say("Hourly bike rentals in Washington DC, forecast a day ahead from their history, the weather and the calendar.")
    say(f"Data: UCI Bike Sharing (Fanaee-T and Gama, CC BY 4.0), in {cl.datasets.bike_hourly_path()}\n")
    log = pd.read_csv(cl.datasets.bike_hourly_path())
    # Casual riders are counted among the rentals, so their number is not known in advance.
    forecaster = cl.Forecaster("rentals", time="timestamp", past="casual", holidays="US-DC", random_state=seed)
    with progress_bar("Fitting"):
        forecaster.fit(log[log["timestamp"] < HELD_OUT_FROM], ignore="holiday")
    say_roles(forecaster.reader_)

    say("Each midnight of the last eight weeks, with Thanksgiving and Christmas, it forecasts the day to come.")
    result = forecaster.evaluate(log)
    say_scores(result)
    say()
    write_backtest(result, predictions, report)
    forecaster.save(model_file)
    say(f"Saved the forecaster to {model_file}.")
    say("\nFor your own log, see: curvelearn forecast --help. For other curves: curvelearn fit --help")
