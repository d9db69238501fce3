"""Effects that vary within subjects: the height of a planted peak, and how often its 95% band holds it.

Run: python -m benchmarks.models.penalised.within_subjects [bands] [models] [photometry] [prediction] [--repeats 200]
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np

import curvelearn as cl
from benchmarks.targets import show
from benchmarks.tasks import held_out_rmse, load_task
from curvelearn.functional.grid import unit_axis

T, S = np.linspace(0, 1, 50), np.linspace(0, 1, 20)
PEAK = 24
MODELS = ("linear", "additive", "quadratic", "index", "auto")
GROUPED = [
    *("ankle_moment", "bacteria", "dti", "eeg_channel", "fricatives", "infant_gaze"),
    *("mouse_tracking", "odour_spikes", "photometry", "snooker", "stress_strain", "vowel_formant"),
]


@dataclass
class Scenario:
    subjects: int = 20
    trials: int = 10
    kind: str = "number"  # or "category", "curve" or "concurrent"
    height: float = 0.3
    width: float = 0.035  # the peak's standard deviation
    within: float = 1.0  # the input's standard deviations within subjects and between them
    between: float = 0.0
    confounding: float = 0.0  # how far a subject's level goes with its mean input
    slopes: float = 0.0  # the standard deviation of the subjects' own heights, over the common one
    balanced: bool = True
    missing: float = 0.0
    subject_column: bool = False
    declared: bool = True  # whether fit is told of the groups


SCENARIOS = {
    "20 subjects, 10 trials": Scenario(),
    "  with a subject column too": Scenario(subject_column=True),
    "  with the column, no groups=": Scenario(subject_column=True, declared=False),
    "10 subjects, 5 trials": Scenario(10, 5),
    "10 subjects, 100 trials": Scenario(10, 100),
    "narrower peak": Scenario(width=0.012),
    "broader peak": Scenario(width=0.15),
    "unbalanced, 30% missing": Scenario(12, balanced=False, missing=0.3),
    "70% missing": Scenario(missing=0.7),
    "varies between subjects too": Scenario(between=1),
    "goes with the subject's level": Scenario(trials=5, between=1, confounding=1),
    "each subject its own height": Scenario(15, 30, slopes=0.4),
    "category": Scenario(15, 20, "category", height=0.6),
    "curve": Scenario(15, 20, "curve"),
    "curve that goes with the level": Scenario(15, 20, "curve", between=1, confounding=1),
    "concurrent": Scenario(15, 20, "concurrent"),
    "no effect": Scenario(height=0),
    "between subjects only": Scenario(height=1, within=0, between=1),
    "between subjects, no effect": Scenario(height=0, within=0, between=1),
}


def smooth_noise(rng, n, grid=T):
    variances, axes = np.linalg.eigh(np.exp(-0.5 * np.subtract.outer(grid, grid) ** 2 / 0.15**2))
    return rng.normal(size=(n, len(grid))) @ (axes * np.sqrt(variances.clip(0))).T


def simulate(case, rng):
    """X, y, groups, and the planted β(t). For a curve input β(s, t) is the same at every s."""
    counts = case.trials if case.balanced else rng.integers(2, 2 * case.trials, case.subjects)
    subject = np.repeat(np.arange(case.subjects), counts)
    n, own = len(subject), rng.normal(size=case.subjects)[subject]
    x = case.within * rng.normal(size=n) + case.between * own
    dose = x[:, None]
    if case.kind == "category":
        x, dose = np.where(x > 0, "go", "stop"), dose > 0
    elif case.kind == "curve":
        x = cl.Curves(dose + 0.5 * smooth_noise(rng, n, S) + 0.3 * rng.normal(size=(n, len(S))), S)
        dose = x.values @ unit_axis(len(S)).weights[:, None]
    elif case.kind == "concurrent":
        x = cl.Curves(dose + smooth_noise(rng, n), T)
        dose = x.values
    beta = case.height * np.exp(-0.5 * ((T - T[PEAK]) / case.width) ** 2)
    gains = 1 + case.slopes * rng.normal(size=(case.subjects, 1))[subject]
    levels = smooth_noise(rng, case.subjects)[subject] + case.confounding * own[:, None]
    y = np.sin(6 * T) + levels + gains * dose * beta + 0.5 * smooth_noise(rng, n) + rng.normal(0, 0.2, (n, len(T)))
    y[rng.random(y.shape) < case.missing] = np.nan
    X = {"x": x} | ({"subject": subject.astype(str)} if case.subject_column else {})
    return X, cl.Curves(y, T), subject if case.declared else None, beta


def measure(case, rng):
    """The peak of the band's estimate and of `coefficient`, the latter's error, and the band's success and width."""
    X, y, groups, beta = simulate(case, rng)
    model = cl.LinearRegressor("concurrent" if case.kind == "concurrent" else "integral").fit(X, y, groups=groups)
    between = ("go", "stop") if case.kind == "category" else None
    band = model.coefficient_band("x", simultaneous=True, between=between)
    estimate, coefficient = band.estimate.values[0], model.coefficient("x", between=between).values[0]
    if case.kind == "curve":
        estimate, coefficient = (unit_axis(len(S)).weights @ surface for surface in (estimate, coefficient))
    holds = ((band.lower.values <= beta) & (beta <= band.upper.values)).all()
    width = np.mean(band.upper.values - band.lower.values)
    return estimate[PEAK], coefficient[PEAK], np.sqrt(np.mean((coefficient - beta) ** 2)), holds, width


