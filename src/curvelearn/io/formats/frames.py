"""DataFrames, read as their CSV files would be."""

import pandas as pd
import pyarrow as pa

from curvelearn.io.formats.header import tidy_header
from curvelearn.io.parsing.cells import Cells, decoded
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import Table


def frame_table(frame: pd.DataFrame, name: str | None, settings: FileSettings) -> Table:
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string" and not settings.time:  # row names
        frame = frame.reset_index(names="")
    source = f"The table {name!r}" if name else "The table"
    headers, columns = [*map(tidy_header, frame.columns)], [_cells(series) for _, series in frame.items()]
    categories = {j for j, dtype in enumerate(frame.dtypes) if isinstance(dtype, pd.CategoricalDtype)}
    name = tidy_header(name or "table")
    return Table.holding(source, name, headers, columns, range(len(frame)), settings, categories=categories)


def _cells(series: pd.Series) -> Cells:
    try:
        return decoded(pa.array(series, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # cells of mixed types, or ids too long for an integer
        return pa.array([None if pd.isna(cell) else str(cell) for cell in series], pa.string())
