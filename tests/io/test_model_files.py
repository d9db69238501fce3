import io
import json
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import curvelearn as cl
from curvelearn.io import model_files
from curvelearn.models.ensemble.weights import Blend

DATA = cl.datasets.make_threshold(60, random_state=0)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "a.model"
    cl.CurveRegressor(random_state=0).fit(DATA.X, DATA.y).save(path)
    return path


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def with_index(source, target, **entries):
    return rewritten(
        source, target, lambda name, data: json.dumps(json.loads(data) | entries) if name == "model.json" else data
    )


def test_the_file_is_json_and_arrays(saved):
    assert {name.rsplit(".")[-1] for name in zipfile.ZipFile(saved).namelist()} == {"json", "npy"}


def test_loading_and_predicting_need_no_jax(saved):
    code = (
        "import sys, curvelearn as cl; X = cl.datasets.make_threshold(3, random_state=1).X; "
        "cl.load(sys.argv[1]).predict_band(X); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, saved], check=False).returncode == 0


def test_a_newer_foreign_or_absent_file_is_refused(saved, tmp_path):
    with pytest.raises(ValueError, match=r"newer .* Upgrade"):
        cl.load(with_index(saved, tmp_path / "newer", version=model_files.VERSION + 1))
    with pytest.raises(ValueError, match="not a curvelearn model"):
        cl.load(with_index(saved, tmp_path / "foreign", format="other"))
    with pytest.raises(ValueError, match="not a curvelearn model"):
        cl.load(with_index(saved, tmp_path / "empty", model=[1, 2]))
    with pytest.raises(ValueError, match="no model file"):
        cl.load(tmp_path / "absent")


@pytest.mark.parametrize("seed", range(20))
def test_damage_is_refused_or_harmless(saved, tmp_path, seed):
    data = bytearray(saved.read_bytes())
    position = int(np.random.default_rng(seed).integers(len(data)))
    data[position] ^= 0x55
    (tmp_path / "bad").write_bytes(data[:position] if seed < 3 else data)
    try:
        model = cl.load(tmp_path / "bad")
    except ValueError as error:
        assert "bad" in str(error)
    else:
        np.testing.assert_array_equal(model.predict(DATA.X), cl.load(saved).predict(DATA.X))


def test_a_file_cannot_name_other_classes_or_hold_pickles(saved, tmp_path):
    with pytest.raises(ValueError, match="unknown part 'Popen'"):
        cl.load(with_index(saved, tmp_path / "a", model={"class": "Popen", "state": {"args": "true"}}))
    np.save(pickled := io.BytesIO(), np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="damaged"):
        cl.load(rewritten(saved, tmp_path / "b", lambda name, data: pickled.getvalue() if name == "0.npy" else data))


def test_a_failed_save_leaves_the_old_file(saved, tmp_path, monkeypatch):
    def fail(*args, **kwargs):
        raise OSError("disk full")

    (tmp_path / "a.model").write_text("old")
    model = cl.load(saved)
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(OSError, match="disk full"):
        model.save(tmp_path / "a.model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", range(1, model_files.VERSION + 1))
def test_models_saved_by_every_release_give_what_they_gave(version):
    folder = Path(__file__).parents[1] / "saved" / f"version{version}"
    results_of = runpy.run_path(str(folder.parent / "make.py"))["results_of"]
    with np.load(folder / "data.npz") as arrays:
        for name, expected in json.loads((folder / "expected.json").read_text()).items():
            found = results_of(cl.load(folder / f"{name}.model"), name, arrays)
            np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=name)


def test_an_array_that_parts_share_is_written_once(tmp_path):
    shared = np.random.default_rng(0).normal(size=10_000)
    model_files.write(Blend([Blend([], shared), Blend([], shared)], shared[:2]), tmp_path / "shared.model")
    assert (tmp_path / "shared.model").stat().st_size < 1.1 * shared.nbytes
    first, second = model_files.load(tmp_path / "shared.model").members
    np.testing.assert_array_equal(first.weights, shared)
    assert second.weights is first.weights
