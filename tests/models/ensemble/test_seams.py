"""Splitters, outside members and the out-of-fold record."""

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import BayesianRidge, LinearRegression, Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves

T = np.linspace(0, 1, 10)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def blend(models=None, **settings):
    return cl.CurveRegressor(models, random_state=0, **settings)


def rows(n=100):
    rng = np.random.default_rng(0)
    x, z = matern_curves(rng, n, len(T)), rng.normal(size=n)
    return x, z, 5 + x + np.outer(np.abs(z), T) + 0.02 * np.arange(n)[:, None] + rng.normal(0, 0.2, x.shape)


def numbers(n=60):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    return X, X @ rng.normal(size=(3, len(T))) + rng.normal(0, 0.3, (n, len(T)))


@pytest.mark.parametrize(
    "settings",
    [
        {"time_ordered": True},
        {"time_ordered": True, "models": ["ffbnn", Ridge()]},
        {"cv": TimeSeriesSplit(4), "effort": "low"},
    ],
)
def test_changing_later_rows_leaves_earlier_predictions_as_they_were(settings):
    def predictions(change):
        (x, z, y), kind = rows(), np.tile(["a", "b"], 50).astype(object)
        x[::7, 3] = y[::9, 5] = np.nan
        if change:
            x[80:], z[80:], y[80:], kind[85:90] = 1.5 * x[80:, ::-1] + 1, -2 * z[80:], y[80:, ::-1] ** 1.2, "c"
        day = {"day": np.arange(100.0)} if "cv" not in settings else {}
        record = blend(**settings).fit({"x": cl.Curves(x), "z": z, "kind": kind} | day, y).out_of_fold_
        return record.rows, record.predicted.values

    (tested, before), (_, after) = predictions(False), predictions(True)
    np.testing.assert_allclose(after[tested < 80], before[tested < 80], atol=1e-4)
    assert np.abs(after - before)[tested >= 80].mean() > 0.3


def test_the_record_is_saved_and_gives_the_scores(tmp_path):
    X, y = numbers()
    y[::5, 2] = np.nan
    blend(effort="low").fit(X, y).save(tmp_path / "model")
    model = cl.load(tmp_path / "model")
    record = model.out_of_fold_
    assert sorted(record.rows) == list(range(60)) and np.bincount(record.folds).tolist() == [12] * 5
    np.testing.assert_allclose(record.actual.values, y[record.rows], atol=1e-5)
    rmse = np.sqrt(np.nanmean((record.predicted.values - y[record.rows]) ** 2))
    assert [record.rmse, model.validation_.rmse, cl.explain.assess(model, X, y).rmse] == pytest.approx([rmse] * 3)


def test_folds_of_least_squares_are_scikit_learns_own():
    from sklearn.model_selection import cross_val_predict

    (X, y), cv = numbers(), KFold(4, shuffle=True, random_state=1)
    record = blend([LinearRegression()], cv=cv).fit(X, y).out_of_fold_
    expected = cross_val_predict(LinearRegression(), X, y, cv=cv)
    np.testing.assert_allclose(record.predicted.values, expected[record.rows], atol=1e-4)


def test_a_splitter_gets_the_groups_and_a_row_is_tested_once():
    (X, y), groups = numbers(), np.arange(60) // 5
    record = blend("linear", cv=GroupKFold(3)).fit(X, y, groups=groups).out_of_fold_
    assert len(set(zip(record.folds, groups[record.rows], strict=True))) == 12
    tested = blend("linear", cv=ShuffleSplit(5, test_size=0.5, random_state=0)).fit(X, y).out_of_fold_.rows
    assert len(set(tested)) == len(tested) > 50
    assert blend("linear", cv=3).fit(X, y).validation_.scheme == "3-fold cross-validation"


def test_a_splitter_cannot_part_near_duplicates():
    rng = np.random.default_rng(0)
    X, y = (part.repeat(2, axis=0) + rng.normal(0, 0.03, (120, 6)) for part in rng.normal(size=(2, 60, 6)))
    scores = blend("kernel", cv=KFold(5, shuffle=True, random_state=0)).fit(X, y).validation_
    assert scores.rmse > 0.9 * scores.mean_curve_rmse


