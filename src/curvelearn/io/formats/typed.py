"""Tables whose columns have types: DataFrames, and Parquet files."""

import base64
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa

from curvelearn.io.formats.header import tidy_header
from curvelearn.io.parsing.cells import Cells, decoded
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import FileTable, check_size


def frame_table(frame: pd.DataFrame, name: str | None, settings: FileSettings) -> FileTable:
    """A DataFrame, read as its CSV file would be."""
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string" and not settings.time:  # row names
        frame = frame.reset_index(names="")
    source = f"The table {name!r}" if name else "The table"
    headers, columns = [*map(tidy_header, frame.columns)], [_cells(series) for _, series in frame.items()]
    categories = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    name = tidy_header(name or "table")
    return FileTable.in_memory(source, name, headers, columns, range(len(frame)), settings, categories=categories)


def _cells(series: pd.Series) -> Cells:
    try:
        return decoded(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # cells of mixed types, or ids too long for an integer
        return pa.array([None if pd.isna(cell) else str(cell) for cell in series], pa.string())


def parquet_table(path: Path, name: str, settings: FileSettings) -> FileTable:
    """A Parquet file, whose columns are read only when asked for."""
    import pyarrow.parquet

    pa.array(pd.PeriodIndex([], freq="D"))  # registers the period type, which Arrow otherwise reads as integers
    with _reporting_damage(path):
        file = pyarrow.parquet.ParquetFile(path)
        # Arrow gives categories of numbers back as plain numbers, so only the schema that was written shows them.
        written = (file.metadata.metadata or {}).get(b"ARROW:schema")
        fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written))) if written else []
    stored, n_rows = file.schema_arrow.names, file.metadata.num_rows
    # pandas writes its index last, and keeps one that is a range in the metadata alone.
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        part["name"]: range(part["start"], part["stop"], part["step"])
        for part in index
        if isinstance(part, dict) and part["name"] and part["name"] not in stored
    }
    ranges = {column: numbers for column, numbers in ranges.items() if len(numbers) == n_rows}
    names = [*ranges, *sorted(stored, key=lambda column: column not in index)]
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns with one name. Rename one.")
    check_size(str(path), n_rows, len(names))

    def load(positions: Sequence[int]) -> list[Cells]:
        wanted = [names[j] for j in positions]
        with _reporting_damage(path):
            table = file.read([column for column in wanted if column not in ranges], use_threads=False)
        return [pa.array(ranges[column]) if column in ranges else decoded(table[column]) for column in wanted]

    headers = ["" if column.startswith("__index_level_") else tidy_header(column) for column in names]
    declared = {field.name for field in fields if pa.types.is_dictionary(field.type)}
    categories = {j for j, column in enumerate(names) if column in declared}
    return FileTable(str(path), name, headers, load, range(1, n_rows + 1), settings, typed=True, categories=categories)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is damaged, or is not a Parquet file ({error}). Write it again.") from None
