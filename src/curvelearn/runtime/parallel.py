"""Independent tasks in this process, on joblib's worker processes, or on a Dask cluster."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs
from joblib.externals.loky import process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from curvelearn.data.checks import check_count, warn
from curvelearn.data.notices import Warned, hold, holding_warnings
from curvelearn.runtime.cluster import NoWorkerLeft, Scheduler, Task, WorkerDied, active_client, run_on_cluster

MAX_WORKER_GROWTH = 2 * 2**30  # bytes


class Finished(NamedTuple):
    """How the task at one position ended. Its warnings are handed back, since a worker's would go unseen."""

    position: int
    value: Any = None
    error: BaseException | None = None
    warnings: tuple[Warned, ...] = ()


def run_tasks(
    tasks: Iterable[Task], n_jobs: int | None = None, scheduler: Scheduler | None = None
) -> Iterator[Finished]:
    """Call each task, and yield as each ends. One that raises, or kills its worker, does not stop the rest.

    Tasks are drawn only as workers need them, so a generator keeps memory low.

    Parameters
    ----------
    n_jobs : int, optional
        The number of local processes, or -1 for one a core.
    scheduler : str or distributed.Client, optional
        A Dask cluster. With neither argument, the active Dask client if there is one, and otherwise this process.
    """
    if n_jobs is not None and scheduler is not None:
        raise ValueError("Give n_jobs for this machine or scheduler for a Dask cluster, not both.")
    if n_jobs is not None and not check_count("n_jobs", n_jobs, -1024, 1024):
        raise ValueError("n_jobs cannot be 0. Give the number of processes, or -1 for one a core.")
    attempts = enumerate(partial(_attempt, position, task) for position, task in enumerate(tasks))
    if n_jobs is None and (scheduler := scheduler or active_client()):
        return _on_cluster(attempts, scheduler)
    if effective_n_jobs(n_jobs) == 1:
        return (attempt() for _, attempt in attempts)
    return _on_processes(attempts, effective_n_jobs(n_jobs))


def map_tasks(
    tasks: Iterable[Task], n_jobs: int | None = None, scheduler: Scheduler | None = None, names: Sequence[str] = ()
) -> Iterator[Any]:
    """Yield the value of each task, in order. The first error is raised; for a lost worker, with the task's name."""
    values, due = {}, 0
    for finished in run_tasks(tasks, n_jobs, scheduler):
        if names and isinstance(finished.error, WorkerDied | NoWorkerLeft):
            raise ValueError(f"{names[finished.position]}: {finished.error}")
        if finished.error:
            raise finished.error
        for message, category in finished.warnings:
            warn(message, category)
        values[finished.position] = finished.value
        while due in values:
            yield values.pop(due)
            due += 1


def _on_processes(attempts: Iterator[tuple[int, Task]], n_jobs: int) -> Iterator[Finished]:
    # loky starts fresh interpreters, which is safe after JAX, and keeps them, which keeps their compiled code.
    pool = partial(Parallel, n_jobs, backend="loky", batch_size=1, max_nbytes=None)
    started: dict[int, Task] = {}
    while True:
        calls = (delayed(_in_worker)(started.setdefault(position, attempt)) for position, attempt in attempts)
        try:
            for finished in pool(return_as="generator_unordered")(calls):
                del started[finished.position]
                yield finished
            return
        except TerminatedWorkerError:  # one death ends the whole pool, so each suspect now runs alone
            for position in list(started):
                try:
                    yield from pool()([delayed(_in_worker)(started.pop(position))])
                except TerminatedWorkerError:
                    yield Finished(position, error=WorkerDied())


def _in_worker(attempt: Task) -> Any:
    # loky replaces a worker that has grown by 300 MB, as compiled code soon makes it. It has no setting for this.
    process_executor._MAX_MEMORY_LEAK_SIZE = MAX_WORKER_GROWTH
    return _with_all_warnings(attempt)


def _on_cluster(attempts: Iterator[tuple[int, Task]], scheduler: Scheduler) -> Iterator[Finished]:
    tasks = ((position, partial(_with_all_warnings, attempt)) for position, attempt in attempts)
    for position, outcome in run_on_cluster(tasks, scheduler):
        yield outcome if isinstance(outcome, Finished) else Finished(position, error=outcome)


def _attempt(position: int, task: Task) -> Finished:
    with holding_warnings() as held:
        try:
            return Finished(position, task(), None, tuple(held))
        except Exception as error:
            return Finished(position, None, error, tuple(held))


def _with_all_warnings(attempt: Task) -> Any:
    """On a worker, a task holds other libraries' warnings too. The hook stays, as other threads may be using it."""
    if getattr(warnings.showwarning, "func", None) is not _hold_or_show:
        warnings.showwarning = partial(_hold_or_show, warnings.showwarning)
    return attempt()


def _hold_or_show(show: Callable[..., None], message: Any, category: type[Warning], *details: Any) -> None:
    if not hold(str(message), category):
        show(message, category, *details)
