"""What groups of rows change in the penalties: the variance between groups, and the effects within them.

The noise is largest in the response's smooth components, so REML shrinks an effect there even when the rough ones
prove that it exists. That lowers a narrow peak by up to a third, for little gain in error. A clear effect is therefore
smoothed only by the size of the basis, and a doubtful one keeps REML's penalty.
"""

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.penalised.evidence import Evidence
from curvelearn.models.penalised.random_intercept import MAX_RATIO
from curvelearn.models.penalised.solver import LOOSE, Design, Prior, Solver
from curvelearn.models.penalised.terms import HasSlopes, Term, column_slices

CLEAR_LEVEL = 1e-3  # the p-value under which an effect is beyond doubt
CLEAR_RATIO = 20.0  # its least prior signal-to-noise ratio, which shrinks it by 5%
FREER_GROUPS = 4.0  # without it, an input that goes with its group's level came out 14% too high


def with_estimated_ratio(design: Design, prior: Prior | None) -> Design:
    """The design with its ratio of the variances between and within groups estimated.

    It is a one-way analysis of variance at each point: of the residuals under `prior`, or else of the response.
    """
    if design.random is None:
        return design
    solution = None if prior is None else Solver(design, prior).solve(tolerance=LOOSE)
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
    noise = within / (n_cells - n_means)
    n_groups = design.random.n_groups
    variance_of_means = between / n_means * n_groups / max(n_groups - 1, 1)
    ratio = variance_of_means / (noise + 1e-300) - mean_noise / n_means
    return design.with_ratio(design.random.share * float(np.clip(ratio, 0, MAX_RATIO)))


def with_freer_groups(design: Design, prior: Prior, factor: float) -> tuple[Design, Prior]:
    """Multiply the variance between groups by `factor`, so that effects rest more on differences within groups.

    Inputs that differ between groups then carry less information, so their penalties are lowered to match.
    """
    if design.random is None:
        return design, prior
    freer = design.with_ratio(min(design.random.ratio * factor, MAX_RATIO))
    kept = (freer.sizes + 1e-300) / (design.sizes + 1e-300)
    local_kept = (freer.local_sizes + 1e-300) / (design.local_sizes + 1e-300)
    return freer, prior._replace(columns=prior.columns / kept, local=prior.local / local_kept[:, None])


def clear_effects(design: Design, prior: Prior, evidence: Evidence, terms: list[Term]) -> list[Array]:
    """The columns of each term's slopes, if they are known mostly from within groups and are clearly not zero."""
    from scipy.special import chdtri

    if design.random is None or not design.root.size:
        return []
    within = design.sizes - design.between_squares(design.columns)
    places = zip(terms, column_slices(terms), strict=True)
    slopes = [own.start + term.slopes for term, own in places if isinstance(term, HasSlopes)]
    slopes = [own for own in slopes if within[own].sum() > design.sizes[own].sum() / 2 > 0]
    tests = evidence.chi_squares(prior.columns, prior.components, slopes)
    # Twice the degrees of freedom is Akaike's rule, which asks more than significance of a category with many levels.
    return [
        own
        for own, (statistic, freedom) in zip(slopes, tests, strict=True)
        if statistic > max(chdtri(freedom, CLEAR_LEVEL), 2 * freedom)
    ]


def with_clear_effects_freed(design: Design, prior: Prior, clear: list[Array]) -> tuple[Design, Prior]:
    """The regression with little penalty on the `clear` columns, and less on the groups' curves."""
    if not clear:
        return design, prior
    design, prior = with_freer_groups(design, prior, FREER_GROUPS)
    variances = prior.columns.copy()
    for own in clear:
        least = CLEAR_RATIO / (design.sizes[own].mean() * prior.components.min())
        variances[own] = np.maximum(variances[own], least)
    return design, prior._replace(columns=variances)
