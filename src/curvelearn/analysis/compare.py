"""Models cross-validated on the same splits, with paired tests against a baseline."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from curvelearn import progress
from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, listing
from curvelearn.data.inputs import Functions, Inputs, as_inputs, as_response, check_paired
from curvelearn.data.sample import Sample
from curvelearn.functional.support import support_of
from curvelearn.models.base import CurveModel, as_seed
from curvelearn.models.blend import OutsideRangeWarning
from curvelearn.models.dataset import MIN_ROWS, as_weights
from curvelearn.models.registry import MODELS, make_model
from curvelearn.models.response import ResponseCode, Target
from curvelearn.models.scoring import has_observations, observed
from curvelearn.models.splits import Fold, group_codes, make_folds
from curvelearn.parallel import map_tasks

MEAN_CURVE = "mean_curve"
MAX_REPEATS = 1_000


def compare(
    X: Any,
    y: Any,
    models: Any = ("auto", "linear"),
    *,
    groups: Any = None,
    sample_weight: Any = None,
    time_ordered: bool = False,
    folds: int = 5,
    repeats: int = 1,
    baseline: str | None = None,
    test: str = "corrected",
    n_jobs: int | None = None,
    scheduler: Any = None,
    random_state: Any = None,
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
    index is (response, model). `attrs` holds the `baseline`, the `test`, the `scheme`, and every split's
    scores: `pd.DataFrame(table.attrs["splits"])`.
    """
    check_choice("time_ordered", time_ordered, (False, True))
    check_choice("test", test, ("corrected", "plain"))
    folds, repeats = check_count("folds", folds, 2), check_count("repeats", repeats, 1, MAX_REPEATS)
    seed = as_seed(random_state)
    estimators = _estimators(models)
    time_ordered = time_ordered or any(getattr(model, "time_ordered", False) for model in estimators.values())
    if time_ordered and repeats > 1:
        raise ValueError("Splits in time order are the same on every repeat. Use repeats=1, with more folds.")
    estimators = {label: _configured(model, seed, time_ordered) for label, model in estimators.items()}
    if baseline is None:
        baseline = "linear" if "linear" in estimators else next(iter(estimators))
    check_choice("baseline", baseline, [*estimators, MEAN_CURVE])

    inputs, several = as_inputs(X), isinstance(y, Mapping)
    if several and not y:
        raise ValueError("y is an empty dict. Give at least one response.")
    tasks = []
    for name, response in y.items() if several else [(None, y)]:
        response = as_response(response, f"Response {name!r}" if several else "y")
        check_paired(inputs, response, "response")
        for model in estimators.values():
            if isinstance(model, CurveModel):
                model._check(inputs, response)
        problem = _Problem(
            X, inputs, response, group_codes(groups, len(inputs)), as_weights(sample_weight, len(inputs))
        )
        tasks += [
            ({"response": name} if several else {}, label, number, partial(_score, problem, model, fold))
            for number, fold in enumerate(problem.splits(folds, repeats, time_ordered, seed))
            for label, model in [*estimators.items(), (MEAN_CURVE, None)]
        ]

    records: list[dict[str, Any]] = []
    results = map_tasks((task[-1] for task in tasks), n_jobs, scheduler)
    for result, (response_key, label, number, _) in zip(results, tasks, strict=True):
        records.append(response_key | {"model": label, "split": number} | result)
        progress.report("Comparing", len(records), len(tasks))

    scores = pd.DataFrame(records)
    if several:
        tables = {name: _summary(part, baseline, test) for name, part in scores.groupby("response", sort=False)}
        table = pd.concat(tables, names=["response"])
    else:
        table = _summary(scores, baseline, test)
    scheme = "forward in time" if time_ordered else "random" if groups is None else "grouped"
    table.attrs = {"baseline": baseline, "test": test, "scheme": scheme, "splits": records}
    return table


def paired_p_value(differences: Array, overlap: float = 0.0) -> float:
    """The two-sided t-test that the mean is zero. `overlap` is test rows over training rows, or 0 for no correction."""
    from scipy.special import stdtr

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
            "p_value": np.nan if label == baseline else paired_p_value(differences, overlap),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


