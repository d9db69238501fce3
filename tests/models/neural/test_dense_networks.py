"""NNBB, NNSS, NNBR, NNSR, NN and FNN. Most fits have 16 points and under 16 inputs, to share compiled code."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

import curvelearn as cl
from curvelearn.data.curves import Points
from curvelearn.datasets import make_rao_reimherr, make_wu_beaulac_cao
from curvelearn.models.neural.expansions import expansion

NAMES = ["nnbb", "nnss", "nnbr", "nnsr", "nn", "fnn"]
T = np.linspace(0, 1, 16)
TRAIN, TEST = slice(200), slice(200, None)


def fit(name, X, y, **settings):
    return cl.make_model(name, **{"folds": 3, "steps": 400, "random_state": 0} | settings).fit(X, y)


def signal(x, t=T):
    return 3 + t + x[:, :1] ** 2 * np.sin(np.pi * t) + x[:, 1:2] * np.cos(2 * np.pi * t)


def planted(noise=0.2):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 3))
    return x, signal(x) + noise * rng.standard_normal((300, 16))


def share_left(model, X, truth):
    """The squared error against the true signal, as a share of the mean curve's."""
    return np.mean((model.predict(X).values - truth) ** 2) / truth.var(axis=0).mean()


def cubic_splines(size, t=T, derivative=0):
    return BSpline(np.pad(np.linspace(0, 1, size - 2), 3, mode="edge"), np.eye(size), 3)(t, derivative)


@pytest.mark.parametrize("name", NAMES)
def test_a_planted_relation_is_learnt_and_survives_saving(name, tmp_path):
    x, y = planted()
    model = fit(name, x[TRAIN], y[TRAIN])
    assert share_left(model, x[TEST], signal(x[TEST])) < 0.02
    model.save(tmp_path / "a.model")
    loaded = cl.load(tmp_path / "a.model")
    np.testing.assert_array_equal(loaded.predict(x).values, model.predict(x).values)
    np.testing.assert_allclose(loaded.predict(x[:1]).values, model.predict(x).values[:1], rtol=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_gaps_are_not_taken_for_values(name):
    x, y = planted()
    y[np.random.default_rng(1).random(y.shape) < 0.35] = np.nan
    assert share_left(fit(name, x[TRAIN], y[TRAIN]), x[TEST], signal(x[TEST])) < 0.03


@pytest.mark.parametrize(("name", "most"), [("nnbr", 0.04), ("nnsr", 0.04), ("nnbb", 0.12)])
def test_responses_seen_four_times_each_at_their_own_times(name, most):
    x, _ = planted()
    rng = np.random.default_rng(1)
    times = rng.random((200, 4))
    values = signal(x[TRAIN], times) + 0.2 * rng.standard_normal(times.shape)
    y = cl.Curves.from_points(Points(np.arange(200).repeat(4), times.ravel(), values.ravel()), 200, domain=(0, 1))
    predicted, truth = fit(name, x[TRAIN], y).predict(x[TEST], at=T).values, signal(x[TEST])
    assert np.mean((predicted - truth) ** 2) < most * truth.var(axis=0).mean()


@pytest.mark.parametrize("name", ["nnbr", "nn", "fnn"])
def test_curves_as_inputs(name):
    train, test = make_rao_reimherr("cam", 400, input_points=12, response_points=16, random_state=0).split(300)
    assert share_left(fit(name, train.X, train.y), test.X, test.signal.values) < 0.06


@pytest.mark.parametrize("name", NAMES)
def test_24_curves_of_7_points_with_one_factor_give_the_group_means(name):
    group = np.array(["a", "b"] * 12)
    y = np.outer(group == "a", [0, 1, 3, 2, 2, 1, 0]) + 0.1 * np.random.default_rng(0).standard_normal((24, 7))
    predicted = fit(name, {"group": group}, y).predict({"group": group[:2]}).values
    np.testing.assert_allclose(predicted, [y[::2].mean(axis=0), y[1::2].mean(axis=0)], atol=0.15)


@pytest.mark.parametrize("name", ["nnbr", "nnss", "nn"])
@pytest.mark.parametrize("points", [1, 2, 16])
def test_a_constant_response_is_predicted_as_it_is(name, points):
    x, _ = planted()
    np.testing.assert_allclose(fit(name, x, np.full((300, points), 5.0)).predict(x).values, 5, atol=0.02)


@pytest.mark.parametrize("name", ["nnbr", "nn"])
def test_outlying_inputs_give_moderate_predictions(name):
    x, y = planted()
    predicted = fit(name, x, y, outliers="keep").predict(np.array([[1e9, 0, 0], [-50, 50, 1e200]])).values
    assert np.abs(predicted - y.mean()).max() < 3 * np.ptp(y)


@pytest.mark.parametrize("name", NAMES)
def test_surfaces_as_inputs_and_responses(name):
    rng = np.random.default_rng(0)
    z, (u, v) = rng.uniform(-2, 2, (300, 1, 1)), np.ix_(np.linspace(0, 1, 3), np.linspace(0, 1, 5))
    X, truth = cl.Surfaces(z * (u + v)), z**2 * (u - v**2)
    model = fit(name, X[TRAIN], cl.Surfaces(truth[TRAIN] + 0.1 * rng.standard_normal((200, 3, 5))))
    assert share_left(model, X[TEST], truth[TEST]) < 0.02


@pytest.mark.parametrize("name", ["nnbb", "nnbr"])
def test_validation_finds_the_planted_number_of_splines_and_their_coefficients(name):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 3))
    coefficients = 1 + x @ rng.standard_normal((3, 9))
    model = fit(name, x, coefficients @ cubic_splines(9).T + 0.2 * rng.standard_normal((300, 16)))
    assert model.settings_["size"] == 9
    np.testing.assert_allclose(model.output_functions().values, cubic_splines(9).T, atol=1e-12)
    assert np.mean((model.predict_coefficients(x) - coefficients) ** 2) < 0.01
    np.testing.assert_allclose(model.predict_coefficients(x) @ cubic_splines(9).T, model.predict(x).values)


