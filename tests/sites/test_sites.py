import os
import socket
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from curvelearn.runtime import cluster as dask_runs
from curvelearn.runtime import progress
from curvelearn.runtime.parallel import run_tasks

NAMES = ["north", "North", "../up", "a/b", ".", "Zürich 東", "007", "x" * 300]
TIMES = np.linspace(0, 1, 12)
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},  # without a dashboard, Dask still serves its health
}


def meters(names=("a", "b", "c"), rows=20, seed=100):
    """Shuffled rows; the k-th site has the slope k + 1."""
    rng = np.random.default_rng(seed)
    number = rng.permutation(np.arange(len(names)).repeat(rows))
    z = rng.normal(size=len(number))
    y = np.outer((number + 1) * z, 1 + TIMES) + 0.01 * rng.normal(size=(len(z), len(TIMES)))
    ids = np.array([f"row {k}" for k in range(len(z))])
    return {"z": z, "site": np.array(names, dtype=object)[number]}, cl.Curves(y, TIMES, ids=ids)


def fit(X, y, store, model=None, **options):
    return cl.fit_by(model or cl.make_model("linear", random_state=0), X, y, by="site", store=store, **options)


def take(X, rows):
    return {name: column[rows] for name, column in X.items()}


def fitted_count(*arguments, **options):
    calls = []
    with progress.watching(lambda *call: calls.append(call)):
        fit(*arguments, **options)
    return len(calls)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_each_site_gets_its_own_model_whatever_its_name(tmp_path):
    X, y = meters(NAMES)
    store = fit(X, y, tmp_path / "store")
    assert sorted(store) == sorted(NAMES) and "007" in store and 7 not in store
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    new, truth = meters(NAMES, rows=3, seed=101)
    predicted = cl.SiteStore(tmp_path / "store").predict(pd.DataFrame(new, index=truth.ids))
    np.testing.assert_allclose(predicted.values, truth.values, atol=0.1)
    assert list(predicted.ids) == list(truth.ids)
    assert store.score(new, truth) > 0.999 and store.score(new, truth.values) == store.score(new, truth)
    own = X["site"] == "a/b"
    alone = cl.make_model("linear", random_state=0).fit({"z": X["z"][own]}, y[own])
    np.testing.assert_allclose(store["a/b"].predict(new).values, alone.predict(new).values)


def test_several_responses_at_each_rows_own_times(tmp_path):
    X, y = meters((1, 2, 3))
    both = {"y": y, "twice": cl.Curves(2 * y.values, TIMES)}
    store = cl.fit_by("linear", {"z": X["z"]}, both, by=X["site"], store=tmp_path)
    some = cl.Curves.from_long(y.to_long().sample(frac=0.5, random_state=0).sort_index())
    predicted = store.predict({"z": X["z"]}, by=X["site"].astype(float), at={"y": some, "twice": [0.0, 1.0]})
    np.testing.assert_allclose(predicted["y"].points.values, some.points.values, atol=0.1)
    np.testing.assert_allclose(predicted["twice"].values, 2 * y.values[:, [0, -1]], atol=0.2)
    assert store.score({"z": X["z"]}, both, by=X["site"]) > 0.999


def test_bands_quantiles_and_samples_are_each_sites_own(tmp_path):
    X, y = meters(("a", "b"), rows=30)
    store = fit(X, y, tmp_path, cl.CurveRegressor(models=["linear"], random_state=0))
    seen, own = cl.Curves(y.values[:, :4], TIMES[:4]), X["site"] == "b"
    band = store.predict_band(X, level=0.8, given=seen)
    alone = store["b"].predict_band(take(X, own), level=0.8, given=seen[own])
    np.testing.assert_allclose(band.upper[own].values, alone.upper.values)
    quantiles = store.predict_quantiles(X, [0.1])
    np.testing.assert_allclose(
        quantiles[0.1][own].values, store["b"].predict_quantiles(take(X, own), [0.1])[0.1].values
    )
    assert store.outside_range({"z": [0.0, 50.0, 0.0], "site": ["b", "a", "b"]}).tolist() == [False, True, False]
    with pytest.warns(UserWarning, match="site 'a': 1 of 1 rows have inputs outside"):
        store.predict({"z": [0.0, 5.0], "site": ["b", "a"]})
    draws = np.array([one.values[:, 0] for one in store.sample({"z": [0, 0], "site": ["a", "b"]}, 200, random_state=0)])
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.3


