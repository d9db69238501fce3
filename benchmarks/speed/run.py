"""Time every model and feature, cold and warm, through Python and the command line, beside the peers.

  python -m benchmarks.speed.run                                  the targets, then every size (20 minutes)
  python -m benchmarks.speed.run --sizes tiny,paper --models auto,ffbnn --features fit,predict --via python
  python -m benchmarks.speed.run --sizes none                     the targets alone

Every model is fitted, and the other features run on auto, unless --features asks for them on the --models.
Each line is a process of its own, and its peak memory includes the data. Cold is the first call in a fresh process with
no compiled code; warm is a later call, or for a command, a second run with the compile cache filled. Everything but
reading and fitting runs on new curves: a tenth as many as were fitted, and at least 200. The error is the RMSE there
against the noise-free signal. Ratios are our time over the peer's, for fitting and predicting together.
"""

import argparse
import importlib.util
import secrets
import statistics
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.process import Failed, Runner, Unmeasured
from curvelearn.models.registry import MODELS

FEATURES = ("read", "fit", "predict", "bands", "update", "explain", "report", "save", "load")
BLEND_FEATURES = ("bands", "update")
PEERS = ("ridge", "kernel_ridge", "extra_trees", "mlp", "lightgbm")
AS_ACCURATE = 1.1  # a peer's error over ours
ONE_CURVE_MODELS, ONE_CURVE_TARGET = ("auto", "ffbnn", "kernel", "linear"), 10


class Size(NamedTuple):
    """A shape of data, and the peers that are run on it."""

    curves: int
    points: int
    inputs: int
    peers: tuple = PEERS


SIZES = {
    "tiny": Size(30, 7, 1),
    "small": Size(100, 24, 3),
    "paper": Size(600, 100, 1),
    "inputs": Size(600, 48, 100),
    "points": Size(200, 10_000, 1, PEERS[:2]),
    "10k": Size(10_000, 100, 3, ("ridge", "mlp")),
    "100k": Size(100_000, 100, 3, ("ridge", "mlp")),
}


