"""An offline page's template, with its style inlined."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, Template

from common import wording
from common.errors import count, short_list
from common.files import replacing

_HERE = Path(__file__).parent
_UNKNOWN = "–"


@cache
def page_template(path: Path, *own_styles: Path) -> Template:
    """The template may extend page.html and import from scores.html."""
    loader = FileSystemLoader([path.parent, _HERE])
    environment = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, auto_reload=False)
    environment.filters.update(
        percent=_percent, number=_number, counted=count, listing=short_list, known=_known, capital=wording.capital
    )
    style = "".join(each.read_text(encoding="utf-8") for each in (_HERE / "page.css", *own_styles))
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    environment.globals.update(style=style, style_digest=digest, wording=wording)
    return environment.get_template(path.name)


def write_page(path: Path, text: str) -> None:
    with replacing(path, durable=False) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))


def _known(value: object) -> bool:
    """A figure may be null, or absent, which the template passes on as an undefined value."""
    return isinstance(value, int | float)


def _percent(share: float | None) -> str:
    return f"{share:.1%}" if _known(share) else _UNKNOWN


def _number(number: int | None) -> str:
    return f"{number:,}" if _known(number) else _UNKNOWN
