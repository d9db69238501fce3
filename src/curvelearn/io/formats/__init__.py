"""Open a file by its extension: as tables or, for arrays, as the variables that it holds."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from curvelearn.data.tables import as_pandas
from curvelearn.data.types import PathLike, Table
from curvelearn.io import previews
from curvelearn.io.formats.arrays import array_parts, matrix_parts, read_arrays
from curvelearn.io.formats.header import tidy_header
from curvelearn.io.formats.packed import text_files
from curvelearn.io.formats.text import text_table
from curvelearn.io.formats.typed import frame_table, parquet_table
from curvelearn.io.formats.workbook import workbook_tables
from curvelearn.io.parsing import cells
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import FileTable
from curvelearn.io.variables import Variable

File: TypeAlias = PathLike | Table
Files: TypeAlias = File | Sequence[File] | Mapping[str, File]


def named_path(file: PathLike) -> tuple[str | None, Path]:
    """NAME=FILE gives a wide file's variable a name other than the file's."""
    name, equals, rest = os.fspath(file).partition("=")
    return (name, Path(rest)) if equals and not os.path.exists(file) else (None, Path(file))


def open_files(files: Files, settings: FileSettings) -> list[FileTable | Variable]:
    """What one file or DataFrame holds, or a list of them, or a dict of them by name."""
    given = as_pandas(files)
    given = [given] if isinstance(given, str | os.PathLike | pd.DataFrame) else given
    named = list(given.items()) if isinstance(given, Mapping) else [(None, file) for file in given]
    if not named:
        raise ValueError("Give at least one file.")
    opened = [part for name, file in named for part in _open(as_pandas(file), settings, name)]
    return [own for part in opened for own in (_as_read(part) if isinstance(part, FileTable) else [part])]


def _as_read(table: FileTable) -> Sequence[FileTable | Variable]:
    """A table without the empty columns that have no name, or the variables of one that has no header."""
    unnamed = (j for j, header in enumerate(table.headers) if not header or header.startswith("Unnamed: "))  # by pandas
    if empty := [j for j in unnamed if cells.has_no_value(table.column(j))]:
        table = table.select(table.others(empty))
    previews.note_table(table)
    return matrix_parts(table) if table.headless else [table]


def _open(file: PathLike | pd.DataFrame, settings: FileSettings, name: str | None) -> Sequence[FileTable | Variable]:
    if isinstance(file, pd.DataFrame):
        return [frame_table(file, name, settings)]
    prefix, path = named_path(file)
    if path.is_dir() or not path.exists():
        raise ValueError(f"{path} is a folder. Name the files in it." if path.is_dir() else f"There is no file {path}.")
    given, name = name or prefix, tidy_header(name or prefix or path.stem)
    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return workbook_tables(path, name, settings)
        case ".parquet" | ".pq":
            return [parquet_table(path, name, settings)]
        case ".npy" | ".npz" | ".mat":
            return array_parts(str(path), name, read_arrays(path), settings)
    return [text_table(source, raw, tidy_header(given or stem), settings) for source, stem, raw in text_files(path)]
