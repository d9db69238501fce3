"""How often the linear model's 95% confidence bands cover planted coefficients.

Run: python -m benchmarks.models.penalised.coefficient_bands [--repeats 400]
"""

import argparse
from dataclasses import dataclass

import numpy as np
from scipy.signal import lfilter

import curvelearn as cl
from curvelearn.datasets.simulation import matern_curves
from curvelearn.functional.grid import unit_axis

LEVEL = 0.95
S, T = np.linspace(0, 1, 30), np.linspace(0, 1, 40)
SURFACE = 2 * np.outer(np.cos(np.pi * S), np.sin(2 * np.pi * T)) + np.outer(S, T)
SLOPE, DIFFERENCE = np.sin(2 * np.pi * T), np.exp(-(((T - 0.4) / 0.15) ** 2))


@dataclass
class Scenario:
    subjects: int = 100
    visits: int = 1
    smooth_noise: float = 1.0  # the size of the part of the error that is correlated along a curve
    effect: float = 1.0
    missing: float = 0.0
    unequal: bool = False
    serial: float = 0.0
    declared: bool = True  # whether fit is told of the groups


SCENARIOS = {
    "independent errors": Scenario(smooth_noise=0),
    "correlated along the curve": Scenario(),
    "24 curves": Scenario(subjects=24),
    "500 curves": Scenario(subjects=500),
    "weak effects": Scenario(effect=0.2),
    "no effects": Scenario(effect=0),
    "unequal variances": Scenario(unequal=True),
    "70% of points missing": Scenario(missing=0.7),
    "30 subjects, 5 visits": Scenario(subjects=30, visits=5),
    "  the same without groups=": Scenario(subjects=30, visits=5, declared=False),
    "serial correlation": Scenario(subjects=400, serial=0.6),
}


def fit(case, rng):
    n = case.subjects * case.visits
    subject = np.arange(n) // case.visits

    def rows(draw):
        """Draws that share a part within a subject, or follow each other in time."""
        values = draw(n) if case.visits == 1 else 0.8 * draw(case.subjects)[subject] + 0.6 * draw(n)
        return lfilter([np.sqrt(1 - case.serial**2)], [1, -case.serial], values, axis=0)

    x, z = rows(lambda k: matern_curves(rng, k, len(S), 0.15)), rows(rng.standard_normal)
    treated = subject % 3 == 0
    errors = case.smooth_noise * rows(lambda k: matern_curves(rng, k, len(T), 0.3)) + rng.normal(0, 0.5, (n, len(T)))
    errors *= np.where(treated & case.unequal, 2.5, 1)[:, None]
    signal = x * unit_axis(len(S)).weights @ SURFACE + np.outer(z, SLOPE) + np.outer(treated, DIFFERENCE)
    y = case.effect * signal + errors
    y[rng.random(y.shape) < case.missing] = np.nan
    X = {"x": cl.Curves(x), "z": z, "arm": np.where(treated, "treated", "control")}
    groups = subject if case.visits > 1 and case.declared else None
    return cl.LinearRegressor(time_ordered=case.serial > 0).fit(X, y, groups=groups)


def coverage(model, effect):
    """For the curve, the difference and the surface: the share of points covered, and whether all are."""
    for name, truth, between in (("z", SLOPE, None), ("arm", DIFFERENCE, ("treated", "control")), ("x", SURFACE, None)):
        for simultaneous in (False, True):
            band = model.coefficient_band(name, LEVEL, simultaneous, between=between)
            inside = (band.lower.values <= effect * truth) & (effect * truth <= band.upper.values)
            yield inside.all() if simultaneous else inside.mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    repeats = parser.parse_args().repeats
    error = np.sqrt(LEVEL * (1 - LEVEL) / repeats)
    print(f"Coverage, pointwise and simultaneous. Target {LEVEL:.0%}; simulation error up to {error:.1%}.")
    print(f"{'':28}{'curve':>16}{'difference':>16}{'surface':>16}")
    for number, (name, case) in enumerate(SCENARIOS.items()):
        rng = np.random.default_rng(number)
        shares = np.mean([list(coverage(fit(case, rng), case.effect)) for _ in range(repeats)], axis=0)
        print(f"{name:28}" + "".join(f"{share:8.1%}" for share in shares), flush=True)


if __name__ == "__main__":
    main()
