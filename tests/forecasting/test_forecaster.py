"""Forecasts against planted answers, through fit, update, predict and save."""

import copy
import subprocess
import sys

import holidays
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import curvelearn as cl
from benchmarks.forecasting.simulations import autoregression, make_load, make_sites, make_solar
from curvelearn.forecasting.holidays import Holidays
from curvelearn.io.settings import FileSettings

pytestmark = pytest.mark.filterwarnings("error")
QUICK = ["profile", "concurrent"]
LOG, SIGNAL = make_load(130)
END = 120 * 24


def at(log, origin, periods=2, hidden=("load", "wind")):
    """The log as it stood at a row, with the known inputs of the next days."""
    table = log.iloc[: (origin // 24 + periods) * 24].copy()
    table.loc[table.index[origin:], [name for name in hidden if name in table]] = np.nan
    return table


@pytest.fixture(scope="module")
def fitted():
    return cl.Forecaster("load", past=["wind"], horizon=2).fit(LOG[:END])


def test_a_forecast_finds_the_planted_signal(fitted):
    table = fitted.predict(at(LOG, END), quantiles=[0.05, 0.5, 0.95])
    assert list(table) == ["time", "horizon", "prediction", "q0.05", "q0.5", "q0.95"]
    assert list(table["time"]) == list(LOG["time"][END : END + 48]) and fitted.origin_ == table["time"][0]
    assert list(table["horizon"]) == [1] * 24 + [2] * 24
    assert np.abs(table["prediction"] - SIGNAL[END : END + 48]).mean() < 0.5
    assert (table["q0.95"] - table["q0.05"]).mean() == pytest.approx(
        2 * 1.645 * 1.2, rel=0.2
    )  # the fit errs a little too
    assert fitted.weights_.sum(axis=1).to_numpy() == pytest.approx(1) and fitted.weights_.loc[1, "profile"] < 0.1


@pytest.mark.parametrize("member", ["boosting", "lasso", "concurrent", "network", "kernel", cl.LinearRegressor()])
def test_each_member_beats_the_profile(member):
    def error(model):
        scores = cl.Forecaster("load", model=model).backtest(LOG.drop(columns="wind"), "2021-05-01").scores()
        return scores.loc["all", "mae"]

    assert error(member) < 0.6 * np.abs(0.8 * (LOG["temperature"] - LOG["temperature"].shift(24))).mean()


def test_a_forecast_in_mid_morning_is_of_the_rest_of_today_and_tomorrow(fitted):
    origin = END + 3 * 24 + 10
    table = fitted.predict(at(LOG, origin))
    assert list(table["horizon"]) == [1] * 14 + [2] * 24 and table["time"][0] == LOG["time"][origin]
    assert np.abs(table["prediction"] - SIGNAL[origin : origin + 38]).mean() < 0.6


def test_update_is_the_same_as_passing_the_rows_and_predict_changes_nothing(fitted):
    origin, before = END + 5 * 24, fitted.predict(at(LOG, END))
    direct, updated = fitted.predict(at(LOG, origin), [0.1]), copy.deepcopy(fitted)
    for start in range(END, origin, 40):
        updated.update(LOG[start : min(start + 40, origin)])
    stepwise = updated.predict(LOG.loc[origin : origin + 47, ["time", "temperature"]], [0.1])
    pd.testing.assert_frame_equal(stepwise, direct, rtol=1e-5)
    pd.testing.assert_frame_equal(fitted.predict(at(LOG, END)), before)


def test_a_corrected_reading_replaces_the_first(fitted):
    wrong = LOG[END : END + 24].assign(load=LOG["load"] + 3)
    updated = copy.deepcopy(fitted).update(wrong).update(LOG[END : END + 24])
    future = LOG.loc[END + 24 : END + 71, ["time", "temperature"]]
    pd.testing.assert_frame_equal(updated.predict(future, [0.9]), fitted.predict(at(LOG, END + 24), [0.9]), rtol=1e-5)


def test_recent_history_carries_a_new_level(fitted):
    origin = END + 7 * 24
    raised = fitted.predict(at(LOG.assign(load=LOG["load"] + 10), origin))
    assert np.abs(raised["prediction"] - SIGNAL[origin : origin + 48] - 10).mean() < 1.5


def test_bands_widen_after_larger_errors(fitted):
    noise = np.random.default_rng(1).normal(size=len(LOG)) * (LOG.index >= END)
    origin = END + 8 * 24
    calm, rough = (
        fitted.predict(at(LOG.assign(load=LOG["load"] + size * noise), origin), [0.05, 0.95]) for size in (0, 4)
    )
    assert (rough["q0.95"] - rough["q0.05"]).mean() > 1.5 * (calm["q0.95"] - calm["q0.05"]).mean()


def test_a_saved_forecaster_gives_the_same_numbers_with_no_training_library(fitted, tmp_path):
    fitted.save(tmp_path / "load.model")
    table = at(LOG, END + 34)
    pd.testing.assert_frame_equal(cl.load(tmp_path / "load.model").predict(table, [0.2]), fitted.predict(table, [0.2]))
    table.to_csv(tmp_path / "new.csv", index=False)
    code = "import sys, curvelearn as cl; cl.load('load.model').predict('new.csv')"
    code += "; print({'jax', 'lightgbm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == "set()"


def test_units_do_not_matter():
    log = at(LOG, END, 1)
    plain, scaled = (
        cl.Forecaster("load", past="wind", model=QUICK).fit(own).predict(quantiles=[0.9])
        for own in (log, log.assign(load=1e6 * log["load"] + 1e9, temperature=log["temperature"] / 1000))
    )
    assert ((scaled["q0.9"] - 1e9) / 1e6).to_numpy() == pytest.approx(plain["q0.9"], abs=0.15)


def test_other_tables_are_the_same_log(fitted):
    table = at(LOG, END + 24)
    for other in (
        pl.from_pandas(table),
        table.set_index("time"),
        table.sample(frac=1),
        table.rename(columns=str.upper),
    ):
        pd.testing.assert_frame_equal(fitted.predict(other), fitted.predict(table))
    assert clone(fitted).get_params() == fitted.get_params()


HOLIDAYS = ["2021-01-26", "2021-03-08", "2021-04-02", "2021-04-05", "2021-06-14"]  # Victoria's, on weekdays


@pytest.mark.parametrize("given", ["AU-VIC", ("au", "vic"), HOLIDAYS, pd.DataFrame({"Date": pd.to_datetime(HOLIDAYS)})])
def test_a_holiday_is_forecast_as_a_day_off(given, tmp_path):
    log, signal = make_load(162, holidays=HOLIDAYS)
    cl.Forecaster("load", holidays=given, past="wind", model=QUICK)._fit(at(log, 161 * 24, 1), {}, False).save(
        tmp_path / "m"
    )
    table = cl.load(tmp_path / "m").predict()
    assert str(table["time"][0].date()) == HOLIDAYS[-1]
    assert np.abs(table["prediction"] - signal[-24:]).max() < 5  # a working day is 20 higher


def test_a_past_input_is_used():
    rng = np.random.default_rng(0)
    wind = autoregression(rng, len(LOG), 0.9)
    log = pd.DataFrame({"time": LOG["time"], "wind": wind, "load": 5 * np.roll(wind, 24) + rng.normal(size=len(LOG))})
    scores = cl.Forecaster("load", past="wind", model=QUICK).backtest(log, "2021-05-01").scores().iloc[0]
    assert scores["mae"] < 1.25 < 4 < scores["naive_mae"]


def test_future_rows_may_keep_their_empty_columns():
    log = LOG.assign(tariff=np.arange(130).repeat(24) % 3.0, note=np.where(LOG.index % 48 < 24, "a", None))
    forecaster = cl.Forecaster("load", past=["wind", "tariff"], model=QUICK).fit(log[:END])
    future = at(log, END, 1, ("load", "wind", "tariff"))[END:].assign(note=None)
    expected = forecaster.predict(future[["time", "temperature", "note"]])
    pd.testing.assert_frame_equal(forecaster.predict(future), expected)
    assert np.abs(expected["prediction"] - SIGNAL[END : END + 24]).mean() < 0.7


def test_labels_and_daily_numbers_are_inputs():
    rng, log = np.random.default_rng(0), LOG[["time", "load", "temperature"]].copy()
    event, guests = rng.choice(["fair", "match", None], 130).repeat(24), rng.normal(size=130)
    log = log.assign(event=event, load=log["load"] + 9 * (event == "fair") + 4 * guests.repeat(24))
    daily = pd.DataFrame({"time": log["time"][::24].dt.date, "guests": guests})
    assert cl.Forecaster("load", model=QUICK).backtest([log, daily], "2021-05-01").scores().loc["all", "mae"] < 1.5


def test_sites_are_pooled_at_their_own_scales_and_a_new_one_needs_two_weeks():
    log = make_sites({1: 1, 2: 1000, 3: 0.01, 4: 50}, 60)
    past = log[log["time"] < "2021-03-04"]
    forecaster = cl.Forecaster("load", site="site", past="wind", model=QUICK).fit(past[past["site"] != 4])
    recent = log[log["time"] >= "2021-02-18"]
    table = forecaster.predict(recent.assign(load=past["load"]), [0.05, 0.95]).merge(log, on=["time", "site"])
    assert list(table)[:4] == ["time", "site", "horizon", "prediction"] and len(table) == 4 * 24
    assert (table["prediction"] / table["load"] - 1).abs().groupby(table["site"]).mean().max() < 0.035
    assert table["load"].between(table["q0.05"], table["q0.95"]).mean() > 0.8


def test_a_site_that_returns_from_a_long_gap_is_forecast():
    log = make_sites({"a": 1, "b": 100}, 120).drop(columns="wind")
    log = log[(log["site"] == "a") | ~log["time"].between("2021-02-10", "2021-04-29 23:00")]
    result = cl.Forecaster("load", site="site", model=QUICK).backtest(log, "2021-04-30")
    assert result.forecasts["prediction"].notna().all() and result.scores("site").loc["b", "mae"] < 100 * 4


def test_nights_stay_at_zero_and_nothing_is_negative():
    table = cl.Forecaster("power", model=QUICK).backtest(make_solar(100), "2020-04-01").forecasts
    assert (table.loc[table["time"].dt.hour < 4, "q0.95"] == 0).all() and table["q0.05"].min() == 0
    assert table["q0.95"].max() > 30


@pytest.mark.parametrize(("day", "hours"), [("2021-03-28", 23), ("2021-10-31", 25)])
def test_a_clock_change_gives_a_short_or_a_long_day(day, hours, tmp_path):
    log, _ = make_load(42, start=pd.Timestamp(day) - pd.Timedelta(days=40), tz="Europe/Berlin")
    log = log.assign(load=log["load"].where(log["time"] < day)).drop(columns="wind")
    cl.Forecaster("load", model=QUICK)._fit(log, {}, False).save(tmp_path / "m")
    table = cl.load(tmp_path / "m").predict()
    assert list(table["time"]) == list(pd.date_range(day, periods=hours, freq="h", tz="Europe/Berlin"))


@pytest.mark.parametrize(
    ("period", "step", "length", "rows"),
    [("week", "h", 24 * 7 * 20, 168), ("week", "D", 7 * 60, 7), ("year", "D", 1826, 365), ("year", "MS", 144, 12)],
)
def test_weeks_and_years(period, step, length, rows):
    time = pd.date_range("2001-01-01", periods=length + rows, freq=step)
    signal = 50 + 10 * np.sin(2 * np.pi * time.day_of_year / 365) * (period == "year") + 5 * np.sin(time.hour / 4)
    signal = np.asarray(signal + 8 * (time.day_of_week >= 5) * (step != "MS"))
    log = pd.DataFrame({"time": time, "load": signal + np.random.default_rng(0).normal(size=len(time))})[:length]
    table = (
        cl.Forecaster("load", period=period, model=["profile", "concurrent", "lasso", "kernel"])
        ._fit(log, {}, False)
        .predict(quantiles=[0.05, 0.95])
    )
    assert list(table["time"]) == list(time[length:])
    assert np.abs(table["prediction"] - signal[length:]).mean() < 1
    assert 2.5 < (table["q0.95"] - table["q0.05"]).mean() < 9


def test_gaps_and_bad_readings_do_not_spoil_a_forecast():
    log = at(LOG, END, 1).drop(columns="wind")
    log.loc[[500, 900, END - 3], "load"] = -9999
    log = log.drop(index=[*range(1200, 1400), *np.random.default_rng(0).choice(END - 5, 200)])
    with pytest.warns(cl.OutlierWarning, match="3 bad readings"):
        forecaster = cl.Forecaster("load", model=QUICK).fit(log)
    assert list(forecaster.outliers_["value"]) == [-9999] * 3
    assert np.abs(forecaster.predict()["prediction"] - SIGNAL[END : END + 24]).mean() < 0.6
    later = at(LOG.assign(load=LOG["load"].mask(LOG.index == END + 22, 1e5)), END + 24, 1)[END:]
    with pytest.warns(cl.OutlierWarning, match="1 bad reading"):
        assert np.abs(forecaster.predict(later)["prediction"] - SIGNAL[END + 24 : END + 48]).mean() < 0.6


def test_a_lasting_change_of_size_is_followed():
    log = LOG[["time", "load"]].assign(load=LOG["load"] * np.where(LOG.index >= 90 * 24, 20, 1))
    with pytest.warns(cl.OutlierWarning, match="48 bad readings"):
        table = cl.Forecaster("load", model=QUICK).backtest(log, "2021-03-20", refit_every=99).forecasts[-24 * 7 :]
    assert (table["prediction"] / table["actual"]).median() == pytest.approx(1, abs=0.15)


def test_paths_have_the_quantiles_and_the_total_of_correlated_noise():
    log, signal = make_load(200, noise=2, persistence=0.7)
    forecaster = cl.Forecaster("load", model=QUICK)._fit(at(log.drop(columns="wind"), 199 * 24, 1), {}, False)
    paths, peaks = forecaster.sample(n_samples=2000), forecaster.peaks(n_samples=2000)
    upper = forecaster.predict(quantiles=[0.9])["q0.9"].to_numpy()
    assert paths.groupby("time")["value"].quantile(0.9).to_numpy() == pytest.approx(upper, abs=0.4)
    lags = np.abs(np.subtract.outer(np.arange(24), np.arange(24)))
    assert peaks["total"].std() == pytest.approx(2 * np.sqrt((0.7**lags).sum()), rel=0.25)  # independent noise has half
    assert peaks["peak"].to_numpy() == pytest.approx(paths.groupby("draw")["value"].max().to_numpy())
    assert abs(peaks["time"].dt.hour.median() - signal[-24:].argmax()) <= 1


@pytest.mark.parametrize(
    ("settings", "log", "message"),
    [
        ({}, LOG[:72], "too little history: 'load' has 3 days before 2021-01-07 00:00.*at least 10"),
        ({"horizon": 30}, LOG[: 24 * 30], "at least 39.*shorter horizon"),
        ({"holidays": "Narnia"}, LOG, "No holidays are known for 'Narnia'.*two-letter code"),
        ({"holidays": "Germany"}, LOG, "did you mean 'DE'"),
        ({"holidays": "AU-XX"}, LOG, "AU has the subdivisions.*'VIC'"),
        ({"holidays": [1.5]}, LOG, "are not dates"),
        ({"past": "rain"}, LOG, "names 'rain', but the log has 'load'"),
        ({"model": "magic"}, LOG, "must be one of.*'boosting'"),
        ({"horizon": 0}, LOG, "horizon must be a whole number"),
        ({"period": "month"}, LOG, "period must be one of"),
        ({"site": "meter"}, LOG, "no column 'meter'"),
        ({}, LOG.assign(load=np.nan), "no value in any row"),
        ({}, make_sites({"a": 1, "b": 2}, 20), "--site site"),
    ],
)
def test_bad_input_is_refused_plainly(settings, log, message):
    with pytest.raises(ValueError, match=message):
        cl.Forecaster("load", **settings).fit(log)


def test_a_forecast_that_lacks_a_known_input_is_refused(fitted):
    with pytest.raises(ValueError, match=r"'temperature' is taken to be known.*from 2021-05-05 00:00.*past="):
        fitted.predict(at(LOG, END, 1))
    with pytest.raises(ValueError, match=r"'temperature'.*from 2021-05-04 00:00"):
        fitted.predict()
    with pytest.raises(ValueError, match="quantiles"):
        fitted.predict(at(LOG, END), [5, 95])
    with pytest.raises(NotFittedError):
        cl.Forecaster("load").predict(LOG)
    gappy = at(LOG, END).drop(index=[END + 5, END + 6])
    assert fitted.predict(gappy)["prediction"].to_numpy() == pytest.approx(
        fitted.predict(at(LOG, END))["prediction"], abs=2
    )


def test_a_label_that_is_seen_only_afterwards_does_not_leak():
    day, rng = LOG.index // 24, np.random.default_rng(0)
    alarm = rng.random(130)[day] < 0.4
    late = LOG["time"].dt.hour >= 16
    log = LOG[["time"]].assign(load=LOG["load"] + 30 * alarm * late, alarm=np.where(alarm & late, "on", None))
    forecaster = cl.Forecaster("load", past="alarm", model=QUICK, outliers="keep")
    first, second = (
        forecaster.backtest(own, "2021-05-13", "10:00").forecasts["prediction"]
        for own in (log, log.assign(alarm=log["alarm"].mask((day == 129) & late, None if alarm[-1] else "on")))
    )
    assert first.equals(second)


def test_a_closure_on_holidays_is_no_dead_meter():
    days = [0, 15, 27, 43, 52, 67, 78, 120]
    log = at(LOG.assign(load=LOG["load"] * ~np.isin(LOG.index // 24, days)), END, 1)
    forecaster = cl.Forecaster("load", past="wind", holidays=LOG["time"][::24].iloc[days])._fit(log, {}, False)
    assert forecaster.outliers_.empty and forecaster.predict()["prediction"].mean() < 40  # an open day has 55


def test_coarser_weather_replaces_what_was_known(fitted):
    future = LOG.loc[END : END + 47, ["time", "temperature"]]
    known, warmer = copy.deepcopy(fitted).update(future), future.assign(temperature=future["temperature"] + 3)
    hourly = known.predict(warmer)["prediction"]
    for forecaster in (known, fitted):
        assert (forecaster.predict(warmer[::3])["prediction"] - hourly).abs().mean() < 0.8
    assert (known.predict()["prediction"] - hourly).mean() > 2


def test_a_flag_may_be_blank_and_a_new_label_is_named():
    sale = np.isin(LOG.index // 24 % 11, (3, 10))
    log = LOG.assign(
        load=LOG["load"] + 20 * sale, sale=np.where(sale, 1, np.nan), kind=np.where(LOG.index % 72 < 24, "a", "b")
    )
    forecaster = cl.Forecaster("load", past="wind", model=QUICK).fit(at(log, END, 1))
    assert sale[END] and np.abs(forecaster.predict()["prediction"] - SIGNAL[END : END + 24] - 20).mean() < 3
    with pytest.warns(UserWarning, match="'kind' has 'c', which training did not have"):
        forecaster.predict(at(log, END, 1)[END:].assign(kind="c"))


def test_tables_of_holidays():
    dates, settings = pd.date_range("2021-12-20", "2021-12-31"), FileSettings()
    expected = np.array(["2021-12-24", "2021-12-25", "2021-12-26"], "datetime64[D]").astype(int).tolist()
    listed = dates.day.isin([24, 25, 26])
    for table in (
        {"date": dates, "is_holiday": listed},
        {"date": dates, "name": np.where(listed, "Christmas", None)},
        {"start": [dates[4]], "end": [dates[6]]},
    ):
        assert Holidays.of(pd.DataFrame(table), settings).days.tolist() == expected
    assert Holidays.of(holidays.AU(subdiv="VIC"), settings).place == ("AU", "VIC")


def test_a_mistyped_year_is_refused_and_no_rows_change_nothing(fitted):
    typo = LOG[END : END + 1].assign(time=pd.Timestamp("2042-05-04"))
    with pytest.raises(ValueError, match="at 2042-05-04 00:00, comes 7,670 days after"):
        fitted.update(typo)
    with pytest.raises(ValueError, match="at 2042-05-04 00:00"):
        cl.Forecaster("load").fit(pd.concat([LOG, typo]))
    assert fitted.update(LOG[:0]).origin_ == LOG["time"][END]


def test_one_weather_forecast_serves_every_site_and_a_closed_site_blocks_none():
    log = make_sites({"a": 1, "b": 5, "closed": 2}, 41).drop(columns="wind")
    log = log[(log["site"] != "closed") | (log["time"] < "2021-01-25")]
    future = log[log["time"] >= "2021-02-13"].drop(columns="load")
    forecaster = cl.Forecaster("load", site="site", model=QUICK).fit(log[log["time"] < "2021-02-13"])
    with pytest.warns(UserWarning, match="'closed'"):
        shared = forecaster.predict(future[future["site"] == "a"].drop(columns="site"))
    pd.testing.assert_frame_equal(shared[:24], forecaster.predict(future)[:24], rtol=1e-2)
    with pytest.warns(UserWarning, match="no forecast for 'closed'"):
        assert set(forecaster.update(future).predict()["site"]) == {"a", "b"}


def test_days_that_a_log_never_has_are_not_forecast():
    log = at(LOG[LOG["time"].dt.day_of_week < 5].drop(columns="wind").reset_index(drop=True), 40 * 24, 1)
    table = cl.Forecaster("load", horizon=3, model=QUICK)._fit(log, {}, False, True).predict()
    assert list(table["time"]) == list(log["time"][-24:]) and set(table["horizon"]) == {3}


def test_dates_that_move_within_the_year():
    def log(step, count):
        return pd.DataFrame(
            {"time": pd.date_range("2016-01-01", periods=count, freq=step), "load": np.arange(count) % 5.0}
        )

    with pytest.raises(ValueError, match="differ from one year to the next"):
        cl.Forecaster("load", period="year").fit(log("W", 290))
    table = cl.Forecaster("load", period="year", model="profile")._fit(log("ME", 96), {}, False).predict()
    assert list(table["time"]) == list(pd.date_range("2024-01-01", periods=12, freq="ME"))
