"""The record of predictions for rows that their predictor never saw."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.monotone import projected
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.response import ResponseEncoder


@dataclass(frozen=True, eq=False, repr=False)
class OutOfFold:
    """Each tested row's prediction by the fold that held it out. Weights, bands, scores and the report rest on it.

    A fitted `CurveRegressor` has one, as `out_of_fold_`, and saves it. `record[positions]` takes some of its rows.

    Attributes
    ----------
    rows : (n,) the position of each tested row in the data that were fitted, one fold after another
    folds, groups, weights : (n,) its fold, its group, and its sample weight with those of its copies
    actual, predicted : Curves or Surfaces on the response's working grid
    rmse : the root mean squared error, over the observed points
    """

    rows: Array
    folds: Array
    groups: Array
    weights: Array
    checksums: Array  # of each row's inputs, to recognise them by
    response: ResponseEncoder
    factors: Array  # (n, 1) the size of each row's site
    counts: Array | None  # this and the rest are (n, m), and standardised as in `Dataset`
    values: Array
    predictions: Array
    spreads: Array | None = None  # the expected size of each error
    seed: int = 0  # of the fit, which gives the same folds again

    @classmethod
    def of(cls, tested: Dataset, folds: Array, predictions: Array) -> Self:
        by_row = tested.rows, folds, tested.groups, tested.weights, tested.features.checksums()
        return cls(*by_row, tested.response, tested.site_factors(), tested.counts, tested.values, predictions)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Array | slice) -> Self:
        taken: dict[str, Any] = {name: part[rows] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **taken)

    def __repr__(self) -> str:
        return f"OutOfFold: {len(self):,} rows in {len(np.unique(self.folds))} folds, RMSE {self.rmse:.4g}"

    @property
    def actual(self) -> FunctionalData:
        return self.response.support.wrap(np.where(self.cell_weights > 0, self.in_units(self.values), np.nan))

    @property
    def predicted(self) -> FunctionalData:
        return self.response.support.wrap(self.in_units(self.predictions))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.average((self.units * self.errors) ** 2, weights=self.cell_weights)))

    @property
    def loss(self) -> float:
        """The mean squared error in standardised units, in which every site counts alike."""
        return float(np.average(self.errors**2, weights=self.cell_weights))

    @property
    def errors(self) -> Array:
        return self.values - self.predictions

    @property
    def cell_weights(self) -> Array:
        return np.broadcast_to(self.weights[:, None] * (1 if self.counts is None else self.counts), self.values.shape)

    @property
    def units(self) -> Array:
        """(n, 1) what one standardised unit is at each row's site."""
        return self.response.fpca.std * self.factors

    def parts(self, count: int) -> Array:
        """Each row's fold or, if there is only one, one of `count` sets of whole groups."""
        return self.folds if self.folds.any() else np.unique(self.groups, return_inverse=True)[1] % count

    def in_units(self, standardised: Array) -> Array:
        return self.factors * self.response.decode(standardised)

    def with_predictions(self, predictions: Array) -> Self:
        return replace(self, predictions=predictions)

    def share_for(self, others: Array) -> float:
        """The share, from 0 to 1, that some other predictions take in the mix with these that has the least loss."""
        changes = others - self.predictions
        weighted = self.cell_weights * changes
        return float(np.clip(np.vdot(weighted, self.errors) / (np.vdot(weighted, changes) or 1.0), 0, 1))

    def constrained(self, bounds: tuple[float, float], direction: int) -> Self:
        """With predictions that keep to the bounds, and to any monotone direction."""
        kept = projected(np.clip(self.in_units(self.predictions), *bounds), direction)
        return self.with_predictions(self.response.standardise(kept / self.factors))

    def in_single_precision(self) -> Self:
        tables = {name: getattr(self, name).astype(np.float32) for name in ("values", "predictions", "spreads")}
        return replace(self, **tables)
