"""The device that the user chose, found without the cost of importing JAX."""

import sys
from typing import Any


def chosen_device() -> Any:
    """This thread's default device, to hand to another thread. None if JAX is not imported, so none was chosen."""
    if "jax" not in sys.modules:
        return None
    from curvelearn.training.runner import default_device

    return default_device()
