"""A column of cells as text, labels or numbers, however they are spelt. The work is done in Arrow's kernels."""

import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from curvelearn._typing import Array

Cells: TypeAlias = Any  # an Arrow array, chunked or not

_SPACES = " \t\r\n\0\xa0\u200b\u3000\ufeff"
MISSING_WORDS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
UNCALCULATED = "#UNCALCULATED!"  # stands for a formula that was saved without its result
SPREADSHEET_ERROR = r"^#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|CALC!|UNCALCULATED!)$"
_IS_AN_ERROR = (
    "is a formula that failed or was never calculated. Correct it and save it from a spreadsheet program, leave the "
    "cell empty, or leave the column out with --ignore."
)
_NOT_A_NUMBER = (
    "is not a number. Correct it, or leave the cell empty. If the whole column holds labels or is not needed, name it "
    "with --categorical or --ignore."
)
_MARK_IN_DOUBT = "could have a decimal mark or a thousands separator. Give the decimal mark: --decimal . or --decimal ,"
NO_NUMBER = (
    r"(?i)^(#?n[./]?a\.?|<na>|#nv|-?nan|nat|null|none|nil|missing|unavailable|unknown|n/e|n\.?d\.?|\\N|[-–—]+|\.+|\?)?$"
)
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$"
_WHOLE = r"^(-?\d+)[.,]0+$"
_WITH_UNIT = r"^[-+(]?(\p{Sc} ?-?[\d.,]+|[\d.,]+ ?[\pL%°\p{Sc}][\pL/%°]*[23²³]?)\)?$"
_EITHER_MARK = r"^[-+(−]?[1-9]\d{0,2}[.,]\d{3}[)-]?$"  # 1,234 may be about one or about a thousand
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(MARK\d{2,3})*MARK\d{3}(\D\d*)?$"
_SHOWS_MARK = {
    ".": r"(?i)^[-+(−]?(([\d, '\x{a0}\x{202f}]*\.\d+)(e[+-]?\d+)?|\d{1,3}(,\d{3}){2,})[)-]?$",
    ",": r"(?i)^[-+(−]?(([\d. '\x{a0}\x{202f}]*,\d+)(e[+-]?\d+)?|\d{1,3}(\.\d{3}){2,})[)-]?$",
}


class BadCell(Exception):
    """A cell that cannot be read. The table turns it into a ValueError that says where the cell is."""

    def __init__(self, position: int | np.integer, problem: str) -> None:
        self.position, self.problem = int(position), problem


def refuse(bad: Array, problem: str, codes: Array | None = None) -> None:
    """Raise BadCell for the first bad cell, if any. With `codes` from `factorized`, `bad` marks the distinct cells."""
    if bad.any():
        raise BadCell(bad.argmax() if codes is None else (codes == bad.argmax()).argmax(), problem)


