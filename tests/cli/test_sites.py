"""`fit --by`, and the other commands on the store that it writes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import curvelearn as cl
from curvelearn.cli import predict
from tests.cli.commands import run

SLOPES = {"north": 1.0, "007": -2.0, "7": 4.0}
LOG = "--time when --period day --response load --model linear"
WIDE = "load.csv heat.csv sites.csv --response load"
TEXT = {"id": str, "site": str}


def predictions(arguments):
    run(f"predict {arguments} --out out.csv")
    return pd.read_csv("out.csv", dtype=TEXT)


def figures(output):
    return {
        key: value for line in output.splitlines() if line[:2] == "  " for key, value in [line.strip().rsplit(None, 1)]
    }


def error(predicted, actual):
    return np.sqrt(np.mean((np.asarray(predicted) - np.asarray(actual)) ** 2))


def write_tables(log, suffix=""):
    """The log's curves as a long file, and as wide files with a table of sites."""
    long = log.assign(id=log["site"] + "/" + log["when"].dt.strftime("%m%d"), hour=log["when"].dt.hour)
    long[["id", "hour", "site", "heat", "load"]].to_csv(f"long{suffix}.csv", index=False)
    for name in ("heat", "load"):
        long.pivot(index="id", columns="hour", values=name).loc[long["id"].unique()].to_csv(f"{name}{suffix}.csv")
    long[["id", "site"]].drop_duplicates()[::-1].to_csv(f"sites{suffix}.csv", index=False)


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    """Sites that respond to heat with different slopes, on top of a level that drifts from day to day."""
    folder, rng = tmp_path_factory.mktemp("sites"), np.random.default_rng(100)
    when, parts = pd.date_range("2024-01-01", periods=6 * 83, freq="4h"), []
    for site, slope in SLOPES.items():
        level = np.zeros(83)
        for day in range(1, 83):
            level[day] = 0.8 * level[day - 1] + rng.normal(0, 0.2)
        heat = np.repeat(rng.uniform(-2, 2, 83), 6) + np.sin(when.hour / 4)
        load = slope * heat + np.repeat(level, 6) + rng.normal(0, 0.02, len(when))
        parts.append(pd.DataFrame({"when": when, "site": site, "heat": heat, "load": load}))
    log = pd.concat(parts).sort_values(["when", "site"], ignore_index=True)
    log = log.iloc[np.lexsort((log["when"], log["site"], log["when"].dt.date))]  # the order of the predictions
    past, future = log[log["when"] < when[-18]], log[log["when"] >= when[-18]]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        past.to_csv("past.csv", index=False)
        future.to_csv("future.csv", index=False)
        write_tables(past)
        write_tables(future, "_new")
        run(f"fit {WIDE} --model linear --by site --out wide")
        run(f"fit past.csv {LOG} --lag 1 --by site --out lagged/")
    return folder, past, future


@pytest.fixture(autouse=True)
def future(logs, monkeypatch):
    monkeypatch.chdir(logs[0])
    return logs[2]


def test_wide_and_long_files_give_each_site_its_own_model(future):
    table = predictions("wide heat_new.csv sites_new.csv")
    assert error(table["prediction"], future["load"]) < 0.6 < future["load"].std() / 3
    assert set(cl.load("wide")) == set(SLOPES) and list(cl.load("wide")["7"].feature_names_in_) == ["heat"]
    output = run("fit long.csv --time hour --response load --inputs heat --model linear --by SITE --out long")
    assert "sites: one model for each of" in output and "3 fitted now, 0 kept" in output
    assert_allclose(predictions("long long_new.csv")["prediction"], table["prediction"], atol=1e-6)


