"""Whether the other variables explain readings that break a rule. Those are real, and are kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.rows import thinned

MILD = 10.0  # a mere coincidence can explain a severity up to this
COMMON_SHARE, COMMON_EPISODES = 0.2, 10
CHANCE = 0.01  # the level of the tests
RECORD = 0.15  # of a variable's range, by which it passes its record in a heat wave
MAX_TREE_ROWS, TREE_FOLDS = 5_000, 5


@dataclass(frozen=True, eq=False)
class Context:
    """What else is known of some rows: those with a suspect reading, and enough others to compare them with.

    rows : their positions in the data, in order
    numbers : (rows, p) the other variables, a curve by its mean, highest and lowest deviation. NaN where unknown
    levels : (rows, q) the code of each category
    """

    rows: Array
    numbers: Array
    levels: Array


def is_common(suspect: Array, episodes: Array, share: float) -> bool:
    """Whether it happens so often that it is how the thing behaves, as with a machine that is idle on some days."""
    return share >= COMMON_SHARE and len(np.unique(episodes[suspect])) >= COMMON_EPISODES


def fills_a_level(suspect: Array, episodes: Array, levels: Array) -> Array:
    """Rows at a level, such as a control, nearly all of whose rows are suspect."""
    explained = np.zeros(len(suspect), bool)
    for codes in levels.T:
        counts, hits = np.bincount(codes), np.bincount(codes, suspect)
        unlikely = len(counts) * suspect.mean() ** hits < CHANCE
        filled = (unlikely & (hits >= np.maximum(2, 0.9 * counts)))[codes]
        # A fault that lasts can cover a level too, but it does not begin and end with the level.
        explained |= filled & ~np.isin(episodes, episodes[suspect & ~filled])
    return explained


def follows_a_pattern(suspect: Array, episodes: Array, context: Context) -> Array:
    """Rows that a decision tree foresees from other episodes, as a shop's closing is foreseen from the weekday."""
    explained = np.zeros(len(suspect), bool)
    labels, numbered = np.unique(episodes[suspect], return_inverse=True)
    if len(labels) < 3 or not context.numbers.shape[1] + context.levels.shape[1]:
        return explained
    from scipy.special import bdtrc
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    fold_of = rng.integers(TREE_FOLDS, size=len(suspect))
    fold_of[suspect] = numbered % TREE_FOLDS
    # A gap must say nothing: a logger that fails in one channel often fails in another.
    numbers = pd.DataFrame(context.numbers).sample(frac=1, random_state=rng).ffill().bfill().sort_index().fillna(0)
    for fold in range(TREE_FOLDS):
        train, test = thinned(np.flatnonzero(fold_of != fold), MAX_TREE_ROWS), fold_of == fold
        shares = [_shares_by_level(codes, suspect, train) for codes in context.levels.T]
        table = np.column_stack([numbers.clip(-1e30, 1e30), *shares])
        tree = DecisionTreeClassifier(min_samples_leaf=2, max_depth=6, random_state=0).fit(table[train], suspect[train])
        explained[test] = tree.predict(table[test]) if test.any() else False
    base, hits, calls = suspect.mean(), (explained & suspect).sum(), explained.sum()
    skilful = hits > calls * (base + 0.6 * (1 - base)) and bdtrc(hits - 1, calls, base) < CHANCE
    return explained & skilful


def _shares_by_level(codes: Array, suspect: Array, train: Array) -> Array:
    """For each row, the share of suspects at its level. It orders the levels, so that one split can part them."""
    counts, hits = (np.bincount(codes[train], weights, codes.max() + 1) for weights in (None, suspect[train]))
    return (hits / np.maximum(counts, 1))[codes]


def scales_with_a_number(suspect: Array, sizes: Array, numbers: Array) -> Array:
    """Rows whose size follows a number as it does in the other rows, as a dilution's follows its concentration."""
    explained = np.zeros(len(suspect), bool)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_sizes, candidates = np.log(sizes), [*numbers.T, *np.log(numbers).T]
    for number in candidates:
        known = ~suspect & np.isfinite(number) & np.isfinite(log_sizes)
        if known.sum() < 5 or not np.ptp(number[known]) or not np.ptp(log_sizes[known]):
            continue
        along, actual = number - number[known].mean(), log_sizes - log_sizes[known].mean()
        if abs(np.corrcoef(along[known], actual[known])[0, 1]) > 0.5:
            slope = along[known] @ actual[known] / (along[known] @ along[known])
            with np.errstate(invalid="ignore"):
                explained |= np.abs(actual - slope * along) < np.abs(actual) / 3
    return explained


def coincides(suspect: Array, episodes: Array, numbers: Array) -> Array:
    """Rows in which another variable is extreme too, as in a heat wave: in episode after episode, or by a long way."""
    from scipy.special import gammaincc

    explained, episode_of = np.zeros(len(suspect), bool), np.unique(episodes[suspect], return_inverse=True)[1]
    is_rare = suspect.mean() < COMMON_SHARE  # or else there are too few other rows to set a record
    for number in (*numbers.T, *-numbers.T):
        others, own = np.sort(number[~suspect & ~np.isnan(number)]), np.nan_to_num(number[suspect], nan=-np.inf)
        if not len(others):
            continue
        rarity = np.log((len(others) + 1) / (len(others) + 1 - np.searchsorted(others, own)))
        by_episode = np.bincount(episode_of, rarity) / np.bincount(episode_of)
        recurs = 2 * numbers.shape[1] * gammaincc(len(by_episode), by_episode.sum()) < CHANCE  # Fisher's method
        explained[suspect] |= recurs & (by_episode.mean() > np.log(10)) & (rarity > np.log(5))
        explained[suspect] |= is_rare & (own > others[-1] + RECORD * np.ptp(others))
    # Among many episodes, a few meet a record by chance.
    most = len(np.unique(episodes[explained])) > len(np.unique(episode_of)) / 2 and explained.sum() > suspect.sum() / 3
    return explained & most


def keeps_its_time(times: Array, values: Array, all_times: Array) -> bool:
    """Whether spikes of varied height recur in one part of the curve, as a price does at the evening peak."""
    if len(np.unique(values)) < 4:
        return False
    first, last = np.quantile(times, [0, 1])
    share = np.mean((all_times >= first) & (all_times <= last))
    return bool(share <= 0.25)
