"""Planted bad readings become gaps and are named. Planted real extremes stay."""

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from benchmarks.preprocessing.faults import FAULTS
from curvelearn.datasets.simulation import matern_curves
from curvelearn.evaluation.scores import rmse
from curvelearn.models.registry import MODELS

HOURS = np.arange(24.0)
NOON = np.exp(-(((HOURS - 12) / 4) ** 2))
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutlierWarning", "ignore::curvelearn.OutsideRangeWarning")


def days(n=150, seed=0):
    rng = np.random.default_rng(seed)
    heat = 18 + 4 * NOON + 3 * matern_curves(rng, n, 24) + rng.normal(0, 0.2, (n, 24))
    return heat, 200 + 60 * NOON + 6 * heat + rng.normal(0, 3, (n, 24))


def inputs(heat):
    return {"heat": cl.Curves(heat, HOURS)}


def fit(heat, load, **settings):
    model = cl.CurveRegressor(["linear"], time_ordered=True, random_state=0, **settings)
    return model.fit(inputs(heat), cl.Curves(load, HOURS, name="load"))


def planted(values, fault, seed=1):
    values = values.copy()
    FAULTS[fault](values, np.random.default_rng(seed))
    return values


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("variable", ["load", "heat"])
def test_each_bad_reading_is_named_and_does_no_more_harm_than_a_gap(variable, fault):
    clean = dict(zip(("heat", "load"), days(), strict=True))
    dirty = planted(clean[variable], fault)
    with pytest.warns(cl.OutlierWarning, match=variable):
        model = fit(**clean | {variable: dirty})
    table, named = model.outliers_, np.zeros(dirty.shape, bool)
    assert list(table) == ["variable", "id", "time", "value", "reason"] and set(table["variable"]) == {variable}
    named[table["id"].astype(int), table["time"].astype(int)] = True
    np.testing.assert_array_equal(table["value"], dirty[named])
    changed = dirty != clean[variable]
    assert named[changed].all() and (named & ~changed).sum() <= (fault == "stuck")  # the reading that it stuck at
    with_gaps, new = fit(**clean | {variable: np.where(named, np.nan, dirty)}), inputs(days(20, 1)[0])
    np.testing.assert_allclose(model.predict(new).values, with_gaps.predict(new).values, rtol=1e-6)
    assert f"Bad readings: {len(table)} " in model.summary()


@pytest.mark.parametrize("name", MODELS)
def test_every_model_screens_unless_told_to_keep(name):
    heat, load = days(40)
    load[7, 5] = 1e5
    small = {key: 2 for key in ("steps", "folds") if key in cl.make_model(name).get_params()}
    small |= {"effort": "low"} if name == "auto" else {}
    screened, kept = (cl.make_model(name, outliers=way, **small).fit(inputs(heat), load) for way in ("auto", "keep"))
    assert screened.outliers_[["id", "value", "reason"]].values.tolist() == [[7, 1e5, "spike"]]
    assert kept.outliers_.empty
    assert np.abs(screened.predict(inputs(heat)).values - 330).max() < 200


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_new_inputs_are_gaps_and_are_flagged(fault):
    model, heat = fit(*days()), days(60, 1)[0]
    dirty = planted(heat, fault)
    with pytest.warns(cl.OutlierWarning, match="'heat'"):
        predicted = model.predict(inputs(dirty)).values
    changed = dirty != heat
    changed[:, :-1] |= (fault == "stuck") & changed[:, 1:]  # the reading that it stuck at
    np.testing.assert_allclose(predicted, model.predict(inputs(np.where(changed, np.nan, heat))).values)
    assert model.outside_range(inputs(dirty))[changed.any(axis=1)].all()


def test_a_bad_number_is_missing():
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 80, 120)
    y = np.outer(age, NOON) + rng.normal(size=(120, 24))
    model = cl.LinearRegressor().fit({"age": np.where(np.arange(120) % 30, age, -999)}, y)
    assert model.outliers_[["variable", "id", "value"]].values.tolist() == [["age", k, -999] for k in (0, 30, 60, 90)]
    assert model.coefficient("age").values[0, 12] == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(*model.predict({"age": [-999, np.nan]}).values)


def test_a_bad_given_reading_moves_nothing_and_a_score_leaves_it_out():
    model, (heat, load) = fit(*days()), days(10, 1)
    spiked, gap = load.copy(), load.copy()
    spiked[2, 6], gap[2, 6] = 99_999, np.nan
    with pytest.warns(cl.OutlierWarning, match="1 bad reading was left out of the score"):
        assert model.score(inputs(heat), spiked) == pytest.approx(model.score(inputs(heat), gap))
    updated = [model.predict(inputs(heat), given=np.where(HOURS < 12, own, np.nan)).values for own in (spiked, gap)]
    np.testing.assert_allclose(*updated)
    assert model.set_params(outliers="keep").score(inputs(heat), spiked) < 0.1


