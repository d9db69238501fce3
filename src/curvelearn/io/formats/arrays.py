"""Arrays with no header: NumPy and MATLAB files, and matrices in text."""

import zlib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.curves import Curves
from curvelearn.data.surfaces import Surfaces
from curvelearn.io.parsing import cells
from curvelearn.io.parsing.header_times import is_even
from curvelearn.io.settings import FileSettings, find
from curvelearn.io.table import FileTable, check_bytes
from curvelearn.io.variables import Variable, WideVariable

_COMPRESSED = 15  # the type of such an element in a MATLAB file
_TURNED = "Name any grid with --time, and add --transpose if each column is a curve."


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays in a file, by name."""
    try:
        arrays = _matlab_arrays(path) if path.suffix.lower() == ".mat" else _numpy_arrays(path)
        if not arrays:
            raise ValueError("it holds none")
    except Exception as error:  # damaged bytes raise errors of many kinds
        remedy = "Save it with numpy.savez, or in MATLAB with save -v7."
        raise ValueError(f"{path} cannot be read as arrays ({error}). {remedy}") from None
    return arrays


def _numpy_arrays(path: Path) -> dict[str, Array]:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return {"values": loaded}
    with loaded:
        check_bytes("it", sum(member.file_size for member in loaded.zip.infolist()))
        return {key: array for key, array in loaded.items() if isinstance(array, np.ndarray)}


def _matlab_arrays(path: Path) -> dict[str, Array]:
    """The variables, and the fields of any structure. MATLAB keeps a vector as a matrix, and texts in cells."""
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 1:  # each variable starts with its size, inside any compression
        with path.open("rb") as file:
            parts = [part.getvalue()[128:] for _, part in matlab.varmats_from_mat(file)]
        starts = (zlib.decompressobj().decompress(part[8:], 8) if part[0] == _COMPRESSED else part for part in parts)
        check_bytes("it", sum(int.from_bytes(start[4:8], "little") for start in starts))
    found = {key: value for key, value in matlab.loadmat(path).items() if isinstance(value, np.ndarray)}
    for key in [key for key, value in found.items() if value.dtype.names and value.size == 1]:
        fields = found.pop(key)
        found |= {f"{key}.{name}" if name in found else name: fields[name].item() for name in fields.dtype.names or ()}
    for key, value in found.items():
        if value.dtype == object and all(np.size(cell) == 1 for cell in value.flat):
            found[key] = np.array([cell.item() for cell in value.flat])
    return found


def matrix_parts(table: FileTable) -> list[FileTable | Variable]:
    """What a file with no header holds: one column that takes the file's name, or a curve in each row."""
    if len(table.headers) == 1:
        ids = {} if table.settings.period else {"id": pa.array(range(len(table)))}
        return [replace(table, headers=[table.name]).select([0], added=ids)]
    values = table.matrix(table.others())
    first, arrays = values[:, 0], {"values": values}
    are_ids = len(np.unique(first)) == len(first) and not (first % 1).any() and (values % 1 > 0).any()
    if len(first) > 2 and (is_even(first) or are_ids):
        if table.settings.transpose:
            arrays = {"values": values[:, 1:], "grid": first}
        elif not table.settings.no_header:
            raise ValueError(
                f"{table.source} has no header, and its first column ({listing(first, 3)}) looks like ids or times. "
                "For ids, add a header that starts with 'id'; for times, --transpose; for readings, --no-header."
            )
    parts = array_parts(table.source, table.name, arrays, table.settings)
    for part in parts:
        if isinstance(part, Variable):
            part.layout, part.implied = "a matrix with no header", {"no_header": True}
    return parts


def array_parts(source: str, name: str, arrays: dict[str, Array], settings: FileSettings) -> list[FileTable | Variable]:
    """(n, m) arrays are curves, (n, h, w) arrays surfaces, and (n,) arrays scalars. Without ids, rows count from 0."""

    def taken(*names: str | None) -> Array | None:
        return next((arrays.pop(key).ravel() for own in names if (key := find(own, arrays))), None)

    if len(arrays) == 1 and not find(next(iter(arrays)), (*settings.response, *settings.inputs)):
        arrays = {"values": next(iter(arrays.values()))}
    labels = taken(settings.id, "ids", "id")
    grid = taken(*settings.time, "grid", *(() if "values" in arrays else ("time", "t")))
    has_axes = all(key in arrays and arrays[key].squeeze().ndim == 1 for key in "uv")
    axes = [arrays.pop(key).ravel() for key in "uv"] if has_axes else None
    if settings.transpose:
        arrays = {key: np.moveaxis(np.atleast_1d(values), -1, 0) for key, values in arrays.items()}
    # The rows are those of the response, or else of the largest array.
    main = next(filter(None, (find(own, arrays) for own in (*settings.response, "values"))), None)
    n = len(np.atleast_1d(arrays[main] if main else max(arrays.values(), key=np.size, default=0)))
    texts = cells.as_text(pa.array(range(n) if labels is None else labels))
    if len(ids := texts.to_numpy(zero_copy_only=False)) != n or not cells.are_distinct(texts):
        raise ValueError(f"The ids in {source} must be one distinct label for each of its {n} rows. {_TURNED}")
    parts: list[FileTable | Variable] = []
    scalars = {"id": texts}
    for key, values in arrays.items():
        own = name if key == "values" else key
        wide = partial(WideVariable, own, source, lambda: ids, named_by_file=key == "values")
        if values.size == n and values.dtype.kind in "biufUS":
            scalars[own] = pa.array(values.ravel())
        elif values.ndim not in (2, 3) or len(values) != n or values.dtype.kind in "OV":
            warn(f"In {source}, {key!r} is not used: its shape {values.shape} does not suit {n} rows. {_TURNED}")
        elif values.ndim == 3:
            parts.append(wide(partial(Surfaces, values, axes, name=own), "surface"))
        else:
            fits = grid is None or len(grid) == values.shape[1]  # an input may have other points
            if not fits and key == main:
                raise ValueError(f"In {source}, the grid does not suit the shape {values.shape} of {key!r}. {_TURNED}")
            parts.append(wide(partial(Curves, values, grid if fits else None)))
    if len(scalars) > 1:
        columns = [*scalars], [*scalars.values()]
        parts.append(FileTable.in_memory(source, name, *columns, range(n), settings, typed=True, categories=()))
    return parts
