"""A network of weight-shared layers laid out for data with surfaces, and its fitted predictor."""

from dataclasses import dataclass, replace
from itertools import product
from math import prod

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.functional.bases import orthonormal_basis
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import unit_axis
from curvelearn.functional.patches import Patches
from curvelearn.models.neural.continuous_design import Shape
from curvelearn.models.neural.layers import random_matrix
from curvelearn.models.neural.model import Candidate
from curvelearn.models.neural.shared_layers import NEAR_GAIN, SharedLayers
from curvelearn.models.neural.tables import (
    CURVE_STD,
    input_row,
    response_job,
    rounded_width,
    scaled_components,
    with_deviance,
)
from curvelearn.models.neural.training.job import Arrays, Job, mean_output
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

DENSE_UNITS = 32
INTERCEPT_SIZE, KERNEL_SIZE = 4, 7  # functions along each axis, for b(s) and for w(s - t)
PERIOD = 1.5  # of the Fourier series, in widths of the surface, so that opposite edges are not neighbours
SURFACE_SCORES = 8  # with more, the dense path learns its training rows by heart
SURE_ABOVE = 4.0  # squared standard errors, past which a wave in a mean surface is taken to be real
EPOCHS, BATCH_SIZE = 20, 8


@dataclass(frozen=True, eq=False)
class SurfacePredictor:
    network: SharedLayers
    fixed: Arrays
    patches: dict[str, Patches]  # for each input surface
    decoder: Patches | Array  # for a response surface, or else the (k, m) functions of a response curve
    replicas: list[Arrays]

    def inputs(self, features: Features) -> Arrays:
        scores = [
            part[:, :SURFACE_SCORES] if name in self.patches else CURVE_STD * part
            for name, part in features.scores.items()
        ]
        inputs = {"x": input_row([*scores, features.scalars])}
        if self.patches:
            inputs["patches"] = _side_by_side(self.patches, features.curves)
        return inputs

    def predict(self, features: Features) -> Array:
        widest = max(len(value) for name, value in self.replicas[0].items() if name.startswith(("near", "b0")))
        parts = [np.empty((0, self.decoder.grid.size if isinstance(self.decoder, Patches) else len(self.decoder.T)))]
        for rows in row_blocks(len(features), prod(self.network.cells) * widest):
            mean = mean_output(self.network, self.replicas, self.fixed, self.inputs(features[rows]))
            parts.append(self.decoder.restore(mean) if isinstance(self.decoder, Patches) else mean @ self.decoder)
        return np.concatenate(parts)