def is_text(cells: Cells) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def holds_lists(cells: Cells) -> bool:
    return isinstance(cells.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def decoded(cells: Cells) -> Cells:
    """Categorical cells as their values, pandas periods as the moments at which they start, and UUIDs as text."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    match getattr(cells.type, "extension_name", None):
        case "pandas.period":
            return pa.array(pd.PeriodIndex(cells.to_pandas()).to_timestamp())
        case "arrow.uuid":
            return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    return cells


def joined(cells: Cells) -> Cells:
    """The cells in one chunk."""
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def concatenated(parts: Sequence[Cells]) -> Cells:
    """The cells of several columns in turn, as text if their types differ."""
    alike = len({part.type for part in parts}) == 1
    return pa.concat_arrays([joined(part if alike else as_text(part)) for part in parts])


def is_blank(cells: Cells) -> Array:
    """Which cells are empty, or hold only spaces."""
    if is_text(cells):
        return np.array(pc.fill_null(pc.equal(pc.utf8_trim(cells, _SPACES), ""), True))
    return np.array(cells.is_null(nan_is_null=True))


def has_no_value(cells: Cells) -> bool:
    blank = is_blank(cells)
    return bool((blank | np.asarray(pc.is_in(cells, pa.array(MISSING_WORDS))) if is_text(cells) else blank).all())


def are_distinct(cells: Cells) -> bool:
    return bool(pc.count_distinct(cells).as_py() == len(cells))


def matches(texts: Cells, pattern: str) -> Array:
    """Which cells match a regular expression; an empty one never does."""
    return np.asarray(pc.fill_null(pc.match_substring_regex(texts, pattern), False))


def as_text(cells: Cells) -> Cells:
    """Trimmed text, null where empty. Typed cells are written as a CSV file would have them."""
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?(\.0+)?$", "")
    if pa.types.is_decimal(cells.type):  # databases store whole ids with decimal places
        return pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+$|^(0)E-\d+$", r"\1")
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if pc.all(pc.and_(pc.equal(cells, pc.floor(cells)), pc.less(pc.abs(cells), 2.0**53))).as_py():
            cells = cells.cast(pa.int64())
    texts = pc.utf8_trim(cells.cast(pa.string()), _SPACES)
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        distinct = pc.unique(texts)  # some releases of Arrow do not compose accents
        composed = pa.array([text and unicodedata.normalize("NFC", text) for text in distinct.to_pylist()], pa.string())
        texts = composed.take(pc.index_in(texts, distinct))
    return pc.if_else(pc.equal(texts, ""), None, texts)


def factorized(cells: Cells, tidy: Callable[[Cells], Cells] | None = None) -> tuple[Array, Cells]:
    """The position of each cell among the distinct ones, or -1 if it is null, and the distinct ones.

    `tidy` is applied to the distinct cells only, and those that it makes equal are merged.
    """
    encoded = pc.dictionary_encode(joined(cells))
    codes, distinct = np.asarray(pc.fill_null(encoded.indices, -1)), encoded.dictionary
    if tidy is None:
        return codes, distinct
    merged, distinct = factorized(tidy(distinct))
    return np.append(merged, np.int32(-1))[codes], distinct


def as_labels(cells: Cells) -> tuple[Array, list[str]]:
    """Categories as positions, -1 where empty, among their levels. 3 and 3.0 are one level.

    The `MISSING_WORDS` are levels too, since only the column's role says whether NA is a name.
    """
    codes, levels = factorized(cells, lambda own: pc.replace_substring_regex(as_text(own), _WHOLE, r"\1"))
    refuse_errors(codes, levels)
    return codes, levels.to_pylist()


def refuse_errors(codes: Array, texts: Cells) -> None:
    """A spreadsheet's error, such as #REF!, is neither a gap nor a label. The arguments are as from `factorized`."""
    refuse(matches(texts, SPREADSHEET_ERROR), _IS_AN_ERROR, codes)


def are_padded_codes(cells: Cells) -> bool:
    """Whether cells are digits stored as text, some with a leading zero."""
    texts = pc.unique(cells).drop_null() if is_text(cells) else pa.array([], pa.string())
    return bool(matches(texts, r"^0\d").any() and matches(texts, r"^\d+$").all())


def shown_marks(texts: Cells) -> set[str]:
    """The decimal marks that some cell shows beyond doubt."""
    texts = pc.utf8_trim_whitespace(texts)
    clear = ~matches(texts, _EITHER_MARK)
    return {mark for mark, pattern in _SHOWS_MARK.items() if (matches(texts, pattern) & clear).any()}


def as_numbers(cells: Cells, mark: str | None) -> Array:
    """Floats, NaN where missing; durations in hours. `mark` is the decimal mark that the file suggests, if any."""
    if pa.types.is_duration(cells.type):
        return np.asarray(cells) / np.timedelta64(1, "h")
    numbers = _plain_numbers(cells, mark)
    if numbers is None:
        texts = as_text(cells)
        numbers = _plain_numbers(pc.if_else(pc.is_in(texts, pa.array(MISSING_WORDS)), None, texts), mark)
    if numbers is None:
        numbers = _spelt_numbers(cells, mark)
    refuse(np.isinf(numbers), "is infinite. Leave the cell empty if it was not observed.")
    return numbers


def holds_numbers(cells: Cells) -> bool:
    """Whether most cells are numbers, so that a stray word or a unit is reported and does not make it a category."""
    if not is_text(cells):
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_duration)
        return any(is_kind(cells.type) for is_kind in kinds)
    start = cells.drop_null()[:10_000]
    if _plain_numbers(start, ".") is not None:
        return True
    texts = as_text(start).drop_null()
    texts = texts.filter(pa.array(~matches(texts, NO_NUMBER)))
    numeric = matches(pc.replace_substring_regex(_tidied(texts), "[.,]", ""), _NUMBER)
    numeric = numeric & ~matches(texts, r"^\d\d?\.\d\d?\.\d{4}$")
    if len(pc.unique(texts)) > 10:
        numeric |= matches(texts, _WITH_UNIT)
    return bool(2 * numeric.sum() > len(texts) or not len(texts))


def _plain_numbers(cells: Cells, mark: str | None) -> Array | None:
    """The numbers if each is written as a program would write it, and otherwise None."""
    if is_text(cells) and mark != ".":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".") if mark else cells
    try:
        return np.asarray(cells if cells.type == pa.float32() else cells.cast(pa.float64(), safe=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _spelt_numbers(cells: Cells, mark: str | None) -> Array:
    """Numbers as people and spreadsheets write them: with thousands, brackets, or a word for a missing value."""
    codes, texts = factorized(cells, as_text)
    refuse_errors(codes, texts)
    missing, shown = matches(texts, NO_NUMBER), shown_marks(texts)
    if mark is None or (shown and mark not in shown):
        mark = shown.pop() if len(shown) == 1 else None
    if mark is None:
        refuse(matches(texts, _EITHER_MARK), _MARK_IN_DOUBT, codes)
    texts = _without_thousands(_tidied(texts), "[.]" if mark == "," else ",")
    if mark != ".":
        texts = pc.replace_substring(texts, ",", ".")
    readable = matches(texts, _NUMBER)
    refuse(~readable & ~missing, _NOT_A_NUMBER, codes)
    return np.append(pc.if_else(pa.array(readable), texts, None).cast(pa.float64()), np.nan)[codes]


def _tidied(texts: Cells) -> Cells:
    """Plain digits and a leading minus sign, with no spaces between thousands."""
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pc.replace_substring_regex(pc.utf8_normalize(texts, "NFKC"), "^[−–]", "-")
    texts = pc.replace_substring_regex(texts, r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2")
    return _without_thousands(texts, "[ '’]")


def _without_thousands(texts: Cells, separator: str) -> Cells:
    """Remove the pattern `separator` from the cells in which it groups thousands."""
    grouped = pa.array(matches(texts, _THOUSANDS.replace("MARK", separator)))
    return pc.if_else(grouped, pc.replace_substring_regex(texts, separator, ""), texts)
