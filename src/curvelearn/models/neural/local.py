"""The inputs and the training table of the local term, in which the output at t sees the inputs near t."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import standard_basis
from curvelearn.functional.grid import Axis, matching_times
from curvelearn.models.neural.layers import random_matrix
from curvelearn.models.neural.tables import padded, rounded_width, shares_compiled_code, with_deviance
from curvelearn.models.neural.training.job import Arrays, Job, Network
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

MAX_POINTS = 64  # a finer response is averaged onto this many
POINTS_PER_ROW = 8  # training rows hold a few points of a curve, so their shape does not depend on the grid
MEMORIES = (0.08, 0.25)  # of the recent averages, as shares of the input's domain
TIME_SPLINES, UNITS = 16, 32
MIN_FEATURES = 24  # enough for eight input curves, so that most data sets share compiled code


@dataclass(frozen=True, eq=False)
class LocalLayout:
    """The points at which the local term works, and what it sees of the inputs there.

    grid : the `response` axis, thinned to at most MAX_POINTS
    windows : for each input curve, the (m_input, length, 3) weights that give its value and its recent averages
    """

    response: Axis
    grid: Axis
    windows: dict[str, Array]
    min_width: int

    @classmethod
    def of(cls, data: Dataset) -> Self:
        response = data.response.support.axis
        positions = np.linspace(0, len(response) - 1, min(len(response), MAX_POINTS))
        grid = replace(response, points=np.interp(positions, range(len(response)), response.points))
        layout = cls(response, grid, {}, MIN_FEATURES if shares_compiled_code(data) else 8)
        for name, fpca in data.encoder.functions.items():
            if not fpca.support.is_surface:
                layout.windows[name] = padded(_windows(fpca.support.axis, layout.grid), layout.length, axis=1)
        return layout

    @property
    def length(self) -> int:
        """The number of points, rounded up to whole training rows."""
        return ceil(len(self.grid) / POINTS_PER_ROW) * POINTS_PER_ROW

    @property
    def n_features(self) -> int:
        return (1 + len(MEMORIES)) * len(self.windows)

    @property
    def width(self) -> int:
        return self.min_width if self.n_features <= self.min_width else rounded_width(self.n_features)

    def inputs(self, features: Features) -> Arrays:
        local = np.zeros((len(features), self.length, self.width), np.float32)
        for number, (name, windows) in enumerate(self.windows.items()):
            count = windows.shape[-1]
            seen = features.curves[name] @ windows.reshape(len(windows), -1)
            local[..., number * count : (number + 1) * count] = seen.reshape(len(features), self.length, count)
        return {"local": local, "points": np.tile(np.arange(self.length, dtype=np.float32), (len(features), 1))}

    def fixed(self, components: Array) -> Arrays:
        """The response's components and a basis of time, each on the local grid."""
        clock = 2 * standard_basis("bspline", TIME_SPLINES, self.grid).on(self.grid)
        tables = {
            "loadings": self.response.interpolate(components, self.grid.points).T,
            "clock": padded(clock, TIME_SPLINES),
        }
        return {name: padded(table, MAX_POINTS, axis=0).astype(np.float32) for name, table in tables.items()}

    def decoder(self, smooth: bool = True) -> Array:
        """(length, m): from the local grid to the response's."""
        return padded(self.grid.interpolate(np.eye(len(self.grid)), self.response.points, smooth), self.length, axis=0)

    def job(self, network: Network, inputs: Arrays, fixed: Arrays, data: Dataset) -> Job:
        """Each curve becomes k consecutive rows of the table, of which row j holds its points j, j + k, j + 2k, ..."""
        hats, parts = self.decoder(smooth=False).T, self.length // POINTS_PER_ROW
        weight = data.cell_weights @ hats

        def interleaved(column: Array) -> Array:
            by_part = column.reshape(len(data), POINTS_PER_ROW, parts, *column.shape[2:]).swapaxes(1, 2)
            return by_part.reshape(-1, POINTS_PER_ROW, *column.shape[2:])

        def laid_out(values: Array) -> Array:
            return interleaved((values * data.cell_weights) @ hats / np.where(weight > 0, weight, np.inf))

        table = {name: interleaved(inputs[name]) for name in ("local", "points")}
        table |= {"x": inputs["x"].repeat(parts, axis=0), "target": laid_out(data.values)}
        table["weight"] = interleaved(weight * (parts / weight.sum(axis=1).mean()))
        return with_deviance(Job(network, table, np.ones(POINTS_PER_ROW), fixed=fixed), data, laid_out)

    def start(self, rng: np.random.Generator, context_size: int) -> Arrays:
        by_input = padded(random_matrix(rng, self.n_features, UNITS), self.width, axis=0)
        return {
            "context": random_matrix(rng, context_size, UNITS, 0.5),
            "local0": np.vstack([random_matrix(rng, TIME_SPLINES, UNITS), by_input]),
            "local1": random_matrix(rng, UNITS, UNITS),
            "b_local1": np.zeros(UNITS),
            "local2": random_matrix(rng, UNITS, 1, 0.1)[:, 0],
            "concurrent": np.zeros(TIME_SPLINES + self.width),
        }


def _windows(source: Axis, grid: Axis) -> Array:
    times = matching_times(source, grid)
    now = np.zeros((len(source), len(times)))
    positions, shares = source.stencil(times, smooth=False)
    np.add.at(now, (positions, np.arange(len(times))[:, None]), shares)
    lags = source.unit(times) - source.positions[:, None]
    lags = lags % 1 if source.periodic else lags
    windows = [now]
    for memory in MEMORIES:
        recent = (lags > 1e-9) * np.exp(-np.abs(lags) / memory) * source.weights[:, None] + 1e-9 * now
        windows.append(2 * (recent / recent.sum(axis=0) - now))  # as changes, which are nearly uncorrelated
    return np.stack(windows, axis=-1)
