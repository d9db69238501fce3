import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from curvelearn.functional.bases import moments, orthonormal_basis, standard_basis
from curvelearn.functional.grid import Axis, unit_axis
from curvelearn.models.neural.layers import curve_roughness, surface_roughness

UNEVEN = Axis(np.linspace(0, 1, 150) ** 2)


def planted(grid, n=400, seed=0):
    """Curves with mean t and the components √2 sin 2πt and √2 cos 2πt, of variance 4 and 1."""
    scores = np.linalg.qr(np.c_[np.ones(n), np.random.default_rng(seed).normal(size=(n, 2))])[0][:, 1:] * np.sqrt(n)
    return grid + np.sqrt(2) * (2 * scores[:, :1] * np.sin(2 * np.pi * grid) + scores[:, 1:] * np.cos(2 * np.pi * grid))


def coefficients_of(basis, values, u):
    return np.linalg.lstsq(basis(u), values, rcond=None)[0]


def test_quadrature_integrates_on_an_uneven_grid():
    assert UNEVEN.weights @ np.exp(UNEVEN.points) == pytest.approx(np.e - 1, rel=1e-4)


@pytest.mark.parametrize("kind", ["bspline", "fourier", "wavelet", "grid"])
@pytest.mark.parametrize("axis", [unit_axis(7), UNEVEN, Axis(np.arange(24.0), (0, 24), periodic=True)])
def test_bases_are_orthonormal(kind, axis):
    values = orthonormal_basis(kind, 12, axis)(axis.positions)
    np.testing.assert_allclose(values.T @ (axis.weights[:, None] * values), np.eye(values.shape[1]), atol=1e-6)
    assert values.shape[1] >= min(12, len(axis)) - 1


@pytest.mark.parametrize(
    ("kind", "size", "tolerance"),
    [("bspline", 30, 0.01), ("fourier", 5, 1e-6), ("grid", 200, 0.01), ("wavelet", 32, 0.05)],
)
def test_penalties_match_closed_forms(kind, size, tolerance):
    axis = Axis(np.linspace(0, 1, 200, endpoint=kind != "wavelet"), periodic=kind == "wavelet")
    basis, u = orthonormal_basis(kind, size, axis), axis.points
    slow, fast = (coefficients_of(basis, np.sin(k * np.pi * u), u) for k in (2, 4))
    assert curve_roughness(slow, moments(basis).curvature) == pytest.approx((2 * np.pi) ** 4 / 2, rel=tolerance)
    # The Laplacian of sin 2πs sin 4πt is -20π² times it.
    roughness = surface_roughness(np.outer(slow, fast), moments(basis), moments(basis))
    assert roughness == pytest.approx((20 * np.pi**2) ** 2 / 4, rel=tolerance)


def test_a_harmonic_surface_has_no_roughness():
    basis, u = standard_basis("bspline", 6, unit_axis(50)), np.linspace(0, 1, 50)
    one, square = coefficients_of(basis, u**0, u), coefficients_of(basis, u**2, u)
    saddle, bowl = (np.outer(square, one) + sign * np.outer(one, square) for sign in (-1, 1))
    assert surface_roughness(saddle, moments(basis), moments(basis)) == pytest.approx(0, abs=1e-8)
    assert surface_roughness(bowl, moments(basis), moments(basis)) == pytest.approx(16)


def test_interpolation_is_accurate_extends_lines_and_wraps():
    axis, times = unit_axis(40), np.linspace(0.03, 0.97, 333)
    np.testing.assert_allclose(axis.interpolate(np.sin(6 * axis.points), times), np.sin(6 * times), atol=2e-4)
    np.testing.assert_allclose(UNEVEN.interpolate(3 * UNEVEN.points, np.array([-0.05, 0.4, 1.05])), [-0.15, 1.2, 3.15])
    clock = Axis(np.arange(24.0), (0, 24), periodic=True)
    times = np.array([23.5, -0.5, 47.5, 6.25])
    wave = lambda hours: np.cos(2 * np.pi * hours / 24)  # noqa: E731
    np.testing.assert_allclose(clock.interpolate(wave(clock.points), times), wave(times), atol=1e-3)


@pytest.mark.parametrize("grid", [np.linspace(0, 1, 30), np.linspace(0, 1, 2000), UNEVEN.points])
def test_components_do_not_depend_on_the_grid(grid):
    curves = cl.Curves(planted(grid), 100 + 7 * grid)
    fpca = cl.FPCA.fit(curves)
    np.testing.assert_allclose(fpca.variances, [4, 1], rtol=2e-3)
    np.testing.assert_allclose(fpca.components[0], -np.sqrt(2) * np.sin(2 * np.pi * grid), atol=5e-3)
    np.testing.assert_allclose(fpca.scores(curves).var(axis=0), [4, 1], rtol=2e-3)


def test_gaps_are_filled_and_observed_values_kept():
    truth = planted(np.linspace(0, 1, 40))
    hidden = np.random.default_rng(1).random(truth.shape) < 0.3
    hidden[0], hidden[1, 10:25] = True, True
    curves = cl.Curves(np.where(hidden, np.nan, truth))
    fpca = cl.FPCA.fit(curves)
    filled = fpca.complete(curves)
    np.testing.assert_array_equal(filled[~hidden], truth[~hidden])
    np.testing.assert_allclose(filled[0], fpca.mean)
    assert np.sqrt(np.mean((filled - truth)[1:][hidden[1:]] ** 2)) < 0.05


def test_sparse_visits_recover_the_covariance_and_the_noise():
    rng, fine = np.random.default_rng(2), np.linspace(0, 1, 5001)
    truth = planted(fine, n=800)
    rows = np.repeat(np.arange(800), rng.integers(1, 8, 800))
    columns = rng.integers(len(fine), size=len(rows))
    values = truth[rows, columns] + 0.3 * rng.normal(size=len(rows))
    curves = cl.Curves.from_long(pd.DataFrame({"id": rows, "time": fine[columns], "value": values}))
    fpca = cl.FPCA.fit(curves)
    assert fpca.sparse and fpca.support.size < 200
    np.testing.assert_allclose([*fpca.variances[:2], fpca.noise], [4, 1, 0.09], rtol=0.2)
    on_grid = truth[:, Axis(fine).nearest(fpca.support.axis.points)]
    often_seen = np.bincount(rows) >= 5
    assert np.sqrt(np.mean((fpca.complete(curves) - on_grid)[often_seen] ** 2)) < 0.35


@pytest.mark.parametrize("size", [1, 2])
def test_constants_and_lines_have_no_curvature(size):
    assert not moments(standard_basis("bspline", size, unit_axis(5))).curvature.any()
