"""Responses that are not Gaussian: against SciPy, R and planted coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import curvelearn as cl
from curvelearn.functional.families import Family

pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
T = np.linspace(0, 1, 16)
ALPHA, BETA = 0.5 * np.cos(4 * T), 0.6 * np.sin(3 * T)
FAMILIES = ("binomial", "poisson", "negative_binomial", "gamma")


def draw(family, seed, n=200, level=0.0, sizes=1):
    """X, y and the true mean. The negative binomial and the gamma have the shape 2."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    eta = level + ALPHA + x[:, None] * BETA
    mean = sizes * (expit(eta) if family == "binomial" else np.exp(eta))
    if family == "binomial":
        return {"x": x}, 1.0 * rng.binomial(sizes, expit(eta)), mean
    y = mean if family == "poisson" else mean * rng.gamma(2, 0.5, mean.shape)
    return {"x": x}, y if family == "gamma" else 1.0 * rng.poisson(y), mean


@pytest.mark.parametrize(
    ("family", "log_density"),
    [
        (Family("binomial"), lambda eta: stats.binom.logpmf(3, 5, expit(eta))),
        (Family("poisson"), lambda eta: stats.poisson.logpmf(3, 5 * np.exp(eta))),
        (Family("negative_binomial", 0.5), lambda eta: stats.nbinom.logpmf(3, 2, 2 / (2 + 5 * np.exp(eta)))),
        (Family("gamma"), lambda eta: 5 * stats.expon.logpdf(3 / 5, scale=np.exp(eta))),
    ],
)
def test_the_loss_is_minus_the_log_likelihood(family, log_density):
    eta = np.linspace(-3, 3, 7)
    assert np.ptp(5 * family.loss(np, 3 / 5, eta, 2 / 5) + log_density(eta)) < 1e-10


