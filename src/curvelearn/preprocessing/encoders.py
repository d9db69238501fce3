"""Inputs as standardised arrays with no gaps, which is all that a model's numerics see."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_numbers, listing, warn
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, Inputs, as_categories, as_inputs
from curvelearn.data.rows import tabulated
from curvelearn.data.surfaces import Surfaces
from curvelearn.data.types import InputsLike
from curvelearn.functional.fpca import FPCA
from curvelearn.preprocessing.growth import only_grows
from curvelearn.preprocessing.lengths import length_name, with_lengths
from curvelearn.preprocessing.site_scales import SiteScale, divided

MAX_LEVELS = 1_000
TRUTH_VALUES = {"False": "0", "True": "1"}  # a column of flags turns into numbers easily, and back


@dataclass(frozen=True)
class Features:
    """Encoded inputs, one row for each case.

    curves : name -> (n, m); (x(t) - mean(t)) / std on the input's working grid, flat for surfaces
    scores : name -> (n, r); the principal component scores of those, with variances that sum to one
    scalars : (n, p); standardised numbers and centred indicators, laid out by `InputEncoder.blocks`
    """

    curves: dict[str, Array]
    scores: dict[str, Array]
    scalars: Array

    def __len__(self) -> int:
        return len(self.scalars)

    def __getitem__(self, rows: Array | slice) -> "Features":
        curves, scores = ({name: part[rows] for name, part in parts.items()} for parts in (self.curves, self.scores))
        return Features(curves, scores, self.scalars[rows])

    def table(self, scores_per_curve: int | None = None, dtype: type = float) -> Array:
        """The leading scores and the scalars side by side, and a column of zeros so that it is never empty."""
        scores = [part[:, :scores_per_curve] for part in self.scores.values()]
        return np.concatenate([*scores, self.scalars, np.zeros((len(self), 1))], axis=1, dtype=dtype)

    def checksums(self) -> Array:
        """(n,) a number that changes with any of a row's inputs."""
        table = self.table()
        return table @ np.cos(np.arange(table.shape[1]))


@dataclass(frozen=True)
class NumberEncoder:
    """A standardised number. A missing one takes the mean, with an indicator if training had any."""

    mean: float
    std: float  # 0 for a constant, which is encoded as zero
    missing_share: float

    @classmethod
    def fit(cls, column: Array) -> Self:
        known = column[~np.isnan(column)]
        if not len(known):
            return cls(0.0, 0.0, 0.0)
        varies = np.ptp(known) > 1e-13 * np.abs(known).max()
        return cls(float(known.mean()), float(known.std()) if varies else 0.0, 1 - len(known) / len(column))

    @property
    def width(self) -> int:
        return 2 if self.missing_share else 1

    def encode(self, column: Array, name: str) -> Array:
        if column.dtype == object:
            column = as_numbers([TRUTH_VALUES.get(label, label) for label in column], f"Input {name!r}")
        missing = np.isnan(column)
        standard = np.where(missing, 0.0, (column - self.mean) / (self.std or np.inf))
        return np.stack([standard, missing - self.missing_share], axis=1)[:, : self.width]

    def decode(self, encoded: Array) -> Array:
        return np.where((encoded[:, 1:] > 0).any(axis=1), np.nan, self.mean + self.std * encoded[:, 0])


