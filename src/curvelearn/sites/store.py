"""A folder with an index and one ordinary model file for each site."""

import copy
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from curvelearn._typing import Array
from curvelearn.data.checks import listing, warn
from curvelearn.data.column import unwrapped
from curvelearn.data.inputs import Inputs, check_paired
from curvelearn.data.notices import holding_warnings
from curvelearn.data.sample import Sample
from curvelearn.data.tables import as_pandas, is_xarray, rows_first
from curvelearn.data.types import ColumnLike, CurvesLike, InputsLike, PathLike, ResponseLike, Seed
from curvelearn.evaluation.scores import r_squared
from curvelearn.io import model_files
from curvelearn.models.base import CurveModel, as_seed
from curvelearn.preprocessing.dataset import as_weights
from curvelearn.preprocessing.splitters import group_columns
from curvelearn.sites.rows import Sites, for_each_response, gather, site_names, split_by_site

INDEX = "sites.index"
MAX_WARNED_SITES = 5


@dataclass(frozen=True)
class SiteEntry:
    """A site's model, by the fingerprint of its data and settings; or why it has none."""

    fingerprint: str
    n_rows: int
    error: str | None = None


@dataclass(frozen=True)
class SiteIndex:
    entries: dict[str, SiteEntry]
    settings: str = ""  # the fingerprint of what all the sites share
    inputs: tuple[str, ...] = ()  # empty if the inputs had no names
    by: str | None = None
    recipe: Any = None


class StoreChanged(ValueError):
    """Another run replaced the models of an open store with ones that may take other inputs."""


class SiteErrors(ValueError):
    """Some sites' models refused their rows. `causes` says why, by site."""

    def __init__(self, causes: dict[str, str]) -> None:
        super().__init__(causes)
        self.causes = causes

    def __str__(self) -> str:
        first, *others = self.causes
        also = f" The rows of site {listing(others)} were refused too." if others else ""
        return f"For the rows of site {first!r}: {self.causes[first]}{also}"


def site_key(site: str) -> str:
    """What stands for a site in file names, where the user's text is not safe."""
    return hashlib.sha256(site.encode(errors="surrogatepass")).hexdigest()[:24]


def model_path(folder: Path, site: str, fingerprint: str) -> Path:
    return folder / f"{site_key(site)}-{fingerprint}.model"


def read_index(folder: Path) -> SiteIndex:
    index = model_files.load(folder / INDEX) if (folder / INDEX).is_file() else None
    if not isinstance(index, SiteIndex):
        raise ValueError(f"{folder} is not a store of site models. Give a folder that fit_by or fit --by wrote.")
    return index


