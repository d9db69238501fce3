"""The commands, run as a user runs them."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import curvelearn as cl
from curvelearn import cli
from tests.cli.commands import run

TIMES = np.arange(8.0)
FIT_LOG = "fit past.csv --time when --period day --response load --ignore part --model linear"


def predictions(arguments):
    run(f"predict {arguments} --out out.csv")
    return pd.read_csv("out.csv", dtype={"id": str})


def write_wide(name, ids, values):
    pd.DataFrame(values, pd.Index(ids, name="id"), TIMES).to_csv(name)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Wide files and a log with planted relations, and a model fitted on each."""
    folder, rng = tmp_path_factory.mktemp("cli"), np.random.default_rng(100)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        ids, size = [f"{number:03}" for number in range(70)], rng.uniform(size=70)
        size[60:] = rng.uniform(0.3, 0.7, 10)
        heat = rng.normal(size=(70, 1)) * np.where(np.arange(70) < 60, 1, 0.3)[:, None] * np.cos(TIMES / 3)
        unexplained = rng.normal(0, 0.2, (70, 1)) + rng.normal(0, 0.02, (70, 8))
        for suffix, rows in (("", slice(60)), ("_new", slice(60, None))):
            write_wide(f"heat{suffix}.csv", ids[rows], heat[rows])
            write_wide(f"load{suffix}.csv", ids[rows], (2 * heat + size[:, None] * TIMES + unexplained)[rows])
            pd.DataFrame({"id": ids, "size": size})[rows][::-1].to_csv(f"sites{suffix}.csv", index=False)
        run("fit load.csv heat.csv sites.csv --response load --model linear --out wide.model")

        when = pd.date_range("2024-01-01", periods=8 * 120, freq="3h")
        level = np.zeros(120)
        for day in range(1, 120):
            level[day] = 0.8 * level[day - 1] + rng.normal()
        heat = np.repeat(rng.normal(size=120), 8) + np.sin(when.hour / 4)
        load = 3 * heat + np.repeat(level, 8) + rng.normal(0, 0.05, len(when))
        log = pd.DataFrame({"when": when, "load": load, "part": load / 2, "heat": heat})
        log[:-32].to_csv("past.csv", index=False)
        log[-32:].to_csv("future.csv", index=False)
        run(f"{FIT_LOG} --out log.model")
        run(f"{FIT_LOG} --lag 1 --out lag.model")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def test_fit_says_what_it_did_and_matches_python():
    output = run("fit load.csv sites.csv heat.csv --response load --model linear --seed 3 --out plain")
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "load response: curve, 8 points on [0, 7]" in lines
    assert any(line.startswith("size input: number") for line in lines)
    assert "must be known when predicting" in output

    def frame(name):
        return pd.read_csv(name, index_col="id").sort_index()

    def inputs(suffix):
        return {"size": frame(f"sites{suffix}.csv")["size"], "heat": cl.Curves(frame(f"heat{suffix}.csv"))}

    model = cl.CurveRegressor(models=["linear"], random_state=3).fit(inputs(""), cl.Curves(frame("load.csv")))
    table = predictions("plain sites_new.csv heat_new.csv").sort_values(["id", "time"])
    assert list(table) == ["id", "time", "prediction"]
    assert list(table["id"].unique()) == [f"{number:03}" for number in range(60, 70)]
    assert_allclose(table["prediction"], model.predict(inputs("_new")).values.ravel())


def test_bands_updates_and_times():
    files = "wide.model heat_new.csv sites_new.csv load_new.csv"
    actual = pd.read_csv("load_new.csv", index_col="id").to_numpy().ravel()
    plain, whole = predictions(f"{files} --band 0.9"), predictions(f"{files} --band 0.9 --simultaneous")
    assert list(plain) == ["id", "time", "prediction", "lower", "upper"]
    assert (plain["lower"] < plain["prediction"]).all() and (whole["upper"] > plain["upper"]).all()
    updated, later = predictions(f"{files} --given-until 3"), plain["time"] > 3
    assert np.abs(updated["prediction"] - actual)[later].mean() < np.abs(plain["prediction"] - actual)[later].mean() / 2
    pd.read_csv("load_new.csv", dtype=str).iloc[::-1, :5].to_csv("morning.csv", index=False)
    assert_allclose(
        predictions("wide.model heat_new.csv sites_new.csv --given morning.csv")["prediction"], updated["prediction"]
    )
    assert list(predictions(f"{files} --at 0.5,2")["time"][:3]) == [0.5, 2, 0.5]


