"""The search for the directions of an index model: Gauss-Newton steps, with the link solved for at each."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.penalised.evidence import Evidence
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.solver import Design
from curvelearn.models.penalised.splines import ValueSplines

LINK_DEGREES = {1: 9, 2: 8, 3: 6, 4: 4}  # by the number of indices: the largest sum of the splines' orders
LINK_DECAY, LINK_REACH = 4.0, 0.5
MAX_STEPS = 25


@dataclass(frozen=True, eq=False)
class Link:
    """Products of one spline of each index."""

    splines: list[ValueSplines]
    orders: Array  # (features, indices)

    @classmethod
    def fit(cls, indices: Array) -> Self:
        degree = LINK_DEGREES[indices.shape[1]]
        splines = [ValueSplines.fit(index, degree + 1, LINK_REACH) for index in indices.T]
        orders = np.array(list(product(*(range(own.size) for own in splines))))
        return cls(splines, orders[orders.sum(axis=1) <= degree])

    @property
    def smoothness(self) -> Array:
        """Minus the log of each feature's frequency."""
        return -np.log(np.maximum(np.linalg.norm(self.orders, axis=1), 1))

    def __call__(self, indices: Array, slope_along: int | None = None) -> Array:
        """(n, features), or their derivative along one index."""
        result = np.ones((len(indices), len(self.orders)))
        for position, own in enumerate(self.splines):
            function = own.slopes if position == slope_along else own
            result *= function(indices[:, position])[:, self.orders[:, position]]
        return result


class IndexRows(NamedTuple):
    """The data that directions are fitted to."""

    inputs: Array  # (n, p)
    targets: Array  # (n, K) the leading components of the response
    weights: Array
    random: RandomIntercept | None
    variances: Array  # (p,) of a direction's entries under the prior, up to a factor
    basis: Array  # (m, K) the curves that the targets are coefficients of


class LinkFit:
    """The ridge regression of the targets on a link's features, with each component's penalty chosen by REML."""

    def __init__(self, rows: IndexRows, directions: Array, settings: "LinkFit | None" = None) -> None:
        """With `settings`, keep that fit's link and penalties, so that the two losses can be compared."""
        self.directions, self.indices = directions, rows.inputs @ directions
        self.link: Link = settings.link if settings else Link.fit(self.indices)
        columns, n = self.link(self.indices), len(rows.targets)
        design = Design(columns, np.empty((n, 0, 0)), np.empty(0), rows.targets, rows.weights, None, rows.random)
        self.whitener, self.design_effect = design.whitener, rows.weights.sum() / design.mean_weights.sum()
        if settings is None:
            evidence = Evidence(design, rows.targets)
            variances = evidence.normalised(LINK_DECAY * self.link.smoothness)
            self.scales: Array = np.sqrt(variances)
            self.ratios: Array = evidence.ratios(variances)
            self.freedom: Array = evidence.freedom
        else:
            self.scales, self.ratios, self.freedom = settings.scales, settings.ratios, settings.freedom
        self.centre, self.mean = design.centre, design.mean_of(rows.targets)
        scaled = design.whitened(slice(None)) * self.scales
        spectrum, axes = np.linalg.eigh(scaled.T @ scaled)
        self.rotated, self.inverse = scaled @ axes, 1 / (np.maximum(spectrum, 0)[:, None] + 1 / self.ratios)
        targets = design.whitener(rows.targets)(slice(None))
        solution = self.inverse * (self.rotated.T @ targets)
        self.coefficients, self.residuals = self.scales[:, None] * (axes @ solution), targets - self.rotated @ solution
        self.squares = (self.residuals**2).sum(axis=0) + (solution**2).sum(axis=0) / self.ratios

    def effects(self, inputs: Array) -> Array:
        """The predicted targets, less their mean."""
        return (self.link(inputs @ self.directions) - self.centre) @ self.coefficients

    def normal_equations(self, rows: IndexRows, precisions: Array) -> tuple[Array, Array]:
        """The Gauss-Newton Hessian and descent direction for the flat directions, allowing for the link's refit."""
        slopes = np.stack(
            [self.link(self.indices, along) @ self.coefficients for along in range(len(self.link.splines))]
        )
        size = self.directions.size
        hessian, descent = np.zeros((size, size)), np.zeros(size)
        for k, precision in enumerate(precisions):
            jacobian = (rows.inputs[:, :, None] * slopes[:, :, k].T[:, None]).reshape(-1, size)
            jacobian = self.whitener(jacobian)(slice(None))
            absorbed = np.sqrt(self.inverse[:, [k]]) * (self.rotated.T @ jacobian)
            hessian += precision * (jacobian.T @ jacobian - absorbed.T @ absorbed)
            descent += precision * self.residuals[:, k] @ jacobian
        return hessian, descent


def pursue(rows: IndexRows, start: Array) -> LinkFit:
    """Improve the (p, indices) directions under a ridge penalty whose strength follows the evidence."""
    (n, p), count = rows.inputs.shape, start.shape[1]
    fit, damping, penalties = LinkFit(rows, standardised(rows.inputs, start)), 1e-3, np.ones(count)
    information = np.repeat(n * rows.inputs.var(axis=0), count)
    for _ in range(MAX_STEPS):
        # Each component's weight is the geometric mean of its precision, which is efficient, and an equal weight.
        noise = np.sqrt((fit.squares + 1e-12 * fit.squares.max() + 1e-100) / (fit.freedom + 1))
        precisions = 1 / (noise * noise.max())
        hessian, descent = fit.normal_equations(rows, precisions)
        for update in range(3):  # MacKay's fixed point
            ridge = np.outer(1 / rows.variances, penalties).ravel() + 1e-10 * np.trace(hessian)
            if update < 2:
                freedom = (1 - ridge * np.diag(np.linalg.inv(hessian + np.diag(ridge)))).reshape(p, count).sum(axis=0)
                penalties = (np.maximum(freedom, 0) + 1) / (1 / rows.variances @ fit.directions**2)
        descent -= ridge * fit.directions.ravel()
        penalty = ridge @ fit.directions.ravel() ** 2
        loss = precisions @ fit.squares + penalty
        # The link undoes any rescaling of an index, so steps that only rescale one get a large curvature.
        stretch = ((rows.inputs.T @ fit.indices / n)[:, :, None] * np.eye(count)).reshape(-1, count)
        stiffness = 1e3 * (np.trace(hessian) + penalty)
        hessian += np.diag(ridge) + stiffness * stretch @ stretch.T
        for _ in range(6):
            step = np.linalg.solve(hessian + damping * np.diag(ridge + information), descent)
            trial = LinkFit(rows, fit.directions + step.reshape(start.shape), fit)
            gain = loss - precisions @ trial.squares - ridge @ trial.directions.ravel() ** 2
            damping *= 0.2 if gain > 0 else 10
            if gain > 0:
                fit = LinkFit(rows, standardised(rows.inputs, trial.directions))
                break
        if gain < 0.5 * fit.design_effect:  # smaller gains do not carry over to new groups
            break
    return fit


def standardised(inputs: Array, directions: Array) -> Array:
    """The directions rescaled so that each index has variance one."""
    return directions / (inputs @ directions).std(axis=0)
