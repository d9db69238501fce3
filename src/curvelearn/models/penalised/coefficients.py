"""The coefficients of a linear term as curves or surfaces in the user's units."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import FunctionalData, as_categories
from curvelearn.functional.grid import Grid, effect_surface, shown_points
from curvelearn.models.penalised.regression import TermsPredictor
from curvelearn.models.penalised.terms import (
    ConcurrentTerm,
    HistoricalTerm,
    IntegralTerm,
    InteractionTerm,
    ScalarTerm,
    column_slices,
)
from curvelearn.preprocessing.encoders import CategoryEncoder, InputEncoder
from curvelearn.preprocessing.response import ResponseEncoder

LinearTerm: TypeAlias = ScalarTerm | InteractionTerm | IntegralTerm | ConcurrentTerm | HistoricalTerm
Between: TypeAlias = Sequence[Hashable] | None  # two levels of a category

KINDS = {
    ScalarTerm: "scalar",
    InteractionTerm: "interaction",
    IntegralTerm: "integral",
    ConcurrentTerm: "concurrent",
    HistoricalTerm: "historical",
}


@dataclass(frozen=True)
class CoefficientMap:
    """One term's coefficient as a linear map of the solver's: left @ coefficients[rows] @ right', masked."""

    is_local: bool
    rows: slice
    left: Array
    right: Array
    wrap: Callable[[Array], FunctionalData]
    mask: Array | float = 1.0

    def __call__(self, weights: Array, local: Array) -> Array:
        """Any leading axes of the coefficients are kept."""
        return self.left @ (local if self.is_local else weights)[..., self.rows, :] @ self.right.T * self.mask


def locate(predictor: TermsPredictor) -> dict[tuple[str, str], tuple[LinearTerm, slice]]:
    """Each term and its rows of coefficients, by the input's name and the kind of term."""
    terms: list[Any] = [*predictor.terms, *predictor.local_terms]
    places = column_slices(predictor.terms) + column_slices(predictor.local_terms)
    return {(term.name, KINDS[type(term)]): (term, rows) for term, rows in zip(terms, places, strict=True)}


def coefficient_map(
    term: LinearTerm,
    rows: slice,
    predictor: TermsPredictor,
    encoder: InputEncoder,
    response: ResponseEncoder,
    between: Between,
) -> CoefficientMap:
    """The map for a term whose coefficients are the solver's `rows`."""
    is_local, grid = isinstance(term, ConcurrentTerm | HistoricalTerm), response.support
    right = response.fpca.std * (predictor.outer if is_local else predictor.basis)
    if isinstance(term, ScalarTerm | InteractionTerm | ConcurrentTerm):
        left, ids = contrasts(term, encoder, between)
        return CoefficientMap(is_local, rows, left, right, partial(Grid(grid.axes, term.name).wrap, ids=ids))
    check_between(term.name, encoder, between)
    column_encoder = encoder.functions[term.name]
    volume = np.prod([axis.length for axis in column_encoder.support.axes])
    left = term.projection / (column_encoder.support.weights[:, None] * column_encoder.std * volume)
    if column_encoder.support.is_surface or grid.is_surface:
        return CoefficientMap(is_local, rows, left, right, partial(_stack, column_encoder.support, grid, term.name))
    source, s, t = column_encoder.support.axis, shown_points(column_encoder.support.axis), shown_points(grid.axis)
    mask = (term.starts[t] <= s[:, None]) & (s[:, None] < term.stops[t]) if isinstance(term, HistoricalTerm) else 1.0
    wrap = partial(effect_surface, term.name, source, source.points[s], grid)
    return CoefficientMap(is_local, rows, left[s], right[t], wrap, mask)


def _stack(source: Grid, response: Grid, name: str, values: Array) -> FunctionalData:
    """With surfaces on either side: a function of the input's point for each point of the response."""
    if source.is_surface:
        return Grid(source.axes, name).wrap(values.T, None if response.is_surface else response.axis.points)
    return Grid(response.axes, name).wrap(values, source.axis.points)


def check_between(name: str, encoder: InputEncoder, between: Between) -> None:
    if between is not None and not isinstance(encoder.encoders.get(name), CategoryEncoder):
        raise ValueError(f"between compares two levels of a category, but {name!r} is not a category.")


def contrasts(
    term: ScalarTerm | InteractionTerm | ConcurrentTerm, encoder: InputEncoder, between: Between, pairs: bool = False
) -> tuple[Array, list[str]]:
    """What turns a term's coefficients into effects in the user's units, (effects, columns), and their labels.

    With `pairs`, and always in an interaction, a category of two levels gives the second less the first.
    """
    if isinstance(term, InteractionTerm):
        sides = term.first, term.second
        compared = next((side for side in sides if _has_levels(encoder.scalars[side.name], between)), term.first)
        (first, a), (second, b) = (contrasts(own, encoder, between if own is compared else None, True) for own in sides)
        return np.kron(first, second), [f"{one} : {other}" for one in a for other in b]
    check_between(term.name, encoder, between)
    own: Any = encoder.encoders[term.name]
    if not isinstance(own, CategoryEncoder):
        return np.eye(1, len(term.slopes) if isinstance(term, ScalarTerm) else 1) / (own.std or np.inf), [term.name]
    return _levels(own, term.name, own.levels[::-1] if pairs and between is None and len(own.levels) == 2 else between)


def _has_levels(column_encoder: object, between: Between) -> bool:
    if not isinstance(column_encoder, CategoryEncoder) or not isinstance(between, tuple | list):
        return False
    return bool((column_encoder.positions(as_categories(np.array(between, dtype=object))) >= 0).all())


def _levels(column_encoder: CategoryEncoder, name: str, between: Between) -> tuple[Array, list[str]]:
    """Each level against the average row, or one level against another."""
    if not column_encoder.levels:
        return np.zeros((1, 1)), [name]
    effects = column_encoder.encode(np.array(column_encoder.levels, dtype=object), name)
    labels = ["(missing)" if level is None else level for level in column_encoder.levels]
    if between is None:
        return effects, labels
    is_pair = isinstance(between, tuple | list) and len(between) == 2
    positions = column_encoder.positions(as_categories(np.array(between, dtype=object))) if is_pair else np.array([-1])
    if (positions < 0).any():
        raise ValueError(
            f"between must be two of the levels of {name!r}, {listing(column_encoder.levels, 20)}, not {between!r}."
        )
    first, second = positions
    return effects[[first]] - effects[[second]], [f"{labels[first]} - {labels[second]}"]
