"""Wu, Beaulac and Cao's networks, whose outputs are the response's coefficients: NNBB, NNSS, NNBR and NNSR."""

from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, check_number
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import row_blocks
from curvelearn.data.types import InputsLike
from curvelearn.models.base import estimator, per_response
from curvelearn.models.neural.dense import DenseInputs, DenseNetwork, DensePredictor, lasso_strengths
from curvelearn.models.neural.expansions import Expansion, expansion, largest_expansion, smaller_sizes
from curvelearn.models.neural.model import Candidate
from curvelearn.models.neural.tables import output_scales, padded, response_job, rounded_width, with_settled_signs
from curvelearn.models.neural.training.job import Arrays, Job, Plan
from curvelearn.models.protocols import Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import Features
from curvelearn.preprocessing.splitters import Split

LAMBDAS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)
LEAST_STD = 1e-3
JUDGED_CELLS = 2**18  # of each fold, when sizes are compared


@dataclass(frozen=True, eq=False)
class CoefficientPredictor:
    """Coefficients are intercept + outputs @ mixing; the standardised response is coefficients @ functions - mean."""

    network: DensePredictor
    mixing: Array
    intercept: Array
    functions: Array
    mean: Array

    def coefficients(self, features: Features) -> Array:
        return self.intercept + self.network.predict(features) @ self.mixing

    def predict(self, features: Features) -> Array:
        return self.coefficients(features) @ self.functions - self.mean

    def projected(self, onto: Expansion) -> Self:
        """The same hidden layers, with a last layer that gives the nearest curves in another expansion."""
        change = onto.coefficients(self.functions)
        return replace(self, mixing=self.mixing @ change, intercept=self.intercept @ change, functions=onto.functions)


