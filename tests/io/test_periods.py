"""Logs cut into periods: stamps, clocks, the calendar and lags."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import curvelearn as cl

BERLIN = "Europe/Berlin"


def make_log(start="2024-01-11", end="2024-01-15", step="h", tz=None):
    """`load` is 100 times the day of the month plus the hour, so that every value shows where it belongs."""
    stamps = pd.date_range(start, end, freq=step, tz=tz, inclusive="left")
    return pd.DataFrame(
        {"when": stamps, "load": 100.0 * stamps.day + stamps.hour, "heat": np.cos(np.arange(len(stamps)))}
    )


def cut(log, **options):
    return cl.cut_periods(log, "load", time="when", **options)


def expected(days):
    return 100.0 * np.array(days)[:, None] + np.arange(24)


def test_the_bundled_log_gives_the_bundled_curves():
    X, y = cl.datasets.load_bike()
    cases = cl.read_files(cl.datasets.bike_hourly_path(), "rentals", time="timestamp", period="day", ignore="casual")
    assert list(cases.ids) == list(y.ids)
    assert_array_equal(cases.y.values, y.values)
    assert_array_equal(cases.X["humidity"].values, X["humidity"].values)
    assert (list(cases.X["weekday"]), list(cases.X["holiday"])) == (list(X["weekday"]), list(X["holiday"]))
    assert "casual" not in cases.X
    assert_allclose(cases.X["trend"][[0, -1]], [0, 2], atol=0.002)
    assert_allclose(cases.X["season_cos"][[0, 182, 365]], [1, -1, 1], atol=0.002)


def test_missing_hours_and_partial_periods_are_gaps_in_any_row_order():
    log = make_log()
    truth = expected([11, 12, 13, 14]).ravel()
    lost = np.r_[0:9, 30, 90:96]
    truth[lost] = np.nan
    cases = cut(log.drop(lost).sample(frac=1, random_state=100))
    assert_array_equal(cases.y.values.ravel(), truth)
    assert list(cases.X["weekday"]) == ["Thursday", "Friday", "Saturday", "Sunday"]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M", "%Y/%m/%d %H:%M", "%d %b %Y %H:%M"),
        *("%B %d, %Y %H:%M", "%Y-%m-%dT%H:%M:%S.000Z", "%Y-%m-%d %H:%M+0530", "%Y%m%d%H%M", "serial", "epoch"),
    ],
)
def test_spellings_of_stamps(spelling):
    log = make_log()
    seconds = (log["when"] - pd.Timestamp("1970")).dt.total_seconds()
    numbers = {"serial": (seconds / 86400 + 25569).round(8), "epoch": seconds}
    cases = cut(log.assign(when=numbers[spelling] if spelling in numbers else log["when"].dt.strftime(spelling)))
    assert cases.ids[0] == "2024-01-11"
    assert_array_equal(cases.y.values, expected([11, 12, 13, 14]))


def test_date_and_hour_columns_and_an_index():
    log = make_log()
    apart = log.assign(when=log["when"].dt.date, hour=log["when"].dt.hour)
    for cases in (cl.cut_periods(apart, "load", time=["when", "hour"]), cl.cut_periods(log.set_index("when"), "load")):
        assert_array_equal(cases.y.values, expected([11, 12, 13, 14]))


def test_doubtful_dates_are_asked_about_and_training_settles_them():
    def day_first(log):
        return log.assign(when=log["when"].dt.strftime("%d/%m/%Y %H:%M"))

    doubtful = day_first(make_log("2024-02-03", "2024-02-05"))
    with pytest.raises(ValueError, match="'03/02/2024 00:00' could have the day or the month first"):
        cut(doubtful)
    assert list(cut(doubtful, date_order="mdy").ids) == ["2024-03-02", "2024-04-02"]
    assert list(cut(day_first(make_log())).read(doubtful).ids) == ["2024-02-03", "2024-02-04"]


def test_stamps_that_wander_are_rounded_and_uneven_times_are_kept():
    log = make_log()
    wander = pd.to_timedelta(np.random.default_rng(100).integers(-40, 40, len(log)), "s")
    assert_array_equal(cut(log.assign(when=log["when"] + wander)).y.values, expected([11, 12, 13, 14]))
    assert list(cut(log[log["when"].dt.hour.isin([7, 12, 21])]).y.grid) == [7, 12, 21]
    assert list(cut(log.assign(when=log["when"] + pd.Timedelta("30min"))).y.grid[:2]) == [0.5, 1.5]


ZONED = {
    "typed": lambda log: (log, {}),
    "offsets": lambda log: (log.assign(when=log["when"].astype(str)), {}),
    "utc": lambda log: (log.assign(when=log["when"].dt.tz_convert("UTC").astype(str)), {"timezone": BERLIN}),
    "local": lambda log: (log.assign(when=log["when"].dt.tz_localize(None)), {"timezone": BERLIN}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ZONED)
@pytest.mark.parametrize(("start", "end"), [("2023-03-25", "2023-03-28"), ("2023-10-28", "2023-10-31")])
def test_daylight_saving(form, start, end):
    log = make_log(start, end, tz=BERLIN)
    first = log["when"][0].day
    truth = expected([first, first + 1, first + 2])
    if len(log) == 71:
        truth[1, 2] = np.nan
    else:
        log.loc[[26, 27], "load"] += [-5, 5]
    table, options = ZONED[form](log)
    cases = cut(table, **options)
    assert_array_equal(cases.y.values, truth)
    frame = cases.to_frame(cl.Curves(np.nan_to_num(truth), np.arange(24)))
    assert list(frame["time"]) == [stamp.isoformat(" ", "minutes") for stamp in log["when"]]
    assert list(frame["prediction"]) == [100 * stamp.day + stamp.hour for stamp in log["when"]]


def test_new_stamps_are_put_on_the_clock_of_training():
    def as_text(log, zone):
        return log.assign(when=log["when"].dt.tz_convert(zone).astype(str))

    log = make_log(tz=BERLIN)
    new = cut(as_text(log, BERLIN), timezone=BERLIN).read(as_text(log, "Asia/Tokyo"), response=True)
    assert_array_equal(new.y.values, expected([11, 12, 13, 14]))
    with pytest.raises(ValueError, match="--timezone"):
        cut(as_text(log, BERLIN)).read(as_text(log, "UTC"))


def test_weeks_start_on_monday_and_years_line_up_after_february():
    weeks = cut(make_log("2024-01-03", "2024-01-17"), period="week")
    assert list(weeks.ids) == ["2024-01-01", "2024-01-08", "2024-01-15"]
    assert_array_equal(weeks.y.values[1], expected(range(8, 15)).ravel())

    years = cut(make_log("2021", "2024", "D"), period="year")
    assert list(years.ids) == ["2021", "2022", "2023"]
    assert_array_equal(years.y.values[:, 58:61], [[2800, np.nan, 100]] * 3)
    log = make_log("2023", "2025", "D")
    frame = years.read(log).to_frame(cl.Curves(np.zeros((2, 366)), years.y.grid))
    assert list(frame["time"]) == list(log["when"].dt.strftime("%Y-%m-%d"))


def test_lags_follow_the_calendar_and_reach_back_into_training():
    log = make_log("2024-01-11", "2024-01-17")
    cases = cut(log[log["when"].dt.day != 13], lag=(1, 2))
    assert_array_equal(cases.X["load_lag1"].values, expected([np.nan, 11, np.nan, 14, 15]))
    assert_array_equal(cases.X["load_lag2"].values, expected([np.nan, np.nan, 12, np.nan, 14]))
    new = cases.read(make_log("2024-01-17", "2024-01-19"))
    assert new.y is None
    assert_array_equal(cases.read(log[-24:]).X["load_lag2"].values, expected([14]))
    assert_array_equal(new.X["load_lag1"].values, expected([16, 17]))
    assert_array_equal(new.X["load_lag2"].values, expected([15, 16]))


def test_until_hides_the_rest_of_each_period_or_everything_after_a_moment():
    cases, log = cut(make_log(), lag=1), make_log("2024-01-20", "2024-01-23")
    mornings = cases.read(log, until="11:00")
    assert list((~np.isnan(mornings.y.values)).sum(axis=1)) == [12, 12, 12]
    assert_array_equal(mornings.X["load_lag1"].values[1:], expected([20, 21]))
    now = cases.read(log, until="2024-01-21 05:00")
    assert list((~np.isnan(now.y.values)).sum(axis=1)) == [24, 6, 0]
    assert list((~np.isnan(now.X["load_lag1"].values)).sum(axis=1)) == [0, 24, 6]


def test_sites_are_never_averaged_together():
    log = make_log()
    both = pd.concat([log.assign(site="a"), log.assign(site="b", load=-log["load"])], ignore_index=True)
    with pytest.raises(ValueError, match=r"one for each 'site'.*--id"):
        cut(both)
    with pytest.raises(ValueError, match="different values of 'load' for the same time"):
        cl.read_files([log, log.assign(load=-log["load"])], "load", time="when", period="day")
    cases = cut(both, id="site", lag=1)
    assert list(cases.ids[:3]) == ["a 2024-01-11", "b 2024-01-11", "a 2024-01-12"]
    assert list(cases.X["load_lag1"].values[2:, 0]) == [1100, -1100, 1200, -1200, 1300, -1300]
    assert list(cases.X["site"][:2]) == ["a", "b"]
    assert cases.groups[0] == cases.groups[1] != cases.groups[2]


def test_logs_may_be_split_by_rows_or_by_columns():
    log = make_log()
    parts = [log[["when", "load"]][:50], log[["when", "load"]][40:], log[["when", "heat"]]]
    cases = cl.read_files(parts, "load", time="when", period="day")
    assert_array_equal(cases.y.values, expected([11, 12, 13, 14]))
    assert_array_equal(cases.X["heat"].values.ravel(), log["heat"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"period": "month"}, "--period must be one of"),
        ({"lag": 0}, "--lag must be a whole number"),
        ({"lag": 9}, "reaches back before the log starts"),
        ({"timezone": "Mars/Olympus"}, "no time zone"),
        ({"ignore": "haet"}, "--ignore names 'haet'"),
        ({"inputs": "load"}, "'load' is a response"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        cut(make_log(), **options)


def test_bad_logs():
    with pytest.raises(ValueError, match="only one time in each day"):
        cut(make_log(step="D"))
    log = make_log().astype({"when": str})
    log.loc[5, "when"] = "2024-02-30 05:00"
    with pytest.raises(ValueError, match="row 5, column 'when': '2024-02-30 05:00' is not a date"):
        cut(log)
