"""The first rows of each file as they were understood, for refusals and for `curvelearn inspect`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice

from curvelearn.io.table import FileTable

MAX_ROWS, MAX_COLUMNS, MAX_WIDTH = 4, 8, 24
Rows = Callable[[], Iterable[tuple[object, Sequence[object]]]]  # gives the label and the cells of each row

_noted: ContextVar[dict[str, Rows] | None] = ContextVar("noted", default=None)


@contextmanager
def showing_first_rows() -> Iterator[dict[str, Rows]]:
    """Collect the files that are opened inside the block, and add to a refusal the first rows of those it names."""
    if (noted := _noted.get()) is not None:
        yield noted
        return
    token = _noted.set(noted := {})
    try:
        yield noted
    except ValueError as error:
        named = [source for source in noted if source in str(error)] or list(noted)
        error.args = ("\n".join([str(error), *(f"{own} was read as:\n{preview(noted[own])}" for own in named[:2])]),)
        raise
    finally:
        _noted.reset(token)


def note(source: str, rows: Rows) -> None:
    if (noted := _noted.get()) is not None:
        noted[source] = rows


def note_table(table: FileTable) -> None:
    def rows() -> Iterator[tuple[object, Sequence[object]]]:
        yield "no header" if table.headless else "header", table.headers
        columns = table.load(table.others()[: MAX_COLUMNS + 1])
        yield from ((table.rows[i], [column[i].as_py() for column in columns]) for i in range(len(table)))

    note(table.source, rows)


def preview(rows: Rows) -> str:
    """A few rows and columns, with a bar between cells."""
    lines = []
    try:
        for label, row in islice(rows(), MAX_ROWS):
            texts = ["" if cell is None else " ".join(str(cell).split()) for cell in row[:MAX_COLUMNS]]
            texts = [text if len(text) <= MAX_WIDTH else f"{text[:MAX_WIDTH]}..." for text in texts]
            lines.append(f"  {label!s:>9}: {' | '.join(texts + ['...'] * (len(row) > MAX_COLUMNS))}")
    except ValueError:  # damage, which the refusal itself reports
        pass
    return "\n".join(lines)
