"""Write the report."""

from pathlib import Path

from curvelearn.data.types import ColumnLike, InputsLike, PathLike, ResponseLike
from curvelearn.explain.out_of_sample import assess, linear_rmse
from curvelearn.models.base import CurveModel
from curvelearn.models.ensemble.regressor import CurveRegressor
from curvelearn.preprocessing.outliers.table import outlier_lines
from curvelearn.preprocessing.splitters import GroupsLike
from curvelearn.report.section import LEVEL, Section
from curvelearn.report.templates import write_page
from curvelearn.report.wording import describe
from curvelearn.runtime.atomic import check_writable

MAX_LISTED_INPUTS = 60


def write_report(
    model: CurveModel,
    X: InputsLike,
    y: ResponseLike,
    path: PathLike,
    groups: GroupsLike | None = None,
    *,
    sample_weight: ColumnLike | None = None,
    unseen: bool = False,
) -> Path:
    """Write one self-contained HTML page on a fitted model, in which every score is out of sample.

    It is quickest for a freshly fitted CurveRegressor. Any other model, and a loaded one, is cross-validated again.

    Parameters
    ----------
    model : a fitted model
    X, y, groups, sample_weight : what was passed to `fit`; or new data, with `unseen=True`
    path : the file to write, which is replaced only once the page is whole
    unseen : bool
        The model was trained on none of these rows, so report on it as it is.
    """
    target = check_writable(path)
    found = assess(model, X, y, groups, sample_weight=sample_weight, unseen=unseen)
    assessments = found.values() if isinstance(found, dict) else [found]
    sections = [Section(own, linear_rmse(own), isinstance(model, CurveRegressor)) for own in assessments]
    inputs, outliers = model.encoder_.match(X), model.outliers_
    return write_page(
        "page.html",
        target,
        sections=sections,
        model_name=type(model).__name__,
        n_rows=len(inputs),
        n_inputs=len(inputs.columns),
        responses=[describe(section.name, section.response) for section in sections],
        inputs=[describe(*item) for item in list(inputs.columns.items())[:MAX_LISTED_INPUTS]],
        n_bad=len(outliers),
        bad_readings=outlier_lines(outliers)[:MAX_LISTED_INPUTS],
        level=LEVEL,
    )
