"""Bands, quantiles, samples and updates, on errors whose distribution is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import curvelearn as cl

T = np.linspace(0, 1, 16)
CORRELATION = np.exp(-np.abs(T[:, None] - T) / 0.5)
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def draw(n, seed):
    """Inputs, the mean, the standard deviation and the response."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 2))
    mean, sd = 3 * X[:, :1] * T, np.exp(0.7 * X[:, 1:]) * (0.5 + T)
    return X, mean, sd, mean + sd * rng.multivariate_normal(0 * T, CORRELATION, n)


def fit(X, y, **arguments):
    return cl.CurveRegressor(["linear"], random_state=0).fit(X, y, **arguments)


X_NEW, MEAN, SD, Y_NEW = draw(2000, 1)
MORNING = np.where(T < 0.5, Y_NEW, np.nan)


@pytest.fixture(scope="module")
def model():
    X, _, _, y = draw(1500, 0)
    return fit(X, y)


def inside(band, y=Y_NEW):
    return (band.lower.values <= y) & (y <= band.upper.values)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_bands_cover_points_and_whole_curves(model, level):
    assert inside(model.predict_band(X_NEW, level)).mean() == pytest.approx(level, abs=0.025)
    assert inside(model.predict_band(X_NEW, level, simultaneous=True)).all(axis=1).mean() == pytest.approx(
        level, abs=0.035
    )


def test_quantiles_follow_the_true_ones_for_easy_and_hard_rows(model):
    for quantile, curves in model.predict_quantiles(X_NEW, [0.1, 0.5, 0.95]).items():
        assert np.abs((curves.values - MEAN) / SD - norm.ppf(quantile)).mean() < 0.15


def test_an_update_approaches_the_exact_conditional_mean(model):
    seen = T < 0.5
    gain = np.linalg.solve(CORRELATION[seen][:, seen], CORRELATION[seen])
    exact = MEAN + SD * (((Y_NEW - MEAN) / SD)[:, seen] @ gain)
    updated = model.predict(X_NEW, given=MORNING).values
    np.testing.assert_allclose(updated[:, seen], Y_NEW[:, seen])
    assert np.std(updated - exact) < 0.15 * np.std(MEAN - exact)


def test_an_update_narrows_the_band_and_keeps_its_coverage(model):
    before, after = (model.predict_band(X_NEW, given=given) for given in (None, MORNING))
    assert inside(after)[:, 8:].mean() == pytest.approx(0.9, abs=0.025)
    shrinkage = (after.upper.values - after.lower.values) / (before.upper.values - before.lower.values)
    np.testing.assert_allclose(shrinkage.mean(axis=0)[8:], np.sqrt(1 - CORRELATION[7, 8:] ** 2), atol=0.06)


def test_each_row_is_updated_by_its_own_points_alone(model):
    given = np.where(np.random.default_rng(0).random((6, 16)) < 0.3, Y_NEW[:6], np.nan)
    given[0] = np.nan
    together = model.predict(X_NEW[:6], given=given).values
    for row in range(6):
        np.testing.assert_allclose(together[row], model.predict(X_NEW[[row]], given=given[[row]]).values[0], atol=1e-8)
    np.testing.assert_allclose(together[0], model.predict(X_NEW[:1]).values[0])


def test_given_may_be_on_its_own_grid(model):
    short = cl.Curves(Y_NEW[:5, :8], T[:8])
    np.testing.assert_allclose(model.predict(X_NEW[:5], given=short), model.predict(X_NEW[:5], given=MORNING[:5]))


def test_samples_have_the_distribution_of_the_total_and_the_peak(model):
    drawn = np.asarray(model.sample(X_NEW[:1], 4000, random_state=0))[:, 0]
    true = MEAN[0] + SD[0] * np.random.default_rng(0).multivariate_normal(0 * T, CORRELATION, 4000)
    for statistic in (np.sum, np.max):
        ours, theirs = (np.quantile(statistic(curves, axis=1), [0.1, 0.5, 0.9]) for curves in (drawn, true))
        np.testing.assert_allclose(ours, theirs, atol=0.12 * np.ptp(theirs))
    conditional = np.asarray(model.sample(X_NEW[:2], 50, given=MORNING[:2]))
    np.testing.assert_allclose(conditional[:, :, :8], np.broadcast_to(Y_NEW[:2, :8], (50, 2, 8)))


def test_small_samples_do_not_under_cover():
    bands = [fit(*draw(30, seed)[::3]).predict_band(X_NEW[:300]) for seed in range(2, 22)]
    assert 0.89 < np.mean([inside(band, Y_NEW[:300]).mean() for band in bands]) < 0.97


def test_too_few_curves_or_groups_for_the_level_is_said():
    X, _, _, y = draw(40, 0)
    with pytest.raises(ValueError, match=r"at least 99 .* has 40"):
        fit(X, y).predict_band(X, 0.99)
    with pytest.raises(ValueError, match=r"at least 9 .* has 3"):
        fit(X, y, groups=np.arange(40) % 3).predict_band(X, 0.9)


def test_first_visits_predict_later_ones():
    rng, n = np.random.default_rng(0), 400
    X, level, rows = rng.normal(size=(n, 1)), rng.normal(size=n), np.repeat(np.arange(n), 4)
    times = np.sort(rng.random((n, 4)), axis=1).ravel()
    table = pd.DataFrame(
        {"id": rows, "time": times, "value": X[rows, 0] * times + level[rows] + 0.2 * rng.normal(size=4 * n)}
    )
    model = fit(X[:250], cl.Curves.from_long(table[rows < 250], domain=(0, 1)))
    first, later = (
        cl.Curves.from_long(table[(rows >= 250) & ((table.index % 4 < 2) == early)]) for early in (True, False)
    )
    actual = later.points.values
    assert (
        np.std(model.predict(X[250:], at=later, given=first).points.values - actual) < 0.32
    )  # the best possible is 0.245
    lower, upper = (part.points.values for part in model.predict_band(X[250:], at=later, given=first))
    assert 0.85 < np.mean((lower <= actual) & (actual <= upper)) < 0.98
