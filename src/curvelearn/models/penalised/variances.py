"""The variances between and within groups, by an analysis of variance of the residuals at each point."""

import numpy as np

from curvelearn.models.penalised.random_intercept import MAX_RATIO
from curvelearn.models.penalised.solver import LOOSE, Design, Prior, Solver


def with_estimated_ratio(design: Design, prior: Prior | None) -> Design:
    """The design with its ratio estimated from the fit under `prior`, or with no prior, from the response itself."""
    if design.random is None:
        return design
    solution, fitted_between, fitted_within = None, 1.0, 0.0
    if prior is not None:
        solver = Solver(design, prior)
        solution, (fitted_between, fitted_within) = solver.solve(tolerance=LOOSE), _fitted_parameters(solver)
    within = between = n_cells = n_means = mean_noise = 0.0
    for part in design.blocks():
        assert part.random is not None
        random, residuals = part.random, part.values
        if prior is not None and solution is not None:
            residuals = residuals - part.fitted(solution, prior.basis)
        weights = np.broadcast_to(part.weights / random.group_weights[random.groups, None], residuals.shape)
        totals = random.sums(weights)
        seen = totals > 0
        means = random.sums(weights * residuals) / np.where(seen, totals, 1)
        within += (weights * (residuals - means[random.groups]) ** 2).sum()
        between += np.square(means).sum()
        n_cells, n_means = n_cells + np.count_nonzero(weights), n_means + seen.sum()
        mean_noise += (1 / totals[seen]).sum()
    if n_cells == n_means:
        return design
    n, n_groups = len(design), design.random.n_groups
    noise = within / (n_cells - n_means) / max(1 - fitted_within / (n - n_groups), 1 / n)
    of_means = between / n_means / max(1 - fitted_between / n_groups, 1 / n)
    ratio = of_means / (noise + 1e-300) - mean_noise / n_means
    return design.with_ratio(design.random.share * float(np.clip(ratio, 0, MAX_RATIO)))


def _fitted_parameters(solver: Solver) -> tuple[float, float]:
    """The degrees of freedom that the fit takes from the groups' means, and from the rows about them."""
    design, prior = solver.design, solver.prior
    between = design.between_squares(design.columns, solver.left)
    sizes = np.square(design.values[:: 1 + len(design) // 2000] @ prior.basis).sum(axis=0) + 1e-300
    inverse = 1 / (solver.spectrum[:, None] + 1 / prior.components) @ (sizes / sizes.sum())
    return 1 + between @ inverse, (solver.spectrum - between) @ inverse


def with_freer_groups(design: Design, prior: Prior, factor: float) -> tuple[Design, Prior]:
    """The groups' curves with `factor` times less penalty, so that effects rest more on differences within groups.

    That takes weight from the inputs that differ between groups, so their penalties fall in step.
    """
    if design.random is None:
        return design, prior
    freer = design.with_ratio(min(design.random.ratio * factor, MAX_RATIO))
    kept = (freer.sizes + 1e-300) / (design.sizes + 1e-300)
    local_kept = (freer.local_sizes + 1e-300) / (design.local_sizes + 1e-300)
    return freer, prior._replace(columns=prior.columns / kept, local=prior.local / local_kept[:, None])
