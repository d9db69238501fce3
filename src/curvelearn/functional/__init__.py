"""Functional mathematics: quadrature, bases and principal components."""
