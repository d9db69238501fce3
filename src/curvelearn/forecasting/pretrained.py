"""Amazon's pretrained Chronos-2 as a member. It needs no fitting, so its share follows its latest forecasts alone."""

from functools import cache, lru_cache
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.forecasting import gaps
from curvelearn.forecasting.dates import day_types
from curvelearn.forecasting.examples import Requests
from curvelearn.forecasting.features import Featuriser
from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.quantile_network import LEVELS, pinball_loss
from curvelearn.forecasting.timeline import Timeline

NAME = "amazon/chronos-2"
CONTEXT_POINTS = 2_048
SHARES = np.linspace(0, 1, 21)
USUAL_SHARE, PRIOR_STRENGTH, HALF_LIFE = 0.35, 2.0, 20
TRIED_PERIODS, TRIED_SITES = 10, 4  # each try takes as long as a forecast


@cache
def pipeline() -> Any:
    try:
        from chronos import Chronos2Pipeline
    except ImportError:
        raise ValueError(
            'The member "chronos" needs the extra of that name. In a clone, run: pip install ".[chronos]"'
        ) from None
    try:
        return Chronos2Pipeline.from_pretrained(NAME, device_map="cpu")
    except OSError as error:
        raise ValueError(f"{NAME} could not be downloaded from huggingface.co. Check the network. ({error})") from None


def forecast(panel: Panel, timeline: Timeline, featuriser: Featuriser, requests: Requests) -> Array:
    """(n, points, levels); NaN before the origin. A site's horizons from one origin are forecast together."""
    points, result = panel.points, np.full((len(requests.rows), panel.points, len(LEVELS)), np.nan)
    origins, origin_of = np.unique(np.c_[requests.rows, requests.current, requests.cuts], axis=0, return_inverse=True)
    for number, (row, period, cut) in enumerate(origins):
        own = np.flatnonzero(origin_of == number)
        back, ahead = -(-CONTEXT_POINTS // points), int(requests.leads[own].max())
        window = panel.window(period - back, period + ahead, panel.sites[[row]]).values[0]
        periods = np.arange(period - back, period + ahead)
        off = np.broadcast_to(day_types(timeline, periods)[1][:, None, None], (*window.shape[:2], 1))
        table = np.concatenate([window[..., [0, *featuriser.past, *featuriser.known]], off], 2).reshape(
            len(periods) * points, -1
        )
        origin, n_observed = back * points + cut, 1 + len(featuriser.past)
        history, future = table[origin - CONTEXT_POINTS : origin], table[origin:, n_observed:]
        if (seen := ~np.isnan(history[:, 0])).any():
            history = history[seen.argmax() :]
            line = np.full((ahead * points, len(LEVELS)), np.nan)
            line[cut:] = _predict(history.tobytes(), future.tobytes(), n_observed, table.shape[1])
            result[own] = line.reshape(ahead, points, -1)[requests.leads[own] - 1]
    return result


@lru_cache(maxsize=4 * TRIED_PERIODS * TRIED_SITES)
def _predict(history: bytes, future: bytes, n_observed: int, n_variables: int) -> Array:
    """The arrays come as bytes for the cache: today's forecast is asked for again when it is scored tomorrow."""
    past = np.frombuffer(history).reshape(-1, n_variables).T.copy()
    known = np.frombuffer(future).reshape(-1, n_variables - n_observed).T.copy()
    task = {
        "target": past[0],
        "past_covariates": {str(j): past[j] for j in range(1, n_variables)},
        "future_covariates": {str(j): values for j, values in enumerate(known, n_observed)},
    }
    quantiles, _ = pipeline().predict_quantiles([task], known.shape[1], LEVELS.tolist())
    return np.sort(quantiles[0][0].numpy(), axis=1)


def worth_trying(wanted: Array, losses: Panel) -> Array:
    """Of the (sites, periods) that have no losses yet, the latest ones of the first few sites."""
    sites = (wanted | losses.observed)[:, -TRIED_PERIODS:].any(axis=1)
    latest = np.arange(wanted.shape[1]) >= wanted.shape[1] - TRIED_PERIODS
    return wanted & latest & (np.cumsum(sites) <= TRIED_SITES)[:, None]


def mixed(own: Array, chronos: Array, share: float) -> Array:
    """The weighted mean of two sets of quantiles. Where the response has always been the same, it stays so."""
    return np.where(np.isnan(chronos) | (own[..., :1] == own[..., -1:]), own, own + share * (chronos - own))


def losses(own: Array, chronos: Array, actual: Array) -> Array:
    """(n, shares) each period's mean pinball loss, with each share of Chronos."""
    actual = np.where(np.isnan(chronos[..., 0]), np.nan, actual)
    by_share = [pinball_loss(actual, mixed(own, chronos, share), LEVELS) for share in SHARES]
    return gaps.mean(np.stack(by_share, axis=2), 1)


def share(record: Panel) -> float:
    """The one that has done best of late, each site at its own scale, drawn towards the usual one."""
    values = record.values[:, ::-1, 0]
    scaled = gaps.mean(gaps.ratio(values, gaps.mean(values, (1, 2))[:, None, None]), 0)
    total = gaps.recency(len(scaled), HALF_LIFE) @ gaps.filled(scaled)
    return float(SHARES[np.argmin(total + PRIOR_STRENGTH * (SHARES - USUAL_SHARE) ** 2)])
