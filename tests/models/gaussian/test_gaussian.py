import numpy as np
import pytest
from scipy.optimize import approx_fprime

import curvelearn as cl
from curvelearn.evaluation.scores import rmse
from curvelearn.models.gaussian.covariance import Covariance
from curvelearn.models.gaussian.learning import Objective
from curvelearn.models.gaussian.spectrum import ExactSpectrum, KernelRows, LowRankSpectrum

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(40, 4))
OUTPUTS = np.c_[np.sin(FEATURES[:, 0]), 0.5 * FEATURES[:, 1] ** 2] + 0.2 * RNG.normal(size=(40, 2))
ROWS = KernelRows(FEATURES, RNG.uniform(0.5, 2, 40), np.arange(40))
COVARIANCE = Covariance(np.array([0.8, 0.5, 0.2, 0.1]), 0.3, 2.0, 0.1, 0.2)


def test_the_gradient_matches_finite_differences():
    objective = Objective(ROWS._replace(groups=np.arange(40) // 2), OUTPUTS, np.array([0, 0, 1, 2]))
    point = 0.3 * RNG.normal(size=objective.size)
    np.testing.assert_allclose(objective(point)[1], approx_fprime(point, lambda p: objective(p)[0], 1e-6), atol=0.05)


def test_solving_and_leaving_out_match_plain_algebra():
    exact = ExactSpectrum.of(COVARIANCE, ROWS)
    coefficients, (ridges, _, _) = exact.solve(OUTPUTS)
    matrix = COVARIANCE(exact.centres, exact.centres)
    noisy = matrix + np.diag(ridges[1] / ROWS.weights)
    np.testing.assert_allclose(coefficients[:, 1], np.linalg.solve(noisy, OUTPUTS[:, 1]), rtol=1e-6)
    without_first = matrix[0, 1:] @ np.linalg.solve(noisy[1:, 1:], OUTPUTS[1:, 1])
    assert exact.left_out(OUTPUTS, coefficients, ridges)[0, 1] == pytest.approx(without_first)


def test_the_low_rank_form_with_every_centre_is_exact():
    exact, low_rank = ExactSpectrum.of(COVARIANCE, ROWS), LowRankSpectrum(COVARIANCE, ROWS, np.arange(40))
    np.testing.assert_allclose(low_rank.solve(OUTPUTS)[0], exact.solve(OUTPUTS)[0], atol=1e-4)


def test_relevance_finds_the_two_inputs_among_thirty():
    train, test = cl.datasets.make_irrelevant(500, random_state=0).split(300)
    model = cl.KernelRegressor(random_state=0).fit(train.X, train.y)
    assert set(sorted(model.relevance_, key=model.relevance_.get)[-2:]) == {"curve0", "number0"}
    assert rmse(test.signal, model.predict(test.X)) < 0.15


def test_without_noise_the_error_keeps_falling_past_the_low_rank_limit():
    x, t = np.random.default_rng(1).uniform(-1, 1, (900, 2)), np.linspace(0, 1, 20)
    y = np.sin(2 * x[:, :1] * t) * np.exp(x[:, 1:] * t**2)
    model = cl.KernelRegressor(max_centres=200, learning_rows=100, random_state=0)
    errors = [rmse(cl.Curves(y[800:]), model.fit(x[:n], y[:n]).predict(x[800:])) for n in (25, 100, 800)]
    assert errors[2] < errors[1] / 2 < errors[0] / 10
    assert errors[2] < 1e-4


def test_burgers_solution_satisfies_its_equation_far_from_shocks():
    start, end, _ = cl.datasets.make_burgers(20, viscosity=0.05, random_state=0)
    u, waves = start["start"].values, 2j * np.pi * np.arange(65)
    for _ in range(15_000):  # plain Euler steps, as an independent check of the closed form
        u = u + 2e-5 * np.fft.irfft(0.05 * waves**2 * np.fft.rfft(u) - waves * np.fft.rfft(u**2 / 2))
    np.testing.assert_allclose(end, u, atol=1e-3)


def test_a_group_that_validation_holds_out_is_still_learnt():
    rng, site = np.random.default_rng(0), np.arange(200) % 20
    y = rng.normal(size=(20, 4))[site] + 0.01 * rng.normal(size=(200, 4))
    model = cl.KernelRegressor(random_state=0)
    data = model._prepare({"site": site.astype(str).astype(object) + "x"}, y, groups=site)
    fold = data.splits(test_share=0.05)[0]
    whole, (without,) = model._fit_splits(data, [fold])
    errors = [data.squared_error(part.predict(data.features[fold.test]), fold.test) for part in (whole, without)]
    assert errors[0] < 0.1 * errors[1]
