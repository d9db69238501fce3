"""Data in a form that differs a little from the training data's gives the same answer, or a plain refusal."""

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from curvelearn.models.gaussian.covariance import Covariance
from curvelearn.models.gaussian.spectrum import ExactSpectrum, KernelRows, LowRankSpectrum

HOURS = np.arange(24.0)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def days(n, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3)) @ np.stack([HOURS**0, np.sin(HOURS / 4), np.cos(HOURS / 4)])
    return x, 2 * x + 0.2 * rng.normal(size=x.shape) + 0.2 * rng.normal(size=(n, 1))


def hourly(values, **settings):
    return cl.Curves(values, HOURS, **settings)


def fitted(X, y):
    return cl.CurveRegressor(effort="low", random_state=0).fit(X, y)


X, Y = days(100, 0)
NEW_X, NEW_Y = days(300, 1)


@pytest.fixture(scope="module")
def model():
    return fitted(hourly(X), hourly(Y))


def test_masked_cells_are_gaps():
    np.testing.assert_array_equal(cl.Curves(np.ma.masked_equal([[1, -9999, 3]], -9999)), [[1, np.nan, 3]])


def test_a_forgotten_grid_is_refused(model):
    with pytest.raises(ValueError, match="Input 'x' has no grid"):
        model.predict(cl.Curves(NEW_X))
    with pytest.raises(ValueError, match="given has no grid"):
        model.predict(hourly(NEW_X), given=cl.Curves(NEW_Y[:, :12]))
    with pytest.raises(ValueError, match="y has no grid"):
        model.score(hourly(NEW_X), cl.Curves(NEW_Y))
    fields = cl.make_model("kernel").fit(cl.Surfaces(X.reshape(-1, 4, 6), (range(4), range(6))), Y)
    with pytest.raises(ValueError, match="no grid"):
        fields.predict(cl.Surfaces(X.reshape(-1, 4, 6)))


def test_a_table_without_times_is_on_the_grid_of_the_response(model):
    table = pd.DataFrame(NEW_Y).add_prefix("hour ")
    assert model.score(hourly(NEW_X), table) == model.score(hourly(NEW_X), hourly(NEW_Y))
    np.testing.assert_allclose(model.predict(hourly(NEW_X), given=table), NEW_Y)
    assert model.predict(hourly(NEW_X[:0]), given=NEW_Y[:0]).shape == (0, 24)


def test_a_rounded_grid_keeps_the_fine_detail_of_an_input():
    x, grid = np.random.default_rng(0).normal(size=(300, 60)), np.linspace(0, 0.1, 60)
    model = cl.make_model("linear").fit(cl.Curves(x, grid), x)
    for rounded in (grid.round(5), grid.astype(np.float32)):
        np.testing.assert_allclose(
            model.predict(cl.Curves(x, rounded, domain=(0, 0.1))), model.predict(cl.Curves(x, grid))
        )


def test_times_that_differ_in_the_last_bit_are_one():
    curves = cl.Curves.from_long(pd.DataFrame({"id": [1, 1, 2, 2], "time": [0, 0.3, 0, 3 * 0.1], "value": range(4)}))
    np.testing.assert_array_equal(curves, [[0, 1], [2, 3]])


@pytest.mark.parametrize("before", [bool, int])
@pytest.mark.parametrize("after", [bool, int, float])
def test_flags_may_be_truth_values_or_numbers(before, after):
    flag = np.arange(40) % 2
    model = cl.make_model("kernel").fit({"flag": flag.astype(before)}, np.outer(flag, HOURS))
    np.testing.assert_allclose(model.predict({"flag": flag[:2].astype(after)}), [0 * HOURS, HOURS], atol=0.01)


def test_categories_that_look_like_numbers_stay_categories():
    dose = np.tile(["1.0", "2.50", "none", "other"], 10)
    model = cl.make_model("kernel").fit({"dose": dose}, np.outer(np.arange(40) % 4, HOURS))
    for count in (2, 3):
        np.testing.assert_allclose(model.predict({"dose": dose[:count]}), np.outer(range(count), HOURS), atol=0.01)


def test_single_curves_in_a_list_are_one_response_and_keep_their_ids(model):
    assert model.score(hourly(NEW_X), list(hourly(NEW_Y))) == model.score(hourly(NEW_X), NEW_Y)
    assert np.concatenate([hourly(X[:1], ids=[7]), hourly(X[:1], ids=np.array(["a"]))]).ids.tolist() == [7, "a"]


