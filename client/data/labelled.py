"""`data=images` and `data=table`: one site's files, or a test set, read by the shared config."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from client.data.corrections import EXCLUDED, Corrections, read_corrections
from common.data import numbers
from common.data.index import RowIndex
from common.data.names import NameIndex, fold
from common.data.problems import Problems
from common.data.rows import Rows
from common.data.spreadsheet import EXCLUDE
from common.errors import InputError, count, short_list, suggest
from common.kinds import FILE_KINDS
from common.settings import DataSettings

logger = logging.getLogger("fedlnl.site")

_ADVICE = "There are more problems, which `fedlnl check` lists."
_BLANK, _UNKNOWN = -1, -3


@dataclass(frozen=True)
class Review:
    """What people have decided about a site's rows, and which rows could not be used."""

    decisions: dict[str, str]
    """The corrected label, by id."""
    corrected: int
    confirmed: int
    excluded: int
    skipped: dict[str, str]
    """The reason, by id."""
    queues: dict[str, str] = field(default_factory=dict)
    """Where a row was reviewed, by id, if that is known."""


@dataclass(frozen=True)
class Labelled:
    rows: Rows
    """The usable rows, in the order of their ids."""
    ids: list[str]
    groups: list[str] | None
    given: np.ndarray | None
    """The labels in the column `data.given`."""
    review: Review
    uncorrected: np.ndarray
    """The labels in the files, and the correction where a file has none."""
    source: Path
    """The table, or the folder that the images' ids start from."""


def read_checked(path: Path, data: DataSettings, site: str) -> Labelled:
    """Read one site's files or a test set: raise its first error, and log its warnings."""
    problems = Problems()
    labelled = read_labelled(path, data, site, problems)
    problems.raise_first(_ADVICE)
    for problem in problems.found:
        logger.warning("%s", problem.message)
    return labelled


def read_labelled(path: Path, data: DataSettings, site: str, problems: Problems, thorough: bool = False) -> Labelled:
    """Read all that can be read, and add what is wrong to `problems`.

    Unless `thorough`, an error in the labels is raised before the slow work of decoding a file for each row.
    """
    classes, kind = data.classes or [], FILE_KINDS[data.name]
    found = kind.index(path, data, site, problems)
    names = NameIndex(classes, data.label_names.get(site))
    original = _index_labels(found.labels, names)
    corrections = read_corrections(data.corrections.get(site, []), found.ids, classes, names, problems)
    labels = original.copy()
    labels[list(corrections.decisions)] = list(corrections.decisions.values())
    _report_unknown(found, found.labels, labels, classes, site, problems)
    _check_ids(found, labels != _BLANK, problems)
    skipped = dict.fromkeys(np.flatnonzero(labels == _BLANK).tolist(), "the label is blank")
    given = _read_given(found, data, site, names, labels >= 0, problems) if site == "path" else None

    if not (thorough or kind.is_one_file):
        problems.raise_first(_ADVICE)
    rows, faults = kind.load(found, data, labels)
    skipped |= {row: fault for row, fault in faults.items() if labels[row] >= 0}

    usable = labels >= 0
    usable[list(skipped)] = False
    order = found.ids[usable].sort_values(kind="stable").index.to_numpy()
    reasons = {found.ids.iloc[row] or found.where(row): why for row, why in skipped.items()}
    review = review_of(found.ids, original, corrections, reasons, classes)
    _report_skipped(path, review, len(order), problems)
    groups = None if site in ("test", "validation") else _read_groups(found, data.group, problems)
    return Labelled(
        rows=rows[order],
        ids=found.ids.iloc[order].tolist(),
        groups=None if groups is None else groups.iloc[order].tolist(),
        given=None if given is None else given[order],
        review=review,
        uncorrected=np.where(original < 0, labels, original)[order],
        source=found.folder or path,
    )


