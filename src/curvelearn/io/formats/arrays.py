"""NumPy files: `values`, and perhaps `ids` and `grid`, or `u` and `v` for surfaces."""

import zipfile
from pathlib import Path

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.data.surfaces import Surfaces
from curvelearn.io.variables import WideVariable

MAX_UNPACKED_BYTES = 2 * 2**30


def array_variable(path: Path, name: str) -> WideVariable:
    """An (n, m) array is curves and an (n, h, w) array is surfaces. Without ids, rows count from 0."""
    arrays = _arrays(path)
    values = arrays["values"]
    if values.ndim not in (2, 3):
        raise ValueError(f"{path} has shape {values.shape}, but needs (rows, points) or (rows, height, width).")

    def ids() -> Array:
        texts = arrays.get("ids", np.arange(len(values))).astype(str).astype(object)
        if texts.shape != values.shape[:1] or len(set(texts)) < len(texts):
            raise ValueError(f"The ids in {path} must be one distinct label for each of its {len(values)} rows.")
        return texts

    if values.ndim == 2:
        return WideVariable(name, str(path), ids, lambda: Curves(values, arrays.get("grid"), name=name))
    grid = (arrays["u"], arrays["v"]) if {"u", "v"} <= arrays.keys() else None
    return WideVariable(name, str(path), ids, lambda: Surfaces(values, grid, name=name), "surface")


def _arrays(path: Path) -> dict[str, Array]:
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"values": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**30} GiB")
            arrays = {key: array for key, array in loaded.items() if isinstance(array, np.ndarray)}
        if not arrays:
            raise ValueError("it holds none")
    except (ValueError, OSError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} cannot be read as NumPy arrays ({error}). Save it with numpy.save.") from None
    if len(arrays) > 1 and "values" not in arrays:
        raise ValueError(f"{path} holds the arrays {listing(arrays)}. Call the one with the data 'values'.")
    return arrays if len(arrays) > 1 else {"values": next(iter(arrays.values()))}
