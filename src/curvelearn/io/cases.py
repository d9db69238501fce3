"""The rows that were read from files, as a model takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.data.inputs import Column, FunctionalData
from curvelearn.io.formats import Files
from curvelearn.io.logs import Log
from curvelearn.io.recipe import Recipe

# What `predict` and `predict_band` return: for one response, or for several by name.
Predictions: TypeAlias = FunctionalData | Array | Mapping[str, FunctionalData | Array]
BandEdges: TypeAlias = Sequence[FunctionalData] | Mapping[str, Sequence[FunctionalData]]


@dataclass(eq=False)
class Cases:
    """What was read, with rows matched by id: ready for `model.fit(cases.X, cases.y, groups=cases.groups)`.

    Attributes
    ----------
    X : dict of named columns
    responses : dict of the responses by name; `y` is the only one, or this dict if there are several
    ids, groups : (n,) arrays; `groups` may be None
    roles, layouts : what became of each column, and how each file is laid out, in words
    recipe : how to read new files the same way
    """

    X: dict[str, Column]
    responses: dict[str, Any]
    ids: Array
    recipe: Recipe
    groups: Array | None = None
    roles: dict[str, str] = field(default_factory=dict)
    log: Log | None = None
    layouts: dict[str, str] = field(default_factory=dict)

    @property
    def y(self) -> Any:
        return self.responses if len(self.recipe.responses) > 1 else next(iter(self.responses.values()), None)

    @property
    def time_ordered(self) -> bool:
        return self.recipe.settings.time_ordered or self.log is not None

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array | slice) -> Self:
        """Some of the rows."""
        X, responses = ({name: part[rows] for name, part in parts.items()} for parts in (self.X, self.responses))
        groups = None if self.groups is None else self.groups[rows]
        return replace(
            self, X=X, responses=responses, ids=self.ids[rows], groups=groups, log=self.log and self.log[rows]
        )

    def __repr__(self) -> str:
        return f"Cases: {len(self):,} rows, {listing(self.responses)} from {listing(self.X, 20)}"

    def read(self, files: Files, **options: Any) -> "Cases":
        """New files or DataFrames, read the same way for predicting. See `read_new` for the options."""
        from curvelearn.io.new_data import read_new

        return read_new(self.recipe, files, **options)

    def to_frame(self, predicted: Predictions, band: BandEdges | None = None) -> pd.DataFrame:
        """Predictions for these rows as columns id, time, prediction; a log's have real time stamps."""
        from curvelearn.io.output import prediction_blocks

        return pd.concat([block.to_pandas() for block in prediction_blocks(self, predicted, band)], ignore_index=True)
