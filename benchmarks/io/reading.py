"""How fast, and in how much memory, large files are read: python -m benchmarks.io.reading [CURVES]"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

MEASURE = """
import resource, sys, time
import pandas as pd, curvelearn as cl
cl.read_files
files, start = sys.argv[1:], time.perf_counter()
{}
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""
WIDE = "cl.read_files(files, 'y')"
LONG = "cl.read_files(files, 'y', time='time')"
LOG = "cl.read_files(files, 'y', time='stamp', period='day')"
PANDAS = "tables = [pd.read_csv(file) for file in files]"
PANDAS_LOG = "pd.to_datetime(pd.read_csv(files[0])['stamp'], utc=True)"


def measure(statement, files):
    """Seconds and peak GiB, in a fresh process."""
    command = [sys.executable, "-c", MEASURE.format(statement), *map(str, files)]
    return [float(figure) for figure in subprocess.check_output(command, text=True).split()]


def write_wide(folder, n_curves, suffix, writer_class):
    rng, paths = np.random.default_rng(100), []
    for name, n_points in (("x", 100), ("y", 75)):
        paths.append(folder / f"{name}.{suffix}")
        schema = pa.schema([("id", pa.int64()), *((str(time), pa.float32()) for time in range(n_points))])
        with writer_class(paths[-1], schema) as writer:
            for ids in np.array_split(np.arange(n_curves), -(-n_curves // 100_000)):
                writer.write_table(
                    pa.table([ids, *rng.standard_normal((n_points, len(ids)), np.float32)], schema=schema)
                )
    return paths


def main(n_curves=1_000_000):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds, peak = measure(WIDE, write_wide(folder, n_curves, "parquet", pyarrow.parquet.ParquetWriter))
        print(
            f"Parquet, {n_curves:,} curves of 100 + 75 points: {seconds:.1f} s, peak {peak:.2f} GiB (target: under 2)"
        )

        stamps = pd.date_range("2000", periods=n_curves, freq="5min").to_numpy("datetime64[s]")
        x, y = np.random.default_rng(101).normal(size=(2, n_curves)).round(4)
        pyarrow.csv.write_csv(pa.table({"stamp": stamps, "x": x, "y": y}), folder / "log.csv")
        zoned = pd.DatetimeIndex(stamps, tz="UTC").tz_convert("Europe/Berlin")
        pd.DataFrame({"stamp": zoned, "x": x, "y": y}).to_csv(folder / "zoned.csv", index=False)
        ids, times = np.divmod(np.arange(n_curves), 50)
        pyarrow.csv.write_csv(pa.table({"id": ids, "time": times, "x": x, "y": y}), folder / "long.csv")
        for what, statement, files in (
            (f"{n_curves // 10:,} wide curves", WIDE, write_wide(folder, n_curves // 10, "csv", pyarrow.csv.CSVWriter)),
            (f"a long table of {n_curves:,} rows", LONG, [folder / "long.csv"]),
            (f"a log of {n_curves:,} rows", LOG, [folder / "log.csv"]),
            ("the same with UTC offsets", LOG, [folder / "zoned.csv"]),
        ):
            theirs = measure(PANDAS_LOG if statement == LOG else PANDAS, files)[0]
            seconds, peak = measure(statement, files)
            print(f"CSV, {what}: {seconds:.2f} s, peak {peak:.2f} GiB (read_csv and any to_datetime: {theirs:.2f} s)")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
