"""The forecaster's numerics against independent answers."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Lasso

import curvelearn as cl
from benchmarks.forecasting.simulations import make_load
from curvelearn.forecasting import gaps, pretrained
from curvelearn.forecasting.members import linear
from curvelearn.forecasting.quantile_network import LEVELS, Training, at_levels, predict_quantiles, train_quantiles

RNG = np.random.default_rng(0)


def test_one_round_of_the_lasso_is_scikit_learns(monkeypatch):
    monkeypatch.setattr(linear, "ROUNDS", 1)
    table = RNG.normal(size=(200, 30))
    target = 1 + table[:, :1] - 2 * table[:, 1:2] + RNG.normal(size=(200, 1))
    slopes, intercept = linear.robust_lasso(table, target, np.ones(200))
    peer = Lasso(alpha=linear.LASSO * target.std() / np.sqrt(200), tol=1e-9).fit(table, target[:, 0])
    assert [*slopes[:, 0], *intercept] == pytest.approx([*peer.coef_, peer.intercept_], abs=1e-4)


def test_the_network_learns_skewed_quantiles_that_depend_on_an_input():
    x = RNG.uniform(-1, 1, (20_000, 1)).astype(np.float32)
    y = np.exp(x[:, 0]) * RNG.exponential(size=len(x))
    replicas = train_quantiles(x, y, np.ones(len(x)), [np.arange(len(x))], Training(16, 2000, 256, 0.01, 0.0), RNG)
    expected = np.exp([[-0.7], [0.7]]) * stats.expon.ppf(LEVELS)
    assert predict_quantiles(replicas, np.array([[-0.7], [0.7]])) == pytest.approx(expected, rel=0.12, abs=0.03)


def test_other_levels_are_exact_for_a_logistic_distribution():
    levels = np.array([1e-4, 0.025, 0.5, 0.77, 0.999])
    assert at_levels(stats.logistic.ppf(LEVELS)[None], levels)[0] == pytest.approx(stats.logistic.ppf(levels))


def test_gaps_are_treated_as_pandas_treats_them():
    values = np.where(RNG.random((6, 12)) < 0.4, np.nan, RNG.normal(size=(6, 12)))
    values[0] = np.nan
    frame = pd.DataFrame(values.T)
    np.testing.assert_allclose(gaps.interpolated(values, 1).T, frame.interpolate(limit_direction="both"))
    np.testing.assert_allclose(gaps.mean(values, 1), frame.mean())
    trail = gaps.trailing(values.reshape(6, 3, 4, 1)[:, ::-1], 2)[:, ::-1].reshape(6, 12)
    np.testing.assert_allclose(trail.T, frame.ewm(halflife=2).mean().where(frame.notna()))


@pytest.mark.parametrize(("offset", "least", "most"), [(0, 0.5, 1), (30, 0, 0.1)])
def test_chronos_gets_only_the_past_and_the_share_that_it_earns(offset, least, most, monkeypatch):
    """A stand-in for the model reads the load off a known input, which the lone trained member cannot do."""
    log, _ = make_load(60, noise=0.3)
    seen = []

    def predict_quantiles(tasks, length, levels):
        (task,) = tasks
        seen.append(len(task["target"]))
        assert set(task["past_covariates"]) - set(task["future_covariates"]) == {"1"}  # the wind
        values = task["future_covariates"]["2"][:, None] + offset + 0.1 * stats.norm.ppf(levels)
        return [[SimpleNamespace(numpy=lambda: values)]], None

    monkeypatch.setattr(pretrained, "pipeline", lambda: SimpleNamespace(predict_quantiles=predict_quantiles))
    pretrained._predict.cache_clear()
    forecaster = cl.Forecaster("load", past="wind", model=["profile", "chronos"])
    result = forecaster.backtest(log.assign(temperature=log["load"]), "2021-03-01", "10:00")
    pretrained._predict.cache_clear()
    assert result.weights["chronos"].between(least, most).all()
    assert max(seen) == 59 * 24 + 10 and len(seen) == len(set(seen))


def test_chronos_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "chronos", None)
    pretrained.pipeline.cache_clear()
    with pytest.raises(ValueError, match=r'pip install "\.\[chronos\]"'):
        cl.Forecaster("load", model="chronos").fit(make_load(20)[0])
