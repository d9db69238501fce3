"""The simulations with scalar inputs of Wu, Beaulac and Cao.

Their generator is unpublished. The structure here is the paper's; the ranges of the predictors, the
polynomials and Design 3's network are drawn from `random_state`, so each seed is another problem.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count
from curvelearn.data.curves import Curves
from curvelearn.data.types import Seed
from curvelearn.datasets.simulation import Simulation, with_noise
from curvelearn.functional.bases import Basis

DESIGNS = (1, 2, 3, 4, "poster")
POINTS = 40
# The predictors, counted from one, whose coefficient is quadratic, and those for which it is cubic.
POLYNOMIALS: dict[Any, tuple[tuple[int, ...], ...]] = {
    1: ((8, 10, 12, 13, 14), (1, 3, 4, 7, 9)),
    2: ((14, 16, 17, 18), (8, 10, 19, 20)),
    4: ((), ()),
    "poster": ((2, 8), (4, 6)),
}
LEVELS = ((0, 1), (1, 8), (0, 1), (1, 8), (0, 1), (1, 8), (0, 1))  # of the first predictors in Designs 2 to 4
NETWORK_WEIGHT_SPREAD = 0.5  # with it a linear model scores about the paper's 4.17 on Design 3


@dataclass(frozen=True, eq=False)
class TrueRelation:
    """The signal Σ_k ζ_k(X) ψ_k(t) of one design.

    coefficients : ζ, from predictors (n, p) to (n, p). Except in Design 3, ζ_k depends on predictor k alone.
    curves : the p curves ψ_k
    ranges : (p, 2), the least and greatest value of each predictor
    n_discrete : this many predictors, the first ones, take only whole values
    """

    coefficients: Callable[[Array], Array]
    curves: Curves
    ranges: Array
    n_discrete: int


def wu_beaulac_cao_truth(design: int | str, *, random_state: Seed) -> TrueRelation:
    """What lies behind `make_wu_beaulac_cao` with the same design and whole-number `random_state`."""
    check_choice("design", design, DESIGNS)
    rng = np.random.default_rng(random_state)
    p = 10 if design == "poster" else 20
    ranges = np.column_stack([rng.integers(-4, 1, p), rng.integers(3, 8, p)]).astype(float)
    if design in (1, "poster"):
        curves, n_discrete = _bsplines(p), 0
    else:
        curves, n_discrete = rng.normal(0, 2, (p, 13)) @ _bsplines(13), len(LEVELS)
        ranges[:n_discrete] = LEVELS
    coefficients = _random_network(rng, p) if design == 3 else _random_polynomials(rng, p, *POLYNOMIALS[design])
    return TrueRelation(coefficients, Curves(curves, name="psi", time_name="t"), ranges, n_discrete)


def make_wu_beaulac_cao(
    design: int | str, n: int = 2000, *, noise: float | None = None, random_state: Seed = None
) -> Simulation:
    """Scalars x1, x2, ... and a noisy response on 40 points. The paper trains on 1,800 curves and tests on 200.

    Parameters
    ----------
    design : 1, 2, 3, 4 or "poster"
        1: polynomials times B-splines. 2: polynomials times random curves, with some discrete predictors.
        3: as 2, with a random network for the polynomials. 4: as 2, but linear. "poster": as 1, with 10
        predictors in place of 20.
    noise : the standard deviation of the response's noise; by default 2, and 1 for "poster"
    """
    rng = np.random.default_rng(random_state)
    truth = wu_beaulac_cao_truth(design, random_state=rng)
    low, high = truth.ranges.T
    discrete = np.arange(len(low)) < truth.n_discrete
    x = rng.uniform(low, high + discrete, (check_count("n", n), len(low)))
    x = np.where(discrete, np.floor(x), x)
    X = {f"x{k}": column for k, column in enumerate(x.T, start=1)}
    if noise is None:
        noise = 1.0 if design == "poster" else 2.0
    return with_noise(X, truth.coefficients(x) @ truth.curves.values, noise, rng, "t")


def _bsplines(size: int) -> Array:
    """(size, POINTS) cubic B-splines with evenly spaced knots."""
    return Basis("bspline", np.linspace(0, 1, size - 2), periodic=False)(np.linspace(0, 1, POINTS)).T


def _random_polynomials(
    rng: np.random.Generator, p: int, quadratic: tuple[int, ...], cubic: tuple[int, ...]
) -> Callable[[Array], Array]:
    number = np.arange(1, p + 1)
    curved = np.isin(number, quadratic + cubic)
    first = np.where(curved, rng.uniform(-4, 4, p), 1.0)
    second = curved * rng.uniform(-4, 4, p)
    third = np.isin(number, cubic) * rng.uniform(-1, 1, p)
    return lambda x: x * (first + x * (second + x * third))


def _random_network(rng: np.random.Generator, p: int) -> Callable[[Array], Array]:
    """Three hidden layers of p sigmoid units, and a linear output."""
    weights, biases = (rng.normal(0, NETWORK_WEIGHT_SPREAD, shape) for shape in ((4, p, p), (4, p)))

    def network(x: Array) -> Array:
        for matrix, bias in zip(weights[:-1], biases[:-1], strict=True):
            x = 0.5 + 0.5 * np.tanh((x @ matrix + bias) / 2)
        return x @ weights[-1] + biases[-1]

    return network
