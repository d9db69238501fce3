"""From the name of an input to its test: the rows that a linear model keeps for that, and the result."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.grid import Grid
from curvelearn.models.penalised.bands import independent_parts
from curvelearn.models.penalised.coefficients import Between, LinearTerm, check_between, contrasts
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.regression import Regression
from curvelearn.models.penalised.sign_flips import Hypothesis, p_values, scores_of
from curvelearn.models.penalised.terms import ConcurrentTerm, InteractionTerm, ScalarTerm
from curvelearn.preprocessing.encoders import Features, InputEncoder
from curvelearn.preprocessing.response import ResponseEncoder

RESAMPLES = 2_048
MAX_PARTS = 128
# The share of an input curve's variance that its scores must hold, and their most: to allow for it, and to test it.
ALLOWED_FOR, TESTED = (0.999, 24), (0.99, 8)
ROWS_PER_SCORE = 5
POINTS_PER_WINDOW = 40  # sparse curves are tested in windows with about this many, or five for each column


class UntestableError(ValueError):
    """The data cannot tell an effect from the other inputs' or from the differences between subjects."""


@dataclass(frozen=True, eq=False)
class EffectTest:
    """The test of one effect along the curve.

    Attributes
    ----------
    p_value : float, for the hypothesis that there is no effect anywhere
    stretches : list of (start, end) times at which there is one. The chance that any is false is at most `alpha`.
        It can be empty despite a small p-value, if the effect is weak but wide. It is None for surfaces.
    p_values : Curves or Surfaces, the p-value at each point, adjusted for the family-wise error
    estimate : the unsmoothed effect at each point, on the link scale; None for the integral of a curve
    df : int, the number of coefficients that are tested at each point
    stratum : "within" if the effect is that within subjects, "between" if it is that between them, or else None
    """

    name: str
    p_value: float
    stretches: list[tuple[float, float]] | None
    p_values: FunctionalData
    estimate: FunctionalData | None
    df: int
    stratum: str | None
    alpha: float

    def __repr__(self) -> str:
        return f"EffectTest of {self.label}: p = {self.p_value:.3g}; stretches: {self.where}"

    @property
    def label(self) -> str:
        """The name, with the levels that the estimate compares if it is one curve."""
        is_one = self.estimate is not None and len(self.estimate) == 1
        effect = str(self.estimate.labels[0]) if self.estimate is not None and is_one else self.name
        return self.name if effect in (self.name, self.name.replace(":", " : ")) else f"{self.name} ({effect})"

    @property
    def shown_p_value(self) -> str:
        return "<0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}"

    @property
    def where(self) -> str:
        """The stretches in words."""
        if self.stretches is None:
            return f"{np.mean(self.p_values.values <= self.alpha):.0%} of the surface"
        words = (f"{start:.6g}" + f" to {end:.6g}" * (end > start) for start, end in self.stretches)
        return ", ".join(words) or "none"


def as_pair(name: object, inputs: Collection[str]) -> tuple[str, str]:
    """The two inputs of an interaction. Their own names may hold colons."""
    text = name if isinstance(name, str) else ""
    pairs = [(text[:at], text[at + 1 :]) for at, letter in enumerate(text) if letter == ":"]
    for first, second in pairs:
        if first in inputs and second in inputs and first != second:
            return first, second
    raise ValueError(
        f"An interaction is two inputs with a colon between them, not {name!r}. The inputs are {listing(inputs, 20)}."
    )


