"""The linear model's coefficients and their bands, against planted answers and refund's."""

import numpy as np
import pytest

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves
from curvelearn.functional.grid import unit_axis

HOURS = np.linspace(0, 24, 25)
WEIGHTS = 24 * unit_axis(25).weights
WAVE = np.sin(np.pi * HOURS / 24)


def distance(found, truth):
    return np.linalg.norm(np.squeeze(found.values) - truth) / np.linalg.norm(truth)


def temperatures(rng, n=300):
    return 15 + 5 * matern_curves(rng, n, 25, 0.1)


def test_coefficients_are_in_the_users_units_and_rebuild_the_predictions():
    rng = np.random.default_rng(0)
    x, dose, site = temperatures(rng), rng.normal(50, 10, 300), rng.choice(["a", "b", "c"], 300)
    surface = np.outer(np.cos(HOURS / 8), WAVE)
    y = 100 + x * WEIGHTS @ surface + np.outer(dose, HOURS / 10) + np.outer(site == "b", 8 * WAVE)
    X = {"x": cl.Curves(x, HOURS), "dose": dose, "site": site}
    model = cl.LinearRegressor().fit(X, cl.Curves(y + rng.normal(size=y.shape), HOURS))
    found = model.coefficients()
    assert list(found) == list(X)
    assert distance(found["x"], surface) < 0.03
    assert distance(found["dose"], HOURS / 10) < 0.01
    assert distance(model.coefficient("site", between=("b", "a")), 8 * WAVE) < 0.03
    rebuilt = model.intercept().values + x * WEIGHTS @ found["x"].values[0] + dose[:, None] * found["dose"].values
    rebuilt += found["site"].to_wide().loc[site].to_numpy()
    np.testing.assert_allclose(model.predict(X).values, rebuilt, atol=1e-8)


def test_the_surface_agrees_with_pffr():
    # refund 0.1-37, by `python -m benchmarks.models.penalised.pffr planted`:
    #   fit <- pffr(Y ~ ff(X, xind = s, integration = "trapezoidal", splinepars = list(bs = "ps",
    #               m = list(c(2, 2), c(2, 2)), k = c(8, 8))), yind = t, algorithm = "bam")
    #   matrix(coef(fit, n2 = 25)$smterms[[2]]$value, 25)[seq(1, 25, 6), seq(1, 25, 6)]
    pffr = [
        [0.134, 2.073, 3.087, 2.128, 0.237],
        [0.092, 1.674, 2.411, 1.895, 0.543],
        [0.007, 0.209, 0.527, 0.747, 1.043],
        [-0.022, -1.156, -1.376, -0.477, 1.431],
        [-0.047, -1.649, -1.958, -0.526, 2.133],
    ]
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 25)
    truth = 3 * np.outer(np.cos(np.pi * grid), np.sin(np.pi * grid)) + 2 * np.outer(grid, grid)
    x = matern_curves(rng, 200, 25, 0.15)
    y = x * unit_axis(25).weights @ truth + rng.normal(0, 0.3, (200, 25))
    surface = cl.LinearRegressor().fit(cl.Curves(x), y).coefficient("x").values[0, ::6, ::6]
    assert np.linalg.norm(surface - pffr) < 0.1 * np.linalg.norm(pffr)


@pytest.mark.parametrize(
    ("times", "points"),
    [(HOURS, slice(None)), (HOURS[8:], slice(8, None)), (100 + 2 * HOURS, slice(None))],
    ids=["same domain", "real time", "relative position"],
)
def test_a_concurrent_term_is_recovered(times, points):
    rng = np.random.default_rng(1)
    x = temperatures(rng)
    y = (x * (1 + WAVE) + rng.normal(size=x.shape))[:, points]
    y[rng.random(y.shape) < 0.3] = np.nan
    model = cl.LinearRegressor("concurrent").fit(cl.Curves(x, HOURS), cl.Curves(y, times))
    assert distance(model.coefficient("x"), 1 + WAVE[points]) < 0.02


@pytest.mark.parametrize("window", [None, 6])
def test_a_historical_term_is_recovered_and_never_sees_the_future(window):
    rng = np.random.default_rng(2)
    x, lags = temperatures(rng), HOURS - HOURS[:, None]
    inside = (lags >= 0) & (lags <= (window or np.inf))
    surface = np.exp(-lags / 12) * inside
    y = cl.Curves(x * WEIGHTS @ surface + rng.normal(size=x.shape), HOURS)
    model = cl.LinearRegressor("historical", window=window).fit(cl.Curves(x, HOURS), y)
    found = model.coefficient("x")
    assert distance(found, surface) < 0.06
    assert not found.values[0][~inside].any()
    before, after = (model.predict(cl.Curves(x + 10 * (HOURS > 12) * k, HOURS)).values for k in (0, 1))
    np.testing.assert_allclose(before[:, :13], after[:, :13])
    np.testing.assert_allclose(before, model.intercept().values + x * WEIGHTS @ found.values[0], atol=1e-8)


def test_two_terms_of_one_input_are_told_apart():
    rng = np.random.default_rng(3)
    x, surface = temperatures(rng), np.outer(WAVE, HOURS / 100)
    y = cl.Curves(x * WEIGHTS @ surface + 2 * x + rng.normal(size=x.shape), HOURS)
    model = cl.LinearRegressor({"x": ["integral", "concurrent"]}).fit({"x": cl.Curves(x, HOURS)}, y)
    assert distance(model.coefficients()["x (concurrent)"], np.full(25, 2.0)) < 0.05
    assert distance(model.coefficient("x"), surface) < 0.15
    band = model.coefficient_band("x", 0.99, simultaneous=True, term="concurrent")
    assert ((band.lower.values < 2) & (band.upper.values > 2)).all()


