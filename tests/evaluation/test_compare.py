import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import curvelearn as cl
from curvelearn.data.curves import Points

T = np.linspace(0, 1, 8)
SCORES = ["rmse", "std", "difference", "p_value"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(80, 2))
    return z, np.outer(z[:, 0] + 0.3 * z[:, 1] ** 2, 1 + T) + rng.normal(0, 0.5, (80, 8))


def by_split(table):
    return pd.DataFrame(table.attrs["splits"]).pivot(index="split", columns="model", values="rmse")


def test_the_table_ranks_models_and_its_tests_are_the_textbook_ones(data):
    corrected, plain = (
        cl.compare(*data, ["quadratic", "linear"], repeats=2, test=test, random_state=0)
        for test in ("corrected", "plain")
    )
    assert list(corrected.index) == ["quadratic", "linear", "mean_curve"]
    assert corrected["rmse"].is_monotonic_increasing
    assert corrected.loc["quadratic", "rmse"] == pytest.approx(0.5, rel=0.1)
    assert corrected.attrs["baseline"] == "linear" and np.isnan(corrected.loc["linear", "p_value"])
    scores = by_split(plain)
    paired = stats.ttest_rel(scores["quadratic"], scores["linear"])
    assert plain.loc["quadratic", "p_value"] == pytest.approx(paired.pvalue)
    shrunk = paired.statistic * np.sqrt(0.1 / (0.1 + 16 / 64))
    assert corrected.loc["quadratic", "p_value"] == pytest.approx(2 * stats.t.cdf(-abs(shrunk), 9))


def test_the_mean_curve_is_held_out(data):
    z, y = data[0][:12], data[1][:12]
    left_out = (y - y.mean(axis=0)) * 12 / 11
    table = cl.compare(z, y, "linear", folds=12)
    assert table.loc["mean_curve", "rmse"] == pytest.approx(np.sqrt((left_out**2).mean(axis=1)).mean())


def test_every_model_gets_the_same_splits(data):
    table = cl.compare(*data, ["linear", cl.LinearRegressor()])
    assert table.loc["linear (2)", ["difference", "p_value"]].tolist() == [0, 1]


@pytest.mark.parametrize("scheme", ["grouped", "forward in time"])
def test_splits_keep_groups_whole_and_look_only_forward(scheme):
    seen = []

    class Spy(Ridge):
        def fit(self, X, y):
            seen.append([X[:, 0]])
            return super().fit(X, y)

        def predict(self, X):
            seen[-1].append(X[:, 0])
            return super().predict(X)

    rows = np.arange(60)
    options = {"groups": rows // 5} if scheme == "grouped" else {"time_ordered": True}
    table = cl.compare(rows[:, None] * 1.0, np.outer(rows, T), [Spy()], **options)
    assert table.attrs["scheme"] == scheme and len(seen) == 5
    for train, test in seen:
        assert not set(train // 5) & set(test // 5) if scheme == "grouped" else train.max() < test.min()


def test_a_model_in_time_order_makes_the_splits_go_forward(data):
    assert cl.compare(*data, [cl.LinearRegressor(time_ordered=True)]).attrs["scheme"] == "forward in time"


def test_pipelines_tables_and_irregular_responses():
    rng, rows = np.random.default_rng(0), np.repeat(np.arange(60), 4)
    x, times = rng.normal(size=(60, 1)) * T, rng.random(240)
    y = cl.Curves.from_points(Points(rows, times, x[rows, -1] * (1 + times) + rng.normal(0, 0.1, 240)), 60)
    X = pd.DataFrame({"x": cl.Curves(x).to_series(), "g": ["a", "b"] * 30})
    table = cl.compare(X, y, {"plain": "linear", "piped": make_pipeline(cl.LinearRegressor())}, random_state=0)
    assert table.loc["plain", "rmse"] < 0.2 < 1 < table.loc["mean_curve", "rmse"]
    assert table.loc["piped", "rmse"] == pytest.approx(table.loc["plain", "rmse"], rel=0.02)


def test_several_responses_each_get_their_rows(data):
    z, y = data
    table = cl.compare(z, {"a": y, "b": 10 * y}, ["linear"], random_state=0)
    np.testing.assert_allclose(table.loc["b", "rmse"], 10 * table.loc["a", "rmse"], rtol=1e-4)


def test_rows_without_a_response_are_named(data):
    z, y = data
    y[3] = np.nan
    with pytest.warns(UserWarning, match="no observed value for 3"):
        assert np.isfinite(cl.compare(z, y, ["linear"])["rmse"]).all()


def test_weights_apply_to_fitting_and_scoring(data):
    z, y = data
    y[::4] *= -1
    table = cl.compare(z, y, ["quadratic"], sample_weight=np.where(np.arange(80) % 4, 1, 1e-6), random_state=0)
    assert table.loc["quadratic", "rmse"] == pytest.approx(0.5, rel=0.15)


def test_worker_processes_give_the_same_scores(data):
    serial, parallel = (cl.compare(*data, ["linear", "additive"], n_jobs=n, random_state=0) for n in (None, 2))
    np.testing.assert_allclose(parallel[SCORES], serial[SCORES], rtol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": []}, "models is empty"),
        ({"models": ["lineer"]}, "must be one of"),
        ({"models": [3]}, "models holds 3"),
        ({"baseline": "kernel"}, "baseline must be one of"),
        ({"folds": 1}, "folds must be"),
        ({"time_ordered": True, "repeats": 2}, "same on every repeat"),
        ({"groups": np.zeros(80)}, "too few curves"),
        ({"groups": [1, 2]}, "one label for each"),
    ],
)
def test_bad_requests_are_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        cl.compare(*data, **{"models": ["linear"]} | options)


def test_a_split_does_not_warn_that_its_test_rows_are_outside_its_range(data, recwarn):
    z, y = data
    z[0, 0] = 8
    cl.compare(z, y, [cl.CurveRegressor(models=["linear"])], random_state=0)
    assert not [warning for warning in recwarn if warning.category is cl.OutsideRangeWarning]
