"""The commands and their options. Each imports the module that does its work only when it runs."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from curvelearn import __version__
from curvelearn.cli import log_options as logs
from curvelearn.cli import options
from curvelearn.cli.console import plainly
from curvelearn.models.registry import MODELS

Out = Annotated[str, typer.Option(metavar="FILE", help="Where to write them: CSV, or .tsv, .xlsx or .parquet.")]
Report = Annotated[str | None, typer.Option(metavar="FILE", help="Also write a one-page HTML report.")]
LOG = options.FORMAT | {name: options.ROLES[name] for name in ("inputs", "ignore", "categorical", "numeric")}


def demo(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the outputs.")] = Path("curvelearn-demo"),
    seed: options.Seed = 0,
) -> None:
    """Forecast real bike rentals, and score the forecasts."""
    from curvelearn.cli.demo import run_demo

    run_demo(out, seed)


@options.reads_files(LOG)
def forecast(
    files: options.Files,
    response: logs.Response,
    out: Out,
    period: logs.Period = "day",
    horizon: logs.Horizon = 1,
    site: logs.Site = None,
    past: logs.Past = None,
    holidays: logs.Holidays = None,
    quantiles: logs.Quantiles = None,
    peaks: logs.Peaks = None,
    save: logs.Save = None,
    model: logs.Members = "auto",
    outliers: options.Outliers = None,
    seed: options.Seed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Forecast a time-stamped log from its last reading on."""
    options.check_outputs([out, peaks, save], [*files, *filter(None, [holidays])])
    for table in (out, peaks):
        options.check_table_name(table)
    options.check_outliers(outliers)
    from curvelearn.cli.forecast import new_forecaster, quantile_levels, run_forecast

    forecaster = new_forecaster(reading, response, period, site, past, holidays, horizon, model, seed, outliers)
    run_forecast(forecaster, files, reading, quantile_levels(quantiles), out, save, peaks)


