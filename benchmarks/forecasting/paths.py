"""How often the middle 80% of sampled daily totals and peaks holds the real one, on days before the test days.

python -m benchmarks.forecasting.paths [LOG...]
"""

import sys
import warnings

import pandas as pd

from benchmarks.forecasting.logs import log_tasks
from benchmarks.targets import show

DAYS = 60


def held(task):
    spec, day, rows = task.spec, pd.Timedelta(days=1), []
    times, response = task.log[spec["time"]], task.log[spec["response"]]
    forecaster = task.forecaster().fit(task.log[times < task.start])
    for origin in pd.date_range(task.start, periods=DAYS):
        today = task.log[times.between(origin, origin + day, "left")]
        if len(today) == 24 and response[today.index].notna().all():
            draws = forecaster.peaks(today.drop(columns=spec["response"]) if spec["known"] else None, 400)
            actual = {"total": response[today.index].sum(), "peak": response[today.index].max()}
            if draws["time"].min() >= origin:
                rows.append({name: 0.1 <= (draws[name] < value).mean() <= 0.9 for name, value in actual.items()})
        if len(today):
            forecaster.update(today)
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.DataFrame({task.name: held(task) for task in log_tasks(sys.argv[1:], DAYS) if not task.spec["site"]}).T
    print(table.round(2).to_string())
    for name, column in table.items():
        show(f"80% range of the {name}, mean over the logs", column.mean(), 0.87, 0.73)
