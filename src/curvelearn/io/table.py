"""A file's table, whatever its format: headers, and columns that are converted only when asked for."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.io.parsing import cells, stamps
from curvelearn.io.parsing.cells import BadCell, Cells, refuse
from curvelearn.io.settings import FileSettings, find

MAX_COLUMNS = 200_001
MAX_CELLS = 500_000_000
MAX_BYTES = 2 * 2**30  # of text or arrays, unpacked
SINGLE_PRECISION_ABOVE = 2**25  # cells
_CELLS_AT_ONCE = 2**22
_TILE_ROWS = 2**12


def check_size(source: str, n_rows: int, n_columns: int, most: int = MAX_CELLS) -> None:
    if n_columns > MAX_COLUMNS or n_rows * n_columns > most:
        raise ValueError(
            f"{source} has {n_rows:,} rows and {n_columns:,} columns, and the limits are {MAX_COLUMNS:,} columns "
            f"and {most:,} cells. Thin or average the data, or split the file."
        )


def check_bytes(source: object, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(
            f"{source} holds more than {MAX_BYTES // 2**30} GiB, the limit for text and arrays. Use Parquet."
        )


@dataclass(eq=False)
class FileTable:
    """A table whose columns are addressed by position, since headers may repeat.

    source : how messages name the table
    name : what a wide table's variable is called
    load : gives the columns at some positions
    rows : the number of each row, as an editor or a spreadsheet shows it
    likely_mark : the decimal mark to assume when no cell shows it
    typed : whether the format stores the type of each column
    categories : the columns that are declared to be categories; None if the format has only text
    day_zero : the moment from which a spreadsheet counts days
    headless : whether the file has no header, so that the headers only count the columns
    parts : the tables whose rows it holds, if it is `stacked` from several
    """

    source: str
    name: str
    headers: list[str]
    load: Callable[[Sequence[int]], list[Cells]]
    rows: Sequence[int] | Array
    settings: FileSettings
    likely_mark: str | None = "."
    typed: bool = False
    categories: Collection[int] | None = None
    day_zero: int = stamps.DAY_ZERO
    headless: bool = False
    parts: Sequence["FileTable"] = ()

    def __post_init__(self) -> None:
        if not len(self.rows):
            raise ValueError(f"{self.source} has a header but no rows of data.")

    @classmethod
    def in_memory(
        cls, source: str, name: str, headers: list[str], columns: list[Cells], *rest: Any, **more: Any
    ) -> Self:
        return cls(source, name, headers, lambda positions: [columns[j] for j in positions], *rest, **more)

    @classmethod
    def stacked(cls, parts: Sequence[Self], name: str) -> Self:
        """The rows of several tables, with columns matched by name. One that a table lacks is empty in its rows."""

        def load(positions: Sequence[int]) -> list[Cells]:
            blocks = zip(*(part.load(positions) for part in parts), strict=True)
            return [cells.concatenated(block) for block in blocks]

        def aligned(part: Self) -> Self:
            lacking = {name: pa.nulls(len(part), pa.string()) for name in headers if part.position(name) is None}
            return (whole := part.select(part.others(), added=lacking)).select(whole.positions(headers))

        first, headers = parts[0], list(parts[0].headers)
        for part in parts:
            headers += [header for header in part.headers if find(header, headers) is None]
        parts = [part if part.headers == headers else aligned(part) for part in parts]
        rows = np.concatenate([part.rows for part in parts])
        source = f"{first.source} {'and' if len(parts) == 2 else 'to'} {parts[-1].source}"
        return replace(first, source=source, name=name, headers=headers, load=load, rows=rows, parts=parts)

    def select(
        self, positions: Sequence[int], rows: Array | None = None, added: Mapping[str, Cells] | None = None
    ) -> Self:
        """Some of the columns and rows, and then the `added` columns."""
        n, new = len(positions), [*(added or {}).values()]

        def load(wanted: Sequence[int]) -> list[Cells]:
            own = iter(self.load([positions[j] for j in wanted if j < n]))
            return [new[j - n] if j >= n else next(own) if rows is None else next(own).take(rows) for j in wanted]

        return replace(
            self,
            headers=[*(self.headers[j] for j in positions), *(added or {})],
            load=load,
            rows=self.rows if rows is None else np.asarray(self.rows)[rows],
            categories=self.categories and {j for j in range(n) if positions[j] in self.categories},
            likely_mark=self.mark,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def position(self, name: str | None) -> int | None:
        header = find(name, self.headers)
        return None if header is None else self.headers.index(header)

    def positions(self, names: Iterable[str]) -> list[int]:
        """Where those of some columns are that the table has."""
        return [position for name in names if (position := self.position(name)) is not None]

    def others(self, positions: Collection[int | None] = ()) -> list[int]:
        return [j for j in range(len(self.headers)) if j not in positions]

    def row_name(self, row: int) -> str:
        """The file and the number of a row, for a message."""
        part = bisect(list(accumulate(map(len, self.parts))), row)
        return f"{(self.parts or [self])[part].source}, row {self.rows[row]}"

    def column(self, position: int) -> Cells:
        return self.load([position])[0]

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark: the one that the first rows show, or else the user's, or else the likely one."""
        shown = set()
        if not self.typed:
            columns = self.load(range(0, len(self.headers), 1 + len(self.headers) // 100))  # at most 100 of them
            starts = [cells.joined(column[:200]).cast(pa.string()) for column in columns if cells.is_text(column)]
            shown = cells.shown_marks(pa.concat_arrays([pa.array(self.headers[:100], pa.string()), *starts]))
        return shown.pop() if len(shown) == 1 else self.settings.decimal or (None if shown else self.likely_mark)

    @contextmanager
    def locating_errors(self, position: int) -> Iterator[None]:
        """Turn an error in reading a column into a ValueError that names the file, the row and the column."""
        place = f"column {self.headers[position] or position + 1!r}"
        try:
            yield
        except BadCell as bad:
            value = self.column(position)[bad.position].as_py()
            what = "the empty cell" if value is None else repr(str(value)[:60])
            raise ValueError(f"{self.row_name(bad.position)}, {place}: {what} {bad.problem}") from None
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid) as error:
            raise ValueError(f"{self.source}, {place} cannot be read ({error}). Leave it out with --ignore.") from None

    def numbers(self, position: int) -> Array:
        return self._numbers(position, self.column(position), self.mark)

    def _numbers(self, position: int, column: Cells, mark: str | None) -> Array:
        if self.parts:  # each file has its own decimal mark
            return np.concatenate([part.numbers(position) for part in self.parts])
        with self.locating_errors(position):
            return cells.as_numbers(column, mark)

    def labels(self, position: int) -> tuple[Array, list[str]]:
        with self.locating_errors(position):
            return cells.as_labels(self.column(position))

    def declares_labels(self, position: int) -> bool:
        """Whether the format marks a column as labels: by its type, or by storing 007 as text."""
        if self.categories is None:
            return False
        return position in self.categories or cells.are_padded_codes(self.column(position))

    def stamps(self, position: int) -> stamps.Stamps:
        with self.locating_errors(position):
            return stamps.as_stamps(self.column(position), self.settings.date_order, self.day_zero)

    def ids(self, position: int) -> tuple[Array, Array]:
        """The position of each row's id among the distinct ids, and the distinct ids as text."""
        with self.locating_errors(position):
            codes, distinct = cells.factorized(self.column(position), cells.as_text)
            cells.refuse_errors(codes, distinct)
            refuse(codes < 0, "should be an id. Fill it in or remove the row.")
        return codes, distinct.to_numpy(zero_copy_only=False)

    def times(self, position: int) -> Array:
        """A column of numbers, or of times of day as hours."""
        column = self.column(position)
        with self.locating_errors(position):
            if not stamps.holds_clock_times(column):
                return self.numbers(position).astype(float)
            codes, texts = cells.factorized(column, cells.as_text)
            hours = np.array([*map(stamps.clock_hours, texts.to_pylist()), np.nan], float)[codes]
            refuse(np.isnan(hours) & (codes >= 0), "is not a time of day. Write it as 08:30.")
        return hours

    def matrix(self, positions: Sequence[int]) -> Array:
        """Columns of numbers side by side. A few are held at a time, so memory is little more than the result."""
        large = len(self) * len(positions) > SINGLE_PRECISION_ABOVE
        matrix: Array = np.empty((len(self), len(positions)), np.float32)
        step = max(1, _CELLS_AT_ONCE // len(self))
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if len(self) > _TILE_ROWS else map  # short columns would only queue for the interpreter
            for start in range(0, len(positions), step):
                some = positions[start : start + step]
                columns = list(each(partial(self._numbers, mark=self.mark), some, self.load(some)))
                if matrix.dtype == np.float32 and not _fit_single_precision(columns, rounding=large):
                    matrix, done = np.empty(matrix.shape), matrix[:, :start]
                    matrix[:, :start] = done
                copy = partial(_copy_tile, columns, matrix[:, start : start + step])
                list(each(copy, range(0, len(self), _TILE_ROWS)))
        return matrix


def _copy_tile(columns: list[Array], matrix: Array, first_row: int) -> None:
    """Copy some rows of the columns. Transposing is several times faster in tiles that fit the processor's cache."""
    rows = slice(first_row, first_row + _TILE_ROWS)
    matrix[rows] = np.array([column[rows] for column in columns]).T


def _fit_single_precision(columns: list[Array], rounding: bool) -> bool:
    """Whether columns are float32 already or, if `rounding` is allowed, would lose little beside their range."""
    if all(column.dtype == np.float32 for column in columns):
        return True
    if not rounding:
        return False
    low, high = np.nan_to_num([(np.fmin.reduce(column), np.fmax.reduce(column)) for column in columns]).T
    size = max(-low.min(), high.max())
    return bool(size == 0 or 1e-30 < size < min(1e30, 1e3 * (high - low).max()))
