"""Rows that repeat other rows, exactly or nearly. Scored in another fold than its twin, a row would flatter a model."""

from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array

DIMENSIONS = 8  # of the random projections in which distances are measured
NEIGHBOURS = 12
GAP = 0.25  # near-duplicates are at most this share as far apart as the next nearest row
COPY = 0.02  # and the responses of copies differ by at most this share of what those of neighbours do
LEAST_SETS = 10  # with fewer distinct rows, repeats are the levels of a design
MAX_NEAR_ROWS = 20_000  # above this only exact copies are sought: no model here can memorise so many rows


class Repeats(NamedTuple):
    """For each row, the first row that it is a copy of, and the first that it is a near-duplicate of; or itself."""

    originals: Array
    twins: Array


def projected(table: Array, seed: int) -> Array:
    """(n, DIMENSIONS) rows whose distances are about those of the table's."""
    directions = np.random.default_rng(seed).normal(size=(table.shape[1], DIMENSIONS))
    return (table @ directions.astype(table.dtype)).astype(float, copy=False)


def find_repeats(
    inputs: Array, responses: Array, groups: Array, informative: Array, distinct_inputs: int, links: bool
) -> Repeats:
    """Repeats among `projected` inputs and responses.

    informative : rows that would not be equal by chance, as curves of zeros and ones may be
    distinct_inputs : the most values that any one input takes. Inputs with few cannot single out a row.
    links : near-duplicates can be made a group. Otherwise the closer ones count as copies, unless they share one.
    """
    own = np.arange(len(inputs))
    originals = np.where(informative, _equal_rows(np.hstack([inputs, responses])), own)
    if len(np.unique(originals)) < LEAST_SETS:
        return Repeats(own, own)
    if len(own) > MAX_NEAR_ROWS or distinct_inputs < LEAST_SETS:
        return Repeats(originals, originals)
    kept = np.flatnonzero(originals == own)
    near = _near_duplicates(inputs[kept], responses[kept], groups[kept], informative[kept], distinct_inputs, links)
    return Repeats(*(kept[part][np.searchsorted(kept, originals)] for part in near))


def _equal_rows(table: Array) -> Array:
    """The first row that equals each row, up to rounding."""
    order = np.argsort(table.sum(axis=1), kind="stable")
    steps = np.abs(np.diff(table[order], axis=0)).max(axis=1)
    starts = np.flatnonzero(np.append(True, steps > 1e-6 * table.std()))
    firsts = np.empty(len(table), int)
    firsts[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    return firsts


def _near_duplicates(
    inputs: Array, responses: Array, groups: Array, informative: Array, distinct_inputs: int, links: bool
) -> Repeats:
    """Sets of rows with all but the same inputs, if their responses are more alike than those of neighbouring sets."""
    from scipy.spatial import KDTree

    own, twins = np.arange(len(inputs)), _equal_rows(inputs)
    firsts = np.flatnonzero(twins == own)
    if len(firsts) < LEAST_SETS:
        return Repeats(own, own)
    count = min(NEIGHBOURS, len(firsts) // 2) + 1
    distances, nearest = map(np.asarray, KDTree(inputs[firsts]).query(inputs[firsts], count))
    ratios = (distances[:, 1:-1] + 1e-300) / (distances[:, 2:] + 1e-300)
    members = np.ones(len(firsts), int)
    # Among scattered rows, a gap of twice the size is less common. Only repeats make it the more common.
    sharpest = ratios.min(axis=1)
    if (sharpest < GAP).sum() > 2 * ((sharpest >= GAP) & (sharpest < 2 * GAP)).sum() + 2:
        members += (sharpest < GAP) * (1 + ratios.argmin(axis=1))
    inside = np.arange(nearest.shape[1]) < members[:, None]
    leaders = np.where(inside, nearest, len(firsts)).min(axis=1)
    while (leaders != leaders[leaders]).any():
        leaders = leaders[leaders]
    set_of = np.searchsorted(firsts, twins)
    twins, outsiders = firsts[leaders][set_of], firsts[nearest[np.arange(len(firsts)), members]][set_of]
    later, n_sets = np.flatnonzero((twins != own) & informative), len(np.unique(twins))
    if not len(later) or not LEAST_SETS <= n_sets <= 2 * distinct_inputs:
        return Repeats(own, own)
    within, between = (
        np.linalg.norm(responses[later] - responses[other[later]], axis=1) for other in (twins, outsiders)
    )
    close = within < (COPY if links else GAP) * np.median(between)
    originals, copies = own.copy(), later[close & (groups[later] != groups[twins[later]])]
    originals[copies] = twins[copies]
    rest = ~np.isin(later, copies)
    # A sign test, in which each set counts once.
    alike = rest.any() and (within < between)[rest].mean() > 0.5 + 1.25 / np.sqrt(len(np.unique(twins[later[rest]])))
    return Repeats(originals, twins if alike and links else originals)
