"""One call for several responses, each of which has a model of its own."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from curvelearn.data.checks import listing
from curvelearn.data.sample import Sample

SHARED = ("X", "groups")  # arguments that may be dicts, but not by response

_Method = TypeVar("_Method", bound=Callable[..., Any])


def per_response(method: _Method) -> _Method:
    """Require a fitted model; with several responses, call the method of each and return a dict.

    An argument that is a dict is then split by response, except the first, which is X, and `groups`.
    """

    @functools.wraps(method)
    def dispatch(self: Any, *args: Any, **kwargs: Any) -> Any:
        self._check_fitted()
        if self.responses_ is None:
            return method(self, *args, **kwargs)
        names = list(self.responses_)
        results = {}
        for name, model in self.responses_.items():
            own_args = [_share(value, name, names) if position else value for position, value in enumerate(args)]
            own_kwargs = {key: value if key in SHARED else _share(value, name, names) for key, value in kwargs.items()}
            results[name] = method(model, *own_args, **own_kwargs)
        return results

    return cast(_Method, dispatch)


def _share(argument: Any, name: str, names: list[str]) -> Any:
    if isinstance(argument, Sample) and len(names) > 1:
        raise ValueError(f"The model has the responses {listing(names)}. Pass curves in a dict by those names.")
    if not isinstance(argument, Mapping):
        return argument
    if unknown := [key for key in argument if key not in names]:
        raise ValueError(f"The model has no response {listing(unknown)}. It has {listing(names)}.")
    return argument.get(name)
