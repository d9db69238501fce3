"""Imports run one way through the layers, and only training needs JAX."""

import ast
from pathlib import Path

import curvelearn

ROOT = Path(curvelearn.__file__).parent
FROM_THE_BOTTOM = [
    *("_typing", "atomic", "cores", "progress", "storage", "data", "cluster", "parallel", "files", "functional"),
    *("gaussian", "datasets", "training", "preprocessing", "encoded", "uncertainty", "models", "sites", "loading"),
    *("comparison", "explain", "serving", "plot", "report", "cli", "__main__"),
]
# These turn text into times. `Curves` reads headers with them too, so they lie below `data`.
PARSERS = {"cells", "stamps", "months", "header_times"}


def layer_of(parts):
    return "_typing" if parts[0] == "files" and parts[1] in PARSERS else parts[0]


def imports():
    """(file, full name) for everything that the package imports, inside functions too."""
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), prefix + alias.name) for alias in node.names)


def test_no_layer_imports_from_above():
    rank = {name: position for position, name in enumerate(FROM_THE_BOTTOM)}
    own = [(path, layer_of(name.split(".")[1:])) for path, name in imports() if name.startswith("curvelearn.")]
    assert len(own) > 500
    assert [(path, name) for path, name in own if rank.get(name, 0) > rank[layer_of(path.with_suffix("").parts)]] == []


def test_only_the_loop_imports_jax():
    users = {path.as_posix() for path, name in imports() if name.split(".")[0] == "jax"}
    assert users == {"training/adam.py", "training/loop.py", "training/runner.py"}


def test_only_the_command_line_swaps_the_warning_filters():
    """They belong to the whole process, so threads would undo each other's. Use `holding_warnings`."""
    users = {path.name for path in ROOT.rglob("*.py") if "catch_warnings(" in path.read_text(encoding="utf-8")}
    assert users == {"console.py"}
