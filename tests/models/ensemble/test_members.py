"""The members that only the blend has, and weights that vary along the curve, against planted answers."""

from dataclasses import dataclass

import lightgbm
import numpy as np
import pytest

import curvelearn as cl
from curvelearn.models.ensemble import boosting
from curvelearn.models.ensemble.windows import WindowRegressor
from curvelearn.models.gaussian.components import ComponentKernelRegressor
from curvelearn.models.protocols import Trained

T = np.linspace(0, 1, 30)


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted.values - truth) ** 2))


def test_trees_as_arrays_predict_what_lightgbm_does():
    table = np.random.default_rng(0).normal(size=(3000, 5)).astype(np.float32)
    target = 2 + table[:, 0] * table[:, 1]
    booster = lightgbm.train(boosting.SETTINGS, lightgbm.Dataset(table, target), 40)
    trees = boosting.BoostedTrees.fit(table, target, np.ones(3000), 40)
    assert trees.predict(table) == pytest.approx(booster.predict(table), abs=1e-4)


def test_boosting_finds_a_threshold_that_holds_for_part_of_the_curve():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    y = 1.0 * (x[:, :1] > 0.2) * (T > 0.5)
    model = boosting.BoostingRegressor(random_state=0).fit(x, y)
    assert rmse(model.predict(np.array([[-0.5, 0], [0.7, 0]])), [0 * T, T > 0.5]) < 0.05


def test_the_window_finds_a_rough_concurrent_effect_and_the_blend_uses_it():
    rng = np.random.default_rng(0)
    x, slopes = rng.normal(size=(130, 30)), rng.normal(size=30)
    truth = slopes * x + 0.5 * np.c_[x[:, :1], x[:, :-1]]
    y, inputs = cl.Curves(truth + 0.1 * rng.normal(size=x.shape), T), cl.Curves(x, T)
    assert rmse(WindowRegressor().fit(inputs[:80], y[:80]).predict(inputs[80:]), truth[80:]) < 0.08
    blend = cl.CurveRegressor(effort="low", random_state=0).fit(inputs[:80], y[:80])
    assert rmse(blend.predict(inputs[80:]), truth[80:]) < 0.08


def test_own_length_scales_help_where_each_component_has_its_own_inputs():
    x = np.random.default_rng(0).uniform(-1, 1, (300, 6))
    y = sum(np.sin(2 * x[:, [k]] + 1.5 * x[:, [k + 3]]) * np.sin(np.pi * (k + 1) * T) / 2**k for k in range(3))
    own, shared = (
        rmse(model(random_state=0).fit(x[:150], y[:150]).predict(x[150:]), y[150:])
        for model in (ComponentKernelRegressor, cl.KernelRegressor)
    )
    assert own < 0.5 * shared


@dataclass(frozen=True)
class RightWhere:
    """Knows the response, which is its one input, but errs outside a stretch of the curve."""

    stretch: np.ndarray

    def fit_folds(self, folds):
        return Trained(self, [self] * len(folds))

    def predict(self, features):
        return features.scalars + np.sin(50 * features.scalars + self.stretch[0]) * ~self.stretch


def test_each_member_gets_the_stretch_where_it_is_right():
    x = np.random.default_rng(0).normal(size=(400, 1))
    members = [RightWhere(T < 0.5), RightWhere(T >= 0.5)]
    errors = cl.CurveRegressor(members, random_state=0).fit(x, x + 0 * T).predict(x).values - x
    assert np.sqrt(np.mean(errors**2)) < 0.25  # equal weights give 0.35
