"""The response as a masked, standardised table on a working grid, and the way back to curves at any time."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import as_times
from curvelearn.data.curves import Curves, Points
from curvelearn.data.inputs import FunctionalData, Inputs, check_paired
from curvelearn.data.rows import row_blocks, table_dtype
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Grid, grid_of
from curvelearn.functional.monotone import projected
from curvelearn.functional.observations import Observations
from curvelearn.preprocessing.site_scales import SiteScale, divided

MAX_DEFAULT_TIMES = 2_000  # irregular responses with more distinct times are predicted on the working grid


@dataclass(frozen=True)
class Target:
    """Where predictions are wanted: a grid, or the observed points of some curves or surfaces.

    direction : 1 or -1 if they are to increase or to decrease
    as_numbers : they are wanted as a 1-D array
    """

    support: Grid
    ids: Array | None
    grid: tuple[Array, ...] | None = None
    pattern: FunctionalData | None = None
    direction: int = 0
    as_numbers: bool = False

    def sample(self, values: Array, smooth: bool = True) -> Array:
        """Values (n, m) on the working grid, at the target: (n, k) for a grid, flat for a pattern."""
        if isinstance(self.pattern, Curves):
            return Observations(self.pattern).of(values, self.support, smooth)
        assert self.grid is not None
        return self.support.resample(values, self.grid, smooth)

    def monotone(self, sampled: Array) -> Array:
        """What `sample` gave, made monotone if it is to be. Interpolation can overshoot."""
        rows = self.pattern.points.rows if self.direction and isinstance(self.pattern, Curves) else None
        return projected(sampled, self.direction, rows)

    def wrap(self, sampled: Array) -> Any:
        """What `sample` gave, as Curves, Surfaces or numbers."""
        if self.as_numbers:
            return sampled[:, 0]
        sampled = self.monotone(sampled)
        if isinstance(self.pattern, Curves):
            curves = self.pattern.with_values(sampled)
            curves.ids = self.pattern.ids if self.ids is None else self.ids
            curves.name = self.support.name
            return curves
        if self.pattern is not None:
            sampled = np.where(np.isnan(self.pattern.values).reshape(sampled.shape), np.nan, sampled)
        return self.support.wrap(sampled, self.ids, self.grid)


@dataclass(frozen=True, eq=False)
class ResponseEncoder:
    """Models work with (y(t) - mean(t)) / std on the working grid `support`.

    With a `site_scale`, y is the response over the size of its site. Callers of `decode` multiply by that size.
    """

    fpca: FPCA
    grid: tuple[Array, ...]  # where predictions are made by default
    site_scale: SiteScale | None = None
    holds_numbers: bool = False
    direction: int = 0  # as in `Target`

    @classmethod
    def fit(cls, y: FunctionalData, inputs: Inputs, scales_sites: bool, support: Grid | None = None) -> Self:
        site_scale = SiteScale.find(y, inputs) if scales_sites else None
        fpca = FPCA.fit(divided(y, site_scale.factors(inputs)) if site_scale else y, "response", support)
        too_many = isinstance(y, Curves) and y.irregular and fpca.sparse and len(y.grid) > MAX_DEFAULT_TIMES
        return cls(fpca, (fpca.support if too_many else grid_of(y)).grid, site_scale, y.holds_numbers)

    @property
    def support(self) -> Grid:
        return self.fpca.support

    def encode(self, y: FunctionalData, inputs: Inputs) -> tuple[Array, Array | None]:
        """Standardised values (n, m), zero where unobserved, and the count of observations behind each.

        The counts are None if they are all one. A time off the working grid goes to the nearest point.
        """
        y = divided(y, self.site_scale.factors(inputs)) if self.site_scale else y
        n, size = len(y), self.support.size
        values: Array = np.empty((n, size), table_dtype(n, size))
        counts = None
        on_grid = isinstance(y, Surfaces) or (not y.irregular and self.support.axis.holds(y.grid))
        for rows in row_blocks(n, size):
            if isinstance(y, Curves) and not on_grid:
                which, times, observed = y[rows].points
                deviations = observed - self.support.axis.interpolate(self.fpca.mean, times)
                deviations, seen = self.binned(Points(which, times, deviations), rows.stop - rows.start)
            else:
                deviations = y.values[rows].reshape(-1, size) - self.fpca.mean
                seen = ~np.isnan(deviations)
            values[rows] = np.where(seen, deviations, 0.0) / self.fpca.std
            if counts is None and (seen != 1).any():
                counts = np.ones((n, size), np.float32)
            if counts is not None:
                counts[rows] = seen
        return values, counts

    def binned(self, points: Points, n_curves: int) -> tuple[Array, Array]:
        """The mean and the count of the points nearest to each time of the working grid, both (n, m)."""
        axis, shape = self.support.axis, (n_curves, self.support.size)
        cells = points.rows * len(axis) + axis.nearest(points.times)
        counts = np.bincount(cells, minlength=n_curves * len(axis))
        means = np.bincount(cells, points.values, len(counts)) / np.maximum(counts, 1)
        return means.reshape(shape), counts.reshape(shape)

    def standardise(self, values: Array) -> Array:
        return (values - self.fpca.mean) / self.fpca.std

    def decode(self, standardised: Array) -> Array:
        """Standardised values back in the response's units."""
        varies = len(self.fpca.variances) > 0
        return self.fpca.mean + varies * self.fpca.std * standardised

    def check(self, other: object, inputs: Inputs, what: str) -> None:
        """Refuse curves that cannot be set beside the predictions for `inputs`."""
        kind = Surfaces if self.support.is_surface else Curves
        if not isinstance(other, kind):
            raise ValueError(f"{what} must be {kind.__name__}, as the response was, not {type(other).__name__}.")
        check_paired(inputs, other, f"argument {what}")
        grid = grid_of(other).grid
        if isinstance(other, Curves) and not other.irregular:  # a time that no curve has may lie anywhere
            grid = (other.grid[~np.isnan(other.values).all(axis=0)],)
        self.support.check(other, grid, what)

    def target(self, at: Any, inputs: Inputs, what: str = "at") -> Target:
        """Check a user's `at`."""
        if at is None:
            return Target(self.support, inputs.ids, self.grid, None, self.direction, self.holds_numbers)
        if isinstance(at, Curves | Surfaces):
            self.check(at, inputs, what)
            return Target(self.support, inputs.ids, at.grid if isinstance(at, Surfaces) else None, at, self.direction)
        if self.holds_numbers:
            raise ValueError(f"The response {self.support.name!r} is a number, so it has no times. Leave out {what}.")
        if self.support.is_surface and (not isinstance(at, tuple | list) or len(at) != 2):
            raise ValueError("For surfaces, at must be a pair (u, v) of coordinate arrays, or Surfaces.")
        grid = tuple(np.unique(as_times(times, "at")) for times in (at if self.support.is_surface else [at]))
        for axis, times in zip(self.support.axes, grid, strict=True):
            axis.check_reach(times, "at")
        return Target(self.support, inputs.ids, grid, None, self.direction)


UNBOUNDED = (-np.inf, np.inf)


def response_bounds(setting: Any, y: FunctionalData) -> tuple[float, float]:
    """The interval for a `response_range`. "auto" is [0, 1] or zero and above, if the response stays there."""
    if setting is None:
        return UNBOUNDED
    values = y.points.values if isinstance(y, Curves) and y.irregular else y.values
    lowest = np.fmin.reduce(values, axis=None, initial=np.inf)
    highest = np.fmax.reduce(values, axis=None, initial=-np.inf)
    if isinstance(setting, str) and setting == "auto":
        return UNBOUNDED if lowest < 0 else (0.0, 1.0 if highest <= 1 else np.inf)
    try:
        low, high = (default if end is None else float(end) for end, default in zip(setting, UNBOUNDED, strict=True))
    except (TypeError, ValueError):
        low = high = np.nan
    if not low < high:
        raise ValueError(f"response_range must be 'auto', None or (low, high) with low < high, not {setting!r}.")
    if lowest > high or highest < low:
        raise ValueError(
            f"The response runs from {lowest:g} to {highest:g}, wholly outside response_range={setting!r}. "
            "Give the range in the response's own units."
        )
    return low, high
