"""Curves, surfaces and the named columns that a model takes as inputs."""
