import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import qmc

import curvelearn as cl

T = np.linspace(0, 1, 25)
CUBE = dict.fromkeys("abc", (-1, 1))
pytestmark = pytest.mark.filterwarnings("ignore::curvelearn.OutsideRangeWarning")


def design(n, seed):
    return pd.DataFrame(2 * qmc.LatinHypercube(3, seed=seed).random(n) - 1, columns=list("abc"))


def oscillator(X):
    a, b, c = X.to_numpy().T[:, :, None]
    return (2 + c) * np.exp(-(2 + a) * T) * np.cos((6 + 3 * b) * T)


def fitted(X, y, **settings):
    return cl.CurveRegressor(effort="low", random_state=0, **settings).fit(X, y)


def width(band):
    return (band.upper.values - band.lower.values).mean(axis=1)


def test_bands_close_at_the_runs_and_open_in_a_hole(tmp_path):
    X, new = design(90, 0), design(400, 1)
    X = X[np.linalg.norm(X - 0.3, axis=1) > 0.7]
    fitted(X, oscillator(X)).save(tmp_path / "m")
    model = cl.load(tmp_path / "m")
    known, band, actual = model.predict_band(X), model.predict_band(new), oscillator(new)
    assert model.noise_free_
    np.testing.assert_allclose(model.predict(X), oscillator(X), atol=1e-8)
    assert width(known).mean() < 0.1 * width(band).mean()
    assert 0.85 < np.mean((band.lower.values <= actual) & (actual <= band.upper.values)) < 0.97
    in_hole = np.linalg.norm(new - 0.3, axis=1) < 0.4
    plain = fitted(X, oscillator(X), noise_free=False).predict_band(new)
    assert (width(band) / width(plain))[in_hole].mean() > 1.2 * (width(band) / width(plain))[~in_hole].mean()


def test_noise_is_not_interpolated():
    X, rng = design(80, 0), np.random.default_rng(0)
    for noise in (rng.normal(0, 0.03, (80, 25)), rng.normal(0, 0.2, (80, 1))):
        model = fitted(X, oscillator(X) + noise)
        assert not model.noise_free_
    with pytest.raises(ValueError, match="noise_free=True"):
        cl.explain.next_runs(model)
    with pytest.raises(ValueError, match="row 80 repeats the inputs"):
        fitted(pd.concat([X, X[:1]]), np.vstack([oscillator(X), oscillator(X[1:2])]), noise_free=True)


def test_sobol_indices_match_a_closed_form():
    X = design(80, 0)
    a, b, c = X.to_numpy().T[:, :, None]
    model = fitted(X, cl.Curves(T * (a * (1 - T) + b * T + 2 * a * c), T, name="flow"))
    indices = cl.explain.sobol(model, ranges=CUBE)
    alone, together = np.array([(1 - T) ** 2, T**2, 0 * T]) / 3, np.array([[4 / 9], [0], [4 / 9]])
    variance = alone.sum(axis=0) + 4 / 9
    assert np.isnan(indices.first.values[:, 0]).all()
    np.testing.assert_allclose(indices.first.values[:, 1:], (alone / variance)[:, 1:], atol=0.02)
    np.testing.assert_allclose(indices.total.values[:, 1:], ((alone + together) / variance)[:, 1:], atol=0.02)
    overall = np.trapezoid(T**2 * (alone + together)) / np.trapezoid(T**2 * variance)
    np.testing.assert_allclose(indices.overall["total"], overall, atol=0.02)
    np.testing.assert_allclose(cl.explain.sobol(model).overall, indices.overall, atol=0.03)
    ax = cl.plot.sobol(indices, ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), indices.first.values[0])
    with pytest.warns(UserWarning, match="'a' and 'b' correlate"):
        cl.explain.sobol(model, X.assign(b=X["a"]), n_samples=16)
    with pytest.raises(ValueError, match="low end first"):
        cl.explain.sobol(model, ranges={"a": (1, 0)})


def test_curves_and_categories_have_indices_too():
    rng = np.random.default_rng(0)
    level, kind = rng.normal(size=200), np.tile(["p", "q"], 100)
    X = {"x": cl.Curves(np.outer(level, 1 + T)), "kind": kind}
    model = cl.LinearRegressor().fit(X, level + 2 * (kind == "p") + rng.normal(0, 0.01, 200))
    indices = cl.explain.sobol(model, X)
    np.testing.assert_allclose(indices.overall["first"], np.array([level.var(), 1]) / (level.var() + 1), atol=0.03)
    assert len(cl.plot.sobol(indices, ax=Figure().subplots()).patches) == 4
    with pytest.raises(ValueError, match="Pass X"):
        cl.explain.sobol(model)


def test_suggested_runs_fill_what_is_missing_and_beat_random_ones():
    X, new = design(60, 0), design(400, 1)
    X = X[X["b"] < 0.3]
    model = fitted(X, oscillator(X), noise_free=True)
    runs = cl.explain.next_runs(model, 10, ranges=CUBE)
    assert (runs["b"] > 0.3).mean() >= 0.6

    def error(more):
        every = pd.concat([X, more], ignore_index=True)
        return np.std(cl.KernelRegressor().fit(every, oscillator(every)).predict(new) - oscillator(new))

    assert error(runs) < np.median([error(design(10, seed)) for seed in range(2, 5)])
    candidates = pd.concat([X[:20], new[:5]])
    assert sorted(cl.explain.next_runs(model, 5, candidates=candidates).index) == [20, 21, 22, 23, 24]
