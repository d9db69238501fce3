"""Fill a page's template, and write it."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from curvelearn import __version__
from curvelearn.report.wording import counted, number
from curvelearn.runtime.atomic import replacing

_PAGES = Environment(
    loader=PackageLoader("curvelearn.report", "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters |= {"number": number, "counted": counted, "percent": "{:.0%}".format}


def write_page(template: str, target: Path, **values: Any) -> Path:
    """The file is replaced only once the page is whole."""
    page = _PAGES.get_template(template).render(version=__version__, **values)
    with replacing(target) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    return target
