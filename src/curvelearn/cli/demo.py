"""The work of `curvelearn demo`."""

from pathlib import Path

import pandas as pd

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import say
from curvelearn.cli.fit import fit_cases, new_model, read_cases, save
from curvelearn.cli.predict import say_scores, write_predictions

HELD_OUT_FROM = "2012-11-06"  # the last eight weeks
LEVEL = 0.9


def run_demo(out: Path, seed: int) -> None:
    if out.exists() and not out.is_dir():
        raise ValueError(f"Cannot write into {out}: it is a file. Name a folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    model_file, predictions, report = out / "bike.model", out / "predictions.csv", out / "report.html"
    options.check_outputs([model_file, predictions, report], [])

    say("Hourly bike rentals in Washington DC, from the weather and the calendar.")
    say(f"Data: UCI Bike Sharing (Fanaee-T and Gama, CC BY 4.0), in {cl.datasets.bike_hourly_path()}\n")
    log = pd.read_csv(cl.datasets.bike_hourly_path())
    held_out = log["timestamp"] >= HELD_OUT_FROM
    # Casual riders are counted among the rentals, so their number is not known in advance.
    cases = read_cases([log[~held_out]], ["rentals"], {"time": "timestamp", "period": "day", "ignore": "casual"})
    model = new_model("auto", "normal", seed)
    fit_cases(model, cases)

    say("\nThe last eight weeks, with Thanksgiving and Christmas, which the model has not seen:")
    say_scores(model, cases.read(log[held_out], response=True), LEVEL)
    write_predictions(model, cases.read(log[held_out]), predictions, LEVEL)
    save(model, cases, model_file, report)
    say("\nTo do the same with your own files, see: curvelearn fit --help")
