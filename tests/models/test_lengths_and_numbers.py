import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_predict

import curvelearn as cl

DAYS = np.arange(40.0)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def wandering(rng, n):
    return rng.normal(size=(n, 5)) @ np.cos(np.pi * np.arange(5)[:, None] * DAYS / 40) / 2


def stays(n, seed):
    rng = np.random.default_rng(seed)
    last, values = rng.integers(10, 40, n), wandering(rng, n)
    return cl.Curves(np.where(last[:, None] >= DAYS, values, np.nan), DAYS, name="pulse"), last


def test_lengths_run_from_the_first_observed_time_to_the_last():
    curves = cl.Curves([[np.nan, 1, np.nan, 1], [np.nan] * 4, [1, np.nan, np.nan, np.nan]], [0, 2, 3, 7])
    np.testing.assert_array_equal(curves.lengths, [5, np.nan, 0])


@pytest.mark.parametrize("as_long", [False, True])
def test_the_length_of_an_input_counts(as_long, tmp_path):
    (x, last), (new, new_last) = stays(100, 0), stays(50, 1)
    x, new = (cl.Curves.from_long(own.to_long()) if as_long else own for own in (x, new))
    y = np.outer(last, [1, 2, 3]) + np.random.default_rng(0).normal(0, 0.1, (100, 3))
    model = cl.CurveRegressor(effort="low", random_state=0).fit({"pulse": x}, y)
    assert list(model.feature_names_in_) == ["pulse"]
    assert cl.explain.importance(model, {"pulse": x}, y).index[0] == "pulse (length)"
    model.save(tmp_path / "m")
    band = cl.load(tmp_path / "m").predict_band(new)
    assert np.abs(np.array(band) - np.outer(new_last, [1, 2, 3])).max() < 0.6


def test_visits_at_random_times_have_no_length():
    rng = np.random.default_rng(0)
    for share in (0.1, 0.2, 0.8):
        x = cl.Curves(np.where(rng.random((200, 40)) < share, wandering(rng, 200), np.nan), DAYS)
        assert list(cl.LinearRegressor().fit(x, rng.normal(size=200)).encoder_.encoders) == ["x"]


def test_the_band_widens_where_few_curves_remain():
    rng = np.random.default_rng(0)
    x, last = rng.uniform(size=(100, 1)), np.append(rng.integers(20, 32, 99), 39)
    y = cl.Curves(np.where(last[:, None] >= DAYS, x + wandering(rng, 100), np.nan), DAYS)
    band = cl.CurveRegressor(["linear"], random_state=0).fit(x, y).predict_band(x)
    widths = (band.upper.values - band.lower.values).mean(axis=0)
    assert widths[33:].min() > widths[5:20].mean()


@pytest.mark.parametrize("name", ["linear", "kernel", "additive", "ffbnn"])
def test_every_family_of_models_predicts_numbers(name):
    x = cl.Curves(wandering(np.random.default_rng(0), 120), DAYS)
    y = pd.Series(x.values[:, :10].mean(axis=1), name="fat")
    model = cl.make_model(name, random_state=0).fit(x[:90], y[:90])
    assert model.predict(x[90:]).shape == (30,)
    assert model.score(x[90:], y[90:]) > 0.9


def test_numbers_have_bands_draws_and_a_report(tmp_path):
    rng = np.random.default_rng(0)
    x = cl.Curves(wandering(rng, 400), DAYS)
    y = x.values[:, 5] + rng.normal(0, 0.2, 400)
    model = cl.CurveRegressor(effort="low", random_state=0).fit(x[:150], y[:150])
    lower, upper = model.predict_band(x[150:])
    assert np.mean((lower <= y[150:]) & (y[150:] <= upper)) == pytest.approx(0.9, abs=0.08)
    assert np.std(model.sample(x[:3], 500), axis=0) == pytest.approx([0.2] * 3, abs=0.07)
    assert cross_val_predict(cl.LinearRegressor(), x, y, cv=2).shape == (400,)
    cl.write_report(model, x[:150], y[:150], tmp_path / "report.html")
    assert "On 150 values that it had not seen" in (tmp_path / "report.html").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="is a number, so it has no times"):
        model.predict(x, at=[0, 1])
    with pytest.raises(ValueError, match="one number a row, but the response is a curve"):
        cl.LinearRegressor().fit(y[:, None], x).score(y[:, None], y)