class Bench:
    """The cases at one size. They share its data, its fitted models and its peers' figures."""

    def __init__(self, name, folder, runner, options):
        self.size, self.folder, self.runner, self.options = SIZES[name], folder / name, runner, options
        self.fits, self.peers, self.failed = {}, {}, False

    def prepare(self):
        if not self.folder.exists():
            self.folder.mkdir()
            self.runner.case("prepare", self.folder, *self.size[:3], self.options.seed)

    def line(self, via, name, feature, measure, remark=None):
        """Print one case, and return its figures if it has any."""
        label = f"  {via:<8}{name:<14}{feature:<9}"
        try:
            figures = measure()
        except Unmeasured as why:
            self.failed |= isinstance(why, Failed)
            return print(f"{label}{why}", flush=True)
        times = "".join("        -" if figures[key] is None else f"{figures[key]:9.3f}" for key in ("cold", "warm"))
        error = f"{figures['error']:8.3f}" if "error" in figures else " " * 8
        print(f"{label}{times}{figures['peak']:9.0f}{error}  {remark(figures) if remark else ''}".rstrip(), flush=True)
        return figures

    def fitted(self, name):
        if name not in self.fits:
            try:
                self.fits[name] = self.runner.case("fit", self.folder, name, self.options.patience)
            except Unmeasured as why:
                self.fits[name] = why
        if isinstance(self.fits[name], Unmeasured):
            raise self.fits[name]
        return self.fits[name]

    def against_peers(self, ours):
        if not self.peers:
            return ""
        good = [name for name, peer in self.peers.items() if peer["error"] <= AS_ACCURATE * ours["error"]]
        name = min(good or self.peers, key=lambda name: self.peers[name]["warm" if good else "error"])
        ratios = [
            f"{(ours[key] + ours['predicting']) / self.peers[name][key]:.2f} {key}"
            for key in ("cold", "warm")
            if ours[key]
        ]
        return f"{', '.join(ratios)} of {name}" + ("" if good else ", the best peer; none is as accurate")

    def run(self):
        size, options = self.size, self.options
        models, peers = options.models or MODELS, options.peers or size.peers
        print(f"\n{self.folder.name}: {size.curves:,} curves, {size.points:,} points, {size.inputs} inputs")
        if left_out := [name for name in (*MODELS, *PEERS) if name not in (*models, *peers)]:
            print(f"  not run: {', '.join(left_out)}")
        try:
            self.prepare()
        except Unmeasured as why:
            self.failed |= isinstance(why, Failed)
            return print(f"  {why}")
        print(f"  {'':<31}{'cold s':>9}{'warm s':>9}{'peak MiB':>9}{'error':>8}  time over the peer's (goal: 0.5)")
        if "python" in options.via:
            self.run_python(models, peers, options.features or FEATURES)
        if "command" in options.via:
            for name in options.models or ["auto"]:
                self.run_commands(name, options.features or FEATURES)

    def run_python(self, models, peers, features):
        options = self.options
        if "read" in features:
            self.run_reading()
        for name in peers if "fit" in features else ():
            self.run_peer(name)
        for name in models:
            for feature in features if name == "auto" or options.features else ("fit",):
                self.run_feature(name, feature)

    def run_reading(self):
        def read(reader):
            return lambda: self.runner.case("read", self.folder, reader, self.options.patience)

        def ratio(ours):
            return f"{ours['warm'] / theirs['warm']:.2f} warm of read_csv" if theirs and ours["warm"] else ""

        theirs = self.line("peer", "read_csv", "read", read("pandas"))
        self.line("python", "", "read", read("curvelearn"), ratio)

    def run_peer(self, name):
        if name == "lightgbm" and not importlib.util.find_spec(name):
            print("  Skipping lightgbm: it is not installed.")
        elif figures := self.line("peer", name, "fit", lambda: self.runner.case("peer", self.folder, name)):
            self.peers[name] = figures

    def run_feature(self, name, feature):
        def use():
            own = f"{name}+" if feature in BLEND_FEATURES and name != "auto" else name
            self.fitted(own)
            return self.runner.case("use", self.folder, own, self.options.patience, feature)

        if feature == "fit":
            self.line("python", name, feature, lambda: self.fitted(name), self.against_peers)
        elif feature != "read":
            self.line("python", name, feature, use)

    def commands(self, name):
        """The arguments of each feature. `fit` also reads and saves, and `predict` loads."""
        train, test = (sorted((self.folder / part).glob("*.csv")) for part in ("train", "test"))
        fit = ["fit", *train, "--response", "y", "--model", name, "--out", self.folder / f"{name}.command"]
        predict = ["predict", fit[-1], *test, "--out", self.folder / "predictions.csv"]
        return {
            "fit": fit,
            "predict": predict,
            "bands": [*predict, "--band", 0.9],
            "update": [*predict, "--given-until", 0.5],
            "report": [*fit, "--report", self.folder / "report.html"],
        }

    def command_model(self, name):
        if not (arguments := self.commands(name)["fit"])[-1].exists():
            self.runner.command(*arguments, patience=0)

    def run_commands(self, name, features):
        def measure(arguments):
            if arguments[0] == "predict":
                self.command_model(name)
            return self.runner.command(*arguments, patience=self.options.patience)

        for feature, arguments in self.commands(name).items():
            if feature in features:
                self.line("command", name, feature, lambda arguments=arguments: measure(arguments))


def verdict(met):
    return "met" if met else "MISSED"


def check_help(bench):
    commands = (["-m", "curvelearn", "--help"], ["-c", "import pandas"])
    rounds = [[bench.runner.python(*command).seconds for command in commands] for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"  --help: {ours:.2f} s, {ours / theirs:.2f} of importing pandas (target: under 1): {verdict(ours < theirs)}"
    )


