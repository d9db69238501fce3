"""Curve registration: the warps of time that line curves up with a template, and the way back.

A warp is h(u) = u + d(u), with the domain rescaled to [0, 1]. The delay d is linear between evenly spaced knots, and
is held as its values there. A curve y has the aligned form y(h(u)); beyond its ends it keeps its end values.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import tabulated
from curvelearn.functional.grid import Axis

KNOTS = np.linspace(0, 1, 9)
SLOPES = (0.3, 3.0)  # of h, so that time never stops or runs back
STIFFNESS = 0.02
BLURS = (0.04, 0.02, 0.01, 0.0)  # coarse to fine, so that a narrow peak is found from far away
STEPS = 4  # for each blur
MOST_POINTS = 256  # that warps are estimated on
MARGIN = 12  # points between two rows, over which a cubic spline forgets the first


@dataclass(frozen=True, eq=False)
class Template:
    """The mean of some aligned curves of `axis`, held on evenly spaced points."""

    axis: Axis
    values: Array

    @classmethod
    def fit(cls, curves: Array, axis: Axis, rounds: int = 3) -> Self:
        """From complete curves (n, m). It starts as their mean, and each round aligns them to it again."""
        even, table = _evenly(curves, axis)
        template = table.mean(axis=0)
        for _ in range(rounds):
            delays = _register(table, template, even)
            template = aligned(table, valid(delays - delays.mean(axis=0), axis), even, order=1).mean(axis=0)
        return cls(axis, template)

    def delays(self, curves: Array) -> Array:
        """(n, knots) the warps that best align complete curves (n, m)."""

        def block(rows: slice) -> Array:
            even, table = _evenly(curves[rows], self.axis)
            return _register(table, self.values, even)

        return tabulated(block, len(curves), 8 * len(self.axis)).astype(float)


def warps(delays: Array, axis: Axis) -> Array:
    """(n, m) h at the points of the axis."""
    return axis.positions + delays @ _hats(axis.positions)


def aligned(curves: Array, delays: Array, axis: Axis, order: Literal[1, 3] = 3) -> Array:
    """y(h(u)), by splines of the given order."""
    return evaluated(curves, warps(delays, axis), axis, order)


def unaligned(curves: Array, delays: Array, axis: Axis) -> Array:
    """The inverse of `aligned`."""
    if axis.periodic:
        knots, delays = np.r_[KNOTS[:-1] - 1, KNOTS, KNOTS[1:] + 1], np.c_[delays[:, :-1], delays, delays[:, 1:]]
    else:
        knots, delays = np.r_[-1, KNOTS, 2], np.pad(delays, ((0, 0), (1, 1)), "edge")
    apart = 6.0 * np.arange(len(delays))[:, None]  # so that one call interpolates every row
    back = np.interp(axis.positions + apart, (knots + delays + apart).ravel(), delays.ravel())
    return evaluated(curves, axis.positions - back, axis)


def valid(delays: Array, axis: Axis) -> Array:
    """The delays with their slopes kept within limits, about the same mean."""
    least, most = ((slope - 1) * KNOTS[1] for slope in SLOPES)
    steps = np.clip(np.diff(delays), least, most)
    if axis.periodic:  # the delay must end where it began, so the larger of its rises and falls gives way
        rises, falls = np.maximum(steps, 0), np.maximum(-steps, 0)
        up, down = (part.sum(axis=1, keepdims=True) + 1e-300 for part in (rises, falls))
        steps = np.minimum(up, down) * (rises / up - falls / down)
    shapes = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
    return np.clip(shapes + (delays - shapes).mean(axis=1, keepdims=True), -1, 1)


def evaluated(curves: Array, positions: Array, axis: Axis, order: Literal[1, 3] = 3) -> Array:
    """Each of the curves (n, m) at its own row of `positions`."""
    from scipy.ndimage import map_coordinates

    own = axis.positions
    if axis.periodic:
        positions, own = own[0] + (positions - own[0]) % 1, np.append(own, own[0] + 1)
    padded = np.pad(curves.astype(float), ((0, 0), (MARGIN, MARGIN)), "wrap" if axis.periodic else "edge")
    places = np.interp(positions, own, np.arange(len(own))) + MARGIN + padded.shape[1] * np.arange(len(curves))[:, None]
    return map_coordinates(padded.ravel(), places[None], order=order, mode="nearest") if len(curves) else positions


def _hats(positions: Array) -> Array:
    return np.array([np.interp(positions, KNOTS, unit) for unit in np.eye(len(KNOTS))])


def _evenly(curves: Array, axis: Axis) -> tuple[Axis, Array]:
    even = Axis(np.linspace(0, 1, min(len(axis), MOST_POINTS), endpoint=not axis.periodic), periodic=axis.periodic)
    return even, evaluated(curves, np.tile(even.points, (len(curves), 1)), axis, order=1)


def _register(curves: Array, template: Array, even: Axis) -> Array:
    """Gauss-Newton steps on |y(h) - a template - b|² and the roughness of the delay.

    Each curve starts twice: from its best plain shift, and from none, as that shift may match the wrong peak.
    """
    from scipy.ndimage import gaussian_filter1d

    def blurred(values: Array, blur: float) -> Array:
        return gaussian_filter1d(values, blur * len(even) + 1e-3, mode="wrap" if even.periodic else "nearest")

    if np.ptp(template) <= 1e-12 * np.abs(template).max():
        return np.zeros((len(curves), len(KNOTS)))
    shifts = _best_shifts(blurred(curves, BLURS[0]), blurred(template, BLURS[0]), even)
    delays = np.append(0 * shifts, shifts)[:, None] + 0 * KNOTS
    differences = np.diff(np.eye(len(KNOTS)), axis=0)
    for blur in BLURS:
        own, target = np.tile(blurred(curves, blur), (2, 1)), blurred(template, blur)
        linear = np.column_stack([target, np.ones(len(even))])
        projection = np.linalg.pinv(linear)
        # The template's slope stands in for each curve's, so all share one matrix and noise does not enter it.
        jacobian = _hats(even.points) * np.gradient(target, even.points)
        jacobian -= jacobian @ projection.T @ linear.T
        information = jacobian @ jacobian.T
        scale = np.trace(information) / len(KNOTS) + 1e-6 * np.square(target - target.mean()).sum() + 1e-300
        penalty = STIFFNESS * scale * differences.T @ differences
        inverse = np.linalg.inv(information + penalty + 1e-3 * scale * np.eye(len(KNOTS)))
        for _ in range(STEPS):
            moved = aligned(own, delays, even, order=1)
            heights = np.maximum(moved @ projection[0], 0.2)[:, None]
            step = (moved @ jacobian.T / heights + delays @ penalty) @ inverse
            delays = valid(delays - np.clip(step, -max(blur, BLURS[-2]), max(blur, BLURS[-2])), even)
    # The misfit is taken in each curve's own time, or a warp could hide a peak by moving it past an end.
    fitted = unaligned(np.tile(template - template.mean(), (len(delays), 1)), delays, even)
    fitted -= fitted.mean(axis=1, keepdims=True)
    agreement = np.vecdot(fitted, own) / (np.linalg.norm(fitted, axis=1) + 1e-300)
    return delays[agreement.reshape(2, -1).argmax(axis=0) * len(curves) + np.arange(len(curves))]


def _best_shifts(curves: Array, template: Array, even: Axis) -> Array:
    """For each curve, the shift at which it correlates most with the template. Ties go to the smallest."""
    shifts = np.array(sorted(np.arange(-0.5, 0.5, 0.01), key=abs))
    shifted = evaluated(np.tile(template, (len(shifts), 1)), even.points - shifts[:, None], even, order=1)
    shifted -= shifted.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(shifted, axis=1)
    centred = curves - curves.mean(axis=1, keepdims=True)
    return shifts[np.argmax(centred @ shifted.T / np.maximum(norms, 0.3 * norms[0]), axis=1)]
