import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator, parametrize_with_checks

import curvelearn as cl
from curvelearn.models.registry import MODELS

DATA = cl.datasets.make_threshold(90, random_state=0)
FRAME = pd.DataFrame({"temperature": DATA.X["temperature"].to_series(), "cooling": DATA.X["cooling"]})
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")

DO_NOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "repeated rows count as more evidence than a weight",
    "check_supervised_y_2d": "a y of shape (n, 1) is curves of one point, and so are its predictions",
}


@parametrize_with_checks(
    [cl.KernelRegressor(), cl.LinearRegressor(), cl.CurveRegressor(effort="low")],
    expected_failed_checks=lambda _: DO_NOT_APPLY,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", MODELS)
def test_every_model_passes_the_checks_that_need_no_data(name):
    wanted = (
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_no_attributes_set_in_init",
        "check_set_params",
        "check_get_params_invariance",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_estimators_unfitted",
        "check_valid_tag_types",
    )
    checks = [
        (model, check)
        for model, check in estimator_checks_generator(cl.make_model(name))
        if check.func.__name__ in wanted
    ]
    assert len(checks) >= 6
    for model, check in checks:
        check(model)


def test_cross_validation_on_mixed_inputs_keeps_rows_together():
    model = cl.make_model("ffbnn", steps=200, random_state=0)
    scores = cross_val_score(model, FRAME, DATA.y, cv=GroupKFold(3), groups=np.arange(90) // 2)
    predicted = cross_val_predict(model, FRAME, DATA.y, cv=3)
    assert scores.mean() > 0.4
    assert isinstance(predicted, cl.Curves)
    np.testing.assert_array_equal(predicted[:30], clone(model).fit(FRAME[30:], DATA.y[30:]).predict(FRAME[:30]))


def test_grid_search_in_a_pipeline_on_worker_processes():
    pipeline = make_pipeline(FunctionTransformer(), cl.LinearRegressor())
    search = GridSearchCV(pipeline, {"linearregressor__smoothing": [1e9, 1.0]}, cv=3, n_jobs=2).fit(FRAME, DATA.y)
    assert search.best_params_ == {"linearregressor__smoothing": 1.0}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(FRAME), search.predict(FRAME))


def test_score_is_pooled_r_squared_over_observed_points():
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = X[:, :1] + np.arange(5) + np.random.default_rng(1).normal(size=(40, 5))
    y[::3, 2] = np.nan
    model = make_pipeline(StandardScaler(), cl.LinearRegressor()).fit(X, y)
    assert model.score(X, y) == pytest.approx(1 - np.nanmean((y - model.predict(X).values) ** 2) / np.nanvar(y))
