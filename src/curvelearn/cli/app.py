"""The commands, gathered into one program."""

from typing import Annotated

import typer

from curvelearn import __version__
from curvelearn.cli.compare import compare
from curvelearn.cli.console import plainly
from curvelearn.cli.demo import demo
from curvelearn.cli.fit import fit
from curvelearn.cli.predict import predict
from curvelearn.cli.score import score

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, fit, predict, score, compare):
    app.command()(plainly(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"curvelearn {__version__}")
        raise typer.Exit


@app.callback()
def curvelearn(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Predict whole curves from curves, numbers and categories. Start with: curvelearn demo"""
