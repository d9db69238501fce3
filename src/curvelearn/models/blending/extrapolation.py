"""What the held-out rows say about inputs at the edge of the training range, and beyond it."""

from dataclasses import replace

import numpy as np

from curvelearn.encoded.dataset import Dataset
from curvelearn.encoded.splits import Fold
from curvelearn.models.blending.combined import Continued
from curvelearn.models.blending.reach import TRUSTED, Reach

TEST_REACH, FAR_REACH = 0.6, 1.6  # multiples of the farthest training value
MOST_TESTED_ROWS = 500  # in each fold
MOST_USUAL_EXCESS = 0.5  # of the training range


def tested_reach(data: Dataset, folds: list[Fold], blends: list[Continued]) -> Reach:
    """The range of all the rows, with the margins that each fold's blend bears out."""
    reach = Reach.fit(data.encoder, data.features)
    return replace(reach, trusted=_trusted(data, folds, blends), usual=_usual_excess(data, folds, blends))


def _trusted(data: Dataset, folds: list[Fold], blends: list[Continued]) -> float:
    """How far members may extrapolate: further, if the response steepens and they follow it as no line does.

    The test is on the outermost held-out rows, against a straight line from well inside them.
    """
    own_error = line_error = steepening = 0.0
    for blend, fold in zip(blends, folds, strict=True):
        early = blend.trusting(TEST_REACH)
        rows = fold.test[early.reach.pull_back(data.features[fold.test])[0]][:MOST_TESTED_ROWS]
        if len(rows):
            features, actual, weights = data.features[rows], data.values[rows], data.cell_weights[rows]
            edge, line = blend.inner.predict(early.reach.pull_back(features)[1]), early.predict(features)
            own_error += (weights * (blend.inner.predict(features) - actual) ** 2).sum()
            line_error += (weights * (line - actual) ** 2).sum()
            steepening += (weights * (actual - line) * (line - edge)).sum()
    return FAR_REACH if steepening > 0 and own_error < line_error / 2 else TRUSTED


def _usual_excess(data: Dataset, folds: list[Fold], blends: list[Continued]) -> float:
    """Zero, unless most held-out rows lie outside their fold's range by chance alone."""
    if data.time_ordered:
        return 0.0
    excesses = [blend.reach.excess(data.features[fold.test]) for blend, fold in zip(blends, folds, strict=True)]
    return min(2 * float(np.median(np.concatenate(excesses).max(axis=1, initial=0))), MOST_USUAL_EXCESS)
