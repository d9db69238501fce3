"""The functions inside a continuous network, as in Figures 2 to 4 of Rao and Reimherr."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from curvelearn._typing import Array
from curvelearn.functional.grid import Axis
from curvelearn.models.neural.continuous import ContinuousNetwork
from curvelearn.plot.style import Limits, heat_map, legend, line_styles, prepared

POINTS = 120


def _outgoing(model: Any, layer: int, neuron: int, member: int) -> tuple[int, Axis]:
    """The layer's number from zero, and the axis that its neurons live on."""
    if not isinstance(model, ContinuousNetwork) or getattr(model, "responses_", True) is not None:
        raise ValueError(
            "Neurons can be drawn only for a fitted 'ffdnn' or 'ffbnn' on its own rather than in a blend. "
            "With several responses, pass model.responses_[name]."
        )
    layer, _, _, axis = model._layer(layer, neuron, member)
    return layer, axis


def _title(model: Any, layer: int, neuron: int) -> str:
    count = len(model._linear_predictor.bases)
    return "Output neuron" if layer % count == count - 1 else f"Layer {layer % count}, neuron {neuron}"


def _named(symbol: str, axis: Axis) -> str:
    return symbol if axis.name in (None, "s", "t") else f"{symbol} ({axis.name})"


def _along(axis: Axis) -> Array:
    return np.linspace(*axis.domain, POINTS)


def intercept_function(
    models: ContinuousNetwork | Mapping[str, ContinuousNetwork],
    *,
    layer: int = 0,
    neuron: int = 0,
    member: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """One neuron's b(s). `models` is a network, or a dict of them by label, such as with and without a penalty."""
    labelled = models if isinstance(models, Mapping) else {None: models}
    if not labelled:
        raise ValueError("models is an empty dict. Give at least one network.")
    axes = [_outgoing(model, layer, neuron, member)[1] for model in labelled.values()]
    ax = prepared(ax, _named("s", axes[0]), "b(s)", _title(next(iter(labelled.values())), layer, neuron))
    entries = []
    for (label, model), axis, look in zip(labelled.items(), axes, line_styles(), strict=False):
        s = _along(axis)
        entries.append((ax.plot(s, model.intercept_function(s, layer, neuron, member), **look)[0], label))
    if labelled is models:
        legend(ax, entries)
    return ax


def weight_function(
    model: ContinuousNetwork,
    *,
    layer: int = 0,
    neuron: int = 0,
    source: int | str = 0,
    member: int = 0,
    limits: Limits = None,
    ax: Axes | None = None,
) -> Axes:
    """One neuron's w(s, t) from `source`: an input curve, or a neuron of the layer before.

    `limits` (low, high) lets two networks share a scale of colours.
    """
    number, outgoing = _outgoing(model, layer, neuron, member)
    incoming, origin, inputs = Axis(np.array([0.0, 1.0])), f"neuron {source}", model.encoder_.functions
    if number == 0:
        name = dict(enumerate(inputs)).get(source, source)  # type: ignore[arg-type]
        if name in inputs:  # otherwise the model explains what is wrong
            incoming, origin = inputs[name].support.axis, name
    s, t = _along(outgoing), _along(incoming)
    weights = model.weight_function(s, t, layer, neuron, source, member)
    ax = prepared(ax, f"{_named('t', incoming)} along {origin}", _named("s", outgoing), _title(model, layer, neuron))
    heat_map(ax, t, s, weights.T, "w(s, t)", limits, signed=True)
    return ax
