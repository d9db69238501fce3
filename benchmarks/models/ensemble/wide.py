"""The default model's test error over the best peer's, on every shared task in the wide layout.

python -m benchmarks.models.ensemble.wide
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.releases import measure
from benchmarks.targets import show
from benchmarks.tasks import peer_scores, wide_tasks

if __name__ == "__main__":
    if (recorded := peer_scores()) is None:
        sys.exit("The peers' scores are absent. Set CURVELEARN_DATA to the folder that holds them.")
    errors = pd.Series({name: rmse for name, rmse, _ in measure(wide_tasks(), resample=False)})
    ratios = (errors / recorded.groupby("task").min()).dropna().sort_values()
    for name, ratio in ratios.items():
        show(f"{name}, over {recorded[name].idxmin()}", ratio, most=1.02)
    show(f"Geometric mean over {len(ratios)} tasks", np.exp(np.log(ratios).mean()), most=0.92)
    show("Median", ratios.median(), most=0.96)
