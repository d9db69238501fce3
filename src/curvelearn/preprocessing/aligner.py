"""Curve registration as a scikit-learn transformer."""

from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from curvelearn._typing import Array
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import as_response
from curvelearn.data.rows import subsample
from curvelearn.data.types import CurvesLike
from curvelearn.functional import warping
from curvelearn.functional.fpca import FPCA

FEWEST_POINTS, TEMPLATE_ROWS = 8, 500


class Aligner(TransformerMixin, BaseEstimator):
    """Warps each curve's time so that its peaks and troughs line up with those of a template.

    `fit` learns the template, which is the mean of the aligned curves. A curve may differ from it in height and
    level. A warp is a shift and a piecewise linear stretch; beyond its ends, a curve keeps its end values, or wraps
    around if it is periodic. Gaps are filled first. Curves may be given in any form that `y` takes.

    Attributes
    ----------
    template_ : Curves, with one row
    """

    def fit(self, X: CurvesLike, y: object = None) -> Self:
        """Learn the template. `y` is not used."""
        curves = _as_curves(X)
        if (size := len(curves.grid)) < FEWEST_POINTS:
            raise ValueError(f"Aligning needs curves of at least {FEWEST_POINTS} points, and X has {size}.")
        self.fpca_ = FPCA.fit(curves, "X")
        values, grid = self.fpca_.complete(subsample(curves, TEMPLATE_ROWS)), self.fpca_.support
        self.reference_ = warping.Template.fit(values, grid.axis)
        mean = warping.aligned(values, self.reference_.delays(values), grid.axis).mean(axis=0, keepdims=True)
        self.template_ = grid.wrap(mean)
        return self

    def transform(self, X: CurvesLike) -> Any:
        """The aligned Curves, y(h(t))."""
        values, ids = self._completed(X)
        grid = self.fpca_.support
        return grid.wrap(warping.aligned(values, self.reference_.delays(values), grid.axis), ids)

    def warps(self, X: CurvesLike) -> Any:
        """The Curves h(t): the time at which each curve reaches what the template reaches at t."""
        values, ids = self._completed(X)
        grid = self.fpca_.support
        positions = warping.warps(self.reference_.delays(values), grid.axis)
        return grid.wrap(grid.axis.domain[0] + grid.axis.length * positions, ids).renamed("warp")

    def _completed(self, X: CurvesLike) -> tuple[Array, Array | None]:
        check_is_fitted(self)
        curves = _as_curves(X)
        return self.fpca_.complete(curves, "X"), curves.ids

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _as_curves(X: Any) -> Curves:
    if isinstance(X, pd.DataFrame) and X.shape[1] == 1:  # a table whose one column holds curves
        X = X.iloc[:, 0]
    if not isinstance(curves := as_response(X, "X"), Curves) or curves.holds_numbers:
        raise ValueError("Only curves can be aligned. Pass Curves, or an array of shape (rows, points).")
    return curves
