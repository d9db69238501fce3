"""The compiled loop against AdamW written out in NumPy, and what it may and may not recompile for."""

import os
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest

import curvelearn as cl
from curvelearn.models.neural.layers import Layers
from curvelearn.models.neural.training import runner
from curvelearn.models.neural.training.job import Job, Replica

RNG = np.random.default_rng(0)
X = RNG.normal(size=(16, 3))
Y = 0.1 * (X @ RNG.normal(size=(3, 2)) + [1, -2])  # small enough that no batch is damped
ROWS = np.arange(16)
REPLICA = Replica({"w0": np.zeros((3, 2)), "b0": np.zeros(2)}, ROWS, ROWS[:0], steps=60, rate=0.004, decay=3.0)
LINE = Job(Layers(()), {"x": X, "target": Y, "weight": np.ones((16, 1))}, np.full(2, 0.5), [REPLICA], batch_size=16)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("stop", [1, 7, 60])
def test_the_loop_follows_textbook_adamw(stop, batched):
    design, (weights, mean, square) = np.c_[X, np.ones(16)], np.zeros((3, 4, 2))
    for count in range(1, stop + 1):
        gradient = design.T @ (design @ weights - Y) / 16
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        done = (count - 0.5) / REPLICA.steps
        rate = REPLICA.rate * min(done / 0.05, (1 + np.cos(np.pi * done)) / 2)
        direction = mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.99**count))
        weights -= rate * (direction + REPLICA.decay * weights * [[1], [1], [1], [0]])
    ((outcome,),) = runner.run_jobs([replace(LINE, replicas=[replace(REPLICA, stop=stop)])], batched)
    assert outcome.step == outcome.history[-1, 0] == stop
    np.testing.assert_allclose(np.vstack([outcome.weights["w0"], outcome.weights["b0"]]), weights, rtol=1e-3)


@pytest.mark.parametrize("batched", [False, True])
def test_other_settings_and_a_few_more_replicas_compile_nothing(batched):
    runner.run_jobs([LINE], batched)
    before = runner._compile.cache_info().misses
    other = replace(REPLICA, train=ROWS[:9], validate=ROWS[9:], steps=7, rate=0.1)
    (outcomes,) = runner.run_jobs([replace(LINE, replicas=[other] * 3)], batched)
    assert len(outcomes) == 3
    assert runner._compile.cache_info().misses == before


def test_the_blend_compiles_each_of_its_two_networks_once():
    X, y, _ = cl.datasets.make_rao_reimherr("quadratic", 150, input_points=20, response_points=12, random_state=0)
    runner._compile.cache_clear()
    names = [member["name"] for member in cl.CurveRegressor(random_state=0).fit(X, y).members_]
    assert sum("network" in name for name in names) == runner._compile.cache_info().misses == 2


@contextmanager
def configured(**settings):
    before = {name: jax.config.values[name] for name in settings}
    try:
        for name, value in settings.items():
            jax.config.update(name, value)
        yield
    finally:
        for name, value in before.items():
            jax.config.update(name, value)


@pytest.mark.parametrize("batched", [False, True])
def test_the_users_jax_settings_change_no_result_and_are_left_alone(batched):
    job = replace(LINE, replicas=[REPLICA, replace(REPLICA, rate=1e30)])
    ((expected, _),) = runner.run_jobs([job], batched)
    runner._compile.cache_clear()
    settings = dict.fromkeys(["jax_enable_x64", "jax_disable_jit", "jax_debug_nans", "jax_debug_infs"], True)
    settings |= {"jax_numpy_rank_promotion": "raise", "jax_numpy_dtype_promotion": "strict"}
    settings |= {"jax_transfer_guard_host_to_device": "disallow_explicit"}
    with configured(**settings):
        ((found, wild),) = runner.run_jobs([job], batched)
        assert {name: jax.config.values[name] for name in settings} == settings
    np.testing.assert_array_equal(found.weights["w0"], expected.weights["w0"])
    assert wild.diverged


def test_training_runs_on_the_default_device_in_every_thread():
    script = """
import runpy, sys, jax, curvelearn as cl
from curvelearn.models.neural.training import runner
line, fetch, used = runpy.run_path(sys.argv[1])["LINE"], jax.device_get, set()
jax.device_get = lambda tree: used.update(leaf.device.id for leaf in jax.tree.leaves(tree)) or fetch(tree)
X, y, _ = cl.datasets.make_rao_reimherr("linear", 50, input_points=8, response_points=6, random_state=0)
runner.run_jobs([line])
print(used)
used.clear()
with jax.default_device(jax.devices()[1]):
    runner.run_jobs([line]), runner.run_jobs([line], batched=True), cl.CurveRegressor(random_state=0).fit(X, y)
print(used)
"""
    two_devices = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    run = subprocess.run([sys.executable, "-c", script, __file__], env=two_devices, capture_output=True, text=True)
    assert run.stdout.split() == ["{0}", "{1}"], run.stderr
