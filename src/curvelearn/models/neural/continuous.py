"""Rao and Reimherr's networks of continuous neurons: FFDNN and FFBNN."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.sample import Sample
from curvelearn.data.surfaces import Surfaces
from curvelearn.functional.grid import Axis, unit_axis
from curvelearn.models.base import estimator, per_response
from curvelearn.models.neural.continuous_design import LayerBases, Shape, lay_out
from curvelearn.models.neural.model import Candidate, NetworkModel, activations_for, one_or_several
from curvelearn.models.neural.shared_layers import SharedLayers
from curvelearn.models.neural.surface_design import SurfacePredictor, surface_candidate, surface_schedule
from curvelearn.models.neural.training.job import Arrays, Job
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import Split

CURVE_NEURONS, SURFACE_NEURONS = (4, 4), (24,) * 4
MAX_SURFACE_GRID, MAX_SURFACE_BASIS = 128, 32
LAMBDA_B = (1e-9, 1e-6)
LAMBDA_W = (1e-14, 1e-12, 1e-11, 1e-10, 1e-9, 1e-7)
SEARCH_NEURONS = ((1,), (2,), (4,), (1, 1), (2, 2), (4, 4))
SEARCH_GRIDS = (32, 64)
SEARCH_BASIS_SIZES = (None, (8, 8, 8))


@estimator
class ContinuousNetwork(NetworkModel):
    """Each neuron is a curve: H_k(s) = σ(b_k(s) + Σ_j ∫ w_jk(s, t) H_j(t) dt), and the last is linear.

    A number or category z adds z γ_k(s) to the first layer. The loss is the integrated squared error.
    If an input or the response is `Surfaces`, each neuron is a surface and the weights are shared, w(s - t).
    Such a network takes no `lambda_b`, `lambda_w` or `search`.

    Parameters
    ----------
    neurons : int or sequence of int, optional
        The number of continuous neurons in each hidden layer: by default (4, 4), or for surfaces 4 layers of 24.
    grid_size : int
        The points on which a hidden neuron is evaluated; for surfaces, the most along each axis.
    activation : str or sequence of str
        "silu", "relu", "tanh", "sigmoid" or "linear"; one for all hidden layers, or one for each.
    lambda_b, lambda_w : float or "cv"
        The weights of the penalties ∫ b''(s)² and ∫∫ (Δw)², on standardised curves over [0, 1].
        "cv" chooses by cross-validation.
    search : bool
        Choose `neurons` (1 or 2 layers of 1, 2 or 4), `grid_size` and basis sizes by cross-validation.
    stopping : str or None
        "ensemble" stops each fold's network at its best step and averages their predictions, and
        "weights" averages their weights. "mean", "median", "max" and "min" train on all curves up to
        that statistic of the folds' best steps. "validation" stops on one held-out set. None trains on
        all curves for all the steps, which suits a penalised fit.
    validation_fraction : float
        The share of curves held out when `stopping="validation"`.
    folds, repeats : int
        The folds of cross-validation, and the networks trained from different starts in each.
    steps, batch_size : int, optional
        By default they grow with the number of curves.
    learning_rate, weight_decay : float
        For AdamW, whose rate follows a cosine schedule.
    joint : bool
        Several responses share the hidden layers of one network, whose last layer has a neuron for each.
    outliers, time_ordered, random_state : as in `CurveModel`
    """

    takes_surfaces = True
    neurons: int | Sequence[int] | None = None
    grid_size: int = 32
    activation: str | Sequence[str] = "silu"
    lambda_b: float | str = 0.0
    lambda_w: float | str = 0.0
    search: bool = False
    learning_rate: float = 0.005

    def _basis_choices(self) -> tuple[str, list[Any]]:
        """The kind of basis, and the sizes to try."""
        raise NotImplementedError

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        surfaces = any(isinstance(part, Surfaces) for part in (y, *inputs.columns.values()))
        if not surfaces and not any(isinstance(column, Sample) for column in inputs.columns.values()):
            raise ValueError(
                f"{type(self).__name__} needs at least one input curve, but X holds only numbers or categories. "
                "If its columns are the points of a curve, pass Curves(X); otherwise use 'nnbr' or 'auto'."
            )
        strengths = self._strengths()
        if surfaces and (self.search or np.any(strengths)):
            raise ValueError(
                "search, lambda_b and lambda_w are for curves, and these data hold Surfaces. Leave them unset; "
                "weight_decay and early stopping regularise a network on surfaces."
            )
        shapes = self._shapes(surfaces)
        if surfaces:
            check_count("With Surfaces, grid_size", self.grid_size, 3, MAX_SURFACE_GRID)
            check_count("With Surfaces, basis_size", max(shapes[0].sizes or [1]), 1, MAX_SURFACE_BASIS)

    def _shapes(self, surfaces: bool) -> list[Shape]:
        kind, sizes = self._basis_choices()
        neurons: tuple[int, ...] = SURFACE_NEURONS if surfaces else CURVE_NEURONS
        if self.neurons is not None:
            neurons = tuple(check_count("neurons", count, 1, 256) for count in one_or_several(self.neurons))
        if surfaces and not neurons:
            raise ValueError("With Surfaces, neurons must give at least one hidden layer.")
        grid_size = check_count("grid_size", self.grid_size, 3, 1024)
        layouts = product(SEARCH_NEURONS, SEARCH_GRIDS) if self.search else [(neurons, grid_size)]
        return [
            Shape(layers, grid, activations_for(self.activation, len(layers)), kind, size)
            for (layers, grid), size in product(layouts, sizes)
        ]

    def _strengths(self) -> list[tuple[float, float]]:
        b_values, w_values = (
            grid if isinstance(value, str) and value == "cv" else [check_number(f"{name}, unless 'cv',", value)]
            for name, value, grid in (("lambda_b", self.lambda_b, LAMBDA_B), ("lambda_w", self.lambda_w, LAMBDA_W))
        )
        return list(product(b_values, w_values))

    def _candidates(self, data: Dataset) -> list[Candidate]:
        strengths, surfaces = self._strengths(), data.has_surfaces
        candidates = []
        for shape in self._shapes(surfaces):
            laid_out = surface_candidate(data, shape) if surfaces else lay_out(shape, data, bool(np.any(strengths)))
            settings = {"neurons": shape.neurons, "grid_size": shape.grid_size, "basis_size": shape.sizes}
            for b, w in strengths:
                candidates.append(
                    replace(laid_out, strengths=(b, w), settings=settings | {"lambda_b": b, "lambda_w": w})
                )
        return candidates

    def _job(self, candidate: Candidate, data: Dataset, splits: list[Split], stop: int | None = None) -> Job:
        job = super()._job(candidate, data, splits, stop)
        if not isinstance(job.network, SharedLayers):
            return job
        # Most ways of stopping carry a step from the folds to one last network, whose schedule must be theirs.
        n_networks = {"ensemble": len(splits), None: self.repeats}.get(self.stopping, self.folds)
        steps, batch = surface_schedule(len(data), n_networks, job.network)
        replicas = [replace(replica, steps=self.steps or steps) for replica in job.replicas]
        return replace(job, replicas=replicas, batch_size=self.batch_size or batch)

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        if len(splits) > 1 or not data.has_surfaces:
            return super()._fit_splits(data, splits)
        # A second network, trained beside the first, learns from the rows that a lone fold holds out.
        predictor, by_fold = super()._fit_splits(data, [*splits, data.splits(10)[-1]])
        return Trained(predictor, by_fold[:1])

    @per_response
    def intercept_function(self, s: ArrayLike, layer: int = 0, neuron: int = 0, member: int = 0) -> Array:
        """b(s) of one neuron, in the user's units.

        `s` is in [0, 1] for a hidden layer, and is the response's time for the last. An ensemble has
        several networks, and `member` picks one.
        """
        layer, bases, weights, axis = self._layer(layer, neuron, member)
        u = _positions(axis, s, "s")
        values = bases.intercept(u) @ weights[f"b{layer}"].reshape(bases.neurons, -1)[neuron]
        if layer == 0:  # the network sees centred inputs
            means = [
                (fpca.mean / fpca.std) @ self._linear_predictor.projections[name]
                for name, fpca in self.encoder_.functions.items()
            ]
            centre = np.concatenate(means)
            values -= bases.outgoing(u) @ (centre @ _of_neuron(weights["w0"], bases, neuron)[: len(centre)])
        if bases is self._linear_predictor.bases[-1]:
            fpca = self._linear_scale.fpca
            values = axis.interpolate(fpca.mean, as_times(s, "s")) + fpca.std * values
        return values

    @per_response
    def weight_function(
        self, s: ArrayLike, t: ArrayLike, layer: int = 0, neuron: int = 0, source: int | str = 0, member: int = 0
    ) -> Array:
        """w(s, t) from `source` to one neuron, as (len(s), len(t)), in the user's units.

        In the first layer `source` is an input curve's name or number, and `t` is its time. Later it is
        a neuron of the layer before, and `t` is in [0, 1]. The rest is as in `intercept_function`.
        """
        layer, bases, weights, axis = self._layer(layer, neuron, member)
        curves = self.encoder_.functions
        if layer == 0 and source in curves:
            source = list(curves).index(str(source))
        source = check_count("source, unless an input curve's name,", source, 0, len(bases.incoming) - 1)
        scale = self._linear_scale.fpca.std if bases is self._linear_predictor.bases[-1] else 1.0
        source_axis = unit_axis(2)
        if layer == 0:
            fpca = list(curves.values())[source]
            source_axis = fpca.support.axis
            scale /= fpca.std * source_axis.length
        first = sum(basis.size for basis in bases.incoming[:source])
        incoming = bases.incoming[source](_positions(source_axis, t, "t"))
        block = _of_neuron(weights[f"w{layer}"], bases, neuron)[first : first + incoming.shape[1]]
        return scale * bases.outgoing(_positions(axis, s, "s")) @ (incoming @ block).T

    def _layer(self, layer: int, neuron: int, member: int) -> tuple[int, LayerBases, Arrays, Axis]:
        if isinstance(self._linear_predictor, SurfacePredictor):
            raise ValueError(
                "b(s) and w(s, t) can be evaluated only for a network on curves, and this one was fitted on "
                "Surfaces. To see what it learnt, compare its predictions for changed inputs."
            )
        layers, replicas = self._linear_predictor.bases, self._linear_predictor.replicas
        layer = check_count("layer", layer, -len(layers), len(layers) - 1) % len(layers)
        check_count("neuron", neuron, 0, layers[layer].neurons - 1)
        axis = self.response_.support.axis if layer == len(layers) - 1 else unit_axis(2)
        return layer, layers[layer], replicas[check_count("member", member, 0, len(replicas) - 1)], axis


def _positions(axis: Axis, times: ArrayLike, what: str) -> Array:
    times = as_times(times, what)
    axis.check_reach(times, what)
    return axis.unit(times)


def _of_neuron(matrix: Array, bases: LayerBases, neuron: int) -> Array:
    return matrix.reshape(len(matrix), bases.neurons, -1)[:, neuron]


@estimator
class DirectNetworkRegressor(ContinuousNetwork):
    """FFDNN: a continuous network that learns b(s) and w(s, t) as values on grids.

    It takes the parameters of `ContinuousNetwork`. Roughness is measured by differences.
    """

    def _basis_choices(self) -> tuple[str, list[Any]]:
        return "grid", [None]


@estimator
class BasisNetworkRegressor(ContinuousNetwork):
    """FFBNN: a continuous network that learns b(s) and w(s, t) as coefficients of a basis.

    It takes the parameters of `ContinuousNetwork`, and these.

    Parameters
    ----------
    basis : "bspline", "fourier" or "wavelet"
    basis_size : int or (int, int, int), optional
        The number of functions for b(s), and for s and t in w(s, t), each capped by the points of its
        grid. The last layer's b(s) is the mean response plus an expansion in its basis for s. By default
        the sizes at the inputs and the response follow the data. For surfaces the sizes count functions
        along each axis (by default 4, 7 and 7), and w(s - t) is a Fourier series whatever the `basis`.
    """

    basis: str = "bspline"
    basis_size: int | Sequence[int] | None = None

    def _basis_choices(self) -> tuple[str, list[Any]]:
        check_choice("basis", self.basis, ("bspline", "fourier", "wavelet"))
        if self.basis_size is None:
            return self.basis, list(SEARCH_BASIS_SIZES) if self.search else [None]
        sizes = tuple(check_count("basis_size", size, 1, 512) for size in one_or_several(self.basis_size))
        if len(sizes) not in (1, 3):
            raise ValueError(f"basis_size must be one number, or three for b, s and t, not {self.basis_size!r}.")
        return self.basis, [(sizes * 3)[:3]]
