"""CSV and its relatives. Every cell is read as text, since only its column's role says what it means."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from curvelearn.io import previews
from curvelearn.io.formats.body import table_below
from curvelearn.io.formats.header import MAX_HEAD_ROWS, NUMBER, OWN_READER, find_header, first_rows
from curvelearn.io.parsing.cells import MISSING_WORDS, Cells
from curvelearn.io.parsing.stamps import DATED
from curvelearn.io.settings import FileSettings
from curvelearn.io.table import FileTable, check_size

DELIMITERS = ",;\t|"
# The few letters in a table of numbers cannot tell code pages apart, so any but the commonest must be named.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_DIALECT_SAMPLE = 8_000  # characters
_LINE_BREAK = re.compile(r"[\r\n]+")


def text_table(source: str, raw: bytes, name: str, settings: FileSettings) -> FileTable:
    import chardet

    encoding = settings.encoding or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=ENCODINGS)["encoding"]
    if encoding is None or raw.startswith((b"PK\3\4", b"PAR1", b"\x1f\x8b")):
        raise ValueError(
            f"{source} is not text in a known encoding. Save it as CSV in UTF-8, or give --encoding. Workbooks, "
            f"Parquet and compressed files need their usual extension. {OWN_READER}"
        )

    def lines() -> io.TextIOWrapper:
        return io.TextIOWrapper(io.BytesIO(raw), encoding, newline="")

    def records() -> Iterator[list[str]]:
        return _records(source, lines(), delimiter)

    try:
        sample = _table_lines(lines().readlines(2**18))
        delimiter = _delimiter(source, sample)
        head = first_rows(records())
        if delimiter == " ":  # the mark of a comment is no cell
            head = [[f"# {row[1]}", *row[2:]] if row[1:] and row[0] == "#" else row for row in head]
        previews.note(source, lambda: enumerate(head, 1))
        headers, skip, headless = find_header(source, head, settings)
        check_size(source, len(head), len(headers))
        # Arrow takes a quote after a space for text, and skips lines rather than rows.
        plain = f'{delimiter} "' not in sample and not any("\n" in "".join(row) for row in islice(records(), skip))
        columns = _even_columns(raw, encoding, delimiter, skip, len(headers)) if plain else None
        if columns and _has_quotes(raw) and _count_lines(raw) > skip + len(columns[0]):
            _check_quotes(source, columns, skip + 1, delimiter)
        lengths: dict[int, int] = {}
        if not columns:
            columns, lengths = _uneven_columns(islice(records(), skip, None), skip + 1, len(headers))
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{source} cannot be read as {encoding} ({error}). Give another --encoding.") from None
    check_size(source, len(columns[0]), len(columns))
    may_be_comma = delimiter == ";" or (delimiter != "," and re.search(r"\d,\d", sample))
    form = {"likely_mark": None if may_be_comma else ".", "headless": headless}
    table = table_below(source, name, headers, columns, skip + 1, settings, **form)
    # Some programs drop empty cells at the end, but a lone short row is damage.
    n_named = len(np.trim_zeros([bool(header) for header in headers], "b"))
    faults = [row for row, length in lengths.items() if not n_named <= length <= len(headers)]
    uneven = np.intersect1d(table.rows, faults).tolist() if faults else []
    if row := next((row for row in uneven if lengths[row] > len(headers) or len(uneven) == 1), None):
        raise ValueError(
            f"{source}, row {row} has {lengths[row]} cell{'s' * (lengths[row] > 1)}, but the header has "
            f"{len(headers)}. Correct or remove the row, and put quotes around any cell that holds the separator."
        )
    return table


def _has_quotes(raw: bytes) -> bool:
    return raw.rfind(b'"') > raw.find(b"\n")  # below the first line


def _count_lines(raw: bytes) -> int:
    return raw.count(b"\n" if b"\n" in raw else b"\r") + (not raw.endswith((b"\n", b"\r")))


def _table_lines(lines: list[str]) -> str:
    """Some lines of the table itself, since the prose around it may have other separators."""
    lines = [line[: _DIALECT_SAMPLE // 4].rstrip("\r\n") + "\n" for line in lines if line.strip() and line[0] != "#"]
    lines = lines[:MAX_HEAD_ROWS]
    is_data = [3 * sum(map(str.isalpha, line[:200])) < len(line[:200]) for line in lines]
    runs = [list(run) for numeric, run in groupby(range(len(lines)), is_data.__getitem__) if numeric]
    run = max(runs, key=len, default=[])
    return "".join((lines[max(run[0] - 1, 0) : run[-1] + 1] if len(run) > 2 else lines)[:40])[:_DIALECT_SAMPLE]


def _delimiter(source: str, sample: str) -> str:
    candidates = [delimiter for delimiter in DELIMITERS if delimiter in sample]
    last = sample.strip().rpartition("\n")[2]
    is_date = re.fullmatch(DATED, last)  # such as 1 May 2024
    spaced = any(map(NUMBER.fullmatch, last.split()[1:])) and not (set(last) & set(DELIMITERS) or is_date)
    if spaced and all(2 * sample.count(delimiter) < sample.count("\n") for delimiter in candidates):
        return " "
    if len(candidates) < 2:
        return "".join(candidates) or ","
    import clevercsv  # it takes longer to import than most files take to read

    try:
        dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=candidates)
    except clevercsv.Error as error:
        raise ValueError(f"{source} is not a well-formed table ({error}). Look for a quote left open.") from None
    return getattr(dialect, "delimiter", "") or ","


def _even_columns(raw: bytes, encoding: str, delimiter: str, skip: int, width: int) -> list[Cells] | None:
    """The columns if every row is as long as the header, which Arrow reads on all the cores."""
    names = [str(j) for j in range(width)]
    encoding = "utf8" if encoding in ("ascii", "utf-8", "UTF-8-SIG") else encoding
    block_size = max(2**22, 2**11 * width)  # each block makes an array for each column, so it must hold many rows
    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(_arrow_copy(raw) if len(raw) < block_size else raw),
            pyarrow.csv.ReadOptions(skip_rows=skip, column_names=names, encoding=encoding, block_size=block_size),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=_has_quotes(raw), ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        ).columns
    except pa.ArrowInvalid:
        return None


def _arrow_copy(raw: bytes) -> pa.Buffer:
    """The bytes in Arrow's own memory. If its threads are still freeing Python's bytes at exit, the process aborts."""
    stream = pa.BufferOutputStream()
    stream.write(raw)
    return stream.getvalue()


def _uneven_columns(records: Iterator[list[str]], first_row: int, width: int) -> tuple[list[Cells], dict[int, int]]:
    """The columns of rows of any length, and the length of each row that is not as long as the header."""
    blocks, lengths = [], {}
    while block := list(islice(records, 1 + 1_000_000 // width)):
        for position, record in enumerate(block):
            if len(record) < width and (not "".join(record).strip() or record[0].startswith(("#", "```"))):
                record.clear()
            elif len(record) < width or "".join(record[width:]).strip():
                lengths[first_row + position] = len(record)
        parts = islice(zip_longest(*block, [""] * width, fillvalue=""), width)
        blocks.append([pa.array([cell or None for cell in part[:-1]], pa.string()) for part in parts])
        first_row += len(block)
    return [pa.chunked_array([block[j] for block in blocks], pa.string()) for j in range(width)], lengths


def _records(source: str, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The cells of each row. A cell may have several lines, unless they are rows that a stray quote swallowed."""
    reader, row, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0, 0
    try:
        for row, record in enumerate(reader, 1):
            if reader.line_num > line + 1:
                _check_record(source, row, record, delimiter)
            line = reader.line_num
            yield record
    except csv.Error as error:
        raise ValueError(f"{source}, row {row + 1} is not well formed ({error}). Look for a quote left open.") from None