@dataclass(frozen=True)
class CategoryEncoder:
    """Centred indicators; two levels share one. A level that training lacked is the average of them all."""

    levels: tuple[str | None, ...]  # None is the level of missing values
    shares: tuple[float, ...]

    @classmethod
    def fit(cls, column: Array, name: str) -> Self:
        codes, labels = pd.factorize(column, sort=True)
        if len(labels) == len(column) >= 20:
            warn(f"Input {name!r} differs in every row, like an id, so it is not used.")
            return cls((), ())
        if len(labels) > MAX_LEVELS:
            raise ValueError(
                f"Input {name!r} has {len(labels):,} categories, and the limit is {MAX_LEVELS:,}. Merge the "
                "rare ones; or, if it names subjects, pass it as groups instead."
            )
        if (alike := pd.Index(labels).str.casefold().duplicated(keep=False)).any():
            warn(
                f"Input {name!r} has {listing(labels[alike])}, which differ only in case, and are taken as different "
                "categories. If they are one, spell them alike."
            )
        counts = np.bincount(codes % (len(labels) + 1), minlength=len(labels) + 1)
        levels = [level for level, count in zip([*labels, None], counts, strict=True) if count]
        return cls(tuple(levels), tuple((counts[counts > 0] / len(column)).tolist()))

    @property
    def width(self) -> int:
        return 1 if len(self.levels) <= 2 else len(self.levels)

    def positions(self, column: Array) -> Array:
        """The position of each value among the levels, or -1."""
        lookup = {level: position for position, level in enumerate(self.levels)}
        for word, digit in TRUTH_VALUES.items():
            either = lookup.get(word, lookup.get(digit, -1))
            lookup = {word: either, digit: either} | lookup
        labels = column if column.dtype == object else as_categories(column)
        return np.array([lookup.get(label, -1) for label in labels], dtype=int)

    def encode(self, column: Array, name: str) -> Array:
        if not self.levels:
            return np.zeros((len(column), 1))
        positions = self.positions(column)
        if (unseen := (positions < 0) & pd.notna(column)).any():
            warn(
                f"Input {name!r} has {listing(pd.unique(column[unseen]))}, which training did not have. "
                f"Such rows are predicted as an average over {listing(self.levels)}."
            )
        indicators = (positions[:, None] == np.arange(len(self.levels))) - np.array(self.shares)
        return (indicators * (positions >= 0)[:, None])[:, -self.width :]

    def decode(self, encoded: Array) -> Array:
        """Each row's level; None if it is the average of them all."""
        if len(self.levels) <= 1:
            return np.full(len(encoded), self.levels[0] if self.levels else None, object)
        positions = np.hstack([-encoded, encoded])[:, -len(self.levels) :].argmax(axis=1)
        return np.where(encoded.any(axis=1), np.array(self.levels, object)[positions], np.array(None))


