"""CSV and its relatives. Every cell is read as text, since only its column's role says what it means."""

import csv
import io
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from curvelearn.io.formats.header import first_rows, header_row, table_body
from curvelearn.io.formats.quotes import check_columns, checked_records
from curvelearn.io.parsing.cells import Cells
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import Table, check_size

MAX_TEXT_BYTES = 2 * 2**30
DELIMITERS = ",;\t|"
# The few letters in a table of numbers cannot tell code pages apart, so any but the commonest must be named.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DIALECT_SAMPLE = 8_000  # characters


def text_table(path: Path, name: str, settings: FileSettings) -> Table:
    import chardet

    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than {MAX_TEXT_BYTES // 2**30} GiB, the limit for text. Use Parquet.")
    source, raw = str(path), path.read_bytes()
    encoding = settings.encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None or raw.startswith((b"PK\3\4", b"PAR1", b"\x1f\x8b")):
        raise ValueError(
            f"{path} is not text in a known encoding. Save it as CSV in UTF-8, or give --encoding. Excel and "
            "Parquet files need their usual extension, and archives need unpacking."
        )

    def lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(raw), encoding, newline="")

    def records() -> Iterator[list[str]]:
        return checked_records(source, lines(), delimiter)

    try:
        sample = "".join(line[: _DIALECT_SAMPLE // 4].rstrip("\r\n") + "\n" for line in islice(lines(), 40))
        delimiter = _delimiter(sample[:_DIALECT_SAMPLE])
        head = first_rows(records())
        if (top := header_row(head)) is None:
            raise ValueError(f"{path} is empty.")
        headers, skip = head[top], top + 1
        check_size(source, len(head), len(headers))
        # Arrow takes a quote after a space for text, and skips lines rather than rows.
        plain = f'{delimiter} "' not in sample and not any("\n" in "".join(row) for row in head[:skip])
        columns = _even_columns(raw, encoding, delimiter, skip, len(headers)) if plain else None
        if columns and b'"' in raw and _count_lines(raw) > skip + len(columns[0]):
            check_columns(source, columns, skip + 1, delimiter)
        columns = columns or _uneven_columns(source, islice(records(), skip, None), skip + 1, len(headers))
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as {encoding} ({error}). Give another --encoding.") from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a well-formed table ({error}). Look for a quote left open.") from None
    check_size(source, len(columns[0]), len(columns))
    body = table_body(source, headers, columns, skip + 1 + np.arange(len(columns[0])))
    return Table.holding(source, name, *body, settings, likely_mark=None if delimiter == ";" else ".")


def _count_lines(raw: bytes) -> int:
    return raw.count(b"\n" if b"\n" in raw else b"\r") + (not raw.endswith((b"\n", b"\r")))


def _delimiter(sample: str) -> str:
    candidates = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    if len(candidates) < 2:
        return "".join(candidates) or ","
    import clevercsv  # it takes longer to import than most files take to read

    try:
        dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=candidates)
    except clevercsv.Error as error:
        raise csv.Error(error) from None
    return getattr(dialect, "delimiter", "") or ","


def _even_columns(raw: bytes, encoding: str, delimiter: str, skip: int, width: int) -> list[Cells] | None:
    """The columns if every row is as long as the header, which Arrow reads on all the cores."""
    names = [str(j) for j in range(width)]
    encoding = "utf8" if encoding in ("ascii", "utf-8", "UTF-8-SIG") else encoding
    block_size = max(2**22, 2**11 * width)  # each block makes an array for each column, so it must hold many rows
    quoted = raw.rfind(b'"') > raw.find(b"\n")  # below the first line
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(_arrow_copy(raw) if len(raw) < block_size else raw),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, encoding=encoding, block_size=block_size),
            pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=quoted, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ).columns
    except pa.ArrowInvalid:
        return None


def _arrow_copy(raw: bytes) -> pa.Buffer:
    """A thread of Arrow's that lets go of Python's bytes during exit aborts the process. A short run ends that soon."""
    stream = pa.BufferOutputStream()
    stream.write(raw)
    return stream.getvalue()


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
