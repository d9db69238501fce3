"""Simulations with known truth, and one real data set."""

from curvelearn.datasets.bike import bike_hourly_path, load_bike
from curvelearn.datasets.hard import make_burgers, make_irrelevant, make_lagged, make_moving_peak, make_threshold
from curvelearn.datasets.rao_reimherr import SCENARIOS, make_rao_reimherr
from curvelearn.datasets.simulation import Simulation
from curvelearn.datasets.wu_beaulac_cao import DESIGNS, make_wu_beaulac_cao, wu_beaulac_cao_truth

__all__ = [
    "DESIGNS",
    "SCENARIOS",
    "Simulation",
    "bike_hourly_path",
    "load_bike",
    "make_burgers",
    "make_irrelevant",
    "make_lagged",
    "make_moving_peak",
    "make_rao_reimherr",
    "make_threshold",
    "make_wu_beaulac_cao",
    "wu_beaulac_cao_truth",
]
