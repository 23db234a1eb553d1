"""review.html: a site's suspect labels, for a person to decide on."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from common.data.spreadsheet import EXCLUDE
from common.kinds.base import Preview
from common.pages import render, write_page
from common.wording import share_sentence

_TEMPLATE = Path(__file__).with_name("review.html")
# Joined into one script, in this order.
_SCRIPTS = [_TEMPLATE.with_name(f"{name}.js") for name in ("decisions", "corrections", "chooser", "review")]


class Suspect(NamedTuple):
    id: str
    given: str
    predicted: str
    score: float
    """The chance that the given label is true."""
    flagged: bool
    preview: Preview = Preview()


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
    columns = list(dict.fromkeys(column for suspect in suspects for column in suspect.preview.cells or ()))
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
    html = render(
        _TEMPLATE, *_SCRIPTS, site=site, rows=rows, flagged=flagged, data=data, share=share, warnings=warnings
    )
    write_page(path, html)


def _entry(suspect: Suspect, columns: Sequence[str]) -> dict[str, Any]:
    picture, cells, _ = suspect.preview
    return {
        "id": suspect.id,
        "given": suspect.given,
        "predicted": suspect.predicted,
        "chance": _chance(suspect.score),
        "flagged": bool(suspect.flagged),
        "picture": _data_url(picture) if picture else None,
        "cells": [cells.get(column, "") for column in columns] if cells else None,
    }


def _chance(score: float) -> str:
    """An estimate is never certain, so it is not rounded to 0% or 100%."""
    return "under 1%" if score < 0.01 else "over 99%" if score > 0.99 else f"{score:.0%}"


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _storage_key(path: Path, site: str, classes: Sequence[str], suspects: Sequence[Suspect]) -> str:
    """A browser may give all local files one storage, so the key tells this page's decisions from any other's."""
    listed = [(suspect.id, suspect.given, suspect.predicted) for suspect in suspects]
    identity = json.dumps([str(path.resolve()), site, list(classes), listed])
    return f"fedlnl-review-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
