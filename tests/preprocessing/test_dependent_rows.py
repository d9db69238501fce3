"""Rows that repeat, sites of different size, and inputs that only grow."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves

T = np.linspace(0, 1, 12)


def blend(**settings):
    return cl.CurveRegressor(effort="low", random_state=0, **settings)


def draw(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    return X, np.outer(X[:, 0], 1 + T) + matern_curves(rng, n, len(T))


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X).values - y) ** 2))


def covered(model, X, y):
    lower, upper = map(np.asarray, model.predict_band(X))
    return (lower <= y) & (y <= upper)


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_every_row_twice_gives_an_honest_error_and_band(jitter):
    (X, y), new, rng = draw(120, 0), draw(500, 1), np.random.default_rng(2)
    rows = rng.permutation(np.arange(240) // 2)
    model = blend().fit(*(part[rows] + jitter * rng.normal(size=part[rows].shape) for part in (X, y)))
    assert model.validation_.rmse == pytest.approx(error(model, *new), rel=0.12)
    assert 0.85 < covered(model, *new).mean() < 0.95


def test_a_copy_adds_to_the_weight_of_its_first_row():
    X, y = draw(60, 0)
    rows = np.append(np.arange(60), np.arange(10))
    twice, weighted = (
        blend(models="linear").fit(X[rows], y[rows]),
        blend(models="linear").fit(X, y, sample_weight=np.bincount(rows)),
    )
    assert "Repeated rows: 10 merged" in twice.summary()
    np.testing.assert_allclose(twice.predict(X).values, weighted.predict(X).values, atol=0.01)


def test_close_replicates_are_averaged_in_time_order_and_left_alone_in_a_group():
    (X, y), noise = draw(60, 0), np.random.default_rng(1).normal(0, 0.05, (60, len(T)))
    pairs = X.repeat(2, axis=0), np.stack([y + noise, y - noise], axis=1).reshape(120, -1)
    twice, once = (cl.LinearRegressor(time_ordered=True).fit(*rows).predict(X).values for rows in (pairs, (X, y)))
    np.testing.assert_allclose(twice, once, atol=0.005)
    assert blend().fit(*pairs, groups=np.arange(120) // 2).validation_.n_copies == 0


def test_replicates_of_a_design_are_not_taken_for_repeats():
    rng, settings = np.random.default_rng(0), np.tile(np.arange(20.0) / 7, 5)
    model = blend().fit({"setting": settings}, np.outer(settings, T) + rng.normal(size=(100, len(T))))
    assert (model.validation_.n_copies, model.validation_.scheme) == (0, "5-fold cross-validation")


def test_groups_reach_the_model_through_scikit_learn():
    (X, y), groups = draw(60, 0), np.arange(60) // 3
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(blend(), {"response_range": [None]}, cv=GroupKFold(2)).fit(X, y, groups=groups)
        pipeline = make_pipeline(StandardScaler(), blend()).fit(X, y, groups=groups)
        folds = cross_validate(blend(), X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True)
        scores = cross_val_score(blend(), X, y, cv=GroupKFold(2), params={"groups": groups})
    unrouted = make_pipeline(StandardScaler(), blend()).fit(X, y, curveregressor__groups=groups)
    for model in (search.best_estimator_, pipeline[-1], *folds["estimator"], unrouted[-1]):
        assert model.validation_.scheme.endswith("groups kept whole")
    np.testing.assert_array_equal(scores, folds["test_score"])


def test_weights_cannot_be_taken_for_groups():
    with pytest.raises(TypeError, match="positional"):
        blend().fit(*draw(20, 0), np.ones(20))


def test_each_site_is_fitted_at_its_own_scale():
    def sites(seed):
        rng, site = np.random.default_rng(seed), np.arange(240) % 4
        z, size = rng.normal(size=240), 20.0 ** site[:, None]
        return {"z": z, "site": site.astype(str)}, size * (10 + np.outer(z, T) + rng.normal(0, 0.3, (240, 12))), size

    model, (X, y, size) = blend().fit(*sites(0)[:2]), sites(1)
    errors, inside = (model.predict(X).values - y) / size, covered(model, X, y)
    for site in range(4):
        assert np.sqrt(np.mean(errors[site::4] ** 2)) < 0.33
        assert 0.85 < inside[site::4].mean() < 0.95


@pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
@pytest.mark.parametrize("name", ["auto", "linear", "kernel"])
def test_a_running_number_does_no_harm_far_beyond_its_range(name):
    (X, y), (X_new, y_new) = draw(100, 0), draw(200, 1)
    y += 0.4 * np.sin(np.arange(100) / 20)[:, None]
    numbered = pd.DataFrame(X).assign(number=np.arange(100)), pd.DataFrame(X_new).assign(number=np.arange(5000, 5200))
    settings = {"effort": "low"} if name == "auto" else {}
    with_it, without = (cl.make_model(name, random_state=0, **settings).fit(own, y) for own in (numbered[0], X))
    assert error(with_it, numbered[1], y_new) < (1.01 if name == "auto" else 1.04) * error(without, X_new, y_new)


@pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
def test_a_season_is_not_continued_as_a_trend_and_next_week_is_not_flagged():
    rng, day = np.random.default_rng(0), np.arange(400)
    load = 100 + 20 * np.sin(day / 58)[:, None] + 10 * np.sin(6 * T) + rng.normal(0, 2, (400, 12))
    log = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=load.size, freq="2h"), "load": load.ravel()})
    errors = []
    for ignore in ("trend", None):
        cases = cl.cut_periods(log[: 70 * 12], "load", time="when", ignore=ignore)
        model = blend(time_ordered=True).fit(cases.X, cases.y)
        errors.append(error(model, cases.read(log[160 * 12 :]).X, load[160:]))
    assert errors[1] < 1.02 * errors[0]
    assert not model.outside_range(cases.read(log[70 * 12 : 84 * 12]).X).any()


def test_a_flag_names_its_input():
    X, y = draw(100, 0)
    model = blend().fit({"speed": X[:, 0], "slope": X[:, 1]}, y)
    with pytest.warns(cl.OutsideRangeWarning, match=r"in 'slope'\."):
        model.predict({"speed": [0.0], "slope": [5.0]})


@pytest.mark.parametrize("missing", ["z", "x"])
def test_a_missing_input_widens_the_band_until_it_holds(missing):
    def rows(n, seed):
        rng = np.random.default_rng(seed)
        z, x = rng.normal(size=n), matern_curves(rng, n, len(T))
        return {"z": z, "x": x}, 2 * np.outer(z, 1 + T) + 3 * x + rng.normal(0, 0.3, x.shape)

    (X, y), (X_new, y_new) = rows(200, 0), rows(600, 1)
    model = blend().fit(X | {"x": cl.Curves(X["x"])}, y)
    X_new[missing] *= np.nan
    assert 0.85 < covered(model, X_new | {"x": cl.Curves(X_new["x"])}, y_new).mean() < 0.97


@pytest.mark.parametrize(("link", "high"), [(np.exp, np.inf), (lambda y: 1 / (1 + np.exp(-3 * y)), 1)])
def test_predictions_bands_and_draws_keep_to_the_range_of_the_response(link, high):
    (X, y), X_new = draw(150, 0), draw(100, 1)[0].clip(-2, 2)
    model, linear = blend().fit(X, link(y)), cl.LinearRegressor().fit(X, link(y))
    for curves in (
        model.predict(X_new),
        *model.predict_band(X_new, 0.95),
        model.sample(X_new, 20),
        linear.predict(X_new),
    ):
        assert np.min(np.asarray(curves)) >= 0 and np.max(np.asarray(curves)) <= high
    assert blend(response_range=None).fit(X, link(y)).predict_band(X_new, 0.95).lower.values.min() < 0
