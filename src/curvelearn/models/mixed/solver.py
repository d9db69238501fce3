"""Many small mixed models at once: one for each subject and each component of the response.

Component k of a row is f'c plus noise of variance σ_k² / weight, for the row's features f. The subject's coefficients c
are independent, with variances σ_k² times a ratio. Features of one term share that ratio, and so do the components of
one band. A QR decomposition first reduces each subject to as many rows as it has features, if that is fewer.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array

BAND_GROWTH = 1.6  # each band has this many times the components of the one before
BATCH_CELLS = 2**20
MAX_STEPS, TOLERANCE = 40, 0.01  # of the search for the ratios; the second is in their logarithms
LEAST_RATIO, MOST_RATIO = 1e-5, 1e4


def bands(n_components: int) -> list[slice]:
    """The leading components alone, and the later ones, of which less is known, in ever larger sets."""
    ends = [0]
    while ends[-1] < n_components:
        ends.append(min(n_components, max(ends[-1] + 1, round(ends[-1] * BAND_GROWTH))))
    return [slice(*pair) for pair in pairwise(ends)]


class Batch(NamedTuple):
    """Subjects of similar size. Their weighted features, padded with zeros, are q @ r.

    subjects : (g,)
    rows, roots : (g, L) each subject's rows and the roots of their weights, which are zero in the padding
    """

    subjects: Array
    rows: Array
    roots: Array
    q: Array
    r: Array

    def reduced(self, scores: Array) -> Array:
        return self.q.mT @ (self.roots[..., None] * scores[self.rows])

    def precision(self, ratios: Array) -> Array:
        """The inverse covariance of each subject's reduced rows, for one ratio for each feature."""
        return np.linalg.inv((self.r * ratios) @ self.r.mT + np.eye(self.r.shape[1]))


@dataclass(frozen=True, eq=False)
class SubjectRows:
    """Rows with their `features` (n, d), `weights` (n,) and `subjects` (n,), which are numbers below `n_subjects`."""

    features: Array
    weights: Array
    subjects: Array
    n_subjects: int

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.features[rows], self.weights[rows], self.subjects[rows], self.n_subjects)

    @cached_property
    def batches(self) -> list[Batch]:
        order, counts = np.argsort(self.subjects, kind="stable"), np.bincount(self.subjects)
        starts, batches = np.cumsum(counts) - counts, []
        for subjects in similar_sizes(counts, self.features.shape[1]):
            places = np.arange(counts[subjects].max())
            real = places < counts[subjects, None]
            rows = order[starts[subjects, None] + places * real]
            roots = np.sqrt(self.weights[rows], dtype=float) * real
            batches.append(Batch(subjects, rows, roots, *np.linalg.qr(roots[..., None] * self.features[rows])))
        return batches


