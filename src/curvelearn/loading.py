"""Open whatever was saved: one model, or a store of them."""

import os
from typing import Any

from curvelearn.io import model_files


def load(path: str | os.PathLike[str]) -> Any:
    """The model in a file that `save` wrote, or the `SiteStore` in a folder that `fit_by` wrote.

    No code in them is run. A damaged, foreign or newer file raises ValueError.
    """
    if not os.path.isdir(path):
        return model_files.load(path)
    from curvelearn.sites.store import SiteStore

    return SiteStore(path)
