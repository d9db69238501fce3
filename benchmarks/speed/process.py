"""Run the cases of speed.py, each in a fresh process with a time limit.

A child's peak memory counts its parent's at the start, so this side imports nothing large. It needs POSIX.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

UNITS_IN_A_MIB = 2**20 if sys.platform == "darwin" else 2**10


class Unmeasured(Exception):
    """Why a case has no figures."""


class Failed(Unmeasured):
    """The case ended in an error."""


class Ended(NamedTuple):
    seconds: float
    peak: float  # MiB
    output: str


class Runner:
    """`limit` is the seconds that one process may take, and `budget` those of all together."""

    def __init__(self, limit, budget):
        self.limit, self.deadline = limit, time.monotonic() + budget

    def python(self, *arguments, cache=None):
        """Run Python, with the compile cache in the folder `cache`, or with none."""
        limit = min(self.limit, self.deadline - time.monotonic())
        if limit < 1:
            raise Unmeasured("skipped: the --budget is spent")
        environment = {name: value for name, value in os.environ.items() if name != "JAX_COMPILATION_CACHE_DIR"}
        if cache:
            environment |= {"JAX_COMPILATION_CACHE_DIR": str(cache), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
        with tempfile.TemporaryFile("w+") as output:
            start = time.perf_counter()
            child = subprocess.Popen(
                [sys.executable, *map(str, arguments)], stdout=output, stderr=output, env=environment
            )
            timer = threading.Timer(limit, child.kill)
            timer.start()
            try:
                _, status, usage = os.wait4(child.pid, 0)
            finally:
                timer.cancel()
            seconds, child.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
            output.seek(0)
            text = output.read().strip()
        if child.returncode and seconds >= limit:
            raise Unmeasured(f"stopped after {limit:.0f} s")
        if child.returncode:
            raise Failed(f"FAILED: {text.splitlines()[-1] if text else f'status {child.returncode}'}")
        return Ended(seconds, usage.ru_maxrss / UNITS_IN_A_MIB, text)

    def case(self, *arguments):
        """The figures of a function in speed_case.py."""
        ended = self.python("-m", "benchmarks.speed.case", *arguments)
        return json.loads(next(line for line in ended.output.splitlines() if line[:1] == "{")) | {"peak": ended.peak}

    def command(self, *arguments, patience):
        """A curvelearn command from start to exit: with an empty compile cache, and then with what that left."""
        with tempfile.TemporaryDirectory() as cache:
            cold = self.python("-m", "curvelearn", *arguments, cache=cache)
            warm = self.python("-m", "curvelearn", *arguments, cache=cache) if cold.seconds <= patience else None
        return {"cold": cold.seconds, "warm": warm and warm.seconds, "peak": cold.peak}
