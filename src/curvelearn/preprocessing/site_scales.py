"""Pooled sites of very different size, each brought to a common scale by one factor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, FunctionalData, Inputs, as_categories
from curvelearn.data.rows import subsample
from curvelearn.preprocessing.outliers.readings import Readings, cells_per_row

LEAST_RATIO = 5.0  # of the largest site's spread to the smallest's
LEAST_ROWS = 5  # from which a site's spread is judged
CLEAR = 3.0  # sizes must differ this many times more between sites than a row's does from its site's
MAX_CELLS = 10**6


@dataclass(frozen=True, eq=False)
class SiteScale:
    """The size of a variable at each level of the category `by`, relative to the mean level, which unseen ones take."""

    by: str
    levels: tuple[str, ...]
    sizes: Array

    @classmethod
    def find(cls, column: Column, inputs: Inputs) -> Self | None:
        """The category, if any, at whose levels the column varies by very different amounts, in step with its size."""
        categories = {name: labels for name, labels in inputs.columns.items() if labels.dtype == object}
        if not categories:
            return None
        rows = subsample(np.arange(len(column)), max(2_000, MAX_CELLS // cells_per_row(column)))
        sizes = _row_sizes(Readings.of(column[rows]).values)
        candidates = [
            cls._by(name, np.asarray(labels)[rows], column[rows], sizes) for name, labels in categories.items()
        ]
        return max(filter(None, candidates), key=lambda scale: scale.ratio, default=None)

    @classmethod
    def _by(cls, name: str, labels: Array, column: Column, row_sizes: Array) -> Self | None:
        codes, levels = pd.factorize(pd.Series(labels, dtype=object).where(row_sizes > 0))
        members = (
            [np.flatnonzero(codes == code) for code in range(len(levels))] if len(levels) <= len(codes) / 2 else []
        )
        judged = np.array([len(rows) >= LEAST_ROWS for rows in members], bool)
        sizes = np.array([np.median(row_sizes[rows]) for rows in members])
        if judged.sum() < 2 or sizes[judged].max() < LEAST_RATIO * sizes[judged].min():
            return None
        logs = np.log(sizes[codes[codes >= 0]])
        if logs.std() < CLEAR * np.median(np.abs(np.log(row_sizes[codes >= 0]) - logs)):
            return None
        spreads = np.array([_spread(column[rows]) for rows in members if len(rows) >= LEAST_ROWS])
        varies = spreads > 0
        before, after = np.log(spreads[varies]), np.log(spreads[varies] / sizes[judged][varies])
        if varies.sum() < 2 or np.ptp(before) < np.log(LEAST_RATIO) or after.std() > before.std() / 2:
            return None
        return cls(name, tuple(levels), sizes / np.average(sizes, weights=list(map(len, members))))

    @property
    def ratio(self) -> float:
        return float(self.sizes.max() / self.sizes.min())

    def factors(self, inputs: Inputs) -> Array:
        """(n,) the size of each row's site."""
        return self.sizes_of(np.asarray(inputs.columns[self.by]))

    def sizes_of(self, labels: Array) -> Array:
        positions = pd.Index(self.levels).get_indexer(
            pd.Index(labels if labels.dtype == object else as_categories(labels))
        )
        return np.append(self.sizes, 1.0)[positions]


def input_scales(inputs: Inputs) -> dict[str, SiteScale]:
    """The scale of each input curve that has one, such as the sites' own earlier responses."""
    curves = {name: column for name, column in inputs.columns.items() if isinstance(column, FunctionalData)}
    return {name: scale for name, column in curves.items() if (scale := SiteScale.find(column, inputs))}


def site_factors(scale: SiteScale | None, inputs: Inputs) -> Array:
    return np.ones(len(inputs)) if scale is None else scale.factors(inputs)


def divided(column: Any, factors: Array) -> Any:
    """Curves or surfaces, each row over its factor."""
    if isinstance(column, Curves) and column.irregular:
        return column.with_values(column.points.values / factors[column.points.rows])
    return column.with_table((column.values.T / factors.astype(column.dtype)).T)


def _row_sizes(values: Array) -> Array:
    """The mean absolute reading of each row; zero if it has none."""
    return np.nansum(np.abs(values), axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)


def _spread(column: Column) -> float:
    """The size of a typical row's distance from the median row."""
    values = Readings.of(column).values
    return float(np.median(_row_sizes(values - pd.DataFrame(values).median().to_numpy())))