@dataclass(frozen=True, eq=False)
class InputEncoder:
    """What was learnt of each input column, in the order in which they were given.

    growing : the numbers that only grow
    site_scales : for each curve that is divided by the size of its site before it is encoded, those sizes
    lengths : the curves whose length is one more input
    """

    encoders: dict[str, FPCA | NumberEncoder | CategoryEncoder]
    named: bool
    growing: tuple[str, ...] = ()
    site_scales: dict[str, SiteScale] = field(default_factory=dict)
    lengths: tuple[str, ...] = ()

    @classmethod
    def fit(cls, inputs: Inputs, time_ordered: bool, site_scales: dict[str, SiteScale]) -> Self:
        columns = _at_common_scale(inputs, site_scales)
        encoders = {name: _fit_encoder(name, column) for name, column in columns.items()}
        growing = tuple(name for name, column in columns.items() if only_grows(column, time_ordered))
        return cls(encoders, inputs.named, growing, site_scales)

    def refitted(self, inputs: Inputs, site_scales: dict[str, SiteScale]) -> Self:
        """The encoder of some of the rows, on the same grids. An input that they all lack stays as it is."""
        encoders = dict(self.encoders)
        for name, column in _at_common_scale(inputs, site_scales).items():
            if name not in self.functions:
                encoders[name] = _fit_encoder(name, column)
            elif column.n_observed.any():
                encoders[name] = FPCA.fit(column, name, self.functions[name].support)
        return replace(self, encoders=encoders, site_scales=site_scales)

    @cached_property
    def passed(self) -> dict[str, FPCA | NumberEncoder | CategoryEncoder]:
        """The inputs that the user passes: all but the lengths."""
        derived = set(map(length_name, self.lengths))
        return {name: encoder for name, encoder in self.encoders.items() if name not in derived}

    @property
    def growing_columns(self) -> Array:
        """The columns of `Features.scalars` that hold the numbers that only grow."""
        return np.array([self.blocks[name].start for name in self.growing], int)

    @cached_property
    def functions(self) -> dict[str, FPCA]:
        """The inputs that are curves or surfaces."""
        return {name: encoder for name, encoder in self.encoders.items() if isinstance(encoder, FPCA)}

    @cached_property
    def scalars(self) -> dict[str, NumberEncoder | CategoryEncoder]:
        """The inputs that are numbers or categories."""
        return {name: encoder for name, encoder in self.encoders.items() if not isinstance(encoder, FPCA)}

    @cached_property
    def blocks(self) -> dict[str, slice]:
        """The columns of `Features.scalars` that each number or category takes; a number comes first."""
        ends = np.cumsum([encoder.width for encoder in self.scalars.values()], dtype=int).tolist()
        return {
            name: slice(end - encoder.width, end)
            for (name, encoder), end in zip(self.scalars.items(), ends, strict=True)
        }

    def match(self, X: InputsLike, owner: str = "the model") -> Inputs:
        """New inputs under the training names: matched by name if both have names, otherwise by position."""
        categorical = [name for name, encoder in self.scalars.items() if isinstance(encoder, CategoryEncoder)]
        inputs = as_inputs(X, self.passed if self.named else None, categorical)
        columns = inputs.columns
        wanted = self.encoders if columns.keys() >= self.encoders.keys() else self.passed  # matched before, or not
        if columns.keys() >= wanted.keys() and (inputs.named or len(columns) == len(wanted)):
            columns = {name: columns[name] for name in wanted}
        elif inputs.named and self.named:
            raise ValueError(
                f"X lacks the input {listing(name for name in wanted if name not in columns)}. "
                f"The model was fitted on {listing(wanted, 20)}, and X has {listing(columns, 20)}."
            )
        elif len(columns) != len(wanted):
            raise ValueError(
                f"X has {len(columns)} features, but {owner} is expecting {len(wanted)} features as input: "
                f"{listing(wanted, 20)}. If the columns are the points of one curve, wrap them in Curves."
            )
        matched = dict(zip(wanted, columns.values(), strict=True))
        for name, column in matched.items():
            encoder = wanted[name]
            expected = (Surfaces if encoder.support.is_surface else Curves) if isinstance(encoder, FPCA) else np.ndarray
            if not isinstance(column, expected):
                kind = "numbers or categories" if expected is np.ndarray else expected.__name__
                raise ValueError(f"Input {name!r} was {kind} when the model was fitted. Pass {kind} again.")
        return with_lengths(Inputs(matched, inputs.ids), self.lengths)

    def encode(self, inputs: Inputs) -> Features:
        columns = _at_common_scale(with_lengths(inputs, self.lengths), self.site_scales)
        curves, scores = {}, {}
        for name, fpca in self.functions.items():
            curves[name] = _standardised(columns[name], fpca, name)
            scores[name] = curves[name] @ (fpca.components * fpca.support.weights).T.astype(curves[name].dtype)
        scalars = [encoder.encode(columns[name], name) for name, encoder in self.scalars.items()]
        return Features(curves, scores, np.hstack([np.empty((len(inputs), 0)), *scalars]))

    def decode(self, features: Features) -> Inputs:
        """The inputs that `encode` turns into these features, with their gaps filled."""
        columns: dict[str, Any] = {
            name: encoder.decode(features.scalars[:, self.blocks[name]]) for name, encoder in self.scalars.items()
        }
        for name, fpca in self.functions.items():
            factors = self.site_factors(self.site_scales.get(name), features)
            columns[name] = fpca.support.wrap(factors * (fpca.mean + fpca.std * features.curves[name]))
        return Inputs(columns)

    def site_factors(self, scale: SiteScale | None, features: Features) -> Array:
        """(n, 1) the size of each row's site, read from its encoded category so that altered rows have theirs too."""
        if scale is None:
            return np.ones((len(features), 1))
        return scale.sizes_of(self.scalars[scale.by].decode(features.scalars[:, self.blocks[scale.by]]))[:, None]


def _at_common_scale(inputs: Inputs, site_scales: dict[str, SiteScale]) -> dict[str, Any]:
    scaled = {name: divided(inputs.columns[name], scale.factors(inputs)) for name, scale in site_scales.items()}
    return inputs.columns | scaled


def _standardised(sample: Curves | Surfaces, fpca: FPCA, name: str) -> Array:
    def block(rows: slice) -> Array:
        part = sample if rows.stop - rows.start == len(sample) else sample[rows]
        return (fpca.complete(part, f"Input {name!r}") - fpca.mean) / fpca.std

    return tabulated(block, len(sample), fpca.support.size)


def _fit_encoder(name: str, column: Column) -> FPCA | NumberEncoder | CategoryEncoder:
    if isinstance(column, Curves | Surfaces):
        return FPCA.fit(column, name)
    return CategoryEncoder.fit(column, name) if column.dtype == object else NumberEncoder.fit(column)
