"""Learn the covariance by marginal likelihood, under a prior that keeps small samples safe."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.gaussian.covariance import Covariance
from curvelearn.gaussian.spectrum import ExactSpectrum, Rows, weigh_evidence

# The prior's standard deviations, for logarithms: of all relevances together, of an input's, of a feature's.
OVERALL_SD, INPUT_SD, FEATURE_SD = 1.5, 0.8, 0.2
SHAPE_CENTRE = np.log([0.1, 3.0, 0.1, 0.1])  # rough, sharpness, linear, grouped
SHAPE_SD = np.array([3.0, 1.0, 2.0, 2.0])
TYPICAL_RELEVANCE = 0.7  # of all the inputs together


class Objective:
    """Minus the log posterior, as a function of parameters that are standard normal under the prior.

    `owners` gives the input that each feature belongs to.
    """

    def __init__(self, rows: Rows, outputs: Array, owners: Array) -> None:
        self.rows, self.outputs, self.same_group = rows, outputs, rows.same_group()
        indicators = owners[:, None] == np.unique(owners)
        shared = indicators @ indicators.sum(axis=0) > 1
        self.centre = np.log(TYPICAL_RELEVANCE / np.sqrt(indicators.shape[1]))
        own = FEATURE_SD * np.eye(len(owners))[:, shared]
        self.loadings = np.hstack([np.full((len(owners), 1), OVERALL_SD), INPUT_SD * indicators, own])
        self.own = np.arange(self.loadings.shape[1]) > indicators.shape[1]
        self.size = self.loadings.shape[1] + len(SHAPE_SD)
        # The likelihood alone would count a faint output as much as the one that carries the curve.
        variances = outputs.var(axis=0) + 1e-300
        self.importance = (variances / variances.max(initial=0)) ** 0.75

    def _stretched(self, parameters: Array) -> tuple[Array, Array]:
        """Heavy tails for single features: most stay as they are, and a few may matter far more or less."""
        normal = np.clip(parameters[:-4], -8, 8)
        return np.where(self.own, np.sinh(normal), normal), np.where(self.own, np.cosh(normal), 1)

    def covariance(self, parameters: Array) -> Covariance:
        shape = np.exp(np.clip(SHAPE_CENTRE + SHAPE_SD * parameters[-4:], -30, 10))
        return Covariance(
            np.exp(np.clip(self.centre + self.loadings @ self._stretched(parameters)[0], -15, 6)), *shape.tolist()
        )

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        covariance = self.covariance(parameters)
        exact = ExactSpectrum.of(covariance, self.rows)
        rotated = exact.vectors.T @ (exact.roots * self.outputs)
        ridges, scales, costs = weigh_evidence(exact.spectrum, rotated, len(rotated))
        inverses, vectors = 1 / (exact.spectrum[:, None] + ridges), exact.roots * exact.vectors
        volume, fit = vectors * np.sqrt(inverses @ self.importance), vectors @ (rotated * inverses)
        slope = 0.5 * (volume @ volume.T - (fit * (self.importance / scales)) @ fit.T)
        by_relevance, by_shape = covariance.gradient(exact.centres, self.same_group, slope)
        gradient = np.concatenate([by_relevance @ self.loadings * self._stretched(parameters)[1], by_shape * SHAPE_SD])
        return float(costs @ self.importance + parameters @ parameters / 2), gradient + parameters


def learn_covariance(rows: Rows, outputs: Array, owners: Array, evaluations: int) -> Covariance:
    """The most probable covariance that about `evaluations` eigendecompositions can find."""
    from scipy.optimize import minimize

    objective = Objective(rows, outputs, owners)
    options = {"maxfun": evaluations, "maxiter": evaluations, "ftol": 0, "gtol": 0.2, "maxcor": 20}
    parameters = minimize(objective, np.zeros(objective.size), jac=True, method="L-BFGS-B", options=options).x
    return objective.covariance(parameters)
