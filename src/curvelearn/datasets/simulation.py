"""What every simulation returns, and the random curves that they draw on."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count, check_number
from curvelearn.data.curves import Curves
from curvelearn.data.types import InputsLike


class Simulation(NamedTuple):
    """Inputs, the noisy response, and the response without its noise."""

    X: Any
    y: Curves
    signal: Curves

    def split(self, n_train: int) -> tuple["Simulation", "Simulation"]:
        """The first `n_train` rows, and the rest."""
        return self._rows(slice(n_train)), self._rows(slice(n_train, None))

    def _rows(self, rows: slice) -> "Simulation":
        X = {name: column[rows] for name, column in self.X.items()} if isinstance(self.X, dict) else self.X[rows]
        return Simulation(X, self.y[rows], self.signal[rows])


def with_noise(
    X: InputsLike, signal: Array, noise: float, rng: np.random.Generator, time_name: str | None
) -> Simulation:
    """The response `y`: a signal on an even grid, plus independent Gaussian noise with this standard deviation."""
    y = signal + check_number("noise", noise) * rng.standard_normal(signal.shape)
    return Simulation(X, *(Curves(values, name="y", time_name=time_name) for values in (y, signal)))


def matern_curves(rng: np.random.Generator, n: int, points: int, length: float = 0.5) -> Array:
    """(n, points) draws, evenly spaced on [0, 1], of a Matérn process with smoothness 5/2 and variance 1."""
    return rng.standard_normal((check_count("n", n), points)) @ _matern_root(points, length).T


@lru_cache(maxsize=4)
def _matern_root(points: int, length: float) -> Array:
    grid = np.linspace(0, 1, points)
    distance = np.sqrt(5) * np.abs(grid[:, None] - grid) / length
    return np.linalg.cholesky((1 + distance + distance**2 / 3) * np.exp(-distance) + 1e-10 * np.eye(points))
