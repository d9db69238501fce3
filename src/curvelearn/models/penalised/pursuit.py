"""The search for the directions of an index model: Gauss-Newton steps, with the link solved for at each."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.penalised.evidence import Evidence
from curvelearn.models.penalised.solver import Design
from curvelearn.models.penalised.splines import ValueSplines
from curvelearn.storage import storable

LINK_DEGREES = {1: 9, 2: 8, 3: 6, 4: 4}  # by the number of indices: the largest sum of the splines' orders
LINK_DECAY = 4.0
MAX_STEPS = 25


@storable
@dataclass(frozen=True, eq=False)
class Link:
    """Products of one spline of each index."""

    splines: list[ValueSplines]
    orders: Array  # (features, indices)

    @classmethod
    def fit(cls, indices: Array) -> Self:
        degree = LINK_DEGREES[indices.shape[1]]
        splines = [ValueSplines.fit(index, degree + 1) for index in indices.T]
        orders = np.array(list(product(*(range(own.size) for own in splines))))
        return cls(splines, orders[orders.sum(axis=1) <= degree])

    @property
    def roughness(self) -> Array:
        return -np.log(np.maximum(np.linalg.norm(self.orders, axis=1), 1))

    def __call__(self, indices: Array, slope_along: int | None = None) -> Array:
        """(n, features), or their derivative along one index."""
        result = np.ones((len(indices), len(self.orders)))
        for position, own in enumerate(self.splines):
            result *= (own.slopes if position == slope_along else own)(indices[:, position])[
                :, self.orders[:, position]
            ]
        return result


class Rows(NamedTuple):
    inputs: Array  # (n, p)
    targets: Array  # (n, K) the leading components of the response
    weights: Array

    def take(self, rows: Array) -> "Rows":
        return Rows(*(part[rows] for part in self))


class LinkFit:
    """The ridge regression of the targets on a link's features, with each component's penalty chosen by REML."""

    def __init__(self, rows: Rows, directions: Array, settings: "LinkFit | None" = None) -> None:
        """With `settings`, keep that fit's link and penalties, so that the two losses can be compared."""
        self.directions, self.indices = directions, rows.inputs @ directions
        self.link: Link = settings.link if settings else Link.fit(self.indices)
        columns, n = self.link(self.indices), len(rows.targets)
        design = Design(columns, np.empty((n, 0, 0)), np.empty(0), rows.targets, rows.weights, None)
        if settings is None:
            evidence = Evidence(design, rows.targets, n)
            variances = evidence.normalised(LINK_DECAY * self.link.roughness)
            self.scales: Array = np.sqrt(variances)
            self.ratios: Array = evidence.ratios(variances)
        else:
            self.scales, self.ratios = settings.scales, settings.ratios
        self.centre, self.mean = design.centre, np.average(rows.targets, axis=0, weights=rows.weights)
        scaled = design.whitened(slice(None)) * self.scales
        spectrum, axes = np.linalg.eigh(scaled.T @ scaled)
        self.turned, self.inverse = scaled @ axes, 1 / (np.maximum(spectrum, 0)[:, None] + 1 / self.ratios)
        targets = (rows.targets - self.mean) * np.sqrt(rows.weights)[:, None]
        solution = self.inverse * (self.turned.T @ targets)
        self.coefficients, self.residuals = self.scales[:, None] * (axes @ solution), targets - self.turned @ solution
        self.squares = (self.residuals**2).sum(axis=0) + (solution**2).sum(axis=0) / self.ratios

    def errors(self, rows: Rows) -> Array:
        """Each row's weighted squared error."""
        predicted = self.mean + (self.link(rows.inputs @ self.directions) - self.centre) @ self.coefficients
        return rows.weights * ((rows.targets - predicted) ** 2).sum(axis=1)

    def normal_equations(self, rows: Rows, precisions: Array) -> tuple[Array, Array]:
        """The Gauss-Newton Hessian and descent direction for the flat directions, allowing for the link's refit."""
        slopes = np.stack(
            [self.link(self.indices, along) @ self.coefficients for along in range(len(self.link.splines))]
        )
        size = self.directions.size
        hessian, descent = np.zeros((size, size)), np.zeros(size)
        for k, precision in enumerate(precisions):
            weighted = slopes[:, :, k].T * np.sqrt(rows.weights)[:, None]
            jacobian = (rows.inputs[:, :, None] * weighted[:, None]).reshape(-1, size)
            absorbed = np.sqrt(self.inverse[:, [k]]) * (self.turned.T @ jacobian)
            shift = np.sqrt(rows.weights / rows.weights.sum()) @ jacobian  # the intercept absorbs this
            hessian += precision * (jacobian.T @ jacobian - absorbed.T @ absorbed - np.outer(shift, shift))
            descent += precision * self.residuals[:, k] @ jacobian
        return hessian, descent


def pursue(rows: Rows, start: Array) -> LinkFit:
    """Improve the (p, indices) directions under a ridge penalty whose strength follows the evidence."""
    fit, damping, n = LinkFit(rows, standardised(rows.inputs, start)), 1e-3, len(rows.targets)
    penalty = np.ones(start.shape[1])
    for _ in range(MAX_STEPS):
        # Between weighing components by their noise, which is efficient, and equally, as the error does.
        noise = (fit.squares + 1e-12 * fit.squares.max() + 1e-200) / n
        precisions = 1 / np.sqrt(noise) / np.sqrt(noise.max())
        hessian, descent = fit.normal_equations(rows, precisions)
        for _ in range(2):
            ridge = np.tile(penalty, len(start)) + 1e-10 * np.trace(hessian)
            freedom = (1 - ridge * np.diag(np.linalg.inv(hessian + np.diag(ridge)))).reshape(start.shape).sum(axis=0)
            penalty = (np.maximum(freedom, 0) + 1) / (fit.directions**2).sum(axis=0)
        ridge = np.tile(penalty, len(start)) + 1e-10 * np.trace(hessian)
        descent -= ridge * fit.directions.ravel()
        loss = precisions @ fit.squares + ridge @ fit.directions.ravel() ** 2
        # The link undoes any rescaling of an index, so the penalty would shrink it for nothing: forbid that.
        stretch = rows.inputs.T @ fit.indices / n
        stretch = (stretch[:, :, None] * np.eye(start.shape[1])).reshape(start.size, -1)
        hessian += np.diag(ridge) + 1e3 * (np.trace(hessian) + ridge.sum()) * stretch @ stretch.T
        for _ in range(6):
            step = np.linalg.solve(
                hessian + damping * np.diag(ridge + np.repeat(rows.inputs.var(0), len(penalty)) * n), descent
            )
            trial = LinkFit(rows, fit.directions + step.reshape(start.shape), fit)
            gain = loss - precisions @ trial.squares - ridge @ trial.directions.ravel() ** 2
            damping *= 0.2 if gain > 0 else 10
            if gain > 0:
                fit = LinkFit(rows, standardised(rows.inputs, trial.directions))
                break
        if gain < 0.5:
            break
    return fit


def standardised(inputs: Array, directions: Array) -> Array:
    """The directions rescaled so that each index has variance one."""
    return directions / (inputs @ directions).std(axis=0)
