"""A continuous network laid out for one data set: the bases of each layer, and the fitted predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import Basis, moments, orthonormal_basis, standard_basis
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.grid import Axis, unit_axis
from curvelearn.models.neural.layers import Layers, input_stds, layers_start
from curvelearn.models.neural.model import Candidate
from curvelearn.models.neural.tables import (
    CURVE_STD,
    NEGLIGIBLE_STD,
    input_row,
    output_scales,
    principal_axes,
    response_job,
)
from curvelearn.models.neural.training.job import Arrays, mean_output
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

MAX_GRID = 256  # a direct layer on a finer grid interpolates its weights between this many points
DEFAULT_SIZE = 16


class Shape(NamedTuple):
    """One architecture. `sizes` are the basis sizes for b(s), for s and for t; None chooses from the data."""

    neurons: tuple[int, ...]
    grid_size: int
    activations: tuple[str, ...]
    kind: str
    sizes: tuple[int, int, int] | None


@dataclass(frozen=True, eq=False)
class LayerBases:
    """w(s, t) = incoming(t) @ W @ outgoing(s)' and b(s) = intercept(s) @ B, for each neuron.

    `incoming` has a basis for each curve or neuron that feeds the layer.
    """

    incoming: list[Basis]
    outgoing: Basis
    intercept: Basis
    neurons: int


@dataclass(frozen=True, eq=False)
class ContinuousPredictor:
    network: Layers
    bases: list[LayerBases]
    fixed: Arrays
    projections: dict[str, Array]  # for each input curve, (m, D): quadrature times the first layer's basis
    decoder: Array
    replicas: list[Arrays]

    def inputs(self, features: Features) -> Arrays:
        projected = [features.curves[name] @ matrix for name, matrix in self.projections.items()]
        return {"x": input_row([*projected, features.scalars])}

    def predict(self, features: Features) -> Array:
        return mean_output(self.network, self.replicas, self.fixed, self.inputs(features)) @ self.decoder


def lay_out(shape: Shape, data: Dataset, penalised: bool) -> Candidate:
    """The network of one shape, ready to train."""
    hidden = unit_axis(shape.grid_size)
    bases = _bases(shape, data, hidden, penalised)
    fixed = {}
    if shape.kind != "grid":
        for layer, own in enumerate(bases[:-1]):
            fixed[f"synthesis{layer}"] = own.outgoing(hidden.points).T
            fixed[f"intercept{layer}"] = own.intercept(hidden.points).T
            fixed[f"analysis{layer + 1}"] = hidden.weights[:, None] * bases[layer + 1].incoming[0](hidden.points)
    fixed = {name: matrix.astype(np.float32) for name, matrix in fixed.items()}
    projections = {
        name: fpca.support.weights[:, None] * basis.on(fpca.support.axis)
        for (name, fpca), basis in zip(data.encoder.functions.items(), bases[0].incoming, strict=True)
    }
    decoder = bases[-1].outgoing.on(data.response.support.axis).T
    predictor = ContinuousPredictor(Layers(shape.activations), bases, fixed, projections, decoder, [])
    inputs = predictor.inputs(data.features)
    width = inputs["x"].shape[1]
    if penalised:
        fixed = fixed | _roughness_moments(bases, width)
    rows = [width, *(sum(basis.size for basis in own.incoming) for own in bases[1:])]
    shapes = [
        (count, own.neurons * own.outgoing.size, own.neurons * own.intercept.size)
        for count, own in zip(rows, bases, strict=True)
    ]
    start = partial(layers_start, stds=input_stds(inputs), shapes=shapes, gains=(0.5, 0.5))
    job = response_job(predictor.network, inputs, fixed, data, decoder)
    return Candidate(job, start, lambda replicas: replace(predictor, replicas=replicas), {})


def _bases(shape: Shape, data: Dataset, hidden: Axis, penalised: bool) -> list[LayerBases]:
    direct = shape.kind == "grid"
    if direct:
        outgoing = intercept = standard_basis("grid", len(hidden), hidden)
        between = replace(outgoing, mixing=np.diag(1 / hidden.weights))
        input_size = output_size = MAX_GRID
    else:
        b_size, s_size, t_size = shape.sizes or (DEFAULT_SIZE,) * 3
        # These scales give every coefficient unit variance, so that one learning rate suits them all.
        intercept, outgoing, between = (
            _scaled(orthonormal_basis(shape.kind, size, hidden), power)
            for size, power in ((b_size, -0.5), (s_size, -0.5), (t_size, 0.5))
        )
        input_size, output_size = (t_size, s_size) if shape.sizes else (32, response_basis_size(data))
    if data.response.fpca.sparse and not shape.sizes:
        output_size = response_basis_size(data)
    incoming = [_input_basis(shape.kind, input_size, fpca, penalised) for fpca in data.encoder.functions.values()]
    layers = []
    for neurons in shape.neurons:
        layers.append(LayerBases(incoming, outgoing, intercept, neurons))
        incoming = [between] * neurons
    output = _output_basis(shape.kind, output_size, data.response.fpca)
    return [*layers, LayerBases(incoming, output, output, 1)]


def response_basis_size(data: Dataset) -> int:
    """A generous size for the response's basis: 16, 32 or 64 functions, or as many as sparse data support."""
    fpca = data.response.fpca
    if fpca.sparse:
        return max(4, len(fpca.variances))
    axis = fpca.support.axis
    # Components far above the noise are signal, and the basis must hold nearly all of them.
    noise = fpca.noise / len(axis) * (1 + np.sqrt(len(axis) / len(data))) ** 2
    signal = np.maximum(fpca.variances - 2 * noise, 0)
    for size in (16, 32):
        functions = orthonormal_basis("bspline", size, axis).on(axis)
        missed = 1 - ((fpca.components * axis.weights @ functions) ** 2).sum(axis=1)
        if signal @ missed <= 0.002 * signal.sum() + 2 * fpca.noise * np.count_nonzero(signal) / len(data):
            return size
    return 64