def surface_schedule(n_rows: int, n_networks: int, network: SharedLayers) -> tuple[int, int]:
    """Default steps and batch size. Large samples, fine grids and many networks get fewer passes, to bound the time."""
    batch = BATCH_SIZE if n_rows <= 4000 else 4 * BATCH_SIZE
    rows_seen = EPOCHS * np.sqrt(800 * n_rows) * min(1.0, 256 / prod(network.cells)) ** 0.7
    steps = max(200, int(rows_seen / batch))
    return min(steps, max(600, steps // 2)) if n_networks > 2 else steps, batch


def surface_candidate(data: Dataset, shape: Shape) -> Candidate:
    """The network of one shape, ready to train. A `shape.kind` of "grid" gives the direct network."""
    response = data.response.fpca
    surfaces = {name: fpca.support for name, fpca in data.encoder.functions.items() if fpca.support.is_surface}
    guide = response.support if response.support.is_surface else max(surfaces.values(), key=lambda own: own.size)
    frame = Patches.covering(guide, shape.grid_size)
    layers, direct = len(shape.neurons), shape.kind == "grid"
    spacings = (1, *np.geomspace(1, max(1, max(frame.cells) / 4), layers - 1).round().astype(int).tolist())
    output_shape = frame.coarse.shape if response.support.is_surface else None
    network = SharedLayers(shape.activations, spacings, frame.cells, frame.patch, output_shape)

    b_size, *w_sizes = shape.sizes or (INTERCEPT_SIZE, KERNEL_SIZE)
    smooth = _tensor_basis("bspline" if direct else shape.kind, b_size, frame.cells)
    components = scaled_components(response, rounded_width(len(response.components)))
    fixed = {"intercept": smooth / 2}
    if not direct:
        fixed["waves"] = _waves(min(w_sizes), frame.cells)
    if output_shape:
        fixed["components"] = frame.averaged(components)
        fixed["offset"] = frame.averaged(_error_of_mean(response, data.values))
    else:
        fixed["pooling"] = smooth.T / len(smooth)
    patches = {name: frame.aligned(grid) for name, grid in surfaces.items()}
    if patches:
        errors = {name: _error_of_mean(data.encoder.functions[name], data.features.curves[name]) for name in patches}
        fixed["centres"] = _side_by_side(patches, errors)
    fixed = {name: matrix.astype(np.float32) for name, matrix in fixed.items()}

    predictor = SurfacePredictor(network, fixed, patches, frame if output_shape else components, [])
    inputs = predictor.inputs(data.features)
    if output_shape:
        job = _surface_job(network, inputs, fixed, data, frame)
    else:
        job = response_job(network, inputs, fixed, data, components)

    def start(rng: np.random.Generator) -> Arrays:
        return _starting_weights(rng, predictor, shape.neurons, inputs["x"].shape[1], len(components))

    return Candidate(job, start, lambda replicas: replace(predictor, replicas=replicas), {})


def _side_by_side(patches: dict[str, Patches], surfaces: dict[str, Array]) -> Array:
    """Each row's patches, cell by cell, with those of all the surfaces together in a cell."""
    joined = np.concatenate([own.cut(surfaces[name]) for name, own in patches.items()], axis=-1)
    return joined.reshape(len(joined), -1)


def _error_of_mean(fpca: FPCA, values: Array) -> Array:
    """The part (1, m) of a standardised mean surface that looks like sampling error.

    Centring subtracts that error from every row. It differs from place to place, so shared weights cannot undo it.
    """
    from scipy.fft import dctn, idctn

    shape = fpca.support.shape
    mean = dctn(fpca.mean.reshape(shape) / fpca.std, norm="ortho")
    variance = dctn(values[:100].reshape(-1, *shape), axes=(1, 2), norm="ortho").var(axis=0) / len(values)
    share = np.minimum(1, SURE_ABOVE * variance / (mean**2 + 1e-30))
    return idctn(share * mean, norm="ortho").reshape(1, -1)


def _surface_job(network: SharedLayers, inputs: Arrays, fixed: Arrays, data: Dataset, frame: Patches) -> Job:
    """The masked integral loss, on the response's block means if its grid is too fine to hold."""
    target, weight = frame.averaged(data.values), data.weights[:, None]
    if data.counts is not None:
        seen = frame.averaged(data.counts)
        target, weight = target / np.where(seen, seen, 1), weight * seen / seen.mean()
    job = Job(network, inputs | {"target": target, "weight": weight}, frame.coarse.weights, fixed=fixed)
    return with_deviance(job, data, lambda values: frame.averaged(values * data.counts) / np.where(seen, seen, 1))


def _starting_weights(
    rng: np.random.Generator, predictor: SurfacePredictor, neurons: tuple[int, ...], width: int, n_components: int
) -> Arrays:
    fixed, summary = predictor.fixed, width + DENSE_UNITS
    weights: Arrays = {
        "dense": random_matrix(rng, width, DENSE_UNITS),
        "b": random_matrix(rng, 1, DENSE_UNITS, 0.25)[0],
        "direct": np.zeros((summary, n_components)),
        "b_direct": np.zeros(n_components),
        "b_place": random_matrix(rng, fixed["intercept"].shape[1], neurons[0]),
    }
    for layer, count in enumerate(neurons):
        weights |= {f"b{layer}": np.zeros(count), f"shift{layer}": np.zeros((summary, count))}
        if layer:
            weights[f"near{layer}"] = random_matrix(rng, 9 * neurons[layer - 1], count, 0.7 / NEAR_GAIN)
        if layer and "waves" in fixed:
            far = random_matrix(rng, len(fixed["waves"]) * neurons[layer - 1], count)
            weights[f"far{layer}"] = far.reshape(-1, 2 * neurons[layer - 1], count)
    if sizes := [prod(patches.patch) for patches in predictor.patches.values()]:
        # The points of a patch start alike, so that the first layer begins by seeing its mean.
        alike = np.repeat(random_matrix(rng, 9 * len(sizes), neurons[0]).reshape(9, len(sizes), -1), sizes, axis=1)
        weights["near0"] = (alike / NEAR_GAIN / np.repeat(sizes, sizes)[:, None]).reshape(-1, neurons[0])
        if "waves" in fixed:
            weights["far0"] = np.zeros((len(fixed["waves"]) // 2, 2 * sum(sizes), neurons[0]))
    if "pooling" in fixed:
        return weights | {"output": np.zeros((len(fixed["pooling"]) * neurons[-1], n_components))}
    return weights | {"output": np.zeros((neurons[-1], prod(predictor.network.patch))), "b_output": np.zeros(1)}


def _tensor_basis(kind: str, size: int, cells: tuple[int, ...]) -> Array:
    """Products of a basis along each axis, each with unit mean square: (cells, k)."""
    axes = [unit_axis(count) for count in cells]
    down, across = (
        orthonormal_basis(kind, size, axis)(axis.points) if len(axis) > 1 else np.ones((1, 1)) for axis in axes
    )
    return np.kron(down, across)


def _waves(size: int, cells: tuple[int, ...]) -> Array:
    """The cosine and the sine of each frequency within a half disc, on the cells: (2 * frequencies, cells)."""
    highest = [min(size // 2, int(PERIOD * (count - 1) / 2)) for count in cells]
    pairs = product(*(range(-most, most + 1) for most in highest))
    frequencies = np.array([(a, b) for a, b in pairs if (a, b) >= (0, 0) and a * a + b * b <= (size // 2) ** 2 + 1])
    positions = np.indices(cells).reshape(2, -1) / np.array(cells)[:, None]
    phases = 2 * np.pi / PERIOD * frequencies @ positions
    waves = np.stack([np.cos(phases), np.sin(phases)], axis=1).reshape(-1, prod(cells))
    return waves / (PERIOD * np.sqrt(2 * prod(cells)))
