"""Predict whole curves from curves, numbers and categories.

Names load on first use, so that importing the package, and `curvelearn --help`, stay quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

_HOMES = {
    "Curves": "data.curves",
    "Surfaces": "data.surfaces",
    "FPCA": "functional.fpca",
    "Aligner": "preprocessing.aligner",
    "CurveRegressor": "models.ensemble.regressor",
    "DirectNetworkRegressor": "models.neural.continuous",
    "BasisNetworkRegressor": "models.neural.continuous",
    "KernelRegressor": "models.gaussian.kernel",
    "CoefficientNetworkRegressor": "models.neural.coefficient",
    "GridNetworkRegressor": "models.neural.baselines",
    "ScoreNetworkRegressor": "models.neural.baselines",
    "LinearRegressor": "models.penalised.linear",
    "AdditiveRegressor": "models.penalised.additive",
    "QuadraticRegressor": "models.penalised.quadratic",
    "IndexRegressor": "models.penalised.index",
    "GatedNetworkRegressor": "models.neural.gated",
    "Forecaster": "forecasting.forecaster",
    "Backtest": "forecasting.result",
    "OutsideRangeWarning": "models.base",
    "OutlierWarning": "preprocessing.outliers.table",
    "OutOfFold": "evaluation.out_of_fold",
    "fit_together": "models.neural.model",
    "fit_by": "sites.fitting",
    "SiteStore": "sites.store",
    "compare": "evaluation.compare",
    "cut_periods": "io.reading",
    "read_files": "io.reading",
    "make_model": "models.registry",
    "write_report": "report.page",
    "write_backtest_report": "report.backtest",
    "load": "loading",
}
_SUBPACKAGES = ["datasets", "explain", "plot"]

__all__ = [*_HOMES, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"curvelearn.{name}")
    if name in _HOMES:
        return getattr(import_module(f"curvelearn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'curvelearn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
