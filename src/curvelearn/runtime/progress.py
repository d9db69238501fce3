"""How long work tells whoever is watching how far it has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, int, int], None]

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher | None) -> Iterator[None]:
    """Call `watcher(task, done, total)` as work inside the block advances."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(task: str, done: int, total: int) -> None:
    """Tell the watcher, if there is one, that `done` of `total` parts of a task are finished."""
    if watcher := _watcher.get():
        watcher(task, done, total)


@contextmanager
def progress_bar(title: str) -> Iterator[None]:
    """On a terminal, a bar for whatever the work inside reports, unless that is watched already."""
    if _watcher.get() or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        tasks = {title: bars.add_task(title, total=None)}

        def advance(task: str, done: int, total: int) -> None:
            if task not in tasks:
                tasks[task] = bars.add_task(task)
            bars.update(tasks[task], completed=done, total=total)
            if done >= total and task != title:
                bars.remove_task(tasks.pop(task))

        with watching(advance):
            yield
