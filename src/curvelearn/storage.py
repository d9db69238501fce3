"""The model file: a versioned zip of JSON and arrays. Reading one never runs code from it.

An object is stored as the name of its class and its attributes. Only classes marked `@storable` can be
named, and they are rebuilt by setting attributes. Those names are therefore part of the file format:
changing one needs a new `VERSION` and an entry in `MIGRATIONS`.
"""

import dataclasses
import io
import json
import os
import zipfile
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from curvelearn import __version__
from curvelearn._typing import Array
from curvelearn.atomic import replacing

FORMAT = "curvelearn model"
VERSION = 3
MIGRATIONS: dict[int, Callable[[Any], Any]] = {  # each turns the JSON tree of version k into that of k + 1
    1: lambda tree: tree,  # FPCA gained `most_points`, whose default is what version 1 did
    2: lambda tree: tree,  # models gained screens, site scales, horizons and donors, and by default have none
}
MAX_BYTES = 8 * 2**30
MAX_INDEX_BYTES = 256 * 2**20
INDEX = "model.json"

# Importing a module registers its classes. These are tried in turn, so that loading imports little.
HOMES = (
    *(f"models.{name}" for name in ("blend", "continuous", "linear", "additive", "quadratic", "index")),
    *("models.coefficient", "models.baselines", "files.recipe"),
)

_CLASSES: dict[str, type] = {}
_Class = TypeVar("_Class", bound=type)


def storable(cls: _Class) -> _Class:
    """Allow a dataclass or an estimator in model files."""
    _CLASSES[cls.__name__] = cls
    return cls


def write(model: Any, path: str | os.PathLike[str]) -> None:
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


class _Refused(ValueError):
    """A file that reads well but cannot be used; the message is complete."""


def _current_tree(archive: zipfile.ZipFile, path: Any) -> Any:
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
        tree = MIGRATIONS[version](tree)
    return tree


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
    if _CLASSES.get(type(value).__name__) is not type(value):
        raise ValueError(f"A {type(value).__name__} cannot be saved. Use numbers, text, lists or arrays.")
    names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else vars(value)
    state = {name: _encode(getattr(value, name), arrays) for name in names if not name.startswith("_")}
    return {"class": type(value).__name__, "state": state}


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
        case {"class": name, "state": state}:
            return _rebuild(_class_named(name), {key: _decode(item, array_numbered) for key, item in state.items()})
        case dict():
            raise ValueError("it holds an entry of an unknown kind")
    return node


def _rebuild(cls: Any, state: dict[str, Any]) -> Any:
    if dataclasses.is_dataclass(cls):
        return cls(**state)  # type: ignore[operator]
    if hidden := [name for name in state if name.startswith("_") or callable(getattr(cls, name, None))]:
        raise ValueError(f"it sets {hidden[0]}")
    estimator = cls()  # a setting added since the file was written takes its default
    vars(estimator).update(state)
    return estimator


def _class_named(name: str) -> type:
    for home in HOMES:
        if name not in _CLASSES:
            import_module(f"curvelearn.{home}")
    if name not in _CLASSES:
        raise ValueError(f"it names the unknown part {name!r}")
    return _CLASSES[name]
