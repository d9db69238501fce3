"""Simulations with known truth, and one real data set."""

from curvelearn.datasets.bike import bike_hourly_path, load_bike
from curvelearn.datasets.rao_reimherr import SCENARIOS, make_rao_reimherr
from curvelearn.datasets.simulation import Simulation

__all__ = ["SCENARIOS", "Simulation", "bike_hourly_path", "load_bike", "make_rao_reimherr"]
