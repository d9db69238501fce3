"""Rebuild the tables of Rao and Reimherr and of Wu, Beaulac and Cao, with the published figures beside ours.

Each fit is saved as it ends, so the same command resumes an interrupted run.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from scipy.stats import ttest_rel
from threadpoolctl import threadpool_limits

import curvelearn as cl
from benchmarks.models.neural.reproduce_published import METHODS, TABLES
from benchmarks.tasks import HERE, load_task
from curvelearn.datasets import DESIGNS, SCENARIOS, make_rao_reimherr, make_wu_beaulac_cao
from curvelearn.evaluation.scores import rmse
from curvelearn.runtime.atomic import replacing
from curvelearn.runtime.parallel import run_tasks

DESIGN_OF = {f"design {design}": design for design in DESIGNS}


def run_unit(method, seed, source, test):
    """One fit. It uses nothing else from this folder, so a worker needs only curvelearn."""
    with threadpool_limits(1):  # the number of threads changes rounding, which training magnifies
        X, y, signal = source() if callable(source) else source
        X = X if isinstance(X, dict) else {"x": X}
        old, new = ({name: column[rows] for name, column in X.items()} for rows in (~test, test))
        model = cl.make_model(method[0], random_state=seed, **method[1]).fit(old, y[~test])
        result = {"MSE": rmse(y[test], model.predict(new, at=y[test])) ** 2}
        return result | {"floor": None if signal is None else rmse(y[test], signal[test]) ** 2}


def sample(problem, repeat, tasks):
    """The data, or a function that draws them, and the mask of test rows."""
    if problem in SCENARIOS:
        return partial(make_rao_reimherr, problem, 1100, random_state=repeat), np.arange(1100) >= 600
    if problem in DESIGN_OF:  # as in the paper, one data set is split many times
        source = partial(make_wu_beaulac_cao, DESIGN_OF[problem], 2000, random_state=0)
        n, n_test = 2000, 400 if DESIGN_OF[problem] == "poster" else 200
    else:
        task = tasks[problem]
        source, n, n_test = (task.X, task.y, None), len(task.y), task.tests[0].sum()
    return source, np.random.default_rng(repeat).permutation(n) < n_test


def results_folder(root):
    """A folder named after the code, so that figures from before a change are never mixed in."""
    sources = [*sorted(Path(cl.__file__).parent.rglob("*.py")), *sorted(Path(__file__).parent.glob("reproduce*.py"))]
    folder = root / f"reproduce-{joblib.hash([path.read_bytes() for path in sources])[:10]}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def run_units(units, tasks, folder, jobs, scheduler):
    """The result of each (problem, method, repeat) that could be fitted, from its file if it has one."""
    paths = {unit: folder / ("-".join(map(str, unit)).replace(" ", "_") + ".json") for unit in units}
    missing = [unit for unit, path in paths.items() if not path.exists()]
    print(f"{len(paths) - len(missing)} of {len(paths)} fits are already in {folder}.", file=sys.stderr)
    fits = (partial(run_unit, METHODS[method], r, *sample(problem, r, tasks)) for problem, method, r in missing)
    for done, finished in enumerate(run_tasks(fits, None if scheduler else jobs, scheduler), start=1):
        path = paths[missing[finished.position]]
        print(f"{done}/{len(missing)}", path.stem, repr(finished.error) if finished.error else "", file=sys.stderr)
        if not finished.error:
            with replacing(path) as draft:
                draft.write_text(json.dumps(finished.value), encoding="utf-8")
    return {unit: json.loads(path.read_text(encoding="utf-8")) for unit, path in paths.items() if path.exists()}


def figure(value):
    return "failed" if np.isnan(value) else f"{value:#.4g}".rstrip(".") if value < 1000 else f"{value:.0f}"


def markdown(title, headings, rows):
    lines = [["", *headings], ["---"] * (1 + len(headings)), *([name, *cells] for name, cells in rows.items())]
    return "\n".join([title, "", *("| " + " | ".join(line) + " |" for line in lines), ""])


def report(table, problems, repeats, results):
    """The table as Markdown, with the comparison that its paper calls for."""
    power = 0.5 if table.measure == "RMSE" else 1.0
    rows, shares, tests = {}, {}, {}
    for problem in problems:
        found = [[results.get((problem, method, r), {}) for r in range(repeats)] for method in table.methods]
        errors = np.array([[result.get("MSE", np.nan) for result in each] for each in found])
        published = table.published[problem]
        rows[problem] = [
            figure(ours) + ("" if theirs is None else f" ({figure(theirs)})")
            for ours, theirs in zip((errors**power).mean(axis=1), published, strict=True)
        ]
        if problem in SCENARIOS or problem in DESIGN_OF:
            floors = np.array([result.get("floor", np.nan) for result in found[0]])
            rows[problem].append(figure((floors**power).mean()))
            if table.methods[0] == "FFLM" and problem != "linear":
                ours, theirs = (errors - floors).mean(axis=1), np.square(published) - 1
                pairs = zip(ours[1:] / ours[0], theirs[1:] / theirs[0], strict=True)
                shares[problem] = [f"{a:.1%} ({b:.1%})" for a, b in pairs]
        if table.methods[0] == "FoS" and repeats >= 5:
            tests[problem] = [f"{ttest_rel(other, errors[0]).pvalue:.2g}" for other in errors[1:]]
    headings = [*table.methods, "noise"][: len(rows[problems[0]])]
    title = f"### {table.title}\n\nMean test {table.measure}, ours (published). Repeats: {repeats}."
    extras = {
        "The share of FFLM's excess error that is left, ours (published).": shares,
        "The p-value of the paper's paired t-test against FoS, which ignores that training sets overlap.": tests,
    }
    parts = [markdown(text, table.methods[1:], extra) for text, extra in extras.items() if extra]
    return "\n".join([markdown(title, headings, rows), *parts])


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES), help="by default, all")
    count = parser.add_mutually_exclusive_group()
    count.add_argument("--repeats", type=int, help="draws or splits for each figure; by default a few")
    count.add_argument("--full", action="store_true", help="as many repeats as the papers have")
    parser.add_argument("--jobs", type=int, default=-1, help="fits at a time; by default one for each core")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument("--results", type=Path, default=HERE / "results", help="where fits are saved")
    arguments = parser.parse_args()
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error(f"--repeats must be at least 1, not {arguments.repeats}.")
    if arguments.jobs == 0:
        parser.error("--jobs must be at least 1, or -1 for one fit on each core.")
    return arguments


def main():
    arguments = parse_arguments()
    tables = [TABLES[key] for key in arguments.tables]
    real = [name for table in tables for name in table.published if name not in (*SCENARIOS, *DESIGN_OF)]
    tasks = {name: load_task(name) for name in real}
    plans = [
        (table, problems, arguments.repeats or table.repeats[arguments.full])
        for table in tables
        if (problems := [name for name in table.published if tasks.get(name, True)])
    ]
    # A worker takes one method at a time, which lets it keep that method's compiled code.
    units = [(p, m, r) for table, problems, n in plans for m in table.methods for p in problems for r in range(n)]
    results = run_units(units, tasks, results_folder(arguments.results), arguments.jobs, arguments.scheduler)
    print("\n".join(report(*plan, results) for plan in plans))
    if failed := set(units) - set(results):
        sys.exit(f"{len(failed)} fits failed, as listed above. The same command tries them again.")


if __name__ == "__main__":
    main()
