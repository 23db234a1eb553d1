"""review.html: a site's queues of rows, for a person to decide on."""

import base64
import hashlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from common.data.spreadsheet import EXCLUDE
from common.kinds.base import Preview
from common.pages import render, write_page
from common.review_wording import left_sentence
from common.wording import LABELS_ALONE, share_sentence

_TEMPLATE = Path(__file__).with_name("review.html")
# Joined into one script, in this order.
_PARTS = "dom", "repeats", "decisions", "queues", "corrections", "chooser", "card", "list", "review"
_SCRIPTS = [_TEMPLATE.with_name(f"{name}.js") for name in _PARTS]


class PageRow(NamedTuple):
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
    suspects: Sequence[PageRow],
    rows: int,
    flagged: int,
    earlier: Mapping[str, str],
    wrong_share: float | None = None,
    warnings: Sequence[str] = (),
    audit: Sequence[PageRow] = (),
    next_rows: Sequence[PageRow] = (),
    queues: Mapping[str, str] | None = None,
    audited: Mapping[str, Any] | None = None,
    run: Path | None = None,
) -> None:
    """`rows` and `flagged` are the site's totals.

    `earlier` holds the corrections that the run has applied, and `queues` where they were made, both by id. `audited`
    has an audit's figures. `run` is a rehearsal's folder, and None at a real site.
    """
    listed = list({row.id: row for row in (*suspects, *audit, *next_rows)}.values())
    places = {row.id: place for place, row in enumerate(listed)}
    offered = {"audit": audit, "next": next_rows, "suspects": suspects}
    columns = list(dict.fromkeys(column for row in listed for column in _cells(row.preview)))
    data = {
        "storageKey": _storage_key(path, site, classes, listed),
        "suspectsKey": _storage_key(path, site, classes, suspects),
        "fileName": "corrections-" + re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", site) + ".csv",
        "exclude": EXCLUDE,
        "classes": list(classes),
        "columns": columns,
        "rows": [_entry(row, columns) for row in listed],
        "queues": {name: [places[row.id] for row in queue] for name, queue in offered.items() if queue},
        # Lists, because an object would reorder ids that look like numbers.
        "earlier": [(name, label, (queues or {}).get(name) or "") for name, label in earlier.items()],
    }
    by_labels = LABELS_ALONE if wrong_share is None else f"{share_sentence(wrong_share)} {LABELS_ALONE}"
    share = left_sentence(audited) if audited else by_labels
    totals = {
        "rows": rows,
        "flagged": flagged,
        "share": share,
        "warnings": warnings,
        "run": run and shlex.quote(str(run)),
    }
    write_page(
        path, render(_TEMPLATE, *_SCRIPTS, site=site, data=data, longest=max(classes, key=len), **totals), private=True
    )


def _entry(row: PageRow, columns: Sequence[str]) -> dict[str, Any]:
    picture, cells = row.preview.picture, _cells(row.preview)
    return {
        "id": row.id,
        "given": row.given,
        "predicted": row.predicted,
        "chance": _chance(row.score),
        "flagged": bool(row.flagged),
        "picture": _data_url(picture) if picture else None,
        "texts": list((row.preview.texts or {}).items()),
        "cells": [cells.get(column, "") for column in columns] if cells else [],
    }


def _cells(preview: Preview) -> dict[str, str]:
    return {column: cell for column, cell in (preview.cells or {}).items() if column not in (preview.texts or ())}


def _chance(score: float) -> str:
    """An estimate is never certain, so it is not rounded to 0% or 100%."""
    return "under 1%" if score < 0.01 else "over 99%" if score > 0.99 else f"{score:.0%}"


def _data_url(picture: bytes) -> str:
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"


def _storage_key(path: Path, site: str, classes: Sequence[str], rows: Sequence[PageRow]) -> str:
    """A browser may give all local files one storage, so the key tells this page's decisions from any other's."""
    listed = [(row.id, row.given, row.predicted) for row in rows]
    identity = json.dumps([str(path.resolve()), site, list(classes), listed])
    return f"fedlnl-review-{hashlib.sha256(identity.encode()).hexdigest()[:24]}"
