"""Penalties by restricted maximum likelihood (REML).

Component k of the response is Z θ_k plus noise of variance σ_k², and θ_jk has variance σ_k² a_j b_k. The noise
variances are profiled out and each signal-to-noise ratio b_k is integrated over a grid, so that one
eigendecomposition serves them all. What is left to search is log a, a linear function of a few covariates.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import row_blocks
from curvelearn.models.penalised.solver import Design

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult
    from scipy.sparse import csr_array

LOG_RATIOS = np.arange(-4.0, 26.0, 0.35)  # of the summed prior signal to the noise
SEARCHED_COMPONENTS = 12
POOLING = 4.0  # how strongly each component's ratio is pulled towards their common value
KNEES, POWERS = np.array([1.0, 3, 9, 20]), np.array([1, 2, 3, 4.5, 6, 9, 14, 24])  # of `falling_ratios`
MAX_STEPS = 25


class VarianceCovariate(NamedTuple):
    """A property of columns that adds to their log prior variance, with a normal prior on its coefficient."""

    key: tuple[str, ...]
    mean: float
    std: float


VarianceCovariates = dict[VarianceCovariate, Array]


class CovariateTable(NamedTuple):
    """log a = offset + matrix @ e, for standard normal e."""

    offset: Array
    matrix: "csr_array"

    @classmethod
    def of(cls, blocks: list[VarianceCovariates]) -> "CovariateTable":
        """Join the covariates of consecutive blocks of columns. Equal covariates share a coefficient."""
        from scipy.sparse import csr_array

        numbers: dict[VarianceCovariate, int] = {}
        rows: list[int] = []
        columns, values, start = [], [], 0
        for block in blocks:
            for covariate, own in block.items():
                rows += range(start, start + len(own))
                columns += [numbers.setdefault(covariate, len(numbers))] * len(own)
                values += own.tolist()
            start += len(own)
        matrix = csr_array((values, (rows, columns)), shape=(start, len(numbers)), dtype=float)
        means, stds = np.array([own.mean for own in numbers]), np.array([own.std for own in numbers])
        return cls(np.asarray(matrix @ means), csr_array(matrix * stds))

    def log_variances(self, point: Array) -> Array:
        return self.offset + self.matrix @ point


class Evidence:
    """The restricted likelihood of (n, K) `targets`, from their sufficient statistics.

    scatter : (K, K) the cross-products of the whitened targets
    explained : their coordinates in the span of the columns, one row for each of `Design.root`
    unexplained, freedom : (K,) their sums of squares outside that span, and their degrees of freedom
    """

    def __init__(self, design: Design, targets: Array) -> None:
        self.root, whitened, size = design.root, design.whitener(targets), targets.shape[1]
        self.scatter, products = np.zeros((size, size)), np.zeros((design.columns.shape[1], size))
        for rows in row_blocks(len(targets), size + len(products)):
            centred = whitened(rows)
            self.scatter += centred.T @ centred
            products += design.whitened(rows).T @ centred
        if len(design) <= design.columns.shape[1]:
            self.explained = whitened(slice(None))
        else:
            sizes = np.linalg.norm(self.root, axis=0) + 1e-300
            balanced = self.root / sizes  # its rows are orthogonal
            self.explained = balanced @ (products / sizes[:, None]) / (balanced**2).sum(axis=1)[:, None]
        totals = self.scatter.diagonal()
        floor = 1e-12 * totals + 1e-20 * totals.max() + 1e-200
        self.unexplained = np.maximum(totals - (self.explained**2).sum(axis=0), floor)
        self.importance = np.sqrt(totals / (totals.max() or 1.0))  # large components count most, as in the error
        self.freedom = degrees_of_freedom(design, targets, totals)
        self.sizes = design.sizes

    def normalised(self, log_variances: Array) -> Array:
        """Variances a scaled so that the prior signal sums to one."""
        variances = np.exp(np.maximum(log_variances - log_variances.max(initial=-np.inf), -60))
        return variances / (variances @ self.sizes or 1.0)

    def _profile(self, variances: Array, count: int | None = None) -> tuple[Array, ...]:
        """Log likelihoods (ratios, components) of the first `count` components, and the steps towards them.

        Those are the scaled root, its eigenvectors, the targets in that eigenbasis, the share of each that stays in
        the residuals at each ratio, and the penalised sums of squares.
        """
        scaled = self.root * np.sqrt(variances)
        spectrum, axes = np.linalg.eigh(scaled @ scaled.T)
        rotated = axes.T @ self.explained[:, :count]
        residual_share = 1 / (1 + np.outer(np.exp(LOG_RATIOS), np.maximum(spectrum, 0)))
        squares = self.unexplained[:count] + residual_share @ rotated**2
        likelihood = (np.log(residual_share).sum(axis=1)[:, None] - self.freedom[:count] * np.log(squares)) / 2
        return likelihood, scaled, axes, rotated, residual_share, squares

    def gains(self, variances: Array) -> Array:
        """(K,) the log likelihood that the columns add to each component."""
        likelihood = self._profile(variances)[0]
        return likelihood.max(axis=0) - likelihood[0]

    def ratios(self, variances: Array) -> Array:
        """(K,) the ratios b: posterior means on the log scale, under a Student prior about their common value."""
        likelihood = self._profile(variances)[0]
        common = LOG_RATIOS @ _posterior(likelihood @ self.importance[:, None])[1]
        pooling = -POOLING * np.log1p((LOG_RATIOS - common) ** 2 / 8)
        return np.exp(LOG_RATIOS @ _posterior(likelihood + pooling[:, None])[1])

    def falling_ratios(self, variances: Array) -> Array:
        """(K,) the ratios b for components from smooth to rough, whose signal falls as a power of their order.

        It is their posterior mean on the log scale, over the power, the order at which the fall begins, and the level.
        """
        likelihood, *_, squares = self._profile(variances)
        count, noise = likelihood.shape[1], np.log(squares[likelihood.argmax(axis=0), range(likelihood.shape[1])])
        falls = np.log(np.hypot(1, np.arange(count) / KNEES[:, None])) * POWERS[:, None, None]
        lines = (LOG_RATIOS[:, None, None] - falls.reshape(-1, count) + noise[0] - noise).reshape(-1, count)
        totals = sum(np.interp(line, LOG_RATIOS, own) for line, own in zip(lines.T, likelihood.T, strict=True))
        return np.exp(np.maximum(_posterior(np.asarray(totals)[:, None])[1][:, 0] @ lines, -20))

    def chi_squares(self, variances: Array, ratios: Array, blocks: list[Array]) -> list[tuple[float, int]]:
        """For each block of columns, the chi-squared statistic of its partial residuals and its degrees of freedom."""
        _, scaled, axes, rotated, _, _ = self._profile(variances)
        residual_share = 1 / (1 + np.outer(((axes.T @ scaled) ** 2).sum(axis=1), ratios))
        noise = (self.unexplained + (residual_share * rotated**2).sum(axis=0)) / self.freedom
        residuals, tests = axes @ (residual_share * rotated), []
        for own in blocks:
            span, lengths, _ = np.linalg.svd(scaled[:, own], full_matrices=False)
            kept = lengths > 1e-6 * lengths[0]
            partial = span[:, kept].T @ residuals * (1 + np.outer(lengths[kept] ** 2, ratios))
            tests.append((float((partial**2 / noise).sum()), partial.size))
        return tests

    def loss(self, log_variances: Array) -> tuple[float, Array]:
        """Minus the log evidence, and its gradient."""
        variances = self.normalised(log_variances)
        likelihood, scaled, axes, rotated, residual_share, squares = self._profile(variances, SEARCHED_COMPONENTS)
        importance = self.importance[:SEARCHED_COMPONENTS]
        evidence, posterior = _posterior(likelihood)
        mass, loadings = posterior * importance * np.exp(LOG_RATIOS)[:, None], axes.T @ scaled
        ratio, component = np.nonzero(posterior > 1e-5)
        slopes = (residual_share[ratio] * rotated.T[component]) @ loadings
        precisions = self.freedom[:SEARCHED_COMPONENTS] / squares
        gradient = mass.sum(axis=1) @ residual_share @ loadings**2 - (precisions * mass)[ratio, component] @ slopes**2
        return -float(importance @ evidence), (gradient - gradient.sum() * variances * self.sizes) / 2

    def search(self, covariates: CovariateTable, start: Array) -> Array:
        """The most probable standardised coefficients of the covariates."""
        from scipy.optimize import minimize

        def objective(point: Array) -> tuple[float, Array]:
            loss, gradient = self.loss(covariates.log_variances(point))
            return loss + point @ point / 2, gradient @ covariates.matrix + point

        def settled(intermediate_result: "OptimizeResult") -> None:
            losses.append(intermediate_result.fun)
            if len(losses) > 2 and losses[-3] - losses[-1] < 0.1:
                raise StopIteration

        if not self.root.size:
            return start
        losses: list[float] = []
        return minimize(
            objective,
            start,
            jac=True,
            method="L-BFGS-B",
            callback=settled,
            options={"maxiter": MAX_STEPS, "maxfun": 2 * MAX_STEPS, "maxls": 5, "ftol": 0, "gtol": 0.05},
        ).x


def degrees_of_freedom(design: Design, targets: Array, squares: Array) -> Array:
    """(K,) the degrees of freedom of the whitened `targets`, whose sums of `squares` are given.

    One ratio of variances cannot suit every component. Where it leaves the groups' means more variable than the rows
    about them, or less, Satterthwaite's rule counts fewer rows. So rows that are all there twice count once.
    """
    n, random = len(design), design.random
    if random is None or random.n_groups in (1, n):
        return np.full(len(squares), n - 1.0)
    share = np.clip(design.between_squares(targets) / (squares + 1e-300), 0, 1)
    return 1 / (share**2 / (random.n_groups - 1) + (1 - share) ** 2 / (n - random.n_groups))


def _posterior(likelihood: Array) -> tuple[Array, Array]:
    """Each component's log evidence (K,) and its posterior over the ratios (ratios, K)."""
    peak = likelihood.max(axis=0)
    density = np.exp(likelihood - peak)
    return peak + np.log(density.sum(axis=0)), density / density.sum(axis=0)
