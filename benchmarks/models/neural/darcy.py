"""Surfaces: default models beside the Fourier neural operator on Darcy flow.

    python -m benchmarks.models.neural.darcy [MODEL ...]

Each runs in a fresh process on all cores, and its time is one fit and prediction, compiling included.
"""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec

import numpy as np

import curvelearn as cl
from benchmarks.tasks import load_task

TARGET_RMSE, TARGET_TIME_SHARE = 0.07, 0.5
EPOCHS, BATCH_SIZE = 60, 32


def fourier_neural_operator(X, y, X_new):
    """12 modes and width 32, by AdamW on a cosine schedule."""
    import torch
    from neuralop.models import FNO

    (old,), (new,) = X.values(), X_new.values()
    x, x_new = (
        torch.tensor((part.values - old.values.mean()) / old.values.std(), dtype=torch.float32)[:, None]
        for part in (old, new)
    )
    mean, spread = y.values.mean(), y.values.std()
    target = torch.tensor((y.values - mean) / spread, dtype=torch.float32)[:, None]
    torch.manual_seed(0)
    model = FNO(n_modes=(12, 12), in_channels=1, out_channels=1, hidden_channels=32)
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.005, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH_SIZE):
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(model(x[rows]), target[rows]).backward()
            optimiser.step()
        schedule.step()
    with torch.no_grad():
        return mean + spread * model(x_new)[:, 0].numpy()


def measure(name, train, test):
    """RMSE, seconds and CPU seconds. Importing the libraries is not timed."""
    (X, y, _), (X_new, y_new, _) = train, test
    import_module("neuralop.models" if name == "fno" else "curvelearn.models.neural.training.runner")
    wall, cpu = time.perf_counter(), time.process_time()
    if name == "fno":
        predicted = fourier_neural_operator(X, y, X_new)
    else:
        predicted = cl.make_model(name, random_state=0).fit(X, y).predict(X_new).values
    return np.sqrt(np.mean((predicted - y_new.values) ** 2)), time.perf_counter() - wall, time.process_time() - cpu


def main(names):
    if (task := load_task("darcy")) is None:
        return
    if find_spec("neuralop"):
        names = ["fno", *names]
    else:
        print("Skipping the Fourier neural operator: pip install neuraloperator torch")
    print(f"Targets: RMSE at most {TARGET_RMSE}, in at most {TARGET_TIME_SHARE} of the FNO's time.")
    print(f"{'model':8}{'RMSE':>8}{'seconds':>9}{'CPU s':>8}{'share':>7}")
    reference = np.nan
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in names:
            error, seconds, cpu = pool.submit(measure, name, *task.splits()[0]).result()
            reference = seconds if name == "fno" else reference
            share = seconds / reference
            missed = name != "fno" and (error > TARGET_RMSE or share > TARGET_TIME_SHARE)
            print(f"{name:8}{error:8.4f}{seconds:9.1f}{cpu:8.1f}{share:7.2f}{'  MISSED' * int(missed)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or ["ffbnn", "ffdnn", "auto"])
