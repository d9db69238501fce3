"""The models to compare: labelled, seeded, and told whether rows are in time order."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import pandas as pd
from sklearn.base import BaseEstimator

from curvelearn.data.checks import listing
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.outside import seeded
from curvelearn.models.registry import MODELS, make_model

ModelsLike: TypeAlias = str | BaseEstimator | Sequence[str | BaseEstimator] | Mapping[str, str | BaseEstimator]
MEAN_CURVE = "mean_curve"


def labelled(models: ModelsLike) -> dict[str, Any]:
    """Each model by its label."""
    if isinstance(models, str) or not pd.api.types.is_list_like(models):
        models = [models]
    found: dict[str, Any] = {}
    for label, model in models.items() if isinstance(models, Mapping) else ((None, model) for model in models):
        estimator = make_model(model) if isinstance(model, str) else model
        if isinstance(model, type) or not all(hasattr(estimator, part) for part in ("fit", "predict", "get_params")):
            raise ValueError(f"models holds {model!r}. Give short names ({listing(MODELS, 20)}) or estimator objects.")
        stem = str(label) if label is not None else model.lower() if isinstance(model, str) else _short_name(model)
        if stem == MEAN_CURVE:
            raise ValueError(f"The label {MEAN_CURVE!r} is taken by the reference row. Choose another.")
        labels = (stem, *(f"{stem} ({number})" for number in range(2, len(found) + 2)))
        found[next(label for label in labels if label not in found)] = estimator
    if not found:
        raise ValueError("models is empty. Give at least one, such as ['linear'].")
    return found


def _short_name(model: Any) -> str:
    for name, (class_name, implied) in MODELS.items():
        is_ours = isinstance(model, CurveModel) and type(model).__name__ == class_name
        if is_ours and all(getattr(model, key) == value for key, value in implied.items()):
            return name
    return type(model).__name__


def configured(model: BaseEstimator, seed: int, time_ordered: bool) -> Any:
    """A copy that is seeded and, like any model inside it, knows whether rows are in time order."""
    ordered = [key for key in model.get_params() if key.split("__")[-1] == "time_ordered" and time_ordered]
    return seeded(model, seed).set_params(**dict.fromkeys(ordered, True))
