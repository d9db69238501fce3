"""Every model by its short name."""

from typing import TYPE_CHECKING, Any

import curvelearn

if TYPE_CHECKING:
    from curvelearn.models.base import CurveModel

MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "auto": ("CurveRegressor", {}),
    "ffdnn": ("DirectNetworkRegressor", {}),
    "ffbnn": ("BasisNetworkRegressor", {}),
    "nnbb": ("CoefficientNetworkRegressor", {"output": "basis", "loss": "coefficients"}),
    "nnss": ("CoefficientNetworkRegressor", {"output": "scores", "loss": "coefficients"}),
    "nnbr": ("CoefficientNetworkRegressor", {"output": "basis", "loss": "response"}),
    "nnsr": ("CoefficientNetworkRegressor", {"output": "scores", "loss": "response"}),
    "linear": ("LinearRegressor", {}),
    "additive": ("AdditiveRegressor", {}),
    "quadratic": ("QuadraticRegressor", {}),
    "index": ("IndexRegressor", {}),
    "kernel": ("KernelRegressor", {}),
    "nn": ("GridNetworkRegressor", {}),
    "fnn": ("ScoreNetworkRegressor", {}),
}


def make_model(name: str, **settings: Any) -> "CurveModel":
    """A model by its short name, such as "ffbnn". Keywords go to its constructor."""
    from curvelearn.data.checks import check_choice, listing

    name = name.lower() if isinstance(name, str) else name
    check_choice("The model's name", name, MODELS)
    class_name, implied = MODELS[name]
    model_class = getattr(curvelearn, class_name)
    known = model_class().get_params(deep=False)
    if unknown := [key for key in settings if key not in known]:
        raise ValueError(f"{name!r} has no setting {listing(unknown)}. It has {listing(known, 40)}.")
    return model_class(**implied | settings)
