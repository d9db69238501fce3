"""Any of the package's models as a member, with one row for each period."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import clone

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Column, Inputs
from curvelearn.data.notices import holding_warnings
from curvelearn.forecasting.examples import Examples
from curvelearn.forecasting.gaps import filled
from curvelearn.forecasting.members.linear import Profile
from curvelearn.models.base import CurveModel
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import InputEncoder
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.response import ResponseEncoder
from curvelearn.preprocessing.splitters import Split

MOST_ROWS, LEAST_ROWS = 1_100, 12
INPUTS = re.compile(
    r"lag 1|profile|past \d+|known \d+( lag)?|day off( before| after)?|holiday|season \w+|year end|level|lead"
    r"|last anomaly|anomaly in the last 1/1"
)


@dataclass(frozen=True, eq=False)
class CurveMember:
    """Predicts a period's whole curve from the last one, the profile, the inputs' curves and the calendar."""

    encoder: InputEncoder
    response: ResponseEncoder
    predictors: list[Predictor]

    @classmethod
    def fit(cls, model: CurveModel, examples: Examples, folds: list[Array], rng: np.random.Generator) -> Self | Profile:
        rows = np.sort(np.argsort(examples.requests.periods, kind="stable")[-MOST_ROWS:])
        if len(rows) < LEAST_ROWS:
            return Profile()
        latest = examples[rows]
        # A curve that is partly observed at the origin is whole here, or a time might have no value in any row.
        observed = np.where(latest.features["distance"] > 0, np.nan, latest.features["lag 1"])
        response = Curves((filled(latest.target, observed) + latest.profile).astype(float))
        model = clone(model).set_params(outliers="keep", random_state=int(rng.integers(2**31)))
        with holding_warnings():  # they would speak of features that the user has never seen
            data = model._prepare(_inputs(latest), response)
            trains = [np.isin(rows[data.rows], train) for train in folds]
            splits = [Split(np.flatnonzero(train), np.flatnonzero(~train)) for train in trains]
            return cls(data.encoder, data.response, model.fit_folds(Folds(data, splits)).by_fold)

    def predict(self, examples: Examples, folds: Sequence[int]) -> Array:
        features = self.encoder.encode(_inputs(examples))
        values = self.response.decode(np.mean([self.predictors[fold].predict(features) for fold in folds], axis=0))
        grid = self.response.grid
        return self.response.support.resample(values, grid, True) - examples.features["profile"]


def _inputs(examples: Examples) -> Inputs:
    features = examples.features | {"lag 1": examples.features["lag 1"] + examples.features["profile"]}
    chosen = {name: column.astype(float) for name, column in features.items() if INPUTS.fullmatch(name)}
    columns: dict[str, Column] = {
        name: column[:, 0] if column.shape[1] == 1 else Curves(column) for name, column in chosen.items()
    }
    return Inputs(columns)
