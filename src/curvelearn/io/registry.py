"""The classes that a model file may hold, and the tag that each is stored under.

A tag is part of the file format, and never changes. A class may move or be renamed: edit only its line here.
"""

from importlib import import_module

STORED = {
    "OutOfFold": "evaluation.out_of_fold.OutOfFold",
    "Forecaster": "forecasting.forecaster.Forecaster",
    "ForecastEngine": "forecasting.engine.Engine",
    "Featuriser": "forecasting.features.Featuriser",
    "Holidays": "forecasting.holidays.Holidays",
    "BoostingMember": "forecasting.members.boosting.Boosting",
    "CurveMember": "forecasting.members.curves.CurveMember",
    "ConcurrentMember": "forecasting.members.linear.Concurrent",
    "LassoMember": "forecasting.members.linear.Lasso",
    "PersistenceMember": "forecasting.members.linear.Persistence",
    "ProfileMember": "forecasting.members.linear.Profile",
    "PointNetwork": "forecasting.members.network.PointNetwork",
    "Memory": "forecasting.memory.Memory",
    "Panel": "forecasting.panel.Panel",
    "LogReader": "forecasting.reading.LogReader",
    "SiteScreens": "forecasting.screening.SiteScreens",
    "ErrorQuantiles": "forecasting.spread.ErrorQuantiles",
    "FoldEnsemble": "forecasting.stage.Ensemble",
    "Stage": "forecasting.stage.Stage",
    "Standardiser": "forecasting.standardiser.Standardiser",
    "Timeline": "forecasting.timeline.Timeline",
    "Basis": "functional.bases.Basis",
    "FPCA": "functional.fpca.FPCA",
    "Axis": "functional.grid.Axis",
    "Support": "functional.grid.Grid",
    "Patches": "functional.patches.Patches",
    "Calendar": "io.calendar.Calendar",
    "History": "io.lags.History",
    "Recipe": "io.recipe.Recipe",
    "FileSettings": "io.settings.FileSettings",
    "Role": "io.variables.Role",
    "Zone": "io.zones.Zone",
    "Blend": "models.ensemble.weights.Blend",
    "BoostedTrees": "models.ensemble.boosting.BoostedTrees",
    "BoostingPredictor": "models.ensemble.boosting.BoostingPredictor",
    "WindowPredictor": "models.ensemble.windows.WindowPredictor",
    "Continued": "models.ensemble.extrapolation.LinearExtrapolator",
    "Fading": "models.ensemble.drift.Fading",
    "Reach": "models.ensemble.extrapolation.TrainingRange",
    "Validation": "models.ensemble.summary.Validation",
    "AffinePredictor": "models.ensemble.outside.AffinePredictor",
    "UnsavedSetting": "models.ensemble.regressor.UnsavedSetting",
    "CurveRegressor": "models.ensemble.regressor.CurveRegressor",
    "Smoothed": "models.ensemble.smoothing.Smoothed",
    "Scale": "models.ensemble.transforms.ResponseTransform",
    "Rescaled": "models.ensemble.transforms.Untransformed",
    "Forest": "models.ensemble.trees.Forest",
    "Covariance": "models.gaussian.covariance.Covariance",
    "KernelPredictor": "models.gaussian.kernel.KernelPredictor",
    "KernelRegressor": "models.gaussian.kernel.KernelRegressor",
    "GridNetworkRegressor": "models.neural.baselines.GridNetworkRegressor",
    "ScoreNetworkRegressor": "models.neural.baselines.ScoreNetworkRegressor",
    "CoefficientPredictor": "models.neural.coefficient.CoefficientPredictor",
    "CoefficientNetworkRegressor": "models.neural.coefficient.CoefficientNetworkRegressor",
    "DirectNetworkRegressor": "models.neural.continuous.DirectNetworkRegressor",
    "BasisNetworkRegressor": "models.neural.continuous.BasisNetworkRegressor",
    "LayerBases": "models.neural.continuous_design.LayerBases",
    "ContinuousPredictor": "models.neural.continuous_design.ContinuousPredictor",
    "DenseInputs": "models.neural.dense.DenseInputs",
    "DenseLayers": "models.neural.dense.DenseLayers",
    "DensePredictor": "models.neural.dense.DensePredictor",
    "GatedPredictor": "models.neural.gated.GatedPredictor",
    "GatedNetworkRegressor": "models.neural.gated.GatedNetworkRegressor",
    "Layers": "models.neural.layers.Layers",
    "LocalLayout": "models.neural.local.LocalLayout",
    "SharedLayers": "models.neural.shared_layers.SharedLayers",
    "SurfacePredictor": "models.neural.surface_design.SurfacePredictor",
    "BentNumberTerm": "models.penalised.additive.NonlinearNumberTerm",
    "BentCurveTerm": "models.penalised.additive.NonlinearCurveTerm",
    "BentConcurrentTerm": "models.penalised.additive.NonlinearConcurrentTerm",
    "AdditiveRegressor": "models.penalised.additive.AdditiveRegressor",
    "Jackknife": "models.penalised.bands.Jackknife",
    "IndexTerm": "models.penalised.index.IndexTerm",
    "IndexRegressor": "models.penalised.index.IndexRegressor",
    "LinearRegressor": "models.penalised.linear.LinearRegressor",
    "TermsPredictor": "models.penalised.model.TermsPredictor",
    "Link": "models.penalised.pursuit.Link",
    "ProductTerm": "models.penalised.quadratic.ProductTerm",
    "QuadraticRegressor": "models.penalised.quadratic.QuadraticRegressor",
    "ValueSplines": "models.penalised.splines.ValueSplines",
    "Summaries": "models.penalised.summaries.Summaries",
    "ScalarTerm": "models.penalised.terms.ScalarTerm",
    "IntegralTerm": "models.penalised.terms.IntegralTerm",
    "ConcurrentTerm": "models.penalised.terms.ConcurrentTerm",
    "HistoricalTerm": "models.penalised.terms.HistoricalTerm",
    "Tempering": "preprocessing.asinh.AsinhTransform",
    "NumberCode": "preprocessing.encoders.NumberEncoder",
    "CategoryCode": "preprocessing.encoders.CategoryEncoder",
    "InputEncoder": "preprocessing.encoders.InputEncoder",
    "Horizon": "preprocessing.horizon.Horizon",
    "Profile": "preprocessing.outliers.rules.Profile",
    "Screen": "preprocessing.outliers.screen.Screen",
    "Screening": "preprocessing.outliers.screening.Screening",
    "Outliers": "preprocessing.outliers.table.Outliers",
    "ResponseCode": "preprocessing.response.ResponseEncoder",
    "SiteScale": "preprocessing.site_scales.SiteScale",
    "SiteEntry": "sites.store.SiteEntry",
    "SiteIndex": "sites.store.SiteIndex",
    "Calibration": "uncertainty.calibration.Calibration",
    "SpreadOfRows": "uncertainty.errors.SpreadOfRows",
    "ErrorModel": "uncertainty.errors.ResidualModel",
    "Donors": "uncertainty.missing.Donors",
    "ErrorLibrary": "uncertainty.residuals.ResidualSample",
    "Spread": "uncertainty.spread.Spread",
}
_TAGS = {f"curvelearn.{place}": tag for tag, place in STORED.items()}


def tag_of(cls: type) -> str:
    if (place := f"{cls.__module__}.{cls.__name__}") not in _TAGS:
        raise ValueError(
            f"A {cls.__name__} cannot be saved. Use numbers, text, lists, arrays, or a class in io/registry.py."
        )
    return _TAGS[place]


def class_of(tag: str) -> type:
    if tag not in STORED:
        raise ValueError(f"it names the unknown part {tag!r}")
    module, _, name = STORED[tag].rpartition(".")
    return getattr(import_module(f"curvelearn.{module}"), name)
