"""What the linear, additive, quadratic and index models share, and what each fits exactly."""

import numpy as np
import pytest

import curvelearn as cl
from curvelearn.data.curves import Points
from curvelearn.datasets import make_rao_reimherr
from curvelearn.datasets.simulation import matern_curves
from curvelearn.evaluation.scores import rmse
from curvelearn.models.base import predict_in_blocks

NAMES = ["linear", "additive", "quadratic", "index"]
every_model = pytest.mark.parametrize("name", NAMES)
T = np.linspace(0, 1, 12)


def error(model, X, y):
    return rmse(y, model.predict(X, at=y))


def mixed(n=150, seed=0):
    """Inputs, a response with noise 0.2, and its signal."""
    rng = np.random.default_rng(seed)
    x, z, g = matern_curves(rng, n, 10), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    signal = np.outer(x.mean(axis=1) + z + (g == "a"), 1 + np.sin(3 * T))
    return {"x": cl.Curves(x), "z": z, "g": g}, signal + rng.normal(0, 0.2, signal.shape), cl.Curves(signal)


@pytest.mark.parametrize(
    ("name", "scenario"), [*zip(NAMES, ["linear", "cam", "quadratic", "single_index"], strict=True)]
)
def test_each_model_reaches_the_noise_floor_on_its_own_simulation(name, scenario):
    train, test = make_rao_reimherr(scenario, random_state=0).split(600)
    assert error(cl.make_model(name).fit(train.X, train.y), test.X, test.y) < 1.02 * rmse(test.y, test.signal)


def test_index_finds_two_indices_that_have_no_linear_effect():
    train, test = make_rao_reimherr("multiple_index", random_state=0).split(600)
    index, linear = (cl.make_model(name).fit(train.X, train.y) for name in ("index", "linear"))
    assert error(index, test.X, test.y) ** 2 - 1 < 0.2 * (error(linear, test.X, test.y) ** 2 - 1)
    assert index.indices(test.X).shape[1] >= 2


def test_index_directions_are_the_planted_ones_in_the_users_units():
    rng, s = np.random.default_rng(0), np.linspace(0, 10, 21)
    x, z, g = 3 * matern_curves(rng, 400, 21, 0.2), rng.normal(5, 2, 400), rng.choice(["a", "b"], 400)
    u = np.trapezoid(x * np.sin(s / 3), s) / 10 + 0.5 * z + (g == "b")
    X = {"x": cl.Curves(x, s), "z": z, "g": g}
    model = cl.IndexRegressor(1).fit(X, np.cos(np.outer(u, T) / 2) + rng.normal(0, 0.05, (400, 12)))
    found = model.directions()
    unit = found["z"][0] / 0.5
    assert abs(unit) == pytest.approx(1 / u.std(), rel=0.03)
    assert (found["g"]["b"] - found["g"]["a"])[0] / unit == pytest.approx(1, rel=0.05)
    np.testing.assert_allclose(found["x"].values[0] / unit, np.sin(s / 3) / 10, atol=0.02)
    np.testing.assert_allclose(model.indices(X)[:, 0] / unit, u - u.mean(), atol=0.1)


def test_additive_fits_smooth_numbers_and_concurrent_thresholds():
    rng = np.random.default_rng(0)
    x, z = matern_curves(rng, 300, 12, 0.1), rng.uniform(-3, 3, 300)
    signal = np.logaddexp(0, 2 * x) * (1 + T) + np.outer(np.sin(2 * z), T)
    X = {"x": cl.Curves(x), "z": z}
    model = cl.AdditiveRegressor("concurrent").fit(X, signal + rng.normal(0, 0.3, signal.shape))
    assert error(model, X, cl.Curves(signal)) < 0.08


def test_quadratic_multiplies_different_inputs_unless_told_not_to():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    signal = np.outer(X[:, 7] * X[:, 41] + X[:, 7] + X[:, 41], T)
    y = signal + rng.normal(0, 0.1, signal.shape)
    errors = [error(cl.QuadraticRegressor(wanted).fit(X, y), X, cl.Curves(signal)) for wanted in (True, False)]
    assert errors[0] < 0.1 and errors[1] > 0.3


@every_model
def test_an_extreme_input_moves_the_prediction_no_faster_than_a_line(name):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 1))
    model = cl.make_model(name, outliers="keep").fit(z, z**2 * T + rng.normal(0, 0.1, (200, 12)))
    near, far, further = model.predict(np.array([[100.0], [200.0], [300.0]])).values
    np.testing.assert_allclose(further - far, far - near, atol=1e-6)


@every_model
def test_saving_and_single_rows_keep_the_predictions(name, tmp_path):
    X, y, signal = mixed()
    model = cl.make_model(name).fit(X, y)
    assert error(model, X, signal) < 0.06
    model.save(tmp_path / "model")
    one = cl.load(tmp_path / "model").predict({key: column[3:4] for key, column in X.items()})
    np.testing.assert_allclose(one.values, model.predict(X).values[3:4], atol=1e-10)