@pytest.mark.parametrize("family", [Family("binomial"), Family("poisson")])
def test_the_mean_over_subjects_is_the_integral(family):
    eta, normal = np.linspace(-2, 2, 5), stats.norm.ppf(np.linspace(0, 1, 40_001)[1:-1])
    mean = family.mean(eta, 1.2)
    assert_allclose(mean, family.mean(eta[:, None] + np.sqrt(1.2) * normal).mean(axis=1), rtol=0.005, atol=0.006)
    assert_allclose(family.link(mean, 1.2), eta, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
def test_coefficients_are_on_the_link_scale(family, tmp_path):
    X, y, _ = draw(family, 0, 400)
    y[np.random.default_rng(0).random(y.shape) < 0.2] = np.nan
    cl.LinearRegressor(family=family).fit(X, y).save(tmp_path / "model")
    model = cl.load(tmp_path / "model")
    alpha, beta = model.intercept().values[0], model.coefficient("x").values[0]
    assert max(np.sqrt(np.mean((alpha - ALPHA) ** 2)), np.sqrt(np.mean((beta - BETA) ** 2))) < 0.09
    link = logit if family == "binomial" else np.log
    assert_allclose(link(model.predict(X).values), alpha + X["x"][:, None] * beta, atol=1e-8)
    lower, upper, _ = model.coefficient_band("x", 0.99, simultaneous=True)
    assert ((lower.values <= BETA) & (upper.values >= BETA)).all()
    if family == "negative_binomial":
        assert model.likelihood_.family.dispersion == pytest.approx(0.5, rel=0.15)


PFFR = {
    "binomial": [[0.444, 0.419, -0.021, -0.366, -0.401, -0.336], [-0.077, 0.335, 0.687, 0.723, 0.477, 0.206]],
    "poisson": [[0.521, 0.34, 0.01, -0.287, -0.439, -0.394], [0.017, 0.409, 0.563, 0.537, 0.39, 0.198]],
    "negative_binomial": [[0.409, 0.248, -0.073, -0.318, -0.582, -0.216], [0.129, 0.371, 0.55, 0.585, 0.384, 0.096]],
    "gamma": [[0.448, 0.274, 0.008, -0.343, -0.501, -0.335], [0.129, 0.32, 0.529, 0.56, 0.388, 0.172]],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_coefficients_agree_with_pffr(family):
    """refund 0.1-37 on `draw(family, 1)`, at every third point. The R families are binomial(), poisson(), nb() and
    Gamma("log").

    fit <- pffr(Y ~ x, yind = t, family = family, bs.yindex = list(bs = "ps", k = 8, m = c(2, 1)))
    link <- predict(fit, newdata = list(x = c(0, 1))); link[1, ]; link[2, ] - link[1, ]
    """
    model = cl.LinearRegressor(family=family).fit(*draw(family, 1)[:2])
    found = np.vstack([model.intercept().values, model.coefficient("x").values])[:, ::3]
    assert_allclose(found, PFFR[family], atol=0.08 if family == "binomial" else 0.05)


def level_study(family):
    """Subjects whose effects are the same all along the curve, so that one mixed model of all the points is right."""
    rng, s = np.random.default_rng(2), np.arange(30).repeat(6)
    x = rng.normal(size=180)
    eta = np.repeat((0.8 * x + rng.normal(size=30)[s])[:, None], 10, axis=1)
    return s, x, 1.0 * (rng.binomial(1, expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta)))


@pytest.mark.parametrize(
    ("family", "slope", "variance", "first"),
    [("binomial", 0.786, 1.13, [0.996, -0.988, -0.551]), ("poisson", 0.77, 1.24, [0.755, -0.739, -0.56])],
)
def test_a_mixed_model_agrees_with_glmer(family, slope, variance, first):
    """lme4 1.1-37, with a row of d for each point of `level_study(family)`:

    fit <- glmer(y ~ x + (1 | s), d, family); fixef(fit)["x"]; VarCorr(fit)$s[1]; ranef(fit)$s[1:3, 1]
    """
    s, x, y = level_study(family)
    model = cl.LinearRegressor(family=family).fit({"x": x}, y, groups=s)
    assert model.coefficient("x").values.mean() == pytest.approx(slope, rel=0.04)
    assert model.variance_components().values[0].mean() == pytest.approx(variance, rel=0.3)
    assert_allclose(model.subject_curves().values[:3].mean(axis=1), first, atol=0.1)
    assert model.predict({"x": x}, groups=s).values.mean() == pytest.approx(y.mean(), rel=0.02)


@pytest.mark.parametrize("as_curve", [False, True])
@pytest.mark.parametrize(("family", "setting"), [("binomial", "trials"), ("negative_binomial", "exposure")])
def test_exposures_and_trials_are_offsets(family, setting, as_curve):
    sizes = np.random.default_rng(0).integers(0, 30, (200, len(T) if as_curve else 1))
    X, y, mean = draw(family, 3, sizes=sizes)
    X["size"] = cl.Curves(sizes) if as_curve else sizes[:, 0]
    model = cl.LinearRegressor(family=family, **{setting: "size"}).fit(X, y)
    assert list(model.coefficients()) == list(model.summary().to_frame().index) == ["x"]
    assert_allclose(model.coefficient("x").values[0], BETA, atol=0.12)
    assert_allclose(model.predict(X).values, mean, rtol=0.4, atol=1e-4)


def test_rare_events_grow_with_the_exposure_past_any_that_were_seen():
    hours = np.tile([1.0, 2.0], 50)
    y = 1.0 * (np.random.default_rng(0).random((100, 8)) < 0.1 * hours[:, None])
    model = cl.LinearRegressor(family="poisson", exposure="hours").fit({"hours": hours}, y)
    assert model.predict({"hours": [100.0]}).values.mean() == pytest.approx(10, rel=0.2)


def test_trials_that_are_summed_give_the_fit_of_the_single_ones():
    X, y, _ = draw("binomial", 4, 60, sizes=4)
    single = (np.arange(4)[None, :, None] < y[:, None]).reshape(240, -1)
    summed = cl.LinearRegressor(family="binomial", trials=4, smoothing=1e-9).fit(X, y)
    apart = cl.LinearRegressor(family="binomial", smoothing=1e-9).fit({"x": X["x"].repeat(4)}, 1.0 * single)
    assert_allclose(summed.coefficient("x").values.mean(), apart.coefficient("x").values.mean(), rtol=0.02)
    blend = cl.CurveRegressor(effort="low", trials=4, random_state=0).fit(X, y)
    assert set(np.unique(blend.sample(X, 20))) == {0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (cl.make_model("nnbb", steps=300, folds=2), "gamma"),
        (cl.make_model("nnbb", steps=300, folds=2), "binomial"),
        (cl.GatedNetworkRegressor(local=True, layers=1, steps=300, folds=2), "negative_binomial"),
        (cl.QuadraticRegressor(), "poisson"),
        (cl.IndexRegressor(), "binomial"),
    ],
)
def test_other_models_learn_the_mean_on_the_link_scale(model, family):
    """The means are small, where least squares would go below zero. The mean curve has an error of 0.4."""
    model.set_params(family=family, random_state=0).fit(*draw(family, 5, 400, level=-1.5)[:2])
    X, _, mean = draw(family, 6, level=-1.5)
    assert np.sqrt(np.mean(np.log(model.predict(X).values / mean) ** 2)) < 0.3