def test_surfaces_work_on_both_sides():
    rng, u, v = np.random.default_rng(4), np.linspace(0, 2, 6), np.linspace(0, 3, 8)
    x, z, bump = rng.normal(size=(400, 6, 8)), rng.normal(size=400), np.outer(1 + u, np.cos(v))
    index = np.einsum("nuv,uv,u,v->n", x, bump, 2 * unit_axis(6).weights, 3 * unit_axis(8).weights)
    y = index[:, None, None] + z[:, None, None] * bump + rng.normal(0, 0.1, x.shape)
    model = cl.LinearRegressor().fit({"x": cl.Surfaces(x, (u, v)), "z": z}, cl.Surfaces(y, (u, v)))
    assert distance(model.coefficient("z"), bump) < 0.02
    assert distance(model.coefficient("x"), np.tile(bump, (48, 1, 1))) < 0.05


def test_an_irrelevant_input_is_shrunk_while_a_rough_effect_is_kept():
    rng = np.random.default_rng(5)
    z, rough = rng.normal(size=(200, 2)), rng.normal(size=400)
    found = cl.LinearRegressor().fit(z, np.outer(z[:, 0], rough) + rng.normal(size=(200, 400))).coefficients()
    assert distance(found["x0"], rough) < 0.1
    assert found["x1"].values.std() < 0.8 / np.sqrt(200)  # least squares would leave 1 / sqrt(n)


def trial(rng, subjects=20, visits=4):
    subject = np.arange(subjects * visits) // visits
    arm = np.where(subject % 2, "drug", "placebo")
    errors = matern_curves(rng, subjects, 25)[subject] + rng.normal(0, 0.3, (len(subject), 25))
    return {"arm": arm}, np.outer(arm == "drug", WAVE) + errors, subject


def test_bands_cover_a_group_difference_when_subjects_repeat():
    rng, covered = np.random.default_rng(6), []
    for _ in range(150):
        X, y, subject = trial(rng)
        grouped, naive = (cl.LinearRegressor().fit(X, y, groups=groups) for groups in (subject, None))
        bands = [
            model.coefficient_band("arm", 0.9, simultaneous, between=("drug", "placebo"))
            for model, simultaneous in ((grouped, False), (grouped, True), (naive, True))
        ]
        inside = [(band.lower.values < WAVE) & (band.upper.values > WAVE) for band in bands]
        covered.append([inside[0].mean(), inside[1].all(), inside[2].all()])
    pointwise, simultaneous, without_groups = np.mean(covered, axis=0)
    assert 0.85 < pointwise < 0.96
    assert 0.84 < simultaneous < 0.98
    assert without_groups < 0.7


def test_a_band_for_two_groups_is_about_as_wide_as_welchs():
    X, y, _ = trial(np.random.default_rng(7), subjects=40, visits=1)
    band = cl.LinearRegressor().fit(X, y).coefficient_band("arm", between=("drug", "placebo"))
    welch = 2.024 * np.sqrt((y[0::2].var(axis=0, ddof=1) + y[1::2].var(axis=0, ddof=1)) / 20)
    np.testing.assert_allclose((band.upper.values - band.estimate.values)[0], welch, rtol=0.1)


def test_bands_survive_saving(tmp_path):
    rng = np.random.default_rng(8)
    x = temperatures(rng, 60)
    model = cl.LinearRegressor("historical").fit(cl.Curves(x), {"a": x + rng.normal(size=x.shape), "b": x[::-1]})
    model.save(tmp_path / "model")
    old, new = (own.coefficient_band("x", simultaneous=True)["a"] for own in (model, cl.load(tmp_path / "model")))
    np.testing.assert_array_equal(old.upper.values, new.upper.values)
    assert (old.upper.values > old.lower.values).any()


def test_an_effect_that_other_inputs_determine_gets_no_band():
    rng = np.random.default_rng(9)
    day, site = rng.integers(7, size=100), rng.choice(["a", "b", "c"], 100)
    X = {"day": day.astype(str), "weekend": day > 4, "site": site, "z": rng.normal(size=100), "one": np.ones(100)}
    model = cl.LinearRegressor().fit(X, rng.normal(size=(100, 7)))
    assert len(model.coefficient_band("site").lower) == 3
    assert len(model.coefficient_band("z").lower) == 1
    for name in ("day", "weekend", "one"):
        with pytest.raises(ValueError, match="cannot be told apart"):
            model.coefficient_band(name)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"terms": "lagged"}, "must be one of 'integral'"),
        ({"terms": []}, "must be one of 'integral'"),
        ({"terms": {"z": "concurrent"}}, "'z', which is not an input curve"),
        ({"terms": ["integral", "historical"]}, "already holds"),
        ({"window": 3}, "only to historical"),
        ({"terms": "historical", "window": -1}, "window must be a number above 0"),
        ({"smoothing": 0}, "smoothing must be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        cl.LinearRegressor(**settings).fit({"x": cl.Curves(np.eye(8)), "z": np.arange(8)}, np.eye(8))


def test_bad_requests_are_refused():
    model = cl.LinearRegressor(bands=False).fit({"g": ["a", "b"] * 4, "z": np.arange(8)}, np.eye(8))
    for call, message in [
        (lambda: model.coefficient("w"), "no input 'w'"),
        (lambda: model.coefficient("g", between=("a", "c")), "two of the levels"),
        (lambda: model.coefficient("z", between=(0, 1)), "not a category"),
        (lambda: model.coefficient("z", term="concurrent"), "term must be one of"),
        (lambda: model.coefficient_band("z", 95), "level must be"),
        (lambda: model.coefficient_band("z"), "bands=True"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
