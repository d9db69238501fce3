"""Between the stamps of a log and the local clock, across both daylight-saving changes."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from curvelearn._typing import Array
from curvelearn.data.checks import listing
from curvelearn.io.parsing.stamps import DAY, HOUR, MINUTE, Stamps, coarsest_unit, iso_texts
from curvelearn.io.table import FileTable


@dataclass(frozen=True, eq=False)
class Zone:
    """How far the local clock is ahead of UTC: by the rules of the zone `name`, or else as a log's stamps show.

    offsets : the distinct ones of those stamps
    since, ahead_since : the instants at which they changed, and the offset from each on
    """

    name: str | None
    offsets: tuple[int, ...] = ()
    since: Array = field(default_factory=lambda: np.empty(0, int))
    ahead_since: Array = field(default_factory=lambda: np.empty(0, int))

    @classmethod
    def of(cls, tables: dict[FileTable, Stamps], given: str | None, trained: tuple[int, ...] | None = None) -> Self:
        """`trained` holds the offsets of training. New stamps must be on the same clock, or curves would shift."""
        parts = list(tables.values())
        name = given or next((part.timezone for part in parts if part.timezone), None)
        if not name:
            _refuse_local_beside_utc(tables, trained)
        elif trained and not cls(name)._has_offsets(trained, parts[0].clock[0]):
            if given or trained != (0,):
                raise ValueError(
                    f"The model's stamps had the UTC offset {listing(map(_offset_text, trained))}, which is not the "
                    f"clock of {name}. Give stamps on the model's clock, or fit again with --timezone."
                )
            name = "UTC"
        trained = trained or ()
        aware = [(part.clock - part.offsets, part.offsets) for part in parts if part.offsets is not None]
        if name or not aware:
            return cls(name)
        instants, offsets = (np.concatenate(arrays) for arrays in zip(*aware, strict=True))
        order = np.argsort(instants, kind="stable")
        changes = order[np.flatnonzero(np.diff(offsets[order], prepend=DAY))]
        own = tuple(np.unique(offsets[changes]).tolist())
        seen = {*own, *trained}
        if trained == (0,) and 0 not in own:
            name = "UTC"
        elif (
            max(seen) - min(seen) > HOUR
            or (trained and 0 not in trained and own == (0,))
            or len(changes) > 2 + 4 * np.ptp(instants) / (365 * DAY)
        ):
            raise ValueError(
                f"The time stamps{' of training and of these files' * bool(trained)} mix the UTC offsets "
                f"{listing(map(_offset_text, sorted(seen)))}, so the local clock is unknown. Name it with "
                "--timezone, such as Europe/Berlin."
            )
        return cls(name, own, instants[changes], offsets[changes])

    def _has_offsets(self, offsets: tuple[int, ...], moment: int) -> bool:
        """Whether the named zone has these offsets at some time in the years before a moment."""
        return set(offsets) <= set(self.ahead(moment - 30 * DAY * np.arange(120)).tolist())

    def ahead(self, instants: Array) -> Array:
        """The UTC offset at each instant."""
        if self.name is None:
            return self.ahead_since[np.maximum(np.searchsorted(self.since, instants, side="right") - 1, 0)]
        utc = pd.DatetimeIndex(instants.astype("datetime64[ms]"), tz="UTC")
        return utc.tz_convert(self.name).tz_localize(None).to_numpy("datetime64[ms]").astype(np.int64) - instants

    def local(self, stamps: Stamps) -> Array:
        """Stamps on the local clock. Those without an offset are on it already."""
        if stamps.offsets is None or not (self.name or self.offsets):
            return stamps.clock
        instants = stamps.clock - stamps.offsets
        return instants + self.ahead(instants)

    def stamped(self, clock: Array, curves: Array, dates_only: bool) -> tuple[Array, Array]:
        """Positions in `clock` and their stamps as text, by curve and then instant.

        A time that the clocks skip has no stamp, and one that they repeat has two.
        """
        unit = "D" if dates_only else coarsest_unit(clock, ("m", "s", "ms"))
        if dates_only or not (self.name or self.offsets):
            return np.arange(len(clock)), iso_texts(clock, unit)
        before, after = self.ahead(clock - DAY), self.ahead(clock + DAY)
        early = np.flatnonzero(self.ahead(clock - before) == before)
        late = np.flatnonzero((self.ahead(clock - after) == after) & (after != before))
        positions, offsets = np.concatenate([early, late]), np.concatenate([before[early], after[late]])
        order = np.lexsort((clock[positions] - offsets, curves[positions]))
        distinct, which = np.unique(offsets[order], return_inverse=True)
        suffixes = np.array([_offset_text(offset) for offset in distinct], dtype=object)[which]
        return positions[order], iso_texts(clock[positions[order]], unit) + suffixes


def _refuse_local_beside_utc(tables: dict[FileTable, Stamps], trained: tuple[int, ...] | None) -> None:
    """Stamps with no offset are taken to share the others' clock. UTC is seldom the local clock, so it is refused."""
    timed = [(table.source, part.offsets) for table, part in tables.items() if not part.are_dates]
    local = [source for source, offsets in timed if offsets is None]
    utc = [source for source, offsets in timed if offsets is not None and not offsets.any()]
    local += ["The model's training data"] * (trained == ())
    utc += ["The model's training data"] * (trained == (0,))
    if local and utc:
        raise ValueError(
            f"{utc[0]} has stamps in UTC. {local[0]} has stamps with no offset, so the two may be hours apart. "
            "Name the local clock with --timezone, such as America/New_York, or add --timezone UTC if all are in UTC."
        )


def _offset_text(offset: int) -> str:
    hours, minutes = divmod(abs(int(offset)) // MINUTE, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
