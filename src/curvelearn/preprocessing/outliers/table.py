"""Bad readings by name: for the table `outliers_`, for messages, and to find them again in the training data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import warn
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column
from curvelearn.data.surfaces import Surfaces
from curvelearn.preprocessing.outliers.readings import values_at, with_gaps
from curvelearn.preprocessing.outliers.screen import REASONS, Suspects

COLUMNS = ["variable", "id", "time", "value", "reason"]
WORDS = {"magnified": "other units", "shrunk": "other units", "faint": "other units", "far": "out of range"}
MAX_NAMED = 3  # rows, in a message


class OutlierWarning(UserWarning):
    """Some readings were judged bad, and were treated as gaps."""


@dataclass(frozen=True, eq=False)
class Outliers:
    """One variable's bad readings, by row and then time.

    rows, row_of : the rows' positions in what the user passed, and which of them each reading is in
    labels : the id of each of those rows
    times : as in `Readings`
    axes : the grid of a surface, none for a number, and None for curves
    reasons : positions in `words`
    """

    rows: Array
    labels: Array
    row_of: Array
    times: Array
    axes: tuple[Array, ...] | None
    values: Array
    reasons: Array
    words: tuple[str, ...]

    @classmethod
    def of(cls, bad: Suspects, column: Column, positions: Array, labels: Array) -> Self:
        bad = bad.only(np.lexsort((bad.times, bad.rows)))
        rows, row_of = np.unique(bad.rows, return_inverse=True)
        labels = labels[rows]
        if labels.dtype == object:  # a model file holds only plain values
            labels = np.array([label if isinstance(label, str | int) else str(label) for label in labels], object)
        axes = None if isinstance(column, Curves) else column.grid if isinstance(column, Surfaces) else ()
        words = tuple(WORDS.get(reason, reason) for reason in REASONS)
        return cls(positions[rows], labels, row_of, bad.times, axes, bad.values, bad.reasons, words)

    def __len__(self) -> int:
        return len(self.values)

    def removed_from(self, column: Any) -> Any:
        """The column without those of these readings that it holds."""
        rows = self.rows[self.row_of]
        held = values_at(column, rows, self.times) == self.values
        return with_gaps(column, rows[held], self.times[held]) if held.any() else column

    def table(self, variable: str) -> pd.DataFrame:
        times: Any = self.times if self.axes is None else np.nan
        if self.axes:
            u, v = np.divmod(self.times.astype(int), len(self.axes[1]))
            times = list(zip(self.axes[0][u].tolist(), self.axes[1][v].tolist(), strict=True))
        parts = variable, self.labels[self.row_of], times, self.values, np.array(self.words, object)[self.reasons]
        return pd.DataFrame(dict(zip(COLUMNS, parts, strict=True)))


def outlier_table(found: Mapping[str, Outliers]) -> pd.DataFrame:
    tables = [outliers.table(name) for name, outliers in found.items()]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=COLUMNS)


def outlier_lines(table: pd.DataFrame) -> list[str]:
    """For each variable and reason: how many readings, and where."""
    lines = []
    for (variable, reason), own in table.groupby(["variable", "reason"], sort=False):
        by_row = own.groupby("id", sort=False)
        places = [_place(by_row.get_group(label)) for label in own["id"].unique()[:MAX_NAMED]]
        if by_row.ngroups > MAX_NAMED:
            places[-1] += f" and {by_row.ngroups - MAX_NAMED:,} more, the last being {own['id'].iloc[-1]}"
        lines.append(f"{len(own):,} of {variable!r} ({reason}), in row {', '.join(places)}")
    return lines


def _place(row: pd.DataFrame) -> str:
    label, time, value = row[["id", "time", "value"]].astype(object).iloc[0]
    if len(row) > 1:
        return str(label)
    return f"{label} ({value:.6g}{'' if pd.isna(time) else f' at {time}'.removesuffix('.0')})"


def warn_of_outliers(found: Mapping[str, Outliers], outcome: str, category: type[Warning] = OutlierWarning) -> None:
    if any(map(len, found.values())):
        warn_of_table(outlier_table(found), outcome, category)


def warn_of_table(table: pd.DataFrame, outcome: str, category: type[Warning] = OutlierWarning) -> None:
    if count := len(table):
        warn(
            f"{count:,} bad reading{'s were' if count > 1 else ' was'} {outcome}: "
            f"{'; '.join(outlier_lines(table))}. "
            'To keep real ones, set outliers="keep" (--outliers keep).',
            category,
        )
