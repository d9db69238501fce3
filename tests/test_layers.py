"""Imports run one way through the layers, and only training needs JAX."""

import ast
from pathlib import Path

import curvelearn

ROOT = Path(curvelearn.__file__).parent
# A module belongs to the longest of these names that it starts with.
FROM_THE_BOTTOM = [
    *("_typing", "runtime.atomic", "runtime.cores", "runtime.progress", "io.registry", "io.model_files", "io.parsing"),
    *("data", "runtime", "io", "functional", "datasets", "preprocessing", "evaluation.scores"),
    *("evaluation.out_of_fold", "uncertainty", "models", "sites", "loading", "io.saved", "forecasting", "evaluation"),
    *("explain", "plot", "report", "cli", "__main__"),
]


def layer_of(module):
    matches = [name for name in FROM_THE_BOTTOM if f"{module}.".startswith(f"{name}.")]
    return FROM_THE_BOTTOM.index(max(matches, key=len)) if matches else 0


def imports():
    """(file, full name) for everything that the package imports, inside functions too."""
    for path in ROOT.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((path.relative_to(ROOT), prefix + alias.name) for alias in node.names)


def test_no_layer_imports_from_above():
    own = [(path, name.removeprefix("curvelearn.")) for path, name in imports() if name.startswith("curvelearn.")]
    assert len(own) > 500
    assert [(path, name) for path, name in own if layer_of(name) > layer_of(".".join(path.with_suffix("").parts))] == []


def test_only_the_loop_imports_jax():
    users = {path.parent.as_posix() for path, name in imports() if name.split(".")[0] in ("jax", "optax")}
    assert users == {"models/neural/training"}


def test_only_the_command_line_swaps_the_warning_filters():
    """They belong to the whole process, so threads would undo each other's. Use `holding_warnings`."""
    users = {path.name for path in ROOT.rglob("*.py") if "catch_warnings(" in path.read_text(encoding="utf-8")}
    assert users == {"console.py"}
