"""What a subject's own curve may depend on: nothing, the inputs that the user names, or all of them smoothly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.models.gaussian.covariance import squared_distances
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

SCORES_PER_CURVE, MAX_SLOPES = 3, 32
CENTRES, MAX_KERNEL_FEATURES, LENGTH_SCALE = 200, 64, 0.6
MAX_CELLS = 2**21  # rows times features; many rows get fewer features
POOLING = 2.0


@dataclass(frozen=True, eq=False)
class SubjectDesign:
    """A row's features: one, its slopes, and then any features of a Gaussian kernel on those (Nyström).

    columns, scales : which of `Features.table` are the slopes, and what they are multiplied by
    terms : (d,) each feature's term, the intercept being 0
    slopes : the inputs that the user gave random slopes, which are terms 1, 2, ...
    term_sizes : the mean sum of squares of each term's features
    """

    columns: Array
    scales: Array
    terms: Array
    term_sizes: Array
    slopes: tuple[str, ...] = ()
    centres: Array | None = None
    whitening: Array | None = None
    offsets: Array | None = None

    @classmethod
    def with_slopes(cls, data: Dataset, names: Sequence[str]) -> Self:
        """A random intercept, and a random slope on each of some numbers or categories."""
        places = _places(data)
        blocks = [places[name] for name in names]
        columns, terms = np.concatenate([np.zeros(0, int), *blocks]), _numbered([1, *map(len, blocks)])
        return cls(columns, np.ones(len(columns)), terms, np.zeros(0), tuple(names))._measured(data.features)

    @classmethod
    def flexible(cls, data: Dataset) -> Self:
        """Slopes on all the inputs that vary within groups, with one variance, and a smooth function of them."""
        table, most = data.features.table(SCORES_PER_CURVE), MAX_CELLS // len(data)
        varies = data.varies_within_groups(table)
        blocks = [own for own in sorted(_places(data).values(), key=len) if varies[own].any()]
        blocks = blocks[: np.searchsorted(np.cumsum(list(map(len, blocks))), min(MAX_SLOPES, most), side="right")]
        if not blocks:
            return cls.with_slopes(data, ())
        columns = np.concatenate(blocks)
        variances = np.repeat([table[:, own].var(axis=0).sum() for own in blocks], list(map(len, blocks)))
        scales = 1 / np.sqrt(len(blocks) * variances)
        centres = subsample(table[:, columns], CENTRES) * scales
        values, vectors = np.linalg.eigh(kernel := _gaussian(centres, centres))
        kept = np.flatnonzero(values > 1e-6)[::-1][: np.clip(most - len(columns), 1, MAX_KERNEL_FEATURES)]
        whitening, terms = vectors[:, kept] / np.sqrt(values[kept]), _numbered([1, len(columns), len(kept)])
        design = cls(columns, scales, terms, np.zeros(0), (), centres, whitening, kernel.mean(axis=0))
        return design._measured(data.features)

    def _measured(self, features: Features) -> Self:
        return replace(self, term_sizes=np.bincount(self.terms, np.mean(self(subsample(features, 2_000)) ** 2, axis=0)))

    @property
    def is_flexible(self) -> bool:
        return self.centres is not None

    @property
    def pooling(self) -> float:
        """How far the variances borrow from each other. A model that the user specified gets plain REML."""
        return POOLING * self.is_flexible

    def __call__(self, features: Features) -> Array:
        slopes = features.table(SCORES_PER_CURVE)[:, self.columns] * self.scales
        smooth = [] if self.centres is None else [(_gaussian(slopes, self.centres) - self.offsets) @ self.whitening]
        return np.hstack([np.ones((len(features), 1)), slopes, *smooth])


def _places(data: Dataset) -> dict[str, Array]:
    """Each input's columns in `Features.table`."""
    widths = {name: min(SCORES_PER_CURVE, scores.shape[1]) for name, scores in data.features.scores.items()}
    widths |= {name: encoder.width for name, encoder in data.encoder.scalars.items()}
    owners = _numbered(list(widths.values()))
    return {name: np.flatnonzero(owners == number) for number, name in enumerate(widths)}


def _numbered(widths: list[int]) -> Array:
    return np.repeat(np.arange(len(widths)), widths)


def _gaussian(a: Array, b: Array) -> Array:
    return np.exp(-squared_distances(a, b) / (2 * LENGTH_SCALE**2))
