"""Planted effects that vary within subjects: their height and their bands."""

import numpy as np
import pytest

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves

T, PEAK = np.linspace(0, 1, 41), 20


def peak(width=0.035):
    return 0.4 * np.exp(-0.5 * ((T - T[PEAK]) / width) ** 2)


def study(rng, beta, subjects=12, trials=15, confounding=0.0, missing=0.0, concurrent=False):
    """Unbalanced trials. With `confounding`, a subject with a high mean input also has a high level."""
    subject = np.repeat(np.arange(subjects), rng.integers(trials // 2, 3 * trials // 2, subjects))
    n, level = len(subject), confounding * rng.normal(size=(subjects, 1))[subject]
    x = level + (matern_curves(rng, n, len(T), 0.3) if concurrent else rng.normal(size=(n, 1)))
    noise = 0.4 * matern_curves(rng, n, len(T), 0.3) + rng.normal(0, 0.2, (n, len(T)))
    y = x * beta + level + matern_curves(rng, subjects, len(T), 0.3)[subject] + noise
    y[rng.random(y.shape) < missing] = np.nan
    return {"x": cl.Curves(x) if concurrent else x[:, 0]}, y, subject


def holds(band, truth):
    return ((band.lower.values <= truth) & (truth <= band.upper.values)).all()


@pytest.mark.parametrize(
    ("width", "settings"),
    [(0.035, {}), (0.01, {}), (0.035, {"confounding": 1}), (0.035, {"missing": 0.2}), (0.02, {"concurrent": True})],
)
def test_a_peak_keeps_its_height_and_its_band_holds(width, settings):
    rng, beta, found = np.random.default_rng(0), peak(width), []
    for _ in range(30):
        X, y, subject = study(rng, beta, **settings)
        model = cl.LinearRegressor("concurrent" if "concurrent" in settings else "integral").fit(X, y, groups=subject)
        band = model.coefficient_band("x", simultaneous=True)
        found.append([band.estimate.values[0, PEAK], model.coefficient("x").values[0, PEAK], holds(band, beta)])
    estimate, coefficient, coverage = np.mean(found, axis=0)
    assert 0.9 < estimate / beta[PEAK] < 1.1
    assert 0.85 < coefficient / beta[PEAK] < 1.1
    assert coverage > 0.85


@pytest.mark.parametrize("name", ["additive", "quadratic", "index", "auto"])
def test_other_models_show_the_peak_too(name):
    X, y, subject = study(np.random.default_rng(1), peak(), trials=40)
    model = cl.make_model(name, random_state=0, **({"effort": "low"} if name == "auto" else {}))
    low, high = cl.explain.what_if(model.fit(X, y, groups=subject), X, "x", [-0.5, 0.5]).values
    assert 0.85 < (high - low)[PEAK] / peak()[PEAK] < 1.1


def test_no_effect_is_shrunk_away():
    rng, sizes = np.random.default_rng(2), np.zeros(2)
    for _ in range(10):
        X, y, subject = study(rng, 0.0)
        model = cl.LinearRegressor().fit(X, y, groups=subject)
        sizes += [np.linalg.norm(own.values) for own in (model.coefficient("x"), model.coefficient_band("x").estimate)]
    assert sizes[0] < 0.4 * sizes[1]


@pytest.mark.parametrize("jitter", [0.0, 0.003])
@pytest.mark.parametrize("repeated", [60, 10])
def test_rows_that_are_there_twice_count_once(repeated, jitter):
    rng = np.random.default_rng(3)
    x = rng.normal(size=60)
    y = np.outer(x, peak(0.1)) + 0.4 * matern_curves(rng, 60, len(T), 0.3) + rng.normal(0, 0.2, (60, len(T)))
    rows = np.append(np.arange(60), np.arange(repeated))
    once = cl.LinearRegressor().fit({"x": x}, y)
    twice = cl.LinearRegressor().fit({"x": x[rows] + jitter * rng.normal(size=len(rows))}, y[rows], groups=rows)
    np.testing.assert_allclose(twice.coefficient("x").values, once.coefficient("x").values, atol=0.04)
    widths = [
        np.mean(band.upper.values - band.lower.values) for band in (m.coefficient_band("x") for m in (once, twice))
    ]
    assert 0.9 < widths[1] / widths[0] < 1.2


@pytest.mark.parametrize("groups", [None, np.arange(80) // 8])
def test_where_the_response_never_varies_the_effect_and_its_band_are_zero(groups):
    rng, stance = np.random.default_rng(4), np.where(T < 0.6, np.sin(np.pi * T / 0.6), 0)
    speed = rng.normal(size=80)
    y = stance * (2 + speed[:, None] + rng.normal(0, 0.2, (80, len(T))))
    model = cl.LinearRegressor().fit({"speed": speed}, y, groups=groups)
    band = model.coefficient_band("speed", simultaneous=True)
    assert holds(band, stance)
    for curves in (*band, model.coefficient("speed"), model.predict({"speed": speed})):
        assert not curves.values[:, T >= 0.6].any()


def test_a_band_holds_a_kink_where_the_response_hardly_varies():
    rng, stance, held = np.random.default_rng(5), np.where(T < 0.6, np.sin(np.pi * T / 0.6), 0), []
    for _ in range(20):
        speed = rng.normal(size=80)
        y = stance * speed[:, None] + (0.001 + 0.3 * stance) * rng.normal(size=(80, len(T)))
        band = cl.LinearRegressor().fit({"speed": speed}, y).coefficient_band("speed", simultaneous=True)
        held.append(holds(band, stance))
    assert np.mean(held) >= 0.8
