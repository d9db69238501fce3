"""Each subject's own curves, as best linear unbiased predictions from its residuals about the population."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.rows import subsample
from curvelearn.functional.families import MOST_TRUSTED_VARIANCE, Family, Rates
from curvelearn.functional.fpca import FPCA
from curvelearn.models.mixed.design import SubjectDesign
from curvelearn.models.mixed.solver import Posterior, SubjectRows, bands, estimate_variances
from curvelearn.models.penalised.random_intercept import RandomIntercept
from curvelearn.models.penalised.smoothing import response_functions
from curvelearn.preprocessing.splitters import GroupLabels

MAX_ESTIMATED_ROWS = 4_000  # of whole subjects, from which the variances are estimated
ROUNDS = 5  # of reweighting, for a family that is not Gaussian
LARGEST_STEP = 2.0  # on the link scale
SMOOTH_FIRST = 0.5  # a function counts in the principal axes with its order to minus this power


class Rows(NamedTuple):
    """Whose some rows are, and their (n, d) features under a `SubjectDesign`."""

    labels: GroupLabels
    features: Array

    def take(self, rows: Array) -> "Rows":
        return Rows(self.labels.take(rows), self.features[rows])


@dataclass(frozen=True, eq=False)
class KnownRows:
    """All that is kept of the subjects' curves. `visits` are empty unless groups are nested.

    scores, weights : (n, K), (n,) a complete residual curve in the basis, and its weight, that stand for the real one
    """

    subjects: Array
    visits: Array
    features: Array
    scores: Array
    weights: Array

    @classmethod
    def of(cls, rows: Rows, scores: Array, weights: Array) -> Self:
        subjects, visits, _ = rows.labels
        return cls(subjects, np.full(len(subjects), "") if visits is None else visits, rows.features, scores, weights)

    def __len__(self) -> int:
        return len(self.subjects)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(part[rows] for part in vars(self).values()))

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True, eq=False)
class SubjectEffects:
    """The variances of the subjects' curves on the link scale, and the rows that are known of each.

    names : of the groups, and of any that are nested in them
    basis : (m, K) orthonormal functions, along which the curves are taken to be independent
    ratios, noise, absorbed : as in `solver`. With nested groups the visits are the last term.
    averaged : (m,) the variance of the effects that the population's mean is averaged over, as in `Family.link`
    centre, slope : for a known subject, the population's deviation from this (m,) curve is multiplied by this factor
    """

    design: SubjectDesign
    names: tuple[str, ...]
    basis: Array
    known: KnownRows
    ratios: Array | None = None
    noise: Array | None = None
    absorbed: tuple[float, float] = (0.0, 0.0)
    averaged: Array | float = 0.0
    centre: Array | float = 0.0
    slope: float = 1.0

    @classmethod
    def empty(cls, design: SubjectDesign, rows: Rows, fpca: FPCA, residuals: Array, weights: Array) -> Self:
        """Effects with no rows yet, whose basis is the residuals' principal axes among functions from smooth to rough.

        Leaning towards the smooth ones keeps noise from choosing the axes.
        """
        sample = subsample(_shares(weights) * residuals, MAX_ESTIMATED_ROWS)
        functions = response_functions(fpca, lambda: sample)
        scores = sample @ functions
        scores *= np.arange(1, functions.shape[1] + 1) ** -SMOOTH_FIRST
        basis = functions @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1]
        nothing = KnownRows.of(rows.take(np.zeros(0, int)), np.zeros((0, basis.shape[1])), np.zeros(0))
        return cls(design, rows.labels.names, basis, nothing)

    @property
    def nested(self) -> bool:
        return len(self.names) > 1

    def with_slope_within(self, labels: GroupLabels, eta: Array, working: Array, weights: Array) -> Self:
        """Trust a population's `eta` only as far as it predicts the differences within subjects, plus a standard error.

        An input that stands in for the subject helps with new subjects, but for a known one it only adds its noise.
        """
        subjects = RandomIntercept.of(labels.subjects, np.ones(len(eta)))
        totals = np.maximum(subjects.sums(weights), 1e-300)
        within = eta - (subjects.sums(weights * eta) / totals)[subjects.groups]
        squares, products = (subjects.sums(weights * within * own).sum(axis=1) for own in (within, working))
        if not squares.sum() > 1e-9 * np.sum(weights * (eta - eta.mean(axis=0)) ** 2):
            return self
        slope = products.sum() / squares.sum()
        error = np.linalg.norm(products - slope * squares) / squares.sum()
        return replace(self, centre=eta.mean(axis=0), slope=float(np.clip(slope + error, 0, 1)))

    def baseline(self, family: Family, mean: Array) -> Array:
        """What the subjects' effects are added to, on the link scale, for rows with this population `mean`."""
        return self.centre + self.slope * (family.link(mean, self.averaged) - self.centre)

    def knows(self, labels: GroupLabels) -> Array:
        return np.isin(labels.subjects, self.known.subjects)

    def forgetting(self) -> Self:
        """The same variances, with no subject known."""
        return replace(self, known=self.known[:0])

    def with_residuals(
        self, rows: Rows, residuals: Array, weights: Array, absorbed: tuple[float, float] | None = None
    ) -> Self:
        """The effects with more rows known, whose `weights` are (n, 1) or (n, m).

        With `absorbed`, as in `estimate_variances`, the variances are estimated from them too.
        """
        shares = _shares(weights)
        new = KnownRows.of(rows, (shares * residuals) @ self.basis, weights.mean(axis=1))
        effects, is_uneven = self, weights.shape[1] > 1
        if is_uneven and self.ratios is not None:
            new = self._standing_for(new, residuals, shares)
        if absorbed is not None:
            effects = self._estimated(new, absorbed)
            if is_uneven:
                new = effects._standing_for(new, residuals, shares)
        return replace(effects, known=self.known + new)

    def with_rates(self, rows: Rows, rates: Rates, mean: Array, absorbed: tuple[float, float] | None = None) -> Self:
        """As `with_residuals`, for a response of any family about the population's `mean`."""
        family, effects, eta = rates.family, self, rates.start(mean)
        population, variance = self.baseline(family, mean), np.zeros(1)
        if family.is_gaussian:
            residuals = rates.values - population
            for _ in range(2 if absorbed and rates.weights.shape[1] > 1 else 1):  # gaps need a second pass
                effects = replace(effects, known=self.known).with_residuals(rows, residuals, rates.weights, absorbed)
            return effects
        for _ in range(ROUNDS):
            working, weights = rates.working(eta, variance)
            effects = replace(effects, known=self.known).with_residuals(rows, working - population, weights, absorbed)
            shifts, variance = effects.predict(rows)
            eta = stepped(eta, population + shifts)
        if absorbed is None:
            return effects
        # Had `averaged` followed the estimates, each would have raised the next.
        averaged = np.minimum(effects.population_variance, MOST_TRUSTED_VARIANCE)
        return replace(effects, known=self.known, averaged=averaged).with_rates(rows, rates, mean)

    def predict(self, rows: Rows, with_visits: bool = True) -> tuple[Array, Array]:
        """(n, m) each row's subject effect, and the variance of what remains unknown of it."""
        means, variances = self.predict_components(rows, with_visits)
        return means @ self.basis.T, variances @ self.band_variances

    def predict_components(self, rows: Rows, with_visits: bool = True) -> tuple[Array, Array]:
        """As `Posterior.predict`."""
        asked = KnownRows.of(rows, np.zeros((len(rows.features), len(self.basis.T))), np.ones(len(rows.features)))
        known = self.known[np.isin(self.known.subjects, asked.subjects)]
        both, terms = self._laid_out(known + asked)
        assert self.ratios is not None
        posterior = Posterior(both[np.arange(len(known))], self.ratios[:, terms])
        features = both.features[len(known) :] * (with_visits | (terms <= self.design.terms.max()))
        return posterior.predict(known.scores, features, both.subjects[len(known) :])

    def inflation(self, variances: Array) -> Array:
        """(n, 1) how many times larger errors are for the `variances` of `predict_components` than with none."""
        noise = self.band_variances.sum(axis=1)
        return np.sqrt(1 + variances @ noise[:, None] / noise.sum())

    @property
    def band_variances(self) -> Array:
        """(bands, m) the variance of the noise of a row of weight one, in each band of components."""
        assert self.noise is not None
        return np.add.reduceat(self.noise[:, None] * self.basis.T**2, [band.start for band in bands(len(self.noise))])

    @property
    def population_variance(self) -> Array:
        """(m,) the variance of a new subject's effect in a typical row."""
        assert self.ratios is not None
        return self.ratios @ np.append(self.design.term_sizes, [1.0] * self.nested) @ self.band_variances

    def _laid_out(self, rows: KnownRows) -> tuple[SubjectRows, Array]:
        """The rows for the solver, with an indicator for each visit of a subject; and each feature's term."""
        subjects, levels = pd.factorize(rows.subjects)
        features, terms = rows.features, self.design.terms
        if self.nested and len(rows):
            visits = pd.Series(pd.factorize(rows.visits)[0]).groupby(subjects).rank(method="dense").to_numpy(int) - 1
            features = np.hstack([features, np.eye(visits.max() + 1)[visits]])
            terms = np.append(terms, np.full(visits.max() + 1, terms.max() + 1))
        return SubjectRows(features, rows.weights, subjects, len(levels)), terms

    def _estimated(self, rows: KnownRows, absorbed: tuple[float, float]) -> Self:
        levels = np.unique(rows.subjects)
        rows = rows[np.isin(rows.subjects, subsample(levels, max(50, len(levels) * MAX_ESTIMATED_ROWS // len(rows))))]
        laid_out, terms = self._laid_out(rows)
        ratios, noise = estimate_variances(laid_out, rows.scores, terms, absorbed, self.design.pooling, self.ratios)
        return replace(self, ratios=ratios, noise=noise, absorbed=absorbed)

    def _standing_for(self, new: KnownRows, residuals: Array, shares: Array) -> KnownRows:
        """The `new` rows with the scores that give the same effects as their unevenly weighted residuals.

        Those are the effects plus the weighted residuals about them, which is a linear equation in the scores.
        """
        from scipy.sparse.linalg import LinearOperator, gmres

        assert self.ratios is not None
        known, shape = self.known[np.isin(self.known.subjects, new.subjects)], new.scores.shape
        rows, terms = self._laid_out(known + new)
        posterior, plain = Posterior(rows, self.ratios[:, terms]), (shares * residuals) @ self.basis

        def feedback(old: Array, scores: Array) -> Array:
            effects = posterior.fitted(np.vstack([old, scores.reshape(shape)]))[len(known) :]
            return (effects - (shares * (effects @ self.basis.T)) @ self.basis).ravel()

        def product(scores: Array) -> Array:
            return scores - feedback(0 * known.scores, scores)

        system = LinearOperator((plain.size, plain.size), matvec=product, dtype=float)  # type: ignore[call-overload]
        target = plain.ravel() + (feedback(known.scores, 0 * plain) if len(known) else 0)
        solution = gmres(system, target, new.scores.ravel(), rtol=3e-3, restart=10, maxiter=4)[0]
        return replace(new, scores=solution.reshape(shape))


def _shares(weights: Array) -> Array:
    """Each cell's weight over the mean of its row's."""
    return weights / weights.mean(axis=1, keepdims=True)


def stepped(eta: Array, wanted: Array) -> Array:
    """A step of reweighted least squares, cut short where the quadratic approximation cannot be trusted."""
    return eta + np.clip(wanted - eta, -LARGEST_STEP, LARGEST_STEP)
