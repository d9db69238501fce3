"""CurveRegressor."""

import curvelearn.models.continuous  # noqa: F401
