"""The work of `curvelearn fit` and `curvelearn compare`."""

from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import fail_for_sites, say, say_table
from curvelearn.data.checks import check_choice, listing
from curvelearn.data.inputs import Column
from curvelearn.data.notices import holding_warnings
from curvelearn.explain.linear_twin import linear_twin
from curvelearn.io.cases import Cases
from curvelearn.io.formats import Files
from curvelearn.io.output import write_table
from curvelearn.io.saved import single_models
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.models.registry import MODELS
from curvelearn.runtime.progress import progress_bar
from curvelearn.sites.store import SiteStore

MAX_LISTED_SITES = 20
_FORMATS = {"rmse": ".5g", "std": ".3g", "difference": "+.3g", "p_value": ".2g", "seconds": ".2f"}


def new_model(names: str, effort: str, seed: int) -> CurveRegressor:
    """Always a CurveRegressor, so that every model has bands and updates."""
    check_choice("--effort", effort, ("low", "normal", "high"))
    members = model_names("--model", names)
    if "auto" in members and len(members) > 1:
        raise ValueError("--model auto is a blend already. Give it alone, or list the models to blend.")
    return CurveRegressor(models=None if members == ["auto"] else members, effort=effort, random_state=seed)


def model_names(option: str, text: str) -> list[str]:
    names = list(dict.fromkeys(name.lower() for name in options.split([text])))
    for name in names or [""]:
        check_choice(option, name, MODELS)
    return names


def read_cases(files: Files, response: list[str], reading: dict[str, Any]) -> Cases:
    """Read the files, and say what became of each column."""
    cases = cl.read_files(files, response, **reading)
    if period := cases.recipe.settings.period:
        say(f"Read {len(cases):,} curves of one {period} each, from {cases.ids[0]} to {cases.ids[-1]}.")
    else:
        say(f"Read {len(cases):,} rows{', in time order' * cases.time_ordered}.")
    say_table(list(cases.roles.items()))
    if codes := [name for name, column in cases.X.items() if name in cases.recipe.inputs and _looks_coded(column)]:
        say(f"If the numbers in {listing(codes)} are labels, not amounts, say so with --categorical.")
    say("Every input must be known when predicting. Leave out any that is not, with --ignore.")
    return cases


def _looks_coded(column: Column) -> bool:
    """Whether numbers are just 1, 2, 3 or a few more, as a treatment's codes are. Two codes fit alike either way."""
    if not isinstance(column, np.ndarray) or column.dtype == object:
        return False
    values = np.unique(column[~np.isnan(column)])
    return 3 <= len(values) <= min(12, len(column) / 2) and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def named_groups(cases: Cases) -> Any:
    """The groups under the name of their column, which the tables then use."""
    name = cases.recipe.settings.groups
    return {name: cases.groups} if name and cases.groups is not None else cases.groups


def family_settings(family: str | None, exposure: str | None, trials: str | None) -> dict[str, Any]:
    """The options, as the settings of a model."""
    check_choice("--family", family or "auto", CurveRegressor.families)
    return {
        "family": family or "auto",
        "exposure": exposure,
        "trials": int(trials) if trials and trials.isdecimal() else trials,
    }


def shape_settings(monotone: str, align: str, noise_free: str) -> dict[str, Any]:
    """The options, as the settings of a model."""
    answers = {"auto": "auto", "yes": True, "no": False}
    check_choice("--monotone", monotone, ("auto", "increasing", "decreasing", "none"))
    check_choice("--align", align, answers)
    check_choice("--noise-free", noise_free, answers)
    return {
        "monotone": None if monotone == "none" else monotone,
        "align": answers[align],
        "noise_free": answers[noise_free],
    }


def fit_cases(estimator: CurveRegressor, cases: Cases) -> None:
    with progress_bar("Fitting"), holding_warnings(cl.OutlierWarning):  # the summary lists them
        estimator.set_params(time_ordered=cases.time_ordered).fit(cases.X, cases.y, groups=named_groups(cases))
    estimator.recipe_ = cases.recipe
    say(f"\n{estimator.summary()}")
    for name, single in single_models(estimator).items():
        if linear := linear_twin(single, cases.X, cases.responses[name], named_groups(cases)):
            say(f"\n{linear.summary()}")


def save(estimator: CurveRegressor, cases: Cases, out: str | Path, report: str | Path | None) -> None:
    estimator.save(out)
    say(f"\nSaved the model to {out}.")
    if report is not None:
        with progress_bar("Writing the report"):
            cl.write_report(estimator, cases.X, cases.y, report, groups=named_groups(cases))
        say(f"Wrote the report to {report}.")


def fit_sites(estimator: CurveRegressor, cases: Cases, out: str, jobs: int | None, scheduler: str | None) -> None:
    with progress_bar("Fitting sites"):
        store = cl.fit_by(
            estimator.set_params(time_ordered=cases.time_ordered),
            cases.X,
            cases.y,
            by=cases.recipe.settings.by,
            store=out,
            groups=cases.groups,
            n_jobs=jobs,
            scheduler=scheduler,
            recipe=cases.recipe,
        )
    _say_held_out(store)
    n_sites, n_fitted = len(store), len(store.newly_fitted)
    say(f"\n{out} holds {n_sites:,} site{'s' * (n_sites > 1)}: {n_fitted:,} fitted now, {n_sites - n_fitted:,} kept.")
    fail_for_sites(
        [f"Site {site!r} could not be fitted: {error}" for site, error in store.failures.items()],
        "Correct that and run the same command again. Only sites that failed or changed are fitted.",
    )


def _say_held_out(store: SiteStore) -> None:
    rows = [["site", "response", "held-out RMSE", "mean curve"]]
    for site in islice(store, MAX_LISTED_SITES):
        for name, model in single_models(store[site]).items():
            rows.append([site, name, f"{model.validation_.rmse:.4g}", f"{model.validation_.mean_curve_rmse:.4g}"])
    say()
    say_table(rows, numbers=True)
    if len(store) > MAX_LISTED_SITES:
        say(f"  and {len(store) - MAX_LISTED_SITES:,} more")


def compare_models(names: list[str], outliers: str, cases: Cases, out: str | None, **settings: Any) -> None:
    """Show how the models compare. The `settings` go to `compare`."""
    models = {name: cl.make_model(name, outliers=outliers) for name in names}
    with progress_bar("Comparing"):
        result = cl.compare(
            cases.X, cases.y, models=models, groups=cases.groups, time_ordered=cases.time_ordered, **settings
        )
    say(f"\nHeld-out error (splits: {result.attrs['scheme']}), and its difference from {result.attrs['baseline']}:")
    rows = [[" / ".join(result.index.names), *_FORMATS]]
    for label, row in result.iterrows():
        if np.isnan(row["p_value"]):  # the baseline's own row
            row["difference"] = np.nan
        cells = ["" if np.isnan(row[column]) else format(row[column], form) for column, form in _FORMATS.items()]
        rows.append([" / ".join(label) if isinstance(label, tuple) else label, *cells])
    say_table(rows, numbers=True)
    if out is not None:
        write_table([pa.table(result.reset_index().to_dict("list"))], out)
        say(f"Wrote the table to {out}.")
