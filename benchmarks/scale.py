"""Time, peak memory and error of CurveRegressor as the sample grows, up to a million curves on disk.

Each fit runs in a fresh process, compiling included, on 100 points in and 75 out.

python benchmarks/scale.py [--model auto] [--no-million]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from targets import show

import curvelearn as cl
from curvelearn.models.scoring import rmse

SCENARIO, BLOCK = "multiple_index", 10_000


def write_curves(folder, n, dtype):
    x, y = (np.lib.format.open_memmap(folder / f"{k}.npy", "w+", dtype, (n, m)) for k, m in (("x", 100), ("y", 75)))
    for start in range(0, n, BLOCK):
        part = cl.datasets.make_rao_reimherr(SCENARIO, BLOCK, random_state=1000 + start)
        x[start : start + BLOCK], y[start : start + BLOCK] = part.X.values, part.y.values


def measure(folder, name):
    X, y = (cl.Curves(np.load(folder / f"{part}.npy", mmap_mode="r")) for part in "xy")
    start = time.perf_counter()
    model = cl.make_model(name, random_state=0).fit(X, y)
    seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    test = cl.datasets.make_rao_reimherr(SCENARIO, 20_000, random_state=0)
    warnings.simplefilter("ignore")
    return seconds, peak, rmse(test.signal, model.predict(test.X))


def run(n, name, dtype=np.float64):
    with tempfile.TemporaryDirectory() as folder:
        write_curves(Path(folder), n, dtype)
        output = subprocess.check_output([sys.executable, __file__, "--model", name, "--folder", folder], text=True)
    seconds, peak, error = json.loads(output.splitlines()[-1])
    print(f"{name} on {n:,} curves: {seconds:.1f} s, {peak:.2f} GiB, RMSE against the signal {error:.4f}", flush=True)
    return seconds, peak, error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--no-million", action="store_true")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.folder:
        print(json.dumps(measure(arguments.folder, arguments.model)))
        sys.exit()
    small, large = (run(n, arguments.model) for n in (10_000, 100_000))
    show("100,000 curves: peak GiB", large[1], most=3)
    show("  time over that on 10,000", large[0] / small[0], most=10)
    show("  error over that on 10,000", large[2] / small[2], most=1)
    if not arguments.no_million:
        show("A million curves, memory-mapped: peak GiB", run(1_000_000, arguments.model)[1], most=4)
