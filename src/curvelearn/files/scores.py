"""A fitted model against the actual responses in new files."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from curvelearn.data.checks import listing
from curvelearn.files.new_data import single_models
from curvelearn.files.recipe import Cases
from curvelearn.models.scoring import has_observations, observed, r_squared, rmse
from curvelearn.sites.store import SiteStore


class Scores(NamedTuple):
    """Over the observed points. The mean curve is that of training, at each site; `coverage` is NaN without a band."""

    n_curves: int
    n_points: int
    rmse: float
    mean_curve_rmse: float
    mean_absolute_error: float
    r_squared: float
    coverage: float


def scores(model: Any, cases: Cases, level: float | None = None, simultaneous: bool = False) -> dict[str, Scores]:
    """The scores of each response that the cases have."""
    results = {}
    for name, single in zip(cases.recipe.responses, single_models(model).values(), strict=True):
        if (actual := cases.responses.get(name)) is None:
            continue
        rows, values = observed(actual)
        seen = has_observations(actual)
        if not seen.any():
            raise ValueError(f"The response {name!r} has no value in these files, so there is nothing to score.")
        if not seen.all():
            warnings.warn(f"{name!r} has no value for {listing(cases.ids[~seen])}, which are not scored.", stacklevel=2)
        predicted, coverage = single.predict(cases.X, at=actual), np.nan
        if level is not None:
            band = single.predict_band(cases.X, level, simultaneous, at=actual)
            missed = (values < observed(band.lower)[1]) | (values > observed(band.upper)[1])
            coverage = 1 - (len(np.unique(rows[missed])) / seen.sum() if simultaneous else missed.mean())
        results[name] = Scores(
            int(seen.sum()),
            len(values),
            rmse(actual, predicted),
            rmse(actual, _mean_curve(single, cases, name)),
            float(np.abs(values - observed(predicted)[1]).mean()),
            r_squared(actual, predicted, np.ones(len(cases))),
            float(coverage),
        )
    return results


def _mean_curve(single: Any, cases: Cases, name: str) -> Any:
    if isinstance(single, SiteStore):
        return single.apply(lambda own, rows: _mean_curve(own, cases[rows], name), cases.X)
    code = single.response_
    target = code.target(cases.responses[name], single.encoder_.match(cases.X))
    return target.wrap(target.sample(np.broadcast_to(code.fpca.mean, (len(cases), code.support.size))))
