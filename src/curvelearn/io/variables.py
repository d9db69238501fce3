"""A variable is a named thing in the files, with a value for each id. It is read only if it is used."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.inputs import Column
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.rows import Placement, RowsById, are_sorted
from curvelearn.io.settings import find
from curvelearn.io.table import FileTable

MAX_STATES = 12
MAX_REMEMBERED_LEVELS = 1_000


@dataclass(frozen=True, eq=False)
class Role:
    """How a variable enters a model.

    kind : "curve", "surface", "number", "category", or "states": a category that changes along the curve, and
        becomes a curve of zeros and ones for each level. An "empty" variable or one of "dates" is not used.
    levels : of a category, or of states
    grid : for a log, the times within the period at which training saw the variable; for other files, the first
        and the last time
    """

    kind: str
    levels: tuple[str, ...] = ()
    grid: Array | None = None

    @property
    def is_function(self) -> bool:
        return self.kind in ("curve", "surface")


class Variable(ABC):
    name: str
    source: str
    layout = "arrays"  # of its file, in words
    named_by_file = False
    headers: Sequence[str] = ()  # of its table
    implied: Mapping[str, Any] = MappingProxyType({})  # settings that its files show, and a small new file may not
    keys: Mapping[str, str] = MappingProxyType({})  # which of those headers are the "id" and the "time"

    @property
    @abstractmethod
    def ids(self) -> Array:
        """The distinct ids, in order of first appearance. The variables of one table share one array."""

    @abstractmethod
    def role(self, categorical: bool | None = None, response: bool = False) -> Role:
        """The role that the values suggest. `categorical` is whether they are labels, if the user has said."""

    @abstractmethod
    def read(self, name: str, role: Role) -> dict[str, Column]:
        """The model's columns for this variable, in the order of `ids`."""


@dataclass(eq=False)
class WideVariable(Variable):
    """Curves or surfaces that are stored a row at a time."""

    name: str
    source: str
    read_ids: Callable[[], Array]
    read_values: Callable[[], Column]
    kind: str = "curve"
    named_by_file: bool = True
    question: str | None = None  # what to ask if the columns could as well be scalars

    @cached_property
    def ids(self) -> Array:
        return self.read_ids()

    def role(self, categorical: bool | None = None, response: bool = False) -> Role:
        if self.question and not response:
            raise ValueError(self.question)
        if categorical:
            raise ValueError(f"{self.name!r} in {self.source} is a {self.kind}. Remove it from --categorical.")
        return Role(self.kind)

    def read(self, name: str, role: Role) -> dict[str, Column]:
        if role.kind != self.kind:
            raise ValueError(f"{name!r} must be a {role.kind}, but in {self.source} it is a {self.kind}.")
        values = self.read_values()
        assert not isinstance(values, np.ndarray)
        return {name: values.renamed(name)}


