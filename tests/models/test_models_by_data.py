"""Every model on every kind of data: it fits, learns, predicts at any time, gives bands, saves and loads."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import curvelearn as cl
from curvelearn.evaluation.compare import compare
from curvelearn.functional.observations import Observations
from curvelearn.models.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NEED_CURVES, REFUSE_SURFACES = {"ffdnn", "ffbnn"}, {"additive", "quadratic", "index"}


def model_of(name):
    settings = {"steps": 250, "folds": 2} if "steps" in cl.make_model(name).get_params() else {}
    return cl.make_model(name, random_state=0, **settings)


def visits(rng, n, fewest, most, function):
    rows = np.repeat(np.arange(n), rng.integers(fewest, most + 1, n))
    times = rng.random(len(rows))
    values = function(rows, times) + 0.1 * rng.normal(size=len(rows))
    return cl.Curves.from_long(pd.DataFrame({"id": rows, "time": times, "value": values}), domain=(0, 1))


@cache
def data_of(kind):
    """X and y, in which one hidden number moves the inputs and the response."""
    rng = np.random.default_rng(0)
    n = {"seven points": 55, "one factor": 24}.get(kind, 60) + 40
    z, t = rng.normal(size=n), np.linspace(0, 1, 7 if kind == "seven points" else 12)
    if kind == "one factor":
        z = np.tile([-1.0, 1.0], n // 2)
    x, y = (z[:, None] * shape + 0.1 * rng.normal(size=(n, len(t))) for shape in (2 - t, 1 + t))
    if kind == "gaps":
        x, y = (np.where(rng.random(part.shape) < 0.2, np.nan, part) for part in (x, y))
        x[3], y[4], y[:, 5] = np.nan, np.nan, np.nan
        number, label = np.where(np.arange(n) % 7, z, np.nan), rng.choice(np.array(["a", "b", None]), n)
        label[-1] = "only here"
        return {"x": cl.Curves(x, t**2), "number": number, "label": label}, cl.Curves(y, 24 * t)
    if kind in ("sparse", "ragged"):
        counts = (1, 5) if kind == "sparse" else (2, 100)
        x, y = (visits(rng, n, *counts, lambda rows, times, k=k: z[rows] * (2 + k * times)) for k in (-1, 1))
        return {"x": x}, y
    if kind == "surfaces":
        field = np.multiply.outer(z, np.add.outer(t[:4], 1 + t[:5]))
        return {"x": cl.Surfaces(field + 0.1 * rng.normal(size=field.shape))}, cl.Surfaces(
            2 * field + 0.1 * rng.normal(size=field.shape)
        )
    inputs = {
        "seven points": {f"s{k}": z + (k + 0.1) * rng.normal(size=n) for k in range(8)},
        "one factor": {"arm": np.where(z > 0, "treated", "control")},
        "two responses": {"x": cl.Curves(x, periodic=True), "constant": np.ones(n)},
    }[kind]
    return inputs, {
        "fine": cl.Curves(y),
        "coarse": cl.Curves(-y[:, ::3], [1, 2, 4, 8]),
    } if kind == "two responses" else cl.Curves(y)


def rows_of(columns, rows):
    return {name: part[rows] for name, part in columns.items()} if isinstance(columns, dict) else columns[rows]


def values_of(result):
    parts = result.values() if isinstance(result, dict) else [result]
    return np.concatenate([Observations(part).values for part in parts])


KINDS = ["gaps", "sparse", "ragged", "seven points", "one factor", "two responses", "surfaces"]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("kind", KINDS)
def test_model_on_kind_of_data(name, kind, tmp_path):
    X, y = data_of(kind)
    model = model_of(name) if name == "auto" else cl.CurveRegressor([model_of(name)], random_state=0)
    train, test = slice(-40), slice(-40, None)
    refusal = (
        "Curves"
        if name in NEED_CURVES and "x" not in X
        else "Surfaces"
        if name in REFUSE_SURFACES and kind == "surfaces"
        else ""
    )
    if refusal:
        with pytest.raises(ValueError, match=refusal):
            model.fit(X, y)
        return
    model.fit(rows_of(X, train), rows_of(y, train))
    new, actual = rows_of(X, test), rows_of(y, test)
    assert model.score(new, actual) > 0.7
    model.save(tmp_path / "model")
    loaded = cl.load(tmp_path / "model")
    predicted = values_of(loaded.predict(new, at=actual))
    np.testing.assert_array_equal(predicted, values_of(model.predict(new, at=actual)))
    alone = values_of(loaded.predict(rows_of(new, slice(1))))
    np.testing.assert_allclose(alone, values_of(rows_of(loaded.predict(new), slice(1))), atol=1e-4)
    bands = loaded.predict_band(new, 0.8, at=actual)
    sides = [{k: band[side] for k, band in bands.items()} if isinstance(y, dict) else bands[side] for side in (0, 1)]
    lower, upper = map(values_of, sides)
    assert np.mean((lower <= values_of(actual)) & (values_of(actual) <= upper)) > 0.6
    assert np.mean(upper - lower) < 1.5 * values_of(actual).std()
    assert np.std(values_of(loaded.predict(new, at=actual, given=actual)) - values_of(actual)) < 0.25


@pytest.mark.parametrize("kind", KINDS)
def test_cross_validation_on_kind_of_data(kind):
    X, y = data_of(kind)
    errors = compare(X, y, ["kernel"], folds=3, random_state=0)["rmse"].to_numpy()
    assert (errors[::2] < 0.5 * errors[1::2]).all()  # each response's last row is the mean curve
    if not isinstance(y, dict):
        frame = pd.DataFrame({k: part.to_series() if hasattr(part, "to_series") else part for k, part in X.items()})
        assert cross_val_score(model_of("kernel"), frame, y, cv=3).min() > 0.75


@pytest.mark.parametrize("name", MODELS)
def test_a_weight_of_zero_removes_a_row_and_a_constant_response_is_predicted(name):
    X, y = data_of("two responses")
    spoiled = np.vstack([y["fine"].values[:60], np.full((40, 12), 1e6)])
    weighted = model_of(name).fit(X, spoiled, sample_weight=np.arange(100) < 60)
    np.testing.assert_array_equal(
        weighted.predict(X), model_of(name).fit(rows_of(X, slice(60)), spoiled[:60]).predict(X)
    )
    np.testing.assert_allclose(model_of(name).fit(X, np.full((100, 12), 3.0)).predict(X), 3, atol=1e-6)


@pytest.mark.parametrize("name", MODELS)
def test_weights_shift_the_fit(name):
    X, y = data_of("two responses")
    side = np.tile([1.0, -1.0], 50)
    model = model_of(name).fit(X, y["fine"].values + 0.5 * side[:, None], sample_weight=np.where(side > 0, 1, 0.02))
    assert np.mean(model.predict(X).values - y["fine"].values) == pytest.approx(0.48, abs=0.15)


@pytest.fixture(scope="module")
def fitted():
    X, y = data_of("gaps")
    return cl.KernelRegressor(random_state=0).fit(X, y), X


def test_prediction_reaches_five_percent_past_the_domain_and_no_further(fitted):
    model, X = fitted
    assert model.predict(X, at=[-1.1, 3.3, 25.1]).grid.tolist() == [-1.1, 3.3, 25.1]
    with pytest.raises(ValueError, match=r"time 25.3, more than 5% outside the domain \(0, 24\)"):
        model.predict(X, at=[25.3])
    with pytest.raises(ValueError, match="Input 'x' has the time 11"):
        model.predict(X | {"x": cl.Curves(X["x"].values, range(12))})


def test_inputs_match_by_name_and_carry_their_ids(fitted):
    model, X = fitted
    ids = [f"{k:03}" for k in range(100)]
    shuffled = {
        "extra": np.zeros(100),
        "label": X["label"],
        "x": cl.Curves(X["x"].values, X["x"].grid, ids=ids),
        "number": X["number"],
    }
    np.testing.assert_array_equal(model.predict(shuffled), model.predict(X))
    assert model.predict(shuffled).ids.tolist() == ids
    with pytest.raises(ValueError, match="lacks the input 'number'"):
        model.predict({"x": X["x"], "label": X["label"]})
    with pytest.raises(ValueError, match="'x' was Curves"):
        model.predict(X | {"x": X["number"]})
    with pytest.warns(UserWarning, match="'new', which training did not have"):
        model.predict(X | {"label": np.full(100, "new")})


def test_a_response_with_swapped_axes_or_other_ids_is_refused(fitted):
    _, X = fitted
    with pytest.raises(ValueError, match=r"shapes \(100, 12\) and \(12, 100\)"):
        cl.KernelRegressor().fit(X, np.zeros((12, 100)))
    with pytest.raises(ValueError, match=r"ids .* disagree: row 0"):
        cl.KernelRegressor().fit(cl.Curves(np.eye(5), ids=list("abcde")), cl.Curves(np.eye(5), ids=list("bacde")))


def test_a_row_with_no_response_is_named():
    with pytest.warns(UserWarning, match="no observed value for 4"):
        cl.KernelRegressor().fit(*data_of("gaps"))
