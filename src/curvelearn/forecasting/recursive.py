"""Predict several periods ahead with a model that has lags, each period from the predictions before it."""

from dataclasses import replace
from typing import Any

import numpy as np

from curvelearn.data.checks import listing, warn
from curvelearn.io.cases import Cases
from curvelearn.io.lags import lag_name
from curvelearn.io.saved import Saved, single_models


def with_lags_filled(model: Saved, cases: Cases) -> Cases:
    """The cases, with the model's prediction standing in for each earlier period that has no response yet."""
    log, histories = cases.log, cases.recipe.histories
    if log is None or not histories:
        return cases
    X: dict[str, Any] = dict(cases.X)
    models = dict(zip(cases.recipe.responses, single_models(model).values(), strict=True))
    # A link is a response, one of its lags, and for each row the row whose prediction fills that lag, or -1.
    links, unknown = [], np.zeros(len(cases), bool)
    for name in histories:
        for lag in log.settings.lag:
            column, source = lag_name(name, lag), log.keys().get_indexer(log.keys(lag))
            X[column] = X[column].with_table(X[column].values.copy())  # to be filled in below
            empty = np.isnan(X[column].values).all(axis=1)
            links.append((name, X[column], np.where(empty, source, -1)))
            unknown |= empty & (source < 0)
    period = log.calendar.period
    if all(np.isnan(curves.values).all() for _, curves, _ in links):
        raise ValueError(
            f"The model predicts each {period} from earlier {listing(histories)}, but the files have none from the "
            f"{period}s before {cases.ids[0]!r} (--lag {','.join(map(str, log.settings.lag))}). Add those rows."
        )
    waiting = np.any([source >= 0 for _, _, source in links], axis=0)
    if unknown.any():
        warn(
            f"The files lack the earlier {period}s that {listing(cases.ids[unknown])} would be predicted from, so an "
            f"average {period} stands in."
        )
    if waiting.any():
        warn(
            f"{listing(cases.ids[waiting])} follow {period}s with no {listing(histories)} yet, so predictions stand "
            "in for those. Expect larger errors there than the bands allow for."
        )
    while waiting.any():
        ready = waiting & ~np.any([(source >= 0) & waiting[source] for _, _, source in links], axis=0)
        for name, curves, source in links:
            if len(rows := np.flatnonzero(ready & (source >= 0))):
                earlier = {key: column[source[rows]] for key, column in X.items()}
                curves.values[rows] = models[name].predict(earlier, at=curves.grid).values
        waiting &= ~ready
    return replace(cases, X=X)
