"""The training rows whose errors make up each draw. Responses that share them are drawn with their correlation."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from curvelearn._typing import Array

MIXED_IN = 4  # further rows, whose sum with normal weights is noise with the errors' covariance


@dataclass(frozen=True, eq=False)
class Picks:
    """For each draw of each new row: some training `rows`, and normal `weights` for all of them but the first."""

    rows: Array  # (draws, n, 1 + MIXED_IN)
    weights: Array

    @classmethod
    def among(cls, pools: Iterable[Array], count: int, n_rows: int, rng: np.random.Generator) -> Self:
        rows = rng.choice(np.unique(np.concatenate(list(pools))).astype(np.int32), (count, n_rows, 1 + MIXED_IN))
        return cls(rows, rng.standard_normal((count, n_rows, MIXED_IN), np.float32) / np.float32(np.sqrt(MIXED_IN)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, new_rows: Array | slice) -> Self:
        return type(self)(self.rows[:, new_rows], self.weights[:, new_rows])

    def positions(self, pool: Array, rng: np.random.Generator) -> Array:
        """Where each pick is in a pool: at any of its copies or, if it has none, anywhere. So all are as likely."""
        order = np.argsort(pool, kind="stable")
        first, end = (np.searchsorted(pool[order], self.rows, side) for side in ("left", "right"))
        return order[rng.integers(np.where(end > first, first, 0), np.where(end > first, end, len(pool)))]
