"""Tables of results, written atomically and so that no text in them can act as a spreadsheet formula."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.data.rows import row_blocks
from curvelearn.data.types import PathLike
from curvelearn.io.cases import BandEdges, Cases, Predictions
from curvelearn.io.logs import Log
from curvelearn.io.parsing import cells, stamps
from curvelearn.runtime.atomic import replacing

MAX_SHEET_ROWS = 1_048_576
_DELIMITERS = {".tsv": "\t", ".tab": "\t"} | dict.fromkeys((".csv", ".txt", ".dat", ".out", ".tmp", ""), ",")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def prediction_blocks(
    cases: Cases,
    predicted: Predictions,
    band: BandEdges | None = None,
    outside: Array | Mapping[str, Array] | None = None,
) -> Iterator[pa.Table]:
    """Columns id, time, prediction, in blocks of rows; surfaces have u and v in place of time, and numbers none.

    A band adds lower and upper, several responses add response, and any flagged row adds outside_range.
    """
    names = list(cases.recipe.responses)

    def by_response(value: Any) -> list[Any]:
        return list(value.values()) if isinstance(value, Mapping) else [value] * len(names)

    predictions, bands, flags = by_response(predicted), by_response(band), by_response(outside)
    flagged = any(flag is not None and flag.any() for flag in flags)
    functions = [part for part in predictions if not isinstance(part, np.ndarray)]
    if len({type(part) for part in functions}) > 1:
        raise ValueError("Curves and surfaces cannot share a table of predictions. Fit a model for each.")
    for name, prediction, own_band, flag in zip(names, predictions, bands, flags, strict=True):
        parts = {"prediction": prediction} | ({"lower": own_band.lower, "upper": own_band.upper} if own_band else {})
        for block in row_blocks(len(prediction), 4 * int(np.prod(prediction.shape[1:]))):
            own = prediction[block]
            is_number = isinstance(own, np.ndarray)
            rows, places, kept = (
                _no_places(len(own), functions) if is_number else _places(own, cases.log and cases.log[block])
            )
            columns = {"id": pa.array(cases.ids[block], pa.string()).take(rows), **places}
            for key, part in parts.items():
                values = part[block].points.values if isinstance(part, Curves) else np.ravel(part[block])
                columns[key] = values[kept].astype(float)
            if len(names) > 1:
                columns["response"] = pa.repeat(name, len(rows))
            if flagged:
                columns["outside_range"] = flag[block][rows]
            yield pa.table(columns)


def _no_places(count: int, others: list[FunctionalData]) -> tuple[Array, dict[str, Any], Array | slice]:
    """As `_places`, for numbers. They leave the time columns of any other response empty."""
    places = _places(others[0][:1], None)[1] if others else {}
    return np.arange(count), {key: pa.nulls(count, pa.array(own).type) for key, own in places.items()}, slice(None)


def _places(prediction: FunctionalData, log: Log | None) -> tuple[Array, dict[str, Any], Array | slice]:
    """For each line of output: its row, its time columns, and which of the predicted points it holds."""
    if not isinstance(prediction, Curves):
        rows, u, v = (part.ravel() for part in np.meshgrid(np.arange(len(prediction)), *prediction.grid, indexing="ij"))
        return rows, {"u": u, "v": v}, slice(None)
    rows, times, _ = prediction.points
    if log:
        kept, texts = log.stamped(rows, times)
        return rows[kept], {"time": pa.array(texts, pa.string())}, kept
    if prediction.time_name == stamps.DATE_AXIS:
        texts = stamps.iso_texts(np.round(times * stamps.DAY).astype(np.int64))
        return rows, {"time": pa.array(texts, pa.string())}, slice(None)
    return rows, {"time": times}, slice(None)


def table_format(path: PathLike) -> tuple[str, str | None]:
    """The extension and the compression that a name asks for. One that cannot be written is refused."""
    name = Path(Path(path).name.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    suffix = (Path(name.stem) if compression else name).suffix
    if not any(map(str.isalpha, suffix)):  # a date or a version
        suffix = ""
    if suffix in _DELIMITERS or (suffix in (".parquet", ".pq", ".xlsx") and not compression):
        return suffix, compression
    raise ValueError(
        f"Cannot write {path}: tables are not written in that format. End the name in .csv, .tsv, .xlsx or "
        ".parquet, or in .csv.gz to compress it."
    )


def write_table(blocks: Iterable[pa.Table], path: PathLike) -> int:
    """Write the format that the name asks for. Returns the number of rows."""
    (suffix, compression), n_rows = table_format(path), 0

    def counted() -> Iterator[pa.Table]:
        nonlocal n_rows
        for block in blocks:
            n_rows += len(block)
            if suffix == ".xlsx" and n_rows >= MAX_SHEET_ROWS:
                raise ValueError(f"A sheet holds {MAX_SHEET_ROWS:,} rows, and {path} needs more. Use CSV or Parquet.")
            yield block

    with replacing(path) as draft:
        if suffix in (".parquet", ".pq"):
            _write_parquet(counted(), draft)
        elif suffix == ".xlsx":
            _write_workbook(list(counted()), draft)
        else:
            _write_text(counted(), draft, _DELIMITERS[suffix], compression)
    return n_rows


def _write_parquet(blocks: Iterator[pa.Table], path: Path) -> None:
    import pyarrow.parquet

    first = next(blocks)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for block in chain([first], blocks):
            writer.write_table(block)


def _write_workbook(blocks: list[pa.Table], path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
        text.data_type = "s"  # or text that starts with = is stored as a formula
        return text

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(blocks[0].column_names)
    for block in blocks:
        for row in zip(*block.to_pydict().values(), strict=True):
            sheet.append([cell(value) for value in row])
    book.save(path)


def _write_text(blocks: Iterator[pa.Table], path: Path, delimiter: str, compression: str | None) -> None:
    import pyarrow.csv

    first = next(blocks)
    with pa.output_stream(path, compression) as file:
        file.write(f"{delimiter.join(first.column_names)}\n".encode())
        for block in chain([first], blocks):
            columns = [_without_formulas(column) if cells.is_text(column) else column for column in block.columns]
            quoted = any(cells.matches(pc.unique(part), '[,;\t"\r\n]').any() for part in columns if cells.is_text(part))
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
            )
            pyarrow.csv.write_csv(pa.table(columns, block.column_names), file, options)


def _without_formulas(texts: cells.Cells) -> cells.Cells:
    """Text that a spreadsheet would run gets a leading apostrophe. A signed number is harmless."""
    codes, distinct = cells.factorized(texts)
    risky = cells.matches(distinct, r"^\s*[-=+@＝＋－＠]") & ~cells.matches(distinct, r"^[-+]\d+(\.\d+)?$")
    if not risky.any():
        return texts
    safe = pc.if_else(pa.array(risky), pc.utf8_replace_slice(distinct, 0, 0, "'"), distinct)
    return safe.take(pa.array(codes, mask=codes < 0))
