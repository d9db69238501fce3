"""Curves in other shapes: a file for each trial, samples in columns, bare matrices, arrays, and packed files."""

import bz2
import gzip
import lzma
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
from numpy.testing import assert_allclose, assert_array_equal

import curvelearn as cl
from curvelearn.io import model_files, table
from curvelearn.io.new_data import read_new

pytestmark = pytest.mark.filterwarnings("ignore:.*(is taken for|is not used)")
KNEE = np.random.default_rng(100).integers(10, 900, (6, 5)) / 10 + 0.01
KNEE, HIP = KNEE.round(2), (-KNEE).round(2)
TIMES = [0, 0.5, 1, 1.5, 2]


def lines(*rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def assert_gait(cases, ids, grid=TIMES, hip="hip"):
    assert list(cases.ids) == list(map(str, ids))
    assert_array_equal(cases.y.values, KNEE)
    assert_array_equal(cases.X[hip].values, HIP)
    assert_allclose(cases.y.grid, grid)


def reread(cases, files):
    """New files, by a recipe that has been through a model file."""
    model_files.write(cases.recipe, "recipe.model")
    return read_new(model_files.load("recipe.model"), files)


def trial(k, header="Time,hip,knee\n"):
    return header + lines(*zip(TIMES, HIP[k], KNEE[k], strict=True))


@pytest.mark.parametrize("time", ["time", None])
def test_a_file_for_each_trial(save, time):
    files = [save(f"walk{k}.mot", f"walk{k}\nnRows=5\nendheader\n" + trial(k)) for k in range(6)]
    speeds = save("speeds.csv", lines(["trial", "speed"], *([f"walk{k}", k] for k in range(5, -1, -1))))
    cases = cl.read_files([*files, speeds], "knee", time=time)
    assert_gait(cases, [f"walk{k}" for k in range(6)])
    assert list(cases.X["speed"]) == list(range(6))
    new = reread(cases, [save("run.mot", trial(2)), save("speeds.csv", "trial,speed\nrun,9\n")])
    assert (list(new.ids), list(new.X["speed"]), list(new.X["hip"].values[0])) == (["run"], [9], list(HIP[2]))


def test_trials_may_differ_in_folder_length_order_and_decimal_mark(write):
    texts = ["time,hip,knee\n0,1,1.234\n1,2,2.5\n", "KNEE;time;hip\n1,234;0;3\n0,5;1;4\n7;2;5\n"]
    cases = cl.read_files([write(f"s{k}/walk.csv", text) for k, text in enumerate(texts)], "knee", time="time")
    assert list(cases.ids) == ["s0/walk", "s1/walk"]
    assert_array_equal(cases.y.values, [[1.234, 2.5, np.nan], [1.234, 0.5, 7]])
    with pytest.raises(ValueError, match=r"s1/walk.csv, row 3, column 'knee': 'x' is not a number"):
        cl.read_files(["s0/walk.csv", write("s1/walk.csv", "time,hip,knee\n0,1,2\n1,2,x\n")], "knee", time="time")


@pytest.mark.parametrize(
    "header",
    [
        "Markers\n100\n,,Hip,,Knee,\nFrame,Time,X,Z,X,Z\n,,mm,mm,mm,mm\n",
        "Rate,Frames\n100,5\nFrame,Time,Hip,,Knee,\n,,X,Z,X,Z\n\n",
        "Plates\nFrame,Time,Fx,Fy,Fz\n1,0,5,6,7\n2,0.5,5,6,7\n\nMarkers\n,,Hip,,Knee,\nFrame,Time,X,Z,X,Z\n",
        ",,Hip,Hip,Knee,Knee\nFrame,Time,X,Z,X,Z\n",
    ],
)
def test_two_header_rows(save, header):
    bodies = [lines(*([j + 1, t, 0, HIP[k, j], 1, KNEE[k, j]] for j, t in enumerate(TIMES))) for k in range(6)]
    cases = cl.read_files([save(f"{k}.csv", header + body) for k, body in enumerate(bodies)], "knee z", time="time")
    assert_gait(cases, range(6), hip="Hip Z")


def test_variables_above_their_times(save):
    header = lines(["id", *["hip"] * 5, *["knee"] * 5], ["", *TIMES, *TIMES])
    text = header + lines(*([f"s{k}", *HIP[k], *KNEE[k]] for k in range(6)))
    assert_gait(cl.read_files(save("gait.csv", text), "knee", as_curve="hip"), [f"s{k}" for k in range(6)])


def wide(values, keys, names=("id",), headers=TIMES):
    return lines([*names, *headers], *([*np.atleast_1d(key), *row] for key, row in zip(keys, values, strict=True)))


def test_files_with_the_same_columns_add_rows(save):
    halves = {"2023": range(3), "2024": range(3, 6)}
    long = [
        save(
            f"{year}.csv",
            "id,t,hip,knee\n" + lines(*([k, *row] for k in ids for row in zip(TIMES, HIP[k], KNEE[k], strict=True))),
        )
        for year, ids in halves.items()
    ]
    assert_gait(cl.read_files(long, "knee", time="t"), range(6))
    parts = [
        save(f"{name}_{year}.csv", wide(values[ids], ids))
        for name, values in (("knee", KNEE), ("hip", HIP))
        for year, ids in halves.items()
    ]
    assert_gait(cl.read_files(parts, "knee"), range(6))
    assert_gait(cl.read_files([f"knee={parts[0]}", f"knee={parts[1]}", *parts[2:]], "knee"), range(6))


def test_a_later_file_may_have_a_new_column(write):
    files = [write("a.csv", "id,t,y,x\n1,0,1,2\n1,1,3,4\n"), write("b.csv", "ID,z,T,X,Y\n2,9,0,6,5\n2,9,1,8,7\n")]
    cases = cl.read_files(files, "y", time="t")
    assert (cases.y.values.tolist(), cases.X["x"].values.tolist()) == ([[1, 3], [5, 7]], [[2, 4], [6, 8]])
    assert_array_equal(cases.X["z"], [np.nan, 9])


def test_files_that_add_rows_must_agree_where_they_overlap(write):
    files = [write("a.csv", "id,t,x,y\n1,0,1,2\n1,1,3,4\n"), write("b.csv", "id,t,x,y\n1,2,5,6\n1,1,3,9\n")]
    with pytest.raises(ValueError, match="give different values of 'y'"), pytest.warns(UserWarning, match="repeat"):
        cl.read_files(files, "y", time="t")


def test_numbered_files_of_the_same_ids_stay_apart(write):
    files = [write(f"{name}.csv", wide(HIP + k, range(6))) for k, name in enumerate(["knee", "depth_10", "depth_20"])]
    assert_array_equal(cl.read_files(files, "knee").X["depth_20"].values, HIP + 2)


def test_ids_in_several_columns(save, write):
    keys, names = [(zone, f"2024-01-1{day}") for zone in "ab" for day in (3, 4, 5)], ["zone", "date"]
    files = [save("knee.csv", wide(KNEE, keys, names)), write("hip.csv", wide(HIP[::-1], keys[::-1], ["Zone", "DATE"]))]
    cases = cl.read_files([*files, save("zones.csv", "zone,area\nb,20\nc,30\na,10\n")], "knee", id=names)
    assert_gait(cases, map(" ".join, keys))
    assert (list(cases.X), list(cases.X["area"])) == (["hip", "area"], [10] * 3 + [20] * 3)
    assert list(reread(cases, [files[1], "zones.csv"]).X["area"]) == [20] * 3 + [10] * 3
    assert list(cl.read_files(files, "knee", id="zone,date", categorical="zone").X["zone"]) == list("aaabbb")


def test_a_subject_among_the_ids_gives_the_groups(write):
    rows = ([f"p{k // 2}", k % 2, t, k * t, k + t] for k in range(12) for t in (1, 2))
    long = write("long.csv", lines(["subject", "trial", "t", "hip", "knee"], *rows))
    cases = cl.read_files(long, "knee", id="subject,trial", time="t")
    assert (list(cases.groups[:4]), list(cases.X), cases.y.values[3, 1]) == (["p0", "p0", "p1", "p1"], ["hip"], 5)


@pytest.mark.parametrize("name", ["id", "subject"])
def test_an_id_may_repeat_if_it_names_the_groups(save, name):
    files = [save(f"{own}.csv", wide(values, list("aabbab"), [name])) for own, values in (("knee", KNEE), ("hip", HIP))]
    files.append(save("people.csv", f"{name},age\nb,40\na,30\n"))
    with pytest.raises(ValueError, match=f"(?i)repeats the id 'a'.*--groups {name}"):
        cl.read_files(files, "knee")
    cases = cl.read_files(files, "knee", groups=name)
    assert_gait(cases, ["a #1", "a #2", "b #1", "b #2", "a #3", "b #3"])
    assert (list(cases.groups), list(cases.X["age"])) == (list("aabbab"), [30, 30, 40, 40, 30, 40])
    assert_array_equal(reread(cases, files[1:]).X["hip"].values, HIP)


def test_rows_that_resemble_a_header_or_a_note_are_data(write):
    ids = ["AL", "HI", "ID", "IL", "NJ", "New York"]
    states = write("states.csv", "state,size,age,rank\nAL,1,1,1\nHI,2,,2\nID,3,3,\nIL,4,4,4\nNJ,5,5,5\nNew York,6,,\n")
    cases = cl.read_files([write("knee.csv", wide(KNEE, ids, ["state"])), states], "knee")
    assert (list(cases.ids), list(cases.X["size"])) == (ids, [1, 2, 3, 4, 5, 6])
    ids = ["control", 1, 2, 3, 4, 5]
    files = [write("knee.csv", wide(KNEE, ids)), write("doses.csv", lines(["id", "dose"], *zip(ids, ids, strict=True)))]
    assert list(cl.read_files(files, "knee", categorical="dose").X["dose"]) == list(map(str, ids))


def test_a_row_for_each_variable(save):
    gait = {"knee": KNEE, "hip": HIP}
    rows = ([k, 20 + k, name, t, gait[name][k, j]] for k in range(6) for name in gait for j, t in enumerate(TIMES))
    long = save("long.csv", lines(["id", "age", "joint", "t", "angle"], *rows))
    cases = cl.read_files(long, "knee", time="t", variable="joint")
    assert_gait(cases, range(6))
    assert list(cases.X["age"]) == list(range(20, 26))
    keys = [(k, name) for name in gait for k in range(6)]
    broad = save("broad.csv", wide([*KNEE, *HIP], keys, ["id", "joint"]))
    assert_gait(cl.read_files(broad, "knee", variable="joint"), range(6))


@pytest.mark.parametrize(
    "samples", [range(1, 7), [f"S{k}" for k in range(6)], ["oak", "elm", "ash", "fir", "yew", "box"]]
)
def test_samples_in_columns(save, samples):
    grid = range(400, 450, 10)
    files = [
        save(f"{name}.csv", wide(own.T, grid, ["Wavelength"], samples)) for name, own in (("knee", KNEE), ("hip", HIP))
    ]
    files.append(save("samples.csv", lines(["sample", "dose"], *zip(samples, range(6), strict=True))))
    with pytest.raises(ValueError, match="add --transpose"):
        cl.read_files(files, "knee")
    cases = cl.read_files(files, "knee", transpose=True)
    assert_gait(cases, samples, grid)
    assert list(reread(cases, files[1:]).X["dose"]) == list(range(6))


def test_a_plate_with_its_temperature_and_results(save):
    wells = ["A1", "A2", "A3", "B1", "B2", "B10"]
    rows = (["", f"{12 * j}:30:00", 30, *KNEE[:, j], ""] for j in range(5))
    results = "\nResults\n,,1,2,3\n,A,0.5,0.6,0.7,Max V\n"
    text = "Plate,1\nTime,10:32:11\n\n" + lines(["", "Time", "T 600", *wells, "B11"], *rows) + results
    doses = save("wells.csv", lines(["well", "dose"], *zip(map(str.lower, wells), range(6), strict=True)))
    with pytest.warns(UserWarning, match="'T 600' is not named like the samples"):
        cases = cl.read_files([save("growth.csv", text), doses], "growth", time="time", transpose=True)
    assert (list(cases.ids), list(cases.y.grid)) == (wells, [0.5, 12.5, 24.5, 36.5, 48.5])
    assert_array_equal(cases.y.values, KNEE)


def test_ids_in_even_steps_need_only_be_named(write):
    files = [
        write(f"{name}.csv", wide(own, range(0, 60, 10), ["site"], range(1, 6)))
        for name, own in (("knee", KNEE), ("hip", HIP))
    ]
    assert_gait(cl.read_files(files, "knee", id="site"), range(0, 60, 10), range(1, 6))


def test_a_matrix_with_no_header(save, write):
    files = [save("knee.txt", lines(*KNEE)), save("hip.txt", lines(*HIP)), write("speed.txt", lines(*KNEE[:, :1]))]
    cases = cl.read_files(files, "knee")
    assert_gait(cases, range(6), np.linspace(0, 1, 5))
    assert_array_equal(cases.X["speed"], KNEE[:, 0])
    new = reread(cases, [save("hip.txt", lines(HIP[3])), write("speed.txt", "2.5\n")])
    assert (new.X["hip"].values.tolist(), list(new.X["speed"])) == ([list(HIP[3])], [2.5])


def test_a_matrix_loses_no_first_row_for_its_gaps(write):
    knee = write("knee.txt", "NaN,3.5,1.5,,\n4,2,,7,\n" + lines(*KNEE[2:]))
    y = cl.read_files([knee, write("hip.txt", lines(*HIP))], "knee").y
    assert_array_equal(y.values, [[np.nan, 3.5, 1.5, np.nan, np.nan], [4, 2, np.nan, 7, np.nan], *KNEE[2:]])


def test_commas_between_tabs_are_not_taken_for_thousands(write):
    files = [write(f"{name}.txt", "5,021\t5,300\t5,104\n5,400\t5,026\t5,900\n") for name in ("knee", "hip")]
    with pytest.raises(ValueError, match="--decimal"):
        cl.read_files(files, "knee")
    assert list(cl.read_files(files, "knee", decimal=",").y.values[0]) == [5.021, 5.3, 5.104]


def test_readings_are_not_taken_for_the_ids_of_a_lone_trial(write):
    with pytest.raises(ValueError, match=r"starts with the curve 'hip'.*--id file"):
        cl.read_files(write("walk.csv", trial(0)), "knee", time="time")
    assert_array_equal(cl.read_files("walk.csv", "knee", id="file").y.values, KNEE[:1])


def test_a_matrix_as_numpy_writes_it_and_with_its_times_in_a_column(write):
    np.savetxt("knee.txt", KNEE)
    np.savetxt("hip.txt", HIP, "%10.2f", header="made by a script")
    assert_gait(cl.read_files(["knee.txt", "hip.txt"], "knee"), range(6), np.linspace(0, 1, 5))
    files = [write(f"{name}.txt", lines(*np.vstack([TIMES, own]).T)) for name, own in (("knee", KNEE), ("hip", HIP))]
    with pytest.raises(ValueError, match=r"first column \(0.0, 0.5, 1.0 and 2 more\) looks like ids or times"):
        cl.read_files(files, "knee")
    assert_gait(cl.read_files(files, "knee", transpose=True), range(6))


def test_a_rising_first_row_is_neither_lost_nor_a_grid_taken_for_a_curve(write):
    rising = np.cumsum(KNEE, axis=1).round(2)
    hip = write("hip.txt", lines(*HIP))
    cases = cl.read_files([write("knee.txt", lines(*rising)), hip], "knee")
    assert_array_equal(cases.y.values, rising)
    assert_array_equal(reread(cases, write("hip_new.txt", lines(TIMES, HIP[0]))).X["hip"].values, [TIMES, HIP[0]])
    for grid in (TIMES, [400, 500, 900, 2000, 2500]):
        files = [write(f"{name}.txt", lines(grid, *rising)) for name in ("knee", "hip")]
        with pytest.raises(ValueError, match="--no-header"):
            cl.read_files(files, "knee")
        assert_array_equal(cl.read_files(files, "knee", no_header=True).y.values, [grid, *rising])


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("transpose", [False, True])
def test_named_arrays(write, suffix, transpose):
    def store(name, **arrays):
        arrays = {key: own.T if transpose else own for key, own in arrays.items()}
        np.savez(name, **arrays) if suffix == ".npz" else scipy.io.savemat(name, arrays, do_compression=True)
        return name

    ids, sides = np.array(list("uvwxyz")), np.array(["left", "right"] * 3)
    arrays = {"knee": KNEE, "hip": HIP, "time": np.array(TIMES), "ids": ids, "side": sides, "rate": np.array(100)}
    with pytest.warns(UserWarning, match="'rate' is not used"):
        cases = cl.read_files(store(f"gait{suffix}", speed=np.arange(6.0), **arrays), "knee", transpose=transpose)
    assert_gait(cases, ids)
    assert (list(cases.X["speed"]), list(cases.X["side"])) == (list(range(6)), list(sides))
    new = reread(cases, store(f"new{suffix}", hip=HIP[:1], speed=np.array([7.0]), side=sides[:1], t=np.array(TIMES)))
    assert (new.X["hip"].values.tolist(), list(new.X["speed"])) == ([list(HIP[0])], [7])


def test_a_matlab_structure_with_cells_of_text(write):
    scipy.io.savemat("gait.mat", {"data": {"knee": KNEE, "hip": HIP, "id": np.array(list("uvwxyz"), object)}})
    assert_gait(cl.read_files("gait.mat", "knee"), "uvwxyz", np.linspace(0, 1, 5))


def pack(name, text):
    if name.endswith(".zip"):
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name.removesuffix(".zip"), text)
    else:
        openers = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": lambda path, _: pa.output_stream(path)}
        with openers[Path(name).suffix](name, "wb") as stream:
            stream.write(text.encode())
    return name


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst", ".zip"])
def test_compressed_files_and_their_limit(write, monkeypatch, suffix):
    files = [
        pack(f"{name}.csv{suffix}", wide(own, range(6)) + "\n" * 5_000) for name, own in (("knee", KNEE), ("hip", HIP))
    ]
    assert_gait(cl.read_files(files, "knee"), range(6))
    Path(files[1]).write_bytes(Path(files[1]).read_bytes()[:-20])
    with pytest.raises(ValueError, match=f"hip.csv{suffix} cannot be unpacked"):
        cl.read_files(files, "knee")
    monkeypatch.setattr(table, "MAX_BYTES", 2_000)
    assert Path(files[0]).stat().st_size < 2_000
    with pytest.raises(ValueError, match=f"knee.csv{suffix} holds more than"):
        cl.read_files(files, "knee")


