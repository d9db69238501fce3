"""The backtest sees no future, agrees with a user's own loop, and scores correctly."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss

import curvelearn as cl
from benchmarks.forecasting.simulations import make_load, make_sites

QUICK = ["profile", "concurrent"]
LOG = make_sites({"a": 1, "<b>": 30}, 50, persistence=0.9)
START = "2021-02-15"


@pytest.fixture(scope="module")
def result():
    return cl.Forecaster("load", site="site", past="wind", horizon=2, model=QUICK).backtest(LOG, START)


@pytest.mark.filterwarnings("ignore::curvelearn.OutlierWarning")
@pytest.mark.parametrize("seed", range(4))
def test_nothing_observed_from_an_origin_on_changes_its_forecast(seed):
    rng = np.random.default_rng(seed)
    hour, horizon, model = [(0, 1, None), (10, 3, QUICK), (23, 1, QUICK), (1, 2, ["lasso", "kernel"])][seed]
    origin = pd.Timestamp(START) + pd.Timedelta(days=[0, 1, 3, 2][seed], hours=hour)
    later, changed = LOG["time"] >= origin, LOG.copy()
    for name in ("load", "wind"):
        changed.loc[later, name] = rng.choice([np.nan, -999, 0, 1e4, 5], later.sum()) + seed % 2 * rng.random(
            later.sum()
        )
    changed = pd.concat([changed, LOG[later & (LOG["site"] == "a")].assign(site="0 new")])
    forecaster = cl.Forecaster("load", site="site", past="wind", horizon=horizon, model=model)
    tables = [
        forecaster.backtest(log, START, f"{hour}:00", end=origin + pd.Timedelta(days=1), refit_every=3).forecasts
        for log in (LOG, changed)
    ]
    first, second = (table[table["origin"] <= origin].drop(columns="actual") for table in tables)
    assert first["origin"].max() == origin
    pd.testing.assert_frame_equal(first, second, check_exact=True)
    assert not np.allclose(*(table["prediction"][-10:] for table in tables))


@pytest.mark.parametrize("hour", [0, 10])
def test_it_is_what_a_user_would_have_got(hour):
    forecaster = cl.Forecaster("load", site="site", past="wind", horizon=2, model=QUICK)
    table = forecaster.backtest(LOG, START, f"{hour:02}:00", [0.1], end="2021-02-18").forecasts
    forecaster.fit(LOG[LOG["time"] < table["origin"].min()])
    for origin, rows in table.groupby("origin"):
        own = forecaster.predict(LOG.assign(load=LOG["load"].where(LOG["time"] < origin)), [0.1])
        pd.testing.assert_frame_equal(own, rows[list(own)].reset_index(drop=True), rtol=1e-5)
    later = forecaster.evaluate(LOG, f"{hour:02}:00", [0.1]).forecasts
    pd.testing.assert_frame_equal(later[: len(table)], table, rtol=1e-5)


def test_scores_are_those_of_the_table(result):
    table = result.forecasts
    assert list(table) == ["origin", "time", "site", "horizon", "prediction", "q0.05", "q0.5", "q0.95", "actual"]
    assert table.merge(LOG)[["actual", "load"]].pipe(lambda both: both["actual"].equals(both["load"]))
    rows, scores = (
        table[(table["horizon"] == 2) & (table["site"] == "a")],
        result.scores(["horizon", "site"]).loc[2, "a"],
    )
    errors = rows["actual"] - rows["prediction"]
    pinball = np.mean([mean_pinball_loss(rows["actual"], rows[f"q{q}"], alpha=q) for q in (0.05, 0.5, 0.95)])
    held = rows["actual"].between(rows["q0.05"], rows["q0.95"]).mean()
    expected = [errors.abs().mean(), np.sqrt((errors**2).mean()), pinball, held, len(rows)]
    assert list(scores[["mae", "rmse", "pinball", "coverage", "n"]]) == pytest.approx(expected)
    assert list(result.scores("time_of_day").index) == list(range(24))
    with pytest.raises(ValueError, match="by must be one of"):
        result.scores("weather")


def test_the_naive_forecast_repeats_the_better_season():
    log, _ = make_load(50, noise=0.1)
    weekly = log.assign(load=log["load"] + 0.8 * log["temperature"])[["time", "load"]]
    for own, days in ((weekly, 7), (log[["time"]].assign(load=log["temperature"]), 1)):
        naive = cl.Forecaster("load", model="profile").backtest(own, START).naive
        assert naive["prediction"].to_numpy() == pytest.approx(own["load"].shift(24 * days)[-len(naive) :].to_numpy())


def test_bands_hold_and_widen_with_the_horizon():
    log, _ = make_load(330, noise=4, persistence=0.99)
    table = cl.Forecaster("load", horizon=7, model=QUICK).backtest(
        log.drop(columns="wind"), "2021-09-01", refit_every=99
    )
    widths = (table.forecasts["q0.95"] - table.forecasts["q0.05"]).groupby(table.forecasts["horizon"]).mean()
    assert 1.3 * widths[1] < widths[3] < widths[7]
    assert table.scores("horizon")["coverage"].between(0.8, 0.97).all()


def test_a_bad_reading_is_shown_but_not_scored():
    log = LOG.assign(load=LOG["load"].mask(LOG.index == len(LOG) - 5, -1e6))
    with pytest.warns(cl.OutlierWarning, match="1 bad reading"):
        result = cl.Forecaster("load", site="site", past="wind", model=QUICK).backtest(log, START)
    assert list(result.forecasts["actual"][result.bad]) == [-1e6] and result.scores().loc["all", "rmse"] < 100


def test_workers_give_the_same_forecasts():
    from distributed import Client

    forecaster = cl.Forecaster("load", site="site", past="wind", model=QUICK)
    alone = forecaster.backtest(LOG, START, refit_every=4).forecasts
    pd.testing.assert_frame_equal(forecaster.backtest(LOG, START, refit_every=4, n_jobs=2).forecasts, alone, rtol=1e-5)
    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        pd.testing.assert_frame_equal(forecaster.backtest(LOG, START, refit_every=4, scheduler=client).forecasts, alone)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "2021-01-06"}, "too little history.*later start"),
        ({"start": "2019-01-06"}, "too little history"),
        ({"start": "2030-01-01"}, "nothing to forecast from 2030-01-01.*2021-02-22 23:00"),
        ({"start": "soon"}, "must be a date"),
        ({"issued_at": "25:00"}, "must be a time of day"),
        ({"refit_every": 0}, "whole number"),
    ],
)
def test_a_bad_schedule_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        cl.Forecaster("load", site="site").backtest(LOG, **arguments)


def test_the_report_shows_the_scores_and_keeps_names_as_text(result, tmp_path):
    page = cl.write_backtest_report(result, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert f"{result.scores('site').loc['a', 'mae']:.4g}" in page and page.count("<svg") == 9
