"""CurveRegressor's CPU time to fit, compiling included, against fitting five peers once each.

Each side runs in its own fresh process, on the first split of every wide task. The
clock starts once the data are read, so importing JAX counts against CurveRegressor.

python -m benchmarks.models.ensemble.blend_time
"""

import json
import subprocess
import sys
import time
import warnings

import curvelearn as cl
from benchmarks.targets import show
from benchmarks.tasks import load_task, wide_tasks

PEERS = ("ridge", "kernel_ridge", "extra_trees", "mlp", "lightgbm")


def seconds_by_task(side):
    import lightgbm  # noqa: F401  the peers' imports are not counted

    from benchmarks import peers

    warnings.simplefilter("ignore")
    seconds = {}
    for task in map(load_task, wide_tasks()):
        (X, y, groups), (X_new, _, _) = task.splits()[0]
        start = time.process_time()
        if side == "ours":
            cl.CurveRegressor(time_ordered=task.time_ordered, random_state=0).fit(X, y, groups=groups)
        else:
            for peer in PEERS:
                getattr(peers, peer)(X, y, {name: column[:1] for name, column in X_new.items()})
        seconds[task.name] = time.process_time() - start
    return seconds


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(seconds_by_task(sys.argv[1])))
    else:
        outputs = (
            subprocess.check_output([sys.executable, "-m", __spec__.name, side], text=True)
            for side in ("ours", "peers")
        )
        ours, theirs = (json.loads(output.splitlines()[-1]) for output in outputs)
        for name in ours:
            print(f"{name:<12} {ours[name]:6.2f} s against {theirs[name]:6.2f} s")
        total, limit = sum(ours.values()), sum(theirs.values())
        show(f"Total ({total:.1f} s) over the five peers' ({limit:.1f} s)", total / limit, most=0.5)
