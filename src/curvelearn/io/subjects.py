"""Find the column that names subjects, whose rows are not independent, where the user has not named it.

A name such as `patient` settles it. Under any other name the values can only raise the question.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.io.settings import FileSettings

MIN_SUBJECTS = 5  # fewer make poor groups, and are as likely to be a factor's levels
MIN_BLOCKS = 8  # runs of equal values, for the order of the rows alone to suggest subjects
MAX_ROWS = 5_000  # the most rows of the response that are looked at

_SUBJECTS = (
    "u?subj(ect|id)?|sbj|patient|participant|person|individual|indiv|volunteer|respondent|proband|donor|"
    "speaker|talker|listener|child|infant|baby|student|player|athlete|runner|driver|user|customer|client|household|"
    "animal|mouse|rat|dog|cow|pig|sheep|horse|monkey|bird|chick|fish|specimen|sujet|sujeto|paciente|teilnehmer"
)
_SUBJECT_NAME = re.compile(
    rf"(id)?({_SUBJECTS})(id|no|nr|num|number|code|key|name|index|idx)?|(sub|pat|pp?t|p|s)id|mrn"
)
_QUANTITIES = frozenset(
    "age year yr month week weekday day doy dow date hour minute time season quarter period duration dose dosage "  # noqa: SIM905
    "level concentration conc temperature temp pressure humidity speed rpm load weight mass height length width depth "
    "distance size angle voltage current power frequency rate price score grade rank count n amount percent setting "
    "trial visit session block cycle rep repetition replicate round step stage order row column col".split()
)
_FACTORS = frozenset(("treatment", "condition", "stimulus", "genotype", "variety", "type", "kind", "class", "category"))


def names_subjects(name: str) -> bool:
    """Whether a header is a word for a subject, alone or with one such as id: `SubjectID`, but not `subject_age`."""
    return bool(_SUBJECT_NAME.fullmatch("".join(_words(name))))


def find_subjects(scalars: Mapping[str, Array], response: FunctionalData, named: FileSettings) -> str | None:
    """The one of the `scalars` to take as the groups, if any. Where that is in doubt, the user is asked.

    The `scalars` include any groups and sites that the user has named.
    """
    levels = {
        name: own
        for name, column in scalars.items()
        if name not in (*named.categorical, *named.numeric, named.groups, named.by)
        and (own := _repeated_labels(column)) is not None
        and not (named.by and _is_constant_within(scalars[named.by], column))
    }
    by_name = [name for name in levels if names_subjects(name) and not _is_factor(levels[name])]
    groups, in_time = named.groups, bool(named.period or named.time_ordered)
    if len(by_name) == 1 and not (groups or in_time):
        name = by_name[0]
        if len(levels[name]) >= MIN_SUBJECTS and name not in named.inputs and not pd.isna(scalars[name]).any():
            groups = by_name.pop()
    for name in by_name + sorted(levels.keys() - {groups, *by_name}, key=lambda name: (_is_text(levels[name]), name)):
        # With groups or a time order, validation is settled, and it only remains to keep ids from being numbers.
        if _is_text(levels[name]) and (groups or in_time or name in named.inputs):
            continue
        is_named = name in by_name or (
            _words(name)[-1:] == ["id"] and not _is_text(levels[name]) and len(levels[name]) > 2
        )
        describes_groups = groups and _is_constant_within(scalars[groups], scalars[name])
        if is_named or (
            not (named.period or describes_groups) and _looks_like_ids(name, levels[name], scalars, response)
        ):
            _ask(name, levels[name], named.groups)
    return None if named.groups else groups


def _ask(name: str, levels: Array, groups: str | None) -> None:
    is_text = _is_text(levels)
    shown = listing(levels if is_text else [int(level) for level in levels], 3)
    as_groups = f"--ignore {name}, since the groups are {groups!r}" if groups else f"--groups {name}"
    raise ValueError(
        f"The column {name!r} repeats {len(levels):,} values ({shown}) as the ids of subjects would. If it names "
        f"subjects, add {as_groups}. To use it as an input, add --categorical {name}"
        + ("." if is_text else f" for labels, or --numeric {name} for amounts.")
    )


def _is_text(column: Array) -> bool:
    return column.dtype == object


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _repeated_labels(column: Array) -> Array | None:
    """The sorted levels of text or of whole numbers, if some level has several rows."""
    known = column[~pd.isna(column)]
    if not _is_text(column) and ((known < 0) | (known % 1 != 0)).any():
        return None
    levels = np.sort(pd.unique(known))
    return levels if 1 < len(levels) < len(known) else None


def _is_constant_within(sites: Array, column: Array) -> bool:
    return bool(pd.Series(column).groupby(sites).nunique().max() <= 1)


def _is_factor(levels: Array) -> bool:
    """Whether a few levels are a factor despite the name: `patient` may be yes or no, and `animal` cat or dog."""
    if len(levels) >= MIN_SUBJECTS:
        return False
    return not re.search(r"\d", "".join(levels)) if _is_text(levels) else len(levels) == 2 and levels[0] == 0


def _looks_like_ids(name: str, levels: Array, scalars: Mapping[str, Array], response: FunctionalData) -> bool:
    """Whether a column whose name does not help has the values of ids, and behaves like them."""
    words = {form for word in _words(name) for form in (word, word.removesuffix("s"))}
    if words & _QUANTITIES or not MIN_SUBJECTS <= len(levels) <= 0.8 * len(scalars[name]):
        return False
    codes = pd.Index(levels).get_indexer(pd.Index(scalars[name]))
    n_blocks = 1 + int(np.count_nonzero(np.diff(codes)))
    in_blocks = len(levels) >= MIN_BLOCKS and n_blocks <= min(2 * len(levels), 0.8 * len(codes))
    if _is_text(levels):
        return not words & _FACTORS and _are_text_ids(levels[:1_000], in_blocks)
    gaps = np.diff(levels)
    counted = np.median(gaps) == 1  # 1, 2, 3, ...
    coded = 100 <= levels[0] < levels[-1] < 2**62 and np.gcd.reduce(gaps.astype(int)) == 1  # 1043, 2210, ...
    if not (counted or coded) or 1900 <= levels[0] < levels[-1] <= 2050:
        return False
    if counted and any(_describes_levels(column, codes) for other, column in scalars.items() if other != name):
        return True
    smooth, p_value = _effect_of_levels(codes, response)
    return not smooth and (in_blocks or p_value < 1e-3 / len(scalars))


def _are_text_ids(levels: Array, in_blocks: bool) -> bool:
    """Whether text looks like ids. s01 or pt-7 does, and so do many like a1. Other text must come in blocks of rows."""
    if not all(level[-1].isdigit() for level in levels):
        return in_blocks and len(levels) >= 2 * MIN_BLOCKS
    stems = {re.sub(r"[-_ .]?\d+$", "", level).lower() for level in levels}
    lettered = len(levels) >= MIN_BLOCKS and all(len(stem) == 1 for stem in stems)
    return in_blocks or lettered or all(stem == "id" or names_subjects(f"{stem}id") for stem in stems)


def _describes_levels(column: Array, codes: Array) -> bool:
    """Whether a column is constant within each level, as a subject's sex is, but not sorted by level."""
    column, codes = column[:MAX_ROWS], codes[:MAX_ROWS]
    own = pd.factorize(column)[0]
    by_level = np.zeros(codes.max() + 2, int)
    by_level[codes] = own
    if (by_level[codes] != own).any():
        return False
    by_level = by_level[np.unique(codes)]
    return bool(np.count_nonzero(np.diff(by_level)) > len(np.unique(own)) + 2 and len(codes) - len(by_level) >= 15)


