"""The model file: a versioned zip of JSON and arrays. Reading one never runs code from it.

An object is stored as its tag in `registry` and its attributes, and is rebuilt by setting those. The attributes' names
are therefore part of the format: changing one needs a new `VERSION` and an entry in `MIGRATIONS`.
"""

import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from curvelearn import __version__
from curvelearn._typing import Array
from curvelearn.io.registry import class_of, tag_of
from curvelearn.runtime.atomic import replacing

FORMAT = "curvelearn model"
VERSION = 3
# For each version, the attributes that the next one renamed, by tag. One that was added has a default.
MIGRATIONS: dict[int, dict[str, dict[str, str]]] = {
    1: {},
    2: {
        "NumberCode": {"spread": "std"},
        "Scale": {"spread": "std"},
        "Tempering": {"spreads": "stds"},
        "Continued": {"reach": "training_range"},
        "Rescaled": {"scale": "transform"},
        "CurveRegressor": {"reach_": "training_range_"},
        "ErrorModel": {"library": "residuals"},
        "InputEncoder": {"codes": "encoders"},
        "KernelPredictor": {"tempering": "asinh"},
        "BentConcurrentTerm": {"straight": "linear"},
        "ContinuousPredictor": {"members": "replicas"},
        "DensePredictor": {"members": "replicas"},
        "GatedPredictor": {"tempering": "scalar_transform"},
        "Patches": {"support": "grid"},
        "Summaries": {"spreads": "stds"},
        "SurfacePredictor": {"members": "replicas"},
    },
}
MAX_BYTES = 8 * 2**30
MAX_INDEX_BYTES = 256 * 2**20
INDEX = "model.json"


def write(model: object, path: str | os.PathLike[str]) -> None:
    """Save a storable object atomically."""
    arrays: dict[int, tuple[int, Array]] = {}  # by identity, so that an array that parts share is written once
    index = {"format": FORMAT, "version": VERSION, "written_by": __version__, "model": _encode(model, arrays)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(INDEX), json.dumps(index, allow_nan=False))
        for number, array in arrays.values():
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. A damaged, foreign or newer file raises ValueError."""
    remedy = "Restore it from a copy, or fit the model again."
    if not os.path.isfile(path):
        raise ValueError(f"There is no model file at {path}. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            tree = _current_tree(archive, path)
            return _decode(tree, cache(partial(_read_array, archive)))
    except _Refused:
        raise
    except zipfile.BadZipFile:
        raise ValueError(f"{path} is damaged, or is not a curvelearn model file. {remedy}") from None
    except Exception as error:  # zipfile and its decompressors raise errors of many kinds on damaged bytes
        raise ValueError(f"The model file {path} is damaged or unreadable ({error}). {remedy}") from None


def holds(path: str | os.PathLike[str], tag: str) -> bool:
    """Whether a file holds an object of some kind. If it cannot be read, `load` will say why."""
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        return bool(_current_tree(archive, path)["class"] == tag)
    return False


class _Refused(ValueError):
    """A file that reads well but cannot be used; the message is complete."""


def _current_tree(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if sum(sizes.values()) > MAX_BYTES or sizes.get(INDEX, 0) > MAX_INDEX_BYTES:
        raise _Refused(f"{path} unpacks to more than a model file may hold ({MAX_BYTES // 2**30} GiB).")
    index = json.loads(archive.read(INDEX)) if INDEX in sizes else None
    if not isinstance(index, dict) or index.get("format") != FORMAT:
        raise _Refused(f"{path} is not a curvelearn model file. Give a file written by save or fit.")
    if index["version"] > VERSION:
        raise _Refused(
            f"{path} has format version {index['version']}, which is newer than this curvelearn reads "
            f"({VERSION}). Upgrade curvelearn."
        )
    tree = index["model"]
    if not isinstance(tree, dict) or "class" not in tree:
        raise _Refused(f"{path} is not a curvelearn model file: it holds no model.")
    for version in range(index["version"], VERSION):
        tree = _migrated(tree, MIGRATIONS[version])
    return tree


def _migrated(node: Any, renamed: dict[str, dict[str, str]]) -> Any:
    match node:
        case {"class": tag, "state": state}:
            names = renamed.get(tag, {})
            return node | {"state": {names.get(key, key): _migrated(item, renamed) for key, item in state.items()}}
        case dict():
            return {key: _migrated(item, renamed) for key, item in node.items()}
    return [_migrated(item, renamed) for item in node] if isinstance(node, list) else node


def _encode(value: Any, arrays: dict[int, tuple[int, Array]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"labels": _encode(value.tolist(), arrays)}
        return {"array": arrays.setdefault(id(value), (len(arrays), value))[0]}
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # only fitting draws from it
    if hasattr(value, "_stored"):  # it chooses its own attributes, or says why it cannot be saved
        attributes, tag = value._stored(), tag_of(type(value))
    else:
        tag = tag_of(type(value))
        attributes = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    state = {name: _encode(item, arrays) for name, item in attributes.items() if not name.startswith("_")}
    return {"class": tag, "state": state}


def _read_array(archive: zipfile.ZipFile, number: int) -> Array:
    # Reading the whole member verifies its checksum, before a damaged header can give a wrong shape or type.
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{number}.npy")), allow_pickle=False)


def _decode(node: Any, array_numbered: Callable[[int], Array]) -> Any:
    match node:
        case list():
            return [_decode(item, array_numbered) for item in node]
        case {"float": text}:
            return float(text)
        case {"array": number}:
            return array_numbered(number)
        case {"labels": items}:
            return np.array(_decode(items, array_numbered), dtype=object)
        case {"tuple": items}:
            return tuple(_decode(items, array_numbered))
        case {"dict": pairs}:
            return dict(_decode(pairs, array_numbered))
        case {"class": tag, "state": state}:
            return _rebuild(class_of(tag), {key: _decode(item, array_numbered) for key, item in state.items()})
        case dict():
            raise ValueError("it holds an entry of an unknown kind")
    return node


def _rebuild(cls: Any, state: dict[str, Any]) -> Any:
    if not hasattr(cls, "get_params"):
        return cls(**state)
    if hidden := [name for name in state if name.startswith("_") or callable(getattr(cls, name, None))]:
        raise ValueError(f"it sets {hidden[0]}")
    estimator = cls()  # a setting added since the file was written takes its default
    vars(estimator).update(state)
    return estimator