def test_validation_keeps_a_weak_component_that_a_variance_cut_drops():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (300, 3))
    y = 20 * x[:, :1] + x[:, 1:2] * np.cos(np.pi * T) + 0.1 * rng.standard_normal((300, 16))
    cut, chosen = (fit("nnsr", x[TRAIN], y[TRAIN], size=size) for size in (0.99, None))
    assert cut.settings_["size"] == 1 < chosen.settings_["size"]
    cut_error, chosen_error = (np.mean((m.predict(x[TEST]).values - y[TEST]) ** 2) for m in (cut, chosen))
    assert chosen_error < cut_error / 3


@pytest.mark.parametrize(("penalty", "strength"), [("curvature", 1e-3), ("curvature", 10.0), ("difference", 0.05)])
def test_a_penalised_fit_reaches_the_penalised_spline_of_the_signal(penalty, strength):
    x, y = planted(noise=0.0)
    model = fit("nnbr", x, y, size=10, penalty=penalty, smoothing=strength, stopping=None, steps=1000)
    fine = (np.arange(2000) + 0.5) / 2000
    rough = cubic_splines(10, fine, 2) / np.sqrt(2000) if penalty == "curvature" else np.diff(np.eye(10), 2, axis=0)
    basis = cubic_splines(10)
    weighted = basis.T * np.r_[0.5, np.ones(14), 0.5] / 15
    smoothed = (basis @ np.linalg.solve(weighted @ basis + strength * rough.T @ rough, weighted @ y.T)).T
    assert np.mean((model.predict(x).values - smoothed) ** 2) < 0.01 * np.mean((y - smoothed) ** 2)


@pytest.mark.parametrize("smoothing", ["curves", "points"])
def test_cross_validation_smooths_straight_lines_more_than_waves(smoothing):
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(-2, 2, (40, 1)), rng.standard_normal((40, 16))
    settings = {"penalty": "curvature", "smoothing": smoothing, "steps": 100}
    lines, waves = (fit("nnbr", x, 3 * x * shape + noise, **settings) for shape in (T, np.sin(5 * np.pi * T)))
    assert lines.settings_["lambda"] >= 1e-4 > waves.settings_["lambda"]


def test_a_periodic_fourier_fit_joins_its_ends():
    x, _ = planted()
    hours = np.arange(16.0)
    y = cl.Curves(x[:, :1] * np.sin(2 * np.pi * hours / 16), hours, periodic=True)
    predicted = fit("nnbr", x, y, basis="fourier", size=3).predict(x, at=[0, 4, 16]).values
    np.testing.assert_allclose(predicted, x[:, :1] * [0, 1, 0], atol=0.1)


def test_the_curvature_of_a_surface_is_that_of_its_two_axes():
    u, v = np.ix_(np.linspace(0, 1, 9), np.linspace(0, 1, 12))
    fpca = cl.FPCA.fit(cl.Surfaces(np.arange(5)[:, None, None] * (u + v)))
    space = expansion(fpca, "bspline", 5)
    c = space.coefficients((u**2 + v**3).ravel())
    assert c @ space.roughness("curvature") @ c == pytest.approx(4 + 12)


@pytest.mark.parametrize("points", [7, 24, 60])
def test_as_many_splines_as_points_stay_well_conditioned(points):
    fpca = cl.FPCA.fit(cl.Curves(np.random.default_rng(0).standard_normal((9, points))))
    functions = expansion(fpca, "bspline", 64).functions
    assert functions.shape == (points, points) and np.linalg.cond(functions) < 10


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("nnbr", {"output": "grid"}, "output must be one of"),
        ("nnbr", {"size": 0.99}, "size must be a whole number"),
        ("nnsr", {"size": 1.5}, "share of the variance"),
        ("nnss", {"penalty": "curvature"}, "Use 'nnbr'"),
        ("nnbr", {"penalty": "difference", "basis": "fourier"}, "needs basis='bspline'"),
        ("nnbr", {"smoothing": "cv"}, "unless 'curves' or 'points'"),
        ("nn", {"hidden": (8, 8), "activation": ["relu"] * 3}, "activation has 3 entries"),
        ("fnn", {"input_size": 0}, "input_size must be"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(name, *planted(), **settings)


def test_a_weak_cubic_effect_is_found_among_twenty_inputs():
    train, test = make_wu_beaulac_cao(1, 2200, random_state=120).split(1800)
    model = cl.make_model("nnbr", folds=3, random_state=0).fit(train.X, train.y)
    assert np.mean((model.predict(test.X).values - test.signal.values) ** 2) < 0.4  # a tenth of the noise


@pytest.mark.parametrize("settings", [{"stopping": None}, {"stopping": "validation"}, {"time_ordered": True}])
def test_the_size_is_chosen_under_other_ways_of_stopping(settings):
    x, y = planted()
    model = fit("nnbr", x[TRAIN], y[TRAIN], **settings)
    assert model.size_errors_[model.settings_["size"]] < model.size_errors_[4]
    assert share_left(model, x[TEST], signal(x[TEST])) < 0.02
