"""Checked and encoded training data, as every model receives it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, listing, warn
from curvelearn.data.inputs import Functions, Inputs, check_paired
from curvelearn.encoded.features import Features, InputEncoder
from curvelearn.encoded.response import ResponseCode
from curvelearn.encoded.splits import Fold, group_codes, hold_out, make_folds
from curvelearn.functional.fpca import principal_components

MIN_ROWS = 4


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows. Every row has a positive weight and at least one observed point.

    values : (n, m) standardised response on `response.support`, zero where it was not observed
    counts : (n, m) observations behind each value, so zero in a gap; None if they are all one
    weights : (n,) sample weights with mean one
    groups : (n,) group numbers, in order of first appearance
    rows : (n,) the position of each row in what the user passed
    """

    encoder: InputEncoder
    response: ResponseCode
    features: Features
    values: Array
    counts: Array | None
    weights: Array
    groups: Array
    rows: Array
    time_ordered: bool
    seed: int

    @classmethod
    def build(
        cls, inputs: Inputs, y: Functions, groups: Any, sample_weight: Any, time_ordered: bool, seed: int
    ) -> Self:
        check_paired(inputs, y, "response")
        codes, weights = group_codes(groups, len(y)), as_weights(sample_weight, len(y))
        observed = y.n_observed > 0
        rows = np.flatnonzero(observed & (weights > 0))
        if len(rows) < MIN_ROWS:
            raise ValueError(
                f"Fitting needs at least {MIN_ROWS} curves with an observed response and a positive weight, "
                f"but the data have {len(rows)} (n_samples={len(y)})."
            )
        if not observed.all():
            warn(
                f"The response has no observed value for {listing(y.labels[~observed])}, so nothing is "
                "learnt from those rows. They can still be predicted."
            )
        if len(rows) < len(y):
            inputs, y, codes, weights = inputs[rows], y[rows], codes[rows], weights[rows]
        if np.ptp(codes) == 0:
            raise ValueError("All rows are in one group, so none can be held out. Give two or more groups, or none.")
        encoder, response = InputEncoder.fit(inputs), ResponseCode.fit(y)
        values, counts = response.encode(y)
        features = encoder.encode(inputs)
        return cls(
            encoder, response, features, values, counts, weights / weights.mean(), codes, rows, time_ordered, seed
        )

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Self:
        """Some rows, with the same encoders."""
        return replace(
            self,
            features=self.features[rows],
            values=self.values[rows],
            counts=None if self.counts is None else self.counts[rows],
            weights=self.weights[rows] / self.weights[rows].mean(),
            groups=self.groups[rows],
            rows=self.rows[rows],
        )

    @property
    def has_surfaces(self) -> bool:
        return any(fpca.support.is_surface for fpca in (self.response.fpca, *self.encoder.functions.values()))

    @property
    def has_groups(self) -> bool:
        return len(np.unique(self.groups)) < len(self)

    @property
    def is_exchangeable(self) -> bool:
        """Whether any rows can stand for any others."""
        return not (self.time_ordered or self.has_groups)

    @cached_property
    def cell_weights(self) -> Array:
        """(n, m) sample weight times count. For a complete response it is a view that takes no memory."""
        if self.counts is None:
            return np.broadcast_to(self.weights[:, None], self.values.shape)
        return self.weights[:, None] * self.counts

    @cached_property
    def filled(self) -> Array:
        """`values` with each gap set to its expectation given the rest of the curve, for models with no mask."""
        if self.counts is None:
            return self.values
        fpca = self.response.fpca
        gappy = fpca.support.wrap(np.where(self.counts > 0, self.response.decode(self.values), np.nan))
        return self.response.standardise(fpca.complete(gappy))

    def response_components(self, most: int) -> tuple[Array, Array, Array]:
        """The mean (m,), leading components (k, m) and scores (n, k) of `filled`, with every point counting alike."""
        mean = np.average(self.filled, axis=0, weights=self.weights)
        centred = self.filled - mean
        components = principal_components(centred, np.ones(len(mean)), len(self), most)[1]
        return mean, components, centred @ components.T

    def rng(self, purpose: int = 0) -> np.random.Generator:
        """A fresh generator, the same each time for one `purpose`."""
        return np.random.default_rng([self.seed, purpose])

    def folds(self, count: int = 5) -> list[Fold]:
        """The same folds for every model that is given this data."""
        return make_folds(self.groups, count, self.time_ordered, self.rng(1))

    def hold_out(self, share: float) -> Fold:
        return hold_out(self.groups, share, self.time_ordered, self.rng(2))

    def squared_error(self, predicted: Array, rows: Array | slice = slice(None)) -> float:
        """The weighted mean squared error of standardised predictions for `rows`, over the observed points."""
        weights = self.cell_weights[rows]
        return float((weights * (predicted - self.values[rows]) ** 2).sum() / weights.sum())


def as_weights(sample_weight: Any, n_rows: int) -> Array:
    """One weight for each row."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_numbers(sample_weight, "sample_weight").astype(float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one number for each of the {n_rows} rows; its shape is {weights.shape}."
        )
    if not (weights >= 0).all() or not weights.any():
        raise ValueError("sample_weight must hold numbers of zero or more, with none missing and not all zero.")
    return weights
