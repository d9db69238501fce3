import os
import threading
import time
import warnings
from functools import partial

import pytest

from curvelearn.data.checks import warn
from curvelearn.runtime.parallel import map_tasks, run_tasks

LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # without a dashboard, Dask still serves its health
}


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_values_errors_and_warnings_come_back(n_jobs):
    tasks = [partial(pow, 2, 3), partial(int, "x"), partial(warn, "careful", RuntimeWarning)]
    value, error, warned = sorted(run_tasks(tasks, n_jobs))
    assert (value.value, type(error.error), warned.warnings) == (8, ValueError, (("careful", RuntimeWarning),))
    with pytest.warns(RuntimeWarning, match="careful"):
        list(map_tasks(tasks[2:], n_jobs))
    assert list(map_tasks((partial(pow, k, 2) for k in range(20)), n_jobs)) == [k * k for k in range(20)]
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_tasks(tasks[1:2], n_jobs))


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_other_libraries_warnings_are_seen(n_jobs):
    with pytest.warns(RuntimeWarning, match="foreign"):
        list(map_tasks([partial(warnings.warn, "foreign", RuntimeWarning)], n_jobs))


def test_a_lost_worker_is_put_down_to_its_task():
    with pytest.raises(ValueError, match="second: Its worker process died"):
        list(map_tasks([os.getpid, partial(os._exit, 1)], 2, names=["first", "second"]))


def test_worker_processes_are_reused():
    processes = {*map_tasks([os.getpid] * 10, 2), *map_tasks([os.getpid] * 10, 2)}
    assert len(processes) <= 2 and os.getpid() not in processes


def test_a_worker_that_grows_as_compiled_code_does_is_kept():
    def grow():
        threading.current_thread().ballast = b"x" * 350_000_000
        time.sleep(1.1)  # loky looks at a worker's memory once a second
        return os.getpid()

    def shrink():
        time.sleep(0.1)
        vars(threading.current_thread()).pop("ballast", None)
        return os.getpid()

    assert len({*map_tasks([shrink] * 4 + [grow] * 3 + [shrink] * 4, 2)}) <= 2


def test_a_task_that_kills_its_process_fails_alone():
    tasks = [partial(os._exit, 1) if k == 3 else partial(pow, k, 2) for k in range(30)]
    finished = sorted(run_tasks(tasks, 2))
    assert [one.value for one in finished] == [None if k == 3 else k * k for k in range(30)]
    assert "died" in str(finished[3].error)


def test_threads_of_a_dask_worker_keep_their_own_warnings():
    distributed = pytest.importorskip("distributed")

    def task(text):
        both = vars(distributed.get_worker()).setdefault("both", threading.Barrier(2))
        both.wait(30)
        warnings.warn(text, stacklevel=1)
        both.wait(30)

    options = {"processes": False, "n_workers": 1, "threads_per_worker": 2}
    with distributed.Client(**options, **LOOPBACK):
        finished = sorted(run_tasks([partial(task, "first"), partial(task, "second")]))
    assert [one.warnings for one in finished] == [(("first", UserWarning),), (("second", UserWarning),)]


@pytest.mark.parametrize(
    ("arguments", "message"), [((0,), "cannot be 0"), ((1.5,), "whole number"), ((2, object()), "not both")]
)
def test_bad_arguments_are_refused_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        run_tasks([], *arguments)