def bands(repeats):
    print("Targets: the band's estimate at 85% to 110% of the peak, and the simultaneous band holding in 90%.")
    print(f"{'':32}{'estimate':>10}{'holds':>8}{'width':>8}{'coefficient':>13}{'its RMSE':>10}")
    for number, (name, case) in enumerate(SCENARIOS.items()):
        rng = np.random.default_rng(number)
        estimate, coefficient, error, holds, width = np.mean([measure(case, rng) for _ in range(repeats)], axis=0)
        shares = [f"{peak / case.height:.0%}" if case.height else "" for peak in (estimate, coefficient)]
        met = holds >= 0.9 and (not case.height or 0.85 <= estimate / case.height <= 1.1)
        figures = f"{shares[0]:>10}{holds:8.1%}{width:8.2f}{shares[1]:>13}{error:10.3f}"
        print(f"{name:32}{figures}   {'met' if met else 'MISSED'}", flush=True)


def shown_peak(name, case, rng):
    """The share of the peak that `what_if` shows, beside an input that has no effect."""
    X, y, groups, _ = simulate(case, rng)
    X["idle"] = rng.normal(size=len(y))
    model = cl.make_model(name, random_state=0).fit(X, y, groups=groups)
    low, high = cl.explain.what_if(model, X, "x", [-1, 1]).values[:, PEAK]
    return (high - low) / 2 / case.height


def models(repeats, names=MODELS):
    print(f"{'The peak that what_if shows':32}", *(f"{name:>10}" for name in names))
    for label in ("20 subjects, 10 trials", "10 subjects, 100 trials", "goes with the subject's level"):
        shares = []
        for name in names:
            rng, count = np.random.default_rng(0), max(1, repeats // (40 if name == "auto" else 5))
            shares.append(np.mean([shown_peak(name, SCENARIOS[label], rng) for _ in range(count)]))
        print(f"{label:32}", *(f"{share:10.0%}" for share in shares), flush=True)


def points_off_zero(band):
    return (band.lower.values * band.upper.values > 0).sum()


def photometry():
    """Latency's effect beside pointwise least squares with an intercept for each recording."""
    if (task := load_task("photometry")) is None:
        return
    model = cl.LinearRegressor().fit(task.X, task.y, groups=task.groups)
    indicators = [column[:, None] == np.unique(column) for column in (task.X["outcome"], task.groups)]
    table = np.column_stack([task.X["latency"], task.X["trial"], *indicators])
    reference = np.linalg.lstsq(table, task.y.values)[0][0]
    peak, band = np.abs(reference).argmax(), model.coefficient_band("latency")
    print(f"photometry: least squares puts latency's largest effect at {task.y.grid[peak]:g} s, {reference[peak]:.3g}")
    show("the band's estimate there, over that", band.estimate.values[0, peak] / reference[peak], 1.1, 0.85)
    show("coefficient there, over that", model.coefficient("latency").values[0, peak] / reference[peak], 1.1, 0.85)
    show("points where the pointwise band excludes zero", points_off_zero(band), least=1)
    alone = cl.LinearRegressor().fit({"latency": task.X["latency"]}, task.y, groups=task.groups)
    for label, fitted in (("the simultaneous band", model), ("  with latency as the only input", alone)):
        show(label, points_off_zero(fitted.coefficient_band("latency", simultaneous=True)), least=1)


def prediction(names=("linear", "additive", "auto")):
    print(f"{'RMSE on new subjects (seconds)':32}", *(f"{name:>18}" for name in names))
    for task in filter(None, map(load_task, GROUPED)):
        cells = []
        for name in names:
            start, errors = time.perf_counter(), []
            for (X, y, groups), test in task.splits():
                errors.append(held_out_rmse(cl.make_model(name, random_state=0).fit(X, y, groups=groups), *test[:2]))
            cells.append(f"{np.mean(errors):10.5g} ({(time.perf_counter() - start) / len(errors):5.2f})")
        print(f"{task.name:32}", *cells, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["bands", "models", "photometry"])
    parser.add_argument("--repeats", type=int, default=200)
    options = parser.parse_args()
    if "bands" in options.parts:
        bands(options.repeats)
    if "models" in options.parts:
        models(options.repeats)
    if "photometry" in options.parts:
        photometry()
    if "prediction" in options.parts:
        prediction()


if __name__ == "__main__":
    main()
