"""The real logs, which are read from ../shared/logs."""

import json
import sys
from typing import NamedTuple

import pandas as pd

import curvelearn as cl
from benchmarks.tasks import DATA

FOLDER = DATA.parent / "logs"
LEVELS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class LogTask(NamedTuple):
    name: str
    spec: dict
    log: pd.DataFrame
    start: pd.Timestamp

    def forecaster(self, **settings):
        spec = self.spec
        keys = {"time": spec["time"], "site": spec["site"], "past": spec["past"]}
        return cl.Forecaster(spec["response"], holidays=[spec["country"], spec["region"]], **keys | settings)


def log_tasks(names=(), earlier=0):
    """With `earlier`, the test days are left out, and that many days before them take their place."""
    if not FOLDER.is_dir():
        sys.exit(f"The logs are absent: {FOLDER} is not a folder.")
    for name in names or sorted(path.parent.name for path in FOLDER.glob("*/task.json")):
        spec = json.loads((FOLDER / name / "task.json").read_text(encoding="utf-8"))
        columns = [spec["time"], spec["response"], *spec["known"], *spec["past"], *filter(None, [spec["site"]])]
        log, start = (
            pd.read_csv(FOLDER / name / "log.csv", usecols=columns, parse_dates=[spec["time"]]),
            spec["test_start"],
        )
        log = log[log[spec["time"]] < start] if earlier else log
        yield LogTask(name, spec, log, pd.Timestamp(start) - pd.Timedelta(days=earlier))
