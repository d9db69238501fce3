"""Continuous layers, written once for NumPy and JAX.

A layer integrates its incoming neurons against a basis, mixes the coefficients, expands them on its own
grid and applies the activation there (Rao and Reimherr, eq. 12). With a grid as the basis the first and
third steps vanish, which gives their direct layer (eq. 8) and, equally, an ordinary dense layer.

Layer `i` has the weights `w{i}` and `b{i}`. If `fixed` has `analysis{i}` (grid, D), `synthesis{i}`
(C, grid) and `intercept{i}` (B, grid), those are its bases.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from curvelearn._typing import Array
from curvelearn.functional.bases import Moments
from curvelearn.models.neural.training.job import Arrays, Tensor

BOUND = 3.0


def _sigmoid(xp: ModuleType, x: Tensor) -> Tensor:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)  # unlike 1 / (1 + exp(-x)), it cannot overflow


ACTIVATIONS: dict[str, Callable[[ModuleType, Tensor], Tensor]] = {
    "silu": lambda xp, x: x * _sigmoid(xp, x),
    "relu": lambda xp, x: xp.maximum(x, 0),
    "tanh": lambda xp, x: xp.tanh(x),
    "sigmoid": _sigmoid,
    "linear": lambda xp, x: x,
}


def each_neuron(values: Tensor, matrix: Tensor) -> Tensor:
    """Apply `matrix` (a, b) to each neuron of values (..., neurons * a), as one product of two matrices."""
    return (values.reshape(-1, matrix.shape[0]) @ matrix).reshape(*values.shape[:-1], -1)


def continuous_layer(weights: Arrays, fixed: Arrays, layer: int, incoming: Tensor) -> Tensor:
    """b(s) + Σ_j ∫ w_j(s, t) H_j(t) dt for each neuron, before the activation: (batch, neurons * grid)."""
    if (analysis := fixed.get(f"analysis{layer}")) is not None:
        incoming = each_neuron(incoming, analysis)
    mixed, intercept = incoming @ weights[f"w{layer}"], weights[f"b{layer}"]
    if (synthesis := fixed.get(f"synthesis{layer}")) is not None:
        mixed = each_neuron(mixed, synthesis)
    if (basis := fixed.get(f"intercept{layer}")) is not None:
        intercept = each_neuron(intercept, basis)
    return mixed + intercept


def local_term(xp: ModuleType, weights: Arrays, local: Tensor, hidden: Tensor) -> Tensor:
    """Continuous neurons whose weights are concentrated on s = t, at some points of the response: (batch, points).

    `local` (batch, points, features) holds a basis of time and the inputs at and just before each point.
    The last hidden layer gives each curve's context.
    """
    # The second layer's kinks make sharp thresholds; the first's curves make smooth effects.
    silu, relu, batch = ACTIVATIONS["silu"], ACTIVATIONS["relu"], local.shape[:2]
    flat = local.reshape(-1, local.shape[-1])
    first = silu(xp, (flat @ weights["local0"]).reshape(*batch, -1) + (hidden @ weights["context"])[:, None])
    second = relu(xp, first.reshape(len(flat), -1) @ weights["local1"] + weights["b_local1"])
    return (second @ weights["local2"] + flat @ weights["concurrent"]).reshape(batch)


def curve_roughness(coefficients: Tensor, curvature: Tensor) -> Tensor:
    """The integral of b''(s)², summed over any leading axes of the coefficients."""
    return (coefficients @ curvature * coefficients).sum()


def surface_roughness(coefficients: Tensor, rows: Moments, columns: Moments) -> Tensor:
    """The integral of the squared Laplacian of w(s, t) = Σ coefficients[d, c] u_d(t) v_c(s)."""
    curved = rows.curvature @ coefficients @ columns.gram + rows.gram @ coefficients @ columns.curvature
    return ((curved + 2 * rows.cross @ coefficients @ columns.cross) * coefficients).sum()


@dataclass(frozen=True)
class Layers:
    """Hidden layers with the given activations, then a linear output layer.

    gated : each hidden unit is activation(a) * b, and a linear path `skip` joins the input to the output
    local : add `local_term`, so that the output at t sees the inputs at and just before t
    bounded : the hidden layers see inputs that grow only logarithmically past BOUND; `skip` sees them whole
    """

    activations: tuple[str, ...]
    gated: bool = False
    local: bool = False
    bounded: bool = False

    def forward(self, xp: ModuleType, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Tensor:
        hidden = BOUND * xp.arcsinh(inputs["x"] / BOUND) if self.bounded else inputs["x"]
        for layer, activation in enumerate(self.activations):
            hidden = self._activate(xp, activation, continuous_layer(weights, fixed, layer, hidden))
        outputs = continuous_layer(weights, fixed, len(self.activations), hidden)
        if self.gated:
            outputs = outputs + inputs["x"] @ weights["skip"]
        if self.local:
            points = inputs["points"].astype(int)
            local = xp.concatenate([fixed["clock"][points], inputs["local"]], axis=-1)
            at_points = (fixed["loadings"][points] * outputs[:, None]).sum(axis=-1)
            outputs = at_points + local_term(xp, weights, local, hidden)
        return outputs

    def _activate(self, xp: ModuleType, activation: str, values: Tensor) -> Tensor:
        if not self.gated:
            return ACTIVATIONS[activation](xp, values)
        half = values.shape[-1] // 2
        return ACTIVATIONS[activation](xp, values[..., :half]) * values[..., half:]

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        """strengths[0] J_b + strengths[1] J_w (eq. 14 to 16), for the layers whose moments `fixed` holds.

        With `fixed["lasso"]`, a group lasso on the inputs is added. Without it the hidden layers would memorise
        each curve's level before the local term had learnt its part.
        """
        total: Tensor | float = 0.0
        if "lasso" in fixed:
            norms = ((weights["w0"] ** 2).sum(axis=1) + 1e-8) ** 0.5
            total = fixed["lasso"] * norms.sum()
        for layer in range(len(self.activations) + 1):
            if f"rows{layer}" in fixed:
                rows, columns = Moments(*fixed[f"rows{layer}"]), Moments(*fixed[f"columns{layer}"])
                total += strengths[0] * curve_roughness(weights[f"b{layer}"], fixed[f"bends{layer}"])
                total += strengths[1] * surface_roughness(weights[f"w{layer}"], rows, columns)
        return total


def layers_start(
    rng: np.random.Generator, stds: Array, shapes: list[tuple[int, int, int]], gains: tuple[float, float]
) -> Arrays:
    """Starting weights for layers with the given rows, columns and intercepts. The last is the output layer.

    `stds` are those of the input row, and `gains` are the first hidden layer's and the later ones'.
    """
    weights = {}
    for layer, (rows, columns, intercepts) in enumerate(shapes):
        hidden = layer < len(shapes) - 1
        weights[f"w{layer}"] = random_matrix(rng, rows, columns, gains[layer > 0] if hidden else 0.1)
        weights[f"b{layer}"] = random_matrix(rng, 1, intercepts, 0.25 * hidden)[0]
    # Inputs that hardly vary start near zero, and stay there.
    weights["w0"] *= stds[:, None] * np.sqrt(len(stds) / max(np.sum(stds**4), 1.0))
    return weights


def dense_start(
    rng: np.random.Generator, stds: Array, widths: Sequence[int], gated: bool, gains: tuple[float, float]
) -> Arrays:
    """`layers_start` for dense layers of the given `widths`. A gated unit has two columns."""
    columns = [width * (2 if gated else 1) for width in widths[:-1]] + [widths[-1]]
    weights = layers_start(rng, stds, list(zip([len(stds), *widths[:-1]], columns, columns, strict=True)), gains)
    return weights | {"skip": np.zeros((len(stds), widths[-1]), np.float32)} if gated else weights


def input_stds(table: Arrays) -> Array:
    """The standard deviation of each column of the input row, capped at one."""
    return np.minimum(table["x"][:2000].std(axis=0), 1)


def random_matrix(rng: np.random.Generator, rows: int, columns: int, gain: float = 1.0) -> Array:
    """Normal starting weights. Inputs of unit variance give outputs of standard deviation `gain`."""
    return rng.standard_normal((rows, columns), np.float32) * np.float32(gain / np.sqrt(max(rows, 1)))
