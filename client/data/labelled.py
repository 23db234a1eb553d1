"""`data=images` and `data=table`: one site's files, or a test set, read by the shared config."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from client.data.corrections import EXCLUDED, Corrections, read_corrections
from client.data.label_cells import BLANK, UNKNOWN, index_labels, report_blank, report_respelled, report_unknown
from common.data.index import RowIndex
from common.data.names import NameIndex, same_label
from common.data.problems import Problems
from common.data.rows import Rows
from common.data.spreadsheet import EXCLUDE
from common.errors import InputError, count, short_list
from common.kinds import FILE_KINDS
from common.settings import DataSettings

logger = logging.getLogger("fedlnl.site")

_ADVICE = "There are more problems, which `fedlnl check` lists."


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


def read_labelled(
    path: Path, data: DataSettings, site: str, problems: Problems, thorough: bool = False, skim: bool = False
) -> Labelled:
    """Read all that can be read, and add what is wrong to `problems`.

    Unless `thorough`, an error in the labels is raised before the slow work of decoding a file for each row.
    With `skim`, that work is left out, and such rows are empty.
    """
    data, classes, kind = data.at_site(site), data.classes or [], FILE_KINDS[data.name]
    found = kind.index(path, data, site, problems)
    names = NameIndex(classes, data.label_names.get(site), same_label)
    original = index_labels(found.labels, names)
    corrections = read_corrections(data.corrections.get(site, []), found.ids, classes, names, problems)
    labels = original.copy()
    labels[list(corrections.decisions)] = list(corrections.decisions.values())
    report_unknown(found, found.labels, labels, classes, site, problems)
    report_respelled(path, found.labels, original, classes, data.label_names.get(site, {}), problems)
    report_blank(path, found.labels[labels == BLANK], problems)
    _check_ids(found, labels != BLANK, problems)
    skipped = dict.fromkeys(np.flatnonzero(labels == BLANK).tolist(), "the label is blank")
    given = _read_given(found, data, site, names, labels >= 0, problems) if site == "path" else None

    if not (thorough or kind.is_one_file):
        problems.raise_first(_ADVICE)
    unopened: tuple[Rows, dict[int, str]] = Rows.of(np.zeros((len(labels), 1)), labels), {}
    rows, faults = unopened if skim and not kind.is_one_file else kind.load(found, data, labels)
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


def _check_ids(found: RowIndex, labelled: np.ndarray, problems: Problems) -> None:
    ids = found.ids
    blank = np.flatnonzero((ids == "").to_numpy() & labelled).tolist()
    problems.errors("blank_id", (f"{found.where(row)} has no id. Give it one." for row in blank), len(blank))
    named = ids[(ids != "").to_numpy() & labelled]
    repeats = named.index[named.duplicated()]
    remedy = (
        "List each file once."
        if found.files is not None
        else "Give each row an id of its own. If the column ties rows together, as a patient or an item with several "
        "raters does, make it data.group (--group) in place of data.id, or drop data.id."
    )
    messages = (
        f'{found.where(row)}: the id "{ids.iloc[row]}" is already used, in '
        f"{found.where(int((named == ids.iloc[row]).idxmax())).rpartition(', ')[2]}. {remedy}"
        for row in repeats
    )
    problems.errors("repeated_id", messages, len(repeats))


def _read_given(
    found: RowIndex, data: DataSettings, site: str, names: NameIndex, used: np.ndarray, problems: Problems
) -> np.ndarray | None:
    if (cells := _column(found, "data.given", data.given)) is None:
        return None
    given = index_labels(cells, names)
    report_unknown(found, cells, np.where(used & (given < 0), UNKNOWN, 0), data.classes or [], site, problems)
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
