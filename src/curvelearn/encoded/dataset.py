"""Checked and encoded training data, as every model receives it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, listing, warn
from curvelearn.data.inputs import Functions, Inputs, check_paired
from curvelearn.data.rows import row_blocks, thinned
from curvelearn.encoded.bounds import response_bounds
from curvelearn.encoded.features import Features, InputEncoder
from curvelearn.encoded.response import ResponseCode
from curvelearn.encoded.splits import Fold, group_codes, hold_out, make_folds
from curvelearn.functional.fpca import principal_components
from curvelearn.preprocessing.repeats import MAX_NEAR_ROWS, find_repeats, projected
from curvelearn.preprocessing.screening import RESPONSE, Screening
from curvelearn.preprocessing.site_scales import SiteScale, divided, input_scales

MIN_ROWS = 4
NAMED_GROUPS = "groups kept whole"


@dataclass(frozen=True, eq=False)
class Source:
    """What became of the rows that the user passed.

    inputs : all of them, with gaps in place of bad readings
    n_copies : rows that repeat another, which has taken their weight
    grouping : what the groups are, in words; empty if each row stands alone
    """

    inputs: Inputs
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
    source: Source

    @classmethod
    def build(
        cls,
        inputs: Inputs,
        y: Functions,
        groups: Any,
        sample_weight: Any,
        time_ordered: bool,
        seed: int,
        screens: bool = True,
        scales_sites: bool = False,
    ) -> Self:
        """Check, screen and encode the rows, and merge those that repeat others."""
        check_paired(inputs, y, "response")
        codes, weights = group_codes(groups, len(y)), as_weights(sample_weight, len(y))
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
            inputs, y = screening.without_found(inputs, y)
        if RESPONSE in screening.found:
            rows = _enough(rows[y.n_observed[rows] > 0], len(y))
        if np.ptp(codes[rows]) == 0:
            raise ValueError("All rows are in one group, so none can be held out. Give two or more groups, or none.")
        used, y = _taken(inputs, rows), _taken(y, rows)
        source = Source(
            inputs, screening, response_bounds("auto", y), NAMED_GROUPS * (len(np.unique(codes[rows])) < len(rows))
        )
        site_scale = SiteScale.find(y, used) if scales_sites else None
        if site_scale:
            y = divided(y, site_scale.factors(used))
        encoder = InputEncoder.fit(used, time_ordered, input_scales(used) if scales_sites else {})
        response = ResponseCode.fit(y, site_scale)
        encoded = encoder.encode(used), *response.encode(y), weights[rows] / weights[rows].mean()
        data = cls(encoder, response, *encoded, codes[rows], rows, time_ordered, seed, source)
        return data._without_repeats()

    def _without_repeats(self) -> Self:
        """Copies averaged into their first row and, if there are no groups, each set of near-duplicates made one."""
        features, scalars = self.features, self.features.scalars
        if not self.time_ordered:  # a row that is entered twice may get a new running number
            scalars = np.delete(scalars, [self.encoder.blocks[name].start for name in self.encoder.growing], axis=1)
        tables = [scalars, *features.scores.values()]
        inputs = sum(projected(table, seed) for seed, table in enumerate(tables))
        keys = [*thinned(scalars, MAX_NEAR_ROWS).T, *(scores[:MAX_NEAR_ROWS, :1].round(6) for scores in tables[1:])]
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
        levels = self.values[:, columns] + (self.response.fpca.mean[columns] / self.response.fpca.spread).astype(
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

    def site_factors(self, rows: Array) -> Array:
        """(rows, 1) what the decoded response is multiplied by."""
        return self.encoder.site_factors(self.response.site_scale, self.features[rows])

    def rmse(self, predicted: Array, rows: Array) -> float:
        """The weighted root mean squared error of standardised predictions, in the response's units."""
        errors = self.response.fpca.spread * self.site_factors(rows) * (predicted - self.values[rows])
        return float(np.sqrt(np.average(errors**2, weights=self.cell_weights[rows])))

    def squared_error(self, predicted: Array, rows: Array | slice = slice(None)) -> float:
        """The weighted mean squared error of standardised predictions for `rows`, over the observed points."""
        weights = self.cell_weights[rows]
        return float((weights * (predicted - self.values[rows]) ** 2).sum() / weights.sum())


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