def test_a_site_of_a_log_is_predicted_as_if_it_were_alone(logs, future):
    for name, log in (("alone", logs[1]), ("alone_new", future)):
        log[log["site"] == "007"].drop(columns="site").to_csv(f"{name}.csv", index=False)
    run(f"fit alone.csv {LOG} --lag 1 --out alone.model")
    for options in ("--band 0.8", "--band 0.8 --given-until 8"):
        together, alone = (
            predictions(f"{files} {options}") for files in ("lagged future.csv", "alone.model alone_new.csv")
        )
        own, columns = together[together["id"].str.startswith("007 ")], ["prediction", "lower", "upper"]
        assert list(own["time"]) == list(alone["time"])
        assert_allclose(own[columns], alone[columns], atol=1e-6)


def test_each_sites_predictions_stand_in_for_its_lags(future):
    future.drop(columns="load").to_csv("changed.csv", index=False)
    ahead = predictions("lagged changed.csv")["prediction"].to_numpy()
    future.assign(load=ahead).to_csv("changed.csv", index=False)
    assert_allclose(predictions("lagged changed.csv")["prediction"], ahead)


def test_score_pools_the_sites_against_their_own_mean_curves(logs, future):
    table, found = predictions("lagged future.csv --band 0.5"), figures(run("score lagged future.csv --band 0.5"))
    means = logs[1].groupby(["site", logs[1]["when"].dt.hour])["load"].mean()
    mean_curve = means[list(zip(future["site"], future["when"].dt.hour, strict=True))]
    inside = (table["lower"] <= future["load"].to_numpy()) & (future["load"].to_numpy() <= table["upper"])
    assert_allclose(float(found["RMSE"]), error(table["prediction"], future["load"]), rtol=1e-4)
    assert_allclose(float(found["RMSE of the mean curve"]), error(mean_curve, future["load"]), rtol=1e-4)
    assert found["Points in the 50% band"] == f"{inside.mean():.1%}"


def test_several_responses_in_a_log_whose_sites_are_called_id(logs, future):
    for name, log in (("both", logs[1]), ("both_new", future)):
        log.rename(columns={"site": "id"}).to_csv(f"{name}.csv", index=False)
    run(f"fit both.csv {LOG} --response heat --lag 1 --by id --out both")
    table = predictions("both both_new.csv --given-until 4")
    assert table["response"].value_counts().to_dict() == {"load": len(future), "heat": len(future)}
    assert "heat: 9 curves" in run("score both both_new.csv")


def test_a_failed_site_loses_no_other_work_and_a_rerun_resumes(logs, future):
    past, command = logs[1], f"fit partial.csv {LOG} --by site --out partial"
    past[(past["site"] != "7") | (past["when"] < "2024-01-03")].to_csv("partial.csv", index=False)
    assert "Error: Site '7' could not be fitted: Fitting needs at least" in run(command, 3)
    changed = future.assign(site=future["site"].mask(future["site"] == "north", "new"))
    changed.to_csv("changed.csv", index=False)
    for output in (run("predict partial changed.csv --out out.csv", 3), run("score partial changed.csv", 3)):
        assert "'7 2024-03-21', '7 2024-03-22', '7 2024-03-23': site '7' failed to fit" in output
        assert "'new 2024-03-23': site 'new' is not in the store" in output
    assert set(pd.read_csv("out.csv")["id"].str.split().str[0]) == {"007"}
    past.to_csv("partial.csv", index=False)
    assert "1 fitted now, 2 kept" in run(command)
    assert len(predictions("partial future.csv")) == len(future)


def test_a_site_whose_model_refuses_is_named_and_the_others_are_done(logs, future):
    past = logs[1]
    past[(past["site"] != "7") | (past["when"] < "2024-01-09")].to_csv("short.csv", index=False)
    run(f"fit short.csv {LOG} --by site --out short")
    future[future["site"] != "7"].to_csv("others.csv", index=False)
    expected, scored = predictions("short others.csv --band 0.9"), run("score short others.csv --band 0.9")
    assert "site '7': Too few curves for a 90% band" in run("predict short future.csv --band 0.9 --out some.csv", 3)
    pd.testing.assert_frame_equal(pd.read_csv("some.csv", dtype=TEXT), expected)
    assert figures(run("score short future.csv --band 0.9", 3)) == figures(scored)
    assert "Too few curves" in run("predict short future.csv --band 0.999 --out none.csv", 1)

    Path("short", cl.load("short").to_frame().file["007"]).write_bytes(b"cut short")
    output = run("predict short future.csv --band 0.9 --out some.csv", 3)
    assert "site '007'" in output and "damaged" in output and "site '7'" in output
    assert set(pd.read_csv("some.csv")["id"].str.split().str[0]) == {"north"}


