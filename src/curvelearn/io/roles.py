"""Give each variable of the files its role in a model, from the user's settings and from its values."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from curvelearn.data.checks import listing
from curvelearn.io import matching
from curvelearn.io.calendar import INPUT_NAMES
from curvelearn.io.logs import SERIES
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.subjects import names_subjects
from curvelearn.io.variables import Role, Variable, WideVariable

_UNUSABLE = {"empty": "not used: it has no value", "dates": "not used: it holds dates or times of day"}


class Assignment(NamedTuple):
    """By name: the variables to read, the role of each input and response, and why each of the rest is neither."""

    variables: dict[str, Variable]
    inputs: dict[str, Role]
    responses: dict[str, Role]
    unused: dict[str, str]


def as_in_files(settings: FileSettings, found: Collection[str]) -> FileSettings:
    """The settings, with each name of a variable spelt as the files spell it."""

    def spelt(option: str, names: Iterable[str], also: Iterable[str] = ()) -> tuple[str, ...]:
        known = [*found, *also]
        if unknown := [name for name in names if find(name, known) is None]:
            raise ValueError(
                f"{option} names {listing(unknown)}, but the files have {listing(dict.fromkeys(known), 30)}. "
                "A wide file's variable takes the file's name; to give it another, write NAME=FILE. "
                "If a column names the variable of each row, add --variable COLUMN."
            )
        return tuple(find(name, known) or name for name in names)

    calendar = INPUT_NAMES if settings.period else ()
    keys = ["id", *settings.time, *settings.id_columns]  # never inputs, so ignoring them is harmless
    by = SERIES if settings.period and find(settings.by, ["id"]) else settings.by
    named = replace(
        settings,
        response=spelt("--response", settings.response),
        inputs=spelt("--inputs", settings.inputs, calendar),
        ignore=spelt("--ignore", settings.ignore, [*calendar, *keys]),
        categorical=spelt("--categorical", settings.categorical),
        numeric=spelt("--numeric", settings.numeric),
        groups=spelt("--groups", [settings.groups])[0] if settings.groups else None,
        by=spelt("--by", [by])[0] if by else None,
    )
    if named.by and named.by == named.groups:
        raise ValueError("Each site is fitted alone, so --groups cannot name the same column as --by. Leave it out.")
    if both := [name for name in named.numeric if name in named.categorical]:
        raise ValueError(f"--numeric and --categorical both name {listing(both)}. Choose one.")
    others = (*named.inputs, *named.ignore, *named.categorical, named.groups, named.by)
    if clash := [name for name in named.response if name in others]:
        raise ValueError(f"{listing(clash)} is a response, so it cannot have another role. Name it only in --response.")
    return named


def assign_roles(found: Mapping[str, list[Variable]], named: FileSettings) -> Assignment:
    """The roles of the variables. `named` is what `as_in_files` gives."""
    variables = {name: matching.sole(found[name]) for name in named.response}
    responses = {name: variable.role(response=True) for name, variable in variables.items()}
    if empty := [name for name, role in responses.items() if role.kind == "empty"]:
        raise ValueError(f"The response {listing(empty)} has no value in any row, so there is nothing to learn from.")
    inputs, unused = {}, {}
    for name, candidates in found.items():
        if name in responses:
            continue
        if name == named.groups:
            variables[name], unused[name] = matching.sole(candidates), "groups: its rows stay together in validation"
        elif name == named.by:
            variables[name], inputs[name] = matching.sole(candidates), Role("category")
        elif name in named.ignore or (named.inputs and name not in named.inputs):
            unused[name] = "ignored"
        else:
            variable = matching.sole(candidates)
            names_series = named.period and (name == SERIES or find(name, [named.id or ""]))
            if name in named.categorical or names_series:
                role = variable.role(categorical=True)
            else:
                role = variable.role(categorical=False if name in named.numeric else None)
            known = find(name, [*named.inputs, *named.as_scalars, *named.numeric]) or names_subjects(name)
            if role.kind == "number" and not known:
                _refuse_beside_response(variable, [variables[response] for response in responses])
            if role.kind in _UNUSABLE:
                unused[name] = _UNUSABLE[role.kind]
            else:
                variables[name], inputs[name] = variable, role
    return Assignment(variables, inputs, responses, unused)


def _refuse_beside_response(variable: Variable, responses: list[Variable]) -> None:
    """A number in the response's wide file is most likely its total or a mistyped time, and would leak it."""
    for response in responses:
        if isinstance(response, WideVariable) and response.named_by_file and response.ids is variable.ids:
            raise ValueError(
                f"{variable.source} has the column {variable.name!r} beside the times of the response. If it is "
                f"known before the response is, add --as-scalars '{variable.name}'. Otherwise correct or --ignore it."
            )