class SiteStore:
    """The models that `fit_by` wrote to the folder `path`. `store[site]` loads one, and iterating gives the sites.

    Each method takes X and `by`, the site of each row or the column of X that holds it; by default, the column
    that was used in fitting. The other arguments are the model's own. Rows come back in the order of X.

    Attributes
    ----------
    newly_fitted : the sites that the call of `fit_by` which returned this store had to fit
    outliers : set it to "auto" or "keep" to overrule the models' own setting for new data
    """

    newly_fitted: tuple[str, ...] = ()
    outliers: str | None = None
    _response: Any = None  # set in the views that `responses_` gives

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).absolute()
        self._index = read_index(self.path)
        if not self._index.entries:
            raise ValueError(f"The fit that began {path} did not finish. Wait for it, or run it again to resume.")

    @property
    def failures(self) -> dict[str, str]:
        """Why each site that has no model could not be fitted."""
        return {site: entry.error for site, entry in self._index.entries.items() if entry.error}

    @property
    def recipe(self) -> Any:
        """What `fit_by` was given to remember of how the data were read."""
        return self._index.recipe

    @property
    def by(self) -> str | None:
        """The column of X that named the sites in fitting; None if they were given as labels."""
        return self._index.by

    @property
    def first(self) -> Any:
        """The first model that loads. All have the same settings, inputs and responses."""
        *earlier, last = self
        for site in earlier:
            with suppress(ValueError):  # one damaged file must not stop the other sites
                return self[site]
        return self[last]

    @property
    def responses_(self) -> dict[Any, Self] | None:
        """If `y` was a dict, the store as it is for each response alone; otherwise None."""
        views = {name: copy.copy(self) for name in self.first.responses_ or ()}
        for name, view in views.items():
            view._response = name
        return views or None

    def to_frame(self) -> pd.DataFrame:
        """A row for each site: its number of training rows, and its model's file or its error."""
        rows = [
            (site, own.n_rows, None if own.error else model_path(self.path, site, own.fingerprint).name, own.error)
            for site, own in self._index.entries.items()
        ]
        return pd.DataFrame(rows, columns=["site", "rows", "file", "error"]).set_index("site")

    def __iter__(self) -> Iterator[str]:
        return (site for site, entry in self._index.entries.items() if not entry.error)

    def __len__(self) -> int:
        return len(self._index.entries) - len(self.failures)

    def __contains__(self, site: object) -> bool:
        entry = self._index.entries.get(site_names([site])[0])
        return entry is not None and not entry.error

    def __getitem__(self, site: object) -> Any:
        (name,) = site_names([site])
        model = self._load(name)
        if self.outliers:
            model.set_params(outliers=self.outliers)
        return model if self._response is None else model.responses_[self._response]

    def _load(self, site: str) -> Any:
        """Load a site's model, with no lock. If a run has replaced it meanwhile, the new index names its successor."""
        while True:
            index = self._index
            self._check_sites([site])
            try:
                return model_files.load(model_path(self.path, site, index.entries[site].fingerprint))
            except ValueError:
                latest = read_index(self.path)
                if latest.entries.get(site) == index.entries[site]:
                    raise
            if latest.settings != index.settings:
                raise StoreChanged(f"Another run has changed {self.path} since it was opened. Load it again.")
            self._index = latest

    def __repr__(self) -> str:
        return f"SiteStore({str(self.path)!r}): {len(self):,} fitted, {len(self.failures):,} failed"

    def predict(self, X: InputsLike, at: CurvesLike | None = None, *, by: Sites | None = None, **options: Any) -> Any:
        return self._call("predict", X, by, options | {"at": at})

    def predict_band(
        self, X: InputsLike, level: float = 0.9, simultaneous: bool = False, *, by: Sites | None = None, **options: Any
    ) -> Any:
        return self._call("predict_band", X, by, options | {"level": level, "simultaneous": simultaneous})

    def predict_quantiles(
        self, X: InputsLike, quantiles: ArrayLike = (0.05, 0.5, 0.95), *, by: Sites | None = None, **options: Any
    ) -> Any:
        return self._call("predict_quantiles", X, by, options | {"quantiles": quantiles})

    def sample(
        self, X: InputsLike, n_samples: int = 100, *, by: Sites | None = None, random_state: Seed = None, **options: Any
    ) -> Any:
        if random_state is None:
            random_state = self.first.random_state
        # One generator passes from site to site; one seed for each would give them all the same draws.
        rng = np.random.default_rng(as_seed(random_state))
        return self._call("sample", X, by, options | {"n_samples": n_samples, "random_state": rng})

    def outside_range(self, X: InputsLike, *, by: Sites | None = None) -> Any:
        return self._call("outside_range", X, by, {})

    def score(
        self, X: InputsLike, y: ResponseLike, sample_weight: ColumnLike | None = None, *, by: Sites | None = None
    ) -> float:
        """R² over the observed points of all the sites, pooled; with several responses, the mean of theirs."""
        inputs, sites = self._split(X, by)
        responses = for_each_response(y if isinstance(y, Mapping) else {None: y}, _sliceable)
        for response in responses.values():
            check_paired(inputs, response, "response")

        def actual_and_predicted(model: CurveModel, rows: Array) -> list[tuple[Any, Any]]:
            models: dict[Any, CurveModel] = {None: model} if model.responses_ is None else model.responses_
            if models.keys() != responses.keys():
                raise ValueError("y must hold the responses that were fitted: a dict of them if y was one then.")
            actual = {name: own._as_actual(_take(responses[name], rows)) for name, own in models.items()}
            return [(actual[name], own.predict(inputs[rows], at=actual[name])) for name, own in models.items()]

        weights = as_weights(sample_weight, len(inputs))
        pairs = self._for_each_site(sites, actual_and_predicted)
        return float(np.mean([r_squared(actual, predicted, weights) for actual, predicted in pairs]))

    def apply(self, call: Callable[[Any, Array], Any], X: InputsLike, *, by: Sites | None = None) -> Any:
        """`call(model, rows)` for each site of X. The curves or arrays that it returns are joined in the order of X."""
        return self._for_each_site(self._split(X, by)[1], call)

    def _call(self, method: str, X: InputsLike, by: Sites | None, options: dict[str, Any]) -> Any:
        inputs, sites = self._split(X, by)
        groups = None if (passed := options.pop("groups", None)) is None else group_columns(passed, len(inputs))
        options = {name: for_each_response(value, _sliceable) for name, value in options.items()}
        for name, value in options.items():
            for part in value.values() if isinstance(value, Mapping) else [value]:
                if _by_row(part, name):
                    check_paired(inputs, part, f"argument {name}")

        def call(model: CurveModel, rows: Array) -> Any:
            if not hasattr(model, method):
                raise ValueError(f"{type(model).__name__} has no {method}. Fit the store with CurveRegressor.")
            own = {name: for_each_response(value, partial(_share, name, rows)) for name, value in options.items()}
            if groups:
                own["groups"] = {name: labels[rows] for name, labels in groups.items()}
            return getattr(model, method)(inputs[rows], **own)

        return self._for_each_site(sites, call)

    def _split(self, X: InputsLike, by: Sites | None) -> tuple[Inputs, dict[str, Array]]:
        by = self.by if by is None else by
        if by is None:
            raise ValueError("Pass by= with the site of each row.")
        inputs, sites = split_by_site(X, by, dict.fromkeys(self._index.inputs) or None)
        self._check_sites(list(sites))
        return inputs, sites

    def _for_each_site(self, sites: dict[str, Array], call: Callable[[Any, Array], Any]) -> Any:
        parts, causes = [], {}
        warned: dict[type[Warning], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for site, rows in sites.items():
            with holding_warnings() as held:
                try:
                    parts.append(call(self[site], rows))
                except StoreChanged:
                    raise
                except ValueError as error:
                    causes[site] = str(error)
            for message, category in held:
                warned[category][site].append(message)
        if causes:
            raise SiteErrors(causes)
        for category, messages in warned.items():
            for message in _by_site(messages):
                warn(message, category)
        return gather(parts, np.argsort(np.concatenate(list(sites.values()))))

    def _check_sites(self, sites: list[str]) -> None:
        entries = self._index.entries
        if unknown := [site for site in sites if site not in entries]:
            raise ValueError(
                f"The store has no site {listing(unknown)}. It has {listing(self)}. Fit those sites, or leave "
                "their rows out."
            )
        if failed := [site for site in sites if entries[site].error]:
            raise ValueError(
                f"There is no model for site {listing(failed)}, whose fit failed ({entries[failed[0]].error}) "
                "Fit again, or leave those rows out."
            )


def _by_site(messages: dict[str, list[str]]) -> Iterator[str]:
    """The first few sites' warnings, then a count. Each names its site, since its row numbers count within the site."""
    sites = list(messages)
    for site in sites[:MAX_WARNED_SITES]:
        yield from (f"For the rows of site {site!r}: {message}" for message in messages[site])
    if rest := sites[MAX_WARNED_SITES:]:
        yield f"There are warnings of that kind for {len(rest):,} more of the sites: {listing(rest)}."


def _sliceable(value: Any) -> Any:
    """An argument in a form whose rows can be selected."""
    if is_xarray(value) and value.ndim > 1:
        return rows_first(value)
    return unwrapped(as_pandas(value))


def _by_row(value: Any, name: str = "") -> bool:
    """Whether an argument has a part for each row, as curves and given numbers do, and not one for all, as a grid."""
    return isinstance(value, Sample) or getattr(value, "ndim", 0) > 1 or (name == "given" and value is not None)


def _share(name: str, rows: Array, value: Any) -> Any:
    """What some rows get of an argument."""
    return _take(value, rows) if _by_row(value, name) else value


def _take(value: Any, rows: Array) -> Any:
    if hasattr(value, "iloc"):
        return value.iloc[rows]
    return value[rows] if _by_row(value) else np.asarray(value)[rows]
