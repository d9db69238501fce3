import numpy as np
import pytest
from scipy.signal import find_peaks

import curvelearn as cl

T = np.linspace(0, 1, 80)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning", "error::curvelearn.OutlierWarning")


def moving_peak(n, seed, width=0.04):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (n, 1))
    centres, heights = 0.5 + 0.2 * x + rng.normal(0, 0.05, (n, 1)), rng.normal(1, 0.1, (n, 1))
    return x, cl.Curves(heights * np.exp(-0.5 * ((T - centres) / width) ** 2) + rng.normal(0, 0.01, (n, len(T))), T)


def fitted(X, y, **settings):
    return cl.CurveRegressor(effort="low", random_state=0, **settings).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted(*moving_peak(150, 0))


def test_draws_have_one_peak_of_the_right_height_at_the_right_time(model):
    draws = np.asarray(model.sample([[0.5]], 400))[:, 0]
    assert model.aligned_
    assert "Timing" in model.summary()
    assert np.mean([len(find_peaks(draw, prominence=0.15)[0]) != 1 for draw in draws]) < 0.02
    assert (draws.max(axis=1).mean(), draws.max(axis=1).std()) == pytest.approx((1, 0.1), abs=0.03)
    assert (T[draws.argmax(axis=1)].mean(), T[draws.argmax(axis=1)].std()) == pytest.approx((0.6, 0.05), abs=0.015)


def test_auto_predicts_the_mean_and_true_the_typical_curve(model):
    width = np.hypot(0.04, 0.05)
    mean = 0.04 / width * np.exp(-0.5 * ((T - 0.6) / width) ** 2)
    assert np.abs(model.predict([[0.5]]).values - mean).max() < 0.1
    typical = fitted(*moving_peak(150, 0), align=True).predict([[0.5]]).values[0]
    assert (typical.max(), T[typical.argmax()]) == pytest.approx((1, 0.6), abs=0.04)


def test_given_points_are_kept_and_a_saved_model_draws_alike(model, tmp_path):
    X, y = moving_peak(4, 1)
    given = np.where((T < 0.3) & (np.arange(4) < 2)[:, None], y.values, np.nan)
    draws = np.asarray(model.sample(X, 3, given=given))
    np.testing.assert_allclose(draws[0][~np.isnan(given)], given[~np.isnan(given)])
    model.save(tmp_path / "m")
    np.testing.assert_allclose(cl.load(tmp_path / "m").sample(X, 3, given=given), draws)


def test_a_narrow_peak_at_a_rare_time_is_no_bad_reading_but_a_code_is():
    X, y = moving_peak(200, 5, width=0.015)
    assert cl.LinearRegressor().fit(X, y).outliers_.empty
    y.values[7, 3:9] = -999
    with pytest.warns(cl.OutlierWarning):
        assert set(cl.LinearRegressor().fit(X, y).outliers_["id"]) == {7}


def test_it_works_forward_in_time_with_a_running_number():
    X, y = moving_peak(80, 2)
    model = fitted({"x": X[:, 0], "day": np.arange(80.0)}, y, time_ordered=True, align=True)
    assert model.predict({"x": [-0.5], "day": [81.0]}).values.max() == pytest.approx(1, abs=0.1)


def test_ordinary_curves_are_left_alone():
    X, y, _ = cl.datasets.make_threshold(60, random_state=0)
    assert not fitted(X, y).aligned_
    with pytest.raises(ValueError, match="needs dense curves of at least 16 points"):
        fitted(X, y.values[:, :5], align=True)
