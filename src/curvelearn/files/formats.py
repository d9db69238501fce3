"""Text, spreadsheet, Parquet and NumPy files, and DataFrames, opened as tables."""

import csv
import datetime
import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from curvelearn.data.checks import listing
from curvelearn.files.cells import Cells
from curvelearn.files.header import HEAD_ROWS, header_row, table_body, tidy_header
from curvelearn.files.settings import FileSettings, find
from curvelearn.files.table import Table, check_size

MAX_TEXT_BYTES = 2 * 2**30
MAX_WORKBOOK_BYTES = 2**30  # unpacked
MAX_SHEET_CELLS = 20_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
# The few letters in a table of numbers cannot tell code pages apart, so any but the commonest must be named.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DIALECT_SAMPLE = 8_000  # characters


class Arrays(NamedTuple):
    """A NumPy file: `values`, and perhaps `ids` and `grid`, or `u` and `v` for surfaces."""

    source: str
    name: str
    arrays: Mapping[str, Any]


def named_path(file: str | os.PathLike[str]) -> tuple[str | None, Path]:
    """NAME=FILE gives a wide file's variable a name other than the file's."""
    name, equals, rest = os.fspath(file).partition("=")
    return (name, Path(rest)) if equals and not os.path.exists(file) else (None, Path(file))


def open_file(file: Any, settings: FileSettings, name: str | None = None) -> list[Table] | list[Arrays]:
    """The tables of a file, of which only a workbook has several."""
    if isinstance(file, pd.DataFrame):
        return [_frame_table(file, name, settings)]
    prefix, path = named_path(file)
    if path.is_dir() or not path.exists():
        raise ValueError(f"{path} is a folder. Name the files in it." if path.is_dir() else f"There is no file {path}.")
    name, suffix = tidy_header(name or prefix or path.stem), path.suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook_tables(path, name, settings)
    if suffix in (".parquet", ".pq"):
        return [_parquet_table(path, name, settings)]
    if suffix in (".npy", ".npz"):
        return [_arrays(path, name)]
    return [_text_table(path, name, settings)]


def _held(
    source: str, name: str, headers: list[str], columns: list[Cells], rows: Any, settings: FileSettings, mark: Any = "."
) -> Table:
    if not len(rows):
        raise ValueError(f"{source} has a header but no rows of data.")
    return Table(source, name, headers, lambda positions: [columns[j] for j in positions], rows, settings, mark)


def _text_table(path: Path, name: str, settings: FileSettings) -> Table:
    import chardet
    import clevercsv

    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than {MAX_TEXT_BYTES // 2**30} GiB, the limit for text. Use Parquet.")
    raw = path.read_bytes()
    encoding = settings.encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None or raw.startswith((b"PK\3\4", b"PAR1", b"\x1f\x8b")):
        raise ValueError(
            f"{path} is not text in a known encoding. Save it as CSV in UTF-8, or give --encoding. Excel and "
            "Parquet files need their usual extension, and archives need unpacking."
        )

    def lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(raw), encoding, newline="")

    try:
        sample = "".join(line[: _DIALECT_SAMPLE // 4].rstrip("\r\n") + "\n" for line in islice(lines(), 40))
        dialect = clevercsv.Sniffer().sniff(sample[:_DIALECT_SAMPLE].replace("\0", ""), delimiters=list(",;\t|"))
        delimiter = getattr(dialect, "delimiter", "") or ","

        def records() -> Iterator[list[str]]:
            return csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)

        head = list(islice(records(), HEAD_ROWS))
        if (top := header_row(head)) is None:
            raise ValueError(f"{path} is empty.")
        check_size(str(path), len(head), len(head[top]))
        plain = f'{delimiter} "' not in sample and not any("\n" in "".join(row) for row in head[: top + 1])
        columns = _even_columns(raw, encoding, delimiter, top + 1, len(head[top])) if plain else None
        columns = columns or _uneven_columns(str(path), islice(records(), top + 1, None), top + 2, len(head[top]))
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as {encoding} ({error}). Give another --encoding.") from None
    except (csv.Error, clevercsv.Error) as error:
        raise ValueError(f"{path} is not a well-formed table ({error}). Look for a quote left open.") from None
    check_size(str(path), len(columns[0]), len(columns))
    body = table_body(str(path), head[top], columns, top + 2 + np.arange(len(columns[0])))
    return _held(str(path), name, *body, settings, None if delimiter == ";" else ".")


def _even_columns(raw: bytes, encoding: str, delimiter: str, skip: int, width: int) -> list[Cells] | None:
    """The columns as text if every row is as long as the header, which Arrow reads at C speed."""
    import pyarrow.csv

    names = [str(j) for j in range(width)]
    encoding = "utf8" if encoding in ("ascii", "utf-8", "UTF-8-SIG") else encoding
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, encoding=encoding, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in raw, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ).columns
    except pa.ArrowInvalid:
        return None


