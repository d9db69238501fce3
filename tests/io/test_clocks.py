"""Every reading lands on the right day and hour."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import curvelearn as cl
from curvelearn.io.new_data import read_new

DAYS = ["2024-01-11", "2024-01-12", "2024-01-13", "2024-01-14"]
NEW_YORK = "America/New_York"


def make_log(start=DAYS[0], days=4, step="h", tz=None):
    """`load` counts the rows, and `heat` is the local hour."""
    when = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step, tz=tz, inclusive="left")
    return pd.DataFrame({"when": when, "load": np.arange(len(when), dtype=float), "heat": when.hour + when.minute / 60})


def cut(files, **options):
    return cl.read_files(files, "load", **{"time": "when", "period": "day"} | options)


def hour_ending(spelling, **options):
    log = make_log(**options)
    date, hour = log["when"].dt.strftime("%Y-%m-%d"), log["when"].dt.hour + 1
    log["holiday"] = (date == DAYS[1]).astype(int)
    if spelling == "one column":
        return log.assign(when=date + hour.map(" {:02}:00".format)), "when"
    hours = {"numbers": hour, "clock": hour.map("{}:00".format), "00:00 last": (hour % 24).map("{:02}:00".format)}
    return log.assign(when=date, hour=hours[spelling]), ["when", "hour"]


@pytest.mark.parametrize("spelling", ["numbers", "clock", "00:00 last", "one column"])
def test_hour_24_ends_its_own_day(spelling):
    log, time = hour_ending(spelling)
    cases = cut([log, pd.DataFrame({"when": DAYS, "price": [1, 2, 3, 4]})], time=time)
    assert (list(cases.ids), list(cases.y.grid)) == (DAYS, list(range(1, 25)))
    assert_array_equal(cases.y.values.ravel(), range(96))
    assert (list(cases.X["holiday"]), list(cases.X["price"])) == ([0, 1, 0, 0], [1, 2, 3, 4])
    new = cut(log, time=time).read(log[-24:], until="11:00")
    assert_array_equal(new.y.values[0, 10:12], [82, np.nan])
    stamps = new.to_frame(cl.Curves(np.zeros((1, 24)), cases.y.grid))["time"]
    assert (len(stamps), stamps[0], stamps[23]) == (24, "2024-01-14 01:00", "2024-01-15 00:00")


def test_hour_24_ends_weeks_and_years_too():
    log, time = hour_ending("numbers", start="2024-01-01", days=14)
    assert_array_equal(cut(log, time=time, period="week").y.values, np.arange(336).reshape(2, 168))
    log, time = hour_ending("numbers", start="2023-01-01", days=731)
    years = cut(log, time=time, period="year")
    assert list(years.ids) == ["2023", "2024"]
    assert_array_equal(years.y.values[0, 1415:1441], [1415, *[np.nan] * 24, 1416])
    assert_array_equal(years.y.values[1], 8760 + np.arange(8784))


@pytest.mark.parametrize("minutes", [0, 30, 45, 53, 59])
@pytest.mark.parametrize("ending", ["", " 23:59", " 12:00", "T00:00Z"])
def test_a_daily_file_stays_on_its_dates(minutes, ending):
    log = make_log()
    log["when"] += pd.Timedelta(minutes=minutes)
    daily = pd.DataFrame({"when": [day + ending for day in DAYS], "holiday": [0, 1, 0, 0]})
    cases = cut([log, daily])
    assert (list(cases.ids), list(cases.X["holiday"])) == (DAYS, [0, 1, 0, 0])
    new = cases.read([daily[1:2], log[24:48]])
    assert (list(new.ids), list(new.X["holiday"])) == ([DAYS[1]], [1])


def test_hourly_rows_beside_a_daily_response_are_averaged_by_date():
    files = [make_log("2024-01-01", 14, "D")[["when", "load"]], make_log("2024-01-01", 14)]
    files[1] = files[1][["when"]].assign(heat=files[1]["when"].dt.day)
    cases = cut(files, period="week")
    assert_array_equal(cases.X["heat"].values.ravel(), range(1, 15))
    older = replace(cases.recipe, calendar=replace(cases.recipe.calendar, keeps_dates=False))
    assert read_new(older, files).X["heat"].values[0, 1] == 1.5


@pytest.mark.filterwarnings("ignore:.*averaged to match")
@pytest.mark.parametrize("until", ["11:00", "11", "2024-02-01 11:00"])
@pytest.mark.parametrize("step", ["15min", "min"])
def test_until_uses_no_later_row_of_a_finer_file(until, step):
    finer = make_log("2024-02-01", 1, step)
    new = cut(make_log()).read(finer.assign(load=400.0 * (finer["heat"] > 11)), until=until)
    assert list(new.ids) == ["2024-02-01"]
    assert_array_equal(new.y.values[0], [0] * 12 + [np.nan] * 12)


IN_UTC = {
    "text": lambda when: when.dt.tz_convert("UTC").dt.strftime("%Y-%m-%dT%H:%MZ"),
    "typed": lambda when: when.dt.tz_convert("UTC"),
    "unix": lambda when: when.map(pd.Timestamp.timestamp),
}


@pytest.mark.parametrize("form", IN_UTC)
def test_local_stamps_beside_utc_need_the_time_zone(form):
    log = make_log(tz=NEW_YORK)
    local, utc = log.assign(when=log["when"].dt.tz_localize(None)), log.assign(when=IN_UTC[form](log["when"]))
    files = [local[["when", "load"]], utc[["when", "heat"]]]
    for read in (lambda: cut(files), lambda: cut(local).read(utc), lambda: cut(utc).read(local)):
        with pytest.raises(ValueError, match=r"stamps in UTC.*--timezone"):
            read()
    assert_array_equal(cut(files, timezone=NEW_YORK).X["heat"].values[1], range(24))
    assert_array_equal(read_new(cut(local).recipe.with_settings(timezone=NEW_YORK), utc).X["heat"].values[1], range(24))
    on_utc = cut(utc)
    assert_array_equal(on_utc.read(log).X["heat"].values, on_utc.X["heat"].values)
    with pytest.raises(ValueError, match="not the clock of America/New_York"):
        read_new(on_utc.recipe.with_settings(timezone=NEW_YORK), local)


@pytest.mark.parametrize(("step", "second"), [("h", slice(None)), ("15min", slice(None)), ("h", slice(-48, None))])
def test_two_meters_are_not_averaged_across_a_clock_change(step, second):
    log = make_log("2023-10-15", 30, step, "Europe/Berlin")
    log["when"] = log["when"].dt.tz_localize(None)
    both = pd.concat([log.assign(load=1.0, meter="a"), log[second].assign(load=101.0, meter="b")])
    with pytest.raises(ValueError, match="one for each 'meter'"):
        cut(both)
    assert set(cut(both, id="meter").y.values.ravel()) == {1, 101}


@pytest.mark.parametrize(("step", "period"), [("h", "day"), ("D", "week")])
def test_periods_are_the_moments_at_which_they_start(tmp_path, step, period):
    log = make_log("2024-01-01", 14, step)
    periods = log.assign(when=log["when"].dt.to_period(step))
    periods.to_parquet(tmp_path / "column.parquet")
    periods.set_index("when").to_parquet(tmp_path / "index.parquet")
    unnamed = cl.cut_periods(periods.set_index("when").rename_axis(None), "load", period=period)
    for cases in (unnamed, *(cut(file, period=period) for file in (periods, *tmp_path.iterdir()))):
        assert cases.ids[0] == "2024-01-01"
        assert_array_equal(cases.y.values.ravel(), log["load"])


def nights(times=("22:00", "23:00", "00:00", "01:00")):
    rows = [(i, time, value, i / 2) for i in range(6) for value, time in enumerate(times)]
    return pd.DataFrame(rows, columns=["id", "t", "load", "size"])


ORDERS = {
    "by id": lambda rows: rows,
    "by time": lambda rows: rows.sort_values("load", kind="stable"),
    "reversed": lambda rows: rows[::-1],
    "shuffled": lambda rows: rows.sample(frac=1, random_state=100),
}


@pytest.mark.parametrize("order", ORDERS)
def test_long_curves_run_through_midnight(order):
    cases = cl.read_files(ORDERS[order](nights().drop([4, 5])), "load", time="t")
    rows = cases.y.to_long()
    assert list(cases.y.grid) == [22, 23, 24, 25]
    assert_array_equal(rows.iloc[:, 1] - 22, rows.iloc[:, 2])
    assert list(cases.read(nights()[2:4], response=True).y.grid) == [24, 25]
    assert_array_equal(cases.read(nights()[:4], until="00:00").y.values, [[0, 1, 2, np.nan]])


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("hours", [(8, 16), (6, 13, 20), (0, 6, 12, 18), tuple(range(24))])
def test_days_in_any_order_do_not_run_through_midnight(order, hours):
    rows = ORDERS[order](nights([f"{hour}:00" for hour in hours]))
    assert tuple(cl.read_files(rows, "load", time="t").y.grid) == hours


def test_a_model_whose_curves_stop_at_midnight_reads_as_it_was_trained():
    recipe = cl.read_files(nights(), "load", time="t").recipe
    older = replace(recipe, responses={"load": replace(recipe.responses["load"], grid=None)})
    assert list(read_new(older, nights(), response=True).y.grid) == [0, 1, 22, 23]
