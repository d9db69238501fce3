"""On a GPU: 600 fits of the paper's simulations in one batch, and a million curves. Compiling is counted.

python -m benchmarks.models.neural.gpu [--repeats 100]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

import curvelearn as cl
from benchmarks.models.ensemble import scale
from benchmarks.targets import show
from benchmarks.tasks import held_out_rmse

PREDICT = """
import sys, numpy as np, curvelearn as cl
np.save(sys.argv[3], cl.load(sys.argv[1]).predict(cl.Curves(np.load(sys.argv[2]))))
"""


def many_fits(repeats):
    scenarios = np.repeat(cl.datasets.SCENARIOS, repeats)
    draws = [
        cl.datasets.make_rao_reimherr(str(name), random_state=seed).split(600) for seed, name in enumerate(scenarios)
    ]
    for label, settings in (
        ("one network each, as in the paper", {"stopping": "validation"}),
        ("five each, the default", {}),
    ):
        start = time.perf_counter()
        models = cl.fit_together(cl.make_model("ffbnn", random_state=0, **settings), [(a.X, a.y) for a, _ in draws])
        show(f"Seconds for {len(draws)} ffbnn fits ({label})", time.perf_counter() - start, most=10)
        errors = np.array([held_out_rmse(model, b.X, b.y) for model, (_, b) in zip(models, draws, strict=True)])
        print(
            "  mean RMSE:",
            ", ".join(f"{name} {errors[scenarios == name].mean():.3f}" for name in cl.datasets.SCENARIOS),
        )
    return models[-1], draws[-1][1].X


def same_without_gpu(model, X):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("fitted.model", "x.npy", "predicted.npy")]
        model.save(paths[0])
        np.save(paths[1], X.values)
        subprocess.run(
            [sys.executable, "-c", PREDICT, *paths], env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
        )
        show(
            "Largest difference when loaded with the GPU hidden",
            np.abs(np.load(paths[2]) - model.predict(X).values).max(),
            most=1e-4,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the large fits run in processes of their own
    if jax.default_backend() == "cpu":
        sys.exit("Skipping: JAX finds no GPU.")
    print(jax.devices()[0].device_kind)
    same_without_gpu(*many_fits(repeats))
    for name in ("ffbnn", "auto"):
        show(f"Seconds for {name} on a million curves", scale.run(1_000_000, name)[0], most=60)
