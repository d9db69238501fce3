"""Fit one model for each site, resuming from what a store already holds."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import joblib
from filelock import FileLock, Timeout
from sklearn.base import clone

from curvelearn import __version__
from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.inputs import Inputs, as_response, check_paired
from curvelearn.data.notices import Warned
from curvelearn.data.types import ColumnLike, InputsLike, PathLike, ResponseLike
from curvelearn.io import model_files
from curvelearn.models.base import CurveModel
from curvelearn.models.registry import make_model
from curvelearn.preprocessing.dataset import as_weights
from curvelearn.preprocessing.splitters import GroupsLike, PassedGroups
from curvelearn.runtime import progress
from curvelearn.runtime.cluster import NoWorkerLeft, Scheduler, WorkerDied
from curvelearn.runtime.parallel import Finished, run_tasks
from curvelearn.sites.rows import Sites, for_each_response, split_by_site
from curvelearn.sites.store import INDEX, SiteEntry, SiteIndex, SiteStore, model_path, read_index, site_key

LOCK = ".lock"


@dataclass(frozen=True)
class _FitArguments:
    """The arguments of `fit`, from which one site's rows can be selected."""

    inputs: Inputs
    y: Any
    groups: dict[str, Array] | None
    weights: Array

    def __getitem__(self, rows: Array) -> Self:
        y = for_each_response(self.y, lambda response: response[rows])
        groups = self.groups and {name: labels[rows] for name, labels in self.groups.items()}
        return type(self)(self.inputs[rows], y, groups, self.weights[rows])


def fit_by(
    model: CurveModel | str,
    X: InputsLike,
    y: ResponseLike,
    *,
    by: Sites,
    store: PathLike,
    groups: GroupsLike | None = None,
    sample_weight: ColumnLike | None = None,
    n_jobs: int | None = None,
    scheduler: Scheduler | None = None,
    recipe: object = None,
) -> SiteStore:
    """Fit a copy of `model` to the rows of each site, and keep them all in the folder `store`.

    A site is skipped if the store has a model from the same rows, settings and version of curvelearn. A site
    that fails is named in a warning and in the store's `failures`. If all fail, or if another run is
    writing to the store, ValueError is raised.

    Parameters
    ----------
    model : an estimator, or a short name such as "auto"
    X, y, groups, sample_weight : as in `fit`, for all the sites together
    by : (n,) labels, or the name of the column of X that holds them
    store : path
        A new or empty folder, or a store to bring up to date.
    n_jobs : int, optional
        The number of local processes, or -1 for one a core.
    scheduler : str or distributed.Client, optional
        A Dask cluster. With neither argument, the active Dask client if there is one, and otherwise this process.
    recipe : optional
        A record of how the data were read, which comes back as the store's `recipe`.
    """
    model = make_model(model) if isinstance(model, str) else model
    if not isinstance(model, CurveModel):
        raise ValueError(f"model must be a curvelearn model or its short name, not {type(model).__name__}.")
    template, folder = clone(model), Path(store)
    check_folder(folder)
    inputs, sites = split_by_site(X, by)
    data = _checked(template, inputs, y, groups, sample_weight)
    responses = list(y) if isinstance(y, Mapping) else None
    settings = joblib.hash((__version__, template, sorted(inputs.columns), responses))
    shared = joblib.hash((settings, recipe))
    entries = {site: SiteEntry(joblib.hash((settings, data[rows])), len(rows)) for site, rows in sites.items()}
    paths = {site: model_path(folder, site, entries[site].fingerprint) for site in sites}
    names = tuple(inputs.columns) if inputs.named else ()

    with _locked(folder):
        others = _other_sites(folder, sites, shared)
        due = [site for site in sites if not _loads(paths[site])]
        results = run_tasks((partial(_fit_site, template, data[sites[site]]) for site in due), n_jobs, scheduler)
        failed, notes = _save_each(results, due, paths, folder)
        first = next(iter(failed), None)
        if first is not None and len(failed) == len(sites):
            raise ValueError(f"No site could be fitted. Site {first!r}: {failed[first]}")
        entries |= {site: SiteEntry("", len(sites[site]), cause) for site, cause in failed.items()}
        index = SiteIndex(others | entries, shared, names, by if isinstance(by, str) else None, recipe)
        model_files.write(index, folder / INDEX)
        _remove_replaced(folder, {site: path for site, path in paths.items() if site not in failed})
        result = SiteStore(folder)

    if first is not None:
        count = f"{len(failed):,} of {len(sites):,} sites could not be fitted"
        notes.append((f"{count}: {listing(sorted(failed))}. Site {first!r}: {failed[first]}", UserWarning))
    for note, category in notes:
        warn(note, category)
    result.newly_fitted = tuple(site for site in due if site not in failed)
    return result


