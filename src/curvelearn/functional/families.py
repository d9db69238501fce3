"""The distributions that a response may have, each with its usual link.

A value is held as a rate: a count over its `size`, which is an exposure or a number of trials.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.rows import CACHED_CELLS, row_blocks, subsample

LINKS = {"gaussian": "identity", "binomial": "logit", "poisson": "log", "negative_binomial": "log", "gamma": "log"}
POSSIBLE_VALUES = {
    "binomial": "from 0 to the number of trials, which is 1 unless `trials` is set",
    "poisson": "of zero or more",
    "negative_binomial": "of zero or more",
    "gamma": "above zero",
}
LARGEST_ETA = {"logit": 15.0, "log": 60.0}  # single precision still holds the means, and tells them from 0 and 1
LOGISTIC_SCALE = 0.346  # the logistic function is nearly the normal one of this precision
MOST_TRUSTED_VARIANCE = 1.0
MAX_DISPERSION_CELLS = 20_000


@dataclass(frozen=True)
class Family:
    """A distribution. With the log link, a rate of mean μ has the variance μ / size + dispersion μ².

    The gamma lacks the first of those terms. The Poisson may have a dispersion in its weights, but not in its loss.
    """

    name: str = "gaussian"
    dispersion: float = 0.0

    @classmethod
    def recognised(cls, values: Array) -> Self:
        """The binomial for zeros and ones, the Poisson for other counts, and otherwise the Gaussian. NaN is a gap."""
        low, high = np.inf, -np.inf
        for rows in row_blocks(len(values), values[:1].size, CACHED_CELLS):  # most other data show it in the first
            if (values[rows] % 1 > 0).any():
                return cls()
            low, high = (own.reduce(values[rows], None, initial=end) for own, end in ((np.fmin, low), (np.fmax, high)))
        return cls("gaussian" if not 0 <= low < high else "binomial" if high == 1 else "poisson")

    @property
    def link_name(self) -> str:
        return LINKS[self.name]

    @property
    def is_gaussian(self) -> bool:
        return self.name == "gaussian"

    @property
    def is_discrete(self) -> bool:
        return self.name not in ("gaussian", "gamma")

    def impossible(self, rates: Array) -> Array:
        """Which rates the distribution cannot give."""
        if self.name == "gamma":
            return rates <= 0
        return (rates < 0) | (rates > (1 if self.name == "binomial" else np.inf))

    def inside(self, rates: Array, margin: Array | float) -> Array:
        """The rates, kept a `margin` from the ends at which the link is infinite."""
        return rates if self.is_gaussian else np.clip(rates, margin, 1 - margin if self.name == "binomial" else None)

    def link(self, mean: Array, variance: Array | float = 0.0) -> Array:
        """The inverse of `mean`."""
        if self.is_gaussian:
            return mean
        if self.name == "binomial":
            return np.log(mean / (1 - mean)) * np.sqrt(1 + LOGISTIC_SCALE * variance)
        return np.log(mean) - variance / 2

    def mean(self, eta: Array, variance: Array | float = 0.0) -> Array:
        """The inverse link, averaged over a normal distribution about `eta`: for the logit, by Zeger's formula."""
        if self.is_gaussian:
            return eta
        eta = eta / np.sqrt(1 + LOGISTIC_SCALE * variance) if self.name == "binomial" else eta + variance / 2
        eta = np.clip(eta, -LARGEST_ETA[self.link_name], LARGEST_ETA[self.link_name])
        return 1 / (1 + np.exp(-eta)) if self.name == "binomial" else np.exp(eta)

    def posterior_mean(self, eta: Array, variance: Array | float) -> Array:
        """As `mean`, for the variance of an estimate. A large one is a guess, which an exponential would magnify."""
        return self.mean(eta, np.minimum(variance, MOST_TRUSTED_VARIANCE))

    def slope(self, mean: Array) -> Array:
        """The derivative of the mean by the link scale."""
        if self.is_gaussian:
            return np.ones_like(mean)
        return mean * (1 - mean) if self.name == "binomial" else mean

    def information(self, mean: Array, size: Array | float) -> Array:
        """Fisher's information on the link scale: the weight of a rate in reweighted least squares."""
        if self.name == "gamma":
            return np.ones_like(mean)
        information = size * self.slope(mean)
        return information / (1 + self.dispersion * information)

    def loss(self, xp: ModuleType, rates: Any, eta: Any, shape: Any) -> Any:
        """Minus the log likelihood for a unit of size, up to a constant. `shape` is 1 / (size dispersion)."""
        if self.name == "binomial":
            return xp.logaddexp(0.0, eta) - rates * eta
        if self.name == "negative_binomial":
            return (rates + shape) * xp.logaddexp(0.0, eta - xp.log(shape)) - rates * eta
        return eta + rates * xp.exp(-eta) if self.name == "gamma" else xp.exp(eta) - rates * eta

    def quantiles(self, levels: Array, means: Array, variances: Array) -> Array:
        """The quantiles of zeros and ones with these means; or of counts, which have these variances or more."""
        from scipy.stats import nbinom

        if self.name == "binomial":
            return (levels > 1 - means).astype(float)
        means = np.maximum(means, 1e-12)
        share = np.minimum(means / np.maximum(variances, means), 1 - 1e-6)
        size, counts = means * share / (1 - share), np.zeros(means.shape)
        some = levels > share**size
        counts[some] = nbinom.ppf(levels[some], size[some], share[some])
        return counts


