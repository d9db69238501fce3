"""Random effects: against dense algebra, lme4 and planted subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves
from curvelearn.models.mixed.solver import Posterior, SubjectRows

pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")
T = np.linspace(0, 1, 15)


def study(seed, subjects=12, trials=10, slopes=0.0, missing=0.0):
    """Trial after trial, so the first rows have every subject. The noise has a standard deviation of 0.3."""
    rng, subject = np.random.default_rng(seed), np.tile(np.arange(subjects), trials)
    x = rng.normal(size=(len(subject), 1))
    levels, gains = (matern_curves(rng, subjects, len(T), 0.4)[subject] for _ in range(2))
    y = x * (np.sin(4 * T) + slopes * gains) + levels + rng.normal(0, 0.3, levels.shape)
    return x, np.where(rng.random(y.shape) < missing, np.nan, y), subject


def rmse(predicted, y):
    return np.sqrt(np.nanmean((predicted.values - y) ** 2))


def held(band, y):
    return np.mean((band.lower.values <= y) & (y <= band.upper.values))


@pytest.mark.parametrize("width", [1, 3, 9])
def test_the_batched_posterior_is_the_dense_one(width):
    rng = np.random.default_rng(width)
    subjects = rng.permutation(np.repeat([0, 1, 2, 4], [1, 2, 7, 12]))
    features, weights, scores = rng.normal(size=(22, width)), rng.uniform(0.5, 2, 22), rng.normal(size=(22, 2))
    ratios, new, whose = rng.uniform(0.2, 3, (2, width)), rng.normal(size=(30, width)), rng.integers(0, 5, 30)
    posterior = Posterior(SubjectRows(features, weights, subjects, 5), ratios)
    means, variances = posterior.predict(scores, new, whose)
    for k, own in enumerate(ratios):
        signal = (features * own) @ features.T * (subjects[:, None] == subjects)
        inverse = np.linalg.inv(signal + np.diag(1 / weights))
        shared = (new * own) @ features.T * (whose[:, None] == subjects)
        assert_allclose(posterior.fitted(scores)[:, k], signal @ inverse @ scores[:, k], atol=1e-10)
        assert_allclose(means[:, k], shared @ inverse @ scores[:, k], atol=1e-10)
        assert_allclose(variances[:, k], new**2 @ own - np.diag(shared @ inverse @ shared.T), atol=1e-10)


def visits_study(nested):
    rng, t = np.random.default_rng(1), np.linspace(0, 1, 5)
    s, v, x = np.arange(12).repeat(12), np.tile(np.arange(3).repeat(4), 12), np.tile([-1.5, -0.5, 0.5, 1.5], 36)
    y = np.sin(3 * t) + x[:, None] * t + (1 + t) * rng.normal(size=(12, 5))[s] + 0.5 * rng.normal(size=(144, 5))
    if nested:
        y += 0.6 * rng.normal(size=(36, 5))[3 * s + v] + x[:, None] * 0.5 * (2 - t) * rng.normal(size=(12, 5))[s]
    return s, v, x, y


def test_a_random_intercept_agrees_with_lme4():
    """lme4 1.1-37, for each column y of the response, with the columns of `visits_study(False)` in d:

    fit <- lmer(y ~ x + (1 | s), d); as.data.frame(VarCorr(fit))$vcov; fixef(fit)["x"]; ranef(fit)$s[1, 1]
    """
    s, _, x, y = visits_study(nested=False)
    model = cl.LinearRegressor().fit({"x": x}, y, groups=s)
    between, within = model.variance_components().values
    assert_allclose(between, [1.135, 0.658, 1.100, 3.085, 3.763], rtol=0.02)
    assert_allclose(within, [0.240, 0.205, 0.277, 0.280, 0.224], rtol=0.02)
    assert_allclose(model.coefficient("x").values[0], [-0.058, 0.191, 0.546, 0.698, 0.965], atol=0.003)
    assert_allclose(model.subject_curves().values[0], [0.372, 1.121, 0.461, -2.217, 2.023], atol=0.02)


def test_random_slopes_and_nested_groups_agree_with_lme4():
    """As above, for `visits_study(True)`. lme4 fits each point alone, so the match is looser.

    fit <- lmer(y ~ x + (1 + x || s) + (1 | s:v), d); as.data.frame(VarCorr(fit)); ranef(fit)$s[1, "x"]
    """
    s, v, x, y = visits_study(nested=True)
    model = cl.LinearRegressor(random_slopes="x").fit({"x": 10 * x}, y, groups=pd.DataFrame({"mouse": s, "day": v}))
    found = model.variance_components()
    assert list(found.ids) == ["mouse", "mouse: x", "day", "within"]
    assert_allclose(found.values[0], [1.148, 0.635, 1.077, 2.839, 4.239], rtol=0.15)
    assert_allclose(100 * found.values[1], [0.844, 0.867, 0.333, 0.519, 0.460], rtol=0.06)
    assert_allclose(found.values[2], [0.391, 0.178, 0.168, 0.437, 0.479], atol=0.08)
    assert_allclose(found.values[3], [0.268, 0.237, 0.304, 0.285, 0.220], rtol=0.1)
    assert_allclose(10 * model.subject_curves("x").values[0], [-0.115, -0.777, 0.711, -0.259, 0.407], atol=0.06)


def test_a_known_visit_is_predicted_better_than_a_new_one():
    s, v, x, y = visits_study(nested=True)
    old, new = x != 0.5, x == 0.5
    model = cl.LinearRegressor(random_slopes="x").fit({"x": x[old]}, y[old], groups={"s": s[old], "v": v[old]})
    choices = {"v": v[new], "s": s[new]}, {"s": s[new], "v": v[new] + 10}, s[new], None
    same_visit, new_visit, subject_alone, unknown = (
        rmse(model.predict({"x": x[new]}, groups=g), y[new]) for g in choices
    )
    assert 1.1 * same_visit < new_visit == pytest.approx(subject_alone)
    assert new_visit < 0.6 * unknown


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (cl.LinearRegressor(), {"missing": 0.3}),
        (cl.LinearRegressor(), {"missing": 0.6, "trials": 20}),
        (cl.AdditiveRegressor(random_slopes="x0"), {"slopes": 0.7}),
        (cl.IndexRegressor(), {}),
        (cl.KernelRegressor(), {"slopes": 0.7}),
        (cl.CurveRegressor(effort="low", random_state=0), {"slopes": 0.7, "missing": 0.1}),
    ],
)
def test_a_known_subject_is_predicted_nearly_to_the_noise(model, settings, tmp_path):
    x, y, subject = study(0, **settings)
    model.fit(x[:-24], y[:-24], groups=subject[:-24]).save(tmp_path / "model")
    predicted = cl.load(tmp_path / "model").predict(x[-24:], groups=subject[-24:].astype(str))
    assert rmse(predicted, y[-24:]) < 0.42 < 0.7 < rmse(model.predict(x[-24:]), y[-24:])
    assert_array_equal(model.predict(x[-3:], groups=["new", None, 99]), model.predict(x[-3:]))
    assert model.score(x[-24:], y[-24:], groups=subject[-24:]) > 0.85


def test_the_whole_blend_is_no_worse_than_with_the_subject_as_a_category():
    x, y, subject = study(1, subjects=6, trials=6, slopes=0.7)  # too few rows for the networks
    x_new, y_new, known = x[-6:], y[-6:], subject[-6:]
    model = cl.CurveRegressor(random_state=0).fit(x[:-6], y[:-6], groups=subject[:-6])
    category = cl.CurveRegressor(random_state=0).fit({"x": x[:-6, 0], "s": subject[:-6].astype(str)}, y[:-6])
    rival = rmse(category.predict({"x": x_new[:, 0], "s": known.astype(str)}), y_new)
    assert rmse(model.predict(x_new, groups=known), y_new) < rival
    assert "for another curve of a known one" in model.summary()


def test_an_input_that_only_stands_in_for_the_subject_adds_no_noise_to_a_known_one():
    rng, subject = np.random.default_rng(7), np.tile(np.arange(60), 3)
    level = rng.normal(size=(60, 1))[subject]
    x, y = level + rng.normal(0, 0.4, (180, 1)), level + rng.normal(0, 0.1, (180, len(T)))
    model = cl.CurveRegressor(effort="low", random_state=0).fit(x[:120], y[:120], groups=subject[:120])
    assert (
        rmse(model.predict(x[120:], groups=subject[120:]), y[120:]) < 0.13 < 0.3 < rmse(model.predict(x[120:]), y[120:])
    )


@pytest.mark.parametrize("missing", [0.0, 0.3])
def test_first_curves_of_a_new_subject_are_taken_in(missing):
    x, y, subject = study(2, subjects=24, missing=missing)
    old, first, later = subject < 16, (subject >= 16) & (np.arange(240) < 72), (subject >= 16) & (np.arange(240) >= 72)
    model = cl.CurveRegressor(effort="low", random_state=0).fit(x[old], y[old], groups=subject[old])

    def state():
        lower, upper = model.predict_band(x[later], groups=subject[later])
        others = model.predict(x[old], groups=subject[old]).values
        return (
            rmse(model.predict(x[later], groups=subject[later]), y[later]),
            np.mean(upper.values - lower.values),
            others,
        )

    before = state()
    model.update(x[first], y[first], groups=subject[first])
    after = state()
    assert after[0] < 0.4 < 0.8 < before[0]
    assert after[1] < 0.5 * before[1]
    assert_array_equal(after[2], before[2])


def test_updating_in_steps_is_updating_at_once():
    x, y, subject = study(3)
    at_once, in_steps = (cl.LinearRegressor().fit(x[:48], y[:48], groups=subject[:48]) for _ in range(2))
    at_once.update(x[48:], y[48:], groups=subject[48:])
    for rows in (slice(48, 50), slice(50, None)):
        in_steps.update(x[rows], y[rows], groups=subject[rows])
    assert_allclose(in_steps.subject_curves().values, at_once.subject_curves().values, atol=1e-10)


def test_bands_hold_for_known_and_new_subjects_with_six_in_training():
    found = []
    for seed in range(16):
        x, y, subject = study(seed, subjects=30)
        train = (subject < 6) & (np.arange(300) < 210)
        model = cl.CurveRegressor(["linear"], random_state=0).fit(x[train], y[train], groups=subject[train])
        band = model.predict_band(x[210:], groups=subject[210:])  # known and new subjects in one call
        known = subject[210:] < 6
        found.append([held(type(band)(band.lower[own], band.upper[own]), y[210:][own]) for own in (known, ~known)])
    assert_allclose(np.mean(found, axis=0), 0.9, atol=0.05)


def test_quantiles_draws_and_given_follow_the_subject():
    x, y, subject = study(4)
    model = cl.CurveRegressor(effort="low", random_state=0).fit(x[:-12], y[:-12], groups=subject[:-12])
    x, y, groups = x[-12:], y[-12:], subject[-12:]
    mean, draws = model.predict(x, groups=groups).values, np.asarray(model.sample(x, 200, groups=groups))
    assert_allclose(draws.mean(axis=0), mean, atol=0.2)
    assert 0.25 < draws.std(axis=0).mean() < 0.42
    assert_allclose(model.predict_quantiles(x, [0.5], groups=groups)[0.5], mean, atol=0.1)
    updated = model.predict(x, given=np.where(T < 0.3, y, np.nan), groups=groups)
    assert_allclose(updated.values[:, T < 0.3], y[:, T < 0.3])
    assert rmse(updated, y) < 0.35


def test_a_store_and_several_responses_pass_the_groups_on(tmp_path):
    x, y, subject = study(5)
    X, both = {"x": x[:, 0], "site": np.where(subject < 6, "a", "b")}, {"up": y, "down": -y}
    store = cl.fit_by(cl.LinearRegressor(), X, both, by="site", groups=subject, store=tmp_path / "store")
    predicted = store.predict(X, groups={"subject": subject})
    assert max(rmse(predicted[name], both[name]) for name in both) < 0.32


def test_bad_groups_and_slopes_are_refused_plainly():
    x, y, subject = study(6)
    X = {"x": x[:, 0], "age": 1.0 * subject}
    for settings, groups, message in [
        ({"random_slopes": "dose"}, subject, "random_slopes names 'dose'"),
        ({"random_slopes": "x"}, None, "needs subjects"),
        ({"random_slopes": "age"}, subject, "'age' is constant within each subject"),
        ({}, dict.fromkeys("abc", subject), "has 3 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            cl.LinearRegressor(**settings).fit(X, y, groups=groups)
    plain, grouped = (cl.LinearRegressor().fit(X, y, groups=groups) for groups in (None, subject))
    with pytest.warns(UserWarning, match="knows no subjects"):
        plain.predict(X, groups=subject)
    with pytest.raises(ValueError, match="knows no subjects"):
        plain.update(X, y, groups=subject)
    with pytest.raises(ValueError, match="one label for each of the 120 rows"):
        grouped.predict(X, groups=subject[:5])
    with pytest.raises(ValueError, match="missing in row 0"):
        grouped.update(X, y, groups=[None, *subject[1:]])
