import numpy as np
import pytest
from scipy.signal import correlate2d

from curvelearn.functional.grid import Axis, Grid, unit_axis
from curvelearn.functional.patches import MAX_POINTS, Patches
from curvelearn.models.neural.shared_layers import fourier_convolution, near_convolution


def even_grid(height, width):
    return Grid((unit_axis(height), unit_axis(width)))


def plane(grid):
    u, v = (axis.positions for axis in grid.axes)
    return (u[:, None] + 3 * v).reshape(1, -1)


@pytest.mark.parametrize("spacing", [1, 2, 8])
def test_near_convolution_matches_scipy(spacing):
    rng = np.random.default_rng(100)
    hidden, weights = rng.normal(size=(6, 7, 2, 3)), rng.normal(size=(3, 3, 3, 4))
    kernels = np.zeros((2 * spacing + 1, 2 * spacing + 1, 3))
    kernels[::spacing, ::spacing] = weights[..., 2]
    expected = sum(correlate2d(hidden[:, :, 1, j], kernels[..., j], "same") for j in range(3))
    np.testing.assert_allclose(near_convolution(np, hidden, weights.reshape(27, 4), spacing)[:, :, 1, 2], expected)


def test_fourier_convolution_is_the_double_sum():
    rng = np.random.default_rng(101)
    hidden, (a, b) = rng.normal(size=(4, 5, 2, 3)), rng.normal(size=(2, 6, 3, 2))
    phases = rng.normal(size=(6, 2)) @ np.indices((4, 5)).reshape(2, -1)
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1).reshape(12, 20)
    lags = phases[:, :, None] - phases[:, None, :]
    kernel = np.einsum("fst,fjk->stjk", np.cos(lags), a) + np.einsum("fst,fjk->stjk", np.sin(lags), b)
    expected = np.einsum("stjk,tnj->snk", kernel, hidden.reshape(20, 2, 3))
    result = fourier_convolution(np, hidden, np.concatenate([a, -b], axis=1), waves)
    np.testing.assert_allclose(result.reshape(20, 2, 2), expected)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (3, 4), (24, 7), (33, 65), (128, 128)])
def test_patches_keep_every_point(shape):
    rng = np.random.default_rng(102)
    coordinates = [np.sort(rng.uniform(5, 50, size)) for size in shape]
    grid = Grid(tuple(Axis(points, (points[0], points[-1])) for points in coordinates))
    frame, values = Patches.covering(grid, 32), rng.normal(size=(2, grid.size))
    (height, width), (down, across) = frame.cells, frame.patch
    assert max(frame.cells) <= 32
    patches = frame.aligned(grid).cut(values).reshape(2, height, width, down, across)
    whole = patches.swapaxes(2, 3).reshape(2, height * down, width * across)
    np.testing.assert_allclose(whole[:, : shape[0], : shape[1]].reshape(2, -1), values, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 4), (40, 21), (300, 200)])
def test_other_grids_line_up_by_relative_position(shape):
    guide, other = even_grid(10, 8), even_grid(*shape)
    patches = Patches.covering(guide, 32).aligned(other).cut(plane(other))
    assert np.abs(patches.mean(axis=-1) - plane(guide)).max() < 0.5 / 9 + 1.5 / 7  # within half a cell


def test_a_very_fine_grid_is_averaged_and_restored():
    grid = even_grid(401, 300)
    frame = Patches.covering(grid, 32)
    assert MAX_POINTS / 2 < frame.coarse.size <= MAX_POINTS
    np.testing.assert_allclose(frame.restore(frame.averaged(plane(grid))), plane(grid), atol=1e-9)
