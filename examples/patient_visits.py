"""Sparse patient visits: a whole trajectory from a few irregular measurements. The patients are simulated.

Run: python examples/patient_visits.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import curvelearn as cl

out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)

# A table with one row a visit, as a clinic keeps it. Kidney function falls with age and blood pressure;
# treatment slows the fall; and each patient has a level and a slope that no input reveals.
rng, n = np.random.default_rng(0), 400
age, treated = rng.uniform(40, 80, n).round(), rng.random(n) < 0.5
pressure, level, slope = rng.normal(135, 12, n), rng.normal(0, 5, n), rng.normal(0, 0.5, n)
patient = np.repeat(np.arange(n), rng.integers(3, 9, n))
years = rng.uniform(0, 5, len(patient))
fall = 3 + 0.12 * (pressure - 135) - 2 * treated + slope
visits = pd.DataFrame(
    {
        "patient": [f"P{number:03}" for number in patient],
        "years since diagnosis": years,
        "pressure (mmHg)": rng.normal(pressure[patient] + years, 4),
        "eGFR (mL/min)": rng.normal((110 - 0.5 * age + level)[patient] - fall[patient] * years, 2),
    }
)


def trajectories(table, value):
    return cl.Curves.from_long(table, id="patient", time="years since diagnosis", value=value, domain=(0, 5))


inputs = {
    "pressure": trajectories(visits, "pressure (mmHg)"),
    "age": age,
    "arm": np.where(treated, "treated", "placebo"),
}
kidney = trajectories(visits, "eGFR (mL/min)")
X, y = {name: column[:360] for name, column in inputs.items()}, kidney[:360]
X_new, y_new = {name: column[360:] for name, column in inputs.items()}, kidney[360:]
print(y)

model = cl.CurveRegressor(effort="low", random_state=0).fit(X, y)
print(model.summary())
cl.write_report(model, X, y, out / "patient_report.html")

# A new patient's visits in the first two years reveal their own level, and narrow the band for the years ahead.
early = visits.assign(**{"eGFR (mL/min)": visits["eGFR (mL/min)"].where(years < 2)})
seen, at = trajectories(early, "eGFR (mL/min)")[360:], np.linspace(0, 5, 51)
figure, axes = plt.subplots(2, 3, figsize=(14, 7.5), layout="constrained")
cl.plot.curves(y, most=30, highlight=0, ax=axes[0, 0])
for ax, given, title in ((axes[0, 1], None, "A new patient"), (axes[0, 2], seen, "The same, given two years")):
    predicted, band = model.predict(X_new, at=at, given=given), model.predict_band(X_new, at=at, given=given)
    cl.plot.prediction(predicted, band, y_new, given=given, ax=ax).set_title(title)
axes[0, 2].sharey(axes[0, 1])

# The linear model puts a confidence band on the effect of treatment, which is truly 2 mL/min a year.
effect = cl.make_model("linear").fit(X, y).coefficient_band("arm", simultaneous=True, between=("treated", "placebo"))
cl.plot.coefficient(effect, ax=axes[1, 0]).plot(at, 2 * at, "k--", linewidth=1)
axes[1, 0].set_title("The effect of treatment, and the truth (dashed)")
cl.plot.mode(y, ax=axes[1, 1])
cl.plot.importance(cl.explain.importance(model, X, y), ax=axes[1, 2])
figure.savefig(out / "patient_visits.png")
print(f"Wrote patient_report.html and patient_visits.png in {out}")
