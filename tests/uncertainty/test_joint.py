import numpy as np
import pytest

import curvelearn as cl

T = np.linspace(0, 1, 60)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def pair(n, seed, correlation=0.9, rough=False):
    rng = np.random.default_rng(seed)
    X, modes = rng.uniform(-1, 1, (n, 2)), np.eye(60) if rough else np.cos(np.pi * np.arange(4)[:, None] * T) / 2
    first, other = rng.normal(size=(2, n, len(modes))) @ modes
    second = correlation * first + np.sqrt(1 - correlation**2) * other
    return X, {"a": X[:, :1] * np.sin(6 * T) + 0.3 * first, "b": 50 * X[:, 1:] * T + 10 * second}


def fitted(X, y):
    return cl.CurveRegressor(["linear"], random_state=0).fit(X, y)


def correlation_of(draws):
    a, b = (np.asarray(own) - np.mean(own, axis=0) for own in map(np.asarray, draws.values()))
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


def rmse(predicted, actual):
    return np.sqrt(np.mean((np.asarray(predicted) - actual) ** 2))


@pytest.mark.parametrize(("correlation", "rough"), [(0.9, False), (0.9, True), (-0.5, False), (0.0, False)])
def test_draws_correlate_and_one_response_updates_the_other(correlation, rough, tmp_path):
    fitted(*pair(150, 0, correlation, rough)).save(tmp_path / "m")
    model, (X, y) = cl.load(tmp_path / "m"), pair(200, 1, correlation, rough)
    assert correlation_of(model.sample(X, 20)) == pytest.approx(correlation, abs=0.1)
    updated, band = model.predict(X, given={"b": y["b"]}), model.predict_band(X, given={"b": y["b"]})["a"]
    ratio = rmse(updated["a"], y["a"]) / rmse(model.predict(X)["a"], y["a"])
    assert ratio == pytest.approx(np.sqrt(1 - correlation**2), abs=0.07)
    assert np.mean((band.lower.values <= y["a"]) & (y["a"] <= band.upper.values)) == pytest.approx(0.9, abs=0.05)
    np.testing.assert_allclose(updated["b"], y["b"])


def test_rows_are_paired_though_a_response_lacks_some_and_no_seed_is_given():
    X, y = pair(150, 0)
    y["a"][:10] = np.nan
    with pytest.warns(UserWarning, match="no observed value"):
        model = cl.CurveRegressor(["linear"]).fit(X, y)
    assert correlation_of(model.sample(X, 20)) > 0.75


def test_each_row_learns_only_from_what_is_given_of_it():
    model, (X, y) = fitted(*pair(100, 0)), pair(3, 1)
    morning = np.where(T < 0.5, y["a"], np.nan)
    y["b"][0] = np.nan
    both, alone = (model.predict(X, given={"a": morning} | more)["a"].values for more in ({"b": y["b"]}, {}))
    np.testing.assert_allclose(both[0], alone[0])
    assert np.abs(both[1:] - alone[1:]).max() > 0.01


def test_a_sparse_response_gains_from_a_dense_one():
    (X, y), (new, actual) = pair(150, 0), pair(200, 1)
    y["a"][np.random.default_rng(0).random(y["a"].shape) < 0.85] = np.nan
    model = fitted(X, y)
    updated, plain = (rmse(model.predict(new, given=given)["a"], actual["a"]) for given in ({"b": actual["b"]}, None))
    assert updated < 0.65 * plain


def test_a_number_and_a_curve_inform_each_other():
    (X, y), (new, actual) = pair(150, 0), pair(100, 1)
    model, totals = fitted(X, {"a": y["a"], "total": y["a"].sum(axis=1)}), actual["a"].sum(axis=1)
    assert rmse(model.predict(new, given={"a": actual["a"]})["total"], totals) < 0.1 * totals.std()
    assert rmse(model.predict(new, given={"total": totals})["a"].values.sum(axis=1), totals) < 0.1 * totals.std()


def test_a_store_of_sites_passes_on_given_numbers(tmp_path):
    (X, y), sites = pair(80, 0), np.tile(["north", "south"], 40)
    y = {"a": y["a"], "total": y["a"].sum(axis=1)}
    store = cl.fit_by(cl.CurveRegressor(["linear"]), X, y, by=sites, store=tmp_path / "store")
    np.testing.assert_allclose(store.predict(X, by=sites, given={"total": y["total"]})["total"], y["total"])
