"""Hourly bicycle rentals and weather in Washington DC, 2011 to 2012.

From the UCI Bike Sharing data set, under CC BY 4.0: Fanaee-T and Gama (2014), "Event labeling combining
ensemble detectors and background knowledge", Progress in Artificial Intelligence 2. This copy keeps some
of the columns, with the weather in physical units.
"""

from pathlib import Path
from typing import Any

import pandas as pd

from curvelearn.data.checks import check_choice
from curvelearn.data.curves import Curves


def bike_hourly_path() -> Path:
    """The bundled log: timestamp, rentals, casual, temperature, humidity, windspeed, holiday."""
    return Path(__file__).with_name("bike_hourly.csv")


def load_bike(response: str = "rentals") -> tuple[dict[str, Any], Curves]:
    """The 731 days as (X, y), with dates as ids. Hours that the source lacks are gaps.

    X has the curves `temperature`, `humidity` and `windspeed`, and `weekday`, `holiday`, `year` and
    `day_of_year`. `response` is "rentals" (all riders) or "casual" (those with no membership).
    """
    check_choice("response", response, ("rentals", "casual"))
    log = pd.read_csv(bike_hourly_path())
    log["day"], log["hour"] = log["timestamp"].str[:10], log["timestamp"].str[11:13].astype(int)

    def curves(name: str) -> Curves:
        return Curves(log.pivot(index="day", columns="hour", values=name), name=name, time_name="hour")

    holiday = log.groupby("day")["holiday"].first()
    days = pd.DatetimeIndex(holiday.index)
    X: dict[str, Any] = {name: curves(name) for name in ("temperature", "humidity", "windspeed")}
    X |= {"weekday": days.day_name().to_numpy(), "holiday": holiday.to_numpy()}
    return X | {"year": days.year.to_numpy(), "day_of_year": days.day_of_year.to_numpy()}, curves(response)
