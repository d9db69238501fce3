import subprocess
import sys

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import curvelearn as cl

SMALL = {"neurons": (12, 12), "steps": 400, "folds": 2, "learning_rate": 0.02, "random_state": 0}
N = 120  # rows to train on; the rest test


def fields(rng, height, width, blur=1.0, n=N + 30):
    values = gaussian_filter(rng.normal(size=(n, height, width)), (0, blur, blur), mode="wrap")
    return values / values.std()


def with_gaps(rng, values, share=0.1):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def rows(X, chosen):
    return {name: column[chosen] for name, column in X.items()}


def share_left(model, X, truth):
    """Test error as a share of the mean's."""
    predicted = np.asarray(model.predict(rows(X, slice(N, None))))
    return np.sqrt(np.mean((predicted - truth[N:]) ** 2) / np.mean((truth[:N].mean(axis=0) - truth[N:]) ** 2))


def fitted(name, X, y, **settings):
    return cl.make_model(name, **SMALL | settings).fit(rows(X, slice(N)), y[:N])


@pytest.fixture(scope="module")
def local():
    """A nonlinear effect of a neighbour, which no linear map has."""
    x = fields(np.random.default_rng(100), 24, 7)
    truth = np.abs(np.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1])
    X = {"x": cl.Surfaces(x)}
    return fitted("ffbnn", X, cl.Surfaces(truth)), X, truth


def test_a_local_effect_is_learnt(local):
    assert share_left(*local) < 0.2


def test_one_row_and_other_points_are_predicted(local):
    model, X, _ = local
    whole = model.predict(X)
    np.testing.assert_allclose(model.predict(rows(X, [7])).values, whole.values[[7]], atol=1e-4)
    part = model.predict(X, at=(whole.grid[0][::2], whole.grid[1]))
    np.testing.assert_allclose(part.values, whole.values[:, ::2], atol=1e-9)


def test_a_saved_model_predicts_without_jax(local, tmp_path):
    model, X, _ = local
    model.save(tmp_path / "model")
    np.savez(tmp_path / "case.npz", x=X["x"].values, y=model.predict(X).values)
    script = (
        "import sys, numpy as np, curvelearn as cl; case = np.load('case.npz');"
        "y = cl.load('model').predict({'x': cl.Surfaces(case['x'])});"
        "np.testing.assert_allclose(y.values, case['y'], atol=1e-5); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_lone_fold_is_held_out_of_its_own_predictor_only(local):
    _, X, truth = local
    model = cl.make_model("ffbnn", **SMALL)
    data = model._prepare(rows(X, slice(N)), truth[:N])
    fold = data.splits(5)[0]
    trained = model._fit_splits(data, [fold])
    assert (len(trained.by_fold), len(trained.by_fold[0].replicas), len(trained.predictor.replicas)) == (1, 1, 2)
    assert data.squared_error(trained.by_fold[0].predict(data.features[fold.test]), fold.test) < 0.05


def test_different_grids_with_gaps_a_number_and_a_category():
    rng = np.random.default_rng(101)
    x, z, kind = fields(rng, 12, 16, blur=2), rng.normal(size=N + 30), rng.choice(["a", "b", "c"], N + 30)
    truth = (x**2).reshape(-1, 3, 4, 4, 4).mean(axis=(2, 4)) + (z + 2 * (kind == "b"))[:, None, None]
    X = {"x": cl.Surfaces(with_gaps(rng, x)), "z": z, "kind": kind}
    assert share_left(fitted("ffdnn", X, cl.Surfaces(with_gaps(rng, truth))), X, truth) < 0.3


def test_two_surfaces_to_a_curve_with_gaps():
    rng = np.random.default_rng(102)
    x, other, t = fields(rng, 8, 8), fields(rng, 3, 4), np.linspace(0, 1, 20)
    truth = np.outer(4 * np.abs(x).mean(axis=(1, 2)), np.sin(6 * t)) + np.outer(other[:, 0].mean(axis=1), t)
    X = {"x": cl.Surfaces(x), "other": cl.Surfaces(other)}
    assert share_left(fitted("ffbnn", X, cl.Curves(with_gaps(rng, truth))), X, truth) < 0.5


def test_a_constant_response_is_predicted_exactly(local):
    _, X, truth = local
    model = fitted("ffbnn", X, np.full_like(truth, 1e-3), steps=25)
    np.testing.assert_allclose(model.predict(X).values, 1e-3, rtol=1e-6)


def test_a_curve_and_a_number_to_a_surface():
    rng = np.random.default_rng(103)
    (a, b), u = rng.uniform(0.2, 0.8, (2, N + 30)), np.linspace(0, 1, 8)
    truth = np.exp(-((u[:, None] - a[:, None, None]) ** 2 + (u - b[:, None, None]) ** 2) / 0.1)
    X = {"a": a, "curve": cl.Curves(np.outer(b, np.sin(3 * u)))}
    assert share_left(fitted("ffdnn", X, cl.Surfaces(truth)), X, truth) < 0.25


def test_detail_within_a_patch_is_kept():
    x = np.random.default_rng(104).normal(size=(N + 30, 9, 11))
    X = {"x": cl.Surfaces(x)}
    assert share_left(fitted("ffdnn", X, cl.Surfaces(x), grid_size=6, activation="linear"), X, x) < 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": True}, "are for curves"),
        ({"lambda_w": "cv"}, "are for curves"),
        ({"lambda_b": 0.1}, "are for curves"),
        ({"grid_size": 500}, "With Surfaces, grid_size"),
        ({"basis_size": 100}, "With Surfaces, basis_size"),
        ({"neurons": ()}, "at least one hidden layer"),
        ({"activation": ("relu", "tanh")}, "4 hidden layers"),
    ],
)
def test_settings_that_do_not_suit_surfaces_are_refused(settings, message):
    surfaces = cl.Surfaces(np.zeros((6, 3, 4)))
    with pytest.raises(ValueError, match=message):
        cl.make_model("ffbnn", **settings).fit(surfaces, surfaces)


def test_weights_of_a_surface_network_are_not_evaluated(local):
    with pytest.raises(ValueError, match="fitted on Surfaces"):
        local[0].weight_function([0.5], [0.5])
    with pytest.raises(ValueError, match="fitted on Surfaces"):
        local[0].intercept_function([0.5])
