"""Match variables to the names that a model knows, and their rows to each other by id."""

import copy
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, FunctionalData, as_response
from curvelearn.io.parsing import stamps
from curvelearn.io.parsing.cells import BadCell
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.variables import ColumnVariable, Role, Variable

# Words in a file's name that say which rows it has, not which variable.
_FILLER = re.compile(
    r"train(ing)?|test|val(id(ation)?)?|holdout|new|old|next|past|future|forecast|actuals?|today|tomorrow|copy|data|"
    r"given|morning|observed|partial"
)
_DATE = re.compile(r"(?<!\d)20\d\d([-_]?[01]\d([-_]?[0-3]\d)?)?(?!\d)")


def sole(candidates: list[Variable]) -> Variable:
    """The variable of one name. Several files may repeat a scalar, such as each patient's sex, if they agree."""
    first, *others = candidates
    for other in others:
        if not (isinstance(first, ColumnVariable) and isinstance(other, ColumnVariable) and _agree(first, other)):
            raise ValueError(
                f"{first.source} and {other.source} both have {first.name!r}. Keep it in one of them, or rename one. "
                "To add rows, files need the same columns and different ids."
            )
    return max(candidates, key=lambda variable: len(variable.ids)) if others else first


def _agree(first: Variable, second: Variable) -> bool:
    role = first.role()
    if role.kind not in ("number", "category") or second.role().kind != role.kind:
        return False
    a, b = (pd.Series(part.read("", role)[""], part.ids) for part in (first, second))
    both = pd.concat([a, b], axis=1).dropna()
    return bool((both[0] == both[1]).all())


def recognise(roles: Mapping[str, Role], found: Mapping[str, list[Variable]]) -> dict[str, str]:
    """The name in the files of each of a model's variables that is there.

    A wide file's name may differ by a word such as "test" or a date: temperature_new.csv holds `temperature`.
    """
    names = {wanted: name for wanted in roles if (name := find(wanted, found))}
    spare = unclaimed(found, names)
    lacking = [wanted for wanted in roles if wanted not in names and roles[wanted].is_function]
    for wanted in lacking:
        alike = [name for name in spare if telling_words(name) == telling_words(wanted)]
        if len(alike) == 1 and sum(telling_words(other) == telling_words(wanted) for other in lacking) == 1:
            names[wanted] = alike[0]
    return names


def unclaimed(found: Mapping[str, list[Variable]], names: Mapping[str, str]) -> list[str]:
    """The variables that are named after their files, and that are not yet taken for any of the model's."""
    return [name for name in found if name not in names.values() and found[name][0].named_by_file]


def telling_words(name: str) -> list[str]:
    """The words of a file's name, without dates and words such as "test"."""
    return [word for word in re.findall(r"[^\W_]+", _DATE.sub("", name.casefold())) if not _FILLER.fullmatch(word)]


def common_ids(variables: Sequence[Variable], settings: FileSettings, optional: Sequence[Variable] = ()) -> Array:
    """The ids of the rows, in the order of the first variable. The `optional` variables may lack some."""
    ids = variables[0].ids
    dropped = np.zeros(len(ids), bool)
    problems, needed = [], {id(variable.ids) for variable in variables}  # a table's variables share their ids
    for variable in {id(variable.ids): variable for variable in (*variables[1:], *optional)}.values():
        rows = _positions(ids, variable.ids, settings)
        if rows is None:
            continue
        if (rows < 0).all():
            _refuse_transposed(variables[0], variable)
        absent = (rows < 0) & (id(variable.ids) in needed)
        extra = np.delete(variable.ids, rows[rows >= 0])
        for those, there, elsewhere in ((ids[absent], variables[0], variable), (extra, variable, variables[0])):
            if len(those):
                count = "1 id is" if len(those) == 1 else f"{len(those):,} ids are"
                problems.append(f"{count} in {there.source} but not in {elsewhere.source}: {listing(those, 10)}.")
        dropped |= absent[: len(dropped)]
        if settings.unmatched == "keep" and id(variable.ids) in needed:
            ids = np.concatenate([ids, extra])
    if problems and (settings.unmatched == "refuse" or (settings.unmatched == "drop" and dropped.all())):
        raise ValueError(
            f"{' '.join(problems)} Ids are compared as text. Correct the files, or add --unmatched drop to leave "
            "those ids out, or --unmatched keep to treat what they lack as missing."
        )
    if problems:
        outcome = "They are left out." if settings.unmatched == "drop" else "What they lack is treated as missing."
        warn(f"{' '.join(problems)} {outcome}")
    return ids[~dropped] if settings.unmatched == "drop" and dropped.any() else ids


