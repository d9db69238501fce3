"""A column of subjects is taken as the groups or asked about, and ordinary repeated numbers are left alone."""

import numpy as np
import pandas as pd
import pytest

import curvelearn as cl

SUBJECTS = np.repeat(np.arange(1, 21), 5)
CODES = [f"s{number:02}" for number in SUBJECTS]
SHUFFLE = np.random.default_rng(100).permutation(100)


def read(columns, effect=None, order=slice(None), **options):
    """100 curves, each shifted by its subject, or else by `effect`."""
    rng = np.random.default_rng(101)
    shift = rng.normal(size=21)[SUBJECTS] if effect is None else effect
    load = pd.DataFrame(np.reshape(shift, (-1, 1)) + rng.normal(0, 0.3, (100, 8))).rename_axis("id")
    inputs = pd.DataFrame({"x": rng.normal(size=100), **columns}).rename_axis("id")
    return cl.read_files({"load": load.iloc[order], "inputs": inputs}, "load", **options)


@pytest.mark.parametrize("values", [SUBJECTS, CODES, pd.Categorical(SUBJECTS)], ids=["numbers", "text", "declared"])
@pytest.mark.parametrize("name", ["subject", "Patient ID", "participant_no", "animal", "SubjectID", "USUBJID"])
def test_subjects_become_the_groups(name, values):
    cases = read({name: values})
    assert (list(cases.X), list(cases.groups)) == (["x"], list(map(str, values)))
    assert cases.roles[name].startswith("groups")
    assert list(cases.read(pd.DataFrame({"id": [1], "x": [2.0]})).X) == ["x"]


@pytest.mark.parametrize("order", [slice(None), SHUFFLE], ids=["sorted", "shuffled"])
@pytest.mark.parametrize("values", [SUBJECTS, 1000 + SUBJECTS**2, CODES], ids=["counted", "coded", "text"])
def test_ids_under_any_other_name_are_asked_about(values, order):
    with pytest.raises(ValueError, match=r"'who' repeats 20 values.*--groups who.*--categorical who"):
        read({"who": values}, order=order)


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"subject": SUBJECTS % 3 + 1}, {}),
        ({"subject": np.where(SUBJECTS == 1, np.nan, SUBJECTS)}, {}),
        ({"subject": SUBJECTS, "animal": SUBJECTS // 2}, {}),
        ({"subject": SUBJECTS}, {"time_ordered": True}),
        ({"subject": SUBJECTS}, {"inputs": ["x", "subject"]}),
        ({"subject": SUBJECTS, "clinic": SUBJECTS // 4}, {"groups": "clinic"}),
    ],
)
def test_subjects_are_never_silently_a_number(columns, options):
    with pytest.raises(ValueError, match="'subject' repeats"):
        read(columns, **options)


def test_the_user_has_the_last_word():
    columns = {"subject": SUBJECTS}
    assert list(read(columns, numeric="subject").X["subject"]) == list(SUBJECTS)
    assert list(read(columns, categorical="subject").X["subject"]) == list(map(str, SUBJECTS))
    assert read(columns, ignore="subject").groups is None
    assert len(set(read(columns, inputs="x").groups)) == 20


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("dose", SUBJECTS),
        ("subject_age", 30 + SUBJECTS),
        ("vintage", 2000 + SUBJECTS),
        ("Month", SUBJECTS % 12 + 1),
        ("oven", 100 + 25 * (SUBJECTS % 6)),
        ("trial", np.tile(np.arange(1, 6), 20)),
        ("z", np.tile(np.arange(1, 6), 20)),
        ("patient", SUBJECTS % 2),
    ],
)
def test_ordinary_repeated_numbers_stay_numbers(name, values):
    cases = read({name: values})
    assert cases.groups is None and list(cases.X[name]) == list(values)


def test_a_number_with_a_smooth_effect_or_one_value_a_subject_is_an_amount():
    assert list(read({"z": SUBJECTS}, effect=np.sin(SUBJECTS / 5)).X) == ["x", "z"]
    assert list(read({"subject": SUBJECTS, "z": SUBJECTS * 7 % 11}).X) == ["x", "z"]
