"""One variable's rules with their limits, and the search for the readings that break them."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, FunctionalData, Inputs
from curvelearn.data.rows import row_blocks, subsample
from curvelearn.preprocessing.outliers.readings import Readings, cells_per_row
from curvelearn.preprocessing.outliers.rules import NEGLIGIBLE, RULES, Comparison, Profile
from curvelearn.preprocessing.site_scales import SiteScale, site_factors
from curvelearn.runtime.cores import thread_map_if_slow

LEARNING_CELLS, LEAST_LEARNING_ROWS = 100_000, 200
BLOCK_CELLS = 2**17
LEAST_REPEATS = 3  # of one bad value, for it to be a code
LEAST_SHRINKAGE_AROUND_ZERO = 50.0
CODE = "code"
REASONS = (CODE, *RULES)


class Suspects(NamedTuple):
    """Readings that break a rule. `reasons` are positions in `REASONS`; a severity is a score over its limit."""

    rows: Array
    times: Array
    values: Array
    reasons: Array
    severities: Array

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        empty = (np.empty(0, int), np.empty(0), np.empty(0), np.empty(0, np.int8), np.empty(0))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def only(self, chosen: Array) -> Self:
        return type(self)(*(part[chosen] for part in self))


@dataclass(frozen=True, eq=False)
class Screen:
    """What one variable is usually like, each rule's limit, and the values that it uses as codes."""

    sites: SiteScale | None
    profile: Profile
    limits: dict[str, float]
    codes: Array

    @classmethod
    def fit(cls, column: Column, inputs: Inputs) -> Self | None:
        """None if the column has nothing to screen."""
        rows = subsample(np.arange(len(column)), max(LEAST_LEARNING_ROWS, LEARNING_CELLS // cells_per_row(column)))
        readings = Readings.of(column if len(rows) == len(column) else column[rows])
        if np.isnan(readings.values).all():
            return None
        sites = SiteScale.find(column, inputs) if isinstance(column, FunctionalData) else None
        factors = site_factors(sites, inputs)[rows]
        period = float(np.ptp(column.domain)) if isinstance(column, Curves) and column.periodic else None
        compared = Comparison(readings, Profile.fit(readings, factors, period), factors)
        if len(codes := _codes(compared)):
            compared = compared.without(*np.nonzero(np.isin(compared.values, codes)))
            compared = replace(compared, profile=Profile.fit(compared.readings, factors, period))
        limits = {}
        for name in RULES if readings.values.shape[1] > 1 else ["far"]:
            limits[name] = RULES[name].limit(compared)
            compared = compared.without(*RULES[name].find(compared, limits[name])[:2])
        if "dead" in limits:
            # A run of zeros may be nearly as long as other runs; and any length, if curves come ever closer to zero.
            limits["dead"] = max(limits["dead"], limits["stuck"] / 2) if limits["shrunk"] < 1 / NEGLIGIBLE else np.inf
            if np.abs(compared.profile.median).mean() < compared.profile.size.mean() / 2:
                # Readings that lie on both sides of zero can all come near it by chance.
                limits |= {name: max(limits[name], LEAST_SHRINKAGE_AROUND_ZERO) for name in ("shrunk", "faint")}
        return cls(sites, compared.profile, limits, codes)

    def compare(self, column: Column, factors: Array) -> Comparison:
        return Comparison(Readings.of(column), self.profile, factors)

    def suspects(self, column: Column, inputs: Inputs) -> Suspects:
        factors = site_factors(self.sites, inputs)

        def in_block(rows: slice) -> Suspects:
            found = self._suspects(self.compare(column[rows], factors[rows]))
            return found._replace(rows=found.rows + rows.start)

        blocks = list(row_blocks(len(column), cells_per_row(column), BLOCK_CELLS))
        return Suspects.joined(thread_map_if_slow(in_block, blocks) if len(blocks) > 1 else list(map(in_block, blocks)))

    def _suspects(self, compared: Comparison) -> Suspects:
        parts = []
        for name in (CODE, *self.limits):
            if name == CODE:
                rows, positions = np.nonzero(np.isin(compared.values, self.codes))
                severities = np.zeros(len(rows))
            else:
                rows, positions, scores = RULES[name].find(compared, self.limits[name])
                severities = scores / self.limits[name]
            if len(rows):
                severities = np.maximum(severities, np.abs(compared.deviations[rows, positions]) / self.limits["far"])
                times, values = compared.readings.times_at(rows, positions), compared.values[rows, positions]
                reasons = np.full(len(rows), REASONS.index(name), np.int8)
                parts.append(Suspects(rows, times, values, reasons, severities))
                compared = compared.without(rows, positions)
        return Suspects.joined(parts)

    def allowing(self, real: Suspects) -> Self:
        """The screen that lets through readings like these, which turned out to be real."""
        limits = {
            name: limit * 2 * float(real.severities[real.reasons == REASONS.index(name)].max(initial=0.5))
            for name, limit in self.limits.items()
        }
        return replace(self, limits=limits, codes=np.setdiff1d(self.codes, real.values))


def _codes(compared: Comparison) -> Array:
    """Values that recur exactly, and mostly as spikes or far from the rest. Zero has a rule of its own."""
    bad = np.zeros(compared.values.shape, bool)
    for rule in (RULES["spike"], RULES["far"]):
        bad[rule.find(compared, rule.limit(compared))[:2]] = True
    values, counts = np.unique(compared.values[bad], return_counts=True)
    recurring = (counts >= LEAST_REPEATS) & (values != 0)
    shares = [
        count / (compared.values == value).sum()
        for value, count in zip(values[recurring], counts[recurring], strict=True)
    ]
    return values[recurring][np.array(shares) >= 0.5]