def check_no_compiling(bench):
    bench.prepare()
    bench.fitted("auto")
    _, _, *rest = bench.commands("auto")["bands"]
    with tempfile.TemporaryDirectory() as cache:
        command = ["-m", "curvelearn", "predict", bench.folder / "auto.model", *rest]
        output = bench.runner.python("-X", "importtime", *command, cache=cache).output
        compiled = len(list(Path(cache).iterdir()))
    jax = any(line.rpartition("|")[2].strip() == "jax" for line in output.splitlines())
    print(
        f"  predict --band with auto: {compiled} programs compiled, JAX {'imported' if jax else 'never imported'} "
        f"(target: compiles nothing): {verdict(not compiled and not jax)}"
    )


def check_compiling(bench):
    bench.prepare()
    figures = bench.runner.case("compiling", bench.folder)
    share = figures["compiling"] / figures["cold"]
    print(
        f"  a first fit of {bench.size.curves} curves: {figures['cold']:.2f} s, of which compiling adds "
        f"{share:.2f} (target: under 0.5): {verdict(share < 0.5)}"
    )


def check_one_curve(bench):
    bench.prepare()
    for name in ONE_CURVE_MODELS:
        bench.fitted(name)
    seconds = bench.runner.case("one_curve", bench.folder, *ONE_CURVE_MODELS)
    for name in ONE_CURVE_MODELS:
        ratio = seconds[name] / seconds["mlp"]
        print(
            f"  one curve from a loaded {name}: {1e3 * seconds[name]:.2f} ms, {ratio:.1f} times the mlp peer's "
            f"(target: at most {ONE_CURVE_TARGET}): {verdict(ratio <= ONE_CURVE_TARGET)}"
        )


def parse_options():
    def some_of(choices):
        def parse(text):
            if unknown := set(text.split(",")) - {*choices}:
                raise argparse.ArgumentTypeError(f"{', '.join(unknown)} is not among {', '.join(choices)}")
            return text.split(",")

        return {"type": parse, "help": f"some of: {', '.join(choices)}"}

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sizes", default=list(SIZES), **some_of([*SIZES, "none"]))
    parser.add_argument("--models", **some_of(MODELS))
    parser.add_argument("--features", **some_of(FEATURES))
    parser.add_argument("--peers", **some_of(PEERS))
    parser.add_argument("--via", default=["python", "command"], **some_of(["python", "command"]))
    parser.add_argument("--targets", default="paper", choices=[*SIZES, "none"], help="the size to check them at")
    parser.add_argument("--limit", type=float, default=120, help="seconds for one process")
    parser.add_argument("--patience", type=float, default=20, help="a case slower than this has no warm run")
    parser.add_argument("--budget", type=float, default=3600, help="seconds in all, after which cases are skipped")
    parser.add_argument("--seed", type=int, default=100 + secrets.randbelow(10**6), help="by default a fresh one")
    return parser.parse_args()


def main():
    options = parse_options()
    runner = Runner(options.limit, options.budget)
    print(f"Seed {options.seed}.")
    with tempfile.TemporaryDirectory() as folder:
        benches = {name: Bench(name, Path(folder), runner, options) for name in SIZES}
        if bench := benches.get(options.targets):
            print(f"\nTargets, at the size {options.targets}")
            checks = [(check, bench) for check in (check_help, check_no_compiling, check_one_curve)]
            checks += [(check_compiling, benches[name]) for name in ("tiny", "small", "paper")]
            for check, bench in checks:
                try:
                    check(bench)
                except Unmeasured as why:
                    bench.failed |= isinstance(why, Failed)
                    print(f"  {check.__name__}: {why}")
        for name in options.sizes:
            if name in benches:
                benches[name].run()
    return int(any(bench.failed for bench in benches.values()))


if __name__ == "__main__":
    sys.exit(main())