def test_rows_outside_the_range_are_flagged():
    sites = pd.read_csv("sites_new.csv", dtype={"id": str})
    sites.assign(size=np.where(sites["id"] == "063", 50, sites["size"])).to_csv("far.csv", index=False)
    table = predictions("wide.model heat_new.csv far.csv")
    assert set(table["id"][table["outside_range"]]) == {"063"}


def test_score_is_that_of_the_predictions():
    actual = pd.read_csv("load_new.csv", index_col="id").to_numpy()
    table = predictions("wide.model heat_new.csv sites_new.csv --band 0.5")
    mean_curve = pd.read_csv("load.csv", index_col="id").mean().to_numpy()
    output = run("score wide.model heat_new.csv sites_new.csv load_new.csv --band 0.5")
    figures = dict(line.strip().rsplit(None, 1) for line in output.splitlines()[1:])
    assert_allclose(float(figures["RMSE"]), np.sqrt(np.mean((table["prediction"] - actual.ravel()) ** 2)), rtol=1e-4)
    assert_allclose(float(figures["RMSE of the mean curve"]), np.sqrt(np.mean((actual - mean_curve) ** 2)), rtol=1e-4)
    assert (
        figures["Points in the 50% band"]
        == f"{pd.Series(actual.ravel()).between(table['lower'], table['upper']).mean():.1%}"
    )


def test_a_log_is_predicted_without_its_response():
    log, table = pd.read_csv("future.csv"), predictions("log.model future.csv")
    assert list(pd.to_datetime(table["time"])) == list(pd.to_datetime(log["when"]))
    assert np.corrcoef(table["prediction"], log["load"])[0, 1] > 0.8
    for changed in (log.assign(load=1e6, part="text"), log.assign(load=None), log[["when", "heat"]]):
        changed.to_csv("changed.csv", index=False)
        pd.testing.assert_frame_equal(predictions("log.model changed.csv"), table, rtol=1e-12, atol=1e-12)
    log.assign(load=log["load"].where(log["when"].str[11:] < "10", 1e6)).to_csv("changed.csv", index=False)
    updated = predictions("log.model future.csv --given-until 09:00")
    pd.testing.assert_frame_equal(predictions("log.model changed.csv --given-until 9"), updated, rtol=1e-12, atol=1e-12)


