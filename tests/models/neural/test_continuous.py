"""FFDNN and FFBNN against the equations of Rao and Reimherr."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import curvelearn as cl
from curvelearn.evaluation.scores import rmse
from curvelearn.functional.bases import standard_basis
from curvelearn.functional.grid import unit_axis
from curvelearn.models.neural.layers import ACTIVATIONS, continuous_layer
from curvelearn.models.neural.training.runner import run_jobs

TRAIN, TEST = cl.datasets.make_rao_reimherr("cam", 400, input_points=30, response_points=16, random_state=0).split(200)
NETWORKS = ["ffdnn", "ffbnn"]


def fitted(name="ffbnn", X=TRAIN.X, y=TRAIN.y, **settings):
    return cl.make_model(name, **{"random_state": 0, "steps": 300} | settings).fit(X, y)


def error(model):
    return rmse(TEST.signal, model.predict(TEST.X))


def test_gradients_of_a_direct_neuron_are_equations_10_and_11():
    rng, t = np.random.default_rng(0), unit_axis(9)
    w, b, incoming = rng.normal(size=(9, 5)), rng.normal(size=5), rng.normal(size=9)

    def neuron(w, b):
        return jnp.tanh(continuous_layer({"w0": t.weights[:, None] * w, "b0": b}, {}, 0, incoming[None]))[0]

    by_w, by_b = jax.jacobian(neuron, (0, 1))(w, b)
    slope = 1 - np.tanh(b + np.trapezoid(w * incoming[:, None], t.points, axis=0)) ** 2
    np.testing.assert_allclose(by_b, np.diag(slope), atol=2e-3)
    # A functional derivative is the ordinary one divided by the quadrature weight.
    np.testing.assert_allclose(np.einsum("sts->st", by_w) / t.weights, np.outer(slope, incoming), atol=2e-3)


def test_gradients_of_a_basis_neuron_are_equation_13():
    rng, axis = np.random.default_rng(1), unit_axis(20)
    v_b, v_s, v_t = (standard_basis("bspline", size, axis)(axis.points) for size in (4, 5, 6))
    fixed = {"analysis0": axis.weights[:, None] * v_t, "synthesis0": v_s.T, "intercept0": v_b.T}
    W, B, incoming = rng.normal(size=(6, 5)), rng.normal(size=4), rng.normal(size=20)
    by_W, by_B = jax.jacobian(
        lambda W, B: jnp.tanh(continuous_layer({"w0": W, "b0": B}, fixed, 0, incoming[None]))[0], (0, 1)
    )(W, B)
    A = np.trapezoid(v_t * incoming[:, None], axis.points, axis=0)
    slope = 1 - np.tanh(v_b @ B + v_s @ (A @ W)) ** 2
    np.testing.assert_allclose(by_B, slope[:, None] * v_b, atol=2e-3)
    np.testing.assert_allclose(by_W, np.einsum("s,sc,d->sdc", slope, v_s, A), atol=2e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ffdnn", {}),
        ("ffbnn", {"basis_size": (5, 6, 7)}),
        ("ffbnn", {"basis": "wavelet"}),
        ("ffbnn", {"basis": "fourier"}),
    ],
)
def test_the_reported_functions_give_the_prediction_through_equation_8(name, settings):
    hours, hidden = 24 * TRAIN.X.grid**1.5, np.linspace(0, 1, 12)
    X, y = cl.Curves(10 + 3 * TRAIN.X.values, hours), cl.Curves(50 + 7 * TRAIN.y.values, 5 + TRAIN.y.grid)
    layout = {"neurons": (3, 2), "grid_size": 12, "activation": ("relu", "sigmoid"), "stopping": "validation"}
    model = fitted(name, X, y, **layout, **settings)
    neurons, t = [X.values[:5]], hours
    for layer, (count, activation, s) in enumerate(
        [(3, "relu", hidden), (2, "sigmoid", hidden), (1, "linear", y.grid)]
    ):
        sums = [
            model.intercept_function(s, layer, k)
            + sum(np.trapezoid(model.weight_function(s, t, layer, k, j) * H[:, None], t) for j, H in enumerate(neurons))
            for k in range(count)
        ]
        neurons, t = [ACTIVATIONS[activation](np, total) for total in sums], s
    np.testing.assert_allclose(neurons[0], model.predict(X[:5]), rtol=1e-4)


def test_the_training_penalty_is_equations_15_and_16_of_the_reported_functions():
    model = cl.make_model("ffbnn", neurons=2, basis_size=6, lambda_w=1e-12, stopping=None, steps=50, random_state=0)
    data = model._prepare(TRAIN.X, TRAIN.y)
    (candidate,), model = model._candidates(data), model.fit(TRAIN.X, TRAIN.y)
    u = np.linspace(0, 1, 801)

    def bend(values, axis):
        return np.gradient(np.gradient(values, u, axis=axis, edge_order=2), u, axis=axis, edge_order=2)

    units = (data.encoder.functions["x"].std, 1 / data.response.fpca.std)
    surfaces = [units[0] * model.weight_function(u, u, 0, k) for k in (0, 1)]
    surfaces += [units[1] * model.weight_function(u, u, 1, 0, j) for j in (0, 1)]
    expected = sum(np.trapezoid(np.trapezoid((bend(w, 0) + bend(w, 1)) ** 2, u), u) for w in surfaces)
    weights = dict(model.predictor_.replicas[0])
    weights["w0"] = np.where(np.arange(len(weights["w0"]))[:, None] < 6, weights["w0"], 0)
    assert candidate.job.network.penalty(weights, candidate.job.fixed, None, (0, 1)) == pytest.approx(
        expected, rel=0.02
    )


@pytest.mark.parametrize("name", NETWORKS)
def test_the_penalty_smooths_and_keeps_the_fit(name):
    u = np.linspace(0, 1, 32)
    plain, penalised = (
        fitted(name, neurons=2, stopping=None, lambda_b=b, lambda_w=w) for b, w in [(0, 1e-30), (1e-6, 1e-6)]
    )
    rough, smooth = (np.square(np.diff(m.weight_function(u, u), 2, axis=0)).sum() for m in (plain, penalised))
    assert smooth < 0.1 * rough
    assert error(penalised) < 0.5 * TEST.signal.values.std()


def test_cross_validation_picks_the_lambda_with_the_least_loss():
    model = fitted(neurons=2, lambda_w="cv", stopping=None, steps=100)
    assert len({row["lambda_w"] for row in model.selection_}) > 3
    assert model.settings_["lambda_w"] == min(model.selection_, key=lambda row: row["loss"])["lambda_w"]
    assert [history[-1, 0] for history in model.history_] == [100]


def test_search_covers_the_papers_architectures(monkeypatch):
    assert {shape.neurons for shape in cl.make_model("ffbnn", search=True)._shapes(False)} == {
        (1,),
        (2,),
        (4,),
        (1, 1),
        (2, 2),
        (4, 4),
    }
    monkeypatch.setattr("curvelearn.models.neural.continuous.SEARCH_NEURONS", ((1,), (4, 4)))
    monkeypatch.setattr("curvelearn.models.neural.continuous.SEARCH_GRIDS", (32,))
    assert fitted("ffdnn", search=True, steps=100).settings_["neurons"] == (4, 4)


@pytest.mark.parametrize("stopping", ["ensemble", "validation", "mean", "median", "max", "min", "weights", None])
def test_every_way_of_stopping_learns(stopping):
    model = fitted(stopping=stopping)
    assert error(model) < 0.3 * TEST.signal.values.std()
    assert len(model.predictor_.replicas) == (5 if stopping == "ensemble" else 1)


def test_the_last_network_stops_at_the_statistic_of_the_folds():
    noisy = cl.Curves(0.2 * TRAIN.y.values + np.random.default_rng(0).normal(size=TRAIN.y.shape))
    steps = [fitted(y=noisy, stopping=kind, steps=1000).history_[0][-1, 0] for kind in ("min", "mean", "max")]
    assert steps[0] < steps[1] < steps[2] <= 1000


def test_a_seed_repeats_a_fit():
    first, again, other = (np.asarray(fitted(random_state=seed).predict(TEST.X)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 1e-3


def test_the_batched_axis_gives_what_one_replica_at_a_time_gives():
    model, jobs = cl.make_model("ffbnn", steps=30, random_state=0), []
    for rows in (slice(100), slice(100, 200)):
        data = model._prepare(TRAIN.X[rows], TRAIN.y[rows])
        jobs.append(model._job(model._candidates(data)[0], data, data.splits(2)))
    with jax.default_matmul_precision("highest"):
        apart, together = ([o.history for job in run_jobs(jobs, batched) for o in job] for batched in (False, True))
    np.testing.assert_allclose(apart, together, rtol=0.02)


def test_fitting_together_equals_fitting_alone():
    problems = [(TRAIN.X, TRAIN.y), (TEST.X, TEST.y)]
    for model, (X, y) in zip(
        cl.fit_together(cl.make_model("ffbnn", steps=300, random_state=0), problems), problems, strict=True
    ):
        np.testing.assert_allclose(model.predict(X), fitted(X=X, y=y).predict(X), atol=0.05)


def test_gaps_in_the_response_are_masked():
    # If a gap counted as the mean curve, half of the signal would be lost.
    gappy = np.where(np.random.default_rng(0).random(TRAIN.y.shape) < 0.45, np.nan, TRAIN.signal.values)
    assert error(fitted(y=gappy, steps=600)) < 0.15 * TEST.signal.values.std()


def test_divergence_is_an_error():
    with pytest.raises(ValueError, match="diverged"):
        fitted(learning_rate=1e6)


@pytest.mark.parametrize("name", NETWORKS)
def test_scalars_alone_point_to_curves(name):
    with pytest.raises(ValueError, match=r"Curves\(X\)"):
        fitted(name, X=TRAIN.X.values)


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": "gelu"},
        {"activation": ("relu",) * 3},
        {"neurons": 0},
        {"lambda_w": -1},
        {"basis": "x"},
        {"stopping": "x"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        fitted(**settings)


def test_fitting_leaves_jax_settings_alone():
    fitted()
    assert not jax.config.jax_enable_x64
