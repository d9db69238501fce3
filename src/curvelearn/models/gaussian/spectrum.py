"""One eigendecomposition of the covariance, which then gives every output its own signal-to-noise ratio."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.models.gaussian.covariance import Covariance
from curvelearn.runtime.cores import thread_map

RIDGES = np.logspace(-12, 5, 103)  # noise over signal; the range reaches from a simulator's output to pure noise
BLOCKS_AT_ONCE = 4  # one to a core; each holds about 70 megabytes


class KernelRows(NamedTuple):
    features: Array  # (n, d)
    weights: Array  # (n,) the inverse of each row's share of noise
    groups: Array  # (n,)

    def same_group(self) -> Array | None:
        """Which pairs of rows are in one group, or None if no group has two."""
        return None if len(np.unique(self.groups)) == len(self.groups) else self.groups[:, None] == self.groups


class MarginalFit(NamedTuple):
    """For each output: its best ridge, the signal variance that goes with it, and minus the log likelihood."""

    ridges: Array
    scales: Array
    costs: Array


def weigh_evidence(spectrum: Array, rotated: Array, n_rows: int, leftover: Array | float = 0.0) -> MarginalFit:
    """Maximise each output's marginal likelihood over its ridge.

    `rotated` (r, k) holds the outputs along the eigenvectors, and `leftover` their squares outside them.
    """

    def profile(ridges: Array, squares: Array) -> tuple[Array, Array]:
        scales = (squares + leftover / ridges) / n_rows + 1e-300
        volume = np.log(spectrum[:, None, None] + ridges).sum(axis=0) + (n_rows - len(spectrum)) * np.log(ridges)
        return scales, 0.5 * (n_rows * np.log(scales) + volume)

    powers = rotated**2
    _, costs = profile(RIDGES[:, None], (1 / (spectrum + RIDGES[:, None])) @ powers)
    # A parabola through the best three makes the cost smooth in the covariance, as its optimiser needs.
    best = np.clip(costs.argmin(axis=0), 1, len(RIDGES) - 2)
    left, middle, right = (np.take_along_axis(costs, best[None] + shift, axis=0)[0] for shift in (-1, 0, 1))
    offset = np.clip((left - right) / np.maximum(2 * (left + right - 2 * middle), 1e-12), -1, 1)
    ridges = RIDGES[best] * (RIDGES[1] / RIDGES[0]) ** offset
    scales, costs = profile(ridges[None], (powers / (spectrum[:, None] + ridges)).sum(axis=0))
    return MarginalFit(ridges, scales[0], costs[0])


@dataclass(frozen=True)
class ExactSpectrum:
    """The eigendecomposition of the weighted covariance of all the rows."""

    centres: Array
    spectrum: Array
    vectors: Array
    roots: Array

    @classmethod
    def of(cls, covariance: Covariance, rows: KernelRows) -> Self:
        centres, roots = rows.features * covariance.relevance, np.sqrt(rows.weights)[:, None]
        matrix = covariance(centres, centres)
        if (same := rows.same_group()) is not None:
            matrix += covariance.grouped * same
        spectrum, vectors = np.linalg.eigh(matrix * roots * roots.T)
        return cls(centres, np.maximum(spectrum, 1e-15 * spectrum[-1]), vectors, roots)

    def solve(self, outputs: Array) -> tuple[Array, MarginalFit]:
        """Coefficients (n, k) such that k(new, centres) @ coefficients predicts the outputs."""
        evidence = weigh_evidence(self.spectrum, self.vectors.T @ (self.roots * outputs), len(outputs))
        return self.solve_at(outputs, evidence.ridges), evidence

    def solve_at(self, outputs: Array, ridges: Array) -> Array:
        """The coefficients for known ridges."""
        rotated = self.vectors.T @ (self.roots * outputs)
        return self.roots * (self.vectors @ (rotated / (self.spectrum[:, None] + ridges)))

    def left_out(self, outputs: Array, coefficients: Array, ridges: Array) -> Array:
        """Each row's prediction from all the others."""
        return outputs - coefficients / (self.roots**2 * (self.vectors**2 @ (1 / (self.spectrum[:, None] + ridges))))


class LowRankSpectrum:
    """The same through a subset of the rows as centres (Nyström), in memory that does not grow with the rows."""

    def __init__(self, covariance: Covariance, rows: KernelRows, chosen: Array) -> None:
        self.covariance, self.rows = covariance, rows
        self.blocks = list(row_blocks(len(rows.features), len(chosen)))
        self.centres = rows.features[chosen] * covariance.relevance
        values, vectors = np.linalg.eigh(covariance(self.centres, self.centres))
        kept = values > 1e-15 * values[-1]
        self.whitening = vectors[:, kept] / np.sqrt(values[kept])

    def _to_centres(self, block: slice) -> Array:
        return self.covariance(self.rows.features[block] * self.covariance.relevance, self.centres)

    def _moments(self, outputs: Array, block: slice) -> Array:
        # Whitening comes before any product: afterwards it would magnify their rounding errors.
        both = np.hstack([self._to_centres(block) @ self.whitening, outputs[block]])
        both *= np.sqrt(self.rows.weights[block, None])
        return both.T @ both

    def solve(self, outputs: Array) -> tuple[Array, MarginalFit]:
        rank = self.whitening.shape[1]
        moments = np.zeros((rank + outputs.shape[1],) * 2)
        for first in range(0, len(self.blocks), BLOCKS_AT_ONCE):
            for part in thread_map(partial(self._moments, outputs), self.blocks[first : first + BLOCKS_AT_ONCE]):
                moments += part
        spectrum, rotation = np.linalg.eigh(moments[:rank, :rank])
        kept = spectrum > 1e-16 * spectrum[-1]
        spectrum, rotation = spectrum[kept], rotation[:, kept]
        products, total = rotation.T @ moments[:rank, rank:], moments.diagonal()[rank:]
        rotated = products / np.sqrt(spectrum)[:, None]
        leftover = np.maximum(total - (rotated**2).sum(axis=0), 1e-15 * total)
        evidence = weigh_evidence(spectrum, rotated, len(outputs), leftover)
        self.spectrum, self.rotation = spectrum, rotation
        return self.whitening @ (rotation @ (products / (spectrum[:, None] + evidence.ridges))), evidence

    def solve_at(self, outputs: Array, ridges: Array) -> Array:
        """The coefficients for known ridges, on the decomposition that `solve` made."""
        weighted = outputs * self.rows.weights[:, None]
        sums = sum(self._to_centres(block).T @ weighted[block] for block in self.blocks)
        products = self.rotation.T @ (self.whitening.T @ sums)
        return self.whitening @ (self.rotation @ (products / (self.spectrum[:, None] + ridges)))

    def left_out(self, outputs: Array, coefficients: Array, ridges: Array) -> Array:
        """The fitted values: with this many rows, no one row sways its own prediction."""
        return np.concatenate([self._to_centres(block) @ coefficients for block in self.blocks])
