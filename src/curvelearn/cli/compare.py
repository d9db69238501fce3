"""`curvelearn compare`."""

import math
from typing import Annotated, Any

import typer

import curvelearn as cl
from curvelearn.cli import options
from curvelearn.cli.console import progress_bar, say, say_table
from curvelearn.cli.fit import model_names, read_cases

_FORMATS = {"rmse": ".5g", "std": ".3g", "difference": "+.3g", "p_value": ".2g", "seconds": ".2f"}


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
    import pyarrow as pa

    from curvelearn.io.output import write_table

    options.check_workers(jobs, scheduler)
    options.check_outputs([out], files)
    options.check_table_name(out)
    options.check_outliers(outliers)
    names = model_names("--models", [models])
    cases = read_cases(files, options.split(response), reading)
    with progress_bar("Comparing"):
        result = cl.compare(
            cases.X,
            cases.y,
            models={name: cl.make_model(name, outliers=outliers or "auto") for name in names},
            groups=cases.groups,
            time_ordered=cases.time_ordered,
            folds=folds,
            repeats=repeats,
            baseline=baseline,
            n_jobs=jobs,
            scheduler=scheduler,
            random_state=seed,
        )
    say(f"\nHeld-out error (splits: {result.attrs['scheme']}), and its difference from {result.attrs['baseline']}:")
    rows = [[" / ".join(result.index.names), *_FORMATS]]
    for label, row in result.iterrows():
        if math.isnan(row["p_value"]):  # the baseline's own row
            row["difference"] = math.nan
        cells = ["" if math.isnan(row[column]) else format(row[column], form) for column, form in _FORMATS.items()]
        rows.append([" / ".join(label) if isinstance(label, tuple) else label, *cells])
    say_table(rows, numbers=True)
    if out is not None:
        write_table([pa.table(result.reset_index().to_dict("list"))], out)
        say(f"Wrote the table to {out}.")