def test_a_zip_of_trials(write):
    with zipfile.ZipFile("trials.zip", "w") as archive:
        archive.writestr("__MACOSX/._0.csv", b"\0\5")
        for k in range(6):
            archive.writestr(f"trials/{k}.csv", trial(k))
    assert_gait(cl.read_files("trials.zip", "knee"), range(6))


@pytest.mark.parametrize("name", ["big.npz", "big.mat", "nested.mat"])
def test_the_limit_on_arrays_counts_them_unpacked(write, monkeypatch, name):
    zeros = {"knee": np.zeros((100, 100))}
    np.savez_compressed("big.npz", **zeros)
    scipy.io.savemat("big.mat", zeros, do_compression=True)
    scipy.io.savemat("nested.mat", {"data": zeros}, do_compression=True)
    monkeypatch.setattr(table, "MAX_BYTES", 50_000)
    with pytest.raises(ValueError, match=f"{name}.*holds more than"):
        cl.read_files(name, "knee")


@pytest.mark.parametrize("content", ["", "no matrix", "x" * 124 + "\0\2IM", "x" * 124 + "\0\1IM" + "\17" * 20])
def test_damaged_and_newer_matlab_files_are_refused(write, content):
    with pytest.raises(ValueError, match=r"gait.mat cannot be read.*save -v7"):
        cl.read_files(write("gait.mat", content), "knee")


@pytest.mark.parametrize(("header", "cell"), [("", None), ("", "NA"), ("Unnamed: 2", None)])
@pytest.mark.parametrize("position", [0, 1, 6])
def test_an_empty_unnamed_column_changes_nothing(write, header, cell, position):
    frames = {}
    for name, values in (("knee", KNEE), ("hip", HIP)):
        frames[name] = pd.DataFrame(values, columns=TIMES).add_prefix("t").rename_axis("site").reset_index()
        frames[name].insert(position, header, cell)
        frames[name].to_csv(f"{name}.csv", index=False)
    for files in (frames, ["knee.csv", "hip.csv"]):
        assert_gait(cl.read_files(files, "knee", as_curve="t"), range(6))
