"""The Kronecker solver and the evidence against plain dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from curvelearn.data.rows import row_blocks
from curvelearn.functional.bases import orthonormal_basis
from curvelearn.functional.grid import unit_axis
from curvelearn.models.penalised import random_intercept, solver
from curvelearn.models.penalised.bands import half_width
from curvelearn.models.penalised.evidence import LOG_RATIOS, Evidence
from curvelearn.models.penalised.groups import with_estimated_ratio
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.solver import Design, Prior, Solver
from curvelearn.models.penalised.splines import ValueSplines


def problem(p, local, gaps, grouped=False, n=30, m=9, size=5):
    rng = np.random.default_rng(p + local)
    weights = rng.uniform(0.5, 2, n)
    cells = weights[:, None] * rng.poisson(np.linspace(1.5, 0.5, m), (n, m)) if gaps else None
    design = Design(
        1 + rng.normal(size=(n, p)),
        rng.normal(size=(n, m, local)),
        rng.normal(size=(m, 3)),
        rng.normal(size=(n, m)),
        cells.mean(axis=1) if gaps else weights,
        cells,
        replace(RandomIntercept.of(rng.integers(0, 8, n), weights), ratio=1.5) if grouped else None,
    )
    basis = np.linalg.qr(rng.normal(size=(m, size)))[0]
    return design, Prior(basis, *(np.exp(rng.normal(size=shape)) for shape in (p, size, (local, 3))))


def dense_solution(design, prior):
    """Weighted ridge regression with one row for each (curve, point), and a coefficient for each (group, point)."""
    n, m = design.values.shape
    table = np.hstack(
        [
            np.kron(np.column_stack([np.ones(n), design.columns]), prior.basis),
            np.einsum("nma,ml->nmal", design.varying, design.outer).reshape(n * m, -1),
        ]
    )
    penalty = [0 * prior.components, 1 / np.kron(prior.columns, prior.components), 1 / prior.local.ravel()]
    size = table.shape[1]
    if (random := design.random) is not None:
        table = np.hstack([table, np.kron(np.eye(random.n_groups)[random.groups], np.eye(m))])
        penalty.append(np.repeat(random.group_weights / random.ratio, m))
    weighted = table.T * np.broadcast_to(design.weights, (n, m)).ravel()
    return np.linalg.solve(weighted @ table + np.diag(np.concatenate(penalty)), weighted @ design.values.ravel())[:size]


def flat(solution):
    return np.concatenate([part.ravel() for part in solution])


@pytest.fixture(autouse=True)
def free_intercept(monkeypatch):
    monkeypatch.setattr(solver, "INTERCEPT_PRIOR_ROWS", 0.0)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(("p", "local"), [(4, 0), (50, 0), (4, 2), (50, 2), (0, 2)])
def test_the_solution_is_that_of_the_dense_equations(p, local, gaps, grouped):
    design, prior = problem(p, local, gaps, grouped)
    stronger = prior._replace(components=prior.components / 3, local=prior.local / 5)
    found = Solver(design, prior).solve(3.0, 5.0, tolerance=1e-10)
    np.testing.assert_allclose(flat(found), dense_solution(design, stronger), atol=1e-6)


def test_blocks_of_rows_keep_groups_whole(monkeypatch):
    design, prior = problem(4, 2, gaps=True, grouped=True)
    monkeypatch.setattr(random_intercept, "row_blocks", lambda n, width: row_blocks(n, 1, 7))
    assert len(design.runs()) > 2
    np.testing.assert_allclose(
        flat(Solver(design, prior).solve(tolerance=1e-10)), dense_solution(design, prior), atol=1e-6
    )


def test_the_ratio_of_variances_is_that_of_a_one_way_analysis_of_variance():
    rng, groups = np.random.default_rng(0), np.arange(30) // 5
    design, _ = problem(0, 0, gaps=False)
    values = 2 * rng.normal(size=(6, 9))[groups] + design.values
    values -= values.mean(axis=0)
    design = replace(design, values=values, row_weights=np.ones(30), random=RandomIntercept.of(groups, np.ones(30)))
    by_group = values.reshape(6, 5, 9)
    within, of_means = by_group.var(axis=1, ddof=1).mean(), by_group.mean(axis=1).var(axis=0, ddof=1).mean()
    assert with_estimated_ratio(design, None).random.ratio == pytest.approx(of_means / within - 1 / 5)


def test_what_lies_in_a_gap_has_no_effect():
    design, prior = problem(4, 2, gaps=True)
    spoiled = replace(design, values=np.where(design.cell_weights == 0, 1e6, design.values))
    np.testing.assert_array_equal(flat(Solver(spoiled, prior).solve()), flat(Solver(design, prior).solve()))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("local", [0, 2])
def test_jackknife_shifts_are_those_of_refitting(local, gaps, grouped):
    design, prior = problem(4, local, gaps, grouped)
    left_out = design.random.groups == 0 if grouped else np.arange(len(design)) < 5
    solution, (shift,) = Solver(design, prior).jackknife([np.flatnonzero(left_out)])
    exact = dense_solution(design[np.flatnonzero(~left_out)], prior) - flat(solution)
    assert np.linalg.norm(flat(shift) - exact) < 0.06 * np.linalg.norm(exact)


@pytest.mark.parametrize("p", [4, 50])
def test_the_evidence_is_the_restricted_likelihood(p):
    design, prior = problem(p, 0, gaps=False)
    targets, n = design.values[:, :1], len(design)
    ones = np.ones(n)

    def restricted(ratio):
        covariance = np.diag(1 / design.row_weights) + ratio * design.columns * prior.columns @ design.columns.T
        inverse = np.linalg.inv(covariance)
        residual = targets[:, 0] - ones @ inverse @ targets[:, 0] / inverse.sum()
        squares = residual @ inverse @ residual
        return -(np.linalg.slogdet(covariance)[1] + np.log(inverse.sum()) + (n - 1) * np.log(squares)) / 2

    expected = np.array([restricted(ratio) for ratio in np.exp(LOG_RATIOS[:15])])
    found = Evidence(design, targets)._profile(prior.columns)[0][:15, 0]
    np.testing.assert_allclose(found - found[0], expected - expected[0], atol=1e-6)


def test_the_gradient_of_the_evidence_matches_finite_differences():
    design, prior = problem(6, 0, gaps=False)
    evidence = Evidence(design, design.values + design.columns[:, :1])
    point = np.log(prior.columns)
    numeric = approx_fprime(point, lambda point: evidence.loss(point)[0], 1e-6)
    np.testing.assert_allclose(evidence.loss(point)[1], numeric, atol=5e-3)


def test_a_simultaneous_band_has_the_width_that_theory_gives():
    from scipy.stats import t

    shifts = np.random.default_rng(0).normal(size=(40, 1)) * np.ones(30)
    pointwise = half_width(shifts, 0.95, False)
    np.testing.assert_allclose(half_width(shifts, 0.95, True), pointwise, rtol=0.04)  # all the points move as one
    sidak = t.ppf((1 + 0.95 ** (1 / 10)) / 2, 39)
    unrelated = np.linalg.qr(np.random.default_rng(0).normal(size=(40, 10)))[0]
    np.testing.assert_allclose(half_width(unrelated, 0.95, True), sidak * np.sqrt(39 / 40), rtol=0.03)
    # Where one part decides each point, the count of parts is halved, and no more.
    halved = t.ppf((1 + 0.95 ** (1 / 10)) / 2, 19)
    np.testing.assert_allclose(half_width(np.eye(40, 10), 0.95, True), halved * np.sqrt(39 / 40), rtol=0.03)


@pytest.mark.parametrize("m", [24, 75, 128])
def test_a_full_size_spline_basis_is_complete_and_starts_with_straight_lines(m):
    axis = unit_axis(m)
    functions = orthonormal_basis("bspline", m, axis)(axis.points)
    assert functions.shape == (m, m)
    assert np.abs(axis.points * axis.weights @ functions[:, 2:]).max() < 1e-3


def test_value_splines_continue_straight_and_then_stay_level():
    splines = ValueSplines.fit(np.linspace(0, 4, 50), 6)
    edge, near, far, beyond, distant = splines(np.array([4.1, 4.5, 4.9, 5.0, 1e9]))
    np.testing.assert_allclose(far - near, near - edge, atol=1e-9)
    np.testing.assert_allclose(beyond, distant, atol=1e-9)
