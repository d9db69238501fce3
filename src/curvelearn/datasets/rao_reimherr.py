"""The six function-on-function simulations of Rao and Reimherr (Table 1)."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count
from curvelearn.data.curves import Curves
from curvelearn.data.types import Seed
from curvelearn.datasets.simulation import Simulation, matern_curves, with_noise
from curvelearn.functional.grid import unit_axis

# As printed, the signals are up to 100 times too large to give the paper's errors. With these factors a
# linear model scores about what the paper reports for one.
CALIBRATION = {
    "linear": 1.0,
    "cam": 4.27,
    "single_index": 0.078,
    "multiple_index": 0.113,
    "quadratic": 0.122,
    "complex_quadratic": 0.0102,
}
SCENARIOS = tuple(CALIBRATION)


def make_rao_reimherr(
    scenario: str,
    n: int = 1100,
    *,
    scale: str = "calibrated",
    input_points: int = 100,
    response_points: int = 75,
    noise: float = 1.0,
    random_state: Seed = None,
) -> Simulation:
    """One Matérn input curve and a noisy response. The paper trains on 600 curves and tests on 500.

    Parameters
    ----------
    scenario : "linear", "cam", "single_index", "multiple_index", "quadratic" or "complex_quadratic"
    scale : "calibrated" or "printed"
        Whether the signal is scaled to match the paper's results, or left as in its Table 1.
    noise : the standard deviation of the response's independent Gaussian noise
    """
    check_choice("scenario", scenario, SCENARIOS)
    check_choice("scale", scale, ("calibrated", "printed"))
    rng = np.random.default_rng(random_state)
    x = matern_curves(rng, n, check_count("input_points", input_points))
    signal = _signal(scenario, x, np.linspace(0, 1, check_count("response_points", response_points)))
    signal *= CALIBRATION[scenario] if scale == "calibrated" else 1.0
    return with_noise(Curves(x, name="x", time_name="s"), signal, noise, rng, "t")


def _signal(scenario: str, x: Array, t: Array) -> Array:
    axis = unit_axis(x.shape[1])

    def index(amplitude: float, half_waves: int) -> Array:
        return (x @ (amplitude * np.sin(half_waves * np.pi * axis.points) * axis.weights))[:, None]

    def linear() -> Array:
        return index(5, 2) * (3 * np.sin(3 * np.pi * t))

    def additive() -> Array:
        return (x**2 @ (axis.points * axis.weights))[:, None] * t

    def product() -> Array:
        return index(5, 3) * index(5, 1) * (5 * np.sin(np.pi * t))

    formulas = {
        "linear": linear,
        "cam": additive,
        "single_index": lambda: linear() ** 2,
        "multiple_index": lambda: (linear() * index(4, 5) * (2 * np.sin(3 * np.pi * t))) ** 2,
        "quadratic": lambda: linear() + product(),
        "complex_quadratic": lambda: additive() + product() ** 2,
    }
    return formulas[scenario]()
