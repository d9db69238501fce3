import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import curvelearn as cl
from curvelearn.functional import warping
from curvelearn.functional.grid import Axis

HOURS = np.linspace(0, 24, 97)


def peaks(centres, times=HOURS, width=1.0):
    return np.exp(-0.5 * ((times - centres[:, None]) / width) ** 2)


def test_two_peaks_that_move_apart_are_both_lined_up():
    rng = np.random.default_rng(0)
    first, second, heights = rng.normal(7, 1, 60), rng.normal(17, 1, 60), rng.uniform(0.7, 1.3, (60, 1))
    curves = cl.Curves(heights * peaks(first) + 0.7 * peaks(second), HOURS, ids=np.arange(100, 160), name="load")
    aligner = cl.Aligner().fit(curves)
    aligned, warps = aligner.transform(curves), aligner.warps(curves)
    assert (aligned.name, aligned.ids[0]) == ("load", 100)
    np.testing.assert_allclose(aligned.values[:, :48].max(axis=1), heights[:, 0], atol=0.03)
    assert (np.diff(warps.values) > 0).all()
    for half, truth in ((slice(0, 48), first), (slice(48, None), second)):
        assert HOURS[half][aligned.values[:, half].argmax(axis=1)].std() < 0.2
        at_peak = warps.values[:, half][:, aligner.template_.values[0, half].argmax()]
        assert np.std(at_peak - truth) < 0.2


def test_a_periodic_peak_is_followed_across_midnight():
    centres = np.random.default_rng(0).normal(0, 2, 40)
    curves = cl.Curves(
        np.exp(15 * (np.cos(np.pi * (HOURS[:-1] - centres[:, None]) / 12) - 1)), HOURS[:-1], periodic=True
    )
    assert cl.Aligner().fit_transform(curves).values.std(axis=0).max() < 0.02


def test_it_is_a_step_of_a_pipeline_and_takes_gaps_and_an_uneven_grid():
    rng = np.random.default_rng(1)
    times, heights = 24 * np.linspace(0, 1, 70) ** 1.3, rng.uniform(1, 2, 90)
    values = heights[:, None] * peaks(rng.uniform(8, 16, 90), times)
    values[::4, 5] = np.nan
    table = pd.DataFrame({"signal": cl.Curves(values, times).to_series()})
    pipeline = clone(make_pipeline(cl.Aligner(), cl.LinearRegressor())).fit(table[:60], heights[:60])
    assert np.abs(pipeline.predict(table[60:]) - heights[60:]).max() < 0.05


@pytest.mark.parametrize("periodic", [False, True])
def test_any_delays_become_a_warp_that_can_be_undone(periodic):
    axis = Axis(np.linspace(0, 1, 400, endpoint=False), periodic=periodic)
    delays = warping.valid(np.random.default_rng(2).normal(0, 0.08, (50, len(warping.KNOTS))), axis)
    curves = np.tile(np.exp(-0.5 * ((axis.points - 0.5) / 0.06) ** 2), (50, 1))
    assert (np.diff(warping.warps(delays, axis)) > 0).all()
    np.testing.assert_allclose(
        warping.unaligned(warping.aligned(curves, delays, axis), delays, axis), curves, atol=0.02
    )


def test_level_curves_stay_as_they_are_and_bad_input_is_refused():
    level = np.arange(5.0)[:, None] + np.zeros(12)
    np.testing.assert_allclose(cl.Aligner().fit_transform(level), level, atol=1e-5)
    with pytest.raises(NotFittedError):
        cl.Aligner().transform(level)
    with pytest.raises(ValueError, match="at least 8 points"):
        cl.Aligner().fit(level[:, :4])
    with pytest.raises(ValueError, match="Only curves"):
        cl.Aligner().fit(np.ones((5, 9, 9)))
