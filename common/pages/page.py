"""Fill a page's template, and inline its style and script so that it is one offline file."""

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FunctionLoader

from common import wording
from common.errors import count, short_list
from common.files import replacing
from common.pages import charts


def render(template: Path, *scripts: Path, **values: object) -> str:
    """The template extends page.html, and may import from parts.html and charts.html."""
    return _environment().get_template(str(template)).render(values | _inlined(scripts))


def write_page(path: Path, text: str, private: bool = False) -> None:
    # A run may write thousands of pages, so none waits for the disk.
    with replacing(path, durable=False, private=private) as scratch:
        scratch.write_bytes(text.encode(errors="replace"))


@cache
def _environment() -> Environment:
    environment = Environment(loader=FunctionLoader(_read), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        percent=_percent, number=_number, counted=count, listing=short_list, known=_known, capital=wording.capital
    )
    environment.filters["score_name"] = lambda name: wording.capital(wording.SCORE_NAMES[name])
    environment.globals.update(wording=wording, charts=charts)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


@cache
def _inlined(scripts: tuple[Path, ...]) -> dict[str, str]:
    """The policy allows this style and this script alone, so that users' text cannot run or load anything."""
    style, script = _read("page.css"), "\n".join(map(_read, scripts))
    policy = f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_digest(style)}"
    return {"style": style, "script": script, "policy": f"{policy}; script-src {_digest(script)}" if script else policy}


def _read(name: str | Path) -> str:
    """Read a file of this folder, or one with an absolute path."""
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _known(value: object) -> bool:
    """A missing figure is None, or Jinja's undefined value."""
    return isinstance(value, int | float)


def _percent(share: float | None) -> str:
    return f"{share:.1%}" if _known(share) else "–"


def _number(number: int | None) -> str:
    return f"{number:,}" if _known(number) else "–"
