import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

import curvelearn as cl
from curvelearn.data.inputs import as_inputs


def ragged(seed, n=12):
    rng = np.random.default_rng(seed)
    ids = np.repeat([f"s{k}" for k in rng.permutation(n)], rng.integers(1, 6, n))
    table = pd.DataFrame({"id": ids, "time": rng.random(len(ids)), "value": rng.normal(size=len(ids))})
    return table.sample(frac=1, random_state=seed)


def test_default_grid_is_even_on_the_unit_interval():
    curves = cl.Curves(np.zeros((2, 5)))
    assert curves.grid.tolist() == [0, 0.25, 0.5, 0.75, 1]
    assert (curves.ids, curves.domain, len(curves), curves.shape) == (None, (0, 1), 2, (2, 5))


@pytest.mark.parametrize("as_column", [False, True])
def test_a_wide_table_gives_ids_and_times(as_column):
    table = pd.DataFrame([[1, 2, 3], [4, None, 6]], pd.Index(["007", "b"], name="id"), ["12", "0", "6"])
    curves = cl.Curves(table.reset_index() if as_column else table)
    assert curves.grid.tolist() == [0, 6, 12]
    assert curves.to_long().values.tolist() == [["007", 0, 2], ["007", 6, 3], ["007", 12, 1], ["b", 6, 6], ["b", 12, 4]]


def test_from_long_keeps_first_appearance_averages_repeats_and_keeps_empty_curves():
    table = pd.DataFrame({"who": list("bbabc"), "day": [3, 1, 2, 3, 1], "v": [1, 5, 7, 2, np.nan]})
    curves = cl.Curves.from_long(table, id="who", time="day", value="v")
    assert curves.ids.tolist() == ["b", "a", "c"]
    np.testing.assert_array_equal(curves, [[5, np.nan, 1.5], [np.nan, 7, np.nan], [np.nan] * 3])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [3, -1, slice(2, 9, 2), [5, 0, 5], np.arange(12) % 3 == 0])
def test_indexing_irregular_curves_matches_indexing_their_table(seed, rows):
    table = ragged(seed)
    curves = cl.Curves.from_long(table)
    picked = curves[rows]
    parts = [table[table.id == name].sort_values("time") for name in np.atleast_1d(curves.ids[rows])]
    expected = pd.concat(parts)
    assert picked.to_long().values.tolist() == expected.values.tolist()
    assert picked.grid.tolist() == sorted(set(expected.time))
    assert picked.domain == curves.domain


def test_concatenating_undoes_splitting():
    curves = cl.Curves.from_long(ragged(0))
    pd.testing.assert_frame_equal(np.concatenate([curves[:5], curves[5:]]).to_long(), curves.to_long())


def test_the_mean_divides_by_the_number_observed():
    curves = cl.Curves([[1, 2, np.nan], [3, np.nan, np.nan], [5, 4, 9]])
    assert np.asarray(curves.mean_curve()).tolist() == [[3, 3, 9]]


def test_a_period_spans_one_step_more_than_the_grid():
    assert cl.Curves(np.zeros((1, 24)), range(24), periodic=True).domain == (0, 24)


def test_a_column_of_curves_follows_its_rows_through_a_split():
    curves = cl.Curves(np.arange(10.0)[:, None] * np.ones(3))
    frame = pd.DataFrame({"curve": curves.to_series(), "number": np.arange(10)})
    part, _ = train_test_split(frame, random_state=0)
    columns = as_inputs(pd.concat([part, part[part.number > 4]])).columns
    np.testing.assert_array_equal(np.asarray(columns["curve"])[:, 0], columns["number"])
    assert "<3 points>" in repr(frame)


def test_a_column_that_does_not_line_up_is_refused():
    frame = pd.DataFrame({"number": [1, 2]})
    with pytest.raises(ValueError, match=r"to_series\(index=table.index\)"):
        frame.join(cl.Curves(np.zeros((2, 3)), ids=["a", "b"]).to_series().rename("curve"))


def test_an_id_column_is_never_an_input():
    inputs = as_inputs(pd.DataFrame({"ID": [7, 8], "x": [1.0, 2.0]}))
    assert (list(inputs.columns), inputs.ids.tolist()) == (["x"], [7, 8])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cl.Curves(np.zeros((24, 5)), range(24)), r"shape \(24, 5\).*Transpose"),
        (lambda: cl.Curves([[1, 2], [3, np.inf]]), "infinite value at row 1, column 1"),
        (lambda: cl.Curves(pd.DataFrame({"0": [1, 2], "1": [3, "oops"]}, ["a", "b"])), "'oops' at row 'b', column '1'"),
        (lambda: cl.Curves([[1, 2], [3]]), "different lengths"),
        (lambda: cl.Curves([1, 2, 3]), r"shape \(3,\)"),
        (lambda: cl.Curves(np.zeros((2, 3)), [0, 1, 5], domain=(0, 2)), "outside the domain"),
        (lambda: cl.Curves(np.zeros((2, 3)), ids=["a"]), "one id a row"),
        (lambda: cl.Curves.from_long(pd.DataFrame({"id": [1], "time": [None], "value": [1]})), "'time' is empty"),
        (lambda: cl.Curves.from_long(pd.DataFrame({"id": [1]})), "no column 'time', 'value'"),
        (lambda: cl.Surfaces(np.zeros((2, 3, 4)), ([0, 1, 2, 3], [0, 1, 2])), r"lengths \(4, 3\)"),
        (lambda: as_inputs({"x": np.zeros((4, 3))}), "Wrap an .* in Curves"),
        (lambda: as_inputs({"x": [*map(str, range(30)), "n/a?"]}), r"'n/a\?' at row 30"),
        (lambda: as_inputs({"x": [1.5, 2.5, "oops", 3.5]}), "'oops' at row 2"),
        (lambda: as_inputs({"x": pd.date_range("2020", periods=3)}), "holds dates"),
        (lambda: as_inputs({"x": [1, 2], "z": [1, 2, 3]}), "2 rows but the input 'z' has 3"),
        (lambda: as_inputs({k: cl.Curves(np.zeros((2, 2)), ids=list(k)) for k in ("ab", "ba")}), "ids .* disagree"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