@pytest.mark.parametrize(("family", "level"), [("binomial", 0), ("binomial", -3), ("poisson", -2), ("poisson", 3)])
def test_the_blend_recognises_the_family_and_draws_possible_values(family, level):
    model = cl.CurveRegressor(effort="low", random_state=0).fit(*draw(family, 7, level=level)[:2])
    X, y, _ = draw(family, 8, level=level)
    top, between = 1 if family == "binomial" else np.inf, np.linspace(0, 1, 41)
    assert model.family_ == family
    for means in (
        model.predict({"x": 20 * X["x"]}, at=between),
        model.predict(X, given=y[:, :1] + np.where(T, np.nan, 0)),
    ):
        assert 0 < means.values[:, 1:].min() < means.values[:, 1:].max() < top
    for at in (between, None):
        draws = np.asarray(model.sample(X, 30, at=at))
        assert (draws % 1 == 0).all() and draws.min() >= 0 and draws.max() <= top
    assert draws.mean() == pytest.approx(model.predict(X).values.mean(), rel=0.04)
    assert np.mean(draws == 0) == pytest.approx(np.mean(y == 0), abs=0.03)
    lower, upper = model.predict_band(X)
    assert 0.86 < np.mean((lower.values <= y) & (y <= upper.values)) < 0.97


@pytest.mark.parametrize(
    "model", [cl.LinearRegressor(family="poisson"), cl.CurveRegressor(effort="low", random_state=0)]
)
def test_counts_of_subjects_that_differ_enormously_do_not_run_away(model):
    rng, subject = np.random.default_rng(11), np.arange(48) % 6
    X, _, mean = draw("poisson", 11, 48, level=14)
    y = 1.0 * rng.poisson(mean * np.exp(3 * rng.normal(size=(6, 1)))[subject])
    model.set_params(outliers="keep").fit(X, y, groups=subject)
    assert model.score(X, y, groups=subject) > 0.99
    assert 0.3 < model.predict(X).values.mean() / y.mean() < 3


def test_draws_of_zeros_and_ones_keep_their_runs():
    rng = np.random.default_rng(9)
    y = 1.0 * (rng.random((150, 1)) < T)  # each curve switches on once
    model = cl.CurveRegressor(["linear"], random_state=0).fit(rng.normal(size=(150, 1)), y)
    draws = np.asarray(model.sample(np.zeros((1, 1)), 300))
    assert np.abs(np.diff(draws)).sum(axis=2).mean() < 2.5  # independent points would switch five times


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_separation_and_points_with_no_events_stay_finite(family):
    x = np.linspace(-1, 1, 40)
    y = 1.0 * np.outer(x > 0, T > 0.3)
    predicted = cl.LinearRegressor(family=family).fit({"x": x}, y, groups=np.arange(40) % 8).predict({"x": x}).values
    assert predicted.min() > 0 and predicted[:, T < 0.2].max() < 0.1 and predicted[-5:, T > 0.5].min() > 0.8


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"family": "logistic"}, 0, "family must be one of"),
        ({"family": "binomial"}, 0, "from 0 to the number of trials.* in row 0"),
        ({"family": "poisson"}, -99, "of zero or more"),
        ({"family": "gamma"}, -99, "above zero"),
        ({"family": "poisson", "trials": 3}, 0, "trials applies to the binomial"),
        ({"exposure": "x"}, 0, "exposure applies to counts"),
        ({"family": "poisson", "exposure": "hours"}, 0, "must name an input, not 'hours'"),
        ({"family": "poisson", "exposure": np.ones(200)}, 0, "not the values themselves"),
        ({"family": "poisson", "exposure": "x"}, 0, "missing or negative"),
    ],
)
def test_impossible_values_and_settings_are_refused(settings, change, message):
    X, y, _ = draw("poisson", 10, level=2)
    with pytest.raises(ValueError, match=message):
        cl.LinearRegressor(**settings).fit(X, y + change)
