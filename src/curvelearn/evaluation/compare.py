"""Models cross-validated on the same splits, with paired tests against a baseline."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.base import BaseEstimator

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, listing
from curvelearn.data.inputs import as_inputs, as_response, check_paired
from curvelearn.data.notices import holding_warnings
from curvelearn.data.types import ColumnLike, InputsLike, ResponseLike, Seed
from curvelearn.evaluation.problem import Problem
from curvelearn.models.base import CurveModel, OutsideRangeWarning, as_seed
from curvelearn.models.ensemble.outside import seeded
from curvelearn.models.registry import MODELS, make_model
from curvelearn.preprocessing.dataset import as_weights
from curvelearn.preprocessing.outliers.table import OutlierWarning
from curvelearn.preprocessing.splitters import GroupsLike, PassedGroups, SplitterLike
from curvelearn.runtime import progress
from curvelearn.runtime.parallel import map_tasks

MAX_REPEATS = 1_000
ModelsLike: TypeAlias = str | BaseEstimator | Sequence[str | BaseEstimator] | Mapping[str, str | BaseEstimator]
MEAN_CURVE = "mean_curve"


def compare(
    X: InputsLike,
    y: ResponseLike,
    models: ModelsLike = ("auto", "linear"),
    *,
    groups: GroupsLike | None = None,
    sample_weight: ColumnLike | None = None,
    time_ordered: bool = False,
    folds: int = 5,
    repeats: int = 1,
    cv: SplitterLike = None,
    baseline: str | None = None,
    test: str = "corrected",
    n_jobs: int | None = None,
    scheduler: Any = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Cross-validate models on the same splits, and test each against a baseline.

    Parameters
    ----------
    X, y, groups, sample_weight : as in a model's `fit`
    models : list of short names or estimators, or a dict of them by label
    time_ordered : bool
        Rows are in time order: predict each block of the later half from all before it. This also holds if
        any of the models has `time_ordered=True`.
    folds, repeats : int
        The folds, and how many times the rows are shuffled into them.
    cv : splitter or list of (train, test) positions, optional
        Takes the place of `folds`. Any of scikit-learn's splitters that needs no y will do.
    baseline : str, optional
        A model's label, or "mean_curve". By default "linear" if it is there, and otherwise the first model.
    test : "corrected" or "plain"
        The paired t-test over the splits. The correction of Nadeau and Bengio allows for their overlapping
        training sets; without it, p-values are too small.
    n_jobs : int, optional
        The number of local processes, or -1 for one a core.
    scheduler : str or distributed.Client, optional
        A Dask cluster. With neither argument, the active Dask client if there is one, and otherwise this process.
        The scores are the same wherever the fits run.
    random_state : int, optional
        Seeds the splits, and every model that has no seed of its own.

    Returns
    -------
    A DataFrame with a row for each model and a last one for the mean curve. Its columns are the mean held-out
    `rmse`, its standard deviation `std` over the splits, the `seconds` of one fit and prediction, the `difference`
    in RMSE from the baseline (negative is better) and its two-sided `p_value`. With several responses, the
    index is (response, model). `attrs` holds the `baseline`, the `test`, the `scheme`, every split's scores
    (`pd.DataFrame(table.attrs["splits"])`), and `n_bad`: how many bad readings the scores leave out. That is none if
    every model has `outliers="keep"`.
    """
    check_choice("time_ordered", time_ordered, (False, True))
    check_choice("test", test, ("corrected", "plain"))
    folds, repeats = check_count("folds", folds, 2), check_count("repeats", repeats, 1, MAX_REPEATS)
    seed = as_seed(random_state)
    estimators = labelled(models)
    time_ordered = time_ordered or any(getattr(model, "time_ordered", False) for model in estimators.values())
    if cv is not None and repeats > 1:
        raise ValueError("cv gives its own splits. Use repeats=1, with a splitter such as RepeatedKFold.")
    if time_ordered and repeats > 1:
        raise ValueError("Splits in time order are the same on every repeat. Use repeats=1, with more folds.")
    estimators = {label: configured(model, seed, time_ordered) for label, model in estimators.items()}
    if baseline is None:
        baseline = "linear" if "linear" in estimators else next(iter(estimators))
    check_choice("baseline", baseline, [*estimators, MEAN_CURVE])

    records, tasks = [], []
    problems = _problems(X, y, groups, sample_weight, estimators, time_ordered)
    for name, problem in problems.items():
        for number, fold in enumerate(problem.splits(folds if cv is None else cv, repeats, time_ordered, seed)):
            for label, model in (estimators | {MEAN_CURVE: None}).items():
                records.append(
                    ({"response": name} if isinstance(y, Mapping) else {}) | {"model": label, "split": number}
                )
                tasks.append(partial(problem.score, model, fold))
    names = [f"Model {record['model']!r}" for record in records]
    # The most extreme row is always outside the range of the split that tests it, and bad readings are named.
    with holding_warnings(OutsideRangeWarning), holding_warnings(OutlierWarning):
        for position, score in enumerate(map_tasks(tasks, n_jobs, scheduler, names)):
            records[position] |= score
            progress.report("Comparing", position + 1, len(tasks))

    scores = pd.DataFrame(records)
    if isinstance(y, Mapping):
        tables = {name: _summary(part, baseline, test) for name, part in scores.groupby("response", sort=False)}
        table = pd.concat(tables, names=["response"])
    else:
        table = _summary(scores, baseline, test)
    scheme = "forward in time" if time_ordered else "random" if groups is None else "grouped"
    scheme = scheme if cv is None else "from cv"
    table.attrs = {"baseline": baseline, "test": test, "scheme": scheme, "splits": records}
    table.attrs["n_bad"] = sum(problem.n_bad for problem in problems.values())
    return table


