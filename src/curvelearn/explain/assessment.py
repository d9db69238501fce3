"""Predictions for rows that the predictor never saw, and everything that follows from their errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import as_times, check_choice, check_count, check_number
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import Functions, Inputs
from curvelearn.explain.probing import altered, code_of, encoded, predict_each, some_rows
from curvelearn.functional.fpca import FPCA
from curvelearn.functional.support import support_of
from curvelearn.models.base import CurveModel, as_seed
from curvelearn.models.encoding import Features
from curvelearn.models.scoring import observed
from curvelearn.uncertainty.forecast import Band

LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
MAX_ROWS, MAX_STRETCHES, MAX_WINDOWS = 1_000, 200, 100
ERRORS_PER_TIME, ERRORS_PER_WINDOW = 20, 100  # with fewer at each time, times are pooled into windows


@dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """How a model does out of sample. `assess` makes one.

    Attributes
    ----------
    actual, predicted : Curves or Surfaces for the tested rows
    rows : the position of each tested row in X
    rmse, mean_curve_rmse : root mean squared errors of the model, and of the training curves' mean
    scheme : how the rows were held out, in words
    refitted : whether copies of the model had to be fitted again
    highest_level : the highest level of band that the data can support; 0 for a model with no bands
    """

    model: CurveModel
    inputs: Inputs
    actual: Functions
    rows: Array
    weights: Array
    groups: Array
    fold_of: Array
    predictors: Sequence[Callable[[Features], Array]]  # one a fold, in the response's units
    predictions: Array  # (rows, m) on the working grid
    limits: Callable[[float, bool], Sequence[Array]] | None  # a band on that grid, by level and simultaneity
    highest_level: float
    rmse: float
    mean_curve_rmse: float
    scheme: str
    refitted: bool = False

    def __repr__(self) -> str:
        return (
            f"Assessment of {self.model.response_.support.name!r}: RMSE {self.rmse:.4g}, against "
            f"{self.mean_curve_rmse:.4g} for the mean curve ({self.scheme}; {len(self.rows):,} rows)"
        )

    @property
    def predicted(self) -> Functions:
        return self._wrap(self.predictions)

    @cached_property
    def labels(self) -> Array:
        """The ids of the tested rows, or else their positions."""
        return next(ids for ids in (self.actual.ids, self.inputs.ids, self.rows) if ids is not None)

    def _wrap(self, values: Array) -> Functions:
        return self.model.response_.support.wrap(values, self.labels)

    def band(self, level: float = 0.9, simultaneous: bool = False) -> Band:
        """The band around each prediction. It too is made without that row."""
        level = check_number("level", level, 0, 1, strict=True)
        check_choice("simultaneous", simultaneous, (False, True))
        limits = self._limits()
        if level > self.highest_level:
            most = np.floor(100 * self.highest_level) / 100
            raise ValueError(f"Too few curves for a {100 * level:g}% band. Ask for a level of at most {most:g}.")
        return Band(*map(self._wrap, limits(level, simultaneous)))

    def _limits(self) -> Callable[[float, bool], Sequence[Array]]:
        if self.limits is None:
            raise ValueError("This model has no bands. Fit it as CurveRegressor(models=[model]) to give it some.")
        return self.limits

    def calibration(self, levels: Any = LEVELS) -> pd.DataFrame:
        """For each level, the share of `points` inside the pointwise band, and of whole `curves` inside the
        simultaneous one. Both are NaN where there are too few curves for the level.
        """
        limits, (rows, values) = self._limits(), self._points
        wanted = [check_number("Each level", level, 0, 1, strict=True) for level in as_times(levels, "levels")]

        def missed(level: float, simultaneous: bool) -> Array:
            lower, upper = (self._at_points(limit) for limit in limits(level, simultaneous))
            slack = 1e-9 * self.model.response_.fpca.spread
            return (values < lower - slack) | (values > upper + slack)

        table = pd.DataFrame(np.nan, pd.Index(wanted, name="level"), ["points", "curves"])
        for position, level in enumerate(wanted):
            if level <= self.highest_level:
                spoilt = len(np.unique(rows[missed(level, True)]))
                table.iloc[position] = [1 - missed(level, False).mean(), 1 - spoilt / len(self.rows)]
        return table

    def cases(self) -> pd.DataFrame:
        """Each tested row's `rmse`, worst last, with its position in `actual` and `predicted` as `row`."""
        rows = self._points[0]
        errors = np.sqrt(np.bincount(rows, self._errors**2) / np.bincount(rows))
        table = pd.DataFrame({"row": np.arange(len(errors)), "rmse": errors}, pd.Index(self.labels, name="id"))
        return table.sort_values("rmse", kind="stable")

    def residuals(self) -> pd.DataFrame:
        """Observed minus predicted along the curve: its `mean`, `rmse`, 5% and 95% quantiles (`lower`, `upper`)
        and `count`. Times are pooled into windows where they are many or thinly observed.
        """
        if not isinstance(self.actual, Curves):
            raise ValueError("Residuals over time are for curves. For surfaces, subtract predicted from actual.")
        support, times = self.model.response_.support, self.actual.points.times
        windows = np.unique(times, return_inverse=True)[1]
        if windows.max() >= min(MAX_WINDOWS, len(times) // ERRORS_PER_TIME):
            most = int(np.clip(len(times) // ERRORS_PER_WINDOW, 4, MAX_WINDOWS))
            windows = (np.cumsum(np.bincount(windows))[windows] - 1) * most // len(times)
        frame = pd.DataFrame({"time": times, "error": self._errors, "square": self._errors**2}).groupby(windows)
        means, errors = frame.mean(), frame["error"]
        columns = {"mean": means["error"], "rmse": np.sqrt(means["square"])}
        columns |= {"lower": errors.quantile(0.05), "upper": errors.quantile(0.95), "count": errors.size()}
        table = pd.DataFrame(columns).set_axis(pd.Index(means["time"], name=support.axis.name or "time"))
        table.attrs["response"] = support.name
        return table

    @cached_property
    def _points(self) -> tuple[Array, Array]:
        return observed(self.actual)

    @cached_property
    def _errors(self) -> Array:
        return self._points[1] - self._at_points(self.predictions)

    @cached_property
    def _at_points(self) -> Callable[[Array], Array]:
        """From values on the working grid to values at the observed points."""
        response, actual = self.model.response_, self.actual
        on_grid = all(a.holds(b) for a, b in zip(response.support.axes, support_of(actual).grid, strict=True))
        if on_grid:
            seen = ~np.isnan(actual.values).reshape(len(actual), -1)
            return lambda values: values[seen]
        target = response.target(actual, self.inputs)
        return lambda values: observed(target.wrap(target.sample(values)))[1]

    def importance(self, *, repeats: int = 3, max_rows: int = MAX_ROWS, random_state: Any = 0) -> pd.DataFrame:
        """How much the error grows when an input is shuffled among the rows, most important first.

        The columns are the `increase` in RMSE, in the response's units, and its `std_error` over rows or groups.
        Inputs that stand in for each other share their importance. Up to `max_rows` rows are each given
        another's value `repeats` times.
        """
        names = list(self.model.encoder_.codes)
        table = self._shuffled([(name, True) for name in names], repeats, max_rows, random_state)
        return table.set_axis(pd.Index(names, name="input")).sort_values("increase", ascending=False, kind="stable")

    def stretch_importance(
        self, name: str, stretches: int = 8, *, repeats: int = 3, max_rows: int = MAX_ROWS, random_state: Any = 0
    ) -> pd.DataFrame:
        """As `importance`, for equal stretches of one input curve, which run from `start` to `end`."""
        code = code_of(self.model, name)
        if not isinstance(code, FPCA) or code.support.is_surface:
            raise ValueError(f"{name!r} is not a curve, so it has no stretches. Use importance for the whole input.")
        axis = code.support.axis
        edges = np.linspace(*axis.domain, check_count("stretches", stretches, 1, MAX_STRETCHES) + 1)
        stretch_of = np.minimum((axis.unit(axis.points) * stretches + 1e-9).astype(int), stretches - 1)
        held = np.unique(stretch_of)
        table = self._shuffled([(name, stretch_of == number) for number in held], repeats, max_rows, random_state)
        table.insert(0, "start", edges[held])
        table.insert(1, "end", edges[held + 1])
        table.attrs |= {"input": name, "time": axis.name or "time"}
        return table

    def _shuffled(self, parts: list[tuple[str, Any]], repeats: int, max_rows: int, random_state: Any) -> pd.DataFrame:
        """The growth in error as each part, an input and a mask of its points, is taken from other rows."""
        check_count("repeats", repeats, 1, 1_000)
        if len(self.rows) < 2:
            raise ValueError("Shuffling needs at least two rows with an observed response. Give more.")
        rng, kept = (
            np.random.default_rng(as_seed(random_state)),
            some_rows(len(self.rows), check_count("max_rows", max_rows, 2)),
        )
        encoder, response = self.model.encoder_, self.model.response_
        features, (values, counts) = encoder.encode(self.inputs[kept]), response.encode(self.actual[kept])
        values = response.decode(values)
        weights = self.weights[kept, None] * (np.ones_like(values) if counts is None else counts)
        # Each shuffle is one cycle, so no row keeps its own value.
        donors = [
            np.roll(order, 1)[np.argsort(order)] for order in (rng.permutation(len(kept)) for _ in range(repeats))
        ]
        before = (weights * (self.predictions[kept] - values) ** 2).sum(axis=1)
        after = np.zeros((len(parts) * repeats, len(kept)))
        for fold in np.unique(self.fold_of[kept]):
            own = np.flatnonzero(self.fold_of[kept] == fold)
            tested = features[own]
            variants = (
                altered(encoder, tested, name, np.where(mask, column[donor[own]], column[own]))
                for name, mask in parts
                for column in [encoded(encoder, features, name)]
                for donor in donors
            )
            for number, predicted in enumerate(predict_each(self.predictors[fold], variants, values.shape[1])):
                after[number, own] = (weights[own] * (predicted - values[own]) ** 2).sum(axis=1)
        table = _increases(
            before, after.reshape(len(parts), repeats, -1), weights.sum(axis=1), self.groups[kept], donors
        )
        table.attrs["response"] = response.support.name
        return table


def _increases(before: Array, after: Array, weights: Array, groups: Array, donors: list[Array]) -> pd.DataFrame:
    """Growth in RMSE, from each row's summed squared errors: (rows,) before and (parts, repeats, rows) after.

    The standard error is by the delta method. A row sways the result twice: as itself, and as a donor.
    """

    def rmse_and_influence(squares: Array) -> tuple[Array, Array]:
        mean = squares.mean(axis=(1, 2), keepdims=True) / weights.mean()
        rmse = np.sqrt(mean)
        return rmse.ravel(), (squares - mean * weights) / (2 * weights.sum() * np.where(rmse > 0, rmse, np.inf))

    def variance(by_row: Array) -> Array:
        sums = pd.DataFrame(by_row.T).groupby(groups).sum()
        return sums.var().to_numpy() * len(sums)

    (old, old_influence), (new, new_influence) = map(rmse_and_influence, (before[None, None], after))
    pairs = (new_influence - old_influence) / len(donors)
    taken = pairs.sum(axis=1)
    given = sum(pairs[:, repeat, np.argsort(donor)] for repeat, donor in enumerate(donors))
    counted_twice = np.square(pairs).sum(axis=(1, 2))
    std_error = np.sqrt(np.maximum(variance(taken + given) - counted_twice, variance(taken)))
    return pd.DataFrame({"increase": new - old, "std_error": std_error})
