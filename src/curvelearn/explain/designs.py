"""Points that fill the space of a model's inputs evenly, each input varying by itself."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from curvelearn._typing import Array
from curvelearn.data.checks import as_times
from curvelearn.data.inputs import Column, Inputs
from curvelearn.data.types import Seed
from curvelearn.explain.arguments import encoder_of
from curvelearn.models.base import CurveModel, as_seed
from curvelearn.preprocessing.encoders import CategoryEncoder, NumberEncoder

Ranges: TypeAlias = Mapping[str, tuple[float, float]]


def uniform_points(count: int, dimensions: int, random_state: Seed) -> Array:
    """A scrambled Sobol sequence in the unit cube, of `count` points rounded up to a power of two."""
    from scipy.stats import qmc

    sequence = qmc.Sobol(dimensions, seed=np.random.default_rng(as_seed(random_state)))
    return sequence.random_base2((count - 1).bit_length())


def inputs_at(model: CurveModel, points: Array, ranges: Ranges | None, sample: Inputs | None, remedy: str) -> Inputs:
    """The inputs at some quantiles (n, inputs): of their `ranges`, or else of a `sample`, or else of training.

    `remedy` says what to do about an input whose training range is not known.
    """
    if not isinstance(ranges, Mapping | None):
        raise ValueError(f"ranges must be a dict, such as {{'speed': (0, 30)}}, not {ranges!r}.")
    ends = {name: _checked(model, name, pair) for name, pair in (ranges or {}).items()}
    columns: dict[str, Column] = {}
    for (name, encoder), quantiles in zip(model.encoder_.encoders.items(), points.T, strict=True):
        if name not in ends and (values := _choices(name, encoder, sample)) is not None:
            columns[name] = values[(quantiles * len(values)).astype(int)]
        else:
            low, high = ends[name] if name in ends else _training_range(model, name, remedy)
            columns[name] = low + (high - low) * quantiles
    return Inputs(columns)


def _choices(name: str, encoder: object, sample: Inputs | None) -> Column | None:
    """An input's values in the sample, or else its levels. Numbers are sorted, so that even points stay even."""
    if sample is None:
        return np.array(encoder.levels or [None], object) if isinstance(encoder, CategoryEncoder) else None
    values = sample.columns[name]
    return np.sort(values) if isinstance(values, np.ndarray) and values.dtype != object else values


def _checked(model: CurveModel, name: str, pair: Any) -> Array:
    if not isinstance(encoder_of(model, name), NumberEncoder):
        raise ValueError(f"Only a number has a range, and {name!r} is not one. Leave it out.")
    ends = as_times(pair, f"The range of {name!r}")
    if len(ends) != 2 or ends[0] > ends[1]:
        raise ValueError(f"The range of {name!r} must be (low, high) with the low end first, not {pair!r}.")
    return ends


def _training_range(model: CurveModel, name: str, remedy: str) -> Array:
    encoder, known = model.encoder_.encoders[name], getattr(model, "training_range_", None)
    if known is None or not isinstance(encoder, NumberEncoder):
        raise ValueError(f"The model knows no range of values for the input {name!r}. {remedy}")
    position = list(known.numbers).index(model.encoder_.blocks[name].start)
    return encoder.mean + encoder.std * np.array([known.low[position], known.high[position]])
