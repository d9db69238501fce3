"""Independent tasks in this process, on joblib's worker processes, or on a Dask cluster."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs
from joblib.externals.loky import process_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError

from curvelearn.data.checks import check_count, warn

Task = Callable[[], Any]
Warned = tuple[str, type[Warning]]

MAX_WORKER_GROWTH = 2 * 2**30  # bytes
WORKER_DIED = "Its worker process died, most often for want of memory. Use fewer workers, or give them more."


class Finished(NamedTuple):
    """How the task at one position ended. Its warnings are handed back, since a worker's would go unseen."""

    position: int
    value: Any = None
    error: BaseException | None = None
    warnings: tuple[Warned, ...] = ()


def run_tasks(tasks: Iterable[Task], n_jobs: int | None = None, scheduler: Any = None) -> Iterator[Finished]:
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
    if n_jobs is None and (scheduler := scheduler or _active_client()):
        return _on_cluster(attempts, scheduler)
    if effective_n_jobs(n_jobs) == 1:
        return (attempt() for _, attempt in attempts)
    return _on_processes(attempts, effective_n_jobs(n_jobs))


def map_tasks(tasks: Iterable[Task], n_jobs: int | None = None, scheduler: Any = None) -> Iterator[Any]:
    """Yield the value of each task, in order. The first error is raised. The arguments are those of `run_tasks`."""
    values, due = {}, 0
    for finished in run_tasks(tasks, n_jobs, scheduler):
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
                    yield from pool()([delayed(started.pop(position))()])
                except TerminatedWorkerError:
                    yield Finished(position, error=RuntimeError(WORKER_DIED))


def _in_worker(attempt: Task) -> Any:
    # loky replaces a worker that has grown by 300 MB, as compiled code soon makes it. It has no setting for this.
    process_executor._MAX_MEMORY_LEAK_SIZE = MAX_WORKER_GROWTH
    return attempt()


def _on_cluster(attempts: Iterator[tuple[int, Task]], scheduler: Any) -> Iterator[Finished]:
    # Not through joblib's Dask backend: that waits for ever once Dask gives up on a task that kills its workers.
    with _connected(scheduler) as client:
        from distributed import KilledWorker, as_completed

        running, submitted, suspects = as_completed(loop=client.loop), {}, []

        def submit(count: int) -> None:
            for position, attempt in islice(attempts, count):
                future = client.submit(attempt, pure=False)
                submitted[future] = position, attempt
                running.add(future)

        def outcome(future: Any, position: int) -> Finished | None:
            """None if its workers died."""
            try:
                return future.result()
            except KilledWorker:
                return None
            except Exception as error:
                if future.status != "error":
                    raise ValueError("The Dask cluster closed or cancelled the work. Start it and run again.") from None
                return Finished(position, error=error)

        submit(max(64, 4 * sum(client.nthreads().values())))
        for future in running:
            position, attempt = submitted.pop(future)
            if finished := outcome(future, position):
                yield finished
            else:
                suspects.append((position, attempt))
            submit(1)
        for position, attempt in suspects:  # Dask blames all the tasks of a dying worker, so each now runs alone
            finished = outcome(client.submit(attempt, pure=False), position)
            yield finished or Finished(position, error=RuntimeError(WORKER_DIED))


def _active_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


@contextmanager
def _connected(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("scheduler needs Dask. Install it with: pip install 'curvelearn[dask]'") from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {scheduler!r} ({error}). Start one, and give the address that it prints."
        ) from None
    try:
        yield client
    finally:
        client.close()


def _attempt(position: int, task: Task) -> Finished:
    with _RECORDER.recording() as messages:
        try:
            return Finished(position, task(), None, tuple(messages))
        except Exception as error:
            return Finished(position, None, error, tuple(messages))


class _Recorder:
    """Collects each thread's warnings apart. `warnings.catch_warnings` alone mixes up those of a worker's threads."""

    def __init__(self) -> None:
        self.messages: ContextVar[list[Warned]] = ContextVar("messages")
        self.lock, self.users, self.caught = threading.Lock(), 0, ExitStack()

    @contextmanager
    def recording(self) -> Iterator[list[Warned]]:
        token = self.messages.set([])
        with self.lock:
            self.users += 1
            if self.users == 1:
                self.caught.enter_context(warnings.catch_warnings(action="always", category=UserWarning))
                warnings.showwarning = partial(self._show, warnings.showwarning)
        try:
            yield self.messages.get()
        finally:
            self.messages.reset(token)
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.caught.close()

    def _show(self, elsewhere: Callable[..., None], message: Any, category: type[Warning], *details: Any) -> None:
        messages = self.messages.get(None)
        if messages is None:
            elsewhere(message, category, *details)
        elif (str(message), category) not in messages:
            messages.append((str(message), category))


_RECORDER = _Recorder()
