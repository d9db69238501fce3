"""Any scikit-learn regressor as a member of the blend."""

from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.multioutput import MultiOutputRegressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from curvelearn._typing import Array
from curvelearn.functional.fpca import MAX_COMPONENTS
from curvelearn.models.ensemble.trees import Forest
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.folds import Folds

MOST_SINGLE_OUTPUTS = 10  # for a regressor that must be fitted to each component in turn


@dataclass(frozen=True, eq=False)
class AffinePredictor:
    slopes: Array
    intercept: Array

    def predict(self, features: Features) -> Array:
        return self.intercept + features.table(MAX_COMPONENTS) @ self.slopes


@dataclass(frozen=True, eq=False)
class EstimatorPredictor:
    """A fitted regressor that cannot be put as plain arrays, and so cannot be saved."""

    estimator: Any
    components: Array
    mean: Array

    def predict(self, features: Features) -> Array:
        return self.of_table(features.table(MAX_COMPONENTS)) if len(features) else np.empty((0, len(self.mean)))

    def _stored(self) -> NoReturn:
        inner = self.estimator.estimator if isinstance(self.estimator, MultiOutputRegressor) else self.estimator
        name = type(inner).__name__
        raise ValueError(
            f"A blend with {name} in it cannot be saved, as loading it would have to run code. Linear models, trees "
            "and forests can be. Leave it out of models, or keep the blend with pickle, for your own use only."
        )

    def of_table(self, table: Array) -> Array:
        return self.mean + self.estimator.predict(table).reshape(len(table), -1) @ self.components


@dataclass(frozen=True)
class OutsideMember:
    """A regressor from the inputs' scores and scalars to the scores of the response."""

    estimator: BaseEstimator

    def fit_folds(self, folds: Folds) -> Trained:
        return Trained(self._fit(folds.data), [self._fit(fold.training) for fold in folds])

    def _fit(self, data: Dataset) -> Predictor:
        estimator = seeded(self.estimator, data.seed)
        extras = {}
        if np.ptp(data.weights) > 1e-9 and has_fit_parameter(estimator, "sample_weight"):
            extras["sample_weight"] = data.weights
        elif np.ptp(data.weights) > 1e-9:  # each row is taken about as often as it weighs
            data = data[np.searchsorted(np.cumsum(data.weights), np.arange(0.25, len(data), 0.5))]
        several = get_tags(estimator).target_tags.multi_output
        mean, components, scores = data.response_components(MAX_COMPONENTS if several else MOST_SINGLE_OUTPUTS)
        table = data.features.table(MAX_COMPONENTS)
        if not len(components):
            return AffinePredictor(np.zeros((table.shape[1], len(mean))), mean)
        # The scores have a total variance of about one, as a regressor's default settings expect.
        scale = np.sqrt(len(mean))
        targets, components = scores / scale, components * scale
        estimator = estimator if several or len(components) == 1 else MultiOutputRegressor(estimator)
        with config_context(enable_metadata_routing=False):
            estimator.fit(table, targets if len(components) > 1 else targets[:, 0], **extras)
        return _as_arrays(EstimatorPredictor(estimator, components, mean), data.features)


def seeded(estimator: BaseEstimator, seed: int) -> Any:
    """A copy in which every part that has no seed takes this one."""
    settings = estimator.get_params().items()
    unseeded = [key for key, value in settings if key.split("__")[-1] == "random_state" and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed % 2**32))


def _as_arrays(fitted: EstimatorPredictor, features: Features) -> Predictor:
    """The same predictor as plain arrays, if it is affine or a mean of trees."""
    # They are compared off the training rows, on which all deep trees agree.
    some = features[:200]
    features = Features({}, {name: -1.5 * part for name, part in some.scores.items()}, -1.5 * some.scalars[::-1])
    table = features.table(MAX_COMPONENTS)
    trees = [getattr(tree, "tree_", None) for tree in getattr(fitted.estimator, "estimators_", [fitted.estimator])]
    if all(trees) and all(tree.n_outputs == len(fitted.components) for tree in trees if tree):
        plain: Predictor = Forest.of(trees, fitted.components, fitted.mean, MAX_COMPONENTS)
    else:
        corners = fitted.of_table(np.eye(table.shape[1] + 1, table.shape[1], -1))
        plain = AffinePredictor(corners[1:] - corners[0], corners[0])
    return plain if np.allclose(plain.predict(features), fitted.of_table(table), rtol=0, atol=1e-5) else fitted
