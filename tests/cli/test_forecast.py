"""`forecast` and `backtest`, and `predict` and `score` on a forecaster, give what Python does."""

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from benchmarks.forecasting.simulations import make_sites
from curvelearn.forecasting.members.linear import Concurrent
from tests.cli.commands import run

LOG = make_sites({"007": 1, "=b": 30}, 45).round({"load": 4, "temperature": 4, "wind": 4})
ORIGIN = "2021-02-10"
OPTIONS = "--time time --response load --site site --past wind --holidays AU-VIC --horizon 2 --model profile,concurrent"


def until(origin):
    seen = LOG["time"] < origin
    return LOG.assign(load=LOG["load"].where(seen), wind=LOG["wind"].where(seen))


def new_forecaster():
    return cl.Forecaster(
        "load", site="site", past="wind", holidays="AU-VIC", horizon=2, model=["profile", "concurrent"]
    )


def assert_written(path, table):
    written = pd.read_csv(path, dtype={"site": str}, parse_dates=[name for name in ("origin", "time") if name in table])
    pd.testing.assert_frame_equal(written, table.replace({"site": {"=b": "'=b"}}), check_dtype=False)


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("forecast"))
        LOG.to_csv("log.csv", index=False)
        until(ORIGIN).to_csv("now.csv", index=False)
        run(f"forecast now.csv {OPTIONS} --out first.csv --save load.model --peaks peaks.csv")
        yield


def test_forecast_and_predict():
    forecaster = new_forecaster().fit(until(ORIGIN))
    assert_written("first.csv", forecaster.predict(quantiles=[0.05, 0.5, 0.95]))
    assert_written("peaks.csv", forecaster.peaks())
    later = until("2021-02-13 10:00")
    later[later["time"] >= ORIGIN].to_csv("later.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    run("predict load.model later.csv --band 0.8 --out later_out.csv")
    assert_written(
        "later_out.csv", forecaster.predict(later, [0.1, 0.9]).rename(columns={"q0.1": "lower", "q0.9": "upper"})
    )


def test_update():
    LOG[LOG["time"].between(ORIGIN, "2021-02-12", "left")].to_csv("new.csv", index=False)
    assert "starts at 2021-02-12 00:00" in run("update load.model new.csv --out updated.model")
    later = until("2021-02-12")
    updated = cl.load("updated.model").predict(later[later["time"] >= "2021-02-12"])
    pd.testing.assert_frame_equal(updated, cl.load("load.model").predict(later), rtol=1e-5)


def test_backtest_and_score():
    result = new_forecaster().backtest(LOG, ORIGIN)
    text = run(f"backtest log.csv {OPTIONS} --start {ORIGIN} --out all.csv --report page.html")
    assert_written("all.csv", result.forecasts)
    for output in (text, run("score load.model log.csv")):
        assert all(f"{value:.5g}" in output for value in result.scores().loc["all", ["mae", "pinball", "naive_mae"]])


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"forecast log.csv {OPTIONS} --out first.csv", "'temperature' is taken to be known in advance"),
        (f"forecast now.csv {OPTIONS} --holidays Atlantis --out first.csv", "No holidays are known"),
        (f"forecast now.csv {OPTIONS} --quantiles high --out first.csv", "--quantiles must be numbers"),
        (f"forecast now.csv {OPTIONS} --out now.csv", "is one of the input files"),
        (f"backtest log.csv {OPTIONS} --start 2021-01-07 --out first.csv", "too little history"),
        ("predict load.model now.csv --given --out first.csv", "takes no '--given'"),
        ("sobol load.model", "not a single model of curves"),
        ("score load.model now.csv", "no later day to score"),
    ],
)
def test_refusals_leave_files_alone(command, message):
    before = pd.read_csv("first.csv")
    assert message in run(command, status=1)
    assert pd.read_csv("first.csv").equals(before)


def test_demo(monkeypatch):
    monkeypatch.setattr("curvelearn.forecasting.members.lineup.DEFAULT", {"concurrent": Concurrent.fit})
    run("demo")
    table = pd.read_csv("curvelearn-demo/predictions.csv").dropna()
    assert len(table) > 55 * 24 and np.corrcoef(table["prediction"], table["actual"])[0, 1] > 0.85
    assert cl.load("curvelearn-demo/bike.model").past == "casual"
