"""Tasks on a Dask cluster, ending in bounded time even if they kill its workers.

Not through joblib's Dask backend: that waits for ever once Dask gives up on a task.
"""

import math
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, Union

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = Union[str, "Client"]  # a Dask cluster's address, or a client of it
Task = Callable[[], Any]
Ended = tuple[int, Any]  # a task's position, and its value or its error

POLL_SECONDS = 0.25
PATIENCE = "30s"  # for a worker to come back once the last has died


class WorkerDied(ValueError):
    """The process that ran a task died. Any arguments are further sentences of the message."""

    def __str__(self) -> str:
        cause = "Its worker process died, most often for want of memory. Use fewer workers, or give them more."
        return " ".join([cause, *self.args])


class NoWorkerLeft(ValueError):
    """A task never ran, because the workers had died."""

    def __str__(self) -> str:
        return "The Dask cluster's workers all died before its turn, and none came back. Restart the cluster."


def run_on_cluster(tasks: Iterator[tuple[int, Task]], scheduler: Scheduler) -> Iterator[Ended]:
    """Yield as each numbered task ends."""
    with _connected(scheduler) as client:
        run = _Run(client)
        try:
            yield from run.all_of(tasks)
        except Exception as error:
            if client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise ValueError("The Dask cluster closed or cancelled the work. Start it and run again.") from None
        finally:
            for submitted in run.running.values():
                submitted.future.release()


class _Submitted(NamedTuple):
    position: int
    task: Task
    future: Any
    worker: str | None  # the only one that may run it


class _Run:
    """One run's tasks.

    Left alone, Dask hands a deadly task to four workers in turn, and waits for ever if they are not replaced. So the
    tasks of a worker that died are withdrawn as suspects, and run when the others are done: together, as most deaths
    are accidents, and after a second death each alone. A suspect is tied to one worker. Otherwise Dask would start
    it on another before it could be withdrawn, and an innocent task there would take the blame.
    """

    def __init__(self, client: "Client") -> None:
        from dask import config, utils

        self.client: Any = client  # its own annotations do not know of `loop.asyncio_loop`
        self.patience = utils.parse_timedelta(config.get("distributed.scheduler.no-workers-timeout") or PATIENCE)
        self.running: dict[Future[Any], _Submitted] = {}
        self.suspects: dict[int, Task] = {}  # until they end
        self.workers: list[str] = []
        self.polled = time.monotonic()
        self.empty_since = math.inf  # when the cluster was first seen with all its workers dead

    def all_of(self, tasks: Iterator[tuple[int, Task]]) -> Iterator[Ended]:
        at_once = max(64, 4 * sum(self.client.nthreads().values()))
        yield from self._drain(tasks, at_once)
        if len(self.suspects) > 1:
            yield from self._drain(iter(list(self.suspects.items())), at_once)
        for position, task in list(self.suspects.items()):
            yield from self._drain(iter([(position, task)]), 1)
        also = ["No worker came back, so it may only have shared one. Restart the cluster."] * self._deserted()
        yield from ((position, WorkerDied(*also)) for position in self.suspects)
        stranded = ((own.position, own.task) for own in self.running.values())
        for position, _ in chain(stranded, tasks):
            if position not in self.suspects:
                yield position, NoWorkerLeft()

    def _drain(self, tasks: Iterator[tuple[int, Task]], at_once: int) -> Iterator[Ended]:
        """Run tasks until each has ended or become a suspect, or the workers are gone."""
        while not self._deserted():
            for position, task in islice(tasks, at_once - len(self.running)):
                self._submit(position, task)
            if not self.running:
                return
            for fetch in wait(self.running, POLL_SECONDS, FIRST_COMPLETED).done:
                yield from self._collect(fetch)
            if time.monotonic() - self.polled >= POLL_SECONDS:
                self._poll()

    def _submit(self, position: int, task: Task) -> None:
        from asyncio import run_coroutine_threadsafe

        async def fetched() -> Any:  # in the background: a result that died with its worker is waited for again
            return await self.client.gather(future, asynchronous=True)

        worker = self._next_worker() if position in self.suspects else None
        future = self.client.submit(task, pure=False, workers=worker)
        fetch = run_coroutine_threadsafe(fetched(), self.client.loop.asyncio_loop)
        self.running[fetch] = _Submitted(position, task, future, worker)

    def _next_worker(self) -> str | None:
        """Each worker in turn, once there is one. None if none comes back."""
        while not self.workers and not self._deserted():
            time.sleep(POLL_SECONDS)
            self._poll()
        return self.workers[len(self.running) % len(self.workers)] if self.workers else None

    def _collect(self, fetch: Future[Any]) -> Iterator[Ended]:
        from distributed import KilledWorker

        position, task, future, _ = self.running.pop(fetch)
        error = fetch.exception()
        if isinstance(error, KilledWorker):
            self.suspects[position] = task
        elif error is None or future.status == "error":
            self.suspects.pop(position, None)
            yield position, error or fetch.result()
        else:
            raise CancelledError

    def _poll(self) -> None:
        """Withdraw the tasks of workers that died, and note whether any worker is left."""
        if self.client.status != "running":
            raise CancelledError
        self.workers = list(self.client.nthreads())  # before the events, so that a missing worker has its event
        events = (event for _, event in self.client.get_events("all"))
        removals = [event for event in events if event.get("action") == "remove-worker"]
        blamed = {key for event in removals if not event["expected"] for key in event["processing-tasks"]}
        for fetch, (position, task, future, worker) in list(self.running.items()):
            is_stuck = worker and self.workers and worker not in self.workers
            if not fetch.done() and (future.key in blamed or is_stuck):
                del self.running[fetch]
                future.release()
                if future.key in blamed:
                    self.suspects[position] = task
                else:
                    self._submit(position, task)
        # A cluster that has had no worker yet, or that retired its last, may be waiting in a queue for one.
        is_staffed = not removals or removals[-1]["expected"] or self.workers
        self.polled = time.monotonic()
        self.empty_since = math.inf if is_staffed else min(self.empty_since, self.polled)

    def _deserted(self) -> bool:
        """Whether all the workers died, and none came back in time."""
        return self.polled - self.empty_since > self.patience


def active_client() -> Any:
    """The default Dask client, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


@contextmanager
def _connected(scheduler: Scheduler) -> Iterator[Any]:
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
