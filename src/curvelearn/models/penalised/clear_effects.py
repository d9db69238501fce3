"""Effects within groups that are beyond doubt, and so are hardly shrunk.

The noise is largest in the response's smooth components, so REML shrinks an effect there even when the rough ones
prove that it exists. That lowers a narrow peak by up to a third, for little gain in error. A clear effect is therefore
smoothed only by the size of the basis, and a doubtful one keeps REML's penalty.
"""

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.penalised.evidence import Evidence
from curvelearn.models.penalised.solver import Design, Prior
from curvelearn.models.penalised.terms import HasSlopes, Term, column_slices
from curvelearn.models.penalised.variances import with_freer_groups

CLEAR_LEVEL = 1e-3  # the p-value under which an effect is beyond doubt
CLEAR_RATIO = 20.0  # its least prior signal-to-noise ratio, which shrinks it by 5%
FREER_GROUPS = 4.0  # without it, an input that goes with its group's level came out 14% too high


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


def relaxed(design: Design, prior: Prior, clear: list[Array]) -> tuple[Design, Prior]:
    """The regression with little penalty on the `clear` columns, and less on the groups' curves."""
    if not clear:
        return design, prior
    design, prior = with_freer_groups(design, prior, FREER_GROUPS)
    variances = prior.columns.copy()
    for own in clear:
        least = CLEAR_RATIO / (design.sizes[own].mean() * prior.components.min())
        variances[own] = np.maximum(variances[own], least)
    return design, prior._replace(columns=variances)