@pytest.mark.parametrize(
    ("settings", "groups", "message"),
    [
        ({"cv": KFold(3, shuffle=True)}, np.arange(120) // 4, "a group on both sides"),
        ({"cv": KFold(3), "time_ordered": True}, None, "trains on later rows"),
        ({"cv": LeaveOneOut()}, None, "more than 100 splits"),
        ({"cv": [(np.arange(50), np.arange(40, 60))]}, None, "a row on both sides"),
        ({"cv": [(np.arange(50), [500])]}, None, "among the 120 rows"),
        ({"cv": []}, None, "no splits"),
        ({"cv": "five"}, None, "number of folds"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_bad_splits_are_refused(settings, groups, message):
    with pytest.raises(ValueError, match=message):
        blend("linear", **settings).fit(*numbers(120), groups=groups)


def test_compare_takes_a_splitter():
    table = cl.compare(*numbers(), ["linear"], cv=TimeSeriesSplit(3))
    assert [split["n_train"] for split in table.attrs["splits"] if split["model"] == "linear"] == [15, 30, 45]


@pytest.mark.parametrize(
    "regressor", [Ridge(), BayesianRidge(), make_pipeline(StandardScaler(), Ridge()), RandomForestRegressor(10)]
)
def test_an_outside_member_is_weighed_and_saved(regressor, tmp_path):
    X, y = numbers()
    model = blend(["kernel", regressor], cv=KFold(3)).fit(X, y)
    assert model.members_[1]["name"] == type(regressor).__name__
    assert model.members_[1]["rmse"] < 0.7 * model.validation_.mean_curve_rmse
    model = blend([regressor]).fit(X, y)
    model.save(tmp_path / "model")
    loaded = cl.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_band(X).upper.values, model.predict_band(X).upper.values)
    with pytest.raises(ValueError, match=f"does not hold the {type(regressor).__name__}"):
        loaded.fit(X, y)


def test_any_other_regressor_predicts_but_is_not_saved(tmp_path):
    X, y = numbers()
    model = blend([SVR()]).fit(X, y)
    assert model.score(X, y) > 0.8
    with pytest.raises(ValueError, match=r"SVR .* cannot be saved"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("regressor", [Ridge(), make_pipeline(Ridge())])
def test_an_outside_member_follows_the_weights(regressor):
    (X, y), doubtful = numbers(), np.arange(60) < 20
    model = blend([regressor]).fit(X, np.where(doubtful[:, None], -y, y), sample_weight=np.where(doubtful, 1e-4, 1))
    assert model.score(X, y) > 0.9


def test_a_splitter_sees_the_labels_of_the_groups_and_takes_the_seed():
    class EarlierYears:
        def split(self, X, y, groups):
            return [(groups < year, groups == year) for year in (2023, 2024)]

    (X, y), years = numbers(), np.repeat([2024, 2023, 2022], 20)
    assert set(years[blend("linear", cv=EarlierYears()).fit(X, y, groups=years).out_of_fold_.rows]) == {2023, 2024}
    model = blend("linear", cv=KFold(3, shuffle=True))
    assert model.fit(X, y).validation_ == model.fit(X, y).validation_


def test_a_loaded_model_is_reported_on_and_never_swapped_for_another(tmp_path):
    X, y = numbers()
    blend([Ridge()], cv=KFold(3)).fit(X, y, sample_weight=np.arange(60) >= 20).save(tmp_path / "model")
    model, weights = cl.load(tmp_path / "model"), {"sample_weight": np.arange(60) >= 20}
    assert "cannot be ranked" in cl.write_report(model, X, y, tmp_path / "page.html", **weights).read_text("utf-8")
    with pytest.raises(ValueError, match="not the same"):
        cl.explain.importance(model.set_params(models=[Ridge(1e4)], cv=KFold(3)), X, y, **weights)


def test_a_member_that_breaks_the_protocol_is_named():
    class Forgetful:
        def fit_folds(self, folds):
            return None, []

    with pytest.raises(ValueError, match="fit_folds of Forgetful"):
        blend([Forgetful()]).fit(*numbers())