def _effect_of_levels(codes: Array, response: FunctionalData) -> tuple[bool, float]:
    """Whether the response changes smoothly from level to level, and the p-value of the jumps between them.

    Dose 7 is much like dose 8, but subject 7 is no more like subject 8 than like any other.
    """
    from scipy.special import fdtrc

    rows = np.flatnonzero(codes >= 0)
    if len(rows) > MAX_ROWS:  # sample whole levels, or with many levels few would keep two rows
        rows = rows[codes[rows] <= max(100, np.partition(codes[rows], MAX_ROWS)[MAX_ROWS])][:MAX_ROWS]
    summaries = _summaries(response[rows])
    by_level = summaries.groupby(codes[rows])
    means, counts = by_level.mean(), by_level.count()
    noise = (by_level.var() * (counts - 1)).sum() / (counts - 1).clip(lower=0).sum()
    jumps = means.diff() ** 2
    smooth = jumps.mean().sum() / 2 < 0.4 * means.var().sum()  # von Neumann's ratio, which is 1 for no order
    f_ratio = (jumps / (1 / counts + 1 / counts.shift()) / noise).mean().max()
    return bool(smooth), float(fdtrc(2 * (len(means) - 1) / 3, len(rows) - len(means), f_ratio))


def _summaries(response: FunctionalData) -> pd.DataFrame:
    """Each row's mean in each quarter of the domain."""
    if not isinstance(response, Curves):
        return pd.DataFrame(response.values.reshape(len(response), -1)).mean(axis=1).to_frame()
    rows, times, values = response.points
    quarters = np.searchsorted(np.linspace(*response.domain, 5)[1:-1], times)
    return pd.Series(values, dtype=float).groupby([rows, quarters]).mean().unstack().reindex(range(len(response)))
