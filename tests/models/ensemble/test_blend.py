import numpy as np
import pytest
from scipy.optimize import nnls

import curvelearn as cl
from curvelearn.evaluation.scores import rmse
from curvelearn.models.ensemble.trees import TreesRegressor
from curvelearn.models.ensemble.weights import blend_weights, simplex_least_squares, worth_finishing

T = np.linspace(0, 1, 12)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def blend(**settings):
    return cl.CurveRegressor(random_state=0, **settings)


def weights_of(model):
    return {member["name"]: member["weight"] for member in model.members_}


def test_weights_are_inverse_variances_for_independent_errors():
    errors = [sd * np.random.default_rng(k).normal(size=(3000, 5)) for k, sd in enumerate([1, 2, 100])]
    products = np.einsum("aij,bij->iab", errors, errors)[:, None]
    weights = blend_weights(products, np.arange(3000), np.random.default_rng(0))
    np.testing.assert_allclose(weights[:, 0], [0.8, 0.2, 0], atol=0.02)


def test_weights_on_the_simplex_are_those_of_scipy():
    errors = np.random.default_rng(0).normal(size=(200, 12, 8)) * np.logspace(-2, 1, 8)
    errors += 3 * errors[..., 4:5]
    expected = np.array([nnls(np.vstack([own, np.ones(8)]), np.append(np.zeros(12), 1))[0] for own in errors])
    found = simplex_least_squares(errors.swapaxes(1, 2) @ errors)
    np.testing.assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=2e-3)


def test_a_member_is_dropped_only_if_it_adds_nothing():
    own, other = np.random.default_rng(0).normal(size=(2, 200, 5))
    assert worth_finishing(own, other, np.ones((200, 5)))
    assert not worth_finishing(own, own + other, np.ones((200, 5)))


def test_trees_as_arrays_find_a_step():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 1))
    model = TreesRegressor(random_state=0).fit(x, (x > 0) * T)
    np.testing.assert_allclose(model.predict([[-0.5], [0.5]]), [0 * T, T], atol=1e-6)


def test_the_local_network_wins_on_thresholds_and_the_summary_says_so():
    train, test = cl.datasets.make_threshold(500, random_state=0).split(300)
    model = blend().fit(train.X, train.y)
    assert weights_of(model)["local network"] > 0.6
    assert sum(weights_of(model).values()) == pytest.approx(1)
    assert rmse(test.signal, model.predict(test.X)) < 0.15
    assert model.validation_.rmse == pytest.approx(rmse(test.y, model.predict(test.X)), rel=0.1)
    assert all(word in model.summary() for word in ("local network", "mean curve", "unbounded"))


@pytest.mark.parametrize("n", [30, 200])
def test_pure_noise_is_not_reported_or_predicted_as_signal(n):
    rng = np.random.default_rng(n)
    X, y = rng.normal(size=(n + 300, 8)), rng.normal(size=(n + 300, 1)) * (1 + T)
    model = blend().fit(X[:n], y[:n])
    assert model.validation_.rmse > 0.93 * model.validation_.mean_curve_rmse
    assert rmse(cl.Curves(y[n:]), model.predict(X[n:])) < 1.12 * np.sqrt(np.mean((y[n:] - y[:n].mean(axis=0)) ** 2))


def test_groups_stop_repeated_subjects_from_flattering_the_score():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(40), 4)
    X = rng.normal(size=(40, 4))[subject] + 0.01 * rng.normal(size=(160, 4))
    y = rng.normal(size=(40, 1))[subject] * (1 + T) + 0.05 * rng.normal(size=(160, 12))
    for groups in (subject, None):  # without them, the nearly equal inputs give the subjects away
        validation = blend(effort="low").fit(X, y, groups=groups).validation_
        assert validation.rmse > 0.9 * validation.mean_curve_rmse


def test_time_order_validates_forward_and_follows_a_trend():
    rng, day = np.random.default_rng(0), np.arange(300.0)
    X = np.c_[day, rng.normal(size=300)]
    signal = 0.02 * X[:, :1] * (1 + T) + np.sin(2 * X[:, 1:]) * T
    model = blend(time_ordered=True).fit(X[:200], (signal + 0.1 * rng.normal(size=signal.shape))[:200])
    assert model.out_of_fold_.rows.tolist() == list(range(100, 200))
    assert "forward" in model.summary()
    assert np.abs(np.asarray(model.predict(X[280:])) - signal[280:]).mean() < 0.3  # staying flat would miss by 2.7


