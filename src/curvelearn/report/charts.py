"""The geometry of the report's charts. The template turns it into SVG, and does all the escaping.

Marks are drawn in a square that stretches to fit, and ticks are placed in percent, so text keeps its size on a phone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from curvelearn._typing import Array

SIDE = 1000
MAX_VERTICES, MAX_CELLS_A_SIDE, SHADES = 300, 40, 16


class Mark(NamedTuple):
    """`kind` is "line", "dots" or "area", and `look` a CSS class. An area lies between `y` and `top`."""

    kind: str
    look: str
    x: Any
    y: Any
    top: Any = None


@dataclass(frozen=True)
class Chart:
    """Paths as (class, data, opacity), and ticks as (percent, text)."""

    paths: list[tuple[str, str, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    x_label: str
    y_label: str

    @property
    def margin(self) -> int:
        """Room for the vertical axis's ticks, in characters."""
        return max((len(text) for _, text in self.y_ticks), default=0) + 1


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def over(cls, parts: Sequence[Any], padding: float = 0.0) -> "Scale":
        values = np.concatenate([np.ravel(part) for part in parts if part is not None]).astype(float)
        low, high = float(np.nanmin(values)), float(np.nanmax(values))
        flat = high - low <= 1e-12 * abs(high)
        room = (abs(high) or 1.0) / 2 if flat else padding * (high - low)
        return cls(low - room, high + room)

    def share(self, values: Any) -> Array:
        return (np.asarray(values, float) - self.low) / (self.high - self.low)

    def ticks(self, suffix: str = "") -> list[tuple[float, str]]:
        """Round values, and fewer of them if they are long."""
        span = self.high - self.low
        rough = span / (3 if max(abs(self.low), abs(self.high)) > 1e3 * span or span > 1e5 or span < 1e-2 else 5.5)
        power = 10 ** np.floor(np.log10(rough))
        step = power * next(multiple for multiple in (1, 2, 2.5, 5, 10) if multiple * power >= rough)
        values = step * np.arange(np.ceil(self.low / step - 1e-9), np.floor(self.high / step + 1e-9) + 1) + 0.0
        return [(round(100 * float(self.share(value)), 2), f"{value:.12g}{suffix}") for value in values]


def chart(marks: Sequence[Mark], x_label: str, y_label: str, *, y: Scale | None = None, suffix: str = "") -> Chart:
    x = Scale.over([mark.x for mark in marks])
    y = y or vertical_scale(marks)
    paths = [(f"{mark.kind} {mark.look}", _path(mark, x, y), 1.0) for mark in marks]
    return Chart(paths, x.ticks(suffix), _downward(y.ticks(suffix)), x_label, y_label)


def vertical_scale(marks: Sequence[Mark]) -> Scale:
    return Scale.over([part for mark in marks for part in (mark.y, mark.top)], padding=0.04)


def _downward(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    return [(round(100 - place, 2), text) for place, text in ticks]


def _path(mark: Mark, x: Scale, y: Scale) -> str:
    def vertices(values: Any) -> list[str | None]:
        kept = _outline(heights := y.share(values))
        pairs = zip((SIDE * x.share(mark.x)[kept]).tolist(), (SIDE * (1 - heights[kept])).tolist(), strict=True)
        return [None if down != down else f"{across:.0f} {down:.0f}" for across, down in pairs]

    points = vertices(mark.y)
    if mark.kind == "dots":
        return "".join(f"M{point}h0" for point in points if point)
    if mark.kind == "area":
        return "M" + "L".join(filter(None, points + vertices(mark.top)[::-1])) + "Z"
    return "".join(
        f"L{now}" if last else f"M{now}h0" for last, now in zip([None, *points], points, strict=False) if now
    )


def _outline(values: Array) -> Array:
    """Which points to draw: all, or on a fine grid the lowest and highest of each run, so that no peak is lost."""
    if len(values) <= MAX_VERTICES:
        return np.arange(len(values))
    run = -(-2 * len(values) // MAX_VERTICES)
    runs = np.pad(values, (0, -len(values) % run), constant_values=np.nan).reshape(-1, run)
    extremes = [np.nan_to_num(sign * runs, nan=np.inf).argmin(axis=1) + run * np.arange(len(runs)) for sign in (1, -1)]
    return np.unique(np.concatenate([[0, len(values) - 1], *extremes]))


def heat_map(grid: Sequence[Array], values: Array, labels: Sequence[str], shades: Scale) -> Chart:
    """A surface as one path for each shade, darker where it is higher."""
    x, y = (Scale.over([points]) for points in grid)
    kept = [np.unique(np.linspace(0, len(points) - 1, MAX_CELLS_A_SIDE).round().astype(int)) for points in grid]
    middles = [scale.share(points[own]) for scale, points, own in zip((x, y), grid, kept, strict=True)]
    across, up = (np.rint(SIDE * np.r_[0, (own[1:] + own[:-1]) / 2, 1]).astype(int).tolist() for own in middles)
    levels = np.clip(np.floor(SHADES * shades.share(values[np.ix_(*kept)])), 0, SHADES - 1)
    paths = []
    for level in range(SHADES):
        cells = np.argwhere(levels == level).tolist()
        data = "".join(f"M{across[i]} {SIDE - up[j]}H{across[i + 1]}V{SIDE - up[j + 1]}H{across[i]}Z" for i, j in cells)
        paths.append(("cells", data, (level + 1) / SHADES))
    return Chart(paths, x.ticks(), _downward(y.ticks()), labels[0], labels[1])