def test_lags_use_only_earlier_periods():
    log, table = pd.read_csv("future.csv"), predictions("lag.model future.csv")
    log.assign(load=log["load"] + (log.index // 8 == 1)).to_csv("changed.csv", index=False)
    change = (predictions("lag.model changed.csv")["prediction"] - table["prediction"]).to_numpy().reshape(4, 8)
    assert_allclose(change[[0, 1, 3]], 0, atol=1e-9)
    assert (change[2] > 0).all()


def test_predictions_stand_in_for_lags_that_are_still_to_come():
    log = pd.read_csv("future.csv")
    log[["when", "heat"]].to_csv("changed.csv", index=False)
    assert "Warning: '2024-04-27', '2024-04-28', '2024-04-29' follow days" in run(
        "predict lag.model changed.csv --out out.csv"
    )
    ahead = pd.read_csv("out.csv")["prediction"]
    log.assign(load=ahead).to_csv("changed.csv", index=False)
    assert_allclose(predictions("lag.model changed.csv")["prediction"], ahead)
    log[-8:].to_csv("changed.csv", index=False)
    assert "Add those rows" in run("predict lag.model changed.csv --out out.csv", 1)


def test_several_responses():
    run("fit load.csv heat.csv sites.csv --response load,heat --model linear --out both.model")
    table = predictions("both.model sites_new.csv load_new.csv --band 0.8 --given-until 1")
    assert list(table) == ["id", "time", "prediction", "lower", "upper", "response"]
    assert table["response"].value_counts().to_dict() == {"load": 80, "heat": 80}
    assert "heat: 10 curves" in run("score both.model sites_new.csv load_new.csv heat_new.csv")


def test_a_model_from_python_and_text_that_stays_text():
    heat, load = (cl.Curves(pd.read_csv(f"{name}.csv")) for name in ("heat", "load"))
    model = cl.make_model("linear").fit(heat, load)
    model.save("python.model")
    ids = ["=1+1", "@x", "-3", 'a,"b"']
    write_wide("anything.csv", ids, heat.values[:4])
    table = predictions("python.model anything.csv")
    assert list(table["id"].unique()) == ["'=1+1", "'@x", "-3", 'a,"b"']
    assert_allclose(table["prediction"], model.predict(heat[:4]).values.ravel())
    for name, read in (("out.xlsx", partial(pd.read_excel, engine="openpyxl")), ("out.parquet", pd.read_parquet)):
        run(f"predict python.model anything.csv --out {name}")
        assert list(read(name)["id"].unique()) == ids
    assert "has no bands" in run("predict python.model anything.csv --band 0.9 --out out.csv", 1)


def test_compare():
    run("compare load.csv heat.csv sites.csv --response load --models linear --folds 3 --out table.csv")
    errors = pd.read_csv("table.csv", index_col="model")["rmse"]
    assert errors["linear"] < 0.3 < 1 < errors["mean_curve"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit load.csv heat.csv --response load --out ./heat.csv", "is one of the input files"),
        ("fit load.csv heat.csv --response load --out m --report m", "named for two outputs"),
        ("fit absent.csv --response load --out nowhere/m", "the folder nowhere does not exist"),
        ("fit absent.csv --response load --out wide.model", "There is no file absent.csv"),
        ("fit load.csv heat.csv --response laod --out wide.model", "'laod', but the files have 'load', 'heat'"),
        ("fit load.csv heat.csv --response load --model deep --out m", "--model must be one of"),
        ("fit load.csv --response load --out m", "no input"),
        ("fit past.csv --time when --response load --out m", "Add --period"),
        ("fit past.csv --time when --period day --lag x --response load --out m", "--lag must be a whole number"),
        ("predict wide.model heat_new.csv sites_new.csv --out wide.model", "is one of the input files"),
        ("predict wide.model load_new.csv sites_new.csv --out heat.csv", "needs the input 'heat'"),
        ("predict wide.model heat_new.csv sites.csv --out load.csv", "10 ids are in"),
        ("predict wide.model heat_new.csv sites_new.csv --given --out o", "do not have the response 'load'"),
        ("predict wide.model heat_new.csv sites_new.csv --band 90 --out o", "such as 0.9"),
        ("predict log.model future.csv --given-until noon --out o", "not 'noon'"),
        ("score load.csv heat.csv", "not a curvelearn model file"),
    ],
)
def test_refusals_are_plain_and_change_nothing(folder, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert message in run(command, 1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("fit --help", "numpy"), ("predict log.model future.csv --band 0.9 --out out.csv", "jax")],
)
def test_commands_import_only_what_they_need(arguments, unwanted, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "curvelearn", *arguments.split()]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}
    timings = subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stderr
    imported = {line.rpartition("|")[2].strip() for line in timings.splitlines()}
    assert "typer" in imported and unwanted not in imported


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_the_cache_is_used_only_if_it_is_private(tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setattr(cli.platformdirs, "user_cache_path", lambda *_, **__: cache)
    monkeypatch.setattr(os, "environ", {})
    cli.configure_jax()
    assert os.environ.pop("JAX_COMPILATION_CACHE_DIR") == str(cache / "jax")
    assert cache.stat().st_mode & 0o077 == 0
    cache.chmod(0o777)
    cli.configure_jax()
    assert "JAX_COMPILATION_CACHE_DIR" not in os.environ


def test_fit_points_out_numbers_that_may_be_labels():
    sites = pd.read_csv("sites.csv", dtype={"id": str})
    sites.assign(diet=np.arange(60) % 4 + 1).to_csv("diets.csv", index=False)
    command = "fit load.csv diets.csv --response load --model linear --out diets.model"
    assert "If the numbers in 'diet' are labels" in run(command)
    assert "are labels" not in run(f"{command} --categorical diet")


def test_bad_readings_are_named_counted_and_can_be_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    heat = rng.normal(size=(60, 1)) + rng.normal(0, 0.1, (60, 8))
    load = 20 + 2 * heat + rng.normal(0, 0.1, (60, 8))
    load[17, 3] = 5000
    write_wide("heat.csv", [f"d{number}" for number in range(60)], heat)
    write_wide("load.csv", [f"d{number}" for number in range(60)], load)
    fit = "fit load.csv heat.csv --response load --model linear --out m.model"
    assert "1 of 'load' (spike), in row d17 (5000 at 3)" in run(f"{fit} --report report.html")
    assert "d17" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "1 bad reading" in run("score m.model load.csv heat.csv")
    assert "bad reading" not in run("score m.model load.csv heat.csv --outliers keep")
    assert cl.load("m.model").validation_.rmse < 0.2
    run(f"{fit} --outliers keep")
    assert cl.load("m.model").validation_.rmse > 100
