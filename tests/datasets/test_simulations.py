from functools import partial

import numpy as np
import pytest
from scipy.special import softmax

from curvelearn import datasets
from curvelearn.datasets import DESIGNS, make_moving_peak, make_wu_beaulac_cao, wu_beaulac_cao_truth


def matrix(X):
    return np.column_stack(list(X.values()))


@pytest.mark.parametrize("design", DESIGNS)
def test_the_truth_rebuilds_the_signal_and_the_noise_is_as_stated(design):
    X, y, signal = make_wu_beaulac_cao(design, 500, random_state=3)
    truth = wu_beaulac_cao_truth(design, random_state=3)
    assert matrix(X).shape == (500, 10 if design == "poster" else 20)
    np.testing.assert_allclose(truth.coefficients(matrix(X)) @ truth.curves.values, signal.values)
    assert (y.values - signal.values).var() == pytest.approx(1 if design == "poster" else 4, rel=0.04)
    assert (truth.ranges[:, 0] <= matrix(X)).all() and (matrix(X) <= truth.ranges[:, 1]).all()


@pytest.mark.parametrize(
    ("design", "quadratic", "cubic"),
    [(1, {8, 10, 12, 13, 14}, {1, 3, 4, 7, 9}), (2, {14, 16, 17, 18}, {8, 10, 19, 20}), (4, set(), set())],
)
def test_polynomials_have_the_papers_degrees(design, quadratic, cubic):
    x = np.linspace(-2, 2, 9)
    values = wu_beaulac_cao_truth(design, random_state=0).coefficients(np.tile(x[:, None], 20))
    degrees = 3 - (np.abs(np.polyfit(x, values, 3)) > 1e-9).argmax(axis=0)
    assert degrees.tolist() == [3 if k in cubic else 2 if k in quadratic else 1 for k in range(1, 21)]


def test_discrete_predictors_take_all_their_levels():
    X = make_wu_beaulac_cao(2, 300, random_state=0).X
    assert all(set(X[f"x{k}"]) == {0, 1} for k in (1, 3, 5, 7))
    assert all(set(X[f"x{k}"]) == set(range(1, 9)) for k in (2, 4, 6))
    assert len(set(X["x8"])) == 300


def test_the_peak_has_the_position_height_and_width_of_its_scalars():
    X, _, signal = make_moving_peak(50, points=2001, random_state=0)
    np.testing.assert_allclose(signal.grid[signal.values.argmax(axis=1)], X["position"], atol=1e-3)
    np.testing.assert_allclose(signal.values.max(axis=1), X["height"], rtol=1e-3)
    above_half = (signal.values > X["height"][:, None] / 2).mean(axis=1)
    np.testing.assert_allclose(above_half, np.sqrt(8 * np.log(2)) * X["width"], atol=1e-3)


def test_an_unknown_design_is_refused():
    with pytest.raises(ValueError, match="design must be one of"):
        make_wu_beaulac_cao(5)


@pytest.mark.parametrize(("points", "viscosity"), [(8, 0.02), (12, 0.005), (128, 0.005)])
def test_burgers_matches_the_heat_kernels_integral(points, viscosity):
    fine = datasets.make_burgers(30, random_state=0).X["start"].values
    waves, z = 2 * np.pi * np.arange(1, 5), np.linspace(-2, 3, 5001)
    integral = (np.fft.rfft(fine)[:, 1:5] / (64j * waves) @ np.exp(1j * np.outer(waves, z))).real
    end = datasets.make_burgers(30, points=points, viscosity=viscosity, random_state=0).y
    for x, found in zip(end.grid, end.values.T, strict=True):
        weights = softmax(-(integral + (x - z) ** 2 / 0.6) / (2 * viscosity), axis=1)
        np.testing.assert_allclose(found, weights @ (x - z) / 0.3, atol=1e-6)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (datasets.make_burgers, {"viscosity": 0.003}),
        (datasets.make_burgers, {"n": 2.5}),
        (datasets.make_lagged, {"noise": -1}),
        (datasets.make_threshold, {"n": 0}),
        (partial(datasets.make_rao_reimherr, "cam"), {"noise": np.nan}),
        (partial(datasets.make_rao_reimherr, "cam"), {"input_points": 0}),
    ],
)
def test_bad_settings_are_named(make, settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} must be"):
        make(**settings)
