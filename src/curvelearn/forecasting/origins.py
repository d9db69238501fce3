"""The moments at which a backtest issues its forecasts."""

from typing import NamedTuple, Self

import numpy as np

from curvelearn.forecasting.panel import Panel
from curvelearn.forecasting.reading import LogReader
from curvelearn.forecasting.timeline import Moment

DEFAULT_ORIGINS = 90


class Origins(NamedTuple):
    """One in each of some periods, `offset` milliseconds after its start."""

    periods: range
    offset: int

    @classmethod
    def of(cls, reader: LogReader, panel: Panel, start: Moment | None, end: Moment | None, offset: int) -> Self:
        """From `start` to `end`, while there is a reading to forecast."""
        timeline, order = reader.timeline, reader.settings.date_order
        stop = cls._stop(reader, panel, offset)
        if end is not None:
            stop = min(stop, timeline.period_of(end, "end", order)[0] + 1)
        if start is None:
            return cls(range(stop - int(np.clip((stop - panel.first) // 4, 1, DEFAULT_ORIGINS)), stop), offset)
        first, within = timeline.period_of(start, "start", order)
        if (first := first + (within > offset)) >= stop:
            raise ValueError(
                f"There is nothing to forecast from {start}: the last reading of {reader.response!r} is at "
                f"{timeline.text((panel.origin or 0) - 1)}{f', and the end is {end}' if end else ''}. Choose an "
                "earlier start."
            )
        return cls(range(first, stop), offset)

    @classmethod
    def after(cls, trained: int, reader: LogReader, panel: Panel, offset: int) -> Self:
        """All those of a log that are not before the step `trained`."""
        first = max(panel.first, -((reader.timeline.cut_at(offset) - trained) // panel.points))
        if panel.origin is None or first >= (stop := cls._stop(reader, panel, offset)):
            raise ValueError(
                f"The forecaster was fitted on readings up to {reader.timeline.text(trained - 1)}, and the log has no "
                f"later {reader.timeline.period} to score. Give newer rows, or run a backtest."
            )
        return cls(range(first, stop), offset)

    @staticmethod
    def _stop(reader: LogReader, panel: Panel, offset: int) -> int:
        return -((reader.timeline.cut_at(offset) - (panel.origin or 0)) // panel.points)
