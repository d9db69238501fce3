"""What missing inputs add to the uncertainty of a prediction: how it moves as training rows' values stand in."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import row_blocks
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.observations import spanned
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, Features, InputEncoder
from curvelearn.preprocessing.splitters import Split

DONORS = 32
TRAINING_DONORS = 6  # enough there, as the errors of many rows are pooled
LATEST = 10  # one row in this many
LONG_GAP = 0.1  # of the domain; shorter gaps are filled well enough


@dataclass(frozen=True, eq=False)
class Donors:
    """The encoded inputs of a few training rows, adjusted so that numbers and curves have the variance of them all."""

    curves: dict[str, Array]
    scalars: Array

    @classmethod
    def of(cls, data: Dataset, count: int = DONORS) -> Self:
        rng, curves, scalars = data.rng(8), {}, np.zeros((count, data.features.scalars.shape[1]))

        def representatives(keys: Array) -> Array:
            """Evenly spaced quantiles of `keys`, in an order of their own, so that inputs vary independently."""
            return rng.permutation(np.argsort(keys)[((np.arange(count) + 0.5) * len(keys) / count).astype(int)])

        def drift(squares: Array) -> float:
            """How many times further from the mean the latest rows lie, as the next ones will."""
            return max(1.0, np.sqrt(squares[-max(3, len(data) // LATEST) :].mean())) if data.time_ordered else 1.0

        for name, values in data.features.curves.items():
            chosen = values[representatives(data.features.scores[name][:, :1].sum(axis=1))].astype(float)
            size = np.sqrt((chosen**2).mean(axis=0) @ data.encoder.functions[name].support.weights)
            curves[name] = chosen / (size or 1.0) * drift(np.square(data.features.scores[name]).sum(axis=1))
        for name, block in data.encoder.blocks.items():
            values = data.features.scalars[:, block]
            if isinstance(data.encoder.encoders[name], CategoryEncoder):
                scalars[:, block] = values[representatives(values @ np.arange(1, values.shape[1] + 1))]
            else:
                known = values[values[:, 1] < 0] if values.shape[1] > 1 else values
                scalars[:, block] = known[representatives(known[:, 0])] if len(known) else 0
                scalars[:, block.start] /= np.sqrt(np.mean(scalars[:, block.start] ** 2)) or 1.0
                scalars[:, block.start] *= drift(values[:, 0] ** 2)
        return cls(curves, scalars)

    def __len__(self) -> int:
        return len(self.scalars)


@dataclass(frozen=True, eq=False)
class Imputations:
    """Predictions for the `rows` that lack an input, with each donor's value standing in.

    features : of those rows
    gaps : for each input that some of them lack, (rows,) or (rows, m) where it is missing
    """

    encoder: InputEncoder
    donors: Donors
    predict: Callable[[Features], Array]
    rows: Array
    features: Features
    gaps: dict[str, Array]

    @classmethod
    def of(
        cls,
        encoder: InputEncoder,
        donors: Donors,
        predict: Callable[[Features], Array],
        inputs: Inputs,
        features: Features,
    ) -> Self | None:
        """None if no row lacks an input."""
        gaps = {}
        for name, column in inputs.columns.items():
            column_encoder = encoder.encoders[name]
            if isinstance(column_encoder, FPCA) and isinstance(column, FunctionalData):
                gaps[name] = _long_gaps(column, column_encoder, name in encoder.lengths)
            else:  # a category that training saw missing has a level for that
                gaps[name] = pd.isna(np.asarray(column)) & (None not in getattr(column_encoder, "levels", ()))
        gaps = {name: missing for name, missing in gaps.items() if missing.any()}
        if not gaps:
            return None
        rows = np.flatnonzero(
            np.any([missing.reshape(len(inputs), -1).any(axis=1) for missing in gaps.values()], axis=0)
        )
        return cls(encoder, donors, predict, rows, features[rows], {name: gaps[name][rows] for name in gaps})

    def shifts(self) -> Iterator[tuple[Array, Array]]:
        """For a block of `rows` at a time: those rows, and how each donor moves their predictions (donors, rows, m)."""
        count, width = len(self.donors), sum(part.shape[1] for part in self.features.curves.values())
        for block in row_blocks(len(self.rows), count * max(width, 512)):
            own = np.arange(block.start, block.stop)
            copies, donor_of = self.features[np.tile(own, count)], np.arange(count).repeat(len(own))
            for name, missing in self.gaps.items():
                self._donate(name, copies, donor_of, missing[np.tile(own, count)])
            yield self.rows[own], self.predict(copies).reshape(count, len(own), -1) - self.predict(self.features[own])

    def _donate(self, name: str, copies: Features, donor_of: Array, missing: Array) -> None:
        if name in self.encoder.blocks:
            block = self.encoder.blocks[name]
            copies.scalars[missing, block] = self.donors.scalars[donor_of[missing], block]
            return
        # A gap is already filled by its expectation. The donor adds the error of filling the same gap in its curve.
        fpca, rows = self.encoder.functions[name], np.flatnonzero(missing.any(axis=1))
        whole = fpca.mean + fpca.std * self.donors.curves[name][donor_of[rows]]
        filled = fpca.complete(fpca.support.wrap(np.where(missing[rows], np.nan, whole)))
        errors = (whole - filled) / fpca.std
        copies.curves[name][rows] += errors
        copies.scores[name][rows] += errors @ (fpca.components * fpca.support.weights).T

    def add_variances(self, variances: Array) -> None:
        """Add each row's mean squared shift to (n, m) `variances`."""
        for rows, shifts in self.shifts():
            variances[rows] += np.mean(shifts**2, axis=0)


def missing_variances(data: Dataset, splits: list[Split], predictors: Sequence[Callable[[Features], Array]]) -> Array:
    """(tested rows, m) the variance that missing inputs add to each fold's predictions."""
    donors, parts = Donors.of(data, TRAINING_DONORS), []
    for predict, (_, test) in zip(predictors, splits, strict=True):
        parts.append(np.zeros((len(test), data.values.shape[1])))
        inputs = data.source.inputs[data.rows[test]]
        if imputations := Imputations.of(data.encoder, donors, predict, inputs, data.features[test]):
            imputations.add_variances(parts[-1])
    return np.concatenate(parts)


def _long_gaps(column: FunctionalData, fpca: FPCA, may_be_short: bool) -> Array:
    """(n, m) the gaps on the working grid, of the rows that lack much of it. Sparse curves have none unless empty."""
    support = fpca.support
    if fpca.sparse or (support.is_surface and column.shape[1:] != support.shape):
        return np.broadcast_to((column.n_observed == 0)[:, None], (len(column), support.size))
    if isinstance(column, Curves) and (column.irregular or not support.axis.holds(column.grid)):
        gaps, points = np.ones((len(column), support.size), bool), column.points
        gaps[points.rows, support.axis.nearest(points.times)] = False
    else:
        gaps = np.isnan(column.values).reshape(len(column), support.size)
    if may_be_short:  # nothing is missing before such a curve starts, or after it ends
        gaps &= spanned(~gaps) | gaps.all(axis=1, keepdims=True)
    # Between two readings a point is nearly known.
    wide = gaps[:, 1:-1] & (gaps[:, :-2] | gaps[:, 2:])
    return gaps & ((wide.sum(axis=1) >= LONG_GAP * support.size) | gaps.all(axis=1))[:, None]
