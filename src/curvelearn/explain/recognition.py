"""Whether some data are those that a model was fitted on. A model keeps no list of its rows to look them up in."""

from typing import Any

import numpy as np

from curvelearn._typing import Array
from curvelearn.cores import on_cores_if_slow
from curvelearn.data.rows import thinned
from curvelearn.encoded.features import CategoryCode, InputEncoder
from curvelearn.explain.probing import Predict
from curvelearn.explain.tested import Rows, Tested
from curvelearn.functional.fpca import FPCA
from curvelearn.models.base import CurveModel

CHECKED_ROWS = 200


def same_response(model: CurveModel, data: Rows) -> bool:
    return _same_code(model.response_.fpca, FPCA.fit(data.at_common_scale(model.response_)))


def same_inputs(model: CurveModel, data: Rows) -> bool:
    codes = InputEncoder.fit(data.inputs, False, model.encoder_.site_scales).codes
    return all(_same_code(code, codes[name]) for name, code in model.encoder_.codes.items())


def predictions_follow(tested: Tested) -> bool:
    """Whether the inputs give the predictions that are held for them, judging by a sample of the rows."""
    model, checked = tested.model, thinned(tested, CHECKED_ROWS)
    features, held = model.encoder_.encode(checked.data.inputs), checked.predictions

    def gaps(share: tuple[Predict, Array]) -> Array:
        predict, rows = share
        return np.abs(predict(features[rows]) - held[rows]).max(axis=1)

    largest = np.concatenate(on_cores_if_slow(gaps, checked.shares()))
    # Large tables are held in single precision, which can send the odd row down another branch of a tree.
    return bool(np.mean(largest > 1e-3 * model.response_.fpca.spread) <= 0.01)


def _same_code(fitted: Any, other: Any) -> bool:
    """Whether two codes were learnt from the same values. Their means and spreads serve as a fingerprint."""
    if type(fitted) is not type(other) or isinstance(fitted, CategoryCode):
        return bool(fitted == other)
    if np.shape(fitted.mean) != np.shape(other.mean):
        return False
    gaps = np.append(fitted.mean - other.mean, fitted.spread - other.spread)
    return bool(np.abs(gaps).max() <= 1e-6 * fitted.spread + 1e-12 * np.abs(fitted.mean).max())
