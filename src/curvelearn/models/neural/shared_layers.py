"""Continuous layers whose weights are shared across a surface, w(s, t) = w(s - t), written once for NumPy and JAX.

Hidden surfaces are held as (height, width, batch, neurons). Every integral is then one matrix product with no
transpose, which XLA runs far faster on a CPU than its convolutions.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

from curvelearn.models.neural.layers import ACTIVATIONS, each_neuron
from curvelearn.models.neural.training.job import Arrays, Tensor

NEAR_GAIN = 2.0  # Adam moves all weights alike, so this makes the near ones learn faster


def _over_cells(functions: Tensor, hidden: Tensor) -> Tensor:
    """The sums of (k, cells) functions times each hidden surface: (k, batch, neurons)."""
    return (functions @ hidden.reshape(functions.shape[1], -1)).reshape(len(functions), *hidden.shape[2:])


def near_convolution(xp: ModuleType, hidden: Tensor, weights: Tensor, spacing: int) -> Tensor:
    """Σ_t w(s - t) H(t) over the 3 by 3 cells t that lie `spacing` apart around s, with zero beyond the edges.

    `weights` is (9 * incoming, outgoing).
    """
    height, width = hidden.shape[:2]
    framed = xp.pad(hidden, ((spacing, spacing), (spacing, spacing), (0, 0), (0, 0)))
    offsets = (0, spacing, 2 * spacing)
    neighbours = [framed[i : i + height, j : j + width] for i in offsets for j in offsets]
    return each_neuron(xp.concatenate(neighbours, axis=-1), weights)


def fourier_convolution(xp: ModuleType, hidden: Tensor, weights: Tensor, waves: Tensor) -> Tensor:
    """Σ_t w(s - t) H(t) for w(d) = Σ_f A_f cos(f·d) + B_f sin(f·d).

    `waves` (2 * frequencies, cells) holds the cosine and then the sine of each frequency, and `weights`
    (frequencies, 2 * incoming, outgoing) holds A above -B.
    """
    sums = _over_cells(waves, hidden)
    cosine, sine = sums[0::2], sums[1::2]
    # Each frequency is one complex product, written in real numbers.
    pairs = xp.concatenate([xp.concatenate([cosine, sine], axis=2), xp.concatenate([sine, -cosine], axis=2)], axis=1)
    return (waves.T @ (pairs @ weights).reshape(len(waves), -1)).reshape(*hidden.shape[:3], -1)


@dataclass(frozen=True)
class SharedLayers:
    """Hidden surfaces on a grid of `cells`, beside a dense path for what has no place on that grid.

    The inputs are `x` (batch, p), the scalars and scores, and optionally `patches` (batch, cells * q). The outputs are
    coefficients if `shape` is None, and otherwise a flat surface of that shape, to which each cell gives one `patch`.
    """

    activations: tuple[str, ...]
    spacings: tuple[int, ...]
    cells: tuple[int, ...]
    patch: tuple[int, ...]
    shape: tuple[int, ...] | None

    def forward(self, xp: ModuleType, weights: Arrays, fixed: Arrays, inputs: Arrays) -> Tensor:
        x = inputs["x"]
        summary = xp.concatenate([x, ACTIVATIONS[self.activations[0]](xp, x @ weights["dense"] + weights["b"])], axis=1)
        hidden = self._hidden(xp, weights, fixed, summary, inputs.get("patches"))
        coefficients = summary @ weights["direct"] + weights["b_direct"]
        if self.shape is None:
            integrals = _over_cells(fixed["pooling"], hidden).transpose(1, 0, 2)
            return coefficients + integrals.reshape(len(x), -1) @ weights["output"]
        (height, width), (down, across) = self.cells, self.patch
        patches = each_neuron(hidden, weights["output"]).reshape(height, width, -1, down, across)
        whole = patches.transpose(2, 0, 3, 1, 4).reshape(len(x), height * down, width * across)
        surface = whole[:, : self.shape[0], : self.shape[1]].reshape(len(x), -1) + weights["b_output"]
        return surface + coefficients @ fixed["components"] - fixed["offset"]

    def _hidden(
        self, xp: ModuleType, weights: Arrays, fixed: Arrays, summary: Tensor, patches: "Tensor | None"
    ) -> Tensor:
        """The last hidden layer."""
        hidden: Any = None
        if patches is not None:
            hidden = (patches + fixed["centres"]).reshape(len(patches), *self.cells, -1).transpose(1, 2, 0, 3)
        for layer, (activation, spacing) in enumerate(zip(self.activations, self.spacings, strict=True)):
            total = weights[f"b{layer}"] + summary @ weights[f"shift{layer}"]
            if not layer:
                total = total + (fixed["intercept"] @ weights["b_place"]).reshape(*self.cells, 1, -1)
            if hidden is not None:
                total = total + near_convolution(xp, hidden, NEAR_GAIN * weights[f"near{layer}"], spacing)
            if f"far{layer}" in weights:
                total = total + fourier_convolution(xp, hidden, weights[f"far{layer}"], fixed["waves"])
            values = ACTIVATIONS[activation](xp, total)
            hidden = hidden + values if layer and hidden.shape == values.shape else values
        return hidden

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        return 0.0
