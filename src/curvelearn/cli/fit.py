"""`curvelearn fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import progress_bar, say, say_table
from curvelearn.cli.sites import check_store, fit_sites
from curvelearn.models.registry import MODELS

if TYPE_CHECKING:
    from curvelearn.io.cases import Cases


@options.reads_files(options.ROLES | options.FORMAT)
def fit(
    files: options.Files,
    response: options.Response,
    out: Annotated[str, typer.Option(metavar="PATH", help="Where to save the model: a file, or with --by a folder.")],
    model: Annotated[str, typer.Option(metavar="NAMES", help=f"One or more of: {', '.join(MODELS)}.")] = "auto",
    effort: Annotated[str, typer.Option(metavar="low|normal|high", help="Trade time for accuracy.")] = "normal",
    outliers: options.Outliers = None,
    seed: options.Seed = 0,
    report: Annotated[str | None, typer.Option(metavar="FILE", help="Also write a one-page HTML report.")] = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Fit one model for each site in this column.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a model to files and save it."""
    if by:
        check_store(out, report, jobs, scheduler)
    elif jobs is not None or scheduler is not None:
        raise ValueError("--jobs and --scheduler share out the sites of --by. Add --by COLUMN, or leave them out.")
    else:
        options.check_outputs([out, report], files)
    options.check_outliers(outliers)
    estimator = new_model(model, effort, seed).set_params(outliers=outliers or "auto")
    cases = read_cases(files, options.split(response), reading | {"by": by})
    if by:
        fit_sites(estimator, cases, out, jobs, scheduler)
    else:
        fit_cases(estimator, cases)
        save(estimator, cases, out, report)


def new_model(names: str, effort: str, seed: int) -> Any:
    """Always a CurveRegressor, so that every model has bands and updates."""
    from curvelearn.data.checks import check_choice

    check_choice("--effort", effort, ("low", "normal", "high"))
    members = model_names("--model", [names])
    if "auto" in members and len(members) > 1:
        raise ValueError("--model auto is a blend already. Give it alone, or list the models to blend.")
    return cl.CurveRegressor(models=None if members == ["auto"] else members, effort=effort, random_state=seed)


def model_names(option: str, values: list[str]) -> list[str]:
    from curvelearn.data.checks import check_choice

    names = list(dict.fromkeys(name.lower() for name in options.split(values)))
    for name in names or [""]:
        check_choice(option, name, MODELS)
    return names


def read_cases(files: list[Any], response: list[str], reading: dict[str, Any]) -> "Cases":
    """Read the files, and say what became of each column."""
    from curvelearn.data.checks import listing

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


def _looks_coded(column: Any) -> bool:
    """Whether numbers are just 1, 2, 3 or a few more, as a treatment's codes are. With two, it makes no difference."""
    import numpy as np

    if not isinstance(column, np.ndarray) or column.dtype == object:
        return False
    values = np.unique(column[~np.isnan(column)])
    return 3 <= len(values) <= min(12, len(column) / 2) and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def fit_cases(estimator: Any, cases: "Cases") -> None:
    from curvelearn.data.notices import holding_warnings

    with progress_bar("Fitting"), holding_warnings(cl.OutlierWarning):  # the summary lists them
        estimator.set_params(time_ordered=cases.time_ordered).fit(cases.X, cases.y, groups=cases.groups)
    estimator.recipe_ = cases.recipe
    say(f"\n{estimator.summary()}")


def save(estimator: Any, cases: "Cases", out: str | Path, report: str | Path | None) -> None:
    estimator.save(out)
    say(f"\nSaved the model to {out}.")
    if report is not None:
        with progress_bar("Writing the report"):
            cl.write_report(estimator, cases.X, cases.y, report, groups=cases.groups)
        say(f"Wrote the report to {report}.")
