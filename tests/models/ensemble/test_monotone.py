import numpy as np
import pytest
from scipy.optimize import lsq_linear

import curvelearn as cl
from curvelearn.functional.monotone import direction_for, projected

T = np.linspace(0, 1, 30)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def survival(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 2))
    return X, np.exp(-((T / (0.2 + 0.4 * X[:, :1] + rng.uniform(0, 0.1, (n, 1)))) ** (2 + 2 * X[:, 1:])))


def fitted(X, y, **settings):
    return cl.CurveRegressor(effort="low", align=False, random_state=0, **settings).fit(X, y)


def largest_rise(curves):
    rows, _, values = curves.points
    return np.diff(values)[np.diff(rows) == 0].max()


def test_everything_falls_if_the_training_curves_do(tmp_path):
    (X, y), (new, actual) = survival(50, 0), survival(40, 1)
    fitted(X, y).save(tmp_path / "m")
    model, given = cl.load(tmp_path / "m"), np.where(T < 0.3, actual, np.nan)
    assert model.monotone_ == "decreasing"
    assert largest_rise(fitted(X, y, monotone=None).predict(new)) > 1e-4
    gappy = cl.Curves(np.where(np.random.default_rng(0).random(actual.shape) < 0.5, actual, np.nan), T)
    for options in ({}, {"at": np.linspace(0, 1, 111)}, {"at": gappy}, {"given": given}):
        band, quantiles = model.predict_band(new, **options), model.predict_quantiles(new, **options)
        results = [model.predict(new, **options), *band, *quantiles.values(), *model.sample(new, 3, **options)]
        assert max(map(largest_rise, results)) <= 0
        assert (band.lower.points.values <= band.upper.points.values + 1e-12).all()
    for result in results:
        np.testing.assert_allclose(result.values[:, T < 0.3], actual[:, T < 0.3], atol=1e-9)


def test_draws_of_running_counts_stay_whole():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(60, 1))
    draws = np.asarray(fitted(X, rng.poisson(0.1 + X, (60, 12)).cumsum(axis=1)).sample(X, 5))
    assert (np.diff(draws) >= 0).all()
    assert (draws % 1 == 0).all()


def test_noisy_curves_are_monotone_only_on_request():
    X, y = survival(40, 0)
    y += np.random.default_rng(0).normal(0, 0.05, y.shape)
    assert fitted(X, y).monotone_ is None
    assert largest_rise(fitted(X, y, monotone="decreasing").predict(X)) <= 0
    with pytest.raises(ValueError, match="go the other way"):
        fitted(X, y, monotone="increasing")
    with pytest.raises(ValueError, match="monotone must be one of"):
        fitted(X, y, monotone="up")


def test_a_few_steps_are_no_rule():
    assert direction_for("auto", cl.Curves(np.arange(8.0).reshape(4, 2))) == 0
    assert direction_for("auto", cl.Curves(np.arange(40.0).reshape(4, 10))) == 1


def test_the_projection_is_the_nearest_monotone_curve():
    values, steps = np.random.default_rng(0).normal(size=(20, 9)), np.tri(9)
    nearest = [steps @ lsq_linear(steps, row, ([-np.inf, *[0] * 8], np.inf), "bvls").x for row in values]
    np.testing.assert_allclose(projected(values, 1), nearest, atol=1e-9)
    np.testing.assert_allclose(projected(-values, -1), -np.array(nearest), atol=1e-9)