def _index_labels(cells: pd.Series, names: NameIndex) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    fallback = [_BLANK if fold(text) in numbers.MISSING else _UNKNOWN for text in distinct]
    places = [names.find(text) for text in distinct]
    return np.array([each if place is None else place for place, each in zip(places, fallback, strict=True)], np.int64)[
        codes
    ]


def _report_unknown(
    found: RowIndex, cells: pd.Series, labels: np.ndarray, classes: Sequence[str], site: str, problems: Problems
) -> None:
    unknown = cells[labels == _UNKNOWN]
    firsts, counts = unknown.drop_duplicates(), unknown.value_counts()
    messages = (
        f'{found.where(row)}: the label "{text[:80]}" is not in data.classes ({count(counts[text], "row")}). '
        f"{suggest(text[:80], classes)} Correct it, add the class, or map it in data.label_names.{site}."
        for row, text in zip(firsts.index, firsts, strict=True)
    )
    problems.errors("unknown_label", messages, len(firsts))


def _check_ids(found: RowIndex, labelled: np.ndarray, problems: Problems) -> None:
    ids = found.ids
    blank = np.flatnonzero((ids == "").to_numpy() & labelled).tolist()
    problems.errors("blank_id", (f"{found.where(row)} has no id. Give it one." for row in blank), len(blank))
    named = ids[(ids != "").to_numpy() & labelled]
    repeats = named.index[named.duplicated()]
    messages = (
        f'{found.where(row)}: the id "{ids.iloc[row]}" is already used, in '
        f"{found.where(int((named == ids.iloc[row]).idxmax())).rpartition(', ')[2]}. Give each row an id of its own."
        for row in repeats
    )
    problems.errors("repeated_id", messages, len(repeats))


def _read_given(
    found: RowIndex, data: DataSettings, site: str, names: NameIndex, used: np.ndarray, problems: Problems
) -> np.ndarray | None:
    if (cells := _column(found, "data.given", data.given)) is None:
        return None
    given = _index_labels(cells, names)
    _report_unknown(found, cells, np.where(used & (given < 0), _UNKNOWN, 0), data.classes or [], site, problems)
    return given


def _read_groups(found: RowIndex, name: str | None, problems: Problems) -> pd.Series | None:
    cells = _column(found, "data.group", name)
    # A row without a group stands alone.
    return None if cells is None else cells.str.lower().where(cells != "", "id " + found.ids)


def _column(found: RowIndex, key: str, name: str | None) -> pd.Series | None:
    if name and not found.finder:
        raise InputError(f"{key} names a column, but {found.folder} has only folders. List its images in labels.csv.")
    return found.finder.require(name) if name and found.finder else None


def review_of(
    ids: pd.Series, original: np.ndarray, corrections: Corrections, skipped: dict[str, str], classes: Sequence[str]
) -> Review:
    decisions, queues = corrections
    rows, labels = np.array(list(decisions), int), np.array(list(decisions.values()), int)
    excluded, confirmed = int((labels == EXCLUDED).sum()), int((labels == original[rows]).sum())
    texts = [EXCLUDE if label == EXCLUDED else classes[label] for label in decisions.values()]
    return Review(
        decisions=dict(zip(ids.iloc[rows], texts, strict=True)),
        corrected=len(rows) - excluded - confirmed,
        confirmed=confirmed,
        excluded=excluded,
        skipped=skipped,
        queues=dict(zip(ids.iloc[list(queues)], queues.values(), strict=True)),
    )


def _report_skipped(path: Path, review: Review, usable: int, problems: Problems) -> None:
    for reason in sorted(set(review.skipped.values())):
        ids = [name for name, why in review.skipped.items() if why == reason]
        message = f"{path}: {count(len(ids), 'row')} skipped ({reason}): {short_list(ids)}. Mend them to train on them."
        if not any(problem.kind == "missing_column" for problem in problems.found):
            problems.warn("skipped", message)
    if not usable and not problems.of("error"):
        problems.error(
            "no_rows", f"{path} has no usable row. It needs labelled rows, or images in a folder for each class."
        )