@estimator
class CoefficientNetwork(DenseNetwork):
    """A dense network whose outputs are the coefficients of the response."""

    size: float | None = None
    learning_rate: float = 0.015

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        if isinstance(self.size, float | np.floating) and self._kind() == "scores":
            check_number("size, as a share of the variance,", self.size, 0, 1, strict=True)
        elif self.size is not None:
            check_count("size", self.size, 1, 512 if y.ndim == 2 or self._kind() == "scores" else 32)

    def _kind(self) -> str:
        """What the outputs are coefficients of: "scores", "bspline" or "fourier"."""
        raise NotImplementedError

    def _chooses_size(self) -> bool:
        return self.size is None

    def _expansion(self, data: Dataset) -> Expansion:
        fpca = data.response.fpca
        if self.size is None:
            return largest_expansion(fpca, self._kind())
        return expansion(fpca, self._kind(), fpca.rank_for(self.size) if self.size < 1 else int(self.size))

    def _candidate(
        self,
        data: Dataset,
        inputs: DenseInputs,
        table: Arrays,
        space: Expansion,
        *,
        gated: bool,
        on_coefficients: bool = False,
        roughness: Array | None = None,
    ) -> Candidate:
        """The network for `space`. `table` is `inputs` of the data, and `roughness` includes its weight."""
        network = self._network(gated)
        intercept, mixing = _last_layer(space, roughness)
        width = rounded_width(len(mixing))
        wide = padded(mixing, width, axis=0)
        if on_coefficients and data.rates is None:  # counts have no coefficients of their own on the link scale
            job = _coefficient_job(Job(network, table, np.empty(0)), data, space, intercept, wide)
        else:
            fixed = {}
            if roughness is not None:
                fixed = {"roughness": wide @ roughness @ wide.T, "tilt": 2 * wide @ roughness @ intercept}
            shift = (space.mean - intercept @ space.functions).astype(data.values.dtype)
            job = response_job(network, table, fixed, _shifted(data, shift), wide @ space.functions)

        def finish(replicas: list[Arrays]) -> CoefficientPredictor:
            trained = DensePredictor(network, inputs, replicas, len(mixing))
            return CoefficientPredictor(trained, mixing, intercept, space.functions, space.mean)

        return Candidate(job, self._starter(job, width, gated), finish, {"size": space.size}, lasso_strengths(data))

    def _plan(self, data: Dataset, splits: list[Split], keep_folds: bool = False) -> Plan[Trained]:
        """Train once with the most functions; the size is then chosen by projecting held-out predictions."""
        trained: Any = yield from super()._plan(data, splits, keep_folds or self._chooses_size())
        self.size_errors_ = {}
        if not self._chooses_size():
            return trained
        fpca, kind = data.response.fpca, self._kind()
        most_rows = max(64, JUDGED_CELLS // fpca.support.size)
        judged = [split.test[:: ceil(len(split.test) / most_rows)] for split in splits]
        rows = np.concatenate(judged)
        held_out = np.vstack([p.coefficients(data.features[r]) for p, r in zip(trained.by_fold, judged, strict=True)])
        largest = self._expansion(data)
        for size in smaller_sizes(largest):
            space = expansion(fpca, kind, size)
            predicted = held_out @ space.coefficients(largest.functions) @ space.functions - space.mean
            self.size_errors_[size] = data.loss(predicted, rows)
        best = expansion(fpca, kind, min(self.size_errors_, key=self.size_errors_.__getitem__))
        self.settings_ = self.settings_ | {"size": best.size}
        return Trained(trained.predictor.projected(best), [p.projected(best) for p in trained.by_fold if keep_folds])

    @per_response
    def predict_coefficients(self, X: InputsLike) -> Array:
        """(n, K) basis coefficients or component scores of the predictions, in the response's units."""
        return self._linear_scale.fpca.std * self._linear_predictor.coefficients(
            self.likelihood_.exposure.hidden(self._encode(X)[1])
        )

    @per_response
    def output_functions(self) -> FunctionalData:
        """The K functions that the coefficients multiply. With scores, a prediction also has the mean response."""
        return self.response_.support.wrap(self._linear_predictor.functions)


def _last_layer(space: Expansion, roughness: Array | None) -> tuple[Array, Array]:
    """The fixed map, intercept (K,) and mixing (r, K), from the network's outputs to coefficients.

    Outputs are along the principal axes of the responses as the penalty would smooth them, scaled so that
    weak and rough axes are learnt slowly. This leaves the loss as it is, and keeps a stiff penalty trainable.
    """
    fpca, frame = space.fpca, space.orthonormal
    analysis = (frame @ space.functions * fpca.support.weights).T
    identity = np.eye(len(frame))
    smoother = identity if roughness is None else np.linalg.inv(identity + frame @ roughness @ frame.T)
    loadings = fpca.loadings @ analysis
    _, stds, axes = np.linalg.svd(np.vstack([loadings, LEAST_STD * identity]) @ smoother, full_matrices=False)
    return space.mean @ analysis @ smoother @ frame, output_scales(stds)[:, None] * with_settled_signs(axes @ frame)


def _shifted(data: Dataset, shift: Array) -> Dataset:
    """The same response, standardised about a mean that is lower by (m,) `shift`."""
    fpca = replace(data.response.fpca, mean=data.response.fpca.mean - data.response.fpca.std * shift)
    return replace(data, response=replace(data.response, fpca=fpca), values=data.values + shift)


def _coefficient_job(job: Job, data: Dataset, space: Expansion, intercept: Array, mixing: Array) -> Job:
    """The job of predicting each curve's own coefficients. Gaps take their conditional expectation first."""
    size = rounded_width(len(intercept))
    target = np.zeros((len(data), size), np.float32)
    for rows in row_blocks(*data.values.shape):
        target[rows, : len(intercept)] = space.coefficients(data[rows].filled + space.mean) - intercept
    each = np.trace(space.gram) / len(intercept)  # so that the loss is about as large as the response's
    table = job.table | {"target": target, "weight": data.weights[:, None]}
    return replace(job, table=table, column_weights=np.full(size, each), fixed={"decoder": padded(mixing, size)})


@estimator
class CoefficientNetworkRegressor(CoefficientNetwork):
    """NNBB, NNSS, NNBR and NNSR: a dense network gives the coefficients c of ŷ(t) = Σ c_k θ_k(t).

    Numbers and categories enter as they are, and curves and surfaces by their principal component scores.
    It takes the parameters of `DenseNetwork`, and these.

    Parameters
    ----------
    output : "basis" or "scores"
        Whether θ is a fixed basis, or the response's principal components about its mean.
    loss : "response" or "coefficients"
        The squared error at the observed points of each curve, or in coefficients fitted to it beforehand.
    size : int or float, optional
        The number of functions (along each axis, for surfaces in a basis), capped by the data. For scores,
        a float such as 0.99 is the share of the variance to keep. By default it is chosen by
        cross-validation; with a penalty it is generous, and the penalty does the smoothing.
    basis : "bspline" or "fourier"
    penalty : None, "curvature" or "difference"
        Add λ ∫ ŷ''(t)² dt, with time rescaled to [0, 1], or λ Σ (c_k - 2 c_k-1 + c_k-2)². Both need
        output="basis" and loss="response".
    smoothing : float, "curves" or "points"
        The penalty's λ, or whether to choose it by cross-validation over curves or over time points.
    gated : bool
        Each hidden unit is activation(a) * b, a light lasso keeps it to few inputs, and a linear path joins
        the inputs to the outputs. The paper's network has none of these.

    Attributes
    ----------
    settings_ : dict with the `size` and any `lambda`
    size_errors_ : dict, the held-out error of the standardised response for each size that was tried
    """

    output: str = "basis"
    loss: str = "response"
    basis: str = "bspline"
    penalty: str | None = None
    smoothing: float | str = "curves"
    gated: bool = True
    validation_fraction: float = 0.1
    weight_decay: float = 0.15

    def _kind(self) -> str:
        return self.basis if self.output == "basis" else "scores"

    def _chooses_size(self) -> bool:
        return self.size is None and self.penalty is None

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        check_choice("output", self.output, ("basis", "scores"))
        check_choice("loss", self.loss, ("response", "coefficients"))
        check_choice("basis", self.basis, ("bspline", "fourier"))
        check_choice("penalty", self.penalty, (None, "curvature", "difference"))
        check_choice("gated", self.gated, (True, False))
        if not isinstance(self.smoothing, str) or self.smoothing not in ("curves", "points"):
            check_number("smoothing, unless 'curves' or 'points',", self.smoothing, 0, 1e6)
        if self.penalty and (self.output, self.loss) != ("basis", "response"):
            raise ValueError("A penalty needs output='basis' and loss='response'. Use 'nnbr', or penalty=None.")
        if self.penalty == "difference" and self.basis != "bspline":
            raise ValueError("penalty='difference' needs basis='bspline'. With 'fourier', use penalty='curvature'.")
        super()._check(inputs, y)

    def _candidates(self, data: Dataset) -> list[Candidate]:
        inputs, space = DenseInputs.fit(data), self._expansion(data)
        table = inputs(data.features)
        if self.penalty is None:
            on_coefficients = self.loss == "coefficients"
            return [self._candidate(data, inputs, table, space, gated=self.gated, on_coefficients=on_coefficients)]
        over_points = self.smoothing == "points"
        if over_points and data.counts is None:  # points can be held out only from a loss that is taken on them
            data = replace(data, counts=np.ones(data.values.shape, np.float32))
        roughness, candidates = space.roughness(self.penalty), []
        for strength in LAMBDAS if isinstance(self.smoothing, str) else [self.smoothing]:
            candidate = self._candidate(data, inputs, table, space, gated=self.gated, roughness=strength * roughness)
            settings = candidate.settings | {"lambda": strength}
            point_folds = _point_folds(candidate.job, data, self.folds) if over_points else []
            candidates.append(replace(candidate, settings=settings, point_folds=point_folds))
        return candidates


def _point_folds(job: Job, data: Dataset, count: int) -> list[Array]:
    """Interleaved masks of the job's columns. None holds an end of the grid, so no fold has to extrapolate."""
    size = data.response.support.size
    if size < 3:
        raise ValueError(f"smoothing='points' needs 3 or more time points, not {size}. Use smoothing='curves'.")
    column = np.arange(len(job.column_weights))
    inner = (column > 0) & (column < size - 1)
    return [inner & ((column - 1) % count == fold) for fold in range(min(count, size - 2))]
