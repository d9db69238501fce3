"""The tables of a log, each with its stamps. Some only list dates, such as holidays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.io.matching import telling_words
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.stamps import DAY, Stamps
from curvelearn.io.settings import find
from curvelearn.io.table import FileTable


@dataclass(frozen=True, eq=False)
class Part:
    """A table without its time columns, the local `clock` and the `series` of each row, and their usual `step`."""

    table: FileTable
    stamps: Stamps
    clock: Array
    series: Array
    step: int

    def take(self, rows: Array, added: Mapping[str, cells.Cells] | None = None) -> Self:
        table = self.table.select(self.table.others(), rows, added)
        offsets = None if self.stamps.offsets is None else self.stamps.offsets[rows]
        stamps = self.stamps._replace(clock=self.stamps.clock[rows], offsets=offsets)
        return type(self)(table, stamps, self.clock[rows], self.series[rows], self.step)

    def columns(self, *without: str | None) -> list[int]:
        """The positions of the columns that have a name, other than some."""
        return [j for j in self.table.others(self.table.positions(filter(None, without))) if self.table.headers[j]]

    def flags(self, trained: Collection[str] | None) -> dict[str, Array]:
        """If it lists just the dates on which something holds, its columns as numbers, with 1 for a name; else {}.

        `trained` names such columns of training, since the few dates in a new file would not show what it is.
        """
        table, columns = self.table, self.columns("id", self.table.settings.id)
        if not self.stamps.are_dates or table.positions(table.settings.response):
            return {}
        if not columns:  # holidays_2025.csv holds `holidays`
            known = [name for name in trained or () if telling_words(name) == telling_words(table.name)]
            return dict.fromkeys([table.name] if trained is None else known[:1], np.ones(len(table)))
        flags = {table.headers[j]: self._flag(j) for j in columns if trained is None or find(table.headers[j], trained)}
        gaps = np.diff(np.unique(self.clock // DAY))
        is_regular = len(gaps) > 1 and np.ptp(gaps) <= 3  # daily, weekly or monthly
        is_sparse = not is_regular and (len(gaps) < 2 or gaps.mean() > 2)
        has_flag = any(np.isin(values, (0, 1)).all() for values in flags.values())
        are_ones = all(map(cells.holds_numbers, table.load(columns))) and np.equal([*flags.values()], 1).all()
        return flags if trained is not None or are_ones or (is_sparse and has_flag) else {}

    def _flag(self, position: int) -> Array:
        table, column = self.table, self.table.column(position)
        if cells.holds_numbers(column) and not find(table.headers[position], table.settings.ignore):
            return np.nan_to_num(table.numbers(position))
        return 1.0 - (cells.is_blank(column) | cells.matches(cells.as_text(column), "(?i)^(no?|false)$"))

    def on_days(self, flags: Mapping[str, Array], series: Array, days: Array) -> Self:
        """A list's `flags` for some series and days: 0 unless it has them."""
        listed = pd.DataFrame(flags).groupby([self.series, self.clock // DAY * DAY]).max()
        frame = listed.reindex(pd.MultiIndex.from_arrays([series, days]), fill_value=0.0)
        added = {str(name): pa.array(column.to_numpy()) for name, column in frame.items()}
        return type(self)(self.table.select([], np.zeros(len(days), int), added), Stamps(days), days, series, DAY)