def _check_quotes(source: str, columns: list[Cells], first_row: int, delimiter: str) -> None:
    """Look for stray quotes in rows that Arrow parsed. A swallowed row leaves separators and a line break in a cell."""
    for column in columns:
        crowded = pc.fill_null(pc.greater_equal(pc.count_substring(column, delimiter), len(columns) - 1), False)
        positions = np.flatnonzero(crowded)
        positions = positions[np.asarray(pc.match_substring_regex(column.take(positions), _LINE_BREAK.pattern))]
        if len(positions):
            records = zip(*(pc.fill_null(part.take(positions), "").to_pylist() for part in columns), strict=True)
            for position, record in zip(positions, records, strict=True):
                _check_record(source, first_row + position, list(record), delimiter)


def _check_record(source: str, row: int, record: list[str], delimiter: str) -> None:
    """Refuse a record whose lines, with the quotes taken away, read as rows of their own."""
    opened = next((j for j, cell in enumerate(record) if _LINE_BREAK.search(cell)), 0)
    first, *later = (line.split(delimiter) for line in _LINE_BREAK.split(delimiter.join(record)))
    later = [line for line in later if "".join(line).strip()]
    even = all(len(line) == len(first) for line in later)
    # Numbers, stamps and ids keep their form from row to row, and prose does not.
    forms = {j: _form(cell) for j, cell in enumerate(first) if j != opened and re.search(r"\d", cell)}

    def is_row(line: list[str]) -> bool:
        filled = [j for j in forms if j < len(line) and line[j].strip() not in ("", *MISSING_WORDS)]
        votes = [_form(line[j]) == forms[j] for j in filled]
        if not votes:
            return even
        return len(line) >= max(2, min(len(first), len(record)) - 1) and 2 * sum(votes) > len(votes)

    # A first line that is short of cells goes on in the next, unless several rows follow.
    if len(first) > 1 and sum(map(is_row, later)) >= (1 if len(first) >= len(record) else 2):
        raise ValueError(
            f'{source}, row {row}, column {opened + 1} opens a quote (") that is not closed on its line, and hides '
            f"the {len(later):,} line{'s' * (len(later) > 1)} after it. Remove or close the quote. If the cell does "
            "have several lines, join them into one."
        )


def _form(cell: str) -> str:
    """A cell with 9 for each number and a for each word."""
    return re.sub(r"[^9]+", "a", re.sub(r"[-+.,:/ ]*\d(e?[-+.,:/ \d])*", "9", cell.strip(' "')))
