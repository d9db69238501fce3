"""`curvelearn inspect`, and the options for layouts on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose

import curvelearn as cl
from curvelearn.plot.overview import overview
from curvelearn.preprocessing.outliers.table import outlier_table
from tests.cli import commands

LOG = "log.csv --time date,hour --period day"


def run(command, status=0):
    return [" ".join(line.split()) for line in commands.run(command, status).splitlines()]


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """Sixty days, of which 5 January is absent, 8 January has two gaps, and 20 January has a spike."""
    monkeypatch.chdir(tmp_path)
    when, rng = pd.date_range("2024-01-01", periods=720, freq="2h"), np.random.default_rng(100)
    heat = rng.normal(size=60).repeat(12) + np.sin(when.hour / 4)
    table = pd.DataFrame({"date": when.date, "hour": when.hour, "heat": heat, "load": 50 + 3 * heat})
    table["load"] += rng.normal(0, 0.3, 720)
    table.loc[[84, 85, 19 * 12 + 6], "load"] = [np.nan, np.nan, 9000]
    table.drop(range(48, 60)).round(2).to_csv("log.csv", index=False)


def test_it_shows_what_fit_would_read_and_writes_nothing():
    lines = run(f"inspect {LOG} --response load --effort low --out load.model")
    for expected in (
        "log.csv log: a row for each stamp",
        "header: date | hour | heat | load",
        "59 curves of one day each, from 2024-01-01 to 2024-02-29:",
        "heat input: curve, 12 points on [0, 22]",
        "load 12 points from 0 to 22, every 2 (hour)",
        "the log no row for 1 day: '2024-01-05'",
        "load 2 of 708 missing (0.3%), in '2024-01-08'",
        "1 of 'load' (spike), in row 2024-01-20 (9000 at 12)",
    ):
        assert expected in lines
    assert [path.name for path in Path().iterdir()] == ["log.csv"]
    assert not any("spike" in line for line in run(f"inspect {LOG} --response load --outliers keep"))


def test_it_needs_no_response_and_says_what_is_lacking():
    lines = run(f"inspect {LOG}")
    assert "1 of 'load' (spike), in row 2024-01-20 (9000 at 12)" in lines
    assert "--response" in lines[-1]
    assert run("inspect log.csv --id date,hour")[-1].startswith("No curve was found")
    assert "header: date | hour | heat | load" in run("inspect log.csv --time when", 1)


def test_the_picture():
    run(f"inspect {LOG} --plot --response load")
    assert np.ptp(imread("inspect.png")) == 1
    run(f"inspect {LOG} --plot log.svg")
    assert "<svg" in Path("log.svg").read_text(encoding="utf-8")
    assert "must end in .png" in run(f"inspect {LOG} --plot log.csv", 1)[0]


def test_every_kind_of_variable_is_drawn_and_a_spike_sets_no_scale():
    long = pd.DataFrame({"id": ["a", "a", "b"], "time": [0, 1, 0.5], "value": [1, 2, 3]})
    columns = {
        "load": cl.Curves([[1, 2, 3], [2, 900, np.nan]], [0, 6, 12], name="load"),
        "visits": cl.Curves.from_long(long),
        "field": cl.Surfaces(np.ones((2, 3, 3))),
        "size": np.array([1.0, np.nan]),
        "kind": np.array(["$x", None], object),
    }
    bad = pd.DataFrame([["load", "b", 6, 900, "spike"]], columns=outlier_table({}).columns)
    figure = overview(columns, np.array(["a", "b"], object), bad)
    figure.savefig("all.png")
    lines = figure.axes[0]
    assert lines.get_ylim() == pytest.approx((0.84, 3.16))
    assert_allclose(lines.lines[-1].get_xydata(), [[6, 3.08]])


def test_a_model_remembers_that_its_files_are_transposed():
    rng, grid = np.random.default_rng(100), pd.Index(np.arange(400, 460, 10), name="nm")
    light = pd.DataFrame(np.cos(grid.to_numpy() / 30)[:, None] * rng.uniform(1, 2, 30), grid).add_prefix("s")
    light.to_csv("light.csv")
    (2 * light).to_csv("glow.csv")
    light[["s3", "s7"]].to_csv("light_new.csv.gz")
    assert "--transpose" in run("fit light.csv glow.csv --response glow --out glow.model", 1)[0]
    run("fit light.csv glow.csv --response glow --transpose --model linear --out glow.model")
    run("predict glow.model light_new.csv.gz --out out.csv")
    out = pd.read_csv("out.csv")
    assert (list(out["id"][::6]), list(out["time"][:6])) == (["s3", "s7"], list(grid))
    assert_allclose(out["prediction"], 2 * light[["s3", "s7"]].T.to_numpy().ravel(), atol=0.02)
