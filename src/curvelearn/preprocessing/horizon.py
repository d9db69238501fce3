"""How far new rows lie beyond the training rows in the inputs that only grow, and how far those inputs are trusted."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

# In training ranges. Forward validation reaches half of all the rows ahead, so a longer run was never put to the test.
TESTED_LIMIT, LINE_LIMIT, DRIFT_LIMIT = 0.75, 3.0, 0.2
FULL = 2 / 3  # the share of its limit for which a steady effect counts fully
DRIFT_SHARE = 0.5  # on real logs, half of the last level gains as much as all of it, with a fraction of the risk
WAVES, COMPONENTS, INPUT_SCORES, MAX_ROWS = 8, 3, 4, 2_000
MOST_EXCESS = 0.25  # the prediction no longer depends on the inputs there, so its band stops widening
CHANCE = 0.01


@dataclass(frozen=True, eq=False)
class Horizon:
    """The inputs that only grow: their `names`, `columns` of `Features.scalars`, and training range.

    limit : the distance beyond the range, in ranges, by which they have faded out; zero if they are of no use
    steady : their effect counts fully at first. Otherwise it is a drift, which may turn at any time
    continues : their effect goes on beyond the range. Otherwise it is held as it was at the edge
    """

    names: tuple[str, ...]
    columns: Array
    low: Array
    high: Array
    limit: float = DRIFT_LIMIT
    steady: bool = False
    continues: bool = False

    @classmethod
    def fit(cls, data: Dataset) -> Self:
        """The shape of the inputs' effect says how far it can be trusted."""
        names = data.encoder.growing
        columns = np.array([data.encoder.blocks[name].start for name in names])
        horizon = cls(names, columns, np.empty(0), np.empty(0)).over(data.features)
        shape = _shape_of_effect(subsample(data, MAX_ROWS), columns)
        if shape == "line":
            return horizon.as_steady(continues=True, limit=TESTED_LIMIT if data.time_ordered else LINE_LIMIT)
        return horizon if shape else replace(horizon, limit=0.0)

    def as_steady(self, continues: bool, limit: float = TESTED_LIMIT) -> Self:
        return replace(self, limit=limit, steady=True, continues=continues)

    def as_drift(self) -> Self:
        return replace(self, limit=DRIFT_LIMIT, steady=False, continues=False)

    def over(self, features: Features) -> Self:
        """The same for a predictor that was trained on these rows."""
        values = features.scalars[:, self.columns]
        return replace(self, low=values.min(axis=0), high=values.max(axis=0))

    def distances(self, features: Features) -> Array:
        """(n, inputs) how far each lies outside the range, in ranges."""
        values = features.scalars[:, self.columns]
        return np.abs(values - np.clip(values, self.low, self.high)) / np.maximum(self.high - self.low, 1e-9)

    def shares(self, features: Features) -> Array:
        """(n,) how much the inputs count, from one down to zero."""
        if not self.limit:
            return np.zeros(len(features))
        left = np.maximum(1 - self.distances(features).max(axis=1) / self.limit, 0)
        return np.minimum(left / (1 - FULL), 1) if self.steady else np.where(left == 1, 1, DRIFT_SHARE * left)

    def excess(self, features: Features) -> dict[str, Array]:
        """For each input that has an effect, how far each row lies beyond where any such effect was tested."""
        beyond = np.clip(self.distances(features) - FULL * max(self.limit, TESTED_LIMIT), 0, MOST_EXCESS)
        return dict(zip(self.names, beyond.T, strict=True)) if self.limit else {}

    def held(self, features: Features) -> Features:
        """The rows as a predictor that uses these inputs should see them."""
        values = features.scalars[:, self.columns]
        return features if self.continues else self.with_values(features, np.clip(values, self.low, self.high))

    def faded(self, features: Features) -> Features:
        """The rows with these inputs drawn back to their mean, where they are outside the range and count less."""
        outside = self.distances(features).max(axis=1) > 0
        shares = np.where(outside, self.shares(features), 1)
        return self.with_values(features, shares[:, None] * self.held(features).scalars[:, self.columns])

    def with_values(self, features: Features, values: Array | float) -> Features:
        scalars = features.scalars.copy()
        scalars[:, self.columns] = values
        return replace(features, scalars=scalars)


def _shape_of_effect(data: Dataset, columns: Array) -> str | None:
    """What F tests find of the inputs' effect beside a linear one of the others: None, a "line" or a "drift"."""
    from scipy.special import fdtrc

    outputs = data.response_components(COMPONENTS)[2]
    growing = data.features.scalars[:, columns]
    positions = (growing - growing.min(axis=0)) / np.maximum(np.ptp(growing, axis=0), 1e-9)
    waves = np.cos(np.pi * positions[:, :, None] * np.arange(1, min(WAVES, len(data) // 5) + 1)).reshape(len(data), -1)
    scores = [part[:, :INPUT_SCORES] for part in data.features.scores.values()]
    others = np.hstack([*scores, np.delete(data.features.scalars, columns, axis=1)])
    others = np.hstack([np.ones((len(data), 1)), others[:, : others.shape[1] * (others.shape[1] < len(data) / 2)]])

    def fitted(*parts: Array) -> tuple[Array, int]:
        design = np.hstack(parts)
        coefficients, _, rank, _ = np.linalg.lstsq(design, outputs)
        return ((outputs - design @ coefficients) ** 2).sum(axis=0) + 1e-12 * len(data), int(rank)

    (without, base_rank), line, curve = fitted(others), fitted(others, growing), fitted(others, growing, waves)
    chances = [
        fdtrc(rank - base_rank, len(data) - rank, (without / left - 1) * (len(data) - rank) / (rank - base_rank))
        for left, rank in (line, curve)
        if base_rank < rank < len(data)
    ]
    if not (np.array(chances) < CHANCE).any():
        return None
    # What the waves explain by chance is no evidence against a line.
    noise = curve[0].sum() * (curve[1] - line[1]) / max(len(data) - curve[1], 1)
    return "line" if (line[0] - curve[0]).sum() - noise < 0.1 * (without - line[0]).sum() else "drift"