@options.reads_files(LOG)
def backtest(
    files: options.Files,
    response: logs.Response,
    start: logs.Start = None,
    end: logs.End = None,
    issued_at: logs.IssuedAt = "00:00",
    refit_every: logs.RefitEvery = None,
    report: Report = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write every forecast to a file.")] = None,
    period: logs.Period = "day",
    horizon: logs.Horizon = 1,
    site: logs.Site = None,
    past: logs.Past = None,
    holidays: logs.Holidays = None,
    quantiles: logs.Quantiles = None,
    model: logs.Members = "auto",
    outliers: options.Outliers = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Score the forecasts that a log would have had, beside a naive one."""
    options.check_outputs([out, report], [*files, *filter(None, [holidays])])
    options.check_table_name(out)
    options.check_workers(jobs, scheduler)
    options.check_outliers(outliers)
    from curvelearn.cli.forecast import new_forecaster, quantile_levels, run_backtest

    forecaster = new_forecaster(reading, response, period, site, past, holidays, horizon, model, seed, outliers)
    schedule = {"start": start, "end": end, "issued_at": issued_at, "refit_every": refit_every}
    settings = schedule | {"quantiles": quantile_levels(quantiles), "n_jobs": jobs, "scheduler": scheduler}
    run_backtest(forecaster, files, out, report, **settings | reading)


@options.reads_files(options.ROLES | options.FORMAT)
def fit(
    files: options.Files,
    response: options.Response,
    out: Annotated[str, typer.Option(metavar="PATH", help="Where to save the model: a file, or with --by a folder.")],
    model: Annotated[str, typer.Option(metavar="NAMES", help=f"One or more of: {', '.join(MODELS)}.")] = "auto",
    effort: Annotated[str, typer.Option(metavar="low|normal|high", help="Trade time for accuracy.")] = "normal",
    family: options.Family = None,
    exposure: options.Exposure = None,
    trials: options.Trials = None,
    monotone: options.Monotone = "auto",
    align: options.Align = "auto",
    noise_free: options.NoiseFree = "auto",
    outliers: options.Outliers = None,
    seed: options.Seed = 0,
    report: Report = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Fit one model for each site in this column.")] = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Fit a model to files and save it."""
    if by:
        options.check_store(out, report, jobs, scheduler)
    elif jobs is not None or scheduler is not None:
        raise ValueError("--jobs and --scheduler share out the sites of --by. Add --by COLUMN, or leave them out.")
    else:
        options.check_outputs([out, report], files)
    options.check_outliers(outliers)
    from curvelearn.cli.fit import family_settings, fit_cases, fit_sites, new_model, read_cases, save, shape_settings

    estimator = new_model(model, effort, seed).set_params(
        outliers=outliers or "auto",
        **family_settings(family, exposure, trials),
        **shape_settings(monotone, align, noise_free),
    )
    cases = read_cases(files, options.split(response), reading | {"by": by})
    if by:
        fit_sites(estimator, cases, out, jobs, scheduler)
    else:
        fit_cases(estimator, cases)
        save(estimator, cases, out, report)


@options.reads_files(options.ROLES | options.FORMAT)
def inspect(
    files: options.Files,
    response: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="The curve to predict, if known.")] = None,
    plot: options.Plot = None,
    outliers: options.Outliers = None,
    by: Annotated[str | None, typer.Option(metavar="NAME", help="The column of sites, as for fit.")] = None,
    for_fitting: options.ForFitting = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Show what fit would read from files, with no fit."""
    options.check_picture_name(plot)
    options.check_outputs([plot], files)
    options.check_outliers(outliers)
    from curvelearn.cli.inspect import inspect_files

    inspect_files(files, reading | {"response": options.split(response or ()), "by": by}, outliers != "keep", plot)


@options.reads_files(options.FORMAT)
def predict(
    model_file: options.ModelFile,
    files: options.Files,
    out: Out,
    band: options.Band = None,
    quantiles: logs.Quantiles = None,
    simultaneous: options.Simultaneous = False,
    given: options.Given = False,
    given_until: options.GivenUntil = None,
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
    options.check_outliers(outliers)
    if _is_forecaster(model_file):
        from curvelearn.cli.forecast import load_forecaster, predict_saved

        unused = {"--simultaneous": simultaneous, "--given": given, "--given-until": given_until, "--at": at}
        return predict_saved(load_forecaster(model_file, outliers, unused), files, reading, out, band, quantiles)
    if quantiles is not None:
        raise ValueError("--quantiles applies to a forecaster. For this model, ask for a band, as in --band 0.9.")
    from curvelearn.cli.predict import apply_saved, write_predictions

    times = None if at is None else options.split([at])
    write = partial(write_predictions, out=out, level=band, simultaneous=simultaneous, at=times)
    needs_blend = band is not None or given or given_until is not None
    apply_saved(write, model_file, needs_blend, outliers, files, reading, given, given_until)


@options.reads_files(options.FORMAT)
def score(
    model_file: options.ModelFile,
    files: options.Files,
    band: options.Band = None,
    simultaneous: options.Simultaneous = False,
    outliers: options.Outliers = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model against new actuals."""
    options.check_band(band, simultaneous)
    options.check_outliers(outliers)
    if _is_forecaster(model_file):
        from curvelearn.cli.forecast import load_forecaster, score_saved

        return score_saved(
            load_forecaster(model_file, outliers, {"--simultaneous": simultaneous}), files, reading, band
        )
    from curvelearn.cli.predict import apply_saved, say_scores

    work = partial(say_scores, level=band, simultaneous=simultaneous)
    apply_saved(work, model_file, band is not None, outliers, files, reading, response=True)


