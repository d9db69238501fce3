"""The two neural baselines of Rao and Reimherr: a plain network on grid values, and one on component scores."""

from dataclasses import replace

from curvelearn.data.checks import check_count
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.functional.bases import standard_basis
from curvelearn.models.base import estimator
from curvelearn.models.neural.coefficient import CoefficientNetwork
from curvelearn.models.neural.continuous_design import response_basis_size
from curvelearn.models.neural.dense import DenseInputs, DenseNetwork, DensePredictor
from curvelearn.models.neural.model import Candidate
from curvelearn.models.neural.tables import padded, pointwise_job, response_job, rounded_width
from curvelearn.preprocessing.dataset import Dataset


@estimator
class GridNetworkRegressor(DenseNetwork):
    """NN: a dense network from the inputs' grid values to the response's, blind to the order of the points.

    It takes the parameters of `DenseNetwork`.
    """

    def _candidates(self, data: Dataset) -> list[Candidate]:
        network, inputs, grid = self._network(), DenseInputs.fit(data, on_grid=True), data.response.support
        predictor = DensePredictor(network, inputs, [], grid.size)
        if data.response.fpca.sparse:  # most points were seen too seldom to have an output of their own
            hats = standard_basis("grid", response_basis_size(data), grid.axis).on(grid.axis).T
            predictor = replace(predictor, size=len(hats), decoder=hats)
            job = response_job(network, inputs(data.features), {}, data, padded(hats, rounded_width(len(hats)), axis=0))
        else:
            job = pointwise_job(network, inputs(data.features), {}, data)
        start = self._starter(job, rounded_width(predictor.size))
        return [Candidate(job, start, lambda replicas: replace(predictor, replicas=replicas), {})]


@estimator
class ScoreNetworkRegressor(CoefficientNetwork):
    """FNN: a dense network from the inputs' principal component scores to the response's.

    It takes the parameters of `DenseNetwork`, and these.

    Parameters
    ----------
    input_size : int, optional
        The most scores to take from each input curve. By default, all that vary.
    size : int or float, optional
        The number of response scores, or the share of its variance to keep. By default it is chosen by
        cross-validation.
    """

    input_size: int | None = None

    def _kind(self) -> str:
        return "scores"

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        if self.input_size is not None:
            check_count("input_size", self.input_size)

    def _candidates(self, data: Dataset) -> list[Candidate]:
        inputs = DenseInputs.fit(data, most_scores=self.input_size)
        return [self._candidate(data, inputs, inputs(data.features), self._expansion(data), gated=False)]
