"""The penalised regression that the linear, additive, quadratic and index models share."""
