import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import curvelearn as cl
from curvelearn import explain, plot
from curvelearn.datasets import make_rao_reimherr


def odd(word):
    """A name that Matplotlib would hide in a legend, and fail to draw as a formula."""
    return rf"_{word} $\nonsense{{$"


CURVE, NUMBER, KIND, RESPONSE, TIME = map(odd, ("curve", "number", "kind", "response", "time"))


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).subplots()


@pytest.fixture(scope="module")
def data():
    x, y, _ = make_rao_reimherr("linear", 60, input_points=20, response_points=12, random_state=0)
    kinds = np.array([odd("a"), odd("b")] * 30)
    X = {CURVE: cl.Curves(x.values, time_name=odd("s")), NUMBER: np.linspace(0, 9, 60), KIND: kinds}
    return X, cl.Curves(y.values, ids=[odd(row) for row in range(60)], name=RESPONSE, time_name=TIME)


@pytest.fixture(scope="module")
def drawings(data):
    X, y = data
    model, linear = cl.CurveRegressor(effort="low", random_state=0).fit(X, y), cl.make_model("linear").fit(X, y)
    network = cl.make_model("ffdnn", neurons=1, grid_size=8, steps=60, random_state=0).fit(X, y)
    found, scores = explain.assess(model, X, y), cl.compare(X, y, {odd("model"): "linear"}, random_state=0)
    field = cl.Surfaces(np.arange(6.0).reshape(1, 2, 3), name=RESPONSE, axis_names=(TIME, odd("v")))
    forecast = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=3), "prediction": [1.0, 2, 3]})
    by_site = pd.DataFrame({"mae": [1.0, 2], "naive_mae": [2.0, 3]}).rename_axis(KIND)
    return {
        "forecast": (forecast, {"name": RESPONSE}, [RESPONSE]),
        "backtest_scores": (by_site, {}, [KIND]),
        "curves": (y, {"highlight": odd(3)}, [RESPONSE, TIME, odd(3)]),
        "prediction": (found.predicted, {"band": found.band(), "actual": y}, [RESPONSE, TIME, odd(0)]),
        "surface": (field, {}, [RESPONSE, TIME]),
        "mode": (y, {}, [RESPONSE, TIME]),
        "residuals": (found.residuals(), {}, [RESPONSE, TIME]),
        "calibration": (found.calibration(), {}, ["level"]),
        "learning_curves": (network, {}, ["validation"]),
        "comparison": (scores, {}, [odd("model")]),
        "importance": (found.importance(), {}, [CURVE, KIND, RESPONSE]),
        "stretch_importance": (found.stretch_importance(CURVE), {}, [CURVE, odd("s")]),
        "sensitivity": (explain.sensitivity(model, X, CURVE), {}, [CURVE, odd("s"), TIME]),
        "sobol": (explain.sobol(model, X, n_samples=16), {}, [CURVE, KIND, RESPONSE, TIME]),
        "coefficient": (linear.coefficient_band(KIND), {}, [KIND, odd("a"), TIME]),
        "effect_test": (linear.test(KIND), {}, [KIND, odd("a"), TIME]),
        "what_if": (explain.what_if(model, X, KIND), {"label": KIND}, [KIND, odd("b"), RESPONSE]),
        "relation": (explain.relation(model, X, KIND), {"truth": [0, 1]}, [KIND, odd("b"), RESPONSE]),
        "intercept_function": ({odd("plain"): network}, {"layer": -1}, [odd("plain"), TIME]),
        "weight_function": (network, {"source": CURVE}, [CURVE, odd("s")]),
    }


@pytest.mark.parametrize("name", plot.__all__)
def test_each_plot_draws_the_users_names_as_text_and_changes_no_setting(name, drawings, ax):
    first, settings, names = drawings[name]
    before = matplotlib.rcParams.copy()
    assert getattr(plot, name)(first, **settings, ax=ax) is ax
    ax.figure.savefig(io.BytesIO(), format="png")
    texts = " ".join(text.get_text() for text in ax.figure.findobj(Text))
    assert [name for name in names if name not in texts] == []
    assert ax.has_data() and matplotlib.rcParams.copy() == before


def test_a_prediction_shows_the_chosen_row(ax):
    values = np.arange(12.0).reshape(3, 4)
    predicted, lower, upper, actual = (cl.Curves(values + shift, ids=list("abc")) for shift in (0, -1, 2, 0.5))
    plot.prediction(predicted, (lower, upper), actual, row="b", ax=ax)
    assert [list(line.get_ydata()) for line in ax.lines] == [[4, 5, 6, 7], [4.5, 5.5, 6.5, 7.5]]
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == (3, 9)


def test_a_surface_has_its_first_axis_across_and_white_at_zero(ax):
    values = np.array([[-1.0, 0, 1], [2, 3, 4]])
    plot.sensitivity(cl.Surfaces(values[None], ([0, 100], [0, 1, 2])), ax=ax)
    np.testing.assert_array_equal(ax.collections[0].get_array(), values.T)
    assert ax.get_xlim()[1] > 100 and ax.collections[0].get_clim() == (-4, 4)


def test_a_point_between_gaps_is_still_seen(ax):
    plot.curves(cl.Curves([[1, 2, np.nan, 7, np.nan]]), ax=ax)
    assert list(ax.lines[0].get_ydata()) == [7]


def test_a_comparison_of_several_responses_shows_the_one_asked_for(data, ax):
    X, y = data
    table = cl.compare(X, {"small": y.values, "large": 100 * y.values}, ["linear"], random_state=0)
    with pytest.raises(ValueError, match="response="):
        plot.comparison(table, ax=ax)
    plot.comparison(table, response="large", ax=ax)
    assert min(min(line.get_xdata()) for line in ax.lines) > 50


def test_bad_arguments(data, ax):
    X, y = data
    for call, message in [
        (lambda: plot.curves({"a": y}, ax=ax), "one of them at a time"),
        (lambda: plot.prediction(y, actual=y[::-1], ax=ax), "disagree"),
        (lambda: plot.prediction(y, row="z", ax=ax), "No row has the id 'z'"),
        (lambda: plot.importance(y.to_long(), ax=ax), "explain.importance"),
        (lambda: plot.learning_curves(cl.make_model("linear").fit(X, y), ax=ax), "fitted network"),
        (lambda: plot.weight_function(cl.make_model("ffbnn"), ax=ax), "fitted 'ffdnn'"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_data_frames_column_of_curves_is_drawn_as_the_curves(ax):
    sample = cl.Curves([[1.0, 2, 4], [0, 1, 3]])
    plot.curves(sample.to_series(), ax=ax)
    assert [list(line[:, 1]) for line in ax.collections[0].get_segments()] == sample.values.tolist()
    plot.prediction(sample.to_series(), actual=sample.to_series(), row=1, ax=ax)
    assert list(ax.lines[-1].get_ydata()) == [0, 1, 3]
    for draw in (plot.what_if, plot.coefficient, plot.sensitivity):
        assert list(draw(sample.to_series(), ax=ax.figure.subplots()).lines[-1].get_ydata()) == [0, 1, 3]
