"""The times that few curves of a response reach. The mean was fitted to those few, so their errors look too small."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.observations import spanned

ENOUGH_CURVES = 20


@dataclass(frozen=True, eq=False)
class Tails:
    """For each point: the nearest that enough curves reach, and the square of a spread to add to that point's."""

    anchors: Array
    added: Array

    @classmethod
    def of(cls, values: Array, seen: Array) -> Self:
        """From the standardised response, and the mask of its observed points."""
        reaching = np.maximum(spanned(seen).sum(axis=0), 1)
        enough = min(ENOUGH_CURVES, reaching.max() / 2)
        well_seen = np.flatnonzero(reaching >= enough)
        anchors = np.clip(np.arange(len(reaching)), well_seen[0], well_seen[-1])
        # The mean of k curves has one k-th of their variance, and a spread is a mean absolute error.
        return cls(anchors, 2 / np.pi * np.mean(values[seen] ** 2) * np.maximum(1 / reaching - 1 / enough, 0))

    def widened(self, spreads: Array) -> Array:
        return np.sqrt(np.maximum(spreads, spreads[:, self.anchors]) ** 2 + self.added)
