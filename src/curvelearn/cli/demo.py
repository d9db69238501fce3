"""`curvelearn demo`."""

from pathlib import Path
from typing import Annotated

import typer

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import say
from curvelearn.cli.fit import fit_cases, new_model, read_cases, save
from curvelearn.cli.predict import read_for, write_predictions
from curvelearn.cli.score import say_scores

HELD_OUT_FROM = "2012-11-06"  # the last eight weeks
LEVEL = 0.9


def demo(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the outputs.")] = Path("curvelearn-demo"),
    seed: options.Seed = 0,
) -> None:
    """Fit, score and predict two years of real bike rentals."""
    import pandas as pd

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
    say_scores(model, read_for(model, [log[held_out]], {}, response=True)[0], LEVEL)
    write_predictions(model, read_for(model, [log[held_out]], {}, response=False)[0], predictions, LEVEL)
    save(model, cases, model_file, report)
    say("\nTo do the same with your own files, see: curvelearn fit --help")
