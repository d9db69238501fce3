"""What the commands do differently for a store of one model a site."""

import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

import curvelearn as cl
from curvelearn.cli.console import progress_bar, say, say_table
from curvelearn.cli.options import check_workers

if TYPE_CHECKING:
    from curvelearn.io.cases import Cases

INCOMPLETE = 3  # the exit status when some sites were left out and the rest were done
MAX_LISTED_SITES = 20


def check_store(out: str, report: str | None, jobs: int | None, scheduler: str | None) -> None:
    from curvelearn.sites.fitting import check_folder

    if report is not None:
        raise ValueError("--report describes one model, and --by fits many. Fit one site's rows alone for its report.")
    check_workers(jobs, scheduler)
    check_folder(Path(out))


def fit_sites(estimator: Any, cases: "Cases", out: str, jobs: int | None, scheduler: str | None) -> None:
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
    fresh = len(store.newly_fitted)
    say(
        f"\n{out} holds {len(store):,} site{'s' * (len(store) > 1)}: {fresh:,} fitted now, {len(store) - fresh:,} kept."
    )
    _fail_with(
        [f"Site {site!r} could not be fitted: {error}" for site, error in store.failures.items()],
        "Correct that and run the same command again. Only sites that failed or changed are fitted.",
    )


def _say_held_out(store: Any) -> None:
    from curvelearn.io.saved import single_models

    rows = [["site", "response", "held-out RMSE", "mean curve"]]
    for site in islice(store, MAX_LISTED_SITES):
        for name, model in single_models(store[site]).items():
            rows.append([site, name, f"{model.validation_.rmse:.4g}", f"{model.validation_.mean_curve_rmse:.4g}"])
    say()
    say_table(rows, numbers=True)
    if len(store) > MAX_LISTED_SITES:
        say(f"  and {len(store) - MAX_LISTED_SITES:,} more")


def with_a_model(model: Any, cases: "Cases") -> tuple["Cases", list[str]]:
    """The rows that the model can predict, and a line on each site whose rows it cannot."""
    import pandas as pd

    from curvelearn.data.checks import listing

    if not isinstance(model, cl.SiteStore):
        return cases, []
    sites = pd.Series(cases.X[model.by], dtype=object)
    served, failures, lines = sites.isin(list(model)).to_numpy(), model.failures, []
    for site, ids in pd.Series(cases.ids, dtype=object)[~served].groupby(sites, sort=False, dropna=False):
        cause = "failed to fit" if site in failures else "is not in the store"
        reason = f"{model.by!r} is empty" if pd.isna(site) else f"site {site!r} {cause}"
        lines.append(f"There is no model for {listing(ids)}: {reason}.")
    if not served.any():
        raise ValueError(f"The store has a model for none of these rows. {lines[0]} It has {listing(model)}.")
    return cases[served] if lines else cases, lines


def without_refused_sites(model: Any, cases: "Cases", work: Callable[["Cases"], None]) -> list[str]:
    """Do the work, leaving out any site whose model refuses it. Returns a line on each of those."""
    import pandas as pd

    from curvelearn.sites.store import SiteErrors

    lines: list[str] = []
    while True:
        try:
            work(cases)
            return lines
        except SiteErrors as errors:
            refused = pd.Series(cases.X[model.by], dtype=object).isin(list(errors.causes)).to_numpy()
            if refused.all():
                raise
            lines += [f"For the rows of site {site!r}: {cause}" for site, cause in errors.causes.items()]
            cases = cases[~refused]


def fail_if_left_out(lines: list[str]) -> None:
    _fail_with(
        lines, "Those rows were left out, and the rest were done. Fit their sites, or remove them from the files."
    )


def _fail_with(problems: list[str], remedy: str) -> None:
    if problems:
        for problem in problems:
            say(f"Error: {problem}", sys.stderr)
        say(remedy, sys.stderr)
        raise typer.Exit(INCOMPLETE)
