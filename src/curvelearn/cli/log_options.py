"""The options of `forecast` and `backtest`."""

from typing import Annotated

import typer

Response = Annotated[str, typer.Option(metavar="NAME", help="The column to forecast.")]
Period = Annotated[str, typer.Option(metavar="day|week|year", help="The unit of the horizon.")]
Horizon = Annotated[int, typer.Option(metavar="N", help="Periods to forecast. The rest of a begun one is the first.")]
Site = Annotated[str | None, typer.Option(metavar="NAME", help="The column that tells several series apart.")]
Past = Annotated[
    list[str] | None, typer.Option(metavar="NAMES", help="Inputs seen only afterwards. Others are known in advance.")
]
Holidays = Annotated[str | None, typer.Option(metavar="PLACE|FILE", help="Such as DE or AU-VIC, or a file of dates.")]
Quantiles = Annotated[
    str | None, typer.Option(metavar="LEVELS", help="The quantiles of a forecast. [default: 0.05,0.5,0.95]")
]
Members = Annotated[str, typer.Option(metavar="NAMES", help="The members. Add the pretrained one with auto,chronos.")]
Peaks = Annotated[str | None, typer.Option(metavar="FILE", help="Also write sampled peaks, their times, and totals.")]
Save = Annotated[str | None, typer.Option(metavar="FILE", help="Also save the forecaster, for predict and score.")]
Start = Annotated[str | None, typer.Option(metavar="DATE", help="The first origin; by default up to 90 periods back.")]
End = Annotated[str | None, typer.Option(metavar="DATE", help="The last origin.")]
IssuedAt = Annotated[str, typer.Option(metavar="TIME", help="The time of day at which each forecast is issued.")]
RefitEvery = Annotated[
    int | None, typer.Option(metavar="N", help="Periods between fits. [default: 30 days, 8 weeks or 1 year]")
]
