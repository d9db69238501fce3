"""Checked and encoded training data, as every model receives it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, listing, warn
from curvelearn.data.inputs import FunctionalData, Inputs, check_paired
from curvelearn.data.notices import holding_warnings
from curvelearn.data.rows import row_blocks, subsample
from curvelearn.data.types import ColumnLike
from curvelearn.functional.families import Rates
from curvelearn.functional.fpca import principal_components
from curvelearn.preprocessing.encoders import Features, InputEncoder
from curvelearn.preprocessing.lengths import of_different_lengths, with_lengths
from curvelearn.preprocessing.outliers.screening import RESPONSE, Screening
from curvelearn.preprocessing.repeats import MAX_NEAR_ROWS, find_repeats, projected
from curvelearn.preprocessing.response import ResponseEncoder, response_bounds
from curvelearn.preprocessing.site_scales import input_scales
from curvelearn.preprocessing.splitters import GroupFolds, GroupLabels, GroupsLike, PassedGroups, Split

MIN_ROWS = 4
CONSTANT_ROWS = 10  # that must agree at a point, for the response to be taken as constant there
NAMED_GROUPS = "groups kept whole"


@dataclass(frozen=True, eq=False)
class Source:
    """What became of the rows that the user passed.

    inputs, response, groups : of all of them, with gaps in place of bad readings
    scales_sites : sites of different size are each to have their own scale
    n_copies : rows that repeat another, which has taken their weight
    grouping : what the groups are, in words; empty if each row stands alone
    """

    inputs: Inputs
    response: FunctionalData
    groups: PassedGroups
    scales_sites: bool
    screening: Screening
    bounds: tuple[float, float]
    grouping: str
    n_copies: int = 0


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows. Every row has a positive weight and at least one observed point.

    values : (n, m) standardised response on `response.support`, zero where it was not observed
    counts : (n, m) observations behind each value, so zero in a gap; None if they are all one
    weights : (n,) sample weights with mean one
    groups : (n,) group numbers, in order of first appearance
    rows : (n,) the position of each row in what the user passed
    source : how the rows were made from what the user passed
    rates : the response itself, if `response` and `values` are on the link scale of a family
    """

    encoder: InputEncoder
    response: ResponseEncoder
    features: Features
    values: Array
    counts: Array | None
    weights: Array
    groups: Array
    rows: Array
    time_ordered: bool
    seed: int
    source: Source
    rates: Rates | None = None

    @classmethod
    def build(
        cls,
        inputs: Inputs,
        y: FunctionalData,
        groups: GroupsLike | None,
        sample_weight: ColumnLike | None,
        time_ordered: bool,
        seed: int,
        screens: bool = True,
        scales_sites: bool = False,
        unscreened: tuple[str | None, ...] = (),
    ) -> Self:
        """Check, screen and encode the rows, and merge those that repeat others."""
        check_paired(inputs, y, "response")
        inputs = with_lengths(inputs, lengths := of_different_lengths(inputs))
        passed, weights = PassedGroups.of(groups, len(y)), as_weights(sample_weight, len(y))
        codes = passed.codes
        observed = y.n_observed > 0
        rows = _enough(np.flatnonzero(observed & (weights > 0)), len(y))
        if not observed.all():
            warn(
                f"The response has no observed value for {listing(y.labels[~observed])}, so nothing is "
                "learnt from those rows. They can still be predicted."
            )
        screening = Screening()
        if screens:
            labels = y.labels if y.ids is not None or inputs.ids is None else inputs.ids
            screening = Screening.fit(_taken(inputs, rows), _taken(y, rows), rows, labels[rows], time_ordered)
            screening = screening.sparing(unscreened)
            inputs, y = screening.without_found(inputs, y)
        if RESPONSE in screening.found:
            rows = _enough(rows[y.n_observed[rows] > 0], len(y))
        if np.ptp(codes[rows]) == 0:
            raise ValueError("All rows are in one group, so none can be held out. Give two or more groups, or none.")
        used, used_y = _taken(inputs, rows), _taken(y, rows)
        grouping = NAMED_GROUPS * (len(np.unique(codes[rows])) < len(rows))
        source = Source(inputs, y, passed, scales_sites, screening, response_bounds("auto", used_y), grouping)
        encoder = InputEncoder.fit(used, time_ordered, input_scales(used) if scales_sites else {})
        encoder = replace(encoder, lengths=lengths)
        response = ResponseEncoder.fit(used_y, used, scales_sites)
        encoded = encoder.encode(used), *response.encode(used_y, used), weights[rows] / weights[rows].mean()
        data = cls(encoder, response, *encoded, codes[rows], rows, time_ordered, seed, source)
        return data._without_repeats()

    def encoded_afresh(self, rows: Array, train: Array) -> Self:
        """Some rows, under encoders that are fitted only to those at the positions `train` among them."""
        source, trained = self.source, self.rows[rows[train]]
        inputs = source.inputs[trained]
        with holding_warnings():  # the first encoders gave them
            encoder = self.encoder.refitted(inputs, input_scales(inputs) if source.scales_sites else {})
        response = ResponseEncoder.fit(source.response[trained], inputs, source.scales_sites, self.response.support)
        return replace(self, encoder=encoder, response=response).encoding_of(self, rows)

    def encoding_of(self, other: Self, rows: Array) -> Self:
        """Some rows of other data from the same source, under the encoders of these."""
        inputs, y = self.source.inputs[other.rows[rows]], self.source.response[other.rows[rows]]
        with holding_warnings():  # of categories that only the other rows have
            encoded = self.encoder.encode(inputs), *self.response.encode(y, inputs)
        by_row = other.weights[rows] / other.weights[rows].mean(), other.groups[rows], other.rows[rows]
        return type(self)(self.encoder, self.response, *encoded, *by_row, self.time_ordered, self.seed, self.source)

    def _without_repeats(self) -> Self:
        """Copies averaged into their first row and, if there are no groups, each set of near-duplicates made one."""
        features, scalars = self.features, self.features.scalars
        if not self.time_ordered:  # a row that is entered twice may get a new running number
            scalars = np.delete(scalars, self.encoder.growing_columns, axis=1)
        tables = [scalars, *features.scores.values()]
        inputs = sum(projected(table, seed) for seed, table in enumerate(tables))
        keys = [*subsample(scalars, MAX_NEAR_ROWS).T, *(scores[:MAX_NEAR_ROWS, :1].round(6) for scores in tables[1:])]
        distinct = max((len(np.unique(key)) for key in keys), default=0)
        responses, links = projected(self.values, len(tables)), not (self.time_ordered or self.source.grouping)
        repeats = find_repeats(np.asarray(inputs), responses, self.groups, self._informative(), distinct, links)
        firsts = np.flatnonzero(repeats.originals == np.arange(len(self)))
        merged = replace(self, source=replace(self.source, n_copies=len(self) - len(firsts)))
        if (repeats.twins != repeats.originals).any():
            source = replace(merged.source, grouping="near-duplicate rows kept together")
            merged = replace(merged, groups=repeats.twins, source=source)
        if len(firsts) == len(self):
            return merged
        if not np.ptp(merged.groups[firsts]):
            return self
        merged = replace(merged, weights=np.bincount(repeats.originals, self.weights, len(self)))[firsts]
        rows = np.flatnonzero(np.bincount(repeats.originals)[repeats.originals] > 1)
        sets, weights = np.searchsorted(firsts, repeats.originals[rows]), pd.DataFrame(self.cell_weights[rows])
        means = ((weights * self.values[rows]).groupby(sets).sum() / weights.groupby(sets).sum()).fillna(0)
        merged.values[means.index] = means * (merged.cell_weights[means.index] > 0)
        return merged

    def _informative(self) -> Array:
        """Whether each curve takes several values, so that no other equals it by chance."""
        columns = np.unique(np.linspace(0, self.values.shape[1] - 1, 16).astype(int))
        levels = self.values[:, columns] + (self.response.fpca.mean[columns] / self.response.fpca.std).astype(
            self.values.dtype
        )
        steps = np.diff(np.sort(levels, axis=1), axis=1) > 1e-5
        return steps.sum(axis=1) >= min(3, len(columns) - 1)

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
            rates=self.rates and self.rates.take(rows),
        )

    @property
    def has_surfaces(self) -> bool:
        return any(fpca.support.is_surface for fpca in (self.response.fpca, *self.encoder.functions.values()))

    @property
    def n_groups(self) -> int:
        return len(np.unique(self.groups))

    @property
    def has_groups(self) -> bool:
        return self.n_groups < len(self)

    @property
    def has_subjects(self) -> bool:
        """Whether the user named groups that new rows may belong to. In time order, a group ends before the next."""
        return self.source.grouping == NAMED_GROUPS and self.has_groups and not self.time_ordered

    def varies_within_groups(self, table: Array) -> Array:
        """For each column of an (n, k) table of standardised features, whether some group has two values of it."""
        _, firsts, groups = np.unique(self.groups, return_index=True, return_inverse=True)
        return np.abs(table - table[firsts][groups]).max(axis=0) > 1e-6

    @cached_property
    def labels(self) -> GroupLabels:
        """The groups that the user named."""
        passed = self.source.groups
        assert passed.columns is not None
        return GroupLabels.of(passed.columns, len(passed.codes)).take(self.rows)

    @property
    def is_exchangeable(self) -> bool:
        """Whether any rows can stand for any others."""
        return not (self.time_ordered or self.has_groups)

    @cached_property
    def cell_weights(self) -> Array:
        """(n, m) sample weight times count. For a complete response it is a view that takes no memory."""
        if self.counts is None:
            return np.broadcast_to(self.weights[:, None], self.values.shape)
        return self.weights[:, None].astype(self.values.dtype) * self.counts

    @cached_property
    def filled(self) -> Array:
        """`values` with each gap set to its expectation given the rest of the curve, for models with no mask."""
        if self.counts is None:
            return self.values
        fpca, filled = self.response.fpca, self.values.copy()
        gappy = np.arange(len(self)) if fpca.sparse else np.flatnonzero((self.counts == 0).any(axis=1))
        for rows in (gappy[block] for block in row_blocks(len(gappy), fpca.support.size)):
            observed = np.where(self.counts[rows] > 0, self.response.decode(self.values[rows]), np.nan)
            filled[rows] = self.response.standardise(fpca.complete(fpca.support.wrap(observed)))
        return filled

    @cached_property
    def varies(self) -> Array:
        """(m,) false where enough curves show that the response is constant."""
        counts = np.full(self.values.shape[1], len(self)) if self.counts is None else (self.counts > 0).sum(axis=0)
        largest = np.maximum(self.values.max(axis=0), -self.values.min(axis=0))
        return (largest > 1e-9) | (counts < min(len(self), CONSTANT_ROWS)) | self.response.fpca.sparse

    def response_components(self, most: int) -> tuple[Array, Array, Array]:
        """The mean (m,), leading components (k, m) and scores (n, k) of `filled`, with every point counting alike."""
        mean = np.average(self.filled, axis=0, weights=self.weights)
        centred = self.filled - mean
        components = principal_components(centred, np.ones(len(mean)), len(self), most)[1]
        return mean, components, centred @ components.T

    def rng(self, purpose: int = 0) -> np.random.Generator:
        """A fresh generator, the same each time for one `purpose`."""
        return np.random.default_rng([self.seed, purpose])

    def splits(self, count: int = 5, test_share: float | None = None) -> list[Split]:
        """The same splits for every model that is given this data: `count` folds, or one with a `test_share`."""
        splitter = GroupFolds(count, self.time_ordered, [self.seed, 2 if test_share else 1], test_share)
        return list(splitter.split(self.rows, groups=self.groups))

    def site_factors(self, rows: Array | slice = slice(None)) -> Array:
        """(rows, 1) what the decoded response is multiplied by."""
        return self.encoder.site_factors(self.response.site_scale, Features({}, {}, self.features.scalars[rows]))

    def squared_error(self, predicted: Array, rows: Array | slice = slice(None)) -> float:
        """The weighted mean squared error of standardised predictions for `rows`, over the observed points."""
        weights = self.cell_weights[rows]
        return float((weights * (predicted - self.values[rows]) ** 2).sum() / weights.sum())

    def loss(self, predicted: Array, rows: Array) -> float:
        """As `squared_error`; on the link scale, minus the family's log likelihood."""
        if self.rates is None:
            return self.squared_error(predicted, rows)
        return self.rates.take(rows).loss(self.response.decode(predicted))


def _enough(rows: Array, n_passed: int) -> Array:
    if len(rows) < MIN_ROWS:
        raise ValueError(
            f"Fitting needs at least {MIN_ROWS} curves with an observed response and a positive weight, "
            f"but the data have {len(rows)} (n_samples={n_passed})."
        )
    return rows


def _taken(whole: Any, rows: Array) -> Any:
    """Some rows, with no copy if they are all of them."""
    return whole if len(rows) == len(whole) else whole[rows]


def as_weights(sample_weight: ColumnLike | None, n_rows: int) -> Array:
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
