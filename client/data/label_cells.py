"""A site's label cells as places in the class list, and what to say of those that are not written as it has them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from common.data.index import RowIndex
from common.data.labels import blank_labels_message, means_no_label
from common.data.names import NameIndex, tidy
from common.data.problems import Problems
from common.errors import count, short_list, suggest

BLANK, UNKNOWN = -1, -3


def index_labels(cells: pd.Series, names: NameIndex) -> np.ndarray:
    codes, distinct = pd.factorize(cells)
    fallback = [BLANK if means_no_label(text) else UNKNOWN for text in distinct]
    places = [names.find(text) for text in distinct]
    return np.array([each if place is None else place for place, each in zip(places, fallback, strict=True)], np.int64)[
        codes
    ]


def report_unknown(
    found: RowIndex, cells: pd.Series, labels: np.ndarray, classes: Sequence[str], site: str, problems: Problems
) -> None:
    unknown = cells[labels == UNKNOWN]
    firsts, counts = unknown.drop_duplicates(), unknown.value_counts()
    messages = (
        f'{found.where(row)}: the label "{text[:80]}" is not in data.classes ({count(counts[text], "row")}). '
        f"{suggest(text[:80], classes)} Correct it, add the class, or map it in data.label_names.{site}."
        for row, text in zip(firsts.index, firsts, strict=True)
    )
    problems.errors("unknown_label", messages, len(firsts))


def report_respelled(
    path: Path, cells: pd.Series, labels: np.ndarray, classes: Sequence[str], own: Mapping[str, str], problems: Problems
) -> None:
    known = cells[labels >= 0]
    firsts, counts, mapped = known.drop_duplicates(), known.value_counts(), set(map(tidy, own))
    respelled = [
        f'"{text}" as "{name}" ({count(counts[text], "row")})'
        for row, text in zip(firsts.index, firsts, strict=True)
        if tidy(text) != tidy(name := classes[labels[row]]) and tidy(text) not in mapped
    ]
    if respelled:
        problems.warn(
            "respelled_label",
            f"{path}: some labels are merged with a class that is spelled otherwise: {short_list(respelled, 10)}. "
            "If one is a class of its own, add it to data.classes.",
        )


def report_blank(path: Path, cells: pd.Series, problems: Problems) -> None:
    if written := cells[cells != ""].value_counts().to_dict():
        problems.warn("blank_label", blank_labels_message(str(path), written))