def test_predicting_starts_again_if_a_fit_ends_meanwhile(logs, monkeypatch):
    logs[1][logs[1]["when"] >= "2024-02-01"].to_csv("recent.csv", index=False)
    run(f"fit past.csv {LOG} --by site --out busy")
    opened, load = [cl.load("busy")], predict.load_model
    run(f"fit recent.csv {LOG} --by site --out busy")
    expected = predictions("busy future.csv")
    monkeypatch.setattr(predict, "load_model", lambda *arguments: opened.pop() if opened else load(*arguments))
    pd.testing.assert_frame_equal(predictions("busy future.csv"), expected)


def test_a_store_from_python(future):
    heat, load = (cl.Curves(pd.read_csv(f"{name}.csv")) for name in ("heat", "load"))
    X = {"heat": heat, "site": [label.partition("/")[0] for label in heat.ids]}
    store = cl.fit_by("linear", X, load, by="site", store="python")
    assert_allclose(predictions("python heat.csv sites.csv")["prediction"], store.predict(X).values.ravel())
    assert "RMSE of the mean curve" in run("score python heat.csv sites.csv load.csv")
    assert "LinearRegressor, which has no bands" in run("predict python heat.csv sites.csv --band 0.9 --out o", 1)


def test_a_dask_cluster_gives_the_same_models_and_scores():
    distributed = pytest.importorskip("distributed")
    compare = f"compare {WIDE} --categorical site --models linear --folds 2"
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None, **loopback) as cluster:
        run(f"fit {WIDE} --model linear --by site --out dask --scheduler {cluster.scheduler_address}")
        run(f"{compare} --out there.csv --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks == 3 + 2 * 2
    run(f"{compare} --out here.csv")
    assert_allclose(pd.read_csv("there.csv")["rmse"], pd.read_csv("here.csv")["rmse"])
    assert_allclose(*(predictions(f"{store} heat_new.csv sites_new.csv")["prediction"] for store in ("dask", "wide")))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"fit {WIDE} --by place --out new", "--by names 'place'"),
        (f"fit {WIDE} --by heat --ignore site --out new", "'heat' must be a category"),
        (f"fit {WIDE} --by load --out new", "cannot have another role"),
        (f"fit {WIDE} --by site --groups site --out new", "cannot name the same column"),
        (f"fit {WIDE} --by site --ignore heat --out new", "no input"),
        (f"fit {WIDE} --by site --out heat.csv", "is not a store"),
        (f"fit {WIDE} --by site --out .", "is not a store"),
        (f"fit {WIDE} --by site --out new --report r.html", "--report describes one model"),
        (f"fit {WIDE} --by site --out new --jobs 0", "--jobs cannot be 0"),
        (f"fit {WIDE} --jobs 2 --out new", "Add --by"),
        ("fit load.csv heat.csv gaps.csv --response load --by site --out new", "The site 'site' is missing for"),
        ("predict wide heat_new.csv --out o", "needs the input 'site'"),
        ("predict wide heat_new.csv strangers.csv --out o", "a model for none of these rows"),
        ("predict wide heat_new.csv sites_new.csv --out wide/sites.index", "is one of the input files"),
        ("predict . heat_new.csv --out o", "is not a store"),
    ],
)
def test_refusals_are_plain_and_change_nothing(command, message):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    pd.read_csv("sites_new.csv").assign(site="elsewhere").to_csv("strangers.csv", index=False)
    sites = pd.read_csv("sites.csv", dtype=TEXT)
    sites.assign(site=sites["site"][1:]).to_csv("gaps.csv", index=False)
    before = contents()
    assert message in run(command, 1)
    assert contents() == before