def _problems(
    X: Any, y: Any, groups: Any, sample_weight: Any, estimators: dict[str, Any], time_ordered: bool
) -> dict[Any, Problem]:
    """Each response by its name, checked before any model is fitted."""
    inputs, several = as_inputs(X), isinstance(y, Mapping)
    if several and not y:
        raise ValueError("y is an empty dict. Give at least one response.")
    passed, weights, problems = PassedGroups.of(groups, len(inputs)), as_weights(sample_weight, len(inputs)), {}
    screens = any(getattr(model, "outliers", "auto") == "auto" for model in estimators.values())
    for name, values in y.items() if several else [(None, y)]:
        response = as_response(values, f"Response {name!r}" if several else "y")
        check_paired(inputs, response, "response")
        for model in estimators.values():
            if isinstance(model, CurveModel):
                model._check(inputs, response)
        problems[name] = Problem.of(X, inputs, response, passed, weights, time_ordered, screens)
    return problems


def _paired_p_value(differences: Array, overlap: float) -> float:
    """The two-sided t-test that the mean is zero. `overlap` is test rows over training rows, or 0 for no correction."""
    mean, error = differences.mean(), np.sqrt((1 / len(differences) + overlap) * differences.var(ddof=1))
    return float(2 * stdtr(len(differences) - 1, -abs(mean) / error)) if error else float(mean == 0)


def _summary(scores: pd.DataFrame, baseline: str, test: str) -> pd.DataFrame:
    reference = scores.loc[scores["model"] == baseline, "rmse"].to_numpy()
    overlap = scores["n_test"].sum() / scores["n_train"].sum() if test == "corrected" else 0.0
    rows = {}
    for label, own in scores.groupby("model", sort=False):
        differences = own["rmse"].to_numpy() - reference
        rows[label] = {
            "rmse": own["rmse"].mean(),
            "std": own["rmse"].std(),
            "seconds": own["seconds"].mean(),
            "difference": differences.mean(),
            "p_value": np.nan if label == baseline else _paired_p_value(differences, overlap),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def labelled(models: ModelsLike) -> dict[str, Any]:
    """Each model by its label."""
    if isinstance(models, str) or not pd.api.types.is_list_like(models):
        models = [models]
    found: dict[str, Any] = {}
    for label, model in models.items() if isinstance(models, Mapping) else ((None, model) for model in models):
        estimator = make_model(model) if isinstance(model, str) else model
        if isinstance(model, type) or not all(hasattr(estimator, part) for part in ("fit", "predict", "get_params")):
            raise ValueError(f"models holds {model!r}. Give short names ({listing(MODELS, 20)}) or estimator objects.")
        stem = str(label) if label is not None else model.lower() if isinstance(model, str) else _short_name(model)
        if stem == MEAN_CURVE:
            raise ValueError(f"The label {MEAN_CURVE!r} is taken by the reference row. Choose another.")
        labels = (stem, *(f"{stem} ({number})" for number in range(2, len(found) + 2)))
        found[next(label for label in labels if label not in found)] = estimator
    if not found:
        raise ValueError("models is empty. Give at least one, such as ['linear'].")
    return found


def _short_name(model: Any) -> str:
    for name, (class_name, implied) in MODELS.items():
        is_ours = isinstance(model, CurveModel) and type(model).__name__ == class_name
        if is_ours and all(getattr(model, key) == value for key, value in implied.items()):
            return name
    return type(model).__name__


def configured(model: BaseEstimator, seed: int, time_ordered: bool) -> Any:
    """A copy that is seeded and, like any model inside it, knows whether rows are in time order."""
    ordered = [key for key in model.get_params() if key.split("__")[-1] == "time_ordered" and time_ordered]
    return seeded(model, seed).set_params(**dict.fromkeys(ordered, True))
