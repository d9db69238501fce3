"""What every network shares: choosing among candidates, early stopping, and averaging what was trained."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, check_number, warn
from curvelearn.data.inputs import FunctionalData, Inputs
from curvelearn.data.types import CurvesLike, InputsLike
from curvelearn.models.base import estimator
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.neural.heads import joint_plan
from curvelearn.models.neural.layers import ACTIVATIONS
from curvelearn.models.neural.tables import shares_compiled_code
from curvelearn.models.neural.training.job import Arrays, Job, Outcome, Plan, Replica, chosen_device
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.folds import Folds
from curvelearn.preprocessing.splitters import Split
from curvelearn.runtime.cores import one_blas_thread

STOP_STEP: dict[str, Callable[..., Any]] = {"mean": np.mean, "median": np.median, "max": np.max, "min": np.min}
STOPPING = ("ensemble", "validation", *STOP_STEP, "weights", None)
NO_ROWS = np.zeros(0, int)

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Candidate:
    """One way to set a network up for a data set.

    job : the network, its table and its fixed arrays, with no replicas yet
    start : draws starting weights
    finish : the predictor that averages networks with the given weights
    settings : what sets this candidate apart, for `selection_`
    point_folds : masks of target columns; if given, candidates are compared over these and not over curves
    rows_per_curve : the consecutive rows of the table that hold one curve
    """

    job: Job
    start: Callable[[np.random.Generator], Arrays]
    finish: Callable[[list[Arrays]], Predictor]
    settings: dict[str, Any]
    strengths: tuple[float, float] = (0.0, 0.0)
    point_folds: Sequence[Array] = ()
    rows_per_curve: int = 1


@estimator
class NetworkModel(GeneralisedModel):
    """A model trained by the compiled loop. A subclass supplies `_candidates`.

    Attributes
    ----------
    settings_ : dict, the choices that were made
    selection_ : list of dicts, each candidate's settings and validation `loss`; empty if there was one
    history_ : list of (checkpoints, 3) arrays, one a network: step, training loss, validation loss
    """

    default_steps: ClassVar[int] = 1000
    stopping: str | None = "ensemble"
    validation_fraction: float = 1 / 6
    folds: int = 5
    repeats: int = 1
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float = 0.01
    weight_decay: float = 0.3
    joint: bool = False

    def _candidates(self, data: Dataset) -> list[Candidate]:
        raise NotImplementedError

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("stopping", self.stopping, STOPPING)
        check_choice("joint", self.joint, (False, True))
        check_number("validation_fraction", self.validation_fraction, 0, 1, strict=True)
        check_number("learning_rate", self.learning_rate, strict=True)
        check_number("weight_decay", self.weight_decay)
        check_count("folds", self.folds, 2, 1000)
        check_count("repeats", self.repeats, 1, 1000)
        for name, most in (("steps", 10**6), ("batch_size", 2048)):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), 1, most)

    def _fit(self, data: Dataset) -> Predictor:
        return _run([self._linked_plan(data, data.splits(self.folds))])[0].predictor

    def _fit_each(self, models: list[Self], datasets: Iterator[Dataset]) -> Iterator[tuple[Dataset, Predictor]]:
        if len(models) == 1 or not self.joint:
            return super()._fit_each(models, datasets)
        first, *others = every = list(datasets)
        if any(data.has_surfaces for data in every) or not self._named_family.is_gaussian:
            raise ValueError("joint=True is for curves and numbers of the gaussian family. Leave it out.")
        if not all(_same_rows(first, data) for data in others):
            warn("The responses are not all observed in the same rows, so each gets a network of its own.")
            return super()._fit_each(models, iter(every))
        plans = [model._linked_plan(data, first.splits(self.folds)) for model, data in zip(models, every, strict=True)]
        return zip(every, (trained.predictor for trained in _run([joint_plan(plans)])[0]), strict=True)

    def _fit_splits(self, data: Dataset, splits: list[Split]) -> Trained:
        return _run([self._linked_plan(data, splits, keep_folds=True)])[0]

    def _fit_nested(self, folds: Folds) -> Trained:
        last = self._unfitted()
        if self.stopping == "ensemble":  # the folds have other encoders, so as many networks train on all the rows
            last.set_params(stopping=None, repeats=self.repeats * min(len(folds), self.folds))
        plans = [last._linked_plan(folds.data, folds.data.splits(self.folds))]
        for data, *split in folds:
            alone = self._unfitted().set_params(stopping="ensemble")
            plans.append(alone._linked_plan(replace(data, time_ordered=False), [Split(*split)], keep_folds=True))
        whole, *by_fold = _run(plans)
        return Trained(whole.predictor, [trained.by_fold[0] for trained in by_fold])

    def _schedule(self, n_rows: int) -> tuple[int, int]:
        """Steps and batch size. Both grow with the data, so that a large sample is seen a few times."""
        batch = self.batch_size or (32 if n_rows <= 2000 else 64 if n_rows <= 20_000 else 256)
        return self.steps or int(self.default_steps * max(1.0, n_rows / (30 * batch)) ** 0.7), batch

    def _linked_plan(self, data: Dataset, splits: list[Split], keep_folds: bool = False) -> Plan[Trained]:
        """`_plan` on the link scale, where the networks train on the family's deviance."""
        scale = self._link_scale(data, with_components=True)
        return scale.trained((yield from self._plan(scale.data, splits, keep_folds)))

    def _plan(self, data: Dataset, splits: list[Split], keep_folds: bool = False) -> Plan[Trained]:
        """Choose a candidate, train it on each split, and then train the networks that `stopping` asks for."""
        candidates = self._candidates(data)
        chosen, self.selection_ = candidates[0], []
        by_fold = None
        if len(candidates) > 1:
            trials = yield [self._trial(candidate, data, splits) for candidate in candidates]
            losses = [float(np.mean([outcome.loss for outcome in trial])) for trial in trials]
            self.selection_ = [c.settings | {"loss": loss} for c, loss in zip(candidates, losses, strict=True)]
            best = int(np.argmin(losses))
            chosen, by_fold = candidates[best], None if candidates[best].point_folds else trials[best]
        if by_fold is None and (keep_folds or self.stopping not in ("validation", None)):
            (by_fold,) = yield [self._job(chosen, data, splits)]
        by_fold = check_converged(by_fold or [])
        final = by_fold
        if self.stopping == "validation":
            (final,) = yield [self._job(chosen, data, data.splits(test_share=self.validation_fraction))]
        elif self.stopping in (*STOP_STEP, None) or data.time_ordered:  # forward folds never see the last rows
            statistic = STOP_STEP.get(self.stopping or "", np.max)
            stop = int(statistic([outcome.step for outcome in by_fold])) if self.stopping else None
            copies = len(splits) if self.stopping == "ensemble" else 1
            (final,) = yield [self._job(chosen, data, [Split(np.arange(len(data)), NO_ROWS)] * copies, stop)]
        weights = [outcome.weights for outcome in check_converged(final)]
        if self.stopping == "weights":
            weights = [_averaged(weights[repeat :: self.repeats]) for repeat in range(self.repeats)]
        self.settings_, self.history_ = chosen.settings, [outcome.history for outcome in final]
        starts = range(0, len(by_fold) * keep_folds, self.repeats)
        fold_weights = [[outcome.weights for outcome in by_fold[k : k + self.repeats]] for k in starts]
        return Trained(chosen.finish(weights), [chosen.finish(part) for part in fold_weights])

    def _trial(self, candidate: Candidate, data: Dataset, splits: list[Split]) -> Job:
        """The job whose validation losses judge a candidate."""
        if not candidate.point_folds:
            return self._job(candidate, data, splits)
        rows = np.arange(len(data))
        job = self._job(candidate, data, [Split(rows, rows)])
        replicas = [replace(job.replicas[0], validation_points=points) for points in candidate.point_folds]
        return replace(job, replicas=replicas)

    def _job(self, candidate: Candidate, data: Dataset, splits: list[Split], stop: int | None = None) -> Job:
        """The candidate's job, with `repeats` replicas for each split."""
        steps, batch = self._schedule(len(data))
        # Folds start alike where their weights or their stopping steps are to be pooled.
        independent = self.stopping == "ensemble"
        replicas = []
        parts = np.arange(candidate.rows_per_curve)
        for number, split in enumerate(splits):
            train, test = ((rows[:, None] * len(parts) + parts).ravel() for rows in split)
            for repeat in range(self.repeats):
                rng = np.random.default_rng([data.seed, number * independent, repeat])
                replica = Replica(candidate.start(rng), train, test, steps, self.learning_rate, self.weight_decay, stop)
                keep_best, seed = self.stopping is not None, int(rng.integers(2**31))
                replicas.append(replace(replica, keep_best=keep_best, strengths=candidate.strengths, seed=seed))
        return replace(candidate.job, replicas=replicas, batch_size=batch)


