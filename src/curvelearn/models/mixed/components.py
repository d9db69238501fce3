"""What the subjects' effects say to a reader: each subject's curve, and the variances along the curve."""

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice
from curvelearn.functional.families import Rates
from curvelearn.models.mixed.effects import Rows, SubjectEffects
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.encoders import CategoryEncoder, InputEncoder
from curvelearn.preprocessing.splitters import GroupLabels


def variance_components(effects: SubjectEffects, encoder: InputEncoder) -> tuple[list[str], Array]:
    """The name of each random term, and its variance (terms, m).

    That is the mean square of the predicted effects, plus what remains unknown of them (one step of EM), so it can
    change along the curve as the data do. A category's is the mean over its levels.
    """
    design, (subject, *visit) = effects.design, effects.names
    known, width = effects.known, len(design.terms)
    subjects, curves = np.unique(known.subjects), []
    for term, name in enumerate([None, *design.slopes]):
        features = np.flatnonzero(design.terms == term)[: 1 if name is None or _unit(encoder, name) != 1 else None]
        absorbed = 1 / len(subjects) if term else effects.absorbed[1]
        moments = [_moment(effects, GroupLabels(subjects), np.eye(width)[feature], absorbed) for feature in features]
        curves.append(np.mean(moments, axis=0) / (1.0 if name is None else _unit(encoder, name)) ** 2)
    if effects.nested:
        visits = GroupLabels(*np.unique([known.subjects, known.visits], axis=1))
        curves.append(_moment(effects, visits, np.zeros(width), 0.0))
    return [subject, *(f"{subject}: {name}" for name in design.slopes), *visit], np.array(curves)


def _moment(effects: SubjectEffects, labels: GroupLabels, features: Array, absorbed: float) -> Array:
    """`absorbed` is the share of these effects' degrees of freedom that the population's fit took."""
    means, variances = effects.predict(
        Rows(labels, np.tile(features, (len(labels.subjects), 1))), labels.visits is not None
    )
    return np.mean(means**2 / (1 - absorbed) + variances, axis=0)


def within_variance(effects: SubjectEffects, data: Dataset, rates: Rates, mean: Array) -> Array:
    """(m,) the variance of a row about its subject's curve, given the population's `mean`; NaN where none was seen."""
    shifts, variances = effects.predict(Rows(data.labels, effects.design(data.features)))
    eta = effects.baseline(rates.family, mean) + shifts
    working, weights = rates.working(eta, variances)
    weights, fixed = np.broadcast_to(weights, eta.shape), effects.absorbed[0]
    totals = np.where(weights.any(axis=0), weights.sum(axis=0), np.nan)
    squares = (weights * ((working - eta) ** 2 + variances)).sum(axis=0) / totals
    # The population's curve was fitted to these rows too. What it took from the subjects' means is in `variances`.
    return squares / (1 - max(fixed - effects.absorbed[1] * data.n_groups / len(data), 0))


def subject_curves(effects: SubjectEffects, encoder: InputEncoder, slope: str | None) -> tuple[Array, Array]:
    """The known subjects in order of appearance, and the (subjects, m) intercept or slope of each."""
    design, subjects = effects.design, pd.unique(effects.known.subjects).astype(str)
    check_choice("slope", slope, [None, *design.slopes])
    features = np.flatnonzero(design.terms == [None, *design.slopes].index(slope))
    if slope is not None and isinstance(encoder.scalars[slope], CategoryEncoder) and len(features) > 1:
        raise ValueError(f"{slope!r} has more than two levels, so a subject has no one slope on it. Use predict.")
    rows = Rows(GroupLabels(subjects), np.tile(np.eye(len(design.terms))[features[0]], (len(subjects), 1)))
    return subjects.astype(object), effects.predict(rows, False)[0] / (1.0 if slope is None else _unit(encoder, slope))


def _unit(encoder: InputEncoder, name: str) -> float:
    """How much of an input one unit of its feature is."""
    return getattr(encoder.scalars[name], "std", 1.0)
