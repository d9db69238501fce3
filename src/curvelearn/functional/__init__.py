"""Functional mathematics: quadrature, bases, penalties and principal components."""
