"""`curvelearn predict`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import progress_bar, say
from curvelearn.cli.sites import fail_if_left_out, with_a_model, without_refused_sites

if TYPE_CHECKING:
    from curvelearn.io.cases import Cases

Given = Annotated[bool, typer.Option("--given", help="Update each curve with the part of its response in the files.")]
GivenUntil = Annotated[
    str | None, typer.Option(metavar="TIME", help="As --given, but use the response only up to and including TIME.")
]


@options.reads_files(options.FORMAT)
def predict(
    model_file: options.ModelFile,
    files: options.Files,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where to write them: CSV, or .tsv, .xlsx or .parquet.")],
    band: options.Band = None,
    simultaneous: options.Simultaneous = False,
    given: Given = False,
    given_until: GivenUntil = None,
    at: Annotated[str | None, typer.Option(metavar="TIMES", help="Predict at these times, as in 0,6,12.")] = None,
    outliers: options.Outliers = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Predict a curve for each id or period in the files."""
    options.check_band(band, simultaneous)
    store_files = [*Path(model_file).glob("*.model"), *Path(model_file).glob("*.index")]
    options.check_outputs([out], [model_file, *store_files, *files])
    options.check_table_name(out)
    times = None if at is None else options.split([at])
    write = partial(write_predictions, out=out, level=band, simultaneous=simultaneous, at=times)
    needs_blend = band is not None or given or given_until is not None
    apply_saved(write, model_file, needs_blend, outliers, files, reading, given, given_until)


def apply_saved(
    work: Callable[[Any, "Cases"], None],
    model_file: str,
    needs_blend: bool,
    outliers: str | None,
    files: list[Any],
    reading: dict[str, Any],
    response: bool,
    until: Any = None,
) -> None:
    """`work(model, cases)` for a saved model and new files. A store does the sites that it can, and names the rest."""
    from curvelearn.forecasting.recursive import with_lags_filled
    from curvelearn.sites.store import StoreChanged

    options.check_outliers(outliers)

    def attempt() -> None:
        model = load_model(model_file, needs_blend, outliers)
        cases, left_out = with_a_model(model, _read_as_fitted(model, files, reading, response, until))
        left_out += without_refused_sites(model, cases, lambda rows: work(model, with_lags_filled(model, rows)))
        fail_if_left_out(left_out)

    while True:
        with suppress(StoreChanged):  # a fit ended meanwhile, and its models may need the files read another way
            return attempt()


def load_model(path: str, needs_blend: bool, outliers: str | None) -> Any:
    # Importing this first also spares loading from importing every kind of model in search of the recipe's classes.
    from curvelearn.io.saved import typical

    model = cl.load(path)
    if needs_blend and not hasattr(typical(model), "predict_band"):
        raise ValueError(
            f"{path} holds a {type(typical(model)).__name__}, which has no bands and takes no --given. Fit it with "
            "curvelearn fit, or in Python inside CurveRegressor(models=[...])."
        )
    if outliers and isinstance(model, cl.SiteStore):
        model.outliers = outliers
    elif outliers:
        model.set_params(outliers=outliers)
    return model


def read_for(
    model: Any, files: list[Any], reading: dict[str, Any], response: bool, until: Any = None
) -> tuple["Cases", list[str]]:
    """New files, read as the model's were; and for a store, a line on each site that had to be left out."""
    from curvelearn.forecasting.recursive import with_lags_filled

    cases, left_out = with_a_model(model, _read_as_fitted(model, files, reading, response, until))
    return with_lags_filled(model, cases), left_out


def _read_as_fitted(model: Any, files: list[Any], reading: dict[str, Any], response: bool, until: Any) -> "Cases":
    from curvelearn.io.new_data import read_new
    from curvelearn.io.saved import recipe_of

    return read_new(recipe_of(model).with_settings(**reading), files, response, until)


def write_predictions(
    model: Any,
    cases: "Cases",
    out: str | Path,
    level: float | None,
    simultaneous: bool = False,
    at: list[str] | None = None,
) -> None:
    from curvelearn.io.output import prediction_blocks, write_table
    from curvelearn.io.saved import predictions

    with progress_bar("Predicting"):
        n_rows = write_table(prediction_blocks(cases, **predictions(model, cases, level, simultaneous, at)), out)
    say(f"Wrote {len(cases):,} predicted curve{'s' * (len(cases) > 1)} ({n_rows:,} rows) to {out}.")
    if cases.recipe.histories:
        say("Each period is predicted from the responses of earlier periods, never from its own or later ones.")
