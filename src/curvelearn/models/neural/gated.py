"""The continuous layers on principal component bases, with gates, a local term and bounded inputs as options."""

from dataclasses import dataclass, replace

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import tabulated
from curvelearn.data.surfaces import Surfaces
from curvelearn.models.base import estimator
from curvelearn.models.neural.layers import Layers, dense_start, input_stds
from curvelearn.models.neural.local import LocalLayout
from curvelearn.models.neural.model import Candidate, NetworkModel
from curvelearn.models.neural.tables import input_row, padded, response_job, scaled_components, shares_compiled_code
from curvelearn.models.neural.training.job import Arrays, mean_output
from curvelearn.preprocessing.asinh import AsinhTransform
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features

INPUT_COMPONENTS, OUTPUT_COMPONENTS = 8, 16
MIN_WIDTH = 64  # of the input row; one width for most data sets means one compilation
ROW_CELLS, LOCAL_ROW_CELLS = 512, 8192  # about what predicting one curve holds, without and with the local term
LASSO = 0.008  # times 1 / sqrt(rows)
SCALAR_STD = 0.7  # against 1 for all the scores of a curve


@dataclass(frozen=True, eq=False)
class GatedPredictor:
    network: Layers
    scalar_transform: AsinhTransform
    min_width: int
    local: LocalLayout | None
    fixed: Arrays
    decoder: Array
    weights: Arrays  # each stacked over the replicas

    def inputs(self, features: Features) -> Arrays:
        scores = [part[:, :INPUT_COMPONENTS] for part in features.scores.values()]
        row = input_row([*scores, SCALAR_STD * self.scalar_transform(features.scalars)])
        inputs = {"x": padded(row, max(self.min_width, row.shape[1]))}
        return inputs | (self.local.inputs(features) if self.local else {})

    def predict(self, features: Features) -> Array:
        replicas = [{name: stack[k] for name, stack in self.weights.items()} for k in range(len(self.weights["w0"]))]

        def outputs(rows: slice) -> Array:
            return mean_output(self.network, replicas, self.fixed, self.inputs(features[rows]))

        return tabulated(outputs, len(features), LOCAL_ROW_CELLS if self.local else ROW_CELLS) @ self.decoder


@estimator
class GatedNetworkRegressor(NetworkModel):
    """A direct network between the principal components of the inputs and of the response.

    Parameters
    ----------
    layers, width : int
        The number of hidden layers, and of units in each.
    gated : bool
        Each unit is silu(a) b, and a linear path joins the input to the output. It learns products quickly.
    local : bool
        The output at t also sees each input curve at t and its recent averages, which is what thresholds
        and lags need. Time is real where the two domains largely overlap, and relative otherwise.
    bounded : bool
        The hidden layers see far inputs only logarithmically; the linear paths still see them whole.

    The other parameters are those of `DirectNetworkRegressor`.
    """

    takes_surfaces = True
    default_steps = 800
    layers: int = 2
    width: int = 64
    gated: bool = True
    local: bool = False
    bounded: bool = False
    weight_decay: float = 0.2

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_count("layers", self.layers, 1, 16)
        check_count("width", self.width, 1, 2048)
        for name in ("gated", "local", "bounded"):
            check_choice(name, getattr(self, name), (False, True))
        if self.local and isinstance(y, Surfaces):
            raise ValueError("The local term needs a response that is a curve. For Surfaces, use 'ffbnn'.")

    def _schedule(self, n_rows: int) -> tuple[int, int]:
        steps, batch = super()._schedule(n_rows)
        return steps, self.batch_size or batch * (2 if self.local else 1)  # a local row holds part of a curve

    def _candidates(self, data: Dataset) -> list[Candidate]:
        network = Layers(("silu",) * self.layers, bool(self.gated), bool(self.local), bool(self.bounded))
        decoder = scaled_components(data.response.fpca, OUTPUT_COMPONENTS)
        min_width = MIN_WIDTH if shares_compiled_code(data) else 0
        predictor = GatedPredictor(network, AsinhTransform.fit(data.features.scalars), min_width, None, {}, decoder, {})
        if self.local:
            local = LocalLayout.of(data)
            fixed = local.fixed(decoder) | {"lasso": np.array(LASSO / np.sqrt(len(data)))}
            predictor = replace(predictor, local=local, fixed=fixed, decoder=local.decoder())
            job = local.job(network, predictor.inputs(data.features), fixed, data)
        else:
            job = response_job(network, predictor.inputs(data.features), {}, data, decoder)
        stds, widths = input_stds(job.table), [self.width] * self.layers + [OUTPUT_COMPONENTS]

        def start(rng: np.random.Generator) -> Arrays:
            weights = dense_start(rng, stds, widths, self.gated, (0.5, 0.5))
            return weights | (predictor.local.start(rng, self.width) if predictor.local else {})

        def finish(replicas: list[Arrays]) -> GatedPredictor:
            return replace(predictor, weights={name: np.stack([m[name] for m in replicas]) for name in replicas[0]})

        return [Candidate(job, start, finish, {}, rows_per_curve=len(job.table["x"]) // len(data))]
