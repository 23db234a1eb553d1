"""AUC and average precision, of one class against the rest.

Both are functions of a histogram (2, B): the rows of other classes in [0] and of the class in [1], in bins of rising
probability. Rows in one bin are tied.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from common.scores.intervals import Estimate, mean_of, wilson

Batch = tuple[np.ndarray, np.ndarray]
"""Labels (N,) and float32 probabilities (N, K)."""


def auc(histograms: Sequence[np.ndarray]) -> Estimate:
    """Return the classes' mean chance that a row of the class outranks a row of another, with a tie as a half."""
    negatives, positives = np.array([each.sum(1) for each in histograms], float).T
    wins = np.array([own @ (others.cumsum() - others / 2) for others, own in histograms])
    area = wins / (negatives * positives)
    # Hanley and McNeil's variance in Newcombe's form, as the number of rows whose share would vary as much.
    overlap = (1 - area) / (2 - area) + area / (1 + area)
    rows = negatives * positives / (1 + ((negatives + positives) / 2 - 1) * overlap)
    # A pair of rows from two classes counts in the AUC of both.
    return mean_of(wilson(area, rows), inflation=min(len(histograms), 2))


def average_precision(histograms: Sequence[np.ndarray]) -> Estimate:
    """Return the classes' mean of the precision at each of their rows. Its interval is a share's of those rows."""

    def of_class(histogram: np.ndarray) -> float:
        others, own = histogram[:, ::-1].cumsum(1)
        return float(histogram[1, ::-1] @ (own / np.maximum(own + others, 1)) / own[-1])

    parts = wilson([of_class(each) for each in histograms], [each[1].sum() for each in histograms])
    return mean_of(parts, inflation=min(len(histograms), 2))


def exact_histograms(
    labels: np.ndarray, own_probs: np.ndarray, batches: Iterable[Batch], classes: np.ndarray
) -> list[np.ndarray]:
    """Return a histogram for each of the sorted `classes` that loses nothing, in memory that follows N and not N·K.

    `own_probs` is each row's probability of its label. A class gets a bin at each of its own rows' probabilities, and
    one between any two: nothing finer changes a rank.
    """
    # The largest key of each class closes its bins.
    ends = _keys(classes, np.full(len(classes), np.inf))
    own = _keys(labels, own_probs)[np.isin(labels, classes)]
    steps = np.union1d(own, ends)
    counts = np.zeros((2, 2 * len(steps)), np.int64)
    np.add.at(counts[1], 2 * steps.searchsorted(own) + 1, 1)
    for batch_labels, probs in batches:
        keys = _keys(classes[:, None], probs.T[classes])[classes[:, None] != batch_labels]
        places = steps.searchsorted(keys)
        np.add.at(counts[0], 2 * places + (steps[places] == keys), 1)
    return np.split(counts, 2 * steps.searchsorted(ends[:-1]) + 2, axis=1)


def _keys(classes: np.ndarray, probs: np.ndarray) -> np.ndarray:
    """Sort by class and then by probability: the bits of floats from 0 up are in the floats' order."""
    return classes.astype(np.int64) << 32 | probs.astype(np.float32).view(np.int32)
