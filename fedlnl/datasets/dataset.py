"""A whole data set with its true labels, before a scenario splits it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from common.data.encoding import Encoding
from common.data.rows import Rows


@dataclass(frozen=True)
class Dataset:
    train: Rows
    test: Rows
    classes: list[str]
    given: np.ndarray | None = None
    """Real noisy labels for the training rows."""
    ids: Sequence[str] | None = None
    """Of the training rows; by default their numbers."""
    declared_encoding: Encoding | None = None
    source: Path | None = None
    """Where sites may look for better previews than the stored rows."""
    groups: np.ndarray | None = None
    """What ties the training rows together, such as their annotator."""
    validation: Rows | None = None
    """Clean rows that come with the data set."""
    labels_are_true: bool = True
    """False if the training labels are noisy, and the truth is unknown."""

    @property
    def encoding(self) -> Encoding:
        return self.declared_encoding or Encoding(input_shape=self.train.shape)
