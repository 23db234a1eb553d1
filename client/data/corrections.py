"""Corrections files: `id` and `corrected_label`. They are applied on load, and the source data never changes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from common.data.folders import file_id, is_hidden
from common.data.index import ColumnFinder
from common.data.names import NameIndex, fold, same_value
from common.data.problems import Problems
from common.data.spreadsheet import EXCLUDE, unprotect
from common.data.table_files import TABLE_SUFFIXES, read_table
from common.errors import suggest

EXCLUDED = -2
QUEUES = ("audit", "next", "suspects")
_EXCLUDE_WORDS = (EXCLUDE, "exclude")


class Corrections(NamedTuple):
    """By row."""

    decisions: dict[int, int]
    """The class, or EXCLUDED."""
    queues: dict[int, str]
    """Where the row was reviewed, if a file says so."""


def read_corrections(
    paths: Sequence[Path], ids: pd.Series, classes: Sequence[str], labels: NameIndex, problems: Problems
) -> Corrections:
    """Files add up, and a later one wins."""
    found, finder = Corrections({}, {}), _IdFinder(ids)
    for path in _files(paths, problems):
        decisions, queues = _read_file(path, finder, classes, labels, problems)
        found.decisions.update(decisions)
        found.queues.update(queues)
    return found


def _files(paths: Sequence[Path], problems: Problems) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        inside = sorted(path.iterdir(), key=lambda each: each.stem)
        tables = [each for each in inside if each.suffix.lower() in TABLE_SUFFIXES and not is_hidden(each.name)]
        if not tables:
            problems.warn("no_corrections", f"{path} holds no corrections file, so no review is applied from it.")
        yield from tables


def _read_file(
    path: Path, ids: "_IdFinder", classes: Sequence[str], labels: NameIndex, problems: Problems
) -> Corrections:
    table = read_table(path, ("id", "corrected_label"))
    columns = ColumnFinder(table, {}, problems)
    id_cells, label_cells = columns.get("id"), columns.get("corrected_label")
    if id_cells is None or label_cells is None:
        problems.error(
            "missing_column",
            f'{path} has no column "{"id" if id_cells is None else "corrected_label"}". A corrections file needs the '
            "columns id and corrected_label; leave the second empty in rows that nobody has reviewed.",
        )
        return Corrections({}, {})
    if not (label_cells != "").any():
        problems.warn(
            "no_corrections",
            f"{path} holds no decision, so no review is applied from it. If it should, fill in corrected_label or "
            "save it from review.html again.",
        )
    found, faults, queue_cells = Corrections({}, {}), [], columns.get("queue")
    queues = [""] * len(table) if queue_cells is None else queue_cells.map(fold)
    for line, (name, label, queue) in enumerate(zip(id_cells, label_cells, queues, strict=True)):
        if not label:
            continue
        row, decision = ids.find(name), labels.find(label)
        if decision is None and fold(label) in _EXCLUDE_WORDS:
            decision = EXCLUDED
        if row is None:
            faults.append(
                f'{table.where(line)}: the site has no row with id "{name}". Check that the file is this site\'s, '
                "and that a spreadsheet has not turned the id into a date or a number."
            )
        elif decision is None:
            faults.append(f'{table.where(line)}: "{label}" is not a class. {suggest(label, [*classes, EXCLUDE])}')
        elif found.decisions.setdefault(row, decision) != decision:
            faults.append(f'{table.where(line)}: id "{name}" is corrected twice, to different labels. Keep one.')
        elif queue in QUEUES:  # any other text is from a column of the user's own, which may have that name
            found.queues[row] = queue
    problems.errors("bad_correction", faults, len(faults))
    return found


class _IdFinder:
    """Finds an id even after a spreadsheet has dropped its leading zeros, as long as only one id fits."""

    def __init__(self, ids: pd.Series) -> None:
        self._ids = ids

    def find(self, written: str) -> int | None:
        for candidate in (written, unprotect(written), written.removeprefix("'"), file_id(written.replace("\\", "/"))):
            if candidate in self._exact:
                return self._exact[candidate]
        return self._loose.get(same_value(written))

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self._ids.tolist())}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        rows: dict[str, int | None] = {}
        for name, row in self._exact.items():
            key = same_value(name)
            rows[key] = None if key in rows else row
        return rows