@dataclass(eq=False)
class ColumnVariable(Variable):
    """A column of a scalar table, a long table or a log. It is a curve if it varies within an id."""

    name: str
    rows: RowsById
    parts: list[tuple[FileTable, int]]
    named_by_file: bool = False
    layout: str = ""

    def __post_init__(self) -> None:
        self.source = " and ".join(dict.fromkeys(table.source for table, _ in self.parts))

    @property
    def ids(self) -> Array:
        return self.rows.ids

    @cached_property
    def _placed(self) -> Placement:
        parts = [self.rows.place(table) for table, _ in self.parts]
        return parts[0] if len(parts) == 1 else Placement(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def _numbers(self) -> Array:
        return self._joined([table.numbers(position) for table, position in self.parts])

    @cached_property
    def _written_labels(self) -> list[tuple[Array, list[str]]]:
        return [table.labels(position) for table, position in self.parts]

    @cached_property
    def _written_levels(self) -> set[str]:
        return {level for _, own in self._written_labels for level in own}

    def _labels(self, names: Collection[str] = ()) -> tuple[Array, list[str]]:
        """Each row's position among the sorted levels, as a float that is NaN where missing; and the levels.

        A word such as NA is missing unless it is one of the `names`, or the column holds the ids of a log's series.
        """
        table, position = self.parts[0]
        are_ids = find(table.settings.id, [table.headers[position]])
        missing = set() if are_ids else set(cells.MISSING_WORDS).difference(names)
        levels = sorted(self._written_levels - missing)
        index = pd.Series(range(len(levels)), pd.Index(levels, dtype=object), float)
        parts = [np.append(index.reindex(own), np.nan)[codes] for codes, own in self._written_labels]
        return self._joined(parts), levels

    def _na_is_a_name(self) -> bool:
        """Whether NA is a level, as it is beside codes such as EU, or if missing values are written some other way."""
        if "NA" not in self._written_levels:
            return False
        others = self._written_levels.difference(cells.MISSING_WORDS)
        are_codes = not others or any(re.fullmatch(r"(?!TRUE$|FALSE$|YES$|NO$)[A-Z]{2,5}", level) for level in others)
        has_nulls = any(table.categories is not None for table, _ in self.parts)
        has_blanks = any((codes < 0).any() for codes, _ in self._written_labels)
        return (are_codes or has_nulls or has_blanks) and not self._by_id(self._labels(["NA"])[0])[1].any()

    def _joined(self, parts: list[Array]) -> Array:
        """The values of every file. Files that overlap must agree, or two sites would be averaged."""
        values = np.concatenate(parts, dtype=float)
        lengths = [len(own) for table, _ in self.parts for own in table.parts or [table]]
        if len(lengths) > 1 and self._placed.times is not None and not are_sorted(self._placed[0], self._placed.times):
            file = np.repeat(np.arange(len(lengths)), lengths)
            means = pd.Series(values).groupby([*self._placed, file]).mean().groupby(level=[0, 1])
            if (clash := means.max() > means.min()).any():
                id_code, _ = clash[clash].index[0]
                raise ValueError(
                    f"{self.source} give different values of {self.name!r} for the same time, in "
                    f"{self.ids[id_code]!r}. Rename the column in one file, or remove the overlap."
                )
        return values

    def _by_id(self, values: Array, n_rows: int | None = None) -> tuple[Array, Array]:
        """Each id's value, and whether its rows have several; in the first `n_rows` alone, if given."""
        id_codes, values = self._placed.id_codes[:n_rows], values[:n_rows]
        known = ~np.isnan(values)
        value = np.full(len(self.ids), np.nan)
        value[id_codes[known]] = values[known]
        return value, np.bincount(id_codes, known & (values != value[id_codes]), len(self.ids)) > 0

    def role(self, categorical: bool | None = None, response: bool = False) -> Role:
        columns = [table.column(position) for table, position in self.parts]
        if response and self._placed.times is None and self._by_id(self._numbers)[1].any():
            raise ValueError(
                f"The response {self.name!r} has several values for an id in {self.source}, but no times. "
                "Name the column of times with --time."
            )
        if categorical is None and not response:
            if stamps.holds_dates(columns[0]) or stamps.holds_clock_times(columns[0]):
                return Role("dates")
            categorical = not all(map(cells.holds_numbers, columns)) or self._is_declared_category()
        if response or not categorical or all(pa.types.is_null(column.type) for column in columns):
            if np.isnan(self._numbers).all():
                return Role("empty")
            is_timed = response and self._placed.times is not None
            if is_timed or self._by_id(self._numbers, 1_000)[1].any() or self._by_id(self._numbers)[1].any():
                return Role("curve", grid=self.rows.grid(self._placed, self._numbers))
            return Role("number")
        codes, levels = self._labels(["NA"] if self._na_is_a_name() else [])
        if not self._by_id(codes)[1].any():
            return Role("category", tuple(levels) if len(levels) <= MAX_REMEMBERED_LEVELS else ())
        if len(levels) > MAX_STATES:
            raise ValueError(
                f"{self.name!r} in {self.source} is text that changes along a curve, with {len(levels):,} different "
                f"values such as {listing(levels, 3)}. The limit is {MAX_STATES}. Merge them, or --ignore the column."
            )
        return Role("states", tuple(levels), self.rows.grid(self._placed, codes))

    def _is_declared_category(self) -> bool:
        """Whether a file marks its numbers as labels. Many values that change along a curve are readings anyway."""
        if not any(table.declares_labels(position) for table, position in self.parts):
            return False
        codes, levels = self._labels()
        return bool(levels) and (len(levels) <= MAX_STATES or not self._by_id(codes)[1].any())

    def _labels_as(self, role: Role) -> tuple[Array, list[str]]:
        """The labels, with NA as a level if training had it. A site or a group may be NA, unless others are numbers."""
        if role.levels:
            return self._labels(role.levels)
        return self._labels([] if any(map(str.isdigit, self._written_levels)) else ["NA"])

    def read(self, name: str, role: Role) -> dict[str, Column]:
        if role.kind in ("number", "category"):
            values, levels = (self._numbers, []) if role.kind == "number" else self._labels_as(role)
            value, varies = self._by_id(values)
            if varies.any():
                raise ValueError(
                    f"{name!r} must have one value for each curve, but in {self.source} it changes within "
                    f"{listing(self.ids[varies])}. Make it constant there."
                )
            return {name: value if role.kind == "number" else _texts(value, levels, role)}
        if self._placed.times is None or role.kind == "surface":
            raise ValueError(f"{name!r} must be a {role.kind}, but {self.source} has one value of it for each id.")
        if role.kind == "curve":
            return {name: self.rows.curves(self._placed, self._numbers, role.grid).renamed(name)}
        texts = _texts(*self._labels_as(role), role)
        known = pd.Series(texts, dtype=object).isin(role.levels).to_numpy()
        if unseen := set(texts[~known]) - {None}:
            warn(f"{name!r} has {listing(sorted(unseen))}, which training did not have.")
        levels = list(role.levels[1:] if len(role.levels) == 2 else role.levels)  # one curve tells two states apart
        states = {f"{name}={level}": level for level in levels}
        return {
            state: self.rows.curves(self._placed, np.where(known, texts == level, np.nan), role.grid).renamed(state)
            for state, level in states.items()
        }


def _texts(codes: Array, levels: list[str], role: Role) -> Array:
    """The level of each code, spelt as in training if only the case differs: a spreadsheet turns True into TRUE."""
    by_case = {level.casefold(): level for level in role.levels}
    if len(by_case) == len(role.levels):
        levels = [by_case.get(level.casefold(), level) for level in levels]
    return np.array([*levels, None], dtype=object)[np.nan_to_num(codes, nan=-1).astype(int)]