def test_a_spike_is_a_gap_in_lagged_history_too():
    heat, load = days()
    load[100, 12] = 1e5
    when = pd.date_range("2024-01-01", periods=load.size, freq="h")
    cases = cl.cut_periods(
        pd.DataFrame({"when": when, "load": load.ravel(), "heat": heat.ravel()}), "load", time="when", lag=1
    )
    model = cl.CurveRegressor(["linear"], time_ordered=True, random_state=0).fit(cases.X, cases.y)
    assert model.outliers_["value"].tolist() == [1e5, 1e5] and model.outliers_["variable"].nunique() == 2
    assert model.validation_.rmse < 4


def test_a_saved_model_keeps_its_outliers_and_its_screen(tmp_path):
    heat, load = days()
    model, new = fit(heat, planted(load, "codes")), inputs(planted(heat, "one_spike"))
    model.save(tmp_path / "model")
    loaded = cl.load(tmp_path / "model")
    pd.testing.assert_frame_equal(loaded.outliers_, model.outliers_)
    assert rmse(cl.Curves(load, HOURS), loaded.predict(new)) < 3.3


def heat_wave(rng, n):
    heat = 20 + 4 * rng.normal(size=(n, 1)) + 4 * NOON + rng.normal(size=(n, 24))
    heat[50:53] = [[40], [43], [41]] + 4 * NOON + rng.normal(size=(3, 24))
    return inputs(heat), 100 + 20 * NOON + 0.8 * np.maximum(heat - 24, 0) ** 2 + rng.normal(0, 3, (n, 24))


def price_spikes(rng, n):
    demand, price, tight = rng.normal(size=n), 40 + 10 * NOON + rng.normal(0, 3, (n, 24)), rng.choice(n, 6, False)
    demand[tight] += 4
    price[tight, rng.integers(17, 20, 6)] += rng.uniform(200, 900, 6)
    return {"demand": demand}, price


def prices_with_a_long_tail(rng, n):
    demand = rng.normal(size=(n, 1)) + 1.5 * NOON + 0.4 * matern_curves(rng, n, 24)
    return inputs(demand), 30 + 5 * demand + 3 * np.exp(2 * (demand - 1.5) + rng.normal(0, 0.4, (n, 24)))


def rare_counts(rng, n):
    return {"z": rng.normal(size=n)}, rng.poisson(0.02 * np.exp(rng.normal(size=(n, 1))), (n, 24))


def dilution_series(rng, n):
    share = 10.0 ** -rng.integers(6, size=n)
    return {"share": share}, np.outer(share, 1 + NOON) * np.exp(rng.normal(0, 0.05, (n, 24)))


def closed_on_sundays(rng, n):
    return {"z": rng.normal(size=n)}, (np.arange(n) % 7 < 6)[:, None] * (50 + 30 * NOON + rng.normal(0, 4, (n, 24)))


def control_arm(rng, n):
    treated = rng.random(n) < 0.85
    return {"arm": np.where(treated, "drug", "control")}, np.outer(treated, 3 * NOON) + rng.normal(0, 0.03, (n, 24))


def around_zero(rng, n):
    scores = rng.normal(size=(n, 3))
    scores[0] = 0.02, 0.01, 0.02
    return {"z": rng.normal(size=n)}, scores @ [NOON, NOON**0, HOURS / 24]


def rated_power(rng, n):
    wind = rng.normal(size=n)
    return {"wind": wind}, np.minimum(2 * wind[:, None] + HOURS / 6 + rng.normal(0, 0.2, (n, 24)), 5)


def nothing_below_a_threshold(rng, n):
    dose = rng.normal(size=n)
    return {"dose": dose}, np.maximum(dose[:, None] + 1.5 + NOON + rng.normal(0, 0.1, (n, 24)), 0)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "make",
    [
        *(heat_wave, price_spikes, prices_with_a_long_tail, rare_counts, dilution_series, closed_on_sundays),
        *(control_arm, around_zero, rated_power, nothing_below_a_threshold),
    ],
)
def test_real_extremes_survive(make, seed):
    model = cl.make_model("linear", time_ordered=make is closed_on_sundays)
    assert model.fit(*make(np.random.default_rng(seed), 200)).outliers_.empty


def test_a_spike_is_found_among_real_extremes():
    X, y = heat_wave(np.random.default_rng(0), 200)
    y[120, 3] = 400
    assert cl.make_model("linear").fit(X, y).outliers_[["id", "value"]].values.tolist() == [[120, 400]]


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (-1, 0), (1, 1e4)])
def test_spikes_are_found_in_any_units(scale, shift):
    heat, load = days()
    dirty = planted(load, "spikes")
    found = [fit(heat, own).outliers_[["id", "time"]] for own in (dirty, scale * dirty + shift)]
    pd.testing.assert_frame_equal(*found)
