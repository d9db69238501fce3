"""Comparing and explaining fitted models."""
