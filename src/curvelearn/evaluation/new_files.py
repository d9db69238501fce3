"""A fitted model against the actual responses in new files."""

from typing import Any, NamedTuple

import numpy as np

from curvelearn.data.checks import listing, warn
from curvelearn.evaluation.scores import errors, r_squared, rmse
from curvelearn.io.cases import Cases
from curvelearn.io.saved import for_each_site, groups_for, single_models
from curvelearn.preprocessing.site_scales import site_factors


class Scores(NamedTuple):
    """Over the observed points but the `n_bad` bad readings.

    The mean curve is that of training, at each site. `coverage` is NaN without a band.
    """

    n_curves: int
    n_points: int
    n_bad: int
    rmse: float
    mean_curve_rmse: float
    mean_absolute_error: float
    r_squared: float
    coverage: float


def scores(model: Any, cases: Cases, level: float | None = None, simultaneous: bool = False) -> dict[str, Scores]:
    """The scores of each response that the cases have."""
    _check_fair(cases)

    def predict(own: Any, rows: Cases) -> dict[str, Any]:
        singles = dict(zip(cases.recipe.responses, single_models(own).values(), strict=True))
        return {name: _at_actual(singles[name], rows, y, level, simultaneous) for name, y in rows.responses.items()}

    results = {}
    for name, (actual, predicted, mean_curve, *band) in for_each_site(model, cases, predict).items():
        n_curves, rows = int(np.count_nonzero(actual.n_observed)), np.arange(len(actual)).repeat(actual.n_observed)
        score, coverage = r_squared(actual, predicted, np.ones(len(cases))), np.nan
        if band:
            missed = (errors(actual, band[0]) < 0) | (errors(actual, band[1]) > 0)
            coverage = 1 - (len(np.unique(rows[missed])) / n_curves if simultaneous else missed.mean())
        results[name] = Scores(
            n_curves,
            len(rows),
            int(cases.responses[name].n_observed.sum()) - len(rows),
            rmse(actual, predicted),
            rmse(actual, mean_curve),
            float(np.abs(errors(actual, predicted)).mean()),
            score,
            float(coverage),
        )
    return results


def _check_fair(cases: Cases) -> None:
    """Say what the scores leave out, and what may flatter them."""
    if log := cases.log:
        trained = (log.numbers >= log.calendar.first) & (log.numbers <= log.calendar.last)
        if trained.any():
            warn(
                f"{trained.sum():,} of the {len(cases):,} periods are from the time of training, so the score may "
                "flatter."
            )
    if absent := [name for name in cases.recipe.responses if name not in cases.responses]:
        warn(f"The files lack the response {listing(absent)}, so it is not scored.")
    for name, actual in cases.responses.items():
        seen = actual.n_observed > 0
        if not seen.any():
            raise ValueError(f"The response {name!r} has no value in these files, so there is nothing to score.")
        if not seen.all():
            warn(f"{name!r} has no value for {listing(cases.ids[~seen])}, which are not scored.")


def _at_actual(single: Any, cases: Cases, actual: Any, level: float | None, simultaneous: bool) -> list[Any]:
    """The response less its bad readings; and at its points the prediction, the mean curve of training and any band."""
    encoder, inputs = single.response_, single._inputs(cases.X)
    groups = groups_for(single, cases)
    actual, predicted = single._scored(inputs, actual, groups)
    target = encoder.target(actual, inputs)
    mean_curve = target.wrap(target.sample(np.outer(site_factors(encoder.site_scale, inputs), encoder.fpca.mean)))
    band = () if level is None else single.predict_band(inputs, level, simultaneous, at=actual, groups=groups)
    return [actual, predicted, mean_curve, *band]
