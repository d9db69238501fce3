"""The linear model that has tests, for a blend whose only member is linear."""

from typing import Any

from sklearn.base import clone

from curvelearn.data.notices import holding_warnings
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.models.penalised.linear import LinearRegressor

MAX_TESTED_INPUTS = 30  # unasked; each test is a regression at every point


def linear_twin(model: CurveModel, X: Any, y: Any, groups: Any, sample_weight: Any = None) -> LinearRegressor | None:
    """That member, fitted on its own to the blend's training data. None for any other model, and for a log."""
    if not isinstance(model, CurveRegressor) or model.time_ordered or model.n_features_in_ > MAX_TESTED_INPUTS:
        return None
    named = model._named_members()
    if len(named) != 1 or not (isinstance(named[0], LinearRegressor) or str(named[0]).lower() == "linear"):
        return None
    with holding_warnings():  # the blend gave them
        twin = clone(model._entries(model.likelihood_.family)[0].model).set_params(outliers=model.outliers)
        return twin.fit(X, y, groups=groups, sample_weight=sample_weight)