@every_model
def test_sparse_responses_are_fitted(name):
    X, _, _ = mixed(300)
    rng, rows = np.random.default_rng(1), np.repeat(np.arange(300), 3)
    times, size = rng.random(900), (X["x"].values.mean(axis=1) + X["z"] + (X["g"] == "a"))[rows]
    truth, y = (
        cl.Curves.from_points(Points(rows, times, size * (1 + np.sin(3 * times)) + noise), 300)
        for noise in (0, rng.normal(0, 0.2, 900))
    )
    assert error(cl.make_model(name).fit(X, y), X, truth) < 0.15


@every_model
def test_rows_of_tiny_weight_are_ignored(name):
    X, y, signal = mixed(200)
    spoiled = np.arange(200) % 4 == 0
    model = cl.make_model(name).fit(X, np.where(spoiled[:, None], -y, y), sample_weight=np.where(spoiled, 1e-6, 1))
    assert error(model, X, signal) < 0.1


@every_model
def test_groups_stop_repeated_subjects_from_being_memorised(name):
    rng, subject = np.random.default_rng(0), np.arange(200) // 8
    X, y = rng.normal(size=(25, 30))[subject], matern_curves(rng, 25, 12)[subject] + rng.normal(0, 0.05, (200, 12))
    new = rng.normal(size=(100, 30))
    for groups in (subject, None):  # without them, the repeated inputs give the subjects away
        assert cl.make_model(name).fit(X, y, groups=groups).predict(new).values.std(0).mean() < 0.05


def test_time_order_stops_drifting_inputs_from_being_trusted():
    sizes = np.zeros(2)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(300, 20)).cumsum(axis=0), np.outer(rng.normal(size=300).cumsum(), 1 + T)
        models = (cl.LinearRegressor(time_ordered=ordered).fit(X, y) for ordered in (True, False))
        sizes += [sum(np.square(beta.values).sum() for beta in model.coefficients().values()) for model in models]
    assert sizes[0] < 0.75 * sizes[1]


@every_model
def test_a_folds_predictor_does_not_learn_its_test_rows(name):
    X, y, _ = mixed(60)
    model = cl.make_model(name, random_state=0)
    data = model._prepare(X, y)
    folds = data.splits(3)
    trained = model._fit_splits(data, folds)
    inside, outside = (
        sum(
            data.squared_error(predict_in_blocks(predictor, data.features[fold.test], 12), fold.test)
            for predictor, fold in zip(predictors, folds, strict=True)
        )
        for predictors in ([trained.predictor] * 3, trained.by_fold)
    )
    assert inside < outside < 2 * inside


@every_model
def test_small_and_degenerate_data(name):
    rng, model = np.random.default_rng(0), cl.make_model(name)
    arm, wave = np.array(["a", "b"] * 12), np.sin(np.linspace(0, 6, 100))
    signal = np.outer(arm == "a", wave)
    model.fit({"arm": arm}, signal + rng.normal(0, 0.5, signal.shape))
    assert error(model, {"arm": arm}, cl.Curves(signal)) < 0.5 * 0.5 / np.sqrt(12)  # half that of the group means
    z = rng.normal(size=(55, 8))
    assert model.fit(z, z[:, :1] * T[:7] + rng.normal(0, 0.01, (55, 7))).score(z, z[:, :1] * T[:7]) > 0.99
    np.testing.assert_allclose(model.fit(z, np.full((55, 3), 7.0)).predict(z).values, 7)
    constant = {"x": cl.Curves(np.ones((55, 4))), "z": np.ones(55)}
    assert np.ptp(model.fit(constant, z).predict(constant).values, axis=0).max() < 1e-12


@every_model
def test_units_do_not_matter(name):
    X, y, _ = mixed()
    rescaled = X | {"x": cl.Curves(1e4 * X["x"].values + 3, np.linspace(100, 700, 10)), "z": 1e-3 * X["z"]}
    expected = cl.make_model(name).fit(X, y).predict(X).values
    np.testing.assert_allclose(
        cl.make_model(name).fit(rescaled, 50 * y).predict(rescaled).values / 50, expected, atol=1e-3
    )


@pytest.mark.parametrize("name", ["linear", "additive"])
def test_the_curve_that_matters_among_many_keeps_its_detail(name):
    rng = np.random.default_rng(0)
    X = {f"x{number}": cl.Curves(matern_curves(rng, 150, 12, 0.1)) for number in range(60)}
    signal = cl.Curves(X["x37"].values)
    assert error(cl.make_model(name).fit(X, signal.values + rng.normal(0, 0.1, (150, 12))), X, signal) < 0.08
