"""What a variable's readings are usually like, and the rules that pick out those that are not.

Each rule gives scores, and learns its limit from them. The limit lies far beyond the scores that follow on from the
bulk of the data, so a long tail raises it and a stray cluster does not.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.preprocessing.outliers.readings import Readings

COUNT_SCALE = 12.0  # whole numbers have at least this scale, so that a rare count among zeros is not extreme
POINTS_PER_WINDOW = 30  # of sparse curves, for one median
STRETCHES = 8  # of a curve, whose sizes are compared with the usual ones
NEGLIGIBLE = 0.002  # of a variable's usual size
LEAST_FAINT = 5  # readings; fewer can all be near zero by chance
MARGIN = 4.0
MILD = 10.0  # a score of up to this many times its limit may yet be real
FEW_ROWS = 20  # with this many, the margin is doubled


@dataclass(frozen=True, eq=False)
class Profile:
    """Robust statistics of a variable at each of `times`.

    median, scale : the middle value, and a usual distance from it
    size : the median absolute value
    step : the mean distance from the previous reading, with the largest tenth held down
    moving : the share of curves that differ from their previous reading
    whole : whether the readings are whole numbers
    points : how many readings a typical row has
    period : of periodic curves
    """

    times: Array
    median: Array
    scale: Array
    size: Array
    step: Array
    moving: Array
    whole: bool
    points: float
    period: float | None

    @classmethod
    def fit(cls, readings: Readings, factors: Array, period: float | None) -> Self:
        values, times = readings.values / factors[:, None], readings.times
        seen = ~np.isnan(values)
        steps = np.abs(np.diff(values, axis=1, prepend=values[:, 1:2] if values.shape[1] > 1 else 0))
        whole = bool((readings.values[seen] % 1 == 0).mean() > 0.99)
        if times.ndim == 2:
            order = np.argsort(times[seen], kind="stable")
            windows = max(1, len(order) // POINTS_PER_WINDOW)
            order = order[: len(order) // windows * windows].reshape(windows, -1).T
            values, steps, times = values[seen][order], steps[seen][order], times[seen][order].mean(axis=0)
        else:  # a median of a few readings could be a bad one itself
            kept = seen.sum(axis=0) >= min(POINTS_PER_WINDOW / 3, seen.sum(axis=0).max() / 2)
            values, steps, times = values[:, kept], steps[:, kept], times[kept]
        median = _quantile(values, 0.5)
        distances = np.abs(values - median)
        own = _quantile(distances, 0.75)
        # Where most readings are the same, as with rain, those that differ set the scale.
        differing = distances[distances > 0]
        pooled = max(np.sqrt(np.mean(own**2)), np.median(differing) if len(differing) else 1.0)
        scale = np.sqrt((own**2 + pooled**2) / 2)
        size, points = _quantile(np.abs(values), 0.5), float(np.median(seen.sum(axis=1)))
        counts = (~np.isnan(steps)).sum(axis=0)
        step = np.nansum(np.minimum(steps, _quantile(steps, 0.9)), axis=0) / np.maximum(counts, 1)
        moving = 1 - (steps == 0).sum(axis=0) / np.maximum(counts, 1)
        return cls(times, median, scale, size, step, moving, whole, points, period)

    def at(self, times: Array, statistic: Array) -> Array:
        return np.interp(times, self.times, statistic, period=self.period)


def _quantile(values: Array, share: float) -> Array:
    """Of each column, without its gaps. NumPy's own takes the columns one by one."""
    positions = (share * ((~np.isnan(values)).sum(axis=0) - 1) + 0.5).astype(int)
    return np.take_along_axis(np.sort(values, axis=0), positions[None], axis=0)[0]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Readings beside their profile. Each row's site is `factors` times as large as the profile."""

    readings: Readings
    profile: Profile
    factors: Array

    def usual(self, statistic: Array) -> Array:
        """A statistic of the profile at each reading, in the units of its site."""
        at_times = self.profile.at(self.readings.times, statistic)
        return at_times if (self.factors == 1).all() else at_times * self.factors[:, None]

    @property
    def values(self) -> Array:
        return self.readings.values

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values).any())

    @cached_property
    def deviations(self) -> Array:
        """From the median, in scales."""
        scale = self.usual(self.profile.scale)
        if self.profile.whole and scale.min() < COUNT_SCALE:
            scale = np.maximum(scale, COUNT_SCALE * (self.values == np.round(self.values)))
        with np.errstate(over="ignore"):
            deviations = ((self.values - self.usual(self.profile.median)) / scale).astype(np.float32)
        return np.clip(deviations, -1e30, 1e30, out=deviations)

    @cached_property
    def stretches(self) -> Array:
        """The first column of each stretch."""
        width = self.values.shape[1]
        count = int(np.clip(min(width, self.profile.points) // 3, 1, STRETCHES))
        return np.linspace(0, width, count, endpoint=False).astype(int)

    @cached_property
    def floor(self) -> Array:
        """(n, 1) what is added to two sizes before they are divided, so that two negligible ones are alike."""
        negligible = NEGLIGIBLE * (self.profile.size.mean() or self.profile.scale.mean())
        return np.maximum(negligible * self.factors[:, None], self.profile.whole)

    @cached_property
    def size_ratios(self) -> Array:
        """(n, stretches) the size of each stretch over the usual size; NaN if it has under two readings."""
        own, usual, seen = np.abs(self.values), self.usual(self.profile.size), np.ones(self.values.shape[1], bool)
        if self.has_gaps:
            seen = ~np.isnan(own)
            own, usual = np.where(seen, own, 0), np.where(seen, usual, 0)
        own, usual, counts = (np.add.reduceat(part, self.stretches, -1, float) for part in (own, usual, seen))
        counts = np.where(counts < 2, np.nan, counts)
        return (own / counts + self.floor) / (usual / counts + self.floor)

    @cached_property
    def runs(self) -> Array:
        """(n, k) for each reading in a run of equal ones, how many moves that run has missed."""
        values, width = self.values.ravel(), self.values.shape[1]
        seen = np.flatnonzero(~np.isnan(values)) if self.has_gaps else None  # a run goes on across a gap
        values = values if seen is None else values[seen]
        firsts = np.flatnonzero(values[1:] == values[:-1])
        before, cells = (firsts, firsts + 1) if seen is None else (seen[firsts], seen[firsts + 1])
        in_one_row = before // width == cells // width
        times = self.readings.times_at(*np.divmod(cells[in_one_row], width))
        run_of = np.cumsum(np.diff(firsts[in_one_row], prepend=-2) > 1)
        totals = np.bincount(run_of, self.profile.at(times, self.profile.moving))[run_of]
        missed = np.zeros(self.values.shape, np.float32)
        missed.flat[before[in_one_row]] = missed.flat[cells[in_one_row]] = totals
        return missed

    def without(self, rows: Array, positions: Array) -> Self:
        if not len(rows):
            return self
        values = self.values.copy()
        values[rows, positions] = np.nan
        return replace(self, readings=replace(self.readings, values=values))

    def __getitem__(self, rows: Array) -> Self:
        times = self.readings.times
        return replace(
            self,
            readings=Readings(self.values[rows], times if times.ndim == 1 else times[rows]),
            factors=self.factors[rows],
        )


def _spike_scores(compared: Comparison) -> Array:
    """How far a reading lies beyond all but one of its four neighbours, which count for more if they are unusual."""
    deviations = compared.deviations
    if deviations.shape[1] < 5:
        return np.zeros(deviations.shape)
    # At an end, the next readings inward stand in for those that are lacking.
    padded = np.hstack([deviations[:, [4, 3]], deviations, deviations[:, [-4, -5]]])
    higher, lower = np.fmax(padded[:, :-1], padded[:, 1:]), np.fmin(padded[:, :-1], padded[:, 1:])
    one, other = np.fmin(higher[:, :-3], higher[:, 3:]), np.fmax(lower[:, :-3], lower[:, 3:])
    high, low = np.maximum(one, other), np.minimum(one, other)
    scores = np.maximum(deviations - high, low - deviations) / (1 + np.maximum(high, -low))
    scores[:, [0, -1]] /= 2  # a leap at an end may be the start of something real
    return scores


def _over_limit(compared: Comparison, scores: Array, limit: float) -> Array:
    return scores > limit


def _abrupt_stretches(distances: Array, limit: float, anchors: Array) -> Array:
    """Stretches with an anchor that leap out of the usual range, or never are in it. A climb by steps is real."""
    seen = ~np.isnan(distances)
    rows, distances = np.nonzero(seen)[0], distances[seen]
    outside, new_row = distances > limit / MARGIN, np.diff(rows, prepend=-1, append=-1) != 0
    starts = outside & (new_row[:-1] | ~np.roll(outside, 1))
    ends = outside & (new_row[1:] | ~np.roll(outside, -1))
    leaps_in, leaps_out = (distances - np.roll(distances, shift) > limit / 2 for shift in (1, -1))
    abrupt = (new_row[:-1] | leaps_in)[starts] & (new_row[1:] | leaps_out)[ends]
    stretch_of = np.cumsum(starts)
    anchored = np.bincount(stretch_of, outside & anchors[seen]) > 0
    cells = np.zeros(seen.shape, bool)
    cells[seen] = outside & (np.append(False, abrupt) & anchored)[stretch_of]
    return cells


def _far_cells(compared: Comparison, scores: Array, limit: float) -> Array:
    """Abrupt stretches; and whole curves that get there by steps, if most is too large or some is absurdly so."""
    cells = _abrupt_stretches(scores, limit, scores > limit)
    magnified = (_quantile(compared.size_ratios.T, 0.5) > 3) & (_quantile(scores.T, 0.5) > limit / MARGIN)
    left = np.fmax.reduce(np.where(cells, 0, scores), axis=1)
    return cells | (left > limit * np.where(magnified, 1, MILD))[:, None]


def _magnified_scores(compared: Comparison) -> Array:
    """How many times larger than usual most of a curve is."""
    return _quantile(compared.size_ratios.T, 0.3)[:, None]


def _faint_cells(compared: Comparison, scores: Array, limit: float) -> Array:
    faint = np.repeat(scores > limit, np.diff(compared.stretches, append=compared.values.shape[1]), axis=1)
    usual, floor = compared.usual(compared.profile.size), compared.floor
    # Where readings are always near zero, as at night, they show nothing either way.
    shortfall = np.where(usual > limit * floor, (usual + floor) / (np.abs(compared.values) + floor), np.nan)
    cells = _abrupt_stretches(shortfall, limit, faint & (compared.values != 0))
    partly = (~cells & ~np.isnan(shortfall)).any(axis=1, keepdims=True)  # whole curves have a limit of their own
    lasting = cells.sum(axis=1, keepdims=True) >= LEAST_FAINT
    return _if_scaled_down(compared, cells & partly & lasting, limit)


def _shrunk_scores(compared: Comparison) -> Array:
    """How many times smaller than usual the largest part of a curve is."""
    return 1 / np.fmax.reduce(compared.size_ratios, axis=1, keepdims=True)


def _shrunk_cells(compared: Comparison, scores: Array, limit: float) -> Array:
    """Whole curves, but not those that are mostly zeros, which are the same in any units."""
    seen = ~np.isnan(compared.values)
    mostly_zero = (compared.values == 0).sum(axis=1) >= seen.sum(axis=1) / 2
    return _if_scaled_down(compared, seen & ~mostly_zero[:, None], limit)


def _if_scaled_down(compared: Comparison, cells: Array, limit: float) -> Array:
    """The cells of rows whose steps are small too. A temperature that passes through zero goes on changing as ever."""
    steps = np.abs(np.diff(np.where(cells, compared.values, np.nan), axis=1))
    usual = compared.usual(compared.profile.step)[..., 1:] * ~np.isnan(steps)
    return cells & (max(MARGIN, limit / 2) * np.nansum(steps, axis=1) <= np.nansum(usual, axis=1))[:, None]


class Rule(NamedTuple):
    """A way for readings to be bad.

    scores : how unusual each reading is, or each stretch or row
    cells : the readings to set aside, given the scores and the limit
    least : the lowest limit
    shares : two quantiles of the accepted scores. The limit is the higher times `margin`, or times their ratio to
        the `power` if that is more, as it is for a long tail
    by_row : only each row's highest score counts towards the limit
    """

    scores: Callable[[Comparison], Array]
    cells: Callable[[Comparison, Array, float], Array]
    least: float
    shares: tuple[float, float]
    by_row: bool = False
    margin: float = MARGIN
    power: float = 1.3

    def limit(self, compared: Comparison) -> float:
        """A forward search: the limit rises for as long as the scores that it lets in raise it."""
        scores = self.scores(compared)
        scores = np.fmax.reduce(scores, axis=1) if self.by_row else scores
        scores = np.sort(scores[~np.isnan(scores)], axis=None)
        caution = 1 + FEW_ROWS / len(compared.values)
        limit, accepted = caution * self.least, 0
        while (count := int(np.searchsorted(scores, limit, side="right"))) > accepted:
            lower, higher = scores[(np.array(self.shares) * (count - 1) + 0.5).astype(int)]
            tail = (higher / max(lower, self.least / MARGIN**2)) ** self.power
            limit, accepted = max(limit, caution * higher * max(self.margin, tail)), count
        return float(limit)

    def find(self, compared: Comparison, limit: float) -> tuple[Array, Array, Array]:
        """The row and the position of each bad reading, and its row's highest score."""
        scores = self.scores(compared)
        suspects = np.flatnonzero((scores > limit).any(axis=1))
        if not len(suspects):
            return suspects, suspects, np.empty(0)
        scores, compared = scores[suspects], compared[suspects]
        rows, positions = np.nonzero(self.cells(compared, scores, limit) & ~np.isnan(compared.values))
        return suspects[rows], positions, np.fmax.reduce(scores, axis=1)[rows]


# In the order in which they are applied. Each sees only the readings that those before it have left.
RULES = {
    "spike": Rule(_spike_scores, _over_limit, 2.0, (0.99, 0.998)),
    "dead": Rule(lambda compared: compared.runs * (compared.values == 0), _over_limit, 3.5, (0.8, 0.9), True),
    "magnified": Rule(_magnified_scores, _over_limit, 4.0, (0.5, 0.95), margin=3.25),
    "shrunk": Rule(_shrunk_scores, _shrunk_cells, 8.0, (0.8, 0.98), power=3),
    "faint": Rule(lambda compared: 1 / compared.size_ratios, _faint_cells, 4.0, (0.8, 0.98), True, power=3),
    "far": Rule(lambda compared: np.abs(compared.deviations), _far_cells, 5.0, (0.5, 0.95)),
    "stuck": Rule(lambda compared: compared.runs * (compared.values != 0), _over_limit, 3.5, (0.8, 0.9), True),
}
