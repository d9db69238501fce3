"""Whether the other variables explain readings that break a rule. Those are real, and are kept."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.preprocessing.outliers.rules import MILD

COMMON_SHARE, COMMON_EPISODES = 0.2, 10
CHANCE = 0.01  # the level of the tests
RECORD = 0.15  # of a variable's range, by which it passes its record in a heat wave
LEAST_VOTERS = 4  # rows at a level, so that their median is not the reading in doubt
LEAST_REGRESSION_ROWS, MAX_REGRESSION_ROWS = 10, 1_000
LEAST_SKILL = 0.02  # the share of the variance that a regression must explain, to explain anything
TAIL = 0.1  # the share of rows that a regression may put further out than one of severity one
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


def resembles_its_level(doubted: Array, episodes: Array, levels: Array, values: Array) -> Array:
    """Rows whose `doubted` readings lie much nearer to their level's median than to all rows', as a control's do."""
    suspect = np.asarray(doubted.any(axis=1))
    voters = ~(suspect & np.append(False, suspect[:-1] & (np.diff(episodes) == 0)))  # an episode counts once
    table, own, explained = pd.DataFrame(values[voters]), values[suspect], np.zeros(len(suspect), bool)

    def distances(medians: Array) -> Array:
        return np.where(doubted[suspect], np.nan_to_num(np.abs(own - medians), nan=np.inf), 0).sum(axis=1)

    overall = distances(table.median().to_numpy())
    for codes in levels.T:
        by_level = table.groupby(codes[voters])
        medians = by_level.median().where(by_level.count() >= LEAST_VOTERS).reindex(codes[suspect])
        explained[suspect] |= distances(medians.to_numpy()) < overall / 3
    return explained


def is_a_moved_peak(values: Array) -> Array:
    """Rows that reach no further than most do, where rows peak at such different times that their median does not."""
    explained, table = np.zeros(len(values), bool), pd.DataFrame(values)
    deviations = table - table.median().median()
    for signed in (deviations, -deviations):
        heights = signed.max(axis=1)
        if heights.median() > 2 * signed.median().abs().max():
            explained |= (deviations.abs().max(axis=1) < 2 * heights.median()).to_numpy()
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
        train, test = subsample(np.flatnonzero(fold_of != fold), MAX_TREE_ROWS), fold_of == fold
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


def follows_a_regression(
    doubted: Array, episodes: Array, predictors: Array, deviations: Array, severities: Array
) -> Array:
    """Episodes that a ridge regression on the other rows foresees: it nearly reaches them, or goes furthest their way.

    The second is asked of a long tail, which no regression reaches. The greater a row's severity, the further it must
    go, and beyond a mild one it must be reached. Among many episodes a few pass by chance, so half of them must.
    """
    from sklearn.linear_model import RidgeCV

    suspect, explained = doubted.any(axis=1), np.zeros(len(doubted), bool)
    train, targets = subsample(np.flatnonzero(~suspect), MAX_REGRESSION_ROWS), np.arcsinh(np.nan_to_num(deviations))
    if len(train) < LEAST_REGRESSION_ROWS or not predictors.shape[1]:
        return explained
    predictors = (predictors - predictors[train].mean(axis=0)) / np.maximum(predictors[train].std(axis=0), 1e-9)
    predictors = predictors.clip(-MILD, MILD)
    ridge = RidgeCV(np.logspace(-1, 3, 5)).fit(predictors[train], targets[train])
    if -ridge.best_score_ >= (1 - LEAST_SKILL) * targets[train].var(axis=0).mean():
        return explained
    usual, predicted = (ridge.predict(predictors[rows]).reshape(-1, targets.shape[1]) for rows in (train, suspect))
    own, episode_of = targets[suspect] * doubted[suspect], np.unique(episodes[suspect], return_inverse=True)[1]
    left = np.abs(own - predicted.clip(targets.min(axis=0), targets.max(axis=0))) * doubted[suspect]
    reached = np.bincount(episode_of, left.sum(axis=1)) < np.bincount(episode_of, np.abs(own).sum(axis=1)) / 4
    ranks = (own @ usual.T >= np.vecdot(own, predicted)[:, None]).sum(axis=1) + 1
    surprise = np.log(ranks / (len(train) + 1) * severities[suspect] / TAIL)
    furthest = (np.bincount(episode_of, surprise) < 0) & (np.bincount(episode_of, severities[suspect] > MILD) == 0)
    explained[suspect] = (reached | furthest)[episode_of] if (reached | furthest).mean() >= 0.5 else False
    return explained


def rests_on_a_bound(stuck: Array, episodes: Array, values: Array) -> Array:
    """Which stuck readings are at the highest or lowest value, if that recurs, as a turbine's rated power does."""
    bounds = [np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)]
    holders = [np.flatnonzero((values == bound).any(axis=1)) for bound in bounds]
    recurs = [len(np.unique(episodes[rows])) > 1 for rows in holders]
    return np.isin(stuck, np.compress(recurs, bounds))


def keeps_its_time(times: Array, values: Array, all_times: Array) -> bool:
    """Whether spikes of varied height recur in one part of the curve, as a price does at the evening peak."""
    count, share = len(np.unique(values)), np.mean((all_times >= times.min()) & (all_times <= times.max()))
    return bool(count >= 4 and share <= 0.25 and count * share ** (count - 1) < CHANCE)