def test_changing_the_data_after_a_fit_leaves_the_model_alone(model):
    x, y = hourly(X.copy()), hourly(Y.copy())
    other = fitted(x, y)
    for array in (x.values, x.grid, y.values, y.grid):
        array *= 2
    pd.testing.assert_frame_equal(other.predict(hourly(X)).to_long(), model.predict(hourly(X)).to_long())


def test_a_part_of_the_response_that_never_varies_is_exact_despite_gaps():
    y = np.where(HOURS < 6, 0.1, Y)
    y[np.random.default_rng(0).random(y.shape) < 0.2] = np.nan
    for edge in fitted(hourly(X), hourly(y)).predict_band(hourly(NEW_X)):
        assert (edge.values[:, :6] == 0.1).all()


def test_a_value_given_between_two_points_leaves_both_uncertain(model):
    between = NEW_Y[:, 4:6].mean(axis=1, keepdims=True) + 0.14 * np.random.default_rng(2).normal(size=(300, 1))
    lower, upper = model.predict_band(hourly(NEW_X), given=cl.Curves(between, [4.4]))
    covered = ((lower.values <= NEW_Y) & (upper.values >= NEW_Y)).mean(axis=0)
    np.testing.assert_allclose(covered[4:6], 0.9, atol=0.08)


def test_periodic_values_may_be_given_in_any_turn():
    model, x = fitted(hourly(X, periodic=True), hourly(Y, periodic=True)), hourly(NEW_X, periodic=True)
    first, later = (model.predict(x, given=cl.Curves(NEW_Y[:, :3], HOURS[:3] + turn)) for turn in (0, 24))
    np.testing.assert_allclose(later, first)
    np.testing.assert_allclose(later.values[:, :3], NEW_Y[:, :3])


def test_many_inputs_do_not_put_every_ordinary_row_outside_the_range():
    model = fitted({str(k): hourly(days(100, k)[0]) for k in range(60)}, hourly(Y))
    new = {str(k): hourly(days(100, 100 + k)[0]) for k in range(60)}
    assert model.outside_range(new).mean() < 0.15
    assert model.outside_range(new | {"0": hourly(new["0"].values + 12)}).all()


@pytest.mark.parametrize("low_rank", [False, True])
def test_solving_again_at_known_ridges_is_weighted_kernel_ridge(low_rank):
    rng, covariance = np.random.default_rng(0), Covariance(np.ones(3), 0.1, 3.0, 0.1, 0.0)
    rows, outputs = KernelRows(rng.normal(size=(50, 3)), rng.uniform(1, 3, 50), np.arange(50)), rng.normal(size=(50, 2))
    spectrum = LowRankSpectrum(covariance, rows, np.arange(50)) if low_rank else ExactSpectrum.of(covariance, rows)
    spectrum.solve(rng.normal(size=(50, 2)))
    expected = np.linalg.solve(covariance(rows.features, rows.features) + np.diag(0.3 / rows.weights), outputs)
    np.testing.assert_allclose(spectrum.solve_at(outputs, np.full(2, 0.3)), expected, atol=1e-5)


def test_a_table_with_the_curves_ids_in_another_order_is_refused():
    y = cl.Curves(np.eye(5), ids=list("edcba"))
    table = pd.DataFrame({"size": np.arange(5.0)}, index=list("abcde"))
    with pytest.raises(ValueError, match="same ids in different orders"):
        cl.LinearRegressor().fit(table, y)
    assert cl.LinearRegressor().fit(table.loc[y.ids], y).predict(table).ids.tolist() == list("abcde")


def test_visits_scattered_around_planned_times_give_a_smooth_prediction():
    rng, planned = np.random.default_rng(0), np.array([0.5, 1, 2, 4, 8, 12, 24])
    dose, rows = rng.uniform(3, 6, 14), np.repeat(np.arange(14), 7)
    times = np.tile(planned, 14) + rng.uniform(-0.06, 0.06, len(rows))
    values = dose[rows] * np.exp(-times / 10) + 0.3 * rng.normal(size=len(rows))
    y = cl.Curves.from_long(pd.DataFrame({"id": rows, "time": times, "value": values}))
    model = cl.CurveRegressor(effort="low", random_state=0).fit({"dose": dose}, y)
    assert np.ptp(model.predict({"dose": [4.5]}, at=np.linspace(11.9, 12.1, 21)).values) < 0.06  # truly 0.027


def test_categories_that_differ_only_in_case_are_pointed_out():
    y = np.random.default_rng(0).normal(size=(30, 5))
    with pytest.warns(UserWarning, match="'RAIN', 'rain', which differ only in case"):
        cl.LinearRegressor().fit({"sky": ["rain", "sun", "RAIN"] * 10}, y)
