"""Options that several commands share, and the checks of their values that need no data."""

import csv
import functools
import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer
import typer.core

from curvelearn.runtime.atomic import check_writable


def _option(kind: object, metavar: str, text: str) -> Any:
    return Annotated[kind, typer.Option(metavar=metavar, help=text, show_default=False)]


Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="Text, Excel, Parquet, NumPy or MATLAB files. NAME=FILE names a wide one."),
]
ModelFile = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model, or the folder that fit --by wrote.")]
Response = Annotated[list[str], typer.Option(metavar="NAMES", help="The curve or number to predict, or several.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
Band = Annotated[float | None, typer.Option(metavar="LEVEL", help="Add a band with this coverage, such as 0.9.")]
Simultaneous = Annotated[bool, typer.Option("--simultaneous", help="The band holds whole curves, not single points.")]
Given = Annotated[bool, typer.Option("--given", help="Update with what the files have of any response.")]
GivenUntil = Annotated[
    str | None, typer.Option(metavar="TIME", help="As --given, but use the response only up to and including TIME.")
]
Outliers = Annotated[
    str | None,
    typer.Option(metavar="auto|keep", help="Treat bad readings as gaps, which is the default, or keep them."),
]
Family = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="gaussian, binomial, poisson, negative_binomial or gamma. [default: auto]"),
]
Exposure = Annotated[str | None, typer.Option(metavar="NAME", help="The input that counts are proportional to.")]
Trials = Annotated[str | None, typer.Option(metavar="N|NAME", help="The trials behind each count of successes.")]
Monotone = Annotated[
    str, typer.Option(metavar="auto|increasing|decreasing|none", help="Keep predictions and bands monotone.")
]
Align = Annotated[str, typer.Option(metavar="auto|yes|no", help="Model the timing of peaks apart from their shape.")]
NoiseFree = Annotated[str, typer.Option(metavar="auto|yes|no", help="The response is a simulator's, with no noise.")]
Ranges = Annotated[
    list[str] | None,
    typer.Option("--range", metavar="NAME=LOW:HIGH", help="A number's range, if not that of training."),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Fits to run at once here, or -1 for one a core.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the fits on this Dask cluster.")]

_Names, _Name = list[str] | None, str | None

# The format of the files, which may differ from one command to the next.
FORMAT = {
    "id": _option(
        _Names, "NAMES", "The columns of the ids; by default 'id', or else the first. In a log, of its series."
    ),
    "time": _option(_Names, "NAMES", "The time column of a long file, or the columns of a log's stamps."),
    "variable": _option(_Name, "NAME", "The column that says which variable each row holds."),
    "transpose": Annotated[bool, typer.Option("--transpose", help="Each column is a curve, and each row a time.")],
    "no_header": Annotated[bool, typer.Option("--no-header", help="A first row of numbers is a curve, not a grid.")],
    "unmatched": _option(_Name, "refuse|drop|keep", "What to do with ids that some file lacks. [default: refuse]"),
    "timezone": _option(_Name, "ZONE", "The local clock of a log, such as Europe/Berlin."),
    "date_order": _option(_Name, "dmy|mdy", "How to read a date such as 01/02/2024."),
    "decimal": _option(_Name, ".|,", "The decimal mark, where 1,234 leaves it in doubt."),
    "encoding": _option(_Name, "NAME", "The encoding of text files, such as cp1250."),
    "sheet": _option(_Names, "NAMES", "The sheets of a workbook to read; by default all."),
}
# What the columns are for, which a saved model remembers.
ROLES = {
    "period": _option(_Name, "day|week|year", "Cut a time-stamped log into curves. Implies --time-ordered."),
    "lag": _option(_Names, "N,...", "Add the response of N periods earlier as an input, as in 1,7."),
    "inputs": _option(_Names, "NAMES", "Use only these inputs."),
    "ignore": _option(_Names, "NAMES", "Leave these out, such as anything not known when predicting."),
    "categorical": _option(_Names, "NAMES", "Columns of numbers that are labels."),
    "numeric": _option(_Names, "NAMES", "Columns that are amounts, though they look like ids or categories."),
    "groups": _option(_Name, "NAME", "The column of subjects, whose rows stay together in validation."),
    "as_curve": _option(_Names, "PREFIXES", "Headers such as cca_1, cca_2, ... are one curve."),
    "as_scalars": _option(_Names, "PREFIXES", "Headers such as x1, x2, ... are separate scalars."),
    "time_ordered": Annotated[bool, typer.Option("--time-ordered", help="Rows are in time order: validate forward.")],
}


PICTURE_ENDINGS = (".png", ".svg", ".pdf")
DEFAULT_PICTURE = "inspect.png"
Plot = _option(_Name, "[FILE]", f"Draw the data in a PNG, SVG or PDF file; by default {DEFAULT_PICTURE}.")
# So that a command for `fit` can be inspected by changing its first word.
ForFitting = Annotated[
    list[str] | None,
    typer.Option("--out", "--model", "--effort", "--seed", "--report", "--jobs", "--scheduler", hidden=True),
]


class Command(typer.core.TyperCommand):
    """Lets --plot stand without its file, which Typer cannot declare."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        bare = {k for k, own in enumerate(args) if own == "--plot" and [*args, "--"][k + 1].startswith("--")}
        return super().parse_args(
            ctx, [f"--plot={DEFAULT_PICTURE}" if k in bare else own for k, own in enumerate(args)]
        )


def reads_files(shared: dict[str, Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the `shared` options. It receives those that were used as one dict, `reading`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            used = {name: value for name in shared if (value := arguments.pop(name))}
            reading = {name: split(value) if isinstance(value, list) else value for name, value in used.items()}
            if "lag" in reading:
                reading["lag"] = [int(lag) if lag.isdecimal() else lag for lag in reading["lag"]]
            command(**arguments, reading=reading)

        parameters = [own for own in inspect.signature(command).parameters.values() if own.name != "reading"]
        for name, kind in shared.items():
            default = False if get_args(kind)[0] is bool else None
            parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind))
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def split(values: Iterable[str]) -> list[str]:
    """The names in a repeated or comma-separated option. A name that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader(values, skipinitialspace=True) for name in row if name.strip()]


