"""The training loop against eager PyTorch and the machine's matmul peak, and a default fit against an MLP.

PyTorch's CPU build is needed for the first figure only.

python -m benchmarks.models.neural.engine
"""

import time

import jax
import numpy as np

import curvelearn as cl
from benchmarks import peers
from benchmarks.targets import show
from benchmarks.tasks import held_out_rmse
from curvelearn.models.neural.layers import Layers, dense_start
from curvelearn.models.neural.training.job import Job, Replica
from curvelearn.models.neural.training.runner import run_jobs

WIDTHS, BATCH, STEPS, REPLICAS = (100, 120, 120, 75), 64, 1000, 10  # the paper's direct network: 4 neurons of 30 points
TRAIN, _ = cl.datasets.make_rao_reimherr("cam", random_state=0).split(600)


def fastest(function, repeats=5):
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def our_step(replicas):
    rng, rows = np.random.default_rng(0), np.arange(600)
    table = {"x": TRAIN.X.values, "target": TRAIN.y.values, "weight": np.ones((600, 1))}
    starts = (dense_start(rng, np.ones(WIDTHS[0]), WIDTHS[1:], False, (1, 1)) for _ in range(replicas))
    batch = [Replica(weights, rows, rows[:0], STEPS, 0.003, 0.01) for weights in starts]
    job = Job(Layers(("silu", "silu")), table, np.full(WIDTHS[-1], 1 / WIDTHS[-1]), batch, batch_size=BATCH)
    return fastest(lambda: run_jobs([job])) / (STEPS * replicas)


def torch_step():
    import torch
    from torch import nn

    network = nn.Sequential(
        nn.Linear(*WIDTHS[:2]), nn.SiLU(), nn.Linear(*WIDTHS[1:3]), nn.SiLU(), nn.Linear(*WIDTHS[2:])
    )
    optimiser = torch.optim.AdamW(network.parameters(), 0.003)
    x, y = (torch.tensor(part.values, dtype=torch.float32) for part in (TRAIN.X, TRAIN.y))

    def train():
        for rows in torch.randint(600, (STEPS, BATCH)):
            optimiser.zero_grad()
            nn.functional.mse_loss(network(x[rows]), y[rows]).backward()
            optimiser.step()

    return fastest(train, 3) / STEPS


def matmul_peak():
    """Float32 operations a second: the better of JAX and NumPy on a large product."""
    a = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    on_device, square = jax.device_put(a), jax.jit(lambda matrix: matrix @ matrix)
    return 2 * 2048**3 / min(fastest(lambda: square(on_device).block_until_ready()), fastest(lambda: a @ a))


def against_mlp():
    rows = []
    for scenario in cl.datasets.SCENARIOS:
        train, test = cl.datasets.make_rao_reimherr(scenario, random_state=0).split(600)
        model = cl.make_model("ffbnn", random_state=0)
        ours = fastest(lambda: model.fit(train.X, train.y), 3)  # noqa: B023
        theirs = fastest(lambda: peers.mlp(train.X, train.y, test.X[:1]), 2)  # noqa: B023
        errors = held_out_rmse(model, test.X, test.y), peers.error(peers.mlp(train.X, train.y, test.X), test.y)
        print(f"{scenario:<18} ffbnn {ours:.3f} s, RMSE {errors[0]:.3f}; mlp {theirs:.3f} s, RMSE {errors[1]:.3f}")
        rows.append((ours / theirs, errors[0] / errors[1]))
    show("Warm default ffbnn fit over the MLP's time, at worst", max(row[0] for row in rows), most=0.5)
    show("Its RMSE over the MLP's, at worst", max(row[1] for row in rows), most=1)


if __name__ == "__main__":
    step, lone_step, peak = our_step(REPLICAS), our_step(1), matmul_peak()
    products = np.multiply(WIDTHS[:-1], WIDTHS[1:])
    operations = 2 * BATCH * (3 * products.sum() - products[0])  # the inputs need no gradient
    print(f"One step: {1e6 * step:.0f} us in a batch, {1e6 * lone_step:.0f} us alone; peak {peak / 1e9:.0f} GFLOP/s")
    show("Share of the float32 matmul peak", operations / step / peak, least=0.5)
    against_mlp()
    try:
        eager = torch_step()
    except ImportError:
        print("Skipping PyTorch: it is not installed.")
    else:
        show(f"Eager PyTorch's step ({1e6 * eager:.0f} us) over ours", eager / step, least=4)
        show("  and over ours for one network alone", eager / lone_step)
