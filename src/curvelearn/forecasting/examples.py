"""The unit that members learn from: one period of one site, as seen from one origin."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from curvelearn._typing import Array

CONTEXT = 56  # the complete periods before an origin that a forecast looks at
NEAR = 2  # the horizons that have stages of their own; the farther ones share one


class Requests(NamedTuple):
    """Periods to forecast, each (n,).

    rows : the site's position in the panel
    periods : the number of the period
    leads : its horizon: 1 for the period that the origin lies in
    cuts : how many points of the origin's own period have been observed
    """

    rows: Array
    periods: Array
    leads: Array
    cuts: Array

    @property
    def current(self) -> Array:
        """The period that each origin lies in."""
        return self.periods - self.leads + 1

    def only(self, chosen: Array | slice) -> Self:
        return type(self)(*(part[chosen] for part in self))


@dataclass(frozen=True, eq=False)
class Examples:
    """Requests with their features. Members predict the `target`: (response - level) / scale - profile.

    level, scale, weights : (n, 1); a weight is the scale over the site's usual one, as errors count in the user's units
    profile : (n, points) the recent mean of periods like this one; NaN if the site has no recent history
    target : NaN where the response is unknown, or was observed before the origin
    constant : the response where it has lately always been the same, as at night; elsewhere NaN
    features : by name, (n, points), or (n, 1) for those of the whole period
    """

    requests: Requests
    level: Array
    scale: Array
    weights: Array
    profile: Array
    target: Array
    constant: Array
    features: dict[str, Array]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        requests = Requests(*map(np.concatenate, zip(*(part.requests for part in parts), strict=True)))
        arrays = [np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)[1:-1]]
        features = {name: np.concatenate([part.features[name] for part in parts]) for name in parts[0].features}
        return cls(requests, *arrays, features)  # type: ignore[call-arg, arg-type]

    def __len__(self) -> int:
        return len(self.level)

    def __getitem__(self, chosen: Array) -> Self:
        arrays = [getattr(self, field.name)[chosen] for field in fields(self)[1:-1]]
        features = {name: column[chosen] for name, column in self.features.items()}
        return type(self)(self.requests.only(chosen), *arrays, features)  # type: ignore[call-arg]

    @cached_property
    def table(self) -> Array:
        """(n, points, features): a row for each time point."""
        return as_table(list(self.features.values()), self.target.shape)

    @cached_property
    def point_weights(self) -> Array:
        """(n, points) zero where there is nothing to learn."""
        return self.weights * (~np.isnan(self.target) & np.isnan(self.constant))

    def in_units(self, values: Array) -> Array:
        """Values (n, points, k) on the scale of the target, as values of the response."""
        return self.level[..., None] + self.scale[..., None] * (self.profile[..., None] + values)


def as_table(columns: list[Array], shape: tuple[int, ...]) -> Array:
    table = np.empty((len(columns), *shape), np.float32)
    for row, column in zip(table, columns, strict=True):
        row[...] = column
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))