def _refuse_transposed(first: Variable, second: Variable) -> None:
    for transposed, other in ((first, second), (second, first)):
        if len(other.ids) >= len(transposed.headers) - 2 and set(other.ids) <= set(transposed.headers):
            raise ValueError(
                f"The ids of {other.source} ({listing(other.ids, 3)}) are headers in {transposed.source}, so one of "
                "them has a column for each curve. Add --transpose."
            )


def read_columns(
    variables: Mapping[str, Variable], roles: Mapping[str, Role], ids: Array, settings: FileSettings
) -> dict[str, Column]:
    """The model's columns for some variables, with a row for each id."""
    columns: dict[str, Column] = {}
    for name, role in roles.items():
        rows = _positions(ids, variables[name].ids, settings)
        columns |= {key: _aligned(part, rows, ids) for key, part in variables[name].read(name, role).items()}
    return columns


def read_responses(
    variables: Mapping[str, Variable], roles: Mapping[str, Role], ids: Array, settings: FileSettings
) -> dict[str, Any]:
    """As `read_columns`, with numbers in the form that models hold them in."""
    columns = read_columns(variables, roles, ids, settings).items()
    return {name: _aligned(as_response(column).renamed(name), None, ids) for name, column in columns}


def _positions(wanted: Array, ids: Array, settings: FileSettings) -> Array | None:
    """Where each wanted id is among `ids`, or -1; None if they are the same.

    Dates match however they are spelt, and other ids in any letter case, unless that alone tells two apart.
    """
    if wanted is ids or np.array_equal(wanted, ids):
        return None
    rows = pd.Index(ids, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    if (rows < 0).any():
        keys: list[Any] = [as_dates(part, settings) for part in (ids, wanted)]
        if keys[0] is None or keys[1] is None:
            keys = [pd.Index(part, dtype=object).str.casefold() for part in (ids, wanted)]
        own, theirs = pd.Index(keys[0]), pd.Index(keys[1])
        if own.is_unique and theirs.is_unique:
            return own.get_indexer(theirs)
    return rows


def as_dates(ids: Array, settings: FileSettings) -> Array | None:
    """The moments that ids name, if they all do so beyond doubt."""
    texts = pa.array(ids, pa.string())
    try:
        return stamps.as_stamps(texts, settings.date_order).clock if stamps.holds_dates(texts) else None
    except BadCell:
        return None


def _aligned(column: Column, rows: Array | None, ids: Array) -> Column:
    """The column's `rows`, under `ids`. Row -1 is a missing value, or a curve with no observation."""
    if isinstance(column, np.ndarray):
        return column if rows is None else np.append(column, [None if column.dtype == object else np.nan])[rows]
    if rows is not None and (rows < 0).any():
        column = _with_empty_row(column)
    column = copy.copy(column) if rows is None else column[rows]
    column.ids = ids
    return column


def _with_empty_row(sample: Any) -> FunctionalData:
    if isinstance(sample, Curves) and sample.irregular:
        return sample.concatenate([sample, Curves([[np.nan]], sample.domain[:1])])
    empty = np.full((1, *sample.shape[1:]), np.nan, sample.dtype)
    return sample.concatenate([sample, type(sample)(empty, sample.grid)])
