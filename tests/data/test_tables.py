"""Tables of other libraries, headers that are times, and rows named by a MultiIndex."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import curvelearn as cl
from curvelearn.data.inputs import as_inputs

RNG, N, TIMES = np.random.default_rng(7), 40, np.array([0.0, 1, 6, 24])
IDS = np.arange(500, 500 + N)
X = pd.DataFrame({"id": IDS, "dose": RNG.normal(size=N), "age": RNG.normal(size=N), "ward": ["a", "b"] * (N // 2)})
VALUES = np.outer(X["dose"], TIMES) + 0.5 * X[["age"]].to_numpy() + RNG.normal(0, 0.05, (N, 4))
Y = cl.Curves(VALUES, TIMES, ids=IDS)
WIDE = pd.DataFrame(VALUES, columns=["0", "1", "6", "24"]).assign(id=IDS)
LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda table: pl.from_pandas(table).lazy(),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def linear():
    return cl.make_model("linear", random_state=0)


@each_library
def test_columns_are_matched_by_name(convert):
    expected, model = linear().fit(X, Y), linear().fit(convert(X), convert(WIDE))
    reordered = convert(X[["ward", "age", "id", "dose"]].assign(extra=1.0))
    assert list(model.feature_names_in_) == ["dose", "age", "ward"]
    for predicted in (model.predict(reordered), expected.predict(reordered), model.predict(X)):
        pd.testing.assert_frame_equal(predicted.to_wide(), expected.predict(X).to_wide())
    assert model.score(reordered, convert(WIDE)) == pytest.approx(expected.score(X, Y))
    with pytest.raises(ValueError, match="same ids in different orders"):
        linear().fit(convert(X[::-1].reset_index(drop=True)), Y)


@each_library
def test_wide_and_long_tables_give_their_ids_and_times(convert):
    for curves in (cl.Curves(convert(WIDE)), cl.Curves.from_long(convert(Y.to_long()))):
        pd.testing.assert_frame_equal(curves.to_wide(), Y.to_wide())
    assert_array_equal(cl.read_files({"y": convert(WIDE), "x": convert(X)}, "y").y, VALUES)
    log = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=12, freq="6h"), "load": np.arange(12.0)})
    assert_array_equal(cl.cut_periods(convert(log), "load", time="when").y, np.arange(12).reshape(3, 4))


@each_library
def test_sites_comparisons_and_explanations(convert, tmp_path):
    table, wide, blend = convert(X), convert(WIDE), cl.CurveRegressor(models=["linear"], random_state=0)
    store = cl.fit_by(blend, table, wide, by="ward", store=tmp_path)
    assert store.score(table, wide) == pytest.approx(store.score(X, Y)) and store.score(X, Y) > 0.99
    start = WIDE[["0", "1"]]
    assert_allclose(store.predict(table, given=convert(start)), store.predict(X, given=start))
    by_name = make_column_transformer((StandardScaler(), ["dose"]))
    models = {"linear": linear(), "ridge": make_pipeline(by_name, Ridge())}
    assert_allclose(*(cl.compare(own, Y, models, folds=2, random_state=0)["rmse"] for own in (table, X)))
    model, reordered = linear().fit(X, Y), convert(X[X.columns[::-1]])
    assert_allclose(*(cl.explain.importance(model, own, wide, random_state=0) for own in (reordered, X)))


@pytest.mark.parametrize("column", [pl.Series, pa.array, lambda values: pa.chunked_array([values[:3], values[3:]])])
def test_single_columns(column, tmp_path):
    groups, weights = [f"g{k // 4}" for k in range(N)], RNG.uniform(1, 2, N).tolist()
    plain = X[["dose", "ward"]].to_dict("list")
    plain["dose"][1] = plain["ward"][2] = None
    expected = linear().fit(plain, Y, groups=groups, sample_weight=weights).predict(plain)
    columns = {name: column(values) for name, values in plain.items()}
    found = linear().fit(columns, Y, groups=column(groups), sample_weight=column(weights)).predict(columns)
    assert_allclose(found, expected)
    assert cl.Curves(VALUES, column(TIMES), ids=column(groups)).ids.tolist() == groups
    assert list(cl.fit_by("linear", X[["dose"]], Y, by=column(X["ward"].tolist()), store=tmp_path)) == ["a", "b"]


def test_types_of_columns_survive():
    codes = pl.Series(["1", "2"], dtype=pl.Categorical)
    columns = as_inputs(pl.DataFrame({"code": codes, "count": [1, None], "flag": [True, None]})).columns
    assert columns["code"].tolist() == ["1", "2"] and columns["flag"].tolist() == ["True", None]
    assert_array_equal(columns["count"], [1, np.nan])
    assert as_inputs({"code": pa.array([1, 2]).dictionary_encode()}).columns["code"].tolist() == ["1", "2"]
    with pytest.raises(ValueError, match="'day' holds dates"):
        as_inputs(pl.DataFrame({"day": [dt.date(2024, 1, 1)]}))
    with pytest.raises(ValueError, match="more than one column"):
        as_inputs(pa.table([[1], [2]], names=["a", "a"]))


DAYS = ["2024-01-01", "2024-01-02", "2024-03-01"]
HEADERS = [
    (["10:00", "11:30", "17:00", "9:00"], [10, 11.5, 17, 9]),  # as a pivot sorts them
    (["10:00 AM", "5:00 PM", "9:00 AM"], [10, 17, 9]),
    (["22:00", "23:00", "0:00", "1:30"], [22, 23, 24, 25.5]),
    (["22:00", "23:00", "3:00"], [22, 23, 27]),
    ([dt.time(0), dt.time(1, 30), dt.time(23)], [0, 1.5, 23]),
    (pd.to_timedelta([-1, 0.5, 36], "h"), [-1, 0.5, 36]),
    (DAYS, [19723, 19724, 19783]),
    (["13/01/2024", "01/02/2024"], [19735, 19754]),
    ([dt.date.fromisoformat(day) for day in DAYS], [19723, 19724, 19783]),
    (pd.to_datetime(["2024-01-01 06:00", "2024-01-02 00:00"]).tz_localize("Asia/Tokyo"), [19723.25, 19724]),
    (pd.PeriodIndex(DAYS, freq="D"), [19723, 19724, 19783]),
    (pd.period_range("2024-01", periods=3, freq="M"), [19723, 19754, 19783]),
    (pd.period_range("2021", periods=3, freq="Y"), [2021, 2022, 2023]),
    (["Apr", "Feb", "Jan", "Mar"], [4, 2, 1, 3]),
    (["Jan", "Feb", "Jun"], [1, 2, 6]),
    (["400nm", "410nm", "500nm"], [400, 410, 500]),
    (["t0", "t24", "t6"], [0, 24, 6]),
]


@pytest.mark.parametrize(("headers", "times"), HEADERS)
def test_headers_give_the_times_that_they_mean_as_in_a_file(headers, times):
    table = pd.DataFrame([times, times], pd.Index(["a", "b"], name="id"), headers)
    read = cl.read_files({"y": table, "x": table.iloc[:, :0].assign(x=[1, 2])}, "y").y
    for curves in (cl.Curves(table), cl.Curves(xr.DataArray(table)), cl.Curves(table.to_numpy(), headers), read):
        assert_allclose(curves.grid, sorted(times), rtol=1e-12)
        assert_allclose(curves.values[0], curves.grid, rtol=1e-12)
        assert curves.time_name == read.time_name


@pytest.mark.parametrize(
    ("headers", "times"),
    [
        (pd.MultiIndex.from_product([["load"], [0, 1, 6]]), [0, 1, 6]),
        (pd.period_range("2024Q1", periods=3, freq="Q"), [19723, 19814, 19905]),
        (pd.CategoricalIndex(["6:00", "7:00", "12:00"]), [6, 7, 12]),
        (["8:30"], [8.5]),
        (["column_0", "column_1", "column_2"], [0, 0.5, 1]),
        (["left", "middle", "right"], [0, 0.5, 1]),
    ],
)
def test_other_headers(headers, times):
    assert cl.Curves(pd.DataFrame([times], columns=headers)).grid.tolist() == times


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        (["subject", "9:00", "10:00"], "times, except 'subject'"),
        (["9:00", "10:00", "10:7x"], "not a time like the others"),
        (["01/02/2024", "01/03/2024", "01/04/2024"], "day or the month first. Write"),
        (pd.MultiIndex.from_tuples([("a", 0), ("a", 1), ("b", 0)]), "vary on 2 levels"),
    ],
)
def test_headers_in_doubt_are_refused_unless_there_is_a_grid(headers, message):
    table = pd.DataFrame([[1, 2, 3]], columns=headers)
    with pytest.raises(ValueError, match=message):
        cl.Curves(table)
    assert cl.Curves(table, [0, 1, 5]).grid.tolist() == [0, 1, 5]


def test_xarray_gives_its_ids_times_and_names(tmp_path):
    array = xr.DataArray(VALUES, {"id": IDS, "hours": TIMES}, name="level")
    for own in (array, array.T, array.swap_dims(hours="visit")):
        pd.testing.assert_frame_equal(cl.Curves(own).to_wide(), Y.to_wide())
    assert cl.Curves(array).name == "level" and cl.Curves(xr.DataArray(VALUES)).default_grid
    model, columns = linear().fit(X, array), xr.DataArray(X.set_index("id")[["dose", "age"]])
    assert_allclose(model.predict(X.set_index("id").to_xarray()).to_wide(), linear().fit(X, Y).predict(X).to_wide())
    assert linear().fit(columns, array).score(columns[:, ::-1], array[:, 1:]) > 0.99
    assert cl.fit_by("linear", X, array, by="ward", store=tmp_path).score(X, array.T) > 0.99


def test_xarray_surfaces_give_both_axes():
    coordinates = {"run": ["p", "q"], "latitude": [50.0, 40.0, 10.0], "lead": pd.to_timedelta([0, 6], "h")}
    array = xr.DataArray(np.arange(12.0).reshape(2, 3, 2), coordinates)
    surfaces = cl.Surfaces(array)
    assert [axis.tolist() for axis in surfaces.grid] == [[10, 40, 50], [0, 6]]
    assert (surfaces.ids.tolist(), surfaces.axis_names) == (["p", "q"], ("latitude", "lead"))
    assert_array_equal(surfaces, array.sortby("latitude"))


def test_rows_named_by_a_multiindex(tmp_path):
    index = pd.MultiIndex.from_product([[f"s{k}" for k in range(N // 2)], [1, 2]], names=["subject", "visit"])
    table, wide = X.drop(columns="id").set_axis(index), WIDE.drop(columns="id").set_axis(index)
    model = cl.CurveRegressor(models=["linear"], random_state=0).fit(table, wide)
    assert model.predict(table).to_wide().index.tolist() == index.tolist() and model.score(table, wide) > 0.99
    assert cl.fit_by("linear", table, wide, by="ward", store=tmp_path / "store").score(table, wide) > 0.99
    assert_array_equal(as_inputs(table.assign(curve=cl.Curves(wide).to_series())).columns["curve"], VALUES)
    cl.write_report(model, table, wide, tmp_path / "report.html")
    with pytest.raises(ValueError, match="same ids in different orders"):
        linear().fit(table[::-1], wide)
    with pytest.raises(ValueError, match=r"disagree: row 0 is \('s19', 2\)"):
        linear().fit(cl.Curves(wide[::-1]), wide)
