"""Time, peak memory and error of CurveRegressor as the sample grows, up to a million curves on disk.

Each fit is a fresh process, timed from start to exit, on 100 points in and 75 out in double precision.

python -m benchmarks.models.ensemble.scale [--model auto] [--no-million]
"""

import argparse
import sys
import tempfile
import warnings
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow.parquet import ParquetWriter

import curvelearn as cl
from benchmarks.speed.process import Runner
from benchmarks.targets import show
from curvelearn.evaluation.scores import rmse

SCENARIO, BLOCK = "multiple_index", 10_000
POINTS = {"x": 100, "y": 75}
LIMIT = 600  # seconds for one fit


def blocks(n):
    for start in range(0, n, BLOCK):
        part = cl.datasets.make_rao_reimherr(SCENARIO, BLOCK, random_state=1000 + start)
        yield np.arange(start, start + BLOCK), part.X.values, part.y.values


def write_arrays(folder, n):
    x, y = (np.lib.format.open_memmap(folder / f"{name}.npy", "w+", float, (n, m)) for name, m in POINTS.items())
    for rows, *values in blocks(n):
        x[rows], y[rows] = values


def write_parquet(folder, n):
    with ExitStack() as files:
        writers = []
        for name, m in POINTS.items():
            schema = pa.schema([("id", pa.int64()), *((str(time), pa.float64()) for time in np.linspace(0, 1, m))])
            writers.append(files.enter_context(ParquetWriter(folder / f"{name}.parquet", schema, use_dictionary=False)))
        for rows, *values in blocks(n):
            for writer, part in zip(writers, values, strict=True):
                writer.write_table(pa.table([rows, *part.T], schema=writer.schema))


def fit_arrays(folder, name):
    X, y = (cl.Curves(np.load(folder / f"{part}.npy", mmap_mode="r")) for part in POINTS)
    cl.make_model(name, random_state=0).fit(X, y).save(folder / "fitted.model")


def run(n, name, parquet=False):
    """Seconds, peak GiB and error: in Python from memory-mapped arrays, or on the command line from Parquet."""
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        (write_parquet if parquet else write_arrays)(folder, n)
        command = ["-m", __spec__.name, "--folder", folder]
        if parquet:
            files = sorted(folder.iterdir())
            command = ["-m", "curvelearn", "fit", *files, "--response", "y", "--out", folder / "fitted.model"]
        ended = Runner(LIMIT, LIMIT).python(*command, "--model", name, cache=folder / "cache")
        test = cl.datasets.make_rao_reimherr(SCENARIO, 20_000, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            error = rmse(test.signal, cl.load(folder / "fitted.model").predict(test.X))
    seconds, peak = ended.seconds, ended.peak / 1024
    print(f"{name} on {n:,} curves: {seconds:.1f} s, {peak:.2f} GiB, RMSE against the signal {error:.4f}", flush=True)
    return seconds, peak, error


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="auto")
    parser.add_argument("--no-million", action="store_true")
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.folder:
        sys.exit(fit_arrays(arguments.folder, arguments.model))
    small, large = (run(n, arguments.model) for n in (10_000, 100_000))
    show("100,000 curves: peak GiB", large[1], most=3)
    show("  time over that on 10,000", large[0] / small[0], most=10)
    show("  error over that on 10,000", large[2] / small[2], most=1)
    if not arguments.no_million:
        show("A million curves, memory-mapped: peak GiB", run(1_000_000, arguments.model)[1], most=4)
        show("A million curves, from Parquet: peak GiB", run(1_000_000, arguments.model, parquet=True)[1], most=4)
