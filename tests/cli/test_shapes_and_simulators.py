"""Monotone curves, numbers, several responses and simulators on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.commands import run

TIMES = np.linspace(0, 2, 11)
FIT = "fit runs.csv level.csv --effort low --out a.model"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A tank that fills. Its cost follows its last level."""
    monkeypatch.chdir(tmp_path)
    runs = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (60, 3)), columns=["size", "rate", "idle"])
    level = pd.DataFrame(runs[["size"]].to_numpy() * -np.expm1(-np.outer(runs["rate"], TIMES)), columns=TIMES.round(1))
    runs.to_csv("runs.csv", index_label="id")
    level.to_csv("level.csv", index_label="id")
    (10 * level[2.0]).rename("cost").to_csv("costs.csv", index_label="id")


def test_a_simulator_is_explained_and_its_next_runs_suggested():
    said = run(f"{FIT} --response level")
    assert "are increasing" in said and "Noise-free" in said
    assert run("sobol a.model --out s.csv --plot s.png").index("size") < run("sobol a.model runs.csv").index("idle")
    indices = pd.read_csv("s.csv").set_index(["input", "time"])
    assert indices.loc[("size", 2), "first"] > 0.9 and indices.loc["idle", "total"].max() < 0.01
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    run("suggest a.model --runs 4 --range rate=3:4 --out next.csv")
    assert pd.read_csv("next.csv")["rate"].between(3, 4).sum() == 4
    assert "next2" in run("suggest a.model --runs 2")
    assert "4 predicted curves" in run("predict a.model next.csv --out p.csv")
    assert "next1" in run("suggest a.model next.csv --runs 4")
    assert "NAME=LOW:HIGH" in run("suggest a.model --range rate", 1)
    assert "no input 'speed'" in run("sobol a.model --range speed=0:1", 1)
    assert ".png, .svg or .pdf" in run("sobol a.model --plot s.txt", 1)


def test_the_automatic_rules_can_be_turned_off():
    said = run(f"{FIT} --response level --monotone none --noise-free no --align no")
    assert "Monotone" not in said and "Noise-free" not in said
    assert "--noise-free yes" in run("suggest a.model", 1)
    assert "--align must be one of" in run(f"{FIT} --response level --align maybe", 1)


def test_a_number_is_predicted_from_curves():
    assert "response: number" in run(f"{FIT} costs.csv --response cost --inputs level --report r.html")
    assert "60 predicted numbers" in run("predict a.model level.csv --band 0.8 --out p.csv")
    predicted = pd.read_csv("p.csv")
    assert list(predicted)[:4] == ["id", "prediction", "lower", "upper"]
    np.testing.assert_allclose(predicted["prediction"], pd.read_csv("costs.csv")["cost"], atol=0.1)
    assert "1.000" in run("score a.model level.csv costs.csv")


def test_one_response_is_given_to_predict_another():
    run(f"{FIT} costs.csv --response level,cost --inputs rate")
    errors = []
    for given in ("", "costs.csv --given"):
        run(f"predict a.model runs.csv {given} --at 2 --band 0.8 --out p.csv")
        table = pd.read_csv("p.csv").set_index("response")
        assert table.loc["cost", "time"].isna().all()
        errors.append(np.std(table.loc["level", "prediction"].to_numpy() - pd.read_csv("level.csv")["2.0"]))
    assert errors[1] < 0.1 * errors[0]
