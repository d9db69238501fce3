"""Simulations that smooth, global models find hard: lags, thresholds, idle inputs, a moving peak, and no noise."""

from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count, check_number
from curvelearn.data.curves import Curves
from curvelearn.data.types import Seed
from curvelearn.datasets.simulation import Simulation, matern_curves, with_noise

POINTS = 48
# The Cole-Hopf potential spans exp(1 / viscosity), so a thinner fluid or a coarser grid loses it to rounding.
LEAST_VISCOSITY, LEAST_SOLVED_POINTS = 0.005, 128


def _simulation(X: dict[str, Any], signal: Array, noise: float, rng: np.random.Generator) -> Simulation:
    inputs = {name: Curves(column, name=name) if column.ndim == 2 else column for name, column in X.items()}
    return with_noise(inputs, signal, noise, rng, None)


def make_lagged(n: int = 1100, *, noise: float = 0.3, random_state: Seed = None) -> Simulation:
    """The response saturates with a fading memory of one rough curve, scaled by another curve as it is now."""
    rng = np.random.default_rng(random_state)
    driver, gain = matern_curves(rng, n, POINTS, 0.1), matern_curves(rng, n, POINTS, 0.4)
    lags = np.arange(POINTS) - np.arange(POINTS)[:, None]
    memory = (lags > 0) * np.abs(lags) * np.exp(-np.abs(lags) / 2.5)
    signal = 2 * np.tanh(driver @ memory / memory.sum(axis=0).max()) * (1 + 0.5 * gain)
    return _simulation({"driver": driver, "gain": gain}, signal, noise, rng)


def make_threshold(n: int = 1100, *, noise: float = 0.3, random_state: Seed = None) -> Simulation:
    """Heating below one level of a rough curve and cooling above another; cooling only where it is installed."""
    rng = np.random.default_rng(random_state)
    temperature, installed = matern_curves(rng, n, POINTS, 0.15), rng.choice(["no", "yes"], n)
    cooling = 3 * (installed == "yes")[:, None] * np.maximum(temperature - 0.5, 0)
    signal = np.sin(2 * np.pi * np.linspace(0, 1, POINTS)) + 2 * np.maximum(-0.5 - temperature, 0) + cooling
    return _simulation({"temperature": temperature, "cooling": installed}, signal, noise, rng)


def make_irrelevant(n: int = 1100, *, noise: float = 0.3, random_state: Seed = None) -> Simulation:
    """Of 10 curves and 20 numbers, only `curve0` and `number0` matter, and they interact."""
    rng = np.random.default_rng(random_state)
    X = {f"curve{k}": matern_curves(rng, n, POINTS) for k in range(10)}
    X |= {f"number{k}": rng.standard_normal(n) for k in range(20)}
    t, level, number = np.linspace(0, 1, POINTS), X["curve0"].mean(axis=1)[:, None], X["number0"][:, None]
    signal = np.sin(1.5 * level) * np.cos(2 * np.pi * t) + level * number * t + np.tanh(2 * number) * (1 - t)
    return _simulation(X, signal, noise, rng)


def make_moving_peak(n: int = 1000, *, points: int = 60, noise: float = 0.1, random_state: Seed = None) -> Simulation:
    """A Gaussian peak that the scalars `position`, `width` and `height` shape, and `unrelated` does not.

    No few fixed curves add up to a peak that moves, so linear models fail and many components are needed.
    """
    rng = np.random.default_rng(random_state)
    ranges = {"position": (0.2, 0.8), "width": (0.03, 0.12), "height": (1.0, 2.0), "unrelated": (0.0, 1.0)}
    X = {name: rng.uniform(*ends, check_count("n", n)) for name, ends in ranges.items()}
    t = np.linspace(0, 1, check_count("points", points, 2))
    distance = (t - X["position"][:, None]) / X["width"][:, None]
    return with_noise(X, X["height"][:, None] * np.exp(-(distance**2) / 2), noise, rng, "t")


def make_burgers(n: int = 1100, *, points: int = 128, viscosity: float = 0.02, random_state: Seed = None) -> Simulation:
    """Burgers' equation u_t + u u_x = viscosity u_xx on a circle: from the start to time 0.3, with no noise.

    The start has four random harmonics. The Cole-Hopf transform gives the solution in closed form,
    for a viscosity of at least 0.005.
    """
    check_count("n", n)
    check_number("viscosity", viscosity, LEAST_VISCOSITY)
    rng, refinement = np.random.default_rng(random_state), -(-LEAST_SOLVED_POINTS // check_count("points", points, 2))
    size, waves = points * refinement, 2 * np.pi * np.arange(1, 5)
    x = np.arange(size) / size
    amplitudes = 0.3 * (rng.standard_normal((n, 4)) + 1j * rng.standard_normal((n, 4))) / np.arange(1, 5)
    harmonics = np.exp(1j * waves[:, None] * x)
    potential = np.exp(-(amplitudes / (1j * waves) @ harmonics).real / (2 * viscosity))
    frequencies = 2 * np.pi * np.arange(size // 2 + 1)
    spectrum = np.fft.rfft(potential) * np.exp(-viscosity * frequencies**2 * 0.3)
    solution = -2 * viscosity * np.fft.irfft(1j * frequencies * spectrum, size) / np.fft.irfft(spectrum, size)
    start, end = (
        Curves(values[:, ::refinement], x[::refinement], periodic=True, name=name)
        for name, values in (("start", (amplitudes @ harmonics).real), ("end", solution))
    )
    return Simulation({"start": start}, end, end)