def test_a_rerun_fits_only_what_changed(tmp_path):
    X, y = meters()
    assert [fitted_count(X, y, tmp_path) for _ in range(2)] == [3, 0]
    changed = y.values.copy()
    changed[X["site"] == "b"] *= -1
    y = cl.Curves(changed, TIMES, ids=y.ids)
    assert fitted_count(X, y, tmp_path) == 1
    assert cl.SiteStore(tmp_path).score(X, y) > 0.999
    assert fitted_count(X, y, tmp_path, sample_weight=1.0 + (np.arange(60) == 5)) == 1
    assert fitted_count(X, y, tmp_path, groups=np.arange(60) // 10) == 3
    assert fitted_count(X, y, tmp_path, cl.make_model("linear", random_state=1), groups=np.arange(60) // 10) == 3
    assert len(list(tmp_path.glob("*.model"))) == 3


def test_an_interrupted_run_resumes_in_another_process(tmp_path):
    X, y = meters()

    def interrupt(task, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watching(interrupt):
        fit(X, y, tmp_path / "store")
    with pytest.raises(ValueError, match="did not finish"):
        cl.SiteStore(tmp_path / "store")
    pd.to_pickle((X, y), tmp_path / "data")
    script = """
import pandas as pd, curvelearn as cl
from curvelearn.runtime import progress
with progress.watching(print):
    cl.fit_by(cl.make_model("linear", random_state=0), *pd.read_pickle("data"), by="site", store="store")
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert run.stdout == "Fitting sites 3 3\n"


def test_a_second_run_is_refused_and_a_killed_run_leaves_no_lock(tmp_path):
    X, y = meters()
    pd.to_pickle((X, y), tmp_path / "data")
    script = """
import pandas as pd, curvelearn as cl
from curvelearn.runtime import progress
with progress.watching(lambda *_: input("writing\\n")):
    cl.fit_by(cl.make_model("linear", random_state=0), *pd.read_pickle("data"), by="site", store="store")
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, **pipes) as other:
        assert other.stdout.readline() == "writing\n"
        before = contents(tmp_path / "store")
        with pytest.raises(ValueError, match="Another run is writing"):
            fit(X, -y.values, tmp_path / "store")
        assert contents(tmp_path / "store") == before
        other.kill()
    store = fit(X, y, tmp_path / "store")
    assert len(store.newly_fitted) == 2 and store.score(X, y) > 0.999


def test_a_reader_is_served_during_and_after_a_run(tmp_path):
    X, y = meters()
    reader, scores = fit(X, y, tmp_path), []

    def meanwhile(*_):
        scores.extend([reader.score(X, y), cl.load(tmp_path).score(X, y)])
        with pytest.raises(ValueError, match="Another run is writing"):
            fit(X, y, tmp_path)

    with progress.watching(meanwhile):
        fit(X, -y.values, tmp_path)
    assert len(scores) == 6 and min(scores) > 0.999
    assert reader.score(X, -y.values) > 0.999
    fit({"site": X["site"], "other": X["z"]}, y, tmp_path)
    with pytest.raises(ValueError, match="Load it again"):
        reader.predict(X)


def test_threads_keep_their_own_warnings_and_mute_none(tmp_path):
    X, y = meters(("a", "b"))
    store = fit(X, y, tmp_path, cl.CurveRegressor(models=["linear"], random_state=0))
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def predict(site, entered, leave):
        far = {"z": [50.0], "site": [site]}

        def call(model, rows):
            entered.set()
            assert leave.wait(60)
            return model.predict(far)

        store.apply(call, far)

    with pytest.warns(UserWarning) as caught, ThreadPoolExecutor(2) as pool:
        first = pool.submit(predict, "a", first_in, second_in)
        assert first_in.wait(60)
        second = pool.submit(predict, "b", second_in, first_out)
        first.result()
        first_out.set()
        second.result()
        warnings.warn("later", stacklevel=1)
    texts = [str(warning.message).partition(":")[0] for warning in caught]
    assert texts == ["For the rows of site 'a'", "For the rows of site 'b'", "later"]


def test_a_damaged_model_is_fitted_again(tmp_path):
    X, y = meters()
    store = fit(X, y, tmp_path)
    (tmp_path / store.to_frame().file["b"]).write_bytes(b"cut short")
    with pytest.raises(ValueError, match=r"site 'b'.*damaged"):
        store.predict(X)
    assert fitted_count(X, y, tmp_path) == 1


def test_a_failed_site_is_reported_and_its_old_model_is_not_used(tmp_path):
    X, y = meters()
    fit(X, y, tmp_path)
    kept = (X["site"] != "b") | (np.cumsum(X["site"] == "b") <= 2)
    with pytest.warns(UserWarning, match="1 of 3 sites could not be fitted: 'b'"):
        store = fit(take(X, kept), y[kept], tmp_path)
    assert sorted(store) == ["a", "c"] and "at least 4 curves" in cl.SiteStore(tmp_path).failures["b"]
    with pytest.raises(ValueError, match="no model for site 'b'"):
        store.predict(X)
    with pytest.raises(ValueError, match="has no site 'd'"):
        store.predict({"z": [0.0], "site": ["d"]})


def test_many_sites_warnings_are_counted(tmp_path):
    X, y = meters(list("abcdefg"))
    store = fit(X, y, tmp_path, cl.CurveRegressor(models=["linear"], random_state=0))
    with pytest.warns(cl.OutsideRangeWarning) as caught:
        store.predict({"z": [5.0] * 7, "site": list("abcdefg")})
    assert len(caught) == 6 and str(caught[-1].message).endswith("2 more of the sites: 'f', 'g'.")


def test_a_sites_warning_names_it(tmp_path):
    X, y = meters()
    values = np.where(np.arange(60)[:, None] == 0, np.nan, y.values)
    with pytest.warns(UserWarning, match=f"Site '{X['site'][0]}': The response has no observed value"):
        fit(X, values, tmp_path)


def test_sites_left_out_of_a_rerun_stay(tmp_path):
    X, y = meters()
    fit(X, y, tmp_path)
    only = X["site"] == "a"
    assert fit(take(X, only), y[only], tmp_path).score(X, y) > 0.999
    with pytest.raises(ValueError, match="also holds site"):
        fit(take(X, only), y[only], tmp_path, cl.make_model("linear", random_state=1))
    with pytest.raises(ValueError, match="also holds site"):
        fit(take(X, only), y[only], tmp_path, recipe={"period": "week"})
    assert fitted_count(X, y, tmp_path, recipe={"period": "week"}) == 0
    assert cl.SiteStore(tmp_path).recipe == {"period": "week"}


def test_bad_input_leaves_files_untouched(tmp_path):
    X, y = meters()
    fit(X, y, tmp_path / "store")
    before = contents(tmp_path / "store")
    cases = {
        "No site could be fitted": (X | {"site": np.arange(60)}, y),
        "by is missing in row 0": (X | {"site": [None, *X["site"][1:]]}, y),
        "each of the 60 rows": (X | {"site": X["site"][1:]}, y),
        "no column 'site'": ({"z": X["z"]}, y),
        "the response has 59": (X, y[1:]),
    }
    for message, data in cases.items():
        with pytest.raises(ValueError, match=message):
            fit(*data, tmp_path / "store")
    for folder in (tmp_path, tmp_path / "store" / "sites.index"):
        with pytest.raises(ValueError, match="not a store"):
            fit(X, y, folder)
    assert contents(tmp_path / "store") == before


def test_sites_of_one_shape_share_compiled_code(tmp_path):
    from curvelearn.models.neural.training.runner import _compile

    rng, site = np.random.default_rng(102), np.repeat(["a", "b", "c"], [20, 31, 45])
    x, y = (cl.Curves(rng.normal(size=(96, 8))) for _ in range(2))
    before = _compile.cache_info()
    cl.fit_by(cl.make_model("ffbnn", neurons=1, steps=25, folds=2), x, y, by=site, store=tmp_path)
    after = _compile.cache_info()
    assert after.misses - before.misses <= 1 and after.hits - before.hits >= 5


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    X, y = meters([f"meter {k}" for k in range(40)])
    return X, y, fit(X, y, tmp_path_factory.mktemp("serial")).predict(X).values


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    import dask

    options = {"n_workers": 2, "threads_per_worker": 1}
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        distributed.LocalCluster(**options, **LOOPBACK) as local,
    ):
        yield local


def test_processes_give_the_same_models(many, tmp_path):
    X, y, expected = many
    np.testing.assert_allclose(fit(X, y, tmp_path, n_jobs=2).predict(X).values, expected, atol=1e-9)


def test_dask_gives_the_same_models_though_a_worker_is_killed(many, cluster, tmp_path):
    X, y, expected = many
    victim = next(iter(cluster.workers.values()))
    process = victim.process.process

    def kill(task, done, total):
        if done == 2:
            os.kill(process.pid, 9)

    with progress.watching(kill):
        store = fit(X, y, tmp_path, scheduler=cluster.scheduler_address)
    assert not process.is_alive() and not store.failures
    np.testing.assert_allclose(store.predict(X).values, expected, atol=1e-9)


def test_the_active_client_is_used_and_a_deadly_task_fails_alone(cluster):
    with cluster.get_client():
        assert next(run_tasks([os.getpid])).value != os.getpid()
        finished = sorted(run_tasks([partial(os._exit, 1) if k in (0, 2) else partial(pow, k, 2) for k in range(70)]))
    assert "died" in str(finished[0].error) and "died" in str(finished[2].error)
    assert [one.value for one in finished] == [None if k in (0, 2) else k * k for k in range(70)]


def test_workers_that_die_for_good_end_the_run_and_name_the_site(tmp_path, monkeypatch, caplog):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("curvelearn.sites.fitting._fit_site", lambda *_: os._exit(1))
    monkeypatch.setattr(dask_runs, "PATIENCE", "0.2s")
    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as local:
        address = local.scheduler_address
        start = f"dask worker {address} --host 127.0.0.1 --no-nanny --nthreads 1 --dashboard-address 127.0.0.1:0"
        with subprocess.Popen([sys.executable, "-m", *start.split()], stderr=subprocess.DEVNULL) as worker:
            try:
                with pytest.raises(ValueError, match=r"Site '[abc]': Its worker process died"):
                    fit(*meters(), tmp_path, scheduler=address)
            finally:
                worker.kill()
        ended = sorted(run_tasks([os.getpid] * 70, scheduler=address))
        assert [one.position for one in ended] == list(range(70)) and "none came back" in str(ended[-1].error)
    assert "never retrieved" not in caplog.text


def test_a_cluster_that_closes_before_it_has_a_worker_ends_the_run():
    distributed = pytest.importorskip("distributed")

    def tasks():
        yield os.getpid
        local.close()

    with distributed.LocalCluster(n_workers=0, **LOOPBACK) as local, pytest.raises(ValueError, match="cluster closed"):
        list(run_tasks(tasks(), scheduler=local.scheduler_address))


def test_a_cluster_that_closes_ends_the_run():
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "n_workers": 1, "threads_per_worker": 1}
    with distributed.LocalCluster(**options, **LOOPBACK) as local:
        results = run_tasks([partial(time.sleep, 0.2)] * 50, scheduler=local.scheduler_address)
        next(results)
    with pytest.raises(ValueError, match="cluster closed"):
        list(results)


def test_a_scheduler_that_does_not_answer(tmp_path):
    dask = pytest.importorskip("dask")
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(ValueError, match="No Dask scheduler answers"):
            fit(*meters(), tmp_path / "store", scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
    assert not (tmp_path / "store").exists()
