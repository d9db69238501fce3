"""Permutation importance: how the error grows when rows take part of their inputs from other rows."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import check_count
from curvelearn.data.inputs import Inputs
from curvelearn.data.rows import subsample
from curvelearn.data.types import Seed
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.explain.probing import Predict, Probe, encoded
from curvelearn.models.base import CurveModel, as_seed

USUAL_REPEATS = 3
IDLE_SHARE = 0.01  # of the greatest increase; a part that is surely below it gains nothing from more shuffles


class ShuffleSettings(TypedDict, total=False):
    repeats: int | None
    max_rows: int
    random_state: Seed


class Tested(NamedTuple):
    """The inputs of a record's rows, and for each of its folds the function that never saw them."""

    model: CurveModel
    inputs: Inputs
    record: OutOfFold
    by_fold: Sequence[Predict]


class Part(NamedTuple):
    """An input, or only the points of it in a mask."""

    name: str
    mask: Array | bool = True


def shuffled(tested: Tested, parts: list[Part], repeats: int | None, max_rows: int, random_state: Seed) -> pd.DataFrame:
    """For each part, the `increase` in RMSE and its `std_error`. With no `repeats`, idle parts are shuffled once."""
    count = USUAL_REPEATS if repeats is None else check_count("repeats", repeats, 1, 1_000)
    if len(tested.record) < 2:
        raise ValueError("Shuffling needs at least two rows with an observed response. Give more.")
    rows = subsample(np.arange(len(tested.record)), check_count("max_rows", max_rows, 2))
    errors = _SquaredErrors(tested._replace(inputs=tested.inputs[rows], record=tested.record[rows]))
    rng = np.random.default_rng(as_seed(random_state))
    donors = [_cycle(rng.permutation(len(errors.before))) for _ in range(count)]

    first = errors.after(parts, donors[:1])
    table = _increases(errors, first, donors[:1])
    reach = table["increase"].abs() + 2 * table["std_error"]
    again = np.flatnonzero(~(reach < IDLE_SHARE * table["increase"].max()) | (repeats is not None))
    if count > 1:
        later = errors.after([parts[number] for number in again], donors[1:])
        table.iloc[again] = _increases(errors, np.hstack([first[again], later]), donors)
    table.attrs["response"] = tested.model.response_.support.name
    return table


def _cycle(order: Array) -> Array:
    """For each row, the one before it in `order`, so that no row keeps its own value."""
    return np.roll(order, 1)[np.argsort(order)]


class _SquaredErrors:
    """Each row's weighted sum of squared errors, `before` and `after` shuffling, and the sum of those `weights`."""

    def __init__(self, tested: Tested) -> None:
        self.model, record = tested.model, tested.record
        self.features, self.groups = self.model.encoder_.encode(tested.inputs), record.groups
        self.actual, self.cell_weights = record.in_units(record.values), record.cell_weights
        self.weights = self.cell_weights.sum(axis=1)
        self.shares = [(tested.by_fold[k], np.flatnonzero(record.folds == k)) for k in np.unique(record.folds)]
        self.before = np.empty(len(record))
        for predict, rows in self.shares:
            self.before[rows] = self._of(predict(self.features[rows]), rows)

    def after(self, parts: list[Part], donors: list[Array]) -> Array:
        """(parts, donors, rows), where each row has taken the part from its donor."""
        model, variants = self.model, list(product(parts, donors))

        def values(variant: int, rows: Array) -> Array:
            part, donor = variants[variant]
            column = encoded(model, self.features, part.name)
            return np.where(part.mask, column[donor[rows]], column[rows])

        probe = Probe(model, self.features, [part.name for part, _ in variants], values)
        sums = np.empty((len(variants), len(self.before)))
        for batch, own in probe.run(self.shares, self._of):
            sums[batch.variants, batch.rows] = own
        return sums.reshape(len(parts), len(donors), -1)

    def _of(self, predicted: Array, rows: Array) -> Array:
        return (self.cell_weights[rows] * (predicted - self.actual[rows]) ** 2).sum(axis=-1)


def _increases(errors: _SquaredErrors, after: Array, donors: list[Array]) -> pd.DataFrame:
    """Growth in RMSE, for each part of `errors.after(parts, donors)`.

    The standard error is by the delta method. A row sways the result twice: as itself, and as a donor.
    """
    before, weights, groups = errors.before, errors.weights, errors.groups

    def rmse_and_influence(squares: Array) -> tuple[Array, Array]:
        mean = squares.mean(axis=(1, 2), keepdims=True) / weights.mean()
        rmse = np.sqrt(mean)
        return rmse.ravel(), (squares - mean * weights) / (2 * weights.sum() * np.where(rmse > 0, rmse, np.inf))

    def variance(by_row: Array) -> Array:
        sums = pd.DataFrame(by_row.T).groupby(groups).sum()
        return sums.var().to_numpy() * len(sums)

    (old, old_influence), (new, new_influence) = map(rmse_and_influence, (before[None, None], after))
    pairs = (new_influence - old_influence) / len(donors)
    taken = pairs.sum(axis=1)
    given = sum(pairs[:, repeat, np.argsort(donor)] for repeat, donor in enumerate(donors))
    counted_twice = np.square(pairs).sum(axis=(1, 2))
    std_error = np.sqrt(np.maximum(variance(taken + given) - counted_twice, variance(taken)))
    return pd.DataFrame({"increase": new - old, "std_error": std_error})
