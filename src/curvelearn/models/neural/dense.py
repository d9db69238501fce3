"""Dense networks: what the coefficient networks and the two baselines share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import estimator
from curvelearn.models.neural.layers import Layers, curve_roughness, dense_start, input_stds
from curvelearn.models.neural.model import NetworkModel, activations_for, one_or_several
from curvelearn.models.neural.tables import CURVE_STD, input_row
from curvelearn.models.neural.training.job import Arrays, Job, Tensor, mean_output
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

NEGLIGIBLE_VARIANCE = 1e-6  # as a share of a curve's variance
ORDINARY = 3.0  # standardised values beyond this are compressed
MARGIN = 1.0  # and none goes further than this beyond those of training
FIRST_GAIN = 0.25  # small, so that inputs that do not matter start with little effect
STRONGEST_LASSO = 3e-5  # more can empty the hidden layers before they learn anything
ROWS_TO_SPECIALISE = 60  # for each input column
FULL_SCHEDULE_ROWS, LEAST_STEPS = 2000, 500


@dataclass(frozen=True, eq=False)
class DenseInputs:
    """The network's input row: each curve's leading scores or its grid values, and then the scalars.

    Values are bounded, since a network, and above all a gated one, is wild far from its training data.
    """

    n_scores: dict[str, int] | None  # None takes the grid values
    low: Array | float = -np.inf
    high: Array | float = np.inf

    @classmethod
    def fit(cls, data: Dataset, on_grid: bool = False, most_scores: int | None = None) -> Self:
        n_scores = {name: _useful_scores(fpca, most_scores) for name, fpca in data.encoder.functions.items()}
        unbounded = cls(None if on_grid else n_scores)
        row = unbounded._standardised(data.features)
        return replace(unbounded, low=row.min(axis=0) - MARGIN, high=row.max(axis=0) + MARGIN)

    def _curves(self, features: Features) -> list[Array]:
        if self.n_scores is None:
            return list(features.curves.values())
        return [features.scores[name][:, :count] for name, count in self.n_scores.items()]

    def _standardised(self, features: Features) -> Array:
        row = input_row([part.clip(-1e30, 1e30) for part in (*self._curves(features), features.scalars)])
        far = np.abs(row) > ORDINARY
        row[far] = np.sign(row[far]) * (ORDINARY + np.log1p(np.abs(row[far]) - ORDINARY))
        return row.clip(self.low, self.high, out=row)

    def __call__(self, features: Features) -> Arrays:
        row, start = self._standardised(features), 0
        for width in (part.shape[1] for part in self._curves(features)):
            row[:, start : start + width] *= CURVE_STD / (np.sqrt(width) if self.n_scores is None else 1.0)
            start += width
        return {"x": row}


def _useful_scores(fpca: FPCA, most: int | None) -> int:
    return int((fpca.variances[:most] > NEGLIGIBLE_VARIANCE * fpca.std**2).sum())


@dataclass(frozen=True)
class DenseLayers(Layers):
    """Dense layers with a lasso on the hidden weights, and a penalty on the curves that they output."""

    def penalty(self, weights: Arrays, fixed: Arrays, outputs: Tensor, strengths: Tensor) -> "Tensor | float":
        """If gated, strengths[0] Σ|w| in the first layer and strengths[1] Σ|w| in the other hidden layers.

        If `fixed` holds a `roughness` A and a `tilt` b, also the mean over the outputs o of o' A o + o' b.
        """
        lassoed = range(len(self.activations) if self.gated else 0)
        total = sum(strengths[min(layer, 1)] * abs(weights[f"w{layer}"]).sum() for layer in lassoed)
        if "roughness" in fixed:
            total += (curve_roughness(outputs, fixed["roughness"]) + (outputs @ fixed["tilt"]).sum()) / len(outputs)
        return total


def lasso_strengths(data: Dataset) -> tuple[float, float]:
    """Like a prior, the lasso weighs in proportion to the noise over the number of curves."""
    fpca = data.response.fpca
    first = min(fpca.noise / fpca.std**2 / len(data), STRONGEST_LASSO)
    return first, 0.3 * first


@dataclass(frozen=True, eq=False)
class DensePredictor:
    """The mean of several networks' first `size` outputs; the rest are padding. A `decoder` maps them to the grid."""

    network: DenseLayers
    inputs: DenseInputs
    replicas: list[Arrays]
    size: int
    decoder: Array | None = None

    def predict(self, features: Features) -> Array:
        outputs = mean_output(self.network, self.replicas, {}, self.inputs(features))[:, : self.size]
        return outputs if self.decoder is None else outputs @ self.decoder


@estimator
class DenseNetwork(NetworkModel):
    """A feed-forward network. Its parameters from `stopping` on are those of `ContinuousNetwork`.

    Parameters
    ----------
    hidden : int or sequence of int
        The number of units in each hidden layer.
    activation : str or sequence of str
        "silu", "relu", "tanh", "sigmoid" or "linear"; one for all hidden layers, or one for each.
    """

    takes_surfaces: ClassVar[bool] = True
    default_steps: ClassVar[int] = 4000
    hidden: int | Sequence[int] = (64, 64)
    activation: str | Sequence[str] = "silu"

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        self._layers()

    def _schedule(self, n_rows: int) -> tuple[int, int]:
        """Small samples get fewer steps, or they would overfit before the first checkpoints."""
        steps, batch = super()._schedule(n_rows)
        if self.steps is None and n_rows <= FULL_SCHEDULE_ROWS:
            steps = max(LEAST_STEPS, int(self.default_steps * (n_rows / FULL_SCHEDULE_ROWS) ** 0.6))
        return steps, batch

    def _layers(self) -> tuple[list[int], tuple[str, ...]]:
        widths = [check_count("hidden", width, 1, 2048) for width in one_or_several(self.hidden)]
        return widths, activations_for(self.activation, len(widths))

    def _network(self, gated: bool = False) -> DenseLayers:
        return DenseLayers(self._layers()[1], gated)

    def _starter(self, job: Job, n_outputs: int, gated: bool = False) -> Callable[[np.random.Generator], Arrays]:
        """A function that draws starting weights."""
        stds, widths = input_stds(job.table), [*self._layers()[0], n_outputs]

        def start(rng: np.random.Generator) -> Arrays:
            weights = dense_start(rng, stds, widths, gated, (FIRST_GAIN, 1.0))
            if gated:
                weights["w0"] = _specialised(weights["w0"], stds, len(job.table["x"]), rng)
            return weights

        return start


def _specialised(matrix: Array, stds: Array, n_rows: int, rng: np.random.Generator) -> Array:
    """Start both halves of each gated unit on one input, as far as there are rows enough to learn its shape.

    From small, dense weights the gradient hardly sees one input's cubic effect, and training can miss it.
    """
    varying, units = np.flatnonzero(stds > 0.1), matrix.shape[1] // 2
    if not len(varying):
        return matrix
    share = min(1.0, n_rows / (ROWS_TO_SPECIALISE * len(varying)))
    own = np.resize(rng.permutation(varying), units)
    matrix = matrix * (1 - share / 2)
    matrix[np.tile(own, 2), np.arange(2 * units)] += share * rng.choice([-1, 1], 2 * units)
    return matrix
