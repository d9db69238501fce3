"""How one fit uses the cores of one machine."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

QUICK_SECONDS = 0.003  # a quicker call is mostly Python, so threads would only queue for the interpreter's lock

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_lock = threading.Lock()
_holders: list[Any] = []


def core_count() -> int:
    """The cores this process may use; joblib and Dask limit their workers through OMP_NUM_THREADS."""
    from joblib import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(limit))) if limit.isdigit() else int(cpu_count())


@cache
def _thread_pools() -> Any:
    import scipy.linalg  # noqa: F401  it brings a BLAS of its own
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. More gain little on small matrices, and can be ten times slower on a busy machine.

    The limit is process-wide, so it is lifted only when the last thread that asked for it is done.
    """
    with _lock:
        _holders.append(_holders[0] if _holders else _thread_pools().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


def thread_map(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`function` of each item, one to a core. It must spend its time outside the interpreter's lock."""
    with one_blas_thread(), ThreadPoolExecutor(core_count()) as pool:
        context = copy_context()  # so that warnings are held as in the caller's thread
        return list(pool.map(lambda item: context.copy().run(function, item), items))


def thread_map_if_slow(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`function` of each item: on threads if the first call was slow, and otherwise here. The results are the same."""
    first, *rest = items
    with one_blas_thread():
        start, result = time.perf_counter(), function(first)
        is_quick = time.perf_counter() - start < QUICK_SECONDS
        return [result, *(map(function, rest) if is_quick else thread_map(function, rest))]
