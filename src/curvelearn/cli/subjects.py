"""The work of `curvelearn test` and `curvelearn update`."""

from typing import Any

import pandas as pd
import pyarrow as pa

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import say
from curvelearn.cli.fit import named_groups
from curvelearn.data.checks import check_number, listing
from curvelearn.io.cases import Cases
from curvelearn.io.new_data import read_new
from curvelearn.io.output import write_table
from curvelearn.io.saved import recipe_of, responses_for, subjects_of
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.models.mixed.model import MixedModel
from curvelearn.preprocessing.splitters import GroupLabels
from curvelearn.runtime.progress import progress_bar


def as_contrasts(texts: list[str]) -> list[Any]:
    contrasts = [tuple(options.split([text])) for text in texts]
    for text, contrast in zip(texts, contrasts, strict=True):
        if len(contrast) != 3:
            raise ValueError(f"--between takes a category and two of its levels, as in arm,drug,placebo, not {text!r}.")
    return contrasts


def say_tests(
    cases: Cases, settings: dict[str, Any], contrasts: list[Any], alpha: float, out: str | None, report: str | None
) -> None:
    """Fit a linear model with the `settings`, and show its table."""
    check_number("--alpha", alpha, 0, 1, strict=True)
    blend = CurveRegressor(**{name: settings[name] for name in ("family", "exposure", "trials")})
    if len(families := {blend._family_of(y).name for y in cases.responses.values()}) > 1:
        raise ValueError(f"The responses look {listing(sorted(families))}. Test them one at a time, or give --family.")
    model = cl.LinearRegressor(**settings | {"family": families.pop()}, time_ordered=cases.time_ordered)
    with progress_bar("Testing"):
        summary = model.fit(cases.X, cases.y, groups=named_groups(cases)).summary(alpha, contrasts)
    say(f"\n{summary}")
    if out is not None:
        table = summary.to_frame().reset_index()
        table["stretches"] = [test.where if test else "" for own in summary.effects for test in own.tests.values()]
        write_table([pa.Table.from_pandas(table, preserve_index=False)], out)
        say(f"Wrote the table to {out}.")
    if report is not None:
        with progress_bar("Writing the report"):
            cl.write_report(model, cases.X, cases.y, report, groups=named_groups(cases))
        say(f"Wrote the report to {report}.")


def update_saved(model_file: str, files: list[str], reading: dict[str, Any], out: str) -> None:
    model = cl.load(model_file)
    if not isinstance(model, MixedModel) or not (effects := subjects_of(model)):
        raise ValueError(f"{model_file} is not one model with subjects. Fit it with --groups, and without --by.")
    cases = read_new(recipe_of(model).with_settings(**reading), files, response=True)
    if cases.groups is None:
        raise ValueError(f"The files have no column {cases.recipe.settings.groups!r} to say whose curves these are.")
    is_new = ~effects.knows(GroupLabels.of(cases.groups, len(cases)))
    model.update(cases.X, responses_for(model, cases), groups=cases.groups).save(out)
    counts = [len(pd.unique(own)) for own in (cases.groups, cases.groups[is_new])]
    say(f"Curves taken in: {len(cases):,}. Subjects: {counts[0]:,}, of which {counts[1]:,} new.")
    say(f"Saved the model to {out}.")