def _uneven_columns(source: str, records: Iterator[list[str]], first_row: int, width: int) -> list[Cells]:
    """Some programs leave out the empty cells at the end of a row, but one short row alone is damage."""
    blocks, short = [], []
    while block := list(islice(records, 1 + 1_000_000 // width)):
        for position, record in enumerate(block):
            if len(record) < width and (not "".join(record).strip() or record[0].startswith(("#", "```"))):
                record.clear()
            elif len(record) < width or "".join(record[width:]).strip():
                short.append((first_row + position, len(record)))
        parts = islice(zip_longest(*block, [""] * width, fillvalue=""), width)
        blocks.append([pa.array([cell or None for cell in part[:-1]], pa.string()) for part in parts])
        first_row += len(block)
    if faults := [fault for fault in short if fault[1] > width or len(short) == 1]:
        row, length = faults[0]
        raise ValueError(
            f"{source}, row {row} has {length} cell{'s' * (length > 1)}, but the header has {width}. Correct or "
            "remove the row, and put quotes around any cell that holds the separator."
        )
    return [pa.chunked_array([block[j] for block in blocks], pa.string()) for j in range(width)]


def _workbook_tables(path: Path, name: str, settings: FileSettings) -> list[Table]:
    import python_calamine

    try:
        _check_unpacked_size(path)
        book = python_calamine.load_workbook(path)
        shown = [about.name for about in book.sheets_metadata if about.visible == type(about.visible).Visible]
        chosen = [found for wanted in settings.sheet if (found := find(wanted, book.sheet_names))]
        if settings.sheet and not chosen and len(shown) > 1:
            raise ValueError(f"{path} has no sheet {listing(settings.sheet)}. It has {listing(shown, 20)}.")
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen or shown}
    except (python_calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is damaged, locked or not a workbook ({error}). Save it again.") from None
    sheets = {title: sheet for title, sheet in sheets.items() if sheet.width > (len(sheets) > 1) and sheet.height > 1}
    if not sheets:
        raise ValueError(f"{path} has no sheet with a header and rows of data.")
    tables = []
    for title, sheet in sheets.items():
        several = len(sheets) > 1 or len(settings.sheet) > 1
        source = f"{path}, sheet {title!r}" if several else str(path)
        check_size(source, sheet.height, sheet.width, MAX_SHEET_CELLS)
        rows = sheet.to_python(skip_empty_area=True)
        head = [[_cell_text(cell) for cell in row] for row in rows[:HEAD_ROWS]]
        top = header_row(head) or 0
        columns = [_sheet_column([row[j] for row in rows[top + 1 :]]) for j in range(len(head[top]))]
        numbers = (sheet.start or (0, 0))[0] + np.arange(top + 2, len(rows) + 1)
        body = table_body(source, head[top], columns, numbers)
        tables.append(_held(source, tidy_header(title) if several else name, *body, settings))
    return tables


def _check_unpacked_size(path: Path) -> None:
    """A sheet is unpacked as a full rectangle, so one stray cell far away can ask for any amount of memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise ValueError(f"{path} unpacks to more than {MAX_WORKBOOK_BYTES // 2**30} GiB. Use CSV or Parquet.")
        for name in archive.namelist():
            with archive.open(name) as member:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', member.read(2048))
            if corner:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(corner[1][::-1]))
                check_size(str(path), int(corner[2]), width, 5 * MAX_SHEET_CELLS)


def _sheet_column(values: list[Any]) -> Cells:
    if all(type(value) in (float, int) or value == "" for value in values):
        return pa.array([None if value == "" else value for value in values], pa.float64())
    return pa.array([_cell_text(value) or None for value in values], pa.string())


def _cell_text(value: Any) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime.datetime):  # a day count in floating point is often a millisecond out
        return str((value + datetime.timedelta(seconds=0.5)).replace(microsecond=0))
    return str(value)


def _parquet_table(path: Path, name: str, settings: FileSettings) -> Table:
    import pyarrow.parquet

    def damaged(error: Exception) -> ValueError:
        return ValueError(f"{path} is damaged, or is not a Parquet file ({error}). Write it again.")

    def load(positions: Sequence[int]) -> list[Cells]:
        wanted = [names[j] for j in positions]
        try:
            table = file.read([column for column in wanted if column not in ranges], use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise damaged(error) from None
        return [pa.array(ranges[column]) if column in ranges else _plain(table[column]) for column in wanted]

    try:
        file = pyarrow.parquet.ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise damaged(error) from None
    # pandas writes its index last, and keeps one that is a range in the metadata alone.
    index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        part["name"]: range(part["start"], part["stop"], part["step"])
        for part in index
        if isinstance(part, dict) and part["name"] and part["name"] not in file.schema_arrow.names
    }
    n_rows = file.metadata.num_rows
    ranges = {column: numbers for column, numbers in ranges.items() if len(numbers) == n_rows}
    names = [*ranges, *sorted(file.schema_arrow.names, key=lambda column: column not in index)]
    if not n_rows:
        raise ValueError(f"{path} has a header but no rows of data.")
    if len(set(names)) < len(names):
        raise ValueError(f"{path} has two columns with one name. Rename one.")
    check_size(str(path), n_rows, len(names))
    headers = ["" if column.startswith("__index_level_") else tidy_header(column) for column in names]
    return Table(str(path), name, headers, load, range(1, n_rows + 1), settings, typed=True)


def _plain(column: Cells) -> Cells:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _frame_table(frame: pd.DataFrame, name: str | None, settings: FileSettings) -> Table:
    if any(frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index()
    elif frame.index.inferred_type == "string" and not settings.time:  # row names, as a CSV file would have them
        frame = frame.reset_index(names="")
    columns = []
    for _, series in frame.items():
        try:
            columns.append(_plain(pa.array(series, from_pandas=True)))
        except pa.ArrowException:  # cells of mixed types
            columns.append(pa.array([None if pd.isna(cell) else str(cell) for cell in series], pa.string()))
    source, headers = f"The table {name!r}" if name else "The table", [*map(tidy_header, frame.columns)]
    return _held(source, tidy_header(name or "table"), headers, columns, range(len(frame)), settings)


def _arrays(path: Path, name: str) -> Arrays:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return Arrays(str(path), name, {"values": loaded})
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_TEXT_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_TEXT_BYTES // 2**30} GiB")
            arrays = dict(loaded)
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as NumPy arrays ({error}). Save it with numpy.save.") from None
    if len(arrays) > 1 and "values" not in arrays:
        raise ValueError(f"{path} holds the arrays {listing(arrays)}. Call the one with the data 'values'.")
    return Arrays(str(path), name, arrays if len(arrays) > 1 else {"values": next(iter(arrays.values()))})
