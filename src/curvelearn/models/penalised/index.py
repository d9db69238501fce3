"""Single and multiple index models: an unknown smooth function of a few linear summaries of the inputs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.rows import subsample
from curvelearn.data.types import InputsLike
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import estimator, per_response
from curvelearn.models.penalised.evidence import VarianceCovariate, VarianceCovariates
from curvelearn.models.penalised.model import PenalisedModel
from curvelearn.models.penalised.pursuit import LINK_DECAY, LINK_DEGREES, IndexRows, Link, pursue, standardised
from curvelearn.models.penalised.quadratic import ProductTerm
from curvelearn.models.penalised.regression import Regression, TermsPredictor
from curvelearn.models.penalised.smoothing import project, working_values
from curvelearn.models.penalised.summaries import Summaries
from curvelearn.models.penalised.terms import linear_terms
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import MIN_ROWS, Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, Features
from curvelearn.preprocessing.splitters import Split, group_splits

MAX_SUMMARIES, MAX_COMPONENTS, MAX_SEARCH_ROWS = 96, 6, 5_000
DIRECTION_DECAY = 1.0  # a score's weight has a prior variance of its standard deviation to this power


@dataclass(frozen=True, eq=False)
class IndexTerm:
    """g(u_1, ..., u_P, t), where u = summaries @ directions."""

    summaries: Summaries
    directions: Array
    link: Link

    def indices(self, features: Features) -> Array:
        return self.summaries(features) @ self.directions

    @property
    def slopes(self) -> Array:
        return np.flatnonzero(self.link.orders.sum(axis=1) <= 1)

    def columns(self, features: Features) -> Array:
        return self.link(self.indices(features))

    def covariates(self) -> VarianceCovariates:
        return {VarianceCovariate(("decay", "link"), LINK_DECAY, 1.5): self.link.smoothness}


@estimator
class IndexRegressor(PenalisedModel):
    """y(t) = g(t, u_1, ..., u_P) with a smooth unknown g, where each index is u = Σ ∫ β(s) x(s) ds + Σ b z.

    The search for the β starts from the directions in which a quadratic model changes most, so it also finds
    an index that has no linear effect.

    Parameters
    ----------
    n_indices : int or "auto"
        P, from 1 to 4. "auto" adds indices for as long as they improve held-out curves.
    smoothing : float
        Multiplies the chosen penalties of g.
    outliers, time_ordered, random_state : as in `CurveModel`
    """

    n_indices: int | str = field(default="auto", kw_only=False)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        if not (isinstance(self.n_indices, str) and self.n_indices == "auto"):
            check_count("n_indices, unless 'auto',", self.n_indices, 1, max(LINK_DEGREES))

    def _fit(self, data: Dataset) -> Predictor:
        return self._fit_splits(data, []).predictor

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        """Each split finds its own directions. Only their number and their shrinkage are shared."""
        scale = self._link_scale(data)
        data = scale.data
        wanted = None if isinstance(self.n_indices, str) else self.n_indices
        count, shrinkage = _validate(subsample(data, MAX_SEARCH_ROWS), wanted)
        whole, *by_fold = (
            self._fitted(part, count, shrinkage) for part in (data, *(data[split.train] for split in splits))
        )
        return scale.trained(Trained(whole, [*by_fold]))

    def _fitted(self, data: Dataset, count: int, shrinkage: float) -> TermsPredictor:
        sample, terms = subsample(data, MAX_SEARCH_ROWS), []
        summaries = Summaries.fit(sample, MAX_SUMMARIES)
        if len(summaries.chosen):
            rows, starts = _search_inputs(sample, summaries)
            directions = pursue(rows, starts[:, :count]).directions
            directions = directions * np.where(summaries.stds @ directions < 0, -1, 1)
            terms.append(IndexTerm(summaries, directions, Link.fit(summaries(data.features) @ directions)))
        regression = self._regression(data, ([*terms], []))
        predictor = regression.predictor()
        average = regression.design.centre @ predictor.weights @ predictor.basis.T
        return replace(
            predictor, weights=shrinkage * predictor.weights, intercept=predictor.intercept + (1 - shrinkage) * average
        )

    @per_response
    def indices(self, X: InputsLike) -> Any:
        """The (n, P) indices of some inputs. In training each has mean zero and variance one."""
        features = self._encode(X)[1]
        return np.hstack(
            [np.empty((len(features), 0)), *(term.indices(features) for term in self._linear_predictor.terms)]
        )

    @per_response
    def directions(self) -> Any:
        """Each input's weight in the P indices, in its own units.

        A curve gives Curves β(s), one for each index. A number gives (P,) slopes, and a category a dict of (P,)
        shifts by level. With several indices, only the space that they span is determined.
        """
        found: dict[str, Any] = {}
        for term in self._linear_predictor.terms:
            for name, encoder in self.encoder_.encoders.items():
                own = np.array(term.summaries.owners, dtype=object) == name
                weights, positions = term.directions[own].T, term.summaries.positions[own]
                if isinstance(encoder, FPCA):
                    curves = weights @ encoder.components[positions] / (encoder.std * encoder.support.axis.length)
                    found[name] = replace(encoder.support, name=name).wrap(curves)
                elif isinstance(encoder, CategoryEncoder):
                    shifts = encoder.encode(np.array(encoder.levels, dtype=object), name)[:, positions] @ weights.T
                    found[name] = dict(zip(encoder.levels, shifts, strict=True))
                else:
                    found[name] = weights[:, positions == 0].sum(axis=1) / (encoder.std or np.inf)
        return found


def _validate(data: Dataset, count: int | None) -> tuple[int, float]:
    """The number of indices, and the factor that shrinks the fitted effect: the slope of held-out curves on it.

    The link's own penalties cannot know that the directions were fitted to the same rows.
    """
    splits = group_splits(data.groups, 4, data.time_ordered)
    trials = []
    for split in splits[-int(np.clip(1_000 // len(data), 1, 4)) :]:
        train = data[split.train]
        summaries = Summaries.fit(train, MAX_SUMMARIES)
        if len(train) >= MIN_ROWS and len(summaries.chosen):
            trials.append((*_search_inputs(train, summaries), summaries, data[split.test]))
    if not trials:
        return count or 1, 1.0
    best, lowest, shrinkage = 0, np.zeros(1), 1.0
    for size in [count] if count else LINK_DEGREES:
        sums = []
        for rows, starts, summaries, test in trials:
            fit = pursue(rows, starts[:, :size])
            effects = fit.effects(summaries(test.features)) @ rows.basis.T
            actual = test.values - fit.mean @ rows.basis.T
            products = (effects**2, effects * actual, (actual - effects) ** 2)
            sums.append([(test.cell_weights * product).sum(axis=1) for product in products])
        squares, agreements, errors = np.hstack(sums)
        errors = np.sqrt(errors)  # so that one extreme row cannot decide
        gains = lowest - errors
        if not best or gains.mean() > gains.std() / np.sqrt(len(gains)):
            slope = agreements.sum() / (squares.sum() or 1.0)
            standard_error = np.linalg.norm(agreements - slope * squares) / (squares.sum() or 1.0)
            best, lowest, shrinkage = size, errors, float(np.clip(slope + standard_error, 0, 1))
        elif size > 2:  # two indices can matter together although neither does alone
            break
    return best, shrinkage


def _search_inputs(data: Dataset, summaries: Summaries) -> tuple[IndexRows, Array]:
    """The rows to search on, and starting directions: the main axes of a quadratic model's gradients."""
    pilot = Regression(data, [*linear_terms(data), products := ProductTerm.fit(data, interactions=True)], [])
    predictor, weights = pilot.predictor(), pilot.design.row_weights
    fitted = pilot.design.columns @ predictor.weights
    fitted -= np.average(fitted, axis=0, weights=weights)
    axes = np.linalg.eigh(fitted.T @ (weights[:, None] * fitted))[1][:, ::-1][:, :MAX_COMPONENTS]
    targets = project(working_values(pilot.design, pilot.prior), predictor.basis @ axes)
    variances = np.exp(DIRECTION_DECAY * summaries.log_relative_stds)
    if (random := pilot.design.random) is not None:  # the ratio goes with the scale of the weights
        random = replace(random, ratio=random.ratio * weights.mean())
    rows = IndexRows(
        summaries(data.features), targets, weights / weights.mean(), random, variances, predictor.basis @ axes
    )

    left, singular_values, right = np.linalg.svd(rows.inputs - rows.inputs.mean(axis=0), full_matrices=False)
    rank = int((singular_values > 1e-7 * singular_values[0]).sum())
    whitened, whitening = (
        left[:, :rank] * np.sqrt(len(left)),
        right[:rank].T / singular_values[:rank] * np.sqrt(len(left)),
    )
    # In whitened coordinates w the pilot is b'w + w'Aw, whose mean squared gradient is bb' + 4AA.
    factors = np.linalg.lstsq(whitened, products.summaries(data.features))[0]
    second = predictor.weights[len(predictor.weights) - len(products.first) :] @ axes
    linear = pilot.design.columns[:, : len(predictor.weights) - len(second)]
    slopes = np.linalg.lstsq(whitened, linear @ predictor.weights[: linear.shape[1]] @ axes)[0]
    halves = (factors[:, products.first] * second.T[:, None]) @ factors[:, products.second].T
    hessians = halves + halves.mT
    starts = np.linalg.eigh(slopes @ slopes.T + (hessians @ hessians).sum(axis=0))[1][:, ::-1]
    return rows, standardised(rows.inputs, whitening @ starts)
