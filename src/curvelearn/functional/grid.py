"""Where functions are held: the points of each axis, their quadrature weights, and interpolation.

Every integral in the package is taken over the domain rescaled to [0, 1], so neither the unit of time
nor the density of the grid changes a result."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.surfaces import Surfaces

REACH = 0.05  # the share of the domain by which a model extends beyond each end
MAX_SURFACE_POINTS = 1_000  # along each axis; a finer grid is thinned


@dataclass(frozen=True, eq=False)
class Axis:
    """Increasing points within a domain."""

    points: Array
    domain: tuple[float, float] = (0.0, 1.0)
    periodic: bool = False
    name: str | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def length(self) -> float:
        return (self.domain[1] - self.domain[0]) or 1.0

    def unit(self, times: ArrayLike) -> Array:
        """Times as positions in [0, 1]."""
        return (np.asarray(times, float) - self.domain[0]) / self.length

    @cached_property
    def positions(self) -> Array:
        """The points as positions in [0, 1]."""
        return self.unit(self.points)

    @cached_property
    def weights(self) -> Array:
        """Trapezoid weights that sum to one; the outer points also cover the rest of the domain."""
        u = self.positions
        start = (u[0] + u[-1] - 1) / 2 if self.periodic else 0.0
        return np.diff(np.concatenate([[start], (u[1:] + u[:-1]) / 2, [start + 1]]))

    def holds(self, times: Array) -> bool:
        """Whether `times` are these points, up to rounding."""
        return len(times) == len(self) and bool(np.abs(times - self.points).max() <= 1e-9 * self.length)

    def coincide(self, times: Array, positions: Array | slice = slice(None)) -> Array:
        """Whether each time equals the point at its position, up to 2% of a step: times are often rounded in files."""
        step = np.diff(self.points).min(initial=self.length)
        return np.abs(self._wrapped(times) - self.points[positions]) <= max(0.02 * step, 1e-9 * self.length)

    def _wrapped(self, times: Array) -> Array:
        """Periodic times, shifted by whole periods to lie as near to the points as they can."""
        if not self.periodic:
            return times
        start = (self.points[0] + self.points[-1] - self.length) / 2
        return np.where((times < start) | (times > start + self.length), start + (times - start) % self.length, times)

    def check_reach(self, times: Array, what: str) -> None:
        """Refuse times too far outside the domain."""
        u = self.unit(times)
        if not self.periodic and len(u) and np.abs(u - 0.5).max() > 0.5 + REACH + 1e-9:
            raise ValueError(
                f"{what} has the time {times[np.abs(u - 0.5).argmax()]:g}, more than {REACH:.0%} outside the "
                f"domain ({self.domain[0]:g}, {self.domain[1]:g}) that the model was fitted on. Check the "
                "unit of time, or fit on curves that reach that far (in Python, with a wider domain=)."
            )

    def nearest(self, times: Array) -> Array:
        """The position of the point nearest to each time."""
        return np.searchsorted((self.points[1:] + self.points[:-1]) / 2, self._wrapped(times))

    def stencil(self, times: Array, smooth: bool = True) -> tuple[Array, Array]:
        """Positions and weights, each (len(times), 5), that interpolate values on the points.

        Smooth interpolation is cubic with secant slopes, which cannot overshoot far on an uneven grid, and
        it continues past an end by reflection through that end. Otherwise it is linear and holds the end
        value, so that positive values stay positive.
        """
        knots, position = self.points, np.arange(len(self))
        if self.periodic:
            outside = (times < self.domain[0]) | (times > self.domain[1])
            times = np.where(outside, self.domain[0] + (times - self.domain[0]) % self.length, times)
            if np.ptp(knots) < self.length:
                turns, position = np.divmod(np.arange(-2, len(self) + 2), len(self))
                knots = knots[position] + turns * self.length
        if len(knots) == 1:
            return np.zeros((len(times), 5), int), np.full((len(times), 5), 0.2)
        held = np.clip(times, knots[0], knots[-1])
        inside = np.clip(2 * held - times, knots[0], knots[-1]) if smooth else held
        cell = np.clip(np.searchsorted(knots, inside, side="right") - 1, 0, len(knots) - 2)
        around = np.clip(cell[:, None] + np.arange(-1, 3), 0, len(knots) - 1)
        before, left, right, after = knots[around].T
        x = (inside - left) / (right - left)
        ramp = x * x * (3 - 2 * x) if smooth else x
        left_slope = smooth * x * (1 - x) ** 2 * (right - left) / (right - before)
        right_slope = smooth * x * x * (x - 1) * (right - left) / (after - left)
        weights = np.stack([-left_slope, 1 - ramp - right_slope, ramp + left_slope, right_slope], axis=1)
        reflected = (smooth & (held != times))[:, None]
        end = np.where(times < knots[0], 0, len(knots) - 1)[:, None]
        weights = np.hstack([np.where(reflected, -weights, weights), 2.0 * reflected])
        return position[np.hstack([around, end])], weights

    def interpolate(self, values: Array, times: Array, smooth: bool = True, rows: Array | None = None) -> Array:
        """Values (..., m) at `times`. With `rows`, each time is taken from its own row of (n, m) values."""
        if rows is None and self.holds(times):
            return values
        positions, weights = self.stencil(times, smooth)
        source = ... if rows is None else rows
        return reduce(np.add, (values[source, i] * w for i, w in zip(positions.T, weights.T, strict=True)))


def unit_axis(size: int) -> Axis:
    """Evenly spaced points on [0, 1]."""
    return Axis(np.linspace(0, 1, size))


def matching_times(source: Axis, response: Axis) -> Array:
    """The input's time at each point of the response.

    It is the same time if most of the response's domain lies in the input's, and is not a mere speck of it.
    Otherwise it is the same relative position.
    """
    overlap = min(source.domain[1], response.domain[1]) - max(source.domain[0], response.domain[0])
    if overlap >= 0.5 * response.length and overlap >= 0.1 * source.length:
        return response.points
    return source.domain[0] + source.length * response.positions


@dataclass(frozen=True, eq=False)
class Grid:
    """One axis for curves, or two for surfaces. Values on it are flat: (n, size)."""

    axes: tuple[Axis, ...]
    name: str | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(axis) for axis in self.axes)

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def grid(self) -> tuple[Array, ...]:
        return tuple(axis.points for axis in self.axes)

    @property
    def is_surface(self) -> bool:
        return len(self.axes) > 1

    @property
    def axis(self) -> Axis:
        """The only axis of curves."""
        (axis,) = self.axes
        return axis

    @cached_property
    def weights(self) -> Array:
        return reduce(np.multiply.outer, (axis.weights for axis in self.axes)).ravel()

    def holds(self, other: "Grid") -> bool:
        """Whether another grid has these points."""
        return self.shape == other.shape and all(map(Axis.holds, self.axes, other.grid))

    def check(self, sample: Curves | Surfaces, grid: tuple[Array, ...], what: str) -> None:
        """Refuse a sample whose coordinates, in `grid`, cannot be meant on these axes."""
        for axis, times in zip(self.axes, grid, strict=True):
            if sample.default_grid and np.ptp(axis.points) > 2:
                raise ValueError(
                    f"{what} has no grid, so its points lie on [0, 1], but the model was fitted on "
                    f"({axis.domain[0]:g}, {axis.domain[1]:g}). Pass grid=, as for the training data."
                )
            axis.check_reach(times, what)

    def resample(self, values: Array, grid: tuple[Array, ...], smooth: bool = True) -> Array:
        """Flat values on another grid, one array of coordinates for each axis; flat again."""
        block = values.reshape(len(values), *self.shape)
        for position, (axis, times) in enumerate(zip(self.axes, grid, strict=True), start=1):
            block = axis.interpolate(block.swapaxes(position, -1), times, smooth).swapaxes(position, -1)
        return block.reshape(len(values), int(np.prod(block.shape[1:])))

    def wrap(
        self, values: Array, ids: ArrayLike | None = None, grid: tuple[Array, ...] | None = None
    ) -> Curves | Surfaces:
        """Flat values as Curves or Surfaces, on `grid` or else on these axes."""
        grid = grid or self.grid
        if self.is_surface:
            u, v = (str(axis.name) for axis in self.axes)
            block = values.reshape(len(values), *map(len, grid))
            return Surfaces(block, grid, ids=ids, name=self.name, axis_names=(u, v))
        axis, (times,) = self.axis, grid
        domain = (min(axis.domain[0], times.min()), max(axis.domain[1], times.max()))
        periodic = axis.periodic and domain == axis.domain
        return Curves(values, times, ids=ids, domain=domain, periodic=periodic, name=self.name, time_name=axis.name)


def grid_of(sample: Curves | Surfaces, name: str | None = None) -> Grid:
    """The grid that `sample` is held on."""
    if isinstance(sample, Curves):
        axis = Axis(sample.grid.copy(), sample.domain, sample.periodic, sample.time_name)
        return Grid((axis,), sample.name or name)
    axes = zip(map(np.copy, sample.grid), sample.domain, sample.axis_names, strict=True)
    return Grid(tuple(Axis(points, domain, name=label) for points, domain, label in axes), sample.name or name)


def shown_points(axis: Axis) -> Array:
    """Which points of an axis the surface has."""
    return np.linspace(0, len(axis) - 1, min(len(axis), MAX_SURFACE_POINTS)).round().astype(int)


def effect_surface(name: str, source: Axis, times: Array, response: Grid, values: Array) -> Surfaces:
    """`values` at `times` of the input and at the response's `shown_points`, with axes that can be told apart."""
    s, t = source.name or "s", response.axis.name or "t"
    labels = (s, t) if s != t else (f"{s} of {name}", f"{t} of {response.name}")
    grid = (times, response.axis.points[shown_points(response.axis)])
    return Surfaces(values[None], grid, name=name, axis_names=labels)
