"""The `terms` and `window` settings: how each input curve enters a model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from curvelearn.data.checks import check_choice, listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.sample import Sample
from curvelearn.preprocessing.dataset import Dataset

TermsLike: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]]


def setting_for(setting: Any, name: str, default: Any = None) -> Any:
    """One input's value of a setting that is either common to all or a dict by input."""
    return setting.get(name, default) if isinstance(setting, Mapping) else setting


def kinds_for(terms: Any, name: str) -> list[Any]:
    kinds = setting_for(terms, name, "integral")
    return list(kinds) if isinstance(kinds, list | tuple) else [kinds]


def having(terms: Any, kind: str, data: Dataset) -> list[str]:
    """The input curves that have one kind of term."""
    return [name for name in data.encoder.functions if kind in kinds_for(terms, name)]


def check_names(what: str, setting: Any, inputs: Inputs) -> None:
    curves = [name for name, column in inputs.columns.items() if isinstance(column, Sample)]
    if isinstance(setting, Mapping) and (unknown := [name for name in setting if name not in curves]):
        known = f"The input curves are {listing(curves, 20)}." if curves else "X has no curves."
        raise ValueError(f"{what} names {listing(unknown)}, which is not an input curve. {known}")


def check_terms(terms: Any, allowed: Iterable[str], inputs: Inputs, y: FunctionalData) -> None:
    check_names("terms", terms, inputs)
    for name, column in inputs.columns.items():
        kinds = kinds_for(terms, name)
        for kind in kinds or [None]:
            check_choice("Each of terms", kind, allowed)
        if {"integral", "historical"} <= set(kinds):
            raise ValueError(
                f"terms gives {name!r} an integral term, which already holds its historical one. Drop one."
            )
        on_surfaces = isinstance(column, Sample) and not (isinstance(column, Curves) and isinstance(y, Curves))
        if on_surfaces and set(kinds) != {"integral"}:
            raise ValueError(f"Concurrent and historical terms need curves, not Surfaces. Give {name!r} 'integral'.")