def check_outliers(outliers: str | None) -> None:
    if outliers not in (None, "auto", "keep"):
        raise ValueError(f"--outliers must be 'auto' or 'keep', not {outliers!r}.")


def check_band(level: float | None, simultaneous: bool) -> None:
    if level is not None and not 0 < level < 1:
        raise ValueError(f"--band must be above 0 and below 1, such as 0.9 for 90%, not {level:g}.")
    if simultaneous and level is None:
        raise ValueError("--simultaneous describes a band. Add its level, as in --band 0.9.")


def check_workers(jobs: int | None, scheduler: str | None) -> None:
    if jobs is not None and scheduler is not None:
        raise ValueError("Give --jobs for this machine or --scheduler for a Dask cluster, not both.")
    if jobs == 0:
        raise ValueError("--jobs cannot be 0. Give the number of processes, or -1 for one a core.")


def check_store(out: str, report: str | None, jobs: int | None, scheduler: str | None) -> None:
    from curvelearn.sites.fitting import check_folder

    if report is not None:
        raise ValueError("--report describes one model, and --by fits many. Fit one site's rows alone for its report.")
    check_workers(jobs, scheduler)
    check_folder(Path(out))


def check_table_name(name: str | None) -> None:
    """Refuse, before any work, a name that asks for a format that is not written."""
    from curvelearn.io.output import table_format

    if name is not None:
        table_format(name)


def check_picture_name(name: str | None) -> None:
    if name is not None and not name.lower().endswith(PICTURE_ENDINGS):
        raise ValueError(f"--plot names the picture to write, so {name} must end in .png, .svg or .pdf.")


def check_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, a path that cannot be written or that would replace a file in use."""
    from curvelearn.io.formats import named_path

    taken = {named_path(file)[1]: "is one of the input files" for file in inputs}
    for name in (output for output in outputs if output is not None):
        path = check_writable(name)
        if str(name).endswith(("/", os.sep)) or (path.exists() and not path.is_file()):
            raise ValueError(f"Cannot write {name}: it is not the name of an ordinary file.")
        if not os.access(path.resolve().parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError(f"Cannot write {name}: you lack permission. Choose another place.")
        for other, problem in taken.items():
            if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
                raise ValueError(f"Cannot write {name}: it {problem}. Choose another name.")
        taken[path] = "is named for two outputs"
