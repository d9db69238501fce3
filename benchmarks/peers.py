"""Generic learners as a careful user would set them up, to run beside curvelearn on the same rows.

Each takes (X, y, X_new), with X a dict of columns, and returns predictions on y's grid.
"""

import warnings

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import RidgeCV
from sklearn.neural_network import MLPRegressor


def interpolated(sample):
    """(n, m) values with gaps bridged by straight lines."""
    values = np.asarray(sample).reshape(len(sample), -1)
    if not np.isnan(values).any():
        return values
    frame = pd.DataFrame(values).interpolate(axis=1, limit_direction="both")
    return frame.fillna(frame.mean()).to_numpy()


def blocks(X, X_new):
    """Standardised (train, new) arrays for curves and for scalars. A curve weighs as much as one scalar."""
    if not isinstance(X, dict):
        X, X_new = {"x": X}, {"x": X_new}
    curves, scalars = [], []
    for name, column in X.items():
        if getattr(column, "ndim", 1) > 1:
            old, new = interpolated(column), interpolated(X_new[name])
            curves.append([np.nan_to_num(part - old.mean(0)) / np.sqrt(old.var(0).sum()) for part in (old, new)])
        elif np.asarray(column).dtype.kind in "fiu":
            mean, std = np.nanmean(column), np.nanstd(column) or 1
            scalars.append([np.nan_to_num((np.c_[part] - mean) / std) for part in (column, X_new[name])])
        else:
            scalars.append([1.0 * (np.c_[part] == pd.unique(column)) for part in (column, X_new[name])])
    return curves, scalars


def flat(X, X_new):
    curves, scalars = blocks(X, X_new)
    return [np.hstack(parts) for parts in zip(*curves, *scalars, strict=True)]


def mean_curve(X, y, X_new):
    return np.tile(interpolated(y).mean(0), (len(flat(X, X_new)[1]), 1))


def ridge(X, y, X_new):
    old, new = flat(X, X_new)
    return RidgeCV(np.logspace(-4, 4, 17)).fit(old, interpolated(y)).predict(new)


def kernel_ridge(X, y, X_new):
    """A Gaussian kernel; 6 widths and 14 ridges by exact leave-one-out."""
    old, new = flat(X, X_new)
    values = interpolated(y)
    mean, distances = values.mean(0), cdist(old, old, "sqeuclidean")
    best = (np.inf, None, None)
    for width in np.median(distances) * np.array([0.25, 1, 3, 10, 30, 100]):
        spectrum, vectors = np.linalg.eigh(np.exp(-distances / width))
        rotated = vectors.T @ (values - mean)
        for penalty in np.logspace(-6, 0.5, 14):
            dual = vectors @ (rotated / (spectrum + penalty)[:, None])
            error = np.mean((dual / (vectors**2 @ (1 / (spectrum + penalty)))[:, None]) ** 2)
            if error < best[0]:
                best = (error, width, dual)
    return mean + np.exp(-cdist(new, old, "sqeuclidean") / best[1]) @ best[2]


def extra_trees(X, y, X_new):
    old, new = flat(X, X_new)
    trees = ExtraTreesRegressor(200, max_features=0.5, min_samples_leaf=2, random_state=0)
    return trees.fit(old, interpolated(y)).predict(new)


def fitted_mlp(inputs, standardised):
    network = MLPRegressor(
        hidden_layer_sizes=(128, 128),
        batch_size=min(32, len(inputs) * 3 // 4),
        learning_rate_init=0.003,
        early_stopping=True,
        n_iter_no_change=30,
        max_iter=1000,
        random_state=0,
    )
    return network.fit(inputs, standardised)


def mlp(X, y, X_new):
    old, new = flat(X, X_new)
    values = interpolated(y)
    mean, spread = values.mean(0), np.sqrt(values.var(0).mean())
    return mean + spread * fitted_mlp(old, (values - mean) / spread).predict(new)


def lightgbm(X, y, X_new):
    """One row for each (curve, time); stopped early on a fifth of the curves, then refitted on all."""
    import lightgbm as lgb

    curves, scalars = blocks(X, X_new)
    values = np.asarray(y)
    n, m = values.shape
    scores = [[PCA(min(6, *old.shape)).fit(old).transform(part) for part in (old, new)] for old, new in curves]

    def long(side):
        whole = np.hstack([pair[side] for pair in (*scores, *scalars)])
        at_time = [pair[side][:, np.linspace(0, pair[side].shape[1] - 1, m).round().astype(int)] for pair in curves]
        return np.column_stack([np.tile(y.grid, len(whole)), *(part.ravel() for part in at_time), whole.repeat(m, 0)])

    table, target = long(0), values.ravel()
    seen = ~np.isnan(target)
    held = (np.random.default_rng(0).permutation(n) < n // 5).repeat(m)
    settings = {"learning_rate": 0.05, "verbose": -1}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        train, check = (lgb.Dataset(table[seen & part], target[seen & part]) for part in (~held, held))
        trial = lgb.train(settings, train, 2000, [check], callbacks=[lgb.early_stopping(50, verbose=False)])
        booster = lgb.train(settings, lgb.Dataset(table[seen], target[seen]), trial.best_iteration)
    return booster.predict(long(1)).reshape(-1, m)


def error(predicted, actual):
    """RMSE over the observed points."""
    return float(np.sqrt(np.nanmean((predicted - np.asarray(actual).reshape(predicted.shape)) ** 2)))
