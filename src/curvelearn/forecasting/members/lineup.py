"""Which members a forecaster blends."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from curvelearn.data.checks import check_choice
from curvelearn.forecasting.members.boosting import Boosting
from curvelearn.forecasting.members.curves import CurveMember
from curvelearn.forecasting.members.linear import Concurrent, Lasso, Persistence, Profile
from curvelearn.forecasting.members.network import PointNetwork
from curvelearn.forecasting.members.protocols import Member
from curvelearn.models.base import CurveModel
from curvelearn.models.gaussian.kernel import KernelRegressor
from curvelearn.models.registry import MODELS, make_model

ModelsLike: TypeAlias = str | CurveModel | Sequence[str | CurveModel] | None
CHRONOS = "chronos"
DEFAULT: dict[str, Member] = {
    "profile": Profile.fit,
    "persistence": Persistence.fit,
    "boosting": Boosting.fit,
    "lasso": Lasso.fit,
    "concurrent": Concurrent.fit,
    "network": PointNetwork.fit,
    "kernel": partial(CurveMember.fit, KernelRegressor(learning_rows=250, evaluations=15)),
}


def lineup(model: ModelsLike) -> tuple[dict[str, Member], bool]:
    """The members that are trained, by name, and whether Chronos joins them."""
    members: dict[str, Member] = {}
    items: list[Any] = list(model) if isinstance(model, list | tuple) else [] if model is None else [model]
    items = [item.lower() if isinstance(item, str) else item for item in items]
    for item in [item for item in items if item != CHRONOS] or ["auto"]:
        if isinstance(item, CurveModel):
            name = type(item).__name__
            members[f"{name} {len(members) + 1}" if name in members else name] = partial(CurveMember.fit, item)
            continue
        check_choice(
            "model (--model), unless it is one of curvelearn's models,", item, {**DEFAULT, CHRONOS: 0, **MODELS}
        )
        if item == "auto":
            members |= DEFAULT
        else:
            members[item] = DEFAULT.get(item) or partial(CurveMember.fit, make_model(item))
    return members, CHRONOS in items
