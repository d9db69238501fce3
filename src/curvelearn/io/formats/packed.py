"""The bytes of text files, compressed or not. The limit on their size counts them unpacked."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa

from curvelearn.io.table import check_bytes

_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
}


def text_files(path: Path) -> list[tuple[str, str, bytes]]:
    """The source, the stem and the bytes of a file, or of each file in a zip archive."""
    suffix = path.suffix.lower()
    if suffix not in (".zip", *_OPENERS):
        check_bytes(path, path.stat().st_size)
        return [(str(path), path.stem, path.read_bytes())]
    try:
        if suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                check_bytes(path, sum(member.file_size for member in archive.infolist()))
                names = [name for name in archive.namelist() if name[-1] != "/" and Path(name).name[0] != "."]
                return [(f"{path}/{name}", Path(name).stem, archive.read(name)) for name in names]
        size = 0
        with _OPENERS[suffix](path) as stream:  # measured first, so that a refusal takes no memory
            while block := stream.read(2**22):
                check_bytes(path, size := size + len(block))
        with _OPENERS[suffix](path) as stream:
            return [(str(path), Path(path.stem).stem, stream.read())]
    except (OSError, EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} cannot be unpacked ({error}). Fetch or compress it again.") from None
