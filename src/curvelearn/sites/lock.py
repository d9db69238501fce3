"""One run at a time writes to a store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from curvelearn.sites.store import INDEX

LOCK = ".lock"


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Refuse if another run is writing. The operating system frees the lock of a process that is killed."""
    is_new = not folder.exists()
    folder.mkdir(exist_ok=True)
    try:
        held = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise ValueError(f"Another run is writing to {folder}. Wait for it to end, or use another folder.") from None
    with held:
        try:
            yield
        finally:
            if not (folder / INDEX).exists():  # a run that stored nothing leaves nothing
                with suppress(OSError):
                    (folder / LOCK).unlink()
                    if is_new:
                        folder.rmdir()
