"""The members, their weights and their bands, for some horizons and one time of issue.

Periods are dealt into folds in short runs, and each member is fitted once without each fold. A new period gets the mean
of those fits. A training period gets the fit that never saw it, so all of history shows how large errors are.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.forecasting import gaps
from curvelearn.forecasting.examples import CONTEXT, NEAR, Examples, Requests
from curvelearn.forecasting.features import Featuriser
from curvelearn.forecasting.members.protocols import FittedMember, Member
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.spread import ERROR_PERIODS, ErrorQuantiles, band_width
from curvelearn.forecasting.timeline import Timeline
from curvelearn.models.ensemble.weights import simplex_least_squares

FOLDS, RUN = 4, 5
MOST_POINTS, LEAST_EXAMPLES = 65_000, 40  # to train on
HALF_LIFE = 500  # in periods, of an example's weight in training
WEIGHTS_HALF_LIFE, PRIOR_PERIODS, SHRINKAGE = 20, 3.0, 0.05
ANY_CUT = -1
MEMBERS, WIDTH = slice(-1), -1  # among the variables of a record
GOLDEN = (5**0.5 - 1) / 2


class Scope(NamedTuple):
    """Horizons from `nearest` to `farthest`, with `cut` points of the origin's period seen, or `ANY_CUT`."""

    nearest: int
    farthest: int
    cut: int

    def requests(self, panel: Panel, wanted: Array) -> Requests:
        """One for each site and period in a mask. Horizons and cuts take turns, out of step with the week."""
        rows, columns = np.nonzero(wanted)
        periods = panel.first + columns
        leads = self.nearest + (periods * GOLDEN % 1 * (self.farthest + 1 - self.nearest)).astype(int)
        cuts = (
            (periods * 2**0.5 % 1 * panel.points).astype(int) if self.cut == ANY_CUT else np.full(len(rows), self.cut)
        )
        return Requests(rows, periods, leads, cuts)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Fitted members, and the fold that holds out each of the training `periods`."""

    members: dict[str, FittedMember]
    periods: Array
    folds: Array

    @classmethod
    def fit(cls, lineup: Mapping[str, Member], examples: Examples, rng: np.random.Generator) -> Self:
        folds = _folds(examples.requests)
        periods, firsts = np.unique(examples.requests.periods, return_index=True)
        parts = [np.flatnonzero(folds != fold) for fold in range(folds.max() + 1)]
        return cls({name: fit(examples, parts, rng) for name, fit in lineup.items()}, periods, folds[firsts])

    def predict(self, examples: Examples) -> Array:
        """(n, points, members)."""
        position = np.searchsorted(self.periods, examples.requests.periods).clip(max=len(self.periods) - 1)
        folds = np.where(self.periods[position] == examples.requests.periods, self.folds[position], -1)
        predictions = np.empty((*examples.target.shape, len(self.members)), np.float32)
        for fold in np.unique(folds):
            part = examples if (folds == fold).all() else examples[folds == fold]
            own = range(self.folds.max() + 1) if fold < 0 else [fold]
            predictions[folds == fold] = np.stack([member.predict(part, own) for member in self.members.values()], 2)
        return predictions


@dataclass(frozen=True, eq=False)
class Stage:
    """`prior` holds the mean products of the members' errors over all of training."""

    nearest: int
    farthest: int
    cut: int
    ensemble: Ensemble
    prior: Array
    spread: ErrorQuantiles

    @classmethod
    def fit(
        cls,
        scope: Scope,
        lineup: Mapping[str, Member],
        panel: Panel,
        timeline: Timeline,
        featuriser: Featuriser,
        seed: int,
    ) -> Self | None:
        """None if there are not two periods to learn from."""
        rng = np.random.default_rng([seed, scope.nearest, scope.farthest, scope.cut + 1])
        wanted, most = panel.observed, max(MOST_POINTS // panel.points, LEAST_EXAMPLES)

        def learnable(wanted: Array) -> Examples:
            examples = featuriser.examples(panel, timeline, scope.requests(panel, wanted))
            return examples[np.flatnonzero(examples.point_weights.any(axis=1))]

        # Each period's chance of being drawn is its weight, unless there are few enough to take them all.
        recency = gaps.recency(wanted.shape[1], HALF_LIFE)[::-1]
        chances = np.minimum(1, most * recency / (wanted * recency).sum()) if wanted.sum() > most else np.ones(1)
        drawn = np.zeros_like(wanted)
        drawn[wanted] = rng.random(wanted.sum()) < np.broadcast_to(chances, wanted.shape)[wanted]
        examples = learnable(drawn)
        if len(np.unique(examples.requests.periods)) < 2:
            return None
        weights = (recency / chances)[examples.requests.periods - panel.first, None].astype(np.float32)
        examples = replace(examples, weights=examples.weights * weights / weights.max())
        ensemble = Ensemble.fit(lineup, examples, rng)
        if wanted.sum() > most:  # the bands learn from errors in unbroken runs, so take the latest of some sites
            sites = np.flatnonzero(wanted.any(axis=1))
            sites = subsample(sites, max(1, most // CONTEXT), rng)
            latest = np.cumsum(wanted[:, ::-1], axis=1)[:, ::-1] <= most // len(sites)
            examples = learnable(wanted & latest & np.isin(np.arange(len(wanted)), sites)[:, None])
        predictions, requests = ensemble.predict(examples), examples.requests
        rows, row_of = np.unique(requests.rows, return_inverse=True)
        record = no_errors(panel.sites[rows], panel.first, panel.end, (panel.points, len(lineup) + 1))
        record.values[row_of, requests.periods - panel.first, :, MEMBERS] = _errors(examples, predictions)
        prior = _products(record).mean(axis=0)
        weights = _weights(prior)
        recent, _ = _recent(record, weights, requests._replace(rows=row_of))

        def error_at(lead: int) -> float:
            some = requests.only(subsample(np.arange(len(examples)), most // 4, np.random.default_rng(0)))
            own = featuriser.examples(panel, timeline, some._replace(leads=np.full(len(some.rows), lead)))
            return float(gaps.mean(np.abs(_errors(own, ensemble.predict(own)) @ weights) / own.scale, (0, 1)))

        # One horizon a period says little of how errors grow. The same periods at both ends of the range do.
        pooled, growth = scope.nearest > NEAR and scope.farthest > scope.nearest, 0.0
        if pooled:
            rise = np.log((error_at(scope.farthest) + 1e-9) / (error_at(scope.nearest) + 1e-9))
            growth = float(np.fmax(rise / np.log(scope.farthest / scope.nearest), 0))
        spread = ErrorQuantiles.fit(examples, predictions, predictions @ weights, recent, growth, _folds(requests), rng)
        return cls(*scope, ensemble, prior, spread)

    @property
    def scope(self) -> Scope:
        return Scope(self.nearest, self.farthest, self.cut)

    def weights(self, errors: Panel) -> Array:
        """The members' weights, by their errors of late."""
        products = _products(errors)[::-1]
        recent = np.tensordot(gaps.recency(len(products), WEIGHTS_HALF_LIFE), products, 1)
        return _weights(recent + PRIOR_PERIODS * self.prior)

    def quantiles(self, examples: Examples, errors: Panel, weights: Array) -> Array:
        """(n, points, levels) in the user's units."""
        predictions = self.ensemble.predict(examples)
        blend = predictions @ weights
        recent, widths = _recent(errors, weights, examples.requests)
        spread = self.spread.calibrated(self.spread(examples, predictions, blend, recent), recent, widths)
        return gaps.filled(examples.constant[..., None], examples.in_units(blend[..., None] + spread))

    def track(self, examples: Examples, errors: Panel) -> None:
        """Enter some periods in a record that has those before them."""
        cells = examples.requests.rows, examples.requests.periods - errors.first
        predictions, weights = self.ensemble.predict(examples), _weights(self.prior)
        errors.values[*cells, :, MEMBERS] = _errors(examples, predictions)
        spread = self.spread(
            examples, predictions, predictions @ weights, _recent(errors, weights, examples.requests)[0]
        )
        errors.values[*cells, :, WIDTH] = band_width(spread) * examples.scale


def _folds(requests: Requests) -> Array:
    """Errors far ahead last for many periods, so their runs are longer: a fit that saw the neighbours has seen them."""
    periods, position = np.unique(requests.periods, return_inverse=True)
    run = int(np.clip(len(periods) // (2 * FOLDS), 1, RUN * requests.leads.max()))
    return (len(periods) - 1 - position) // run % FOLDS


def no_errors(sites: Array, first: int, end: int, shape: tuple[int, ...]) -> Panel:
    """An empty record. That of a stage holds each member's error, and then the width of the band before calibration."""
    return Panel(sites, first, np.full((len(sites), end - first, *shape), np.nan, np.float32))


def _errors(examples: Examples, predictions: Array) -> Array:
    """(n, points, members) in the user's units."""
    target = np.where(np.isnan(examples.constant), examples.target, np.nan)
    return (target[..., None] - predictions) * examples.scale[..., None]


def _recent(errors: Panel, weights: Array, requests: Requests) -> tuple[Array, Array]:
    """Each (n, periods, points): the blend's errors and its band's widths, in the periods before each origin."""
    rows, row_of = np.unique(requests.rows, return_inverse=True)
    own = errors.values[rows]
    both = Panel(errors.sites[rows], errors.first, np.stack([own[..., MEMBERS] @ weights, own[..., WIDTH]], axis=3))
    recent = both.looking_back(row_of, requests.current - 1, ERROR_PERIODS)
    return recent[..., 0], recent[..., 1]


def _products(errors: Panel) -> Array:
    """(periods, members, members): mean products of errors, each site at its own scale.

    Each is divided by its point's absolute error, so that the weights aim at the median.
    """
    sizes = np.abs(errors.values[..., MEMBERS].mean(axis=3))
    units = gaps.filled(gaps.mean(sizes, (1, 2)))[:, None, None] + 1e-30
    scaled = gaps.filled(errors.values[..., MEMBERS] / (units * np.sqrt(np.maximum(sizes / units, 0.5)))[..., None])
    rows = scaled.swapaxes(0, 1).reshape(scaled.shape[1], -1, scaled.shape[3])
    return rows.swapaxes(1, 2) @ rows / max(1, (~np.isnan(sizes)).sum(axis=(0, 2)).max(initial=0))


def _weights(products: Array) -> Array:
    """Non-negative weights that sum to one and minimise the error, shrunk towards equal ones."""
    size = len(products)
    gram = products.astype(float) / (products.diagonal().min() + 1e-30) + SHRINKAGE * (np.eye(size) - 1 / size)
    return simplex_least_squares(gram).astype(np.float32)
