"""The work of `curvelearn sobol` and `curvelearn suggest`."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn import explain, plot
from curvelearn.cli.console import say, say_table
from curvelearn.io.cases import Cases
from curvelearn.io.new_data import read_new
from curvelearn.io.output import write_table
from curvelearn.io.saved import recipe_of, single_models
from curvelearn.loading import load
from curvelearn.models.base import CurveModel
from curvelearn.runtime.atomic import replacing
from curvelearn.runtime.progress import progress_bar


def as_ranges(options: list[str]) -> dict[str, tuple[float, float]]:
    ranges = {}
    for option in options:
        name, _, ends = option.rpartition("=")
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            name = ""
        if not name:
            raise ValueError(f"--range must be NAME=LOW:HIGH, such as speed=0:30, not {option!r}.")
        ranges[name] = low, high
    return ranges


def _opened(model_file: str, files: list[str], reading: dict[str, Any]) -> tuple[CurveModel, Cases | None]:
    if not isinstance(model := load(model_file), CurveModel):
        raise ValueError(f"{model_file} is not a single model of curves. Give a file that fit wrote without --by.")
    return model, read_new(recipe_of(model).with_settings(**reading), files) if files else None


def say_sobol(
    model_file: str, files: list[str], reading: dict[str, Any], out: str | None, picture: str | None, **settings: Any
) -> None:
    """Show the indices of the whole curve, and write those at each time. The `settings` go to `explain.sobol`."""
    model, cases = _opened(model_file, files, reading)
    with progress_bar("Predicting"):
        singles = single_models(model).items()
        found = {name: explain.sobol(own, cases.X if cases else None, **settings) for name, own in singles}
    for name, indices in found.items():
        say(f"Each input's share of the variance of {name}:")
        ranked = indices.overall.sort_values("total", ascending=False).itertuples()
        say_table([["input", "first", "total"], *([own, f"{a:.3f}", f"{b:.3f}"] for own, a, b in ranked)], numbers=True)
    if out is not None:
        table = pd.concat([_by_time(indices).assign(response=name) for name, indices in found.items()])
        write_table([pa.table(table.drop(columns=["response"] * (len(found) == 1)).to_dict("list"))], out)
        say(f"Wrote the indices at each time to {out}.")
    if picture is not None:
        _draw(list(found.values()), picture)
        say(f"Wrote the plot to {picture}.")


def _by_time(indices: explain.SobolIndices) -> pd.DataFrame:
    table = indices.first.to_long().rename(columns={"id": "input", "value": "first"})
    return table.assign(total=indices.total.to_long()["value"])


def _draw(found: list[explain.SobolIndices], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.8 * len(found)), layout="constrained")
    for indices, ax in zip(found, np.ravel(figure.subplots(len(found), squeeze=False)), strict=True):
        plot.sobol(indices, ax=ax)
    with replacing(path) as draft:
        figure.savefig(draft, format=path.rpartition(".")[2].lower(), dpi=150)


def say_next_runs(model_file: str, files: list[str], reading: dict[str, Any], out: str | None, **settings: Any) -> None:
    """Show or write the runs. The `settings` go to `explain.next_runs`."""
    model, cases = _opened(model_file, files, reading)
    runs = explain.next_runs(model, candidates=cases.X if cases else None, **settings)
    runs.insert(0, "id", cases.ids[runs.index] if cases else [f"next{number + 1}" for number in runs.index])
    if out is None:
        cells = runs.map(lambda value: f"{value:.6g}" if isinstance(value, float) else str(value))
        say_table([list(runs), *cells.to_numpy().tolist()], numbers=True)
    else:
        write_table([pa.table(runs.to_dict("list"))], out)
        say(f"Wrote {len(runs):,} run{'s' * (len(runs) > 1)} to {out}, the most useful first.")
