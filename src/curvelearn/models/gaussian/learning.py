"""Learn the covariance by marginal likelihood, under a prior that keeps small samples safe."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from curvelearn._typing import Array
from curvelearn.models.gaussian.covariance import Covariance
from curvelearn.models.gaussian.spectrum import ExactSpectrum, KernelRows, weigh_evidence

# The prior's standard deviations, for logarithms: of all relevances together, of an input's, of a feature's.
OVERALL_SD, INPUT_SD, FEATURE_SD = 1.5, 0.8, 0.2
SHAPE_CENTRE = np.log([0.1, 3.0, 0.1, 0.1])  # rough, sharpness, linear, grouped
SHAPE_SD = np.array([3.0, 1.0, 2.0, 2.0])
FIRST_STEP, LARGEST_STEP = 0.25, 0.7
LEAST_GAIN = 0.3  # in log likelihood over three steps, below which learning ends
SMOOTH_START = (0.5, -2.5)  # shorter length scales, and next to none of the rough covariance
TYPICAL_RELEVANCE = 0.7  # of all the inputs together


class Objective:
    """Minus the log posterior, as a function of parameters that are standard normal under the prior.

    `owners` gives the input that each feature belongs to.
    """

    def __init__(self, rows: KernelRows, outputs: Array, owners: Array) -> None:
        self.rows, self.outputs, self.same_group = rows, outputs, rows.same_group()
        _, inputs, widths = np.unique(owners, return_inverse=True, return_counts=True)
        self.centre = np.log(TYPICAL_RELEVANCE / np.sqrt(len(widths)))
        by_input = csr_array((np.full(len(inputs), INPUT_SD), (np.arange(len(inputs)), inputs)))
        by_feature = csr_array(FEATURE_SD * eye_array(len(inputs)))[:, np.flatnonzero(widths[inputs] > 1)]
        overall = csr_array(np.full((len(inputs), 1), OVERALL_SD))
        self.loadings = hstack([overall, by_input, by_feature], format="csr")
        self.heavy = np.arange(self.loadings.shape[1]) > 0
        self.size = self.loadings.shape[1] + len(SHAPE_SD)
        # The likelihood alone would count a faint output as much as the one that carries the curve.
        variances = outputs.var(axis=0) + 1e-300
        self.importance = (variances / variances.max(initial=0)) ** 0.75

    def _stretched(self, parameters: Array) -> tuple[Array, Array]:
        """The sinh of the single inputs' and features' parameters, for a heavy-tailed prior; and its derivative."""
        normal = np.clip(parameters[:-4], -8, 8)
        return np.where(self.heavy, np.sinh(normal), normal), np.where(self.heavy, np.cosh(normal), 1)

    def covariance(self, parameters: Array) -> Covariance:
        shape = np.exp(np.clip(SHAPE_CENTRE + SHAPE_SD * parameters[-4:], -30, 10))
        relevance = np.exp(np.clip(self.centre + self.loadings @ self._stretched(parameters)[0], -15, 6))
        return Covariance(relevance, *shape.tolist())

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        covariance = self.covariance(parameters)
        exact = ExactSpectrum.of(covariance, self.rows)
        rotated = exact.vectors.T @ (exact.roots * self.outputs)
        ridges, scales, costs = weigh_evidence(exact.spectrum, rotated, len(rotated))
        inverses, vectors = 1 / (exact.spectrum[:, None] + ridges), exact.roots * exact.vectors
        volume, fit = vectors * np.sqrt(inverses @ self.importance), vectors @ (rotated * inverses)
        slope = 0.5 * (volume @ volume.T - (fit * (self.importance / scales)) @ fit.T)
        by_relevance, by_shape = covariance.gradient(exact.centres, self.same_group, slope)
        by_loading = self.loadings.T @ by_relevance * self._stretched(parameters)[1]
        gradient = np.concatenate([by_loading, by_shape * SHAPE_SD])
        return float(costs @ self.importance + parameters @ parameters / 2), gradient + parameters


def learn_covariance(
    rows: KernelRows, outputs: Array, owners: Array, evaluations: int, smooth: bool = False
) -> Covariance:
    """The most probable covariance that `evaluations` eigendecompositions can find.

    Each parameter has its own step, which grows while its gradient keeps its sign (Rprop). Many irrelevant
    inputs then fade together, where a line search leaps onto the plateau on which all is noise.
    """
    objective = Objective(rows, outputs, owners)
    parameters, previous = np.zeros((2, objective.size))
    if smooth:
        parameters[[0, -4]] = SMOOTH_START
    steps, best = np.full(objective.size, FIRST_STEP), (np.inf, parameters)
    costs = []
    for _ in range(evaluations):
        cost, gradient = objective(parameters)
        best = min(best, (cost, parameters), key=lambda pair: pair[0])
        costs.append(best[0])
        if len(costs) > 4 and costs[-4] - costs[-1] < LEAST_GAIN and steps.mean() < FIRST_STEP:
            break
        turned = gradient * previous < 0
        steps = np.minimum(steps * np.where(turned, 0.5, np.where(previous, 1.3, 1)), LARGEST_STEP)
        previous = np.where(turned, 0, gradient)
        # The prior alone curves the cost this much, so the minimum is no further away than the gradient.
        parameters = parameters - np.clip(previous, -steps, steps)
    return objective.covariance(best[1])


def left_out_share(covariance: Covariance, rows: KernelRows, outputs: Array) -> float:
    """The share of the outputs' variance that leave-one-out predictions miss."""
    exact = ExactSpectrum.of(covariance, rows)
    coefficients, evidence = exact.solve(outputs)
    errors = exact.left_out(outputs, coefficients, evidence.ridges) - outputs
    return float((np.vdot(errors, errors) + 1e-300) / (np.vdot(outputs, outputs) + 1e-300))


def shorter_length_scales(covariance: Covariance, rows: KernelRows, outputs: Array) -> Covariance:
    """The covariance with shorter length scales, for as long as that lowers the leave-one-out error.

    Where there is almost no noise, the likelihood serves the many easy rows and the error comes from the few hard ones.
    """
    best, least = covariance, np.inf
    for factor in 1.4 ** np.arange(6):
        trial = replace(covariance, relevance=covariance.relevance * factor)
        error = left_out_share(trial, rows, outputs)
        if not error < 0.95 * least:
            break
        best, least = trial, error
    return best
