"""Damaged model files, and commands whose output streams fail."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl
from curvelearn.io import model_files
from curvelearn.models.ensemble.weights import Blend

FIT = "fit log.csv --time when --period day --response load --model linear --out load.model"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


@pytest.mark.filterwarnings("error")
def test_any_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    weights, path = np.arange(3000.0), tmp_path / "a.model"  # longer than zipfile reads ahead
    model_files.write(Blend([], weights), path)
    sound = path.read_bytes()
    values_start = sound.index(weights.tobytes())
    for position in [*range(values_start + 2), *range(values_start + weights.nbytes - 2, len(sound))]:
        for bit in range(8):
            path.write_bytes(sound[:position] + bytes([sound[position] ^ 1 << bit]) + sound[position + 1 :])
            try:
                found = model_files.load(path)
            except ValueError as error:
                assert "a.model" in str(error)
            else:
                assert np.array_equal(found.weights, weights)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heat = np.random.default_rng(0).normal(size=30).repeat(4)
    table = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=120, freq="6h"), "heat": heat, "load": 2 * heat})
    table.to_csv("log.csv", index=False)
    return table


def shell(command, **streams):
    line = f'"{sys.executable}" -m curvelearn {command}'
    return subprocess.run(line, shell=True, text=True, **{"stderr": subprocess.PIPE} | streams)


@posix_only
def test_files_are_written_though_nobody_reads_the_text(log):
    reader, writer = os.pipe()
    os.close(reader)
    fitted = shell(FIT, stdout=writer)
    os.close(writer)
    assert (fitted.returncode, fitted.stderr) == (0, "")
    assert shell("predict load.model log.csv --out out.csv <&- >&- 2>&-").returncode == 0
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], log["load"], atol=0.05)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_text_that_is_lost_is_an_error_once_the_files_are_written(log):
    fitted = shell(f"{FIT} >/dev/full")
    assert fitted.returncode == 1 and fitted.stderr.startswith("Error: The text could not be printed")
    assert "heat" in cl.load("load.model").feature_names_in_