def similar_sizes(counts: Array, width: int) -> Iterator[Array]:
    """The subjects that have any rows, in sets whose counts are within a factor of two and that are small together."""
    classes = np.frexp(counts)[1]
    for size_class in np.unique(classes[counts > 0]):
        subjects = np.flatnonzero(classes == size_class)
        step = max(1, BATCH_CELLS // (width * 2 ** int(size_class)))
        yield from np.split(subjects, np.arange(step, len(subjects), step))


class Posterior:
    """What some rows say of their subjects' coefficients, under (bands, d) `ratios`."""

    def __init__(self, rows: SubjectRows, ratios: Array) -> None:
        self.rows, self.ratios = rows, ratios
        self.precisions = [[batch.precision(own) for own in ratios] for batch in rows.batches]

    def _duals(self, scores: Array) -> Iterator[tuple[Batch, Array, Array]]:
        """Each batch, its reduced scores, and those times their inverse covariance."""
        for batch, precisions in zip(self.rows.batches, self.precisions, strict=True):
            reduced = batch.reduced(scores)
            pairs = zip(precisions, bands(scores.shape[1]), strict=True)
            yield batch, reduced, np.concatenate([precision @ reduced[..., band] for precision, band in pairs], axis=2)

    def fitted(self, scores: Array) -> Array:
        """(n, K) the best linear unbiased prediction of each row's own `scores`."""
        fitted = np.zeros(scores.shape)
        for batch, reduced, duals in self._duals(scores):
            real = batch.roots > 0
            fitted[batch.rows[real]] = (batch.q @ (reduced - duals))[real] / batch.roots[real, None]
        return fitted

    def predict(self, scores: Array, features: Array, subjects: Array) -> tuple[Array, Array]:
        """For other rows: the mean (n, K), and the variance (n, bands) over that of the noise.

        A subject with no rows, such as -1, has its prior.
        """
        by_component = np.repeat(self.ratios, [band.stop - band.start for band in bands(scores.shape[1])], axis=0).T
        means, variances = np.zeros((len(features), scores.shape[1])), features**2 @ self.ratios.T
        for (batch, _, duals), precisions in zip(self._duals(scores), self.precisions, strict=True):
            coefficients = by_component * (batch.r.mT @ duals)
            asked = np.flatnonzero(np.isin(subjects, batch.subjects))
            places = np.searchsorted(batch.subjects, subjects[asked])
            # The rows that are asked for are batched by subject too, so that all is products of matrices.
            order, counts = asked[np.argsort(places, kind="stable")], np.bincount(places)
            for own in similar_sizes(counts, features.shape[1]):
                steps = np.minimum(np.arange(counts[own].max()), counts[own, None] - 1)
                rows = order[(np.cumsum(counts) - counts)[own, None] + steps]
                means[rows] = features[rows] @ coefficients[own]
                for band, (ratios, precision) in enumerate(zip(self.ratios, precisions, strict=True)):
                    shared = (features[rows] * ratios) @ batch.r[own].mT
                    variances[rows, band] -= np.vecdot(shared @ precision[own], shared)
        return means, np.maximum(variances, 0)


class Variances(NamedTuple):
    ratios: Array  # (bands, terms)
    noise: Array  # (K,)


def estimate_variances(
    rows: SubjectRows, scores: Array, terms: Array, absorbed: tuple[float, float], pooling: float, start: Array | None
) -> Variances:
    """REML by Fellner and Schall's fixed point. `terms` (d,) numbers each feature's term, the intercept being 0.

    absorbed : the share of the rows' degrees of freedom, and of the subjects', that a fit to these rows has taken
    pooling : the weight, in degrees of freedom, with which a term's ratio is pulled towards that in all the bands
    """
    parts, of_term = bands(scores.shape[1]), np.eye(terms.max() + 1)[terms]
    firsts, widths = [band.start for band in parts], np.array([[band.stop - band.start] for band in parts])
    reduced = [batch.reduced(scores) for batch in rows.batches]
    totals = rows.weights @ np.square(scores, dtype=float)
    outside = np.maximum(totals - sum(np.square(part).sum(axis=(0, 1)) for part in reduced), 0)
    ratios = np.full((len(parts), of_term.shape[1]), 0.3 / rows.weights.mean()) if start is None else start
    kept = np.where(np.arange(of_term.shape[1]) == 0, 1 - absorbed[1], 1.0)
    for _ in range(MAX_STEPS):
        noise, squares, traces = outside.copy(), np.zeros((len(totals), len(terms))), np.zeros((len(parts), len(terms)))
        for batch, own in zip(rows.batches, reduced, strict=True):
            for number, band in enumerate(parts):
                precision = batch.precision(ratios[number, terms])
                duals = precision @ own[..., band]
                noise[band] += (duals * own[..., band]).sum(axis=(0, 1))
                squares[band] += np.square(duals.mT @ batch.r).sum(axis=0)
                traces[number] += (precision @ batch.r * batch.r).sum(axis=(0, 1))
        noise = noise / (len(scores) * (1 - absorbed[0])) + 1e-12 * totals.max() / len(scores) + 1e-200
        # The sum of squared coefficients and their effective degrees of freedom, whose quotient is the new ratio.
        energy = ratios**2 * np.add.reduceat(squares @ of_term / noise[:, None], firsts)
        freedom = ratios * widths * (traces @ of_term) * kept + 1e-12
        common = np.exp((freedom * np.log(ratios)).sum(axis=0) / freedom.sum(axis=0))
        previous, ratios = ratios, np.clip((energy + pooling * common) / (freedom + pooling), LEAST_RATIO, MOST_RATIO)
        if np.average(np.abs(np.log(ratios / previous)), weights=freedom) < TOLERANCE:
            break
    return Variances(ratios, noise)
