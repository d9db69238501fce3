"""Inputs and responses as the standardised arrays that every model learns from, and the folds of their rows."""
