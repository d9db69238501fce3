"""Predicting the later periods of a log."""
