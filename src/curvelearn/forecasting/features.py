"""What is known at an origin, as the features that the members learn from.

The response is measured from its recent level, in units of its recent variation. So one model serves sites of any
size, and follows a series that drifts with no line in time. An *anomaly* is a value less the mean of like periods.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.forecasting import gaps
from curvelearn.forecasting.dates import WEEK, calendar_features, day_types
from curvelearn.forecasting.examples import CONTEXT, Examples, Requests
from curvelearn.forecasting.gaps import filled, smoothed, weighted_means
from curvelearn.forecasting.panel import Panel, positions
from curvelearn.forecasting.timeline import Timeline

LEVEL_PERIODS, SCALE_PERIODS = 7, 28
LEAST_SCALE = 0.05  # of the site's usual one
LEAST_CONSTANT = 14  # periods that must agree at a time, for the response to be taken as constant there
FARTHEST = 30.0  # scales from the level; no reading sways a member more than this


@dataclass(frozen=True, eq=False)
class Featuriser:
    """What training showed of the variables.

    past, known : the positions of the inputs that vary, with the `means` and `stds` of both
    sites, site_levels, site_scales : the response's mean and its mean distance from that, by site
    last_weeks : (sites, 7, points) each site's mean response on each weekday, of late. It stands in after a long gap
    end : the period after those of training
    closed : the days of the week, as a period's number modulo 7, that a log of four weeks or more never has
    seasons : whether training spans a year. In less, the season cannot be told from a trend
    """

    past: Array
    known: Array
    means: Array
    stds: Array
    sites: Array
    site_levels: Array
    site_scales: Array
    last_weeks: Array
    seasons: bool
    end: int
    closed: Array

    @classmethod
    def fit(cls, panel: Panel, n_observed: int, timeline: Timeline) -> Self:
        observed, moments = panel.observed, []
        for variable in range(1, panel.values.shape[3]):
            values = panel.values[..., variable][observed]
            centre = gaps.mean(values, (0, 1))
            moments.append((centre, np.sqrt(gaps.mean((values - centre) ** 2, (0, 1)))))
        means, stds = (np.array([pair[k] for pair in moments]) for k in range(2))
        varies = stds > 1e-12 * np.abs(means)
        inputs, sites = 1 + np.flatnonzero(varies), observed.any(axis=1)
        response = panel.values[sites, ..., 0]
        levels = gaps.mean(response, (1, 2))
        scales = gaps.mean(np.abs(response - levels[:, None, None]), (1, 2))
        days = timeline.days(panel.first + np.flatnonzero(observed.any(axis=0))[[0, -1]])
        split = inputs[inputs < n_observed], inputs[inputs >= n_observed]
        last_weeks = np.stack([_last_week(values, panel.first) for values in response])
        periods = panel.first + np.flatnonzero(observed.any(axis=0))
        is_daily = timeline.period == "day" and np.ptp(periods) >= 4 * WEEK
        closed = np.setdiff1d(np.arange(WEEK * is_daily), periods % WEEK)
        by_site = panel.sites[sites], levels, scales, last_weeks
        return cls(*split, means[varies], stds[varies], *by_site, bool(np.ptp(days) >= 360), panel.end, closed)

    def blocks(self, panel: Panel, timeline: Timeline, requests: Requests) -> Iterator[Examples]:
        """The examples, a few at a time."""
        cells = CONTEXT * max(panel.points * (2 + len(self.past) + 4 * len(self.known)), CONTEXT)
        for rows in row_blocks(len(requests.rows), max(cells, 4 * panel.points * len(self.known) ** 2)):
            yield _Origins(self, panel, timeline, requests.only(rows)).examples()

    def examples(self, panel: Panel, timeline: Timeline, requests: Requests) -> Examples:
        return Examples.joined(list(self.blocks(panel, timeline, requests)))


def _last_week(values: Array, first: int) -> Array:
    latest = np.flatnonzero(~np.isnan(values).all(axis=1))[-SCALE_PERIODS:]
    return weighted_means((first + latest) % WEEK == np.arange(WEEK)[:, None], values[None, latest])[0]


class _Origins:
    """The history before some origins. Arrays are (n, periods, points, ...), from the origin's own period backwards."""

    def __init__(self, featuriser: Featuriser, panel: Panel, timeline: Timeline, requests: Requests) -> None:
        self.featuriser, self.panel, self.timeline, self.requests = featuriser, panel, timeline, requests
        self.points, self.sites = panel.points, positions(panel.sites[requests.rows], featuriser.sites)
        self.history = panel.looking_back(requests.rows, requests.current, 1 + CONTEXT)
        self.ahead = panel.looking_back(requests.rows, requests.periods, 3)
        self.unseen = np.arange(self.points) >= requests.cuts[:, None]
        self.distance = (
            (requests.leads[:, None] - 1) * self.points + np.arange(self.points) - requests.cuts[:, None] + 1
        )
        back = requests.current[:, None] - np.arange(1 + CONTEXT)
        weekdays, off = day_types(timeline, np.column_stack([requests.periods, back]))
        # For the period to forecast and then for each earlier one: which earlier ones are of its kind.
        self.same_kind = off[:, :, None] == off[:, None, 1:]
        self.same_weekday = weekdays[:, :, None] == weekdays[:, None, 1:]
        self.likeness = (self.same_kind + np.float32(0.01)) * (1 + 2 * self.same_weekday.astype(np.float32))

    def _hidden(self, values: Array) -> Array:
        """Without what is observed at or after the origin."""
        values[:, 0][self.unseen] = np.nan
        return values

    def _latest(self, values: Array) -> Array:
        """At each time of the period, the latest value before the origin, then the one before that, and so on."""
        unseen = self.unseen.reshape(len(values), 1, -1, *[1] * (values.ndim - 3))
        return np.where(unseen, values[:, 1:], values[:, :-1])

    def _last(self, latest: Array, share: float) -> Array:
        """(n, 1, ...) the mean over a share of a period before the origin, of values (n, points, ...)."""
        count = max(1, round(share * self.points))
        columns = (self.requests.cuts[:, None] - 1 - np.arange(count)) % self.points
        return filled(gaps.mean(latest[np.arange(len(latest))[:, None], columns], 1))[:, None]

    def _fading(self, share: float) -> Array:
        """(n, points) halves with each share of a period after the origin."""
        return 0.5 ** (np.maximum(self.distance, 0) / (share * self.points))

    def _recent(self, half_life: float) -> Array:
        return gaps.recency(1 + CONTEXT, half_life)

    @cached_property
    def _like_others(self) -> Array:
        return self.likeness[:, 1:] * (self._recent(14) * (1 - np.eye(1 + CONTEXT, dtype=np.float32)))

    def _anomalies(self, values: Array) -> Array:
        return values - weighted_means(self._like_others, values)

    def _usual(self, values: Array, half_life: float) -> Array:
        """The mean of recent periods like the one to forecast."""
        return weighted_means(self.likeness[:, :1] * self._recent(half_life), values)[:, 0]

    def _response(self) -> Array:
        """After a long gap, the oldest week is the site's last of training, so that there is always a forecast."""
        response, current = self._hidden(self.history[..., 0].copy()), self.requests.current
        scarce = (~np.isnan(response).all(axis=2)).sum(axis=1) < WEEK
        rows = np.flatnonzero(scarce & (self.sites >= 0) & (current >= self.featuriser.end - 1))
        weekdays = (current[rows, None] - np.arange(1 + CONTEXT)[-WEEK:]) % WEEK
        response[rows, -WEEK:] = filled(
            response[rows, -WEEK:], self.featuriser.last_weeks[self.sites[rows, None], weekdays]
        )
        return response

    def examples(self) -> Examples:
        response = self._response()
        level, scale, site_level, site_scale = self._level_and_scale(self._latest(response))
        values = ((response - level[..., None]) / scale[..., None]).clip(-FARTHEST, FARTHEST).astype(np.float32)
        profile = gaps.interpolated(self._usual(values, 7), 1)
        anomalies = self._anomalies(values)
        features = self._profiles(values, profile) | self._surprises(self._latest(anomalies))
        features["scale"] = np.log(scale / site_scale)
        if self.featuriser.seasons:  # in a shorter log, the level would serve as a line in time
            features["level"] = (level - site_level) / site_scale
        features |= {"lead": np.log(self.requests.leads[:, None]), "distance": np.log(np.maximum(self.distance, 1))}
        features |= calendar_features(self.timeline, self.requests.periods, self.featuriser.seasons)
        features |= self._past_inputs() | self._known_inputs(filled(anomalies))
        features = {name: filled(column.astype(np.float32)) for name, column in features.items()}
        actual = ((self.ahead[:, 0, :, 0] - level) / scale).clip(-FARTHEST, FARTHEST)
        target = np.where(self.distance > 0, actual - profile, np.nan).astype(np.float32)
        low, high = np.fmin.reduce(response, axis=1), np.fmax.reduce(response, axis=1)
        constant = np.where((low == high) & ((~np.isnan(response)).sum(axis=1) >= LEAST_CONSTANT), low, np.nan)
        weights = filled(scale / site_scale).astype(np.float32)
        return Examples(self.requests, level, scale, weights, profile, target, constant, features)

    def _level_and_scale(self, latest: Array) -> list[Array]:
        """Each (n, 1): those of late, and those of the site in training; for a new site, of all its history."""

        def moments(periods: int) -> tuple[Array, Array]:
            centre = gaps.mean(latest[:, :periods], (1, 2))
            return centre, gaps.mean(np.abs(latest[:, :periods] - centre[:, None, None]), (1, 2))

        known, sites = self.featuriser, self.sites
        whole_level, whole_scale = moments(CONTEXT)
        site_level = np.where(sites < 0, whole_level, known.site_levels[sites])
        site_scale = np.where(sites < 0, whole_scale, known.site_scales[sites])
        site_scale = np.maximum(site_scale, 1e-9 * np.abs(site_level) + 1e-100)
        # A few readings after a gap would give the level of just their time of day.
        enough = (~np.isnan(latest[:, :LEVEL_PERIODS])).sum(axis=(1, 2)) >= self.points
        level = np.where(enough, gaps.mean(latest[:, :LEVEL_PERIODS], (1, 2)), whole_level)
        scale = np.maximum(np.where(enough, moments(SCALE_PERIODS)[1], whole_scale), LEAST_SCALE * site_scale)
        return [part[:, None] for part in (level, scale, site_level, site_scale)]

    def _profiles(self, values: Array, profile: Array) -> dict[str, Array]:
        """Other guesses at the period from earlier ones, as differences from the profile."""
        kind, weekday, latest = self.same_kind[:, 0], self.same_weekday[:, 0], self._latest(values)
        weights = {
            "latest of its kind": self._recent(2.5) * (kind + 0.01),
            "its weekday": self._recent(21) * (weekday + 0.03 * (kind + 0.01)),
            "a week ago": self._recent(1) * (weekday + 1e-9),
            "last few": self._recent(2) * np.ones(kind.shape),
            "last many": self._recent(14) * np.ones(kind.shape),
            "long profile": self._recent(14) * self.likeness[:, 0],
        }
        means = weighted_means(np.stack(list(weights.values()), axis=1), values)
        guesses = {name: means[:, position] for position, name in enumerate(weights)}
        levels = (0.1, 0.3, 0.5, 0.7, 0.9)
        like = np.where(kind[..., None], values, np.nan)[:, : 1 + SCALE_PERIODS]
        guesses |= {f"q{level}": own for level, own in zip(levels, gaps.quantiles(like, levels), strict=True)}
        guesses["weekday median"] = gaps.quantiles(np.where(weekday[..., None], values, np.nan)[:, :43], [0.5])[0]
        guesses |= {f"lag {lag + 1}": filled(latest[:, lag], guesses["last few"]) for lag in range(3)}
        guesses |= {"before": np.roll(profile, 1, axis=1), "after": np.roll(profile, -1, axis=1)}
        guesses |= {"smooth": smoothed(filled(profile), 1 / 5), "last value": self._last(guesses["lag 1"], 0)}
        guesses["persistence"] = profile + self._last(latest[:, 0] - profile, 0)
        return {name: guess - profile for name, guess in guesses.items()} | {
            "profile": profile,
            "last highest": np.fmax.reduce(latest[:, 0], axis=1, keepdims=True),
            "last lowest": np.fmin.reduce(latest[:, 0], axis=1, keepdims=True),
            "last missing": np.isnan(latest[:, 0]).mean(axis=1, keepdims=True),
            "long level": gaps.mean(latest, (1, 2))[:, None],
        }

    def _surprises(self, anomalies: Array) -> dict[str, Array]:
        """How the latest values differ from the usual, and how much they have varied."""
        first, second = filled(anomalies[:, 0]), filled(anomalies[:, 1])
        weights = np.stack([gaps.recency(CONTEXT, 2), gaps.recency(CONTEXT, 14)])
        sizes = filled(weighted_means(weights, np.abs(anomalies)), 0.5)
        variation = {
            "variation of late": smoothed(sizes[:, 0], 1 / 5),
            "variation": smoothed(sizes[:, 1], 1 / 8),
            "last variation": filled(gaps.mean(np.abs(anomalies[:, 0]), 1), 0.5)[:, None],
            "mean variation": sizes[:, 1].mean(axis=1, keepdims=True),
            "roughness": filled(gaps.mean(np.abs(np.diff(anomalies[:, 0])), 1), 0.3)[:, None],
        }
        return {f"anomaly in the last 1/{n}": self._last(anomalies[:, 0], 1 / n) for n in (12, 6, 3, 1)} | {
            "last anomaly": self._last(first, 0),
            "last anomaly, fading": self._last(first, 0) * self._fading(1 / 8),
            "late anomaly, fading": self._last(first, 1 / 6) * self._fading(1 / 3),
            "anomaly": first,
            "smooth anomaly": smoothed(first, 1 / 5),
            "earlier anomaly": smoothed(second, 1 / 5),
            "earlier mean anomaly": second.mean(axis=1, keepdims=True),
            "week's anomaly": gaps.mean(anomalies[:, :LEVEL_PERIODS], (1, 2))[:, None],
            "highest anomaly": first.max(axis=1, keepdims=True),
            "lowest anomaly": first.min(axis=1, keepdims=True),
            **{name: np.log(np.maximum(size, 0) + 0.02) for name, size in variation.items()},
        }

    def _standardised(self, values: Array, variables: Array) -> Array:
        known = self.featuriser
        own = np.isin(np.concatenate([known.past, known.known]), variables)
        standard = (values[..., variables] - known.means[own]) / known.stds[own]
        return standard.clip(-FARTHEST, FARTHEST).astype(np.float32)

    def _past_inputs(self) -> dict[str, Array]:
        if not len(self.featuriser.past):
            return {}
        values = self._hidden(
            gaps.interpolated(self._hidden(self._standardised(self.history, self.featuriser.past)), 2)
        )
        usual = filled(weighted_means(self._recent(14)[None], values)[:, 0])
        latest = filled(self._latest(values[:, :2])[:, 0], usual)
        parts = {"": latest, " anomaly": smoothed(latest - usual, 1 / 8), " last": self._last(latest, 1 / 12)}
        return _by_input("past", parts | {" mean": latest.mean(axis=1, keepdims=True)})

    def _known_inputs(self, anomalies: Array) -> dict[str, Array]:
        if not len(self.featuriser.known):
            return {}
        history, ahead = (
            gaps.interpolated(self._standardised(values, self.featuriser.known), 2)
            for values in (self.history, self.ahead)
        )
        history = self._hidden(history)
        usual = filled(self._usual(history, 7))
        ahead[:, 0] = now = filled(ahead[:, 0], usual)
        line = np.concatenate([filled(ahead[:, 1, -1:], now[:, :1]), now, now[:, -1:]], axis=1)
        lagged = filled(self._latest(history[:, :2])[:, 0], usual)
        parts = {"": now, " anomaly": now - usual, " lag": lagged, " change": now - lagged}
        parts |= {" step": now - line[:, :-2], " next step": line[:, 2:] - now}
        for name, share in (("short", 1 / 12), ("long", 1 / 2)):
            trail = gaps.trailing(ahead, share * self.points)[:, 0]
            parts[f" {name} trail"] = trail
            parts[f" {name} trail anomaly"] = trail - self._usual(gaps.trailing(history, share * self.points), 7)
        parts |= {" mean": now.mean(axis=1, keepdims=True), " highest": now.max(axis=1, keepdims=True)}
        terms, wanted = (np.concatenate([values, values**2], axis=-1) for values in (history, now))
        past_terms = filled(self._anomalies(terms))
        latest = self._latest(past_terms[:, :2])[:, 0, :, : now.shape[2]]
        parts |= {" last anomaly": self._last(latest, 1 / 12), " earlier anomaly": latest.mean(axis=1, keepdims=True)}
        parts[" mean anomaly"] = (now - usual).mean(axis=1, keepdims=True)
        return _by_input("known", parts) | self._regression(
            past_terms, filled(wanted - self._usual(terms, 14)), anomalies
        )

    def _regression(self, terms: Array, wanted: Array, anomalies: Array) -> dict[str, Array]:
        """Ridge regression, at each time, of the recent anomalies on those of the known inputs and their squares.

        It follows an effect that changes with the season or the site, and tells what the inputs left unexplained.
        """
        by_time = terms.transpose(0, 2, 3, 1)
        weighted = by_time * self._recent(14)
        gram = smoothed(weighted @ by_time.swapaxes(2, 3), 1 / 5)
        products = smoothed(weighted @ anomalies.transpose(0, 2, 1)[..., None], 1 / 5)
        ridge = np.eye(terms.shape[3], dtype=np.float32) * (0.05 * gram.mean(axis=1, keepdims=True) + 1e-3)
        slopes = np.linalg.solve(gram + ridge, products)[..., 0]
        left = self._latest(anomalies[:, :3] - (terms[:, :3] * slopes[:, None]).sum(axis=3))
        return {
            "explained": (slopes * wanted).sum(axis=2),
            "unexplained": smoothed(left[:, 0], 1 / 8),
            "mean unexplained": left[:, 0].mean(axis=1, keepdims=True),
            "earlier unexplained": left[:, 1].mean(axis=1, keepdims=True),
            "last unexplained": self._last(left[:, 0], 1 / 12),
            "last unexplained, fading": self._last(left[:, 0], 0) * self._fading(1 / 6),
        }


def _by_input(kind: str, parts: dict[str, Array]) -> dict[str, Array]:
    """Arrays with a last axis of inputs, as features such as "known 0 anomaly"."""
    return {f"{kind} {j}{name}": part[..., j] for name, part in parts.items() for j in range(part.shape[-1])}
