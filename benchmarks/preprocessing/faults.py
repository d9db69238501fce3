"""Bad readings of each kind, planted in a table of curves. Each function changes `values` (n, m) in place."""

import numpy as np

SHARE = 0.03  # of the rows, for a fault that lasts


def _run_of_rows(values, rng):
    length = max(2, round(SHARE * len(values)))
    start = rng.integers(len(values) - length + 1)
    return slice(start, start + length)


def _observed_cells(values, count, rng):
    return rng.choice(np.flatnonzero(~np.isnan(values)), count, replace=False)


def one_spike(values, rng):
    values.flat[_observed_cells(values, 1, rng)] += 1000 * np.nanstd(values)


def spikes(values, rng):
    """One reading in 200 is off by 10 to 50 standard deviations, either way."""
    cells = _observed_cells(values, max(1, np.isfinite(values).sum() // 200), rng)
    values.flat[cells] += rng.choice([-1, 1], len(cells)) * rng.uniform(10, 50, len(cells)) * np.nanstd(values)


def codes(values, rng):
    """One reading in 50 is -999, or has as many more nines as it takes to be impossible."""
    digits = max(3, int(np.log10(np.nanmax(np.abs(values)))) + 2)
    values.flat[_observed_cells(values, np.isfinite(values).sum() // 50, rng)] = 1 - 10.0**digits


def larger_units(values, rng):
    values[_run_of_rows(values, rng)] *= 1000


def smaller_units(values, rng):
    values[_run_of_rows(values, rng)] /= 1000


def _stretch(values, rng):
    """The observed cells of a run of rows, from the middle of its first."""
    rows, width = _run_of_rows(values, rng), values.shape[1]
    cells = np.arange(rows.start * width + width // 2, rows.stop * width)
    return cells[~np.isnan(values.flat[cells])]


def dead(values, rng):
    values.flat[_stretch(values, rng)] = 0


def stuck(values, rng):
    cells = _stretch(values, rng)
    values.flat[cells] = values.flat[cells[0]]


FAULTS = {fault.__name__: fault for fault in (one_spike, spikes, codes, larger_units, smaller_units, dead, stuck)}
