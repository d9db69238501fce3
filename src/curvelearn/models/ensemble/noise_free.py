"""Whether the rows are the runs of a simulator with no noise."""

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.evaluation.out_of_fold import OutOfFold
from curvelearn.functional.families import Family
from curvelearn.models.base import predict_in_blocks
from curvelearn.models.ensemble.runs import kernel_member
from curvelearn.models.ensemble.stacking import Stack
from curvelearn.preprocessing.dataset import Dataset

FEWEST_RUNS, MAX_RUNS = 15, 2_000
# Of the Gaussian process's RMSE. Held out, over the mean curve's: the most, and so little that noise cannot matter.
MOST_UNEXPLAINED, NEGLIGIBLE = 0.6, 0.005
# And over the held-out RMSE: that on its own rows, along the two leading components; and that of white noise.
MOST_LEFT_IN_SAMPLE, MOST_WHITE = 0.1, 0.1


def check_runs(setting: bool | str, data: Dataset) -> None:
    """Refuse `noise_free=True` for data that cannot be taken so."""
    if setting == "auto" or not setting:
        return
    if len(data) > MAX_RUNS or data.has_subjects:
        raise ValueError(
            f"noise_free takes at most {MAX_RUNS:,} runs, with no groups, and the data have {len(data):,} rows in "
            f"{data.n_groups:,} groups. Leave it as 'auto'."
        )
    if len(rows := _conflicting_rows(data)):
        raise ValueError(
            f"noise_free is set, but row {listing(data.source.response.labels[rows])} repeats the inputs of an earlier "
            "row with another response. Add the input in which they differ, or leave it as 'auto'."
        )


def _conflicting_rows(data: Dataset) -> Array:
    _, firsts, sets = np.unique(data.features.checksums().round(10), return_index=True, return_inverse=True)
    return data.rows[np.abs(data.filled - data.filled[firsts[sets]]).max(axis=1) > 1e-6]


def is_noise_free(setting: bool | str, stack: Stack, data: Dataset, family: Family) -> bool:
    """For "auto": whether the Gaussian process predicts well, and chooses to pass nearly through the training rows."""
    if setting != "auto":
        return bool(setting)
    if data.time_ordered or data.has_subjects or not family.is_gaussian or not FEWEST_RUNS <= len(data) <= MAX_RUNS:
        return False
    if not (found := kernel_member(stack)) or not found[0].record.loss < MOST_UNEXPLAINED**2 * stack.mean_curve.loss:
        return False
    if len(_conflicting_rows(data)):
        return False
    record, components = found[0].record, data.response_components(2)[1]
    left = data.filled - predict_in_blocks(found[1], data.features, data.values.shape[1])
    in_sample, held_out = (np.mean((errors @ components.T) ** 2) for errors in (left, record.errors))
    interpolates = in_sample < MOST_LEFT_IN_SAMPLE**2 * held_out or record.loss < NEGLIGIBLE**2 * stack.mean_curve.loss
    return bool(interpolates and in_sample < held_out / 4 and _white_noise(record) < MOST_WHITE * np.sqrt(record.loss))


def _white_noise(record: OutOfFold) -> float:
    """Its standard deviation along the error curves, from fourth differences. Their median ignores a shock."""
    differences = np.diff(np.where(record.cell_weights > 0, record.errors, np.nan), 4)
    if np.isnan(differences).all():
        return np.inf if differences.size else 0.0
    return float(np.nanmedian(np.abs(differences)) / (0.6745 * np.sqrt(70)))  # its value for unit normal noise
