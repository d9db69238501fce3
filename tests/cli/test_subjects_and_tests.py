"""Subjects, families and tests on the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import curvelearn as cl
from tests.cli.commands import run

TIMES = np.arange(8.0)
ODD = "<b>drug"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Twelve mice to train on, and a thirteenth. The drug triples their counts at times 3 and 4."""
    monkeypatch.chdir(tmp_path)
    rng, mouse = np.random.default_rng(0), np.arange(13).repeat(8)
    table = pd.DataFrame(
        {"mouse": mouse + 100, "arm": np.tile([ODD, "control"], 52), "minutes": rng.uniform(1, 3, 104)}
    )
    levels = np.append(rng.normal(0, 0.6, 12), 1.2)[mouse, None]
    rates = 10 * np.exp(levels) * (1 + 2 * np.outer(table["arm"] == ODD, np.isin(TIMES, [3, 4])))
    counts = pd.DataFrame(rng.poisson(rates * table[["minutes"]].to_numpy()), columns=TIMES)
    for suffix, rows in (("", slice(96)), ("_first", slice(96, 100)), ("_later", slice(100, None))):
        table[rows].to_csv(f"trials{suffix}.csv", index_label="id")
        counts[rows].to_csv(f"licks{suffix}.csv", index_label="id")


def test_fit_predict_update_and_score_use_the_subjects():
    said = run("fit licks.csv trials.csv --response licks --model linear --exposure minutes --out a.model")
    assert "Family: poisson" in said and "12 groups by mouse" in said and "3 to 4" in said
    assert "knows the 'mouse' of 96 of the 96 rows" in run("predict a.model trials.csv --band 0.9 --out p.csv")
    table = pd.read_csv("trials.csv")
    expected = cl.load("a.model").predict(table, groups=table["mouse"]).values.ravel()
    assert_allclose(pd.read_csv("p.csv")["prediction"], expected, rtol=1e-5)
    table.drop(columns="mouse").to_csv("nameless.csv", index=False)
    assert "every row is taken to be of a new subject" in run("predict a.model nameless.csv --out p.csv")

    assert "of which 1 new" in run("update a.model licks=licks_first.csv trials_first.csv --out b.model")
    scores = [run(f"score {name}.model licks=licks_later.csv trials_later.csv") for name in "ab"]
    before, after = (float(text.split("RMSE")[1].split()[0]) for text in scores)
    assert after < before / 3
    assert "no column 'mouse'" in run("update a.model licks.csv nameless.csv --out b.model", 1)


def test_the_table_is_printed_written_and_reported():
    options = f"--exposure minutes --random-slopes arm --between arm,{ODD},control --out t.csv --report r.html"
    assert "poisson, log link" in run(f"test licks.csv trials.csv --response licks {options}")
    table = pd.read_csv("t.csv")
    assert list(table["stretches"]) == ["3 to 4"] * 2
    assert_allclose(table["peak"], [-np.log(3), np.log(3)], rtol=0.1)
    page = Path("r.html").read_text(encoding="utf-8")
    assert "Tests of the effects" in page and "<td>3 to 4</td>" in page and "#e69f00" in page
    assert ODD not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--family logistic", "--family must be one of"),
        ("--family binomial", "number of trials"),
        ("--between arm,control", "a category and two of its levels"),
        ("--interactions arm:dose", "two inputs with a colon"),
        ("--alpha 5", "--alpha must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in run(f"test licks.csv trials.csv --response licks {options}", 1)
