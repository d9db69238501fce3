"""Which members the blend tries, in which order, for each level of effort."""

from typing import Any

import numpy as np
from sklearn.base import clone

from curvelearn.data.rows import subsample
from curvelearn.models.ensemble.boosting import BoostingRegressor
from curvelearn.models.ensemble.stacking import Entry, Stack
from curvelearn.models.ensemble.trees import TreesRegressor
from curvelearn.models.ensemble.windows import WindowRegressor, on_response_grid
from curvelearn.models.gaussian.components import ComponentKernelRegressor
from curvelearn.models.gaussian.kernel import KernelRegressor
from curvelearn.models.neural.gated import GatedNetworkRegressor
from curvelearn.models.neural.model import compiling_ahead
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.splitters import GroupFolds

EFFORTS = ("low", "normal", "high")
ONE_FOLD_ABOVE, ONE_FOLD_OF_SURFACES_ABOVE, MAX_HELD_OUT = 5_000, 500, 4_000
ENOUGH_ROWS = 100_000  # for members whose size is fixed; only the gated network goes on gaining
MIN_NETWORK_ROWS = 40
CLEARLY_NONLINEAR = 0.8  # the kernel's squared error over the linear model's
MANY_ZEROS = 0.1  # of the counts; with fewer, a member with the log link gained 1% and cost half as much time again
NEARLY_DETERMINED = 0.15  # the kernel's squared error over the mean curve's
MAX_COMPONENT_KERNEL_ROWS = 1_000
WINDOW_CELLS = 250_000  # rows times points
LOCAL_CELLS = 2 * 10**6  # rows times input curves times points that the local term trains on


def _has_many_zeros(data: Dataset) -> bool:
    some = subsample(data, 1_000)
    return bool(np.average(some.response.decode(some.values) < 1e-3, weights=some.cell_weights) >= MANY_ZEROS)


def default_splitter(data: Dataset) -> GroupFolds | None:
    """One split, where that tests plenty of rows and training is dear. Otherwise None, for the usual five folds."""
    if len(data) <= (ONE_FOLD_OF_SURFACES_ABOVE if data.has_surfaces else ONE_FOLD_ABOVE):
        return None
    return GroupFolds(1, data.time_ordered, [data.seed, 2], test_share=min(0.15, MAX_HELD_OUT / len(data)))


def add_default_members(stack: Stack, effort: str, family: dict[str, Any], by_least_squares: bool) -> None:
    """Cheap members come first, and what they show decides which dearer ones are worth trying.

    Those that can take the settings of the `family` do; or, `by_least_squares`, only one more member does, where
    zeros are many or subjects' effects will multiply the prediction.
    """
    settings = {} if by_least_squares else family
    data, high = stack.data, effort == "high"
    kernel = KernelRegressor(learning_rows=800, evaluations=50, max_centres=3000) if high else KernelRegressor()
    repeats = 3 if high else 2 if len(stack.folds) == 1 else 1
    gated = GatedNetworkRegressor(repeats=repeats, **settings)
    local = clone(gated).set_params(layers=1, gated=False, local=True, learning_rate=0.015, weight_decay=0.1)
    tries_local = effort != "low" and len(data) >= MIN_NETWORK_ROWS and not data.response.support.is_surface
    with compiling_ahead(data) as compile_ahead:
        if tries_local:
            compile_ahead(local)
        linear = stack.add(Entry("linear", make_model("linear", **settings), most_rows=ENOUGH_ROWS))
        plain = stack.add(Entry("kernel", kernel, most_rows=ENOUGH_ROWS))
        if by_least_squares and (data.has_subjects or _has_many_zeros(data)):
            name = "linear" if effort == "low" or data.has_surfaces else "additive"
            stack.add(Entry(f"{name}, log link", make_model(name, **family), most_rows=ENOUGH_ROWS // 5))
        if on_response_grid(data):
            stack.add(Entry("window", WindowRegressor(), most_rows=max(500, WINDOW_CELLS // data.values.shape[1])))
        if effort == "low":
            return
        noise_free = plain.loss < NEARLY_DETERMINED * stack.mean_curve[stack.trial].loss and not data.encoder.functions
        if (noise_free or high) and len(data) <= MAX_COMPONENT_KERNEL_ROWS:
            stack.add(Entry("kernel by component", ComponentKernelRegressor()))
        tries_gated = len(data) >= MIN_NETWORK_ROWS and (high or plain.loss < CLEARLY_NONLINEAR * linear.loss)
        if tries_gated:
            compile_ahead(gated)
        if not data.has_surfaces:
            stack.add(Entry("additive", make_model("additive", **settings), most_rows=ENOUGH_ROWS // 5))
        stack.add(Entry("trees", TreesRegressor(trees=80 if high else 24), raced=True, most_rows=20_000))
        if data.has_surfaces:
            stack.add(Entry("ffbnn", make_model("ffbnn", **settings)))
        if tries_local:
            most_rows = max(2_000, LOCAL_CELLS // (64 * max(1, len(data.encoder.functions) // 8)))
            stack.add(Entry("local network", local, raced=True, most_rows=most_rows))
        if tries_gated:
            stack.add(Entry("gated network", gated, raced=True))
    if high and not data.has_surfaces:
        stack.add(Entry("boosting", BoostingRegressor(trees=200, most_points=30_000), raced=True))
        for name in ("quadratic", "ffbnn" if data.encoder.functions else "nnbr"):
            stack.add(Entry(name, make_model(name, **settings), most_rows=50_000))
