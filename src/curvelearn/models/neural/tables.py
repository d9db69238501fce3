"""Features and responses laid out as the tables that the training loop reads."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.families import Family
from curvelearn.functional.fpca import FPCA
from curvelearn.models.neural.training.job import Arrays, Job, Network
from curvelearn.preprocessing.dataset import Dataset

CURVE_STD = 2.0  # the root of the summed variance of one input curve's columns; a scalar's is 1
NEGLIGIBLE_STD = 1e-3  # of standardised curves along one axis


def rounded_width(width: int) -> int:
    """16, 32, 64, 128, then multiples of 128: few widths mean few compilations."""
    return max(16, 1 << (width - 1).bit_length()) if width <= 128 else ceil(width / 128) * 128


def shares_compiled_code(data: Dataset) -> bool:
    """Whether compiling would cost more than training on generously padded rows."""
    return len(data) <= 5_000


def padded(matrix: Array, size: int, axis: int = -1) -> Array:
    """Zeros added along one axis, up to `size`."""
    shape = list(matrix.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([matrix, np.zeros(shape, matrix.dtype)], axis=axis)


def input_row(parts: list[Array]) -> Array:
    """Blocks of columns side by side in single precision, padded to a rounded width."""
    row = np.concatenate(parts, axis=1, dtype=np.float32)
    return padded(row, rounded_width(row.shape[1]))


def principal_axes(fpca: FPCA, functions: Array) -> tuple[Array, Array]:
    """The standard deviations (k,) and principal axes (k, k) of the curves' coefficients on orthonormal `functions`."""
    loadings = fpca.loadings * fpca.support.weights @ functions
    _, stds, axes = np.linalg.svd(np.vstack([loadings, np.zeros(functions.shape[1])]))
    return padded(stds[: len(axes)], len(axes)), with_settled_signs(axes).T


def with_settled_signs(axes: Array) -> Array:
    """Rows with their signs set by a rule, since a decomposition leaves them to rounding."""
    return axes * np.where(axes @ np.cos(np.arange(axes.shape[1])) < 0, -1, 1)[:, None]


def output_scales(stds: Array) -> Array:
    """A factor for each output, from the response's standard deviation along it, so weak axes are learnt slowly."""
    scales = stds**0.75
    return scales / np.linalg.norm(scales)


def scaled_components(fpca: FPCA, size: int) -> Array:
    """(size, m): the response's leading components times their `output_scales`, and then zeros."""
    return padded(fpca.components[:size] * output_scales(np.sqrt(fpca.variances[:size]))[:, None], size, axis=0)


def pointwise_job(network: Network, inputs: Arrays, fixed: Arrays, data: Dataset) -> Job:
    """The job of predicting the response at each point, padded to a rounded width, under the masked integral loss."""
    grid = data.response.support
    size = rounded_width(grid.size)
    weight = data.weights[:, None]
    if data.counts is not None:
        weight = padded(data.cell_weights / data.cell_weights.mean(), size)
    table = inputs | {"target": padded(data.values, size), "weight": weight}
    return with_deviance(Job(network, table, padded(grid.weights, size), fixed=fixed), data, partial(padded, size=size))


def with_deviance(job: Job, data: Dataset, laid_out: Callable[[Array], Array]) -> Job:
    """The job with the loss of the data's family, if they have one, scaled so that the mean curve scores one.

    `laid_out` takes (n, m) values to the job's rows and columns, as it took the response to the `target`.
    """
    if data.rates is None:
        return job
    (family, rates, _, _), scale, seen = data.rates, data.response.fpca, job.table["weight"] > 0
    columns = rates, scale.mean, data.rates.shapes
    target, offset, shape = (laid_out(np.broadcast_to(column, rates.shape)) for column in columns)
    shape = np.where(seen, shape, 1.0)
    least = family.loss(np, target, family.link(family.inside(target.astype(float), 1e-9)), shape)
    deviances = job.table["weight"] * (family.loss(np, target, offset, shape) - least) @ job.column_weights
    weight = job.table["weight"] / max(deviances.mean(), 1e-9)
    table = job.table | {"target": target, "offset": offset, "shape": shape, "least": least, "weight": weight}
    return replace(job, table=table, fixed=job.fixed | {"link_std": np.array(scale.std)}, family=Family(family.name))


def response_job(network: Network, inputs: Arrays, fixed: Arrays, data: Dataset, decoder: Array) -> Job:
    """The job of predicting the response as outputs @ decoder (k, m), with the loss of `pointwise_job`.

    The rows of `decoder` must be orthogonal under the quadrature; zero rows are padding. With no gaps the
    loss is then the same, up to a constant, on the response's k coefficients, which is much less work.
    """
    quadrature = data.response.support.weights
    if data.counts is not None:
        wide = padded(decoder, rounded_width(len(quadrature)))
        return pointwise_job(network, inputs, fixed | {"decoder": wide}, data)
    norms = decoder**2 @ quadrature
    analysis = (decoder * quadrature).T / np.where(norms > 0, norms, np.inf)
    table = {"target": data.values @ analysis.astype(data.values.dtype), "weight": data.weights[:, None]}
    return Job(network, inputs | table, norms, fixed=fixed)
