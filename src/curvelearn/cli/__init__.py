"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import os
import stat
import sys
from pathlib import Path

import platformdirs


def main() -> None:
    """Run the `curvelearn` command."""
    # Searching the imported modules for garbage, as they load and again at exit, took a fifth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    open_closed_streams()
    from curvelearn.cli.app import app

    configure_jax()
    app(prog_name="curvelearn")


def open_closed_streams() -> None:
    """A stream that the shell closed becomes the null device, or the next file opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115  it stays open until the process ends
            os.set_inheritable(getattr(sys, name).fileno(), True)


def configure_jax() -> None:
    """Keep compiled code between runs, and take GPU memory only as needed. The user's own settings win."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _private_cache()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _private_cache() -> Path | None:
    """JAX runs what it finds in its cache, so a folder that someone else can write to is not used."""
    folder = platformdirs.user_cache_path("curvelearn", appauthor=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
    return None if shared or not os.access(folder, os.W_OK) else folder / "jax"