def _estimators(models: Any) -> dict[str, Any]:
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


def _configured(model: Any, seed: int, time_ordered: bool) -> Any:
    """A copy that is seeded and, like any model inside it, knows whether rows are in time order."""
    settings: dict[str, Any] = {}
    for key, value in model.get_params().items():
        if key.split("__")[-1] == "random_state" and value is None:
            settings[key] = seed % 2**32
        elif key.split("__")[-1] == "time_ordered" and time_ordered:
            settings[key] = True
    return clone(model).set_params(**settings)


@dataclass(frozen=True)
class _Problem:
    """The inputs, both as the user gave them and as checked, and one response."""

    X: Any
    inputs: Inputs
    y: Functions
    groups: Array
    weights: Array

    def splits(self, folds: int, repeats: int, time_ordered: bool, seed: int) -> list[Fold]:
        seen = has_observations(self.y)
        if not seen.all():
            message = f"The response has no observed value for {listing(self.y.labels[~seen])}, so they are not scored."
            warnings.warn(message, stacklevel=3)
        rows = np.flatnonzero(seen & (self.weights > 0))
        count, least = len(np.unique(self.groups[rows])), 4 if time_ordered else 2
        rng, splits = np.random.default_rng(seed), []
        for _ in range(repeats if count >= least else 0):
            splits += make_folds(self.groups[rows], folds, time_ordered, rng)
        if not splits or min(len(fold.train) for fold in splits) < MIN_ROWS:
            raise ValueError(
                f"There are too few curves to compare models: {len(rows)} with a response, in {count} groups. "
                f"Comparing needs {least} groups, and {MIN_ROWS} curves to train on in every split."
            )
        return [Fold(rows[fold.train], rows[fold.test]) for fold in splits]

    def given(self, rows: Array) -> Any:
        """Rows of X in the form that the user gave, which a pipeline may rely on."""
        if isinstance(self.X, pd.DataFrame | pd.Series):
            return self.X.iloc[rows]
        if isinstance(self.X, Mapping):
            return self.inputs[rows].columns
        return self.X[rows] if isinstance(self.X, Sample) else np.asarray(self.X)[rows]


def _score(problem: _Problem, model: Any, fold: Fold) -> dict[str, Any]:
    start, actual = time.perf_counter(), problem.y[fold.test]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OutsideRangeWarning)  # the most extreme row is always outside its split's range
        predicted = _mean_curve(problem, fold) if model is None else _predicted(problem, clone(model), fold)
    seconds, (rows, values) = time.perf_counter() - start, observed(actual)
    error = np.average((values - observed(predicted)[1]) ** 2, weights=problem.weights[fold.test][rows])
    return {"rmse": float(np.sqrt(error)), "seconds": seconds, "n_train": len(fold.train), "n_test": len(fold.test)}


def _mean_curve(problem: _Problem, fold: Fold) -> Functions:
    response = ResponseCode.fit(problem.y[fold.train])
    target = response.target(problem.y[fold.test], problem.inputs[fold.test])
    return target.wrap(target.sample(np.broadcast_to(response.fpca.mean, (len(fold.test), response.support.size))))


def _predicted(problem: _Problem, model: Any, fold: Fold) -> Functions:
    """Predictions at the observed points of the test rows."""
    y, actual, groups = problem.y[fold.train], problem.y[fold.test], problem.groups[fold.train]
    extras = {}
    if len(np.unique(groups)) > 1 and has_fit_parameter(model, "groups"):
        extras["groups"] = groups
    if (problem.weights != 1).any():
        extras["sample_weight"] = problem.weights[fold.train]
    if isinstance(model, CurveModel):
        return model.fit(problem.inputs[fold.train], y, **extras).predict(problem.inputs[fold.test], at=actual)
    predicted = model.fit(problem.given(fold.train), y, **extras).predict(problem.given(fold.test))
    support = support_of(predicted if isinstance(predicted, Functions) else y)
    target = Target(support, None, actual.grid if support.is_surface else None, actual)  # type: ignore[arg-type]
    return target.wrap(target.sample(np.asarray(predicted).reshape(len(actual), -1)))