def test_a_record_heatwave_is_flagged_not_flattened_and_less_certain():
    rng = np.random.default_rng(0)

    def weather(levels):
        return cl.Curves(levels[:, None] + 4 * np.sin(np.pi * T) + 0.3 * rng.normal(size=(len(levels), 12)))

    X = weather(rng.uniform(5, 30, 300))
    model = blend().fit(X, 100 + 5 * np.maximum(X.values - 22, 0) + rng.normal(size=X.shape))
    new = weather(np.array([20.0, 29.0, 36.0, 45.0]))
    assert model.outside_range(new).tolist() == [False, False, True, True]
    with pytest.warns(cl.OutsideRangeWarning, match="2 of 4 rows"):
        predicted = np.asarray(model.predict(new)).mean(axis=1)
    truth = (100 + 5 * np.maximum(new.values - 22, 0)).mean(axis=1)
    assert (predicted[2:] - truth[1] > 0.6 * (truth[2:] - truth[1])).all()
    lower, upper = model.predict_band(new)
    widths = (upper.values - lower.values).mean(axis=1)
    assert widths[3] > widths[2] > 1.2 * widths[1]


def test_a_skewed_response_is_predicted_by_its_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (900, 2))
    mean = np.exp(1.5 * X[:, :1] + X[:, 1:] * T)
    model = blend().fit(X[:500], (mean * rng.gamma(3, 1 / 3, mean.shape))[:500])
    assert np.mean(model.predict(X[500:])) == pytest.approx(mean[500:].mean(), rel=0.03)


def test_counts_stay_non_negative_unless_told_otherwise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    y, new = rng.poisson(np.maximum(3 * X * T + 1, 0)), np.array([[-2.0], [-1.0]])
    floored = blend(models=["linear"]).fit(X, y)
    results = [
        floored.predict(new, at=np.linspace(0, 1, 50)),
        floored.predict_band(new).lower,
        *floored.sample(new, 20),
    ]
    assert min(np.min(result) for result in results) == 0
    assert "at least 0" in floored.summary()
    assert np.min(blend(models=["linear"], response_range=None).fit(X, y).predict_band(new).lower) < 0
    assert np.max(blend(models=["linear"], response_range=(None, 2)).fit(X, y).predict_band(-new).upper) == 2


@pytest.mark.parametrize(("effort", "tolerance"), [("low", 1e-6), ("normal", 0.04)])  # training magnifies rounding
def test_shifting_and_rescaling_change_only_the_units(effort, tolerance):
    train, test = cl.datasets.make_lagged(130, random_state=0).split(120)

    def moved(X):
        return {name: cl.Curves(1000 * curves.values - 7, 5 + 24 * curves.grid) for name, curves in X.items()}

    plain = blend(effort=effort).fit(train.X, train.y)
    other = blend(effort=effort).fit(moved(train.X), cl.Curves(1e-3 * train.y.values - 40, 5 + 24 * train.y.grid))
    for result in (cl.CurveRegressor.predict, lambda model, X: model.predict_band(X).upper):
        difference = 1e3 * (result(other, moved(test.X)).values + 40) - result(plain, test.X).values
        assert np.sqrt(np.mean(difference**2)) < tolerance


def test_one_named_model_keeps_its_own_predictions():
    train, _ = cl.datasets.make_lagged(100, random_state=0).split(100)
    alone = cl.make_model("linear", random_state=0).fit(train.X, train.y)
    np.testing.assert_allclose(blend(models=["linear"]).fit(train.X, train.y).predict(train.X), alone.predict(train.X))


def test_high_effort_adds_members():
    train, _ = cl.datasets.make_rao_reimherr("cam", 60, input_points=12, response_points=8, random_state=0).split(60)
    low, high = (set(weights_of(blend(effort=effort).fit(train.X, train.y))) for effort in ("low", "high"))
    assert low == {"linear", "kernel"} and high > {"linear", "kernel", "additive", "ffbnn", "gated network"}


@pytest.mark.parametrize(
    "settings", [{"effort": "max"}, {"models": []}, {"response_range": (3, 1)}, {"response_range": "x"}]
)
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        blend(**settings).fit(np.eye(5), np.eye(5))


@pytest.mark.parametrize("second_visits", [0.0, 0.1])
def test_full_curves_after_training_on_single_visits_beat_the_mean_curve(second_visits):
    train, test = cl.datasets.make_rao_reimherr("cam", 600, random_state=1).split(400)
    rng = np.random.default_rng(1)
    visited = rng.random(train.X.shape).argsort(axis=1) < 1 + (rng.random((400, 1)) < second_visits)
    model = blend(effort="low").fit(cl.Curves(np.where(visited, train.X.values, np.nan)), train.y)
    assert rmse(test.signal, model.predict(test.X)) < np.sqrt(test.signal.values.var(axis=0).mean())


def test_warnings_point_at_the_users_line():
    X, y, _ = cl.datasets.make_rao_reimherr("linear", 30, input_points=8, response_points=6, random_state=0)
    y.values[0] = np.nan
    with pytest.warns(UserWarning) as caught:
        model = blend(effort="low").fit({"x": X, "kind": ["a", "b"] * 15}, y)
        model.predict_band({"x": X[:1], "kind": ["c"]})
    assert [warning.filename for warning in caught] == [__file__] * 3
