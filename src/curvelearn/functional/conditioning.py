"""What the observed points of each curve say about its scores, when curves are Gaussian."""

import numpy as np

from curvelearn._typing import Array


def normal_equations(rows: Array, design: Array, values: Array, n_curves: int) -> tuple[Array, Array]:
    """Each curve's design' design (n, r, r) and design' values (n, r), from points sorted by curve."""
    rank = design.shape[1]
    grams, products = np.zeros((n_curves, rank, rank)), np.zeros((n_curves, rank))
    counts = np.bincount(rows, minlength=n_curves)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 0]):
        curves = np.flatnonzero(counts == count)
        points = starts[curves, None] + np.arange(count)
        block = design[points]
        grams[curves] = block.mT @ block
        products[curves] = (values[points][:, None] @ block)[:, 0]
    return grams, products


def expected_scores(rows: Array, design: Array, values: Array, n_curves: int) -> Array:
    """E[z | values] for values = design @ z + noise, with z and the noise standard normal."""
    grams, products = normal_equations(rows, design, values, n_curves)
    return np.linalg.solve(grams + np.eye(design.shape[1]), products[..., None])[..., 0]