GAUSSIAN = Family()


class Rates(NamedTuple):
    """A response on the working grid, as its family sees it.

    values : (n, m) each count over its size; anything finite where the weight is zero
    sizes, weights : (n, 1) or (n, m) the exposures or trials, and the sample weights times the observations
    """

    family: Family
    values: Array
    sizes: Array
    weights: Array

    def take(self, rows: Array | slice) -> "Rates":
        return Rates(self.family, self.values[rows], self.sizes[rows], self.weights[rows])

    def working(self, eta: Array, variance: Array | float = 0.0) -> tuple[Array, Array]:
        """The working response and weights of a step of reweighted least squares from `eta`.

        The `variance` is what remains unknown of `eta`. Averaging over it removes most of the bias of the plain step.
        """
        if self.family.is_gaussian:
            return self.values, self.weights
        mean = self.family.posterior_mean(eta, variance)
        steps = (self.values - mean) / self.family.slope(mean)
        return eta + steps, self.weights * self.family.information(mean, self.sizes)

    def start(self, mean: Array) -> Array:
        """A safe first `eta`: halfway from a `mean` to the data."""
        return self.family.link(np.where(self.weights > 0, (self.values + mean) / 2, mean))

    @property
    def shapes(self) -> Array:
        """As in `Family.loss`."""
        return 1 / (self.sizes * (self.family.dispersion or 1.0))

    def loss(self, eta: Array) -> float:
        """The mean of `Family.loss`, which differs from half the deviance by a constant."""
        weights = np.broadcast_to(self.weights * self.sizes, eta.shape)
        return float(np.average(self.family.loss(np, self.values, eta, self.shapes), weights=weights))

    def with_dispersion(self, mean: Array, families: tuple[str, ...] = ("negative_binomial",)) -> "Rates":
        """The same, with the dispersion estimated about these means if the family is one of those."""
        if self.family.name not in families:
            return self
        seen = np.broadcast_to(self.weights > 0, self.values.shape)
        counts, means = ((own * self.sizes)[seen] for own in (self.values, mean))
        return self._replace(family=Family(self.family.name, _dispersion(counts, means)))


def _dispersion(counts: Array, means: Array) -> float:
    """That of the negative binomial, by maximum likelihood."""
    from scipy.optimize import fminbound
    from scipy.special import gammaln

    kept = subsample(np.arange(len(counts)), MAX_DISPERSION_CELLS)
    counts, means = counts[kept].astype(float), means[kept].astype(float)
    levels, repeats = np.unique(counts, return_counts=True)

    def cost(log_shape: float) -> float:
        shape = np.exp(log_shape)
        rising = gammaln(levels + shape) - gammaln(shape) - levels * log_shape
        return float((counts + shape) @ np.log1p(means / shape) - repeats @ rising)

    return float(np.exp(-fminbound(cost, -5, 9, xtol=0.01)))
