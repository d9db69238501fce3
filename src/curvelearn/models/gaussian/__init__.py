"""Gaussian-process regression for many outputs, on plain arrays."""
