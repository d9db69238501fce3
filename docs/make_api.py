"""Write docs/api.md from the docstrings: python docs/make_api.py"""

import inspect
from pathlib import Path

import curvelearn as cl
from curvelearn.models.base import CurveModel
from curvelearn.models.generalised import GeneralisedModel
from curvelearn.models.mixed.model import MixedModel
from curvelearn.models.neural.continuous import ContinuousNetwork
from curvelearn.models.neural.dense import DenseNetwork
from curvelearn.models.neural.model import NetworkModel
from curvelearn.models.penalised.model import PenalisedModel

BASES = (CurveModel, MixedModel, GeneralisedModel, PenalisedModel, NetworkModel, ContinuousNetwork, DenseNetwork)


def call(name, function):
    """The name and parameters, without types."""
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values() if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def entry(level, name, item, show_call=True):
    summary, _, details = inspect.cleandoc(item.__doc__).partition("\n\n")
    parts = [
        f"{'#' * level} {name}",
        f"`{call(name, item)}`" if show_call else "",
        summary.replace("](", r"]\("),  # or Markdown takes f[k](t) for a link
        details and f"```text\n{details}\n```",
    ]
    return "\n\n".join(filter(None, parts))


def section(name, item):
    if not inspect.isclass(item):
        return [entry(3, name, item)]
    entries = [entry(3, name, item, show_call=item not in BASES and not issubclass(item, Warning))]
    hidden = [base for base in item.__mro__[1:] if base in BASES or not base.__module__.startswith("curvelearn")]
    for method in sorted(set(dir(item))):
        owner = next(base for base in item.__mro__ if method in vars(base))
        function = getattr(item, method)
        is_ours = inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("curvelearn")
        if not method.startswith("_") and owner not in hidden and is_ours and function.__doc__:
            entries.append(entry(4, f"{name}.{method}", function))
    return entries


def reference():
    public = {name: getattr(cl, name) for name in cl.__all__}
    parts = ["# API reference", "Written from the docstrings by `docs/make_api.py`.", "## curvelearn"]
    parts += [text for name, item in public.items() if callable(item) for text in section(name, item)]
    parts += ["## What the models share", *(text for base in BASES for text in section(base.__name__, base))]
    for name, module in public.items():
        if inspect.ismodule(module):
            items = {key: getattr(module, key) for key in module.__all__}
            parts += [
                f"## curvelearn.{name}",
                *(text for key, item in items.items() if callable(item) for text in section(key, item)),
            ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), encoding="utf-8")
