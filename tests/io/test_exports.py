"""Logs as portals and loggers export them: what surrounds the table, how stamps are spread, and what comes with it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import curvelearn as cl

pytestmark = pytest.mark.filterwarnings("ignore:.*is taken for")
DAYS = ["2024-01-12", "2024-01-13", "2024-01-14"]
HOURS = pd.date_range(DAYS[0], periods=72, freq="h")
LOAD = np.arange(72).reshape(3, 24) + 0.5


def rows(stamp="{t:%Y-%m-%d %H:%M}", times=HOURS, rest="{i}.25,{i}.5"):
    """Lines whose `heat` and `load` count the rows. A stamp may use the start t, the end e and the hour ending h."""
    line, step = f"{stamp},{rest}\n", times[1] - times[0]
    return "".join(line.format(t=t, e=t + step, h=t.hour + 1, i=i) for i, t in enumerate(times))


TABLE = "time,heat,load\n" + rows()


def cut(files, time="time", **options):
    return cl.read_files(files, "Load", time=time.upper().split(","), **{"period": "day"} | options)


def assert_clean(cases, grid=range(24)):
    assert list(cases.ids) == DAYS
    assert_array_equal(cases.y.values, LOAD)
    assert_array_equal(cases.X["heat"].values, LOAD - 0.25)
    assert_allclose(cases.y.grid, grid)


AROUND = {
    "wider metadata": "site,latitude,longitude,height,zone,time,note\nA,1.5,2.5,30,GMT,12:00,x\n\n" + TABLE,
    "keys and values": "Station,North\nTime,10:32\nLoad,in kW\n" + TABLE,
    "long comments": "# time, heat and load; in this order | see below\n" * 300 + TABLE,
    "a long preamble": "Some words about the meter\n" * 300 + TABLE,
    "commented header": "# Source: a meter\n# time = the clock\n#\n# " + TABLE.replace("\n", "\n#\n", 1),
    "comments inside": TABLE.replace("\n2024-01-13 00", "\n# restarted, as planned, by hand\n2024-01-13 00"),
    "units": "time,heat,load\nUTC,deg C,kW\n" + rows(),
    "units and methods": "Logger,1,2,3,4\ntime,heat,load\nTS,deg C,kW\n,Avg,Tot\n" + rows(),
    "notes": TABLE + "\nheat: in degrees\nload: net, of all meters, in kW, rounded\n\n(c) The owner, 2024\n",
    "a last line": TABLE + "End of report\n",
    "a count": TABLE + "72 records\n",
    "padded notes": TABLE + ",,\nPrinted on 2024-01-15 by the owner,,\n",
    "summary": TABLE + "Min,0.25,0.5\nMax,71.25,71.5\n",
    "a second table": TABLE + "\ntime,peak\n2024-01-12,3\n2024-01-13,4\n",
    "a wider second table": TABLE + "\nDaily\ntime,low,high,mean\n2024-01-12,3,4,5\n2024-01-13,4,5,6\n",
    "a spare clock": "clock,time,heat,load\n" + rows("{t:%H:%M},{t:%Y-%m-%d %H:%M}"),
}


@pytest.mark.parametrize("form", AROUND)
def test_the_table_is_found_whatever_surrounds_it(save, form):
    cases = cut(save("log.csv", AROUND[form]))
    assert_clean(cases)
    assert list(cases.X) == ["heat", "weekday", "weekend", "trend"]


def test_notes_are_named_and_hide_no_row(write):
    with pytest.warns(UserWarning, match="from row 75 on, is taken for notes"):
        cut(write("log.csv", AROUND["notes"]))
    for stray in ("\nMeter replaced,,\n", "\ntime,heat,load\n"):
        with pytest.raises(ValueError, match=r"row 27, column 'time': .* is not a date"):
            cut(write("log.csv", TABLE.replace("\n2024-01-13 00", f"\n{stray}2024-01-13 00")))


def test_a_note_does_not_end_a_table_that_has_many_gaps(write):
    text = "time,heat,load,a,b,c,d\n" + rows(rest="{i},{i},,,,").replace(
        "\n2024-01-13 00", "\n\nNew meter\n2024-01-13 00"
    )
    with pytest.raises(ValueError, match="row 27"):
        cut(write("log.csv", text))


def test_a_workbook_has_the_same_surroundings(write):
    cells = [line.split(",") for line in AROUND["wider metadata"].splitlines()] + [[], ["Source: the meter"]]
    pd.DataFrame(cells).to_excel("log.xlsx", header=False, index=False)
    assert_clean(cut("log.xlsx"))


def test_columns_may_be_set_apart_by_spaces(write):
    text = "#year  month day hour   heat load\n#yr mo dy hr degC kW\n" + rows("{t:%Y %m %d %H}").replace(",", "   ")
    assert_clean(cut(write("log.txt", text), "year,month,day,hour"))


STAMPS = [
    *(("time", f"{{t:{form}}}") for form in ("%Y%m%d:%H%M", "%Y%m%d%H", "%Y%m%dT%H%M%SZ", "%Y%m%d %H:%M")),
    ("time", "{t:%Y-%m-%d %H:%M} - {e:%Y-%m-%d %H:%M}"),
    ("time", "{t:%Y-%m-%d %H:%M:%S} - {e:%Y-%m-%d %H:%M:%S} (CET/CEST)"),
    ("time", "{t:%Y-%m-%dT%H:%M}Z/{e:%Y-%m-%dT%H:%M}Z"),
    ("time", "{t:%Y-%m-%d %H:%M}-{e:%H:%M}"),
    ("time", "{t:%m/%d/%Y %H:%M} to {e:%m/%d/%Y %H:%M}"),
    ("time", "{t:%d/%m/%Y %H}"),
    ("date,hour", "{t:%Y-%m-%d},{t:%H:%M} - {e:%H:%M}"),
    ("date,hour", "{t:%Y-%m-%d},{t:%H} - {e:%H}"),
    ("date,hhmm", "{t:%Y%m%d},{t:%H%M}"),
    ("date,hour,minute", "{t:%Y-%m-%d},{t.hour},0"),
    ("yr,mo,dy,hr", "{t.year},{t.month},{t.day},{t.hour}"),
    ("day,month,year,hour", "{t.day},{t:%b},{t.year},{t:%H:%M}"),
    ("year,doy,hour", "{t.year},{t.day_of_year},{t.hour}"),
]


@pytest.mark.parametrize(("time", "stamp"), STAMPS)
def test_stamps_in_any_shape(save, time, stamp):
    assert_clean(cut(save("log.csv", f"{time},heat,load\n" + rows(stamp)), time))


@pytest.mark.parametrize(
    ("time", "stamp"),
    [
        ("time", "{t:%Y%m%d}{h:02}"),
        ("date,hour", "{t:%Y%m%d},{h}00"),
        ("date,hour", "{t:%Y-%m-%d},HE{h:02}"),
        ("year,month,day,hour", "{t:%Y,%m,%d},{h}"),
    ],
)
def test_hours_that_end_at_24(write, time, stamp):
    assert_clean(cut(write("log.csv", f"{time},heat,load\n" + rows(stamp)), time), range(1, 25))


def periods(lengths, start="2024-01-12", first=1):
    days = pd.date_range(start, periods=len(lengths))
    lines = (f"{day:%Y-%m-%d},{first + k},{k}.5,{k}\n" for day, n in zip(days, lengths, strict=True) for k in range(n))
    return "date,period,heat,load\n" + "".join(lines)


@pytest.mark.parametrize(("n", "first"), [(48, 1), (96, 0), (288, 1)])
def test_numbered_periods_are_remembered_for_a_part_of_a_day(save, n, first):
    cases = cut(save("log.csv", periods([n, n], first=first)), "date,period")
    assert_allclose(cases.y.grid, np.arange(n) * 24 / n)
    assert_array_equal(cases.y.values, [range(n)] * 2)
    morning = cases.read(save("new.csv", periods([20], "2024-01-20", first)))
    assert_array_equal(morning.X["heat"].values[0, 18:21], [18.5, 19.5, np.nan])


@pytest.mark.filterwarnings("ignore:.*clocks are taken to change")
@pytest.mark.parametrize("zone", [None, "Europe/London"])
@pytest.mark.parametrize(("start", "n"), [("2024-03-30", 46), ("2024-10-26", 50)])
def test_numbered_periods_follow_the_clock_when_it_changes(write, start, n, zone):
    y = cut(write("log.csv", periods([48, n, 48], start)), "date,period", timezone=zone).y
    assert_array_equal(y.values[:, [0, 24, 47]], [[0, 24, 47], [0, n - 24, n - 1], [0, 24, 47]])


def test_the_quarters_of_an_hour_are_not_minutes(write):
    lines = (f"{day},{k // 4 + 1},{k % 4 + 1},1,{k}\n" for day in DAYS for k in range(96))
    y = cut(write("log.csv", "date,hour,interval,heat,load\n" + "".join(lines)), "date,hour,interval").y
    assert_array_equal([y.grid * 4, y.values[2]], [range(96)] * 2)


def test_a_stray_hour_is_refused(write):
    text = "date,hour,heat,load\n" + rows("{t:%Y-%m-%d},{t.hour}").replace("-13,5,", "-13,99,")
    with pytest.raises(ValueError, match="row 31, column 'hour': '99' is not a time of day"):
        cut(write("log.csv", text), "date,hour")


def test_months_make_the_curves_of_years(write):
    text = "Year,Month,load\n" + "".join(f"{2022 + k // 12},{k % 12 + 1},{k}\n" for k in range(24))
    y = cut(write("log.csv", text), "year,month", period="year").y
    assert_array_equal(y.values, np.arange(24).reshape(2, 12))
    assert list(y.grid[:3]) == [0, 31, 60]


@pytest.mark.parametrize(
    "line", ["{name},{t:%Y-%m-%d %H:%M},{value}", "{name},{t:%Y-%m-%d %H:%M},{value},{unit},{t.day}"]
)
def test_a_row_for_each_variable(save, line):
    sensors = [("load", "kW", 0.5), ("heat", "C", 0.25)]
    lines = [line.format(name=n, unit=u, t=t, value=i + v) for i, t in enumerate(HOURS) for n, u, v in sensors]
    header = "sensor,time,state" + ",unit,quality" * ("unit" in line)
    cases = cut(save("log.csv", "\n".join([header, *lines])), variable="Sensor")
    assert_clean(cases)
    new = cases.read(save("new.csv", "\n".join([header, *lines[1:48:2]]).replace(",1.25", ",unavailable")))
    assert_array_equal(new.X["heat"].values[0, :3], [0.25, np.nan, 2.25])
    with pytest.raises(ValueError, match="--variable sensor"):
        cl.read_files("log.csv", "state", time="time", period="day")


LISTS = {
    "ones": "time,holiday\n2023-12-25,1\n2024-01-13,1\n2024-01-21,1\n2024-05-01,1\n",
    "names": "holiday,Observed on\nChristmas,2023-12-25\nA feast,2024-01-13\nA fair,2024-01-13\nA fast,2024-01-21\n",
    "dates alone": "day\n2023-12-25\n2024-01-13\n2024-01-21\n",
    "month names": "day\n25 December 2023\n13 January 2024\n21 January 2024\n",
    "compact": "day,holiday\n20240113,1\n20240121,1\n",
    "no header": "2023-12-25\n2024-01-13\n2024-01-21\n",
    "every day": "date,holiday\n" + "".join(f"2024-01-{day:02},{int(day in (13, 21))}\n" for day in range(1, 32)),
}


@pytest.mark.parametrize("form", LISTS)
def test_a_list_of_dates_adds_a_column_and_no_days(save, write, form):
    holidays = (write if form == "no header" else save)("holiday.csv", LISTS[form])  # a title would be its header
    cases = cut([holidays, save("log.csv", TABLE)])
    assert_clean(cases)
    assert list(cases.X["holiday"]) == [0, 1, 0]
    later = "time,heat\n" + rows(times=HOURS + pd.Timedelta(days=9), rest="{i}")
    new = cases.read([holidays, save("new.csv", later)])
    assert (list(new.ids), list(new.X["holiday"])) == (["2024-01-21", "2024-01-22", "2024-01-23"], [1, 0, 0])


def test_columns_called_value_and_next_year_s_list(write):
    load, heat = (
        write(f"{name}.csv", "time,value\n" + rows(rest=f"{{i}}.{k}")) for name, k in (("load", 5), ("heat", 25))
    )
    cases = cut([write("holiday.csv", LISTS["dates alone"]), heat, load])
    assert_clean(cases)
    assert list(cases.read([heat, write("holiday_2025.csv", "day\n2024-01-14\n")]).X["holiday"]) == [0, 0, 1]


def test_a_weekly_price_is_no_list_of_dates(write):
    prices = write("prices.csv", "date,price\n2024-01-06,5\n2024-01-13,1\n2024-01-27,7\n")
    assert_array_equal(cut([write("log.csv", TABLE), prices]).X["price"], [np.nan, 1, np.nan])


def test_holidays_and_weather_serve_every_site(write):
    meters = "time,site,load\n" + rows(rest="a,{i}") + rows(rest="b,-{i}")
    files = [write("m.csv", meters), write("w.csv", "time,heat\n" + rows(rest="{i}")), write("h.csv", LISTS["ones"])]
    cases = cut(files, id="site")
    assert list(cases.X["site"]) == ["a", "b"] * 3
    assert (list(cases.X["holiday"]), list(cases.y.values[:, 0])) == ([0, 0, 1, 1, 0, 0], [0, 0, 24, -24, 48, -48])
    assert list(cases.X["heat"].values[:, 0]) == [0, 0, 24, 24, 48, 48]


def test_finer_and_longer_weather_is_brought_to_the_response(write):
    quarters = pd.date_range("2024-01-01", "2024-01-20", freq="20min")
    weather = write("weather.csv", "valid at,heat\n" + rows(times=quarters, rest="{i}"))
    shop = write("shop.csv", "time,load\n" + rows(times=HOURS[(HOURS.hour > 7) & (HOURS.hour < 18)], rest="{i}"))
    cases = cut([weather, shop])
    assert (list(cases.ids), list(cases.y.grid)) == (DAYS, list(range(8, 18)))
    assert_array_equal(cases.X["heat"].values[0, 8:10], [11 * 72 + 24, 11 * 72 + 27])


def test_a_forecast_is_cut_to_the_hours_of_training(write):
    cases = cut(write("log.csv", "time,heat,load\n" + rows(times=HOURS[(HOURS.hour > 7) & (HOURS.hour < 18)])))
    with pytest.warns(UserWarning, match="times 8 to 17, so readings at other times are left out"):
        heat = cases.read(write("new.csv", TABLE)).X["heat"]
    assert_array_equal(heat.values, LOAD[:, 8:18] - 0.25)


def test_the_calendar_spans_all_the_files_of_a_log(write):
    halves = [pd.date_range(start, periods=400, freq="12h") for start in ("2023-01-01", "2023-07-20")]
    cases = cut([write(f"{k}.csv", "time,heat,load\n" + rows(times=times)) for k, times in enumerate(halves)])
    assert_allclose(cases.X["season_cos"][[0, 182, 365]], [1, -1, 1], atol=0.002)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("PLACE,Here,1.5\nPERIODS,1\n" + rows("{t:%Y,%m,%d,%H},?9"), {"time": "time", "period": "day"}),
        ("100,METER,2024\n200,X1,E1,kWh\n" + rows("300,{t:%Y%m%d}", rest="0.{i},0.2,0.4,0.3,A,,") + "900\n", {}),
        ("100,METER,2024\n200,X1,E1,kWh\n" + rows("300,{t:%Y%m%d}", rest="0.{i},0.2,0.4,0.3"), {}),
        (rows(), {"time": "time", "period": "day"}),
    ],
)
def test_a_format_with_no_header_points_to_its_own_reader(write, text, options):
    with pytest.raises(ValueError, match=r"no header was found.*a DataFrame from its usual reader will do"):
        cl.read_files(write("export.txt", text), "load", **options)


def test_a_refusal_shows_the_rows_as_they_were_understood(write):
    with pytest.raises(ValueError) as refusal:
        cut(write("log.csv", "Title\n" + TABLE.replace("time", "when").replace(",", ";")))
    cause, *shown = map(str.strip, str(refusal.value).splitlines())
    assert "--time" in cause
    assert shown[:3] == ["log.csv was read as:", "header: when | heat | load", "3: 2024-01-12 00:00 | 0.25 | 0.5"]
