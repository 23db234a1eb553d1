"""JSON Lines: one object on each line, whose keys are the columns."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from common.data.delimited import Record
from common.data.header import MAX_COLUMNS
from common.data.typed_cells import value_text
from common.errors import InputError


def json_records(lines: Iterable[str], path: Path) -> tuple[list[str], Iterator[Record]]:
    """Return every key that some line has, and the rows. A key that a line lacks is an empty cell."""
    rows: list[tuple[int, dict[str, str]]] = []
    names: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            # Each line brings its own copy of the keys, and one is enough.
            rows.append((number, {names.setdefault(key, key): text for key, text in _parse(line, path, number)}))
        if len(names) > MAX_COLUMNS:
            break  # the caller refuses it
    return list(names), ((number, [cells.get(name, "") for name in names]) for number, cells in rows)


def _parse(line: str, path: Path, number: int) -> list[tuple[str, str]]:
    try:
        content = json.loads(line.lstrip("\ufeff"), strict=False)
        if isinstance(content, dict):
            return list(_flatten(content, ""))
        fault = "it is not an object with keys"
    except (ValueError, RecursionError) as error:
        fault = getattr(error, "msg", "it is too long or too deep")
    if line.lstrip().startswith("["):
        fault = "it is not an object, but opens an array"
    raise InputError(f"{path}, line {number}: {fault}. JSON Lines has one whole object on each line. Save it that way.")


def _flatten(content: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """The keys of an inner object become columns such as meta.source."""
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield value_text(prefix + key), json.dumps(value) if isinstance(value, bool) else value_text(value)
