"""The simulated curves of the speed benchmarks, at any size, as arrays and as CSV files."""

import numpy as np
import pyarrow as pa
import pyarrow.csv

import curvelearn as cl

HARMONICS = 12
NOISE = 0.3


def simulate(n_curves, n_points, n_inputs, seed):
    """(inputs, noisy response, its signal) as arrays. A fifth of the inputs are curves, and at most three matter.

    The signal has a linear term, one that saturates point by point, and an interaction.
    """
    rng, t, k = np.random.default_rng(seed), np.linspace(0, 1, n_points), np.arange(HARMONICS)
    waves, n_functions = np.cos(np.pi * k[:, None] * t) / (1 + k[:, None]), -(-n_inputs // 5)
    scores = rng.standard_normal((n_functions, n_curves, HARMONICS))
    X = {f"curve_{_letters(j)}": own @ waves for j, own in enumerate(scores)}
    X |= {f"number_{_letters(j)}": rng.standard_normal(n_curves) for j in range(n_inputs - n_functions)}
    level, tilt = scores[0, :, :1], scores[0, :, 1:2]
    partner, shift = (
        X.get(name, absent).reshape(-1, 1) for name, absent in (("number_a", tilt), ("number_b", 0 * tilt))
    )
    signal = tilt * np.sin(2 * np.pi * t) + np.tanh(X["curve_a"]) + 0.5 * level * partner * t + shift * (1 - t)
    return X, signal + NOISE * rng.standard_normal(signal.shape), signal


def _letters(number):
    """Names with no digits, which a file's reader could take for the times of one curve."""
    return "".join("abcdefghij"[int(digit)] for digit in str(number))


def as_columns(arrays):
    return {name: cl.Curves(values) if values.ndim == 2 else values for name, values in arrays.items()}


def write(folder, n_curves, n_points, n_inputs, seed):
    """Folders `train` and `test`, each with .npy and CSV files. The response is `y`."""
    X, y, signal = simulate(n_curves + max(200, n_curves // 10), n_points, n_inputs, seed)
    for part, rows in (("train", slice(n_curves)), ("test", slice(n_curves, None))):
        (folder / part).mkdir()
        arrays = {name: values[rows] for name, values in (X | {"y": y}).items()}
        for name, values in arrays.items():
            np.save(folder / part / name, values)
        _write_tables(folder / part, arrays)
    np.save(folder / "signal", signal[n_curves:])


def _write_tables(folder, arrays):
    tables = {"numbers": {name: values for name, values in arrays.items() if values.ndim == 1}}
    for name, values in arrays.items():
        if values.ndim == 2:
            tables[name] = dict(zip(map(str, np.linspace(0, 1, values.shape[1])), values.T, strict=True))
    for name, columns in tables.items():
        if columns:
            table = {"id": np.arange(len(arrays["y"]))} | {key: part.round(5) for key, part in columns.items()}
            pyarrow.csv.write_csv(pa.table(table), folder / f"{name}.csv")


def read(folder):
    """X and y from the arrays in `train` or `test`."""
    X = as_columns({path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))})
    return X, X.pop("y")
