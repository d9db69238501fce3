"""Sites a second for `fit_by`: in one process, through joblib, and on a local Dask cluster.

python -m benchmarks.sites.many_models [--sites N] [--curves N] [--models linear,auto] [--workers N]

Every model is saved to a new store. A first, short run starts the workers and compiles, and is timed apart.
"""

import argparse
import tempfile
import time
import warnings
from contextlib import contextmanager, nullcontext
from pathlib import Path

import joblib
import numpy as np

import curvelearn as cl
from benchmarks.speed.data import as_columns, simulate

POINTS, INPUTS = 24, 3
SAME = 1e-3  # the largest difference between predictions that is put down to rounding


@contextmanager
def local_cluster(workers):
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        yield {"scheduler": cluster.scheduler_address}


def sites(count, curves, seed):
    X, y, _ = simulate(count * curves, POINTS, INPUTS, seed)
    return as_columns(X) | {"site": np.arange(count * curves) // curves}, cl.Curves(y)


def timed_fit(name, X, y, store, where):
    start = time.perf_counter()
    fitted = cl.fit_by(cl.make_model(name, random_state=0), X, y, by="site", store=store, **where)
    if fitted.failures:
        raise SystemExit(f"Sites failed: {fitted.failures}")
    return time.perf_counter() - start, fitted


def measure(name, options, folder):
    ways = {"serial": nullcontext({}), "joblib": nullcontext({"n_jobs": options.workers})}
    try:
        import distributed  # noqa: F401

        ways["dask"] = local_cluster(options.workers)
    except ImportError:
        print("Skipping Dask: install curvelearn[dask].")
    X, y = sites(options.sites, options.curves, options.seed)
    print(f"\n{name}: {options.sites:,} sites of {options.curves} curves, {options.workers} workers")
    serial = None
    for way, place in ways.items():
        start = time.perf_counter()
        with place as where:
            timed_fit(name, *sites(2 * options.workers, options.curves, options.seed + 1), folder / f"{way}0", where)
            starting = time.perf_counter() - start
            seconds, store = timed_fit(name, X, y, folder / way, where)
        predicted = store.predict(X).values
        serial = serial or (seconds, predicted)
        difference = np.abs(predicted - serial[1]).max()
        print(
            f"  {way:<7}{options.sites / seconds:8.2f} sites/s, {serial[0] / seconds:.2f} times serial, after "
            f"{starting:.1f} s to start; predictions differ by {difference:.1g} (target: under {SAME:g})",
            flush=True,
        )
    seconds, _ = timed_fit(name, X, y, folder / "serial", {})
    print(f"  {'resume':<7}{options.sites / seconds:8.2f} sites/s, with nothing left to fit")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sites", type=int, default=20)
    parser.add_argument("--curves", type=int, default=100, help="at each site")
    parser.add_argument("--models", default="linear,auto")
    parser.add_argument("--workers", type=int, default=joblib.cpu_count())
    parser.add_argument("--seed", type=int, default=100)
    options = parser.parse_args()
    warnings.simplefilter("ignore", cl.OutsideRangeWarning)
    for name in options.models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            measure(name, options, Path(folder))


if __name__ == "__main__":
    main()
