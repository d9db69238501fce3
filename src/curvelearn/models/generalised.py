"""The base of the models that take a family: its settings, their checks, and fitting on the link scale."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import check_choice, check_count, check_number, listing
from curvelearn.data.curves import Curves
from curvelearn.data.inputs import FunctionalData, Inputs, check_paired
from curvelearn.data.sample import Sample
from curvelearn.functional.families import LINKS, POSSIBLE_VALUES, Family
from curvelearn.functional.observations import Observations
from curvelearn.models.base import estimator
from curvelearn.models.likelihood import Likelihood, Linked
from curvelearn.models.mixed.model import MixedModel
from curvelearn.models.protocols import Predictor, Trained
from curvelearn.models.responses import per_response
from curvelearn.preprocessing.dataset import Dataset
from curvelearn.preprocessing.outliers.screening import RESPONSE
from curvelearn.preprocessing.response import ResponseEncoder


class LinkScale(NamedTuple):
    """Data on the link scale, and what turns a predictor that was fitted there into one of the response."""

    data: Dataset
    linked: Callable[..., Predictor]

    def trained(self, trained: Trained) -> Trained:
        return Trained(self.linked(trained.predictor), list(map(self.linked, trained.by_fold)))


@estimator
class GeneralisedModel(MixedModel):
    """A model of a response that need not be Gaussian. It predicts the mean: a probability, or an expected count.

    Parameters
    ----------
    family : "gaussian", "binomial", "poisson", "negative_binomial" or "gamma"
        The binomial has the logit link, and the last three the log. Coefficients are on the link scale.
    exposure : name of an input, optional
        For counts: the number or the curve that the mean is proportional to, such as the time watched.
    trials : int, or name of an input, optional
        For the binomial: how many trials each value counts the successes of. By default one.

    Attributes
    ----------
    family_ : str, the family that was fitted
    """

    families: ClassVar[tuple[str, ...]] = tuple(LINKS)
    family: str = "gaussian"
    exposure: str | None = None
    trials: int | str | None = None

    @property
    @per_response
    def family_(self) -> Any:
        return self.likelihood_.family.name

    @property
    def _size(self) -> Any:
        return self.trials if self.exposure is None else self.exposure

    @property
    def _named_family(self) -> Family:
        return Family(self.family)

    def _check(self, inputs: Inputs, y: FunctionalData) -> None:
        super()._check(inputs, y)
        check_choice("family", self.family, self.families)
        family = self._named_family
        if self.trials is not None and family.name != "binomial":
            raise ValueError(f"trials applies to the binomial family, not to {family.name!r}. Pass family='binomial'.")
        if self.exposure is not None and family.name not in ("poisson", "negative_binomial"):
            raise ValueError(
                f"exposure applies to counts, not to the {family.name} family. Pass family='poisson' or "
                "'negative_binomial'; the binomial takes trials."
            )
        if not family.is_gaussian:
            self._refuse_impossible(family, inputs, y)

    def _check_values(self, inputs: Inputs, y: FunctionalData) -> None:
        if not self.likelihood_.family.is_gaussian:
            self._refuse_impossible(self.likelihood_.family, inputs, y)

    def _refuse_impossible(self, family: Family, inputs: Inputs, y: FunctionalData) -> None:
        check_paired(inputs, y, "response")
        seen = Observations(y)
        rows, sizes = np.arange(len(y)).repeat(seen.counts), self._sizes_at(inputs, seen)
        wrong = family.impossible(seen.values / np.where(sizes > 0, sizes, 1)) | ((sizes == 0) & (seen.values != 0))
        if wrong.any():
            first = wrong.argmax()
            out_of = f" out of {sizes[first]:g}" * (self._size is not None)
            raise ValueError(
                f"The {family.name} family takes values {POSSIBLE_VALUES[family.name]}, but the response has "
                f"{seen.values[first]:g}{out_of} in row {listing(y.labels[[rows[first]]])}. Correct it, use NaN if it "
                "was not observed, or choose another family."
            )

    def _sizes_at(self, inputs: Inputs, seen: Observations) -> Array:
        """The exposure or the trials at each observed point of the response."""
        what, name = "trials" if self.exposure is None else "exposure", self._size
        if name is None or (what == "trials" and np.ndim(name) == 0 and not isinstance(name, str)):
            return np.full(len(seen.values), 1 if name is None else check_count(what, name))
        if not isinstance(name, str) or name not in inputs.columns:
            shown = repr(name) if np.ndim(name) == 0 else "the values themselves"
            raise ValueError(
                f"{what} must name an input, not {shown}. Put it in X, which has {listing(inputs.columns, 20)}."
            )
        column, y = inputs.columns[name], seen.sample
        if not isinstance(column, Sample):
            if column.dtype == object:
                raise ValueError(f"{what} names {name!r}, which is a category. It must be numbers or curves.")
            sizes = column.repeat(seen.counts)
        elif type(column) is type(y) and column.shape == y.shape and np.array_equal(_times(column), _times(y)):
            sizes = column.values[~np.isnan(y.values)]
        else:
            raise ValueError(f"{what} names {name!r}, which is not on the response's grid. Give it the same points.")
        if not (sizes >= 0).all():
            row = np.arange(len(y)).repeat(seen.counts)[np.argmin(sizes >= 0)]
            raise ValueError(
                f"The {what} {name!r} is missing or negative in row {listing(y.labels[[row]])}, where the response "
                "was observed. Fill it in, or leave the response out there."
            )
        check_number(f"The mean of the {what} {name!r}", float(sizes.mean()), strict=True)
        return sizes

    def _scales_sites(self, y: FunctionalData) -> bool:
        return self.scales_sites and self._named_family.is_gaussian and self._family_of(y).name != "binomial"

    def _family_of(self, y: FunctionalData) -> Family:
        return self._named_family

    def _unscreened(self, y: FunctionalData) -> tuple[str | None, ...]:
        """Runs of one outcome are no stuck sensor, and nor are the zeros of a short exposure."""
        if isinstance(self._size, str):
            return RESPONSE, self._size
        return (RESPONSE,) if self._family_of(y).name == "binomial" else ()

    def _prepare(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Dataset:
        data = super()._prepare(X, y, groups, sample_weight)
        self.likelihood_ = self._likelihood(data)
        if self.likelihood_.family.link_name == "log" or self._size is not None:
            self.response_range_ = (0.0, np.inf)  # even if no count so far was above one
        return data

    def _likelihood(self, data: Dataset) -> Likelihood:
        return Likelihood.of(data, self._named_family, self._size)

    def _link_scale(self, data: Dataset, with_components: bool = False) -> LinkScale:
        likelihood = self._likelihood(data)
        scaled = likelihood.on_link_scale(data, with_components)

        def linked(inner: Predictor, variance: Array | float = 0.0) -> Predictor:
            return inner if scaled is data else Linked(inner, likelihood, scaled.response, data.response, variance)

        return LinkScale(scaled, linked)

    @property
    def _linear_predictor(self) -> Any:
        """The fitted predictor on the link scale."""
        return self.predictor_.inner if isinstance(self.predictor_, Linked) else self.predictor_

    @property
    def _linear_scale(self) -> ResponseEncoder:
        """What its values are standardised by."""
        return self.predictor_.scale if isinstance(self.predictor_, Linked) else self.response_


def _times(sample: FunctionalData) -> Array:
    return sample.grid if isinstance(sample, Curves) else np.concatenate(sample.grid)
