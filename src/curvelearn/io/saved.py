"""One view of whatever was saved: a model or a store, of one response or several, fitted on files or in Python."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.fpca import FPCA
from curvelearn.io.cases import Cases
from curvelearn.io.new_data import UNNAMED_RESPONSE
from curvelearn.io.recipe import Recipe
from curvelearn.io.settings import FileSettings
from curvelearn.io.variables import Role
from curvelearn.models.base import CurveModel
from curvelearn.models.mixed.effects import SubjectEffects
from curvelearn.preprocessing.encoders import CategoryEncoder
from curvelearn.sites.store import SiteStore

Saved: TypeAlias = CurveModel | SiteStore


def typical(model: Saved) -> Any:
    """The model itself; for a store, one of its models."""
    return model.first if isinstance(model, SiteStore) else model


def single_models(model: Saved) -> dict[str, Any]:
    """The fitted model, or store, of each response, by name."""
    if (parts := model.responses_) is not None:
        return {str(name): part for name, part in parts.items()}
    return {typical(model).response_.support.name or UNNAMED_RESPONSE: model}


def for_each_site(model: Saved, cases: Cases, call: Callable[[Any, Cases], Any]) -> Any:
    """`call(model, cases)`; for a store, that for each site's model and rows, joined in the order of the cases.

    Loading a site's model takes longer than using it, so one call should do all that is wanted of it.
    """
    if isinstance(model, SiteStore):
        return model.apply(lambda own, rows: call(own, cases[rows]), cases.X)
    return call(model, cases)


def recipe_of(model: Saved) -> Recipe:
    """The recipe that was saved with a model; for one fitted in Python, what its inputs imply."""
    if isinstance(model, SiteStore):
        if model.by is None:
            raise ValueError(f"{model.path} does not say which column names the sites. Fit it with by= a column of X.")
        recipe = model.recipe if isinstance(model.recipe, Recipe) else recipe_of(model.first)
        return replace(recipe, inputs=recipe.inputs | {model.by: Role("category")})
    if saved := getattr(model, "recipe_", None):
        return saved
    responses = {name: part.response_.fpca for name, part in single_models(model).items()}
    numbers = {name: Role("number") for name, part in single_models(model).items() if part.response_.holds_numbers}
    functions = [*model.encoder_.functions.values(), *responses.values()]
    times = [
        encoder.support.axis.name
        for encoder in functions
        if not encoder.support.is_surface and encoder.support.axis.name
    ]
    inputs = {name: _role(encoder) for name, encoder in model.encoder_.passed.items()}
    effects = subjects_of(model)
    settings = FileSettings(time=tuple(times[:1]), groups=effects.names[0] if effects else None)
    return Recipe(settings, inputs, {name: _role(encoder) for name, encoder in responses.items()} | numbers)


def subjects_of(model: CurveModel) -> SubjectEffects | None:
    """What a model knows of subjects; with several responses, for the first."""
    return getattr(next(iter(single_models(model).values())), "subjects_", None)


def groups_for(model: CurveModel, cases: Cases) -> Array | None:
    """The cases' subjects, if the model can use them."""
    return cases.groups if subjects_of(model) else None


def _role(encoder: object) -> Role:
    if isinstance(encoder, FPCA):
        grid = encoder.support
        return Role("surface") if grid.is_surface else Role("curve", grid=np.array(grid.axis.domain))
    if isinstance(encoder, CategoryEncoder):
        return Role("category", tuple(filter(None, encoder.levels)))
    return Role("number")


def predictions(
    model: Saved, cases: Cases, level: float | None, simultaneous: bool, at: Sequence[str] | None
) -> dict[str, Any]:
    """The arguments of `prediction_blocks`. Any responses that the cases have are taken as given."""

    def predict(own: Any, rows: Cases) -> dict[str, Any]:
        singles = (own.responses_ or {}).items()
        times = {name: at for name, part in singles if not part.response_.holds_numbers} if singles else at
        where = {"at": times, "groups": groups_for(own, rows)} | (
            {"given": responses_for(own, rows)} if rows.responses else {}
        )
        results = {"predicted": own.predict(rows.X, **where)}
        if level is not None:
            results["band"] = own.predict_band(rows.X, level, simultaneous, **where)
        if hasattr(own, "outside_range"):
            results["outside"] = own.outside_range(rows.X)
        return results

    return for_each_site(model, cases, predict)


def responses_for(model: Any, cases: Cases) -> Any:
    """The cases' responses, as the model takes them: in `given`, or in `update`."""
    if model.responses_ is None:
        return cases.y
    return {name: cases.responses[str(name)] for name in model.responses_ if str(name) in cases.responses}