def _scaled(basis: Basis, power: float) -> Basis:
    return _mixed(basis, np.eye(basis.size) * basis.size**power)


def _mixed(basis: Basis, mixing: Array) -> Basis:
    """The linear combinations of a basis that the columns of `mixing` give."""
    assert basis.mixing is not None
    return replace(basis, mixing=basis.mixing @ mixing)


def _input_basis(kind: str, size: int, fpca: FPCA, keep_all: bool) -> Basis:
    """The basis rotated to the input's principal axes, without those along which it does not vary.

    The axes keep their own variances: whitening them, even partly, made real data overfit.
    """
    basis = orthonormal_basis(kind, size, fpca.support.axis)
    stds, axes = principal_axes(fpca, basis.on(fpca.support.axis))
    kept = len(stds) if keep_all else max(1, int((stds > NEGLIGIBLE_STD).sum()))
    return _mixed(basis, CURVE_STD * axes[:, :kept])


def _output_basis(kind: str, size: int, fpca: FPCA) -> Basis:
    """The basis rotated to the response's principal axes, scaled so that the weak ones are learnt slowly."""
    basis = orthonormal_basis(kind, size, fpca.support.axis)
    stds, axes = principal_axes(fpca, basis.on(fpca.support.axis))
    return _mixed(basis, axes * output_scales(stds + NEGLIGIBLE_STD))


def _roughness_moments(bases: list[LayerBases], width: int) -> Arrays:
    """The integrals that `Layers.penalty` needs. The first layer has `width` rows, of which the last are scalars."""
    from scipy.linalg import block_diag

    def side_by_side(parts: Sequence[Sequence[Array]]) -> Array:
        """The three moments of separate functions whose coefficients are concatenated."""
        return np.stack([block_diag(*matrices) for matrices in zip(*parts, strict=True)])

    fixed = {}
    for layer, own in enumerate(bases):
        rows: list[Sequence[Array]] = [moments(basis) for basis in own.incoming]
        if not layer:  # a scalar is a constant function, with no curvature
            constants = np.eye(width - sum(basis.size for basis in own.incoming))
            rows.append([constants, 0 * constants, 0 * constants])
        fixed[f"rows{layer}"] = side_by_side(rows)
        fixed[f"columns{layer}"] = side_by_side([moments(own.outgoing)] * own.neurons)
        fixed[f"bends{layer}"] = block_diag(*[moments(own.intercept).curvature] * own.neurons)
    return fixed
