"""Predictions for altered inputs. The inputs are altered once encoded, so gaps are filled only once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.base import CurveModel
from curvelearn.preprocessing.encoders import Features
from curvelearn.runtime.cores import thread_map_if_slow

BATCH_ROWS, BATCH_CELLS = 200, 2**20  # a larger batch outgrows the cache and the allocator, and is slower by the row

Predict = Callable[[Features], Array]
"""From encoded rows to the response on its working grid, in its own units."""


class Batch(NamedTuple):
    """Some variants of some rows, which are predicted in one call."""

    predict: Predict
    variants: slice
    rows: Array


@dataclass(frozen=True)
class Probe:
    """Variants of the rows in `features`. In variant k, the input `names[k]` takes the encoded `values(k, rows)`."""

    model: CurveModel
    features: Features
    names: list[str]
    values: Callable[[int, Array], Array]

    def run(
        self, shares: Iterable[tuple[Predict, Array]], summarise: Callable[[Array, Array], Array]
    ) -> Iterator[tuple[Batch, Array]]:
        """Each batch with `summarise(predicted, rows)` of its predictions, which are (variants, rows, m).

        `shares` says which function predicts which rows. Only the summaries are kept, so memory stays low.
        """
        batches = [batch for predict, rows in shares for batch in self._batches(predict, rows)]
        summaries = thread_map_if_slow(lambda batch: summarise(self._predicted(batch), batch.rows), batches)
        return zip(batches, summaries, strict=True)

    def _batches(self, predict: Predict, rows: Array) -> Iterator[Batch]:
        tables = (self.features.scalars, *self.features.curves.values())
        width = self.model.response_.support.size + sum(table.shape[1] for table in tables)
        most = int(np.clip(BATCH_CELLS // width, 1, BATCH_ROWS))
        for some in np.array_split(rows, -(-len(rows) // most)):
            step = most // len(some)
            yield from (Batch(predict, slice(k, k + step), some) for k in range(0, len(self.names), step))

    def _predicted(self, batch: Batch) -> Array:
        variants, count = range(len(self.names))[batch.variants], len(batch.rows)
        copies = self.features[np.tile(batch.rows, len(variants))]
        for position, variant in enumerate(variants):
            own, name = copies[position * count : (position + 1) * count], self.names[variant]
            encoded(self.model, own, name)[:] = self.values(variant, batch.rows)
            if fpca := self.model.encoder_.functions.get(name):
                own.scores[name][:] = (own.curves[name] * fpca.support.weights) @ fpca.components.T
        return batch.predict(copies).reshape(len(variants), count, -1)


def encoded(model: CurveModel, features: Features, name: str) -> Array:
    """A view of one input's encoded values, (n, width)."""
    return features.curves[name] if name in features.curves else features.scalars[:, model.encoder_.blocks[name]]


def mean_predictions(
    model: CurveModel,
    features: Features,
    name: str,
    values: Callable[[int, Array], Array],
    count: int,
    points: Array | slice = slice(None),
) -> Array:
    """For each k up to `count`, the mean prediction at `points` when one input takes the encoded `values(k, rows)`."""
    probe, shares = Probe(model, features, [name] * count, values), [(model._predict, np.arange(len(features)))]
    totals = np.zeros((count, len(model.response_.fpca.mean[points])))
    for batch, sums in probe.run(shares, lambda predicted, _: predicted[..., points].sum(axis=1)):
        totals[batch.variants] += sums
    return totals / len(features)
