"""A fitted model's predictions for new files, with all that is written beside them."""

from collections.abc import Sequence
from typing import Any

from curvelearn.files.cases import Cases
from curvelearn.serving.saved import for_each_site


def predictions(
    model: Any,
    cases: Cases,
    level: float | None = None,
    simultaneous: bool = False,
    at: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """The arguments of `prediction_blocks`. Any responses that the cases have are taken as given."""

    def predict(own: Any, rows: Cases) -> dict[str, Any]:
        where = {"at": at} | ({"given": _as_given(own, rows)} if rows.responses else {})
        results = {"predicted": own.predict(rows.X, **where)}
        if level is not None:
            results["band"] = own.predict_band(rows.X, level, simultaneous, **where)
        if hasattr(own, "outside_range"):
            results["outside"] = own.outside_range(rows.X)
        return results

    return for_each_site(model, cases, predict)


def _as_given(model: Any, cases: Cases) -> Any:
    if model.responses_ is None:
        return cases.y
    return {name: cases.responses[str(name)] for name in model.responses_ if str(name) in cases.responses}
