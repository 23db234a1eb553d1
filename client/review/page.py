"""Fill the template, and inline its style, scripts and data."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined, Template

from client.review.suspect import Suspect
from common.data.spreadsheet import EXCLUDE
from common.pages import write_page
from common.wording import LABELS_ALONE, share_sentence

# Joined into one script, in this order.
_SCRIPTS = ("decisions.js", "corrections.js", "chooser.js", "review.js")


def write_review_page(
    path: Path,
    site: str,
    classes: Sequence[str],
    suspects: Sequence[Suspect],
    rows: int,
    flagged: int,
    earlier: Mapping[str, str],
    wrong_share: float | None = None,
    warnings: Sequence[str] = (),
) -> None:
    """`rows` and `flagged` are the site's totals. `earlier` holds the corrections that the run has applied, by id."""
    columns = list(dict.fromkeys(column for suspect in suspects for column in suspect.cells or ()))
    data = {
        "storageKey": _storage_key(path, site, classes, suspects),
        "fileName": "corrections-" + re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", site) + ".csv",
        "exclude": EXCLUDE,
        "classes": list(classes),
        "columns": columns,
        "suspects": [_entry(suspect, columns) for suspect in suspects],
        # Pairs, because an object would reorder ids that look like numbers.
        "earlier": list(earlier.items()),
    }
    share = "" if wrong_share is None else share_sentence(wrong_share)
    html = _template().render(site=site, rows=rows, flagged=flagged, data=data, share=share, warnings=warnings)
    write_page(path, html)


def _entry(suspect: Suspect, columns: Sequence[str]) -> dict[str, Any]:
    return {
        "id": suspect.id,
        "given": suspect.given,
        "predicted": suspect.predicted,
        "chance": _chance(suspect.score),
        "flagged": bool(suspect.flagged),
        "picture": _data_url(suspect.picture) if suspect.picture else None,
        "cells": [suspect.cells.get(column, "") for column in columns] if suspect.cells else None,
    }


def _chance(score: float) -> str:
    """An estimate is never certain, so it is not rounded to 0% or 100%."""
    return "under 1%" if score < 0.01 else "over 99%" if score > 0.99 else f"{score:.0%}"


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _storage_key(path: Path, site: str, classes: Sequence[str], suspects: Sequence[Suspect]) -> str:
    """All local files may share one storage. The same page, written again, finds its decisions; no other does."""
    listed = [(suspect.id, suspect.given, suspect.predicted) for suspect in suspects]
    identity = json.dumps([str(path.resolve()), site, list(classes), listed])
    return f"fedlnl-review-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"


@cache
def _template() -> Template:
    style, script = _read("review.css"), "\n".join(map(_read, _SCRIPTS))
    policy = (
        f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters["number"] = "{:,}".format
    environment.globals["labels_alone"] = LABELS_ALONE
    return environment.from_string(_read("review.html"), {"style": style, "script": script, "policy": policy})


def _read(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