def _save_each(
    results: Iterator[Finished], due: list[str], paths: dict[str, Path], folder: Path
) -> tuple[dict[str, str], list[Warned]]:
    """Save each model as it comes. Returns why sites failed, with those that never ran last, and the warnings."""
    errors, notes = {}, []
    for done, finished in enumerate(results, start=len(paths) - len(due) + 1):
        site = due[finished.position]
        if finished.error:
            errors[finished.position] = finished.error
        else:
            if not (folder / INDEX).exists():  # mark the folder as a store, so that a run cut short can resume in it
                model_files.write(SiteIndex({}), folder / INDEX)
            finished.value.save(paths[site])
            notes += [(f"Site {site!r}: {message}", category) for message, category in finished.warnings]
        progress.report("Fitting sites", done, len(paths))
    order = sorted(errors, key=lambda position: (isinstance(errors[position], NoWorkerLeft), position))
    return {due[position]: _explained(errors[position]) for position in order}, notes


def _checked(model: CurveModel, inputs: Inputs, y: Any, groups: Any, sample_weight: Any) -> _FitArguments:
    """Refuse here what would fail at every site."""
    y = for_each_response(y, as_response)
    for response in y.values() if isinstance(y, Mapping) else [y]:
        check_paired(inputs, response, "response")
        model._check(inputs, response)
    return _FitArguments(
        inputs, y, PassedGroups.of(groups, len(inputs)).columns, as_weights(sample_weight, len(inputs))
    )


def check_folder(folder: Path) -> None:
    """Refuse, before any long work, a path that cannot take a store."""
    if not folder.parent.is_dir():
        raise ValueError(f"Cannot write {folder}: the folder {folder.parent} does not exist. Create it first.")
    if not os.access(folder if folder.exists() else folder.parent, os.W_OK):
        raise ValueError(f"Cannot write {folder}: permission is denied. Choose another folder.")
    if folder.exists() and not (folder / INDEX).exists() and (not folder.is_dir() or any(folder.glob("[!.]*"))):
        raise ValueError(f"{folder} exists and is not a store of site models. Give a new or empty folder.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Hold the lock, or refuse if another run has it. The operating system frees the lock of a killed process."""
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


def _other_sites(folder: Path, sites: Mapping[str, Any], settings: str) -> dict[str, SiteEntry]:
    """The store's models for sites that this run has no rows for. They stay."""
    if not (folder / INDEX).exists():
        return {}
    index = read_index(folder)
    others = {site: entry for site, entry in index.entries.items() if site not in sites and not entry.error}
    if others and index.settings != settings:
        raise ValueError(
            f"{folder} also holds site {listing(others)}, fitted with other settings, other columns or another "
            "version of curvelearn. Include the rows of those sites, or use a new folder."
        )
    return others


def _fit_site(model: CurveModel, data: _FitArguments) -> CurveModel:
    with progress.watching(None):
        return clone(model).fit(data.inputs, data.y, groups=data.groups, sample_weight=data.weights)


def _loads(path: Path) -> bool:
    try:
        model_files.load(path)
    except ValueError:
        return False
    return True


def _explained(error: BaseException) -> str:
    is_plain = type(error) in (ValueError, RuntimeError, WorkerDied, NoWorkerLeft)
    return str(error) if is_plain and str(error) else repr(error)


def _remove_replaced(folder: Path, current: dict[str, Path]) -> None:
    """Delete the earlier models of sites that now have a newer one."""
    names = {site_key(site): path.name for site, path in current.items()}
    for path in folder.glob("*-*.model"):
        if names.get(path.name.partition("-")[0], path.name) != path.name:
            path.unlink()
