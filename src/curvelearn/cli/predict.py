"""The work of `curvelearn predict` and `curvelearn score`, which apply a saved model to new files."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from curvelearn.cli.console import fail_for_sites, say, say_table
from curvelearn.data.checks import listing
from curvelearn.evaluation.new_files import scores
from curvelearn.forecasting.recursive import with_lags_filled
from curvelearn.io.cases import Cases
from curvelearn.io.new_data import read_new
from curvelearn.io.output import prediction_blocks, write_table
from curvelearn.io.saved import Saved, predictions, recipe_of, subjects_of, typical
from curvelearn.loading import load
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.splitters import GroupLabels
from curvelearn.runtime.progress import progress_bar
from curvelearn.sites.store import SiteErrors, SiteStore, StoreChanged

Work = Callable[[Saved, Cases], None]


def apply_saved(
    work: Work,
    model_file: str,
    needs_blend: bool,
    outliers: str | None,
    files: list[str],
    reading: dict[str, Any],
    response: bool,
    until: str | None = None,
) -> None:
    """Call `work(model, cases)` for a saved model and new files."""
    while True:
        with suppress(StoreChanged):  # a fit ended meanwhile, and its models may need the files read another way
            model = load_model(model_file, needs_blend, outliers)
            cases = read_new(recipe_of(model).with_settings(**reading), files, response, until)
            if isinstance(model, SiteStore):
                return _apply_store(work, model, cases)
            _say_subjects(model, cases)
            return work(model, with_lags_filled(model, cases))


def _say_subjects(model: CurveModel, cases: Cases) -> None:
    if not (effects := subjects_of(model)):
        return
    name = cases.recipe.settings.groups
    if cases.groups is None:
        say(f"The files have no column {name!r}, so every row is taken to be of a new subject.")
    else:
        known = effects.knows(GroupLabels.of(cases.groups, len(cases))).sum()
        say(f"The model knows the {name!r} of {known:,} of the {len(cases):,} rows.")


def load_model(path: str, needs_blend: bool, outliers: str | None) -> Saved:
    model = load(path)
    if needs_blend and not hasattr(typical(model), "predict_band"):
        raise ValueError(
            f"{path} holds a {type(typical(model)).__name__}, which has no bands and takes no --given. Fit it with "
            "curvelearn fit, or in Python inside CurveRegressor(models=[...])."
        )
    if outliers and isinstance(model, SiteStore):
        model.outliers = outliers
    elif outliers:
        model.set_params(outliers=outliers)
    return model


def _apply_store(work: Work, store: SiteStore, cases: Cases) -> None:
    """Do the work for each site that has a model which takes its rows. Then name the rest, and fail."""
    sites, failures, left_out = pd.Series(cases.X[str(store.by)], dtype=object), store.failures, []
    served = sites.isin(list(store)).to_numpy()
    for site, ids in pd.Series(cases.ids, dtype=object)[~served].groupby(sites, sort=False, dropna=False):
        cause = "failed to fit" if site in failures else "is not in the store"
        reason = f"site {site!r} {cause}" if isinstance(site, str) else f"{store.by!r} is empty"
        left_out.append(f"There is no model for {listing(ids)}: {reason}.")
    if not served.any():
        raise ValueError(f"The store has a model for none of these rows. {left_out[0]} It has {listing(store)}.")
    while True:
        try:
            work(store, with_lags_filled(store, cases[served] if left_out else cases))
            break
        except SiteErrors as errors:
            served = served & ~sites.isin(list(errors.causes)).to_numpy()
            if not served.any():
                raise
            left_out += [f"For the rows of site {site!r}: {cause}" for site, cause in errors.causes.items()]
    remedy = "Those rows were left out, and the rest were done. Fit their sites, or remove them from the files."
    fail_for_sites(left_out, remedy)


def write_predictions(
    model: Saved,
    cases: Cases,
    out: str | Path,
    level: float | None,
    simultaneous: bool = False,
    at: list[str] | None = None,
) -> None:
    with progress_bar("Predicting"):
        n_rows = write_table(prediction_blocks(cases, **predictions(model, cases, level, simultaneous, at)), out)
    noun = "number" if all(role.kind == "number" for role in cases.recipe.responses.values()) else "curve"
    say(f"Wrote {len(cases):,} predicted {noun}{'s' * (len(cases) > 1)} ({n_rows:,} rows) to {out}.")
    if cases.recipe.histories:
        say("Each period is predicted from the responses of earlier periods, never from its own or later ones.")


def say_scores(model: Saved, cases: Cases, level: float | None, simultaneous: bool = False) -> None:
    for name, result in scores(model, cases, level, simultaneous).items():
        left_out = f", and {result.n_bad:,} left out as bad readings" * bool(result.n_bad)
        say(f"{name}: {result.n_curves:,} curves, {result.n_points:,} observed points{left_out}")
        rows = [
            ("RMSE", f"{result.rmse:.5g}"),
            ("RMSE of the mean curve", f"{result.mean_curve_rmse:.5g}"),
            ("Mean absolute error", f"{result.mean_absolute_error:.5g}"),
            ("R2", f"{result.r_squared:.3f}"),
        ]
        if level is not None:
            held = "Curves" if simultaneous else "Points"
            rows.append((f"{held} in the {100 * level:g}% band", f"{result.coverage:.1%}"))
        say_table(rows, numbers=True)
