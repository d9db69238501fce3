"""Threads, for work that may or may not be large enough to gain from them."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from curvelearn.cores import on_cores, one_blas_thread

QUICK_SECONDS = 0.003  # a quicker call is mostly Python, so threads would only queue for the interpreter's lock

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def on_cores_if_slow(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """`function` of each item. The time of the first decides where the rest run, which changes no result."""
    first, *rest = items
    with one_blas_thread():
        start, result = time.perf_counter(), function(first)
        is_quick = time.perf_counter() - start < QUICK_SECONDS
        return [result, *(map(function, rest) if is_quick else on_cores(function, rest))]
