"""Design parameters to a response curve: choose a model, see what each parameter does, and search for a design.

Run: python examples/design_to_curve.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import curvelearn as cl

out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)
rng, frequency = np.random.default_rng(0), np.linspace(2, 20, 90)


def designs(count):
    ranges = {"mass (kg)": (8, 14), "stiffness (kN/m)": (20, 60), "damping (Ns/m)": (150, 500), "paint (µm)": (20, 80)}
    return pd.DataFrame({name: rng.uniform(*ends, count) for name, ends in ranges.items()})


def simulate(table):
    """The share of a vibration that passes through a damped spring mount. It stands in for a slow simulator."""
    mass, stiffness, damping, _ = table.to_numpy().T[:, :, None]
    omega = 2 * np.pi * frequency
    mount = 1e3 * stiffness + 1j * damping * omega
    gain = 20 * np.log10(np.abs(mount / (mount - mass * omega**2)))
    return cl.Curves(gain, frequency, name="transmission (dB)", time_name="frequency (Hz)")


X = designs(200)
y = simulate(X)
scores = cl.compare(X, y, models=["linear", "additive", "kernel"], random_state=0)
print(scores)
model = cl.CurveRegressor(models=["kernel"], random_state=0).fit(X, y)
cl.write_report(model, X, y, out / "design_report.html")

# Predictions are cheap, so try thousands: the lowest resonance among mounts that cut 18 Hz by 9 dB.
candidates = designs(5_000)
passes = candidates[model.predict(candidates, at=[18]).values[:, 0] <= -9]
best = passes.iloc[[model.predict(passes).values.max(axis=1).argmin()]].reset_index(drop=True)
print(f"\nThe best of {len(passes):,} designs that pass:\n{best.round(1).to_string(index=False)}")

figure, axes = plt.subplots(2, 3, figsize=(14, 7.5), layout="constrained")
cl.plot.comparison(scores, ax=axes[0, 0])
cl.plot.importance(cl.explain.importance(model, X, y), ax=axes[0, 1])
ax = cl.plot.prediction(model.predict(best), model.predict_band(best), simulate(best), ax=axes[0, 2])
ax.set_title("The best design, simulated")
for ax, name in zip(axes[1], ("stiffness (kN/m)", "damping (Ns/m)"), strict=False):
    cl.plot.what_if(cl.explain.what_if(model, X, name, row=0), name, ax=ax)
cl.plot.relation(cl.explain.relation(model, X, "stiffness (kN/m)"), ax=axes[1, 2])
figure.savefig(out / "design_to_curve.png")
print(f"Wrote design_report.html and design_to_curve.png in {out}")
