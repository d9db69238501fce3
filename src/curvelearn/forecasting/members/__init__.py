"""The models that a forecaster blends."""
