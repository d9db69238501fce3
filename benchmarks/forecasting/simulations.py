"""Logs whose truth is known, for the benchmarks and the tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter


def autoregression(rng, length, correlation):
    """With unit variance."""
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=length))


def make_load(days=120, seed=0, start="2021-01-04", step="h", noise=1.0, persistence=0.0, holidays=(), **range_options):
    """Columns time, load, temperature (known in advance) and wind (of no use); and the load with no noise."""
    rng, step = np.random.default_rng(seed), pd.Timedelta(pd.tseries.frequencies.to_offset(step))
    time = pd.date_range(start, periods=pd.Timedelta(days=days) // step, freq=step, **range_options)
    hour, per_hour = time.hour + time.minute / 60, step / pd.Timedelta(hours=1)
    temperature = 15 + 4 * np.sin(2 * np.pi * (hour - 9) / 24) + 5 * autoregression(rng, len(time), 0.98**per_hour)
    working = (time.day_of_week < 5) & ~np.isin(time.strftime("%Y-%m-%d"), holidays)
    signal = np.asarray(60 + (8 + 20 * working) * np.exp(-(((hour - 13) / 4) ** 2)) - 0.8 * temperature)
    load = signal + noise * autoregression(rng, len(time), persistence**per_hour)
    return pd.DataFrame(
        {"time": time, "load": load, "temperature": temperature, "wind": rng.gamma(3, size=len(time))}
    ), signal


def make_solar(days=640, seed=0):
    """Columns time, power, which is exactly zero at night, and an imperfect forecast of the irradiance."""
    rng, time = np.random.default_rng(seed), pd.date_range("2020-01-01", periods=24 * days, freq="h")
    tilt, latitude = 0.41 * np.sin(2 * np.pi * (time.day_of_year - 80) / 365), 0.85
    height = np.sin(latitude) * np.sin(tilt) + np.cos(latitude) * np.cos(tilt) * np.cos(
        2 * np.pi * (time.hour - 12) / 24
    )
    height, clouds = np.maximum(height, 0), autoregression(rng, len(time), 0.96)

    def clear(cover):
        return height * (0.12 + 0.88 / (1 + np.exp(-1.8 * cover - 0.5)))

    power = 100 * clear(0.85 * clouds + 0.5 * autoregression(rng, len(time), 0.8))
    return pd.DataFrame({"time": time, "power": np.round(power, 2), "irradiance": np.round(1000 * clear(clouds))})


def make_sites(sizes, days=120, **settings):
    """One log of several sites, each `sizes[name]` times as large as `make_load`'s."""
    parts = [make_load(days, seed, **settings)[0].assign(site=name) for seed, name in enumerate(sizes)]
    return pd.concat(
        [part.assign(load=part["load"] * size) for part, size in zip(parts, sizes.values(), strict=True)],
        ignore_index=True,
    )
