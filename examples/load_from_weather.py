"""Load from weather: a day's demand on a bike-share system, with a band, an update at 10:00 and the reasons.

Run: python examples/load_from_weather.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt

import curvelearn as cl

out = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
out.mkdir(parents=True, exist_ok=True)

# Three weather curves and the calendar for each of 731 days. The last eight weeks play the future.
inputs, rentals = cl.datasets.load_bike()
rentals = rentals.renamed("rentals an hour")
X, y = {name: column[:-56] for name, column in inputs.items()}, rentals[:-56]
X_new, y_new = {name: column[-56:] for name, column in inputs.items()}, rentals[-56:]

model = cl.CurveRegressor(time_ordered=True, random_state=0).fit(X, y)
print(model.summary())
print(cl.explain.assess(model, X_new, y_new, unseen=True))
cl.write_report(model, X, y, out / "load_report.html")

# By 10:00 the morning is known, and it says a good deal about the rest of the day.
later = y_new.grid >= 10
morning = cl.Curves(np.where(later, np.nan, y_new.values), y_new.grid, ids=y_new.ids)
predicted, band = model.predict(X_new), model.predict_band(X_new, level=0.9)
updated, updated_band = model.predict(X_new, given=morning), model.predict_band(X_new, level=0.9, given=morning)
before, after = (np.sqrt(np.nanmean((y_new.values - part.values)[:, later] ** 2)) for part in (predicted, updated))
print(f"RMSE from 10:00 on: {before:.1f} as first predicted, and {after:.1f} once the morning is given")

figure, axes = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for ax, day in zip(axes, ("2012-11-14", "2012-11-17"), strict=False):
    cl.plot.prediction(predicted, band, y_new, row=day, ax=ax).get_legend().remove()
    ax.set_title(f"A new {pd.Timestamp(day).day_name()}, with its 90% band", loc="left", fontsize=11)
ax = cl.plot.prediction(updated, updated_band, y_new, given=morning, row="2012-12-28", ax=axes[2])
ax.get_legend().remove()
ax.set_title("A quiet Friday, updated at 10:00", loc="left", fontsize=11)
ax.plot(predicted.grid, predicted.to_wide().loc["2012-12-28"], "--", color="#D55E00", linewidth=1.3)
key = {"first prediction": "#D55E00", "once the morning is given": "#0072B2", "hollow: not yet seen": "#222222"}
for height, (text, colour) in zip((0.9, 0.82, 0.74), key.items(), strict=True):
    ax.text(0.98, height, text, color=colour, ha="right", transform=ax.transAxes)
for ax in axes:
    ax.set(title="", xticks=range(0, 24, 6), ylim=(-20, None))
    ax.label_outer()
figure.savefig(out / "held_out_days.png", dpi=150)

# Why it predicts what it does.
held_out = cl.explain.assess(model, X, y)
figure, axes = plt.subplots(2, 3, figsize=(14, 7.5), layout="constrained")
cl.plot.importance(held_out.importance(), ax=axes[0, 0])
cl.plot.stretch_importance(held_out.stretch_importance("temperature"), ax=axes[0, 1])
cl.plot.sensitivity(cl.explain.sensitivity(model, X, "temperature"), ax=axes[0, 2])
cl.plot.what_if(cl.explain.what_if(model, X, "weekday", ["Wednesday", "Friday", "Sunday"]), "weekday", ax=axes[1, 0])
cl.plot.residuals(held_out.residuals(), ax=axes[1, 1])
cl.plot.calibration(held_out.calibration(), ax=axes[1, 2])
figure.savefig(out / "load_explained.png")
print(f"Wrote load_report.html, held_out_days.png and load_explained.png in {out}")
