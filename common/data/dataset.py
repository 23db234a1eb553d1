"""A whole data set with its true labels, before a scenario splits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.data.names import fold
from common.data.rows import MAX_CLASSES, Rows
from common.encoding import Column
from common.errors import InputError


@dataclass(frozen=True)
class Dataset:
    train: Rows
    test: Rows
    classes: list[str]
    given: np.ndarray | None = None
    """Real noisy labels for the training rows."""
    ids: Sequence[str] | None = None
    """Of the training rows; by default their numbers."""
    columns: tuple[Column, ...] = ()
    source: Path | None = None
    groups: np.ndarray | None = None
    """What ties the training rows together, such as their annotator."""
    validation: Rows | None = None
    """Clean rows that come with the data set."""
    labels_are_true: bool = True
    """False if the training labels are noisy, and the truth is unknown."""


def check_classes(classes: Sequence[str], source: str) -> None:
    if len(classes) < 2:
        raise InputError(f"{source} has fewer than two classes. Name all the classes in data.classes.")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"{source} has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check the labels.")
    seen: set[str] = set()
    for name in classes:
        if not fold(name):
            raise InputError(f"{source} has a class with a blank name. Give it a name.")
        if fold(name) in seen:
            raise InputError(f'{source} has the class "{name}" twice, letter case and spaces apart. Keep one.')
        seen.add(fold(name))
