"""The command that rebuilds the papers' tables, on a table of linear fits so that it is quick."""

import json

import pytest

from benchmarks import tasks
from benchmarks.models.neural import reproduce


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    published = {"design 4": (4.01,), "fertility": (1177.98,)}
    table = reproduce.TABLES["designs"]._replace(methods=("FoS",), published=published)
    monkeypatch.setattr(reproduce, "TABLES", {"designs": table})
    monkeypatch.setattr(reproduce, "results_folder", lambda root: root.mkdir(exist_ok=True) or root)
    monkeypatch.setattr(tasks, "DATA", tmp_path / "absent")

    def run(folder, *options):
        monkeypatch.setattr("sys.argv", ["reproduce.py", "--results", str(tmp_path / folder), *options])
        reproduce.main()
        return capsys.readouterr().out

    return run


def row(output):
    return next(line for line in output.splitlines() if line.startswith("| design 4")).split(" | ")[1].split()


def test_ours_stands_beside_the_published_figure_and_absent_data_are_skipped(command):
    output = command("a", "--jobs", "1")
    assert float(row(output)[0]) == pytest.approx(4.05, abs=0.15) and row(output)[1] == "(4.010)"
    assert "Skipping fertility" in output


def test_a_rerun_fits_only_what_is_missing(command, tmp_path):
    command("a", "--jobs", "1", "--repeats", "1")
    (saved,) = (tmp_path / "a").iterdir()
    saved.write_text(json.dumps({"MSE": 104.0, "floor": 4.0}))
    assert float(row(command("a", "--jobs", "1", "--repeats", "2"))[0]) == pytest.approx(54, abs=0.2)


def test_a_failed_fit_is_reported_and_not_saved(command, monkeypatch, tmp_path):
    monkeypatch.setitem(reproduce.METHODS, "FoS", ("linear", {"smoothing": -1}))
    with pytest.raises(SystemExit, match="2 fits failed"):
        command("a", "--jobs", "1")
    assert not list((tmp_path / "a").iterdir())


def test_dask_gives_the_same_table(command):
    distributed = pytest.importorskip("distributed")
    options = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        assert command("a", "--scheduler", cluster.scheduler_address) == command("b", "--jobs", "1")
