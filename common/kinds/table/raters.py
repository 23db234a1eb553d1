"""Columns that hold further labels, such as other raters'. New rows will lack them, so they are no features."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from common.data import numbers
from common.data.names import same_value
from common.data.table_files import Table
from common.kinds.table.identifiers import spaced

_LABEL_NAME = re.compile(
    r"rater|annot|label|\b(reader|reviewer|coder|grader|judge|expert|observer|worker|radiologist|pathologist|dr|opinion"
    r"|votes?|majority|consensus|gold|truth|true|noisy|pred|predicted|prediction) ?\d*\b"
)
_COMMON_ANSWERS = {
    "yes",
    "no",
    "y",
    "n",
    "true",
    "false",
    "t",
    "f",
    "ja",
    "nein",
    "oui",
    "non",
    "low",
    "medium",
    "high",
}
_SLIGHT, _CLOSE = 0.1, 0.5
"""Agreement beyond chance, as Cohen's kappa."""


def other_labels(table: Table, label: str, names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the columns that hold labels, and those that may.

    Any feature can be yes or no, 0 or 1. With such classes it takes a telling name.
    """
    labels = _values(table.cells[label])
    classes = set(labels.dropna())
    are_digits = numbers.are_numbers(pd.Series(sorted(classes), dtype="str"))
    compared = [name for name in names if are_digits.any() or name not in table.plain]
    agreement = dict.fromkeys(names, 0.0) | {name: _agreement(table.cells[name], labels, classes) for name in compared}
    are_common = are_digits.all() or classes <= _COMMON_ANSWERS
    found = [
        name
        for name in names
        if agreement[name] >= _SLIGHT
        if not are_common or _LABEL_NAME.search(spaced(name)) or spaced(name).rstrip("0123456789 ") == spaced(label)
    ]
    found += [name for name in names if name not in found and _spells_out(table, name, label, labels)]
    return found, [name for name in names if agreement[name] >= _CLOSE and name not in found]


def _spells_out(table: Table, name: str, label: str, labels: pd.Series) -> bool:
    """Whether a column such as label_text holds the label again, in words or as a code."""
    if not set(spaced(name).split()) & {"label", *spaced(label).split()}:
        return False
    pairs = pd.concat([_values(table.cells[name]), labels], axis=1).dropna().drop_duplicates()
    return len(pairs) > 1 and bool((pairs.nunique() == len(pairs)).all())


def _values(cells: pd.Series) -> pd.Series:
    return cells.map({text: same_value(text) for text in cells.unique()}).mask(numbers.is_missing(cells))


def _agreement(cells: pd.Series, labels: pd.Series, classes: set[str]) -> float:
    if cells.nunique() > 3 * len(classes) + 3:
        return 0.0
    values = _values(cells)
    both = values.notna() & labels.notna()
    values, labels = values[both], labels[both]
    if not both.any() or values.isin(classes).mean() < 0.9:
        return 0.0
    chance = (values.value_counts(normalize=True) * labels.value_counts(normalize=True)).sum()
    return float((np.mean(values == labels) - chance) / max(1 - chance, 1e-9))
