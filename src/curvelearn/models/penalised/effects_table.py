"""The tests of a linear model's terms, as a table."""

import textwrap
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData
from curvelearn.functional.families import Family
from curvelearn.functional.grid import Grid
from curvelearn.models.penalised.hypotheses import EffectTest, TestedRows
from curvelearn.models.penalised.sign_flips import FEWEST_FLIPPED

LINE_WIDTH = 100
NUMBERS = ("df", "Peak", "At", "p")  # the columns that are set to the right


class Effects(NamedTuple):
    """The tests of one response, of which one that cannot be made is None; and what the model was fitted to."""

    grid: Grid
    family: Family
    rows: TestedRows
    subjects: str | None  # the name of the groups
    tests: dict[str, EffectTest | None]
    variances: FunctionalData | None
    alpha: float

    @property
    def title(self) -> str:
        groups = "" if self.rows.groups is None else f" in {self.rows.groups.max() + 1:,} groups"
        groups += f" by {self.subjects}" * bool(self.subjects)
        shape = f", shape {1 / self.family.dispersion:.3g}" if self.family.name == "negative_binomial" else ""
        family = f"{self.family.name.replace('_', ' ')}{shape}, {self.family.link_name} link"
        return f"Effects on {self.grid.name} ({family}): {len(self.rows.values):,} curves{groups}"

    @property
    def notes(self) -> list[str]:
        method = "random rotations" if self.rows.n_parts < FEWEST_FLIPPED else "flipping the signs"
        notes = [
            f"p is for no effect anywhere, by {method} of {self.rows.n_parts} independent sets of curves. For each "
            f"term, the chance of any false stretch is at most {self.alpha:g}. The peak is the largest unsmoothed "
            "effect among the points with the least p-value, so it tends to overstate."
        ]
        if self.variances is not None:
            means = zip(
                self.variances.labels,
                np.nanmean(self.variances.values.reshape(len(self.variances), -1), 1),
                strict=True,
            )
            notes.append(
                f"Mean variances on the link scale: {'; '.join(f'{name} {mean:.3g}' for name, mean in means)}."
            )
        return notes

    def to_frame(self) -> pd.DataFrame:
        columns = ["effect", "stratum", "df", "peak", "peak_time", "p_value", "stretches"]
        rows: list[list[Any]] = [
            [label, test.stratum, test.df, *_peak(test), test.p_value, test.stretches]
            if test
            else [label, None, 0, np.nan, np.nan, np.nan, []]
            for label, test in self.tests.items()
        ]
        names = [test.name if test else label for label, test in self.tests.items()]
        return pd.DataFrame(rows, pd.Index(names, name="term"), columns)

    @property
    def cells(self) -> list[list[str]]:
        """The table as text, with its header first. A column that is empty throughout is left out."""
        time = "" if self.grid.is_surface else self.grid.axis.name or "time"
        rows = [["Term", "Stratum", "df", "Peak", "At", "p", f"Stretches of {time}" if time else "Where"]]
        for name, test in self.tests.items():
            if test is None:
                rows.append([name, *[""] * 5, "cannot be tested"])
                continue
            peak = [
                "" if np.isnan(value) else format(value, form)
                for value, form in zip(_peak(test), (".3g", ".6g"), strict=True)
            ]
            rows.append([name, test.stratum or "", str(test.df), *peak, test.shown_p_value, test.where])
        used = [any(column[1:]) for column in zip(*rows, strict=True)]
        return [[cell for cell, is_used in zip(row, used, strict=True) if is_used] for row in rows]

    @property
    def text(self) -> str:
        cells = self.cells
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        aligns = [str.rjust if header in NUMBERS else str.ljust for header in cells[0]]
        header, *lines = (
            "  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)).rstrip()
            for row in cells
        )
        rule = "-" * min(max(map(len, [header, *lines])), LINE_WIDTH)
        notes = [textwrap.fill(note, LINE_WIDTH) for note in self.notes]
        return "\n".join([self.title, "", header, rule, *lines, rule, *notes])


def _peak(test: EffectTest) -> tuple[float, float]:
    """The effect where it is clearest, and the time; NaN unless it is one curve."""
    if not isinstance(test.estimate, Curves) or len(test.estimate) > 1:
        return np.nan, np.nan
    effect, p_values = test.estimate.values[0], test.p_values.values[0]
    point = np.argmax(np.where(p_values == p_values.min(), np.nan_to_num(np.abs(effect)), -1))
    return float(effect[point]), float(test.estimate.grid[point])


class Summary(str):
    """The text of the table. `to_frame()` gives it as numbers, with a row for each term of each response."""

    effects: list[Effects]

    @classmethod
    def of(cls, effects: list[Effects]) -> Self:
        summary = cls("\n\n".join(own.text for own in effects))
        summary.effects = effects
        return summary

    def __repr__(self) -> str:
        return str(self)

    def to_frame(self) -> pd.DataFrame:
        frames: dict[Any, pd.DataFrame] = {own.grid.name: own.to_frame() for own in self.effects}
        return pd.concat(frames, names=["response"]) if len(self.effects) > 1 else frames.popitem()[1]
