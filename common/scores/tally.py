"""Counts of a model's probabilities on a fixed, coarse grid. They add up over sites, and are all that a site sends."""

from typing import NamedTuple, Self

import numpy as np

# Finer towards 0 and 1, where a rare class's probabilities lie. No bin crosses a tenth or a reported threshold.
_LOWER_EDGES = np.array([1, 3, 10, 15, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, *range(1000, 5000, 500)])
EDGES = np.concatenate([[0], _LOWER_EDGES, [5000], 10_000 - _LOWER_EDGES[::-1], [10_000]]) / 10_000

FEWEST_ROWS = 10
"""A site sends no tally of fewer rows, which would come close to listing them."""


class ScoreTally(NamedTuple):
    by_class: np.ndarray
    """(K, 2, B): rows by their probability of class k. [k, 1] are those labelled k, and [k, 0] the others."""
    by_confidence: np.ndarray
    """(2, B): rows by their highest probability. [1] are those where that class is the label."""
    hits: np.ndarray
    """(K,): the rows of each label that are predicted as it."""

    @classmethod
    def empty(cls, class_count: int) -> Self:
        shape = 2, len(EDGES) - 1
        return cls(*(np.zeros(each, np.int64) for each in ((class_count, *shape), shape, class_count)))

    @property
    def rows(self) -> int:
        return int(self.by_confidence.sum())

    @property
    def labelled(self) -> np.ndarray:
        return self.by_class[:, 1].sum(1)

    def add_rows(self, labels: np.ndarray, probs: np.ndarray) -> None:
        bins, classes = bins_of(probs), np.arange(len(self.hits))
        right = probs.argmax(1) == labels
        cells = (2 * classes + (labels[:, None] == classes)) * (len(EDGES) - 1) + bins
        np.add.at(self.by_class.reshape(-1), cells.ravel(), 1)
        np.add.at(self.by_confidence, (right.astype(int), bins.max(1)), 1)
        np.add.at(self.hits, labels[right], 1)

    def add(self, other: Self) -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine += theirs

    def adds_up(self) -> bool:
        """Whether the counts can all be of the same rows."""
        return bool(
            (self.by_class.sum((1, 2)) == self.rows).all()
            and self.labelled.sum() == self.rows
            and (self.hits <= self.labelled).all()
        )


def bins_of(probs: np.ndarray) -> np.ndarray:
    return EDGES[1:-1].astype(probs.dtype).searchsorted(probs, side="right")