@options.reads_files(options.ROLES | options.FORMAT)
def compare(
    files: options.Files,
    response: options.Response,
    models: Annotated[str, typer.Option(metavar="NAMES", help="The models, as for fit --model.")] = "auto,linear",
    baseline: Annotated[str | None, typer.Option(metavar="NAME", help="The model to test the others against.")] = None,
    folds: Annotated[int, typer.Option(min=2, metavar="N", help="Folds of the cross-validation.")] = 5,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Times to reshuffle the folds.")] = 1,
    outliers: options.Outliers = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    seed: options.Seed = 0,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the table to a file.")] = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Cross-validate several models on the same splits."""
    options.check_workers(jobs, scheduler)
    options.check_outputs([out], files)
    options.check_table_name(out)
    options.check_outliers(outliers)
    from curvelearn.cli.fit import compare_models, model_names, read_cases

    names = model_names("--models", models)
    cases = read_cases(files, options.split(response), reading)
    design = {"folds": folds, "repeats": repeats, "baseline": baseline, "random_state": seed}
    compare_models(names, outliers or "auto", cases, out, **design, n_jobs=jobs, scheduler=scheduler)


def _is_forecaster(model_file: str) -> bool:
    from curvelearn.io.model_files import holds

    return holds(model_file, "Forecaster")


@options.reads_files(options.ROLES | options.FORMAT)
def test(
    files: options.Files,
    response: options.Response,
    family: options.Family = None,
    exposure: options.Exposure = None,
    trials: options.Trials = None,
    interactions: Annotated[list[str] | None, typer.Option(metavar="A:B,...", help="Add these products.")] = None,
    random_slopes: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Inputs whose effect differs from subject to subject.")
    ] = None,
    between: Annotated[
        list[str] | None, typer.Option(metavar="NAME,A,B", help="Also test level A of a category against level B.")
    ] = None,
    alpha: Annotated[float, typer.Option(metavar="P", help="The chance of any false stretch, for each term.")] = 0.05,
    outliers: options.Outliers = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the table to a file.")] = None,
    report: Report = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Test each input's effect, and find where it holds."""
    options.check_outputs([out, report], files)
    options.check_table_name(out)
    options.check_outliers(outliers)
    from curvelearn.cli.fit import family_settings, read_cases
    from curvelearn.cli.subjects import as_contrasts, say_tests

    settings = family_settings(family, exposure, trials) | {"outliers": outliers or "auto"}
    settings |= {"interactions": options.split(interactions or []), "random_slopes": options.split(random_slopes or [])}
    contrasts = as_contrasts(between or [])
    say_tests(read_cases(files, options.split(response), reading), settings, contrasts, alpha, out, report)


@options.reads_files(options.FORMAT)
def update(
    model_file: options.ModelFile,
    files: options.Files,
    out: Annotated[str, typer.Option(metavar="FILE", help="Where to save the updated model.")],
    *,
    reading: dict[str, Any],
) -> None:
    """Take in more curves of some subjects, or a log's new rows, with no refit."""
    options.check_outputs([out], files)
    if _is_forecaster(model_file):
        from curvelearn.cli.forecast import update_forecaster

        return update_forecaster(model_file, files, reading, out)
    from curvelearn.cli.subjects import update_saved

    update_saved(model_file, files, reading, out)


@options.reads_files(options.FORMAT)
def sobol(
    model_file: options.ModelFile,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="[FILE]...", help="Inputs take their values in these files.")
    ] = None,
    ranges: options.Ranges = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write the indices at each time.")] = None,
    plot: Annotated[str | None, typer.Option(metavar="FILE", help="Draw them: .png, .svg or .pdf.")] = None,
    seed: options.Seed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Share the variance of the response among the inputs."""
    options.check_picture_name(plot)
    options.check_outputs([out, plot], [model_file, *(files or [])])
    options.check_table_name(out)
    from curvelearn.cli.simulators import as_ranges, say_sobol

    say_sobol(model_file, files or [], reading, out, plot, ranges=as_ranges(ranges or []), random_state=seed)


@options.reads_files(options.FORMAT)
def suggest(
    model_file: options.ModelFile,
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE]...", help="Choose among these rows.")] = None,
    runs: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to suggest.")] = 10,
    ranges: options.Ranges = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write them to a file.")] = None,
    seed: options.Seed = 0,
    *,
    reading: dict[str, Any],
) -> None:
    """Suggest where to run a simulator next."""
    options.check_outputs([out], [model_file, *(files or [])])
    options.check_table_name(out)
    from curvelearn.cli.simulators import as_ranges, say_next_runs

    say_next_runs(model_file, files or [], reading, out, count=runs, ranges=as_ranges(ranges or []), random_state=seed)


app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, forecast, backtest, inspect, fit, predict, score, compare, test, update, sobol, suggest):
    app.command(cls=options.Command)(plainly(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"curvelearn {__version__}")
        raise typer.Exit


@app.callback()
def curvelearn(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Predict whole curves from curves, numbers and categories. Start with: curvelearn demo"""