def _same_rows(first: Dataset, second: Dataset) -> bool:
    return np.array_equal(first.rows, second.rows) and np.array_equal(first.features.table(), second.features.table())


def _run(plans: list[Plan[_Result]]) -> list[_Result]:
    from curvelearn.models.neural.training.runner import run_plans  # only now, as it imports JAX

    return run_plans(plans)


_Network = TypeVar("_Network", bound=NetworkModel)


def fit_together(model: _Network, problems: Iterable[tuple[InputsLike, CurvesLike]]) -> list[_Network]:
    """Fit a copy of a network to each (X, y), all in one batch. On a GPU, hundreds take the time of one."""
    with one_blas_thread():
        pairs = [(copy := model._unfitted(), copy._prepare(X, y)) for X, y in problems]
        results = _run([copy._linked_plan(data, data.splits(copy.folds)) for copy, data in pairs])
    return [copy._adopt(result.predictor, data) for (copy, data), result in zip(pairs, results, strict=True)]


@contextmanager
def compiling_ahead(data: Dataset) -> Iterator[Callable[[NetworkModel], object]]:
    """Give a function that compiles a network's training loop on another thread, by training it for one step.

    Any error is left for the real fit to raise. Large samples are skipped, as their tables are slow to build twice.
    """

    def one_step(model: NetworkModel) -> None:
        from curvelearn.models.neural.training.runner import run_jobs

        if shares_compiled_code(data):
            job = model._job(
                model._candidates(model._link_scale(data, True).data)[0],
                data,
                [Split(np.arange(len(data)), NO_ROWS)],
                stop=1,
            )
            run_jobs([job], device=device)

    thread, device = ThreadPoolExecutor(1), chosen_device()
    try:
        yield lambda model: thread.submit(one_step, model)
    finally:
        thread.shutdown(cancel_futures=True)


def one_or_several(setting: object) -> tuple[Any, ...]:
    """A setting that may be one value or a list of them, as a tuple."""
    return tuple(setting) if isinstance(setting, list | tuple | np.ndarray) else (setting,)


def activations_for(setting: str | Sequence[str], n_layers: int) -> tuple[str, ...]:
    """The activation of each hidden layer, from one name or from one for each."""
    names = one_or_several(setting)
    for name in names:
        check_choice("activation", name, ACTIVATIONS)
    if len(names) not in (1, n_layers):
        raise ValueError(
            f"activation has {len(names)} entries. Give one name, or one for each of the {n_layers} hidden layers."
        )
    return (names * n_layers)[:n_layers]


def check_converged(outcomes: list[Outcome]) -> list[Outcome]:
    if any(outcome.diverged for outcome in outcomes):
        raise ValueError("Training diverged. Lower learning_rate, or check the data for extreme values.")
    return outcomes


def _averaged(weights: list[Arrays]) -> Arrays:
    return {name: np.mean([part[name] for part in weights], axis=0) for name in weights[0]}
