"""Open a file by its extension: as tables or, for NumPy arrays, as the variable that it holds."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from curvelearn.io.formats.arrays import array_variable
from curvelearn.io.formats.frames import frame_table
from curvelearn.io.formats.header import tidy_header
from curvelearn.io.formats.parquet import parquet_table
from curvelearn.io.formats.text import text_table
from curvelearn.io.formats.workbook import workbook_tables
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import Table
from curvelearn.io.variables import Variable


def named_path(file: str | os.PathLike[str]) -> tuple[str | None, Path]:
    """NAME=FILE gives a wide file's variable a name other than the file's."""
    name, equals, rest = os.fspath(file).partition("=")
    return (name, Path(rest)) if equals and not os.path.exists(file) else (None, Path(file))


def open_file(file: Any, settings: FileSettings, name: str | None = None) -> Sequence[Table | Variable]:
    """What a file or a DataFrame holds. Only a workbook has several tables."""
    if isinstance(file, pd.DataFrame):
        return [frame_table(file, name, settings)]
    prefix, path = named_path(file)
    if path.is_dir() or not path.exists():
        raise ValueError(f"{path} is a folder. Name the files in it." if path.is_dir() else f"There is no file {path}.")
    name = tidy_header(name or prefix or path.stem)
    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return workbook_tables(path, name, settings)
        case ".parquet" | ".pq":
            return [parquet_table(path, name, settings)]
        case ".npy" | ".npz":
            return [array_variable(path, name)]
    return [text_table(path, name, settings)]