@dataclass(frozen=True, eq=False)
class TestedRows:
    """The working model of a fitted regression, in as few columns as a regression at each point can take.

    scalars, scores, concurrent : the encoded numbers and categories; by input, the curves' leading scores (n, k), and
        the values (n, m) of those that have a concurrent term
    values, weights, parts : as in `Hypothesis`
    groups, group_weights, ratio : as in `RandomIntercept`; the first two are None if the rows are independent
    windows : (m,) the window that each point is tested in, which is its own unless curves are sparse
    """

    scalars: Array
    scores: dict[str, Array]
    concurrent: dict[str, Array]
    values: Array
    weights: Array
    parts: Array
    groups: Array | None
    group_weights: Array | None
    ratio: float
    windows: Array

    @classmethod
    def of(cls, regression: Regression) -> Self:
        data, design = regression.data, regression.design
        features, parts = data.features, np.zeros(len(data), np.int16)
        for number, rows in enumerate(independent_parts(data, MAX_PARTS)):
            parts[rows] = number
        most = min(ALLOWED_FOR[1], max(1, len(data) // (ROWS_PER_SCORE * len(features.scores) or 1)))
        ranks = {name: min(most, fpca.rank_for(ALLOWED_FOR[0])) for name, fpca in data.encoder.functions.items()}
        scores = {name: features.scores[name][:, :rank].copy() for name, rank in ranks.items()}
        local = [term for term in regression.local_terms if isinstance(term, ConcurrentTerm)]
        concurrent = {term.name: term.varying(features)[..., 0] for term in local}
        windows = np.arange(design.values.shape[1])
        if data.response.fpca.sparse:
            seen = np.count_nonzero(design.weights, axis=0)
            width = features.scalars.shape[1] + sum(ranks.values())
            count = max(1, seen.sum() // max(POINTS_PER_WINDOW, ROWS_PER_SCORE * width))
            windows = np.unique((np.cumsum(seen) - seen / 2) * count // (seen.sum() + 1), return_inverse=True)[1]
        random = design.random
        grouping: tuple[Any, Any, float] = (
            (None, None, 0.0) if random is None else (random.groups, random.group_weights, random.ratio)
        )
        return cls(features.scalars, scores, concurrent, design.values, design.weights, parts, *grouping, windows)

    @property
    def n_parts(self) -> int:
        return int(self.parts.max()) + 1

    def test(
        self,
        name: str,
        terms: list[LinearTerm],
        encoder: InputEncoder,
        scale: ResponseEncoder,
        between: Between,
        alpha: float,
        resamples: int,
    ) -> EffectTest:
        """`terms` are the model's, and `scale` is what the values were standardised by."""
        own = [term for term in terms if term.name == name] or [_interaction(name, encoder)]
        others = [self._columns(term) for term in terms if not _is_same(term, own[0])]
        effects, labels = None, [name]
        if len(own) == 1 and isinstance(own[0], ScalarTerm | InteractionTerm | ConcurrentTerm):
            # The columns are split into those that the contrasts measure and the rest, which are allowed for.
            contrast, labels = contrasts(own[0], encoder, between, pairs=True)
            left, lengths, right = np.linalg.svd(contrast)
            rank, columns = int((lengths > 1e-9 * lengths[0]).sum()), self._columns(own[0])
            tested, effects = columns @ right[:rank].T, left[:, :rank] * lengths[:rank]
            others.append(columns @ right[rank:].T)
        else:
            check_between(name, encoder, between)
            rank = min(TESTED[1], encoder.functions[name].rank_for(TESTED[0]))
            tested = _side_by_side([self._columns(term)[..., :rank] for term in own])
        hypothesis, stratum = self._hypothesis(tested, others)
        scores = scores_of(hypothesis)
        if scores.spare < 0.5:
            raise UntestableError(
                f"The effect of {name!r} cannot be tested: it is constant, the other inputs determine it, or there are "
                "too few subjects to tell it from their own curves. Drop the inputs that overlap with it and fit again."
            )
        grid = replace(scale.support, name=name)
        tested_grid = grid if grid.is_surface else Grid((replace(grid.axis, points=np.unique(self.windows)),))
        p_value, by_point = p_values(scores, tested_grid, resamples)
        by_point = by_point[self.windows]
        stretches = None if grid.is_surface else _runs(by_point <= alpha, grid.axis.points)
        estimate = (
            None if effects is None else grid.wrap(scale.fpca.std * effects @ scores.estimates[:, self.windows], labels)
        )
        return EffectTest(
            name, p_value, stretches, grid.wrap(by_point[None]), estimate, tested.shape[2], stratum, alpha
        )

    def _columns(self, term: LinearTerm) -> Array:
        """(n, 1, k), or (n, m, 1) for a concurrent term. Any other term of a curve stands as the curve's scores."""
        if isinstance(term, ScalarTerm | InteractionTerm):
            return term.columns(Features({}, {}, self.scalars))[:, None]
        return (
            self.concurrent[term.name][..., None]
            if isinstance(term, ConcurrentTerm)
            else self.scores[term.name][:, None]
        )

    def _hypothesis(self, tested: Array, others: list[Array]) -> tuple[Hypothesis, str | None]:
        """An input that is known mostly from within subjects is tested purely so (Mundlak), as a subject's level may go
        with its mean input for other reasons.
        """
        n, random, stratum = len(self.values), None, None
        if self.groups is not None and self.group_weights is not None and tested.size:
            random = RandomIntercept(self.groups, self.group_weights, self.ratio)
            flat, row_weights = tested.reshape(n, -1), self.weights.mean(axis=1, dtype=float)
            totals, means = random.means(flat, row_weights)
            within = row_weights @ np.square(flat - means[self.groups])
            between = (totals * random.mean_share(totals))[:, 0] @ np.square(means - np.average(means, 0, totals[:, 0]))
            stratum = "within" if within.sum() > between.sum() else "between"
            if stratum == "within":
                others = [*others, (means * (within > between))[self.groups].reshape(tested.shape)]
        tested, rest = self._pooled(tested), self._pooled(_side_by_side([np.ones((n, 1, 1)), *others]))
        values, weights = self._pooled(self.values[..., None])[..., 0], self.weights
        if values.shape != self.values.shape:
            weights = np.add.reduceat(weights, self._starts, axis=1)
        return Hypothesis(tested, rest, values, weights, random, self.parts), stratum

    @property
    def _starts(self) -> Array:
        return np.unique(self.windows, return_index=True)[1]

    def _pooled(self, table: Array) -> Array:
        """(n, m, k) values as their weighted means in each window."""
        if table.shape[1] == 1 or len(self._starts) == len(self.windows):
            return table
        weights = self.weights[..., None]
        sums, totals = (np.add.reduceat(own, self._starts, axis=1) for own in (weights * table, weights))
        return sums / np.where(totals > 0, totals, 1)


def _interaction(name: str, encoder: InputEncoder) -> InteractionTerm:
    pair = as_pair(name, encoder.encoders)
    if curves := [own for own in pair if own in encoder.functions]:
        raise ValueError(f"An interaction is of numbers or categories, but {listing(curves)} is not one.")
    return InteractionTerm.of(encoder, pair)


def _is_same(term: Any, other: Any) -> bool:
    """Whether two terms are of one input, or of one pair of inputs in either order."""
    if isinstance(term, InteractionTerm) and isinstance(other, InteractionTerm):
        return {term.first.name, term.second.name} == {other.first.name, other.second.name}
    return bool(term.name == other.name)


def _side_by_side(tables: list[Array]) -> Array:
    points = max(table.shape[1] for table in tables)
    return np.dstack([np.broadcast_to(table, (len(table), points, table.shape[2])) for table in tables])


def _runs(mask: Array, times: Array) -> list[tuple[float, float]]:
    """The first and last time of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return [(float(times[start]), float(times[stop - 1])) for start, stop in edges]
