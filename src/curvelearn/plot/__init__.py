"""Matplotlib pictures of curves, predictions and explanations.

Each function draws on `ax`, or on a new figure, and returns the axes. None changes Matplotlib's settings.
"""

from curvelearn.plot.accuracy import calibration, comparison, learning_curves, residuals
from curvelearn.plot.explanations import (
    coefficient,
    effect_test,
    importance,
    relation,
    sensitivity,
    stretch_importance,
    what_if,
)
from curvelearn.plot.forecasts import backtest_scores, forecast
from curvelearn.plot.neurons import intercept_function, weight_function
from curvelearn.plot.samples import curves, mode, prediction, surface
from curvelearn.plot.simulators import sobol

__all__ = [
    "backtest_scores",
    "calibration",
    "coefficient",
    "comparison",
    "curves",
    "effect_test",
    "forecast",
    "importance",
    "intercept_function",
    "learning_curves",
    "mode",
    "prediction",
    "relation",
    "residuals",
    "sensitivity",
    "sobol",
    "stretch_importance",
    "surface",
    "weight_function",
    "what_if",
]
