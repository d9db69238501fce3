"""What the user sees: plain lines, plain errors and a progress bar."""

import functools
import os
import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, TextIO

import typer

INCOMPLETE = 3  # the exit status

_print_errors: list[OSError] = []


def say(text: str = "", file: TextIO | None = None) -> None:
    """Print text that may come from users' files, and so may hold terminal codes or letters the terminal lacks.

    A stream that fails takes no more text, and the command goes on to write its files.
    """
    file = file or sys.stdout
    text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], text)
    encoding = file.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=file, flush=True)
    except OSError as error:
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), file.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` leaves on purpose
            _print_errors.append(error)


def say_table(rows: Sequence[Sequence[str]], numbers: bool = False) -> None:
    """Aligned columns; with `numbers`, all but the first to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        aligns = [str.ljust] + [str.rjust if numbers else str.ljust] * (len(row) - 1)
        say("  " + "  ".join(fit(cell, width) for fit, cell, width in zip(aligns, row, widths, strict=True)).rstrip())


def fail_for_sites(problems: list[str], remedy: str) -> None:
    """If some sites were left out, say why, and exit with the status for work that is partly done."""
    if problems:
        for problem in problems:
            say(f"Error: {problem}", sys.stderr)
        say(remedy, sys.stderr)
        raise typer.Exit(INCOMPLETE)


def plainly(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's warnings once each, and its refusals without a traceback."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        shown = set()

        def show(message: Warning | str, *_: Any) -> None:
            if str(message) not in shown:
                shown.add(str(message))
                say(f"Warning: {message}", sys.stderr)

        try:
            with warnings.catch_warnings():
                warnings.showwarning = show  # type: ignore[assignment]
                command(**arguments)
            if not _print_errors:
                return
            problem = f"The text could not be printed: {_print_errors.pop().strerror}. Any files were written."
        except ValueError as error:
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        except MemoryError:
            problem = "There is not enough memory for this. Use fewer rows or points, or a larger machine."
        say(f"Error: {problem}", sys.stderr)
        raise typer.Exit(1)

    return run
