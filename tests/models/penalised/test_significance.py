"""The tests of effects: their size, their stretches, and the table."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves
from curvelearn.functional.grid import Grid, unit_axis
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.sign_flips import Hypothesis, p_values, scores_of

T = np.linspace(0, 100, 21)
WINDOW = (T >= 40) & (T <= 60)


def noise(rng, n):
    return matern_curves(rng, n, len(T), 0.2)


def flipped(x, others, y, subject):
    random = RandomIntercept(subject, np.ones(subject.max() + 1), 2.0)
    hypothesis = Hypothesis(x[:, None, None], others[:, None], y, np.ones((len(y), 1)), random, subject)
    return p_values(scores_of(hypothesis), Grid((unit_axis(y.shape[1]),)), 256)


@pytest.mark.parametrize("subjects", [6, 10])
@pytest.mark.parametrize("is_within", [False, True])
def test_a_true_null_is_rejected_as_often_as_promised(is_within, subjects):
    """Unbalanced, and each subject has a slope of its own, which a test of the rows would take for an effect."""
    rng, found = np.random.default_rng(subjects), []
    for _ in range(300):
        subject = np.arange(subjects).repeat(rng.integers(3, 9, subjects))
        x = rng.normal(size=len(subject)) if is_within else rng.normal(size=subjects)[subject]
        y = noise(rng, subjects)[subject] + is_within * x[:, None] * noise(rng, subjects)[subject] + noise(rng, len(x))
        found.append(flipped(x, np.ones((len(x), 1)), y, subject)[0])
    assert 0.02 < np.mean(np.less_equal(found, 0.05)) < 0.085
    assert 0.42 < np.mean(found) < 0.58


def test_stretches_are_seldom_false_beside_a_true_one():
    rng, subject, false, true = np.random.default_rng(0), np.arange(12).repeat(2), [], []
    x = np.tile([-0.5, 0.5], 12)
    for _ in range(200):
        found = flipped(x, np.ones((24, 1)), noise(rng, 24) + 4 * np.outer(x, WINDOW), subject)[1] <= 0.05
        false.append(found[~WINDOW].any())
        true.append(found[WINDOW].mean())
    assert np.mean(false) < 0.08 and np.mean(true) > 0.95


def test_at_one_point_it_is_the_exact_test_of_the_paired_differences():
    rng, x = np.random.default_rng(1), np.tile([-0.5, 0.5], 9)
    y = rng.normal(size=(18, 1)) + 0.8 * x[:, None]
    exact = stats.permutation_test([y[1::2, 0] - y[::2, 0]], np.mean, permutation_type="samples", n_resamples=np.inf)
    assert flipped(x, np.ones((18, 1)), y, np.arange(9).repeat(2))[0] == pytest.approx(exact.pvalue)


@pytest.fixture(scope="module")
def trial():
    """Only level c differs from a, and the dose acts only in one arm. Both effects lie in the window."""
    rng, subject = np.random.default_rng(2), np.arange(20).repeat(12)
    X = {
        "level": np.tile(["a", "b", "c"], 80),
        "dose": 10 * rng.normal(size=240),
        "arm": np.array(["x", "y"])[subject % 2],
    }
    effect = 2.0 * (X["level"] == "c") + 0.2 * X["dose"] * (X["arm"] == "y")
    y = np.outer(effect, WINDOW) + noise(rng, 20)[subject] + 0.5 * noise(rng, 240)
    return X, cl.Curves(y, T, name="force", time_name="ms"), subject


def test_effects_contrasts_and_interactions_are_found_where_they_are(trial, tmp_path):
    X, y, subject = trial
    cl.LinearRegressor(interactions="dose:arm").fit(X, y, groups=subject).save(tmp_path / "model")
    model = cl.load(tmp_path / "model")
    for name, between, height in [("level", ("c", "a"), 2), ("dose", None, 0.1), ("arm:dose", None, 0.2)]:
        test = model.test(name, 0.01, between=between)
        assert test.p_value < 0.002 and test.stretches == [(40, 60)] and test.stratum == "within"
        assert_allclose(test.estimate.values[0], height * WINDOW, atol=0.15 * height)
    assert_allclose(model.coefficient("dose:arm").values[0], 0.2 * WINDOW, atol=0.03)
    assert model.test("level").df == 2 and model.test("level", 0.01).stretches == [(40, 60)]
    for test in (model.test("level", 0.01, between=("a", "b")), model.test("arm", 0.01), model.test("level:arm", 0.01)):
        assert test.p_value > 0.01 and test.stretches == []


def test_an_interaction_is_tested_alike_whether_or_not_it_is_a_term(trial):
    X, y, subject = trial
    with_it, without = (cl.LinearRegressor(interactions=own).fit(X, y, groups=subject) for own in ("dose:arm", None))
    assert_allclose(without.test("dose:arm").estimate.values, with_it.test("dose:arm").estimate.values, atol=1e-3)


def test_without_groups_the_estimate_is_least_squares(trial):
    X, y, _ = trial
    y = y.with_table(np.where(np.random.default_rng(0).random(y.shape) < 0.2, np.nan, y.values))
    found = cl.LinearRegressor().fit({"dose": X["dose"]}, y).test("dose").estimate.values[0]
    seen = ~np.isnan(y.values.T)
    assert_allclose(
        found, [np.polyfit(X["dose"][own], column[own], 1)[0] for own, column in zip(seen, y.values.T, strict=True)]
    )


def test_a_level_that_goes_with_the_mean_input_is_no_effect_within_subjects():
    rng, subject = np.random.default_rng(3), np.arange(60).repeat(3)
    level = rng.normal(size=60)[subject]
    y = 0.6 * level[:, None] + noise(rng, 180)
    test = cl.LinearRegressor().fit({"x": 0.8 * level + 1.2 * rng.normal(size=180)}, y, groups=subject).test("x")
    assert test.p_value > 0.05 and abs(test.estimate.values.mean()) < 0.08


@pytest.mark.parametrize("kind", ["integral", "concurrent", "historical", "sparse", "binomial"])
def test_curves_as_inputs_and_other_responses(kind):
    rng = np.random.default_rng(4)
    X = {name: cl.Curves(noise(rng, 300), T) for name in ("acts", "idle")}
    y = 2 * X["acts"].values * WINDOW + noise(rng, 300)
    y = np.where(rng.random(y.shape) < 0.7 * (kind == "sparse"), np.nan, 1.0 * (y > 0) if kind == "binomial" else y)
    terms, family = (
        kind if kind in ("concurrent", "historical") else "integral",
        kind if kind == "binomial" else "gaussian",
    )
    model = cl.LinearRegressor(terms, family=family).fit(X, cl.Curves(y, T))
    ((start, end),) = model.test("acts", 0.01).stretches
    assert 35 <= start <= 45 and 55 <= end <= 65
    assert model.test("idle").p_value > 0.05


def test_surfaces_get_a_p_value_at_each_point():
    rng = np.random.default_rng(5)
    x, patch = rng.normal(size=40), np.outer(np.arange(6) < 2, np.arange(5) < 3)
    model = cl.LinearRegressor().fit({"x": x}, cl.Surfaces(2 * x[:, None, None] * patch + rng.normal(size=(40, 6, 5))))
    assert ((model.test("x").p_values.values[0] <= 0.01) == patch).all()
    assert "20% of the surface" in model.summary(0.01)


def test_the_summary_is_a_table(trial):
    X, y, subject = trial
    X = X | {"name": subject.astype(str)}
    model = cl.LinearRegressor().fit(X, y, groups={"runner": subject})
    summary = model.summary(0.01, contrasts=[("level", "c", "b")])
    assert "Effects on force (gaussian, identity link): 240 curves in 20 groups by runner" in summary
    assert [line.split()[-4:] for line in summary.splitlines() if line.startswith("level")] == [
        ["<0.001", "40", "to", "60"]
    ] * 2
    table = summary.to_frame()
    assert list(table["effect"]) == ["level", "dose", "arm", "name", "level (c - b)"]
    assert table.loc["dose", "p_value"] == model.test("dose").p_value
    assert table.loc[["arm", "name"], "p_value"].isna().all() and summary.count("cannot be tested") == 2
    for call, message in [
        (lambda: model.test("name"), "cannot be tested"),
        (lambda: model.test("speed"), "no input 'speed'"),
        (lambda: model.test("dose:speed"), "two inputs with a colon"),
        (lambda: model.test("level", between=("a", "z")), "two of the levels"),
        (lambda: model.test("dose", 5), "alpha must be"),
        (lambda: cl.LinearRegressor(bands=False).fit(X, y).summary(), "has no tests"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
