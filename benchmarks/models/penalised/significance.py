"""How often `test` rejects a true null, and its power beside that of spm1d on the same data.

Run: python -m benchmarks.models.penalised.significance [size] [power] [--repeats 400]
`power` needs spm1d, which is given each subject's mean curve, difference or slope, as its manual advises.
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit

import curvelearn as cl
from benchmarks.targets import show

T = np.linspace(0, 1, 51)
ALPHA = 0.05


@dataclass(frozen=True)
class Study:
    subjects: int = 8
    trials: int = 6
    kind: str = "within"  # as in `simulate`
    family: str = "gaussian"
    slopes: float = 0.3  # the standard deviation of the subjects' own effects
    balanced: bool = True
    missing: float = 0.0
    uneven: bool = False  # the noise changes sevenfold along the curve, and is least at the effect
    height: float = 0.0
    width: float = 0.1


NULLS = {
    "within": Study(),
    "between": Study(kind="between"),
    "a number within, unbalanced, gaps": Study(kind="slope", balanced=False, missing=0.2),
    "a number between, unbalanced": Study(kind="age", balanced=False),
    "three levels within": Study(kind="levels"),
    "two of three levels, beside one that differs": Study(kind="contrast"),
    "interaction": Study(kind="interaction"),
    "binomial within": Study(family="binomial", trials=12),
    "Poisson between": Study(kind="between", family="poisson"),
}


def noise(rng, n):
    return 3.77 * gaussian_filter1d(rng.normal(size=(n, len(T) + 32)), 4)[:, 16:-16]


def simulate(study, rng):
    """X, y, groups, the name to test, and the column that carries the effect."""
    counts = study.trials if study.balanced else rng.integers(3, 2 * study.trials, study.subjects)
    subject = np.repeat(np.arange(study.subjects), counts)
    n, row = len(subject), np.arange(len(subject))
    arm, condition = subject % 2 - 0.5, row % 2 - 0.5
    x = {
        "within": condition,
        "slope": rng.normal(size=n) / 2,
        "between": arm,
        "age": rng.normal(size=study.subjects)[subject] / 2,
        "levels": row % 3 - 1.0,
        "contrast": row % 3 - 1.0,
        "interaction": 2 * arm * condition,
    }[study.kind]
    X, name = {"x": x.astype(str) if study.kind in ("within", "between", "levels", "contrast") else x}, "x"
    errors = noise(rng, study.subjects)[subject] + 0.7 * noise(rng, n) + 0.15 * rng.normal(size=(n, len(T)))
    if study.kind not in ("between", "age"):
        errors += study.slopes * x[:, None] * noise(rng, study.subjects)[subject]
    if study.kind == "interaction":
        X, name = {"arm": arm.astype(str), "condition": condition.astype(str)}, "arm:condition"
        errors += (arm + condition)[:, None] * np.cos(4 * T)
    if study.kind == "contrast":
        errors += 2.0 * (x[:, None] > 0)
    effect = study.height * np.exp(-0.5 * ((T - 0.5) / study.width) ** 2)
    eta = np.sin(6 * T) + errors * np.exp(study.uneven * (1 + np.sin(9 * T))) + x[:, None] * effect
    draw = {
        "gaussian": lambda: eta,
        "binomial": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta / 2)),
    }
    y = np.where(rng.random(eta.shape) < study.missing, np.nan, draw[study.family]())
    return X, y, subject, name, x


def ours(study, X, y, subject, name):
    model = cl.LinearRegressor(family=study.family).fit(X, cl.Curves(y, T), groups=subject)
    return model.test(name, between=("-1.0", "0.0") if study.kind == "contrast" else None)


def theirs(study, y, subject, x):
    import spm1d

    rows = [subject == number for number in range(study.subjects)]
    if study.kind == "between":
        means, arms = np.array([y[own].mean(axis=0) for own in rows]), np.array([x[own][0] for own in rows])
        field = spm1d.stats.ttest2(means[arms > 0], means[arms < 0], equal_var=True)
    else:
        field = spm1d.stats.ttest(np.array([np.polyfit(x[own], y[own], 1)[0] for own in rows]))
    return field.inference(ALPHA, two_tailed=True).h0reject


def size(repeats):
    for label, study in NULLS.items():
        for subjects in (8, 16, 40):
            study, rng = replace(study, subjects=subjects), np.random.default_rng(subjects)
            p_values = [ours(study, *simulate(study, rng)[:4]).p_value for _ in range(repeats)]
            show(
                f"{label}, {subjects} subjects: % rejected",
                100 * np.sum(np.less_equal(p_values, ALPHA)) / repeats,
                7,
                3,
            )


def power(repeats):
    shapes = {"narrow": {"width": 0.03}, "middling": {}, "broad": {"width": 0.3}, "uneven noise": {"uneven": True}}
    for kind, unit in (("within", 0.66), ("between", 2.1)):  # a subject's share of the standard error
        for subjects in (8, 16, 40):
            for label, shape in shapes.items():
                study = Study(subjects, kind=kind, height=unit * (2.7 + 12 / subjects) / np.sqrt(subjects), **shape)
                rng, found = np.random.default_rng(subjects), []
                for _ in range(repeats // 2):
                    X, y, subject, name, x = simulate(study, rng)
                    test = ours(study, X, y, subject, name)
                    found.append([test.p_value <= ALPHA, bool(test.stretches), theirs(study, y, subject, x)])
                own, located, other = 100 * np.mean(found, axis=0)
                show(f"{kind}, {subjects} subjects, {label}: power (with a stretch: {located:.0f})", own, least=other)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["size", "power"], metavar="PART")
    parser.add_argument("--repeats", type=int, default=400)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"size": size, "power": power}[part](arguments.repeats)


if __name__ == "__main__":
    main()
