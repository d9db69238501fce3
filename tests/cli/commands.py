"""Run a command in this process, as a user would type it."""

from typer.testing import CliRunner

from curvelearn.cli.app import app


def run(command, status=0):
    result = CliRunner().invoke(app, command.split() if isinstance(command, str) else command, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output
