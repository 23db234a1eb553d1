"""From the anchors to the matrix that a model trains through. docs/fedlnl-plus.md has the method."""

from typing import NamedTuple

import numpy as np

from common.noise.anchors import AnchorTally, pair_shares, row_shares

CLEAR_SHARE = 0.1
"""By how much a confusion must exceed its opposite. The model's own mistakes go both ways."""
_MOST_OF_DIAGONAL = 0.8
"""Two classes can only be told apart while each one's own label is clearly its commonest."""
_MOST_SMOOTHING = 0.7
"""Beyond this, too little of a label is left to learn from."""
_FLOOR = 0.01
"""No label is impossible, so that one row's loss is bounded."""
_PASSES_TO_MEMORISE = 2
"""A model cannot memorise a row before it has met it again."""


class Correction(NamedTuple):
    matrix: np.ndarray
    most_mixed: float
    """The largest share of another row that mixup blends into a row."""


def plan_correction(tally: AnchorTally, passes: float, smoothing: float, mixup: float) -> Correction:
    """Correct the clear confusions by name, and allow for the scattered ones once the model could memorise them."""
    clear = clear_confusions(pair_shares(tally.pairs))
    allowance = min(_MOST_SMOOTHING, smoothing * scattered_share(tally, clear)) * min(1, passes / _PASSES_TO_MEMORISE)
    matrix = row_shares(scale_confusions(below_diagonal(clear), revival(tally.mass, tally.labelled)))
    matrix = (1 - allowance) * matrix + allowance * row_shares(tally.labelled + 1)
    # Mixup slows a model that is still learning, so it waits for one that is memorising.
    most_mixed = min(0.5, mixup * allowance * min(1, max(0, passes - _PASSES_TO_MEMORISE)))
    return Correction(((1 - _FLOOR) * matrix + _FLOOR / len(matrix)).astype(np.float32), most_mixed)


def clear_confusions(shares: np.ndarray) -> np.ndarray:
    return row_shares(scale_confusions(shares, shares > CLEAR_SHARE + shares.T))


def scale_confusions(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Multiply the cells off the diagonal."""
    scaled = matrix * factors
    np.fill_diagonal(scaled, matrix.diagonal())
    return scaled


def below_diagonal(matrix: np.ndarray) -> np.ndarray:
    return scale_confusions(matrix, np.minimum(1, _MOST_OF_DIAGONAL * matrix.diagonal()[:, None] / (matrix + 1e-12)))


def revival(mass: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """A factor for each label's confusions: near 0 where the model has given up a class that the labels still name."""
    return np.minimum(1, (mass + 1) / (labelled + 1)) ** 3


def scattered_share(tally: AnchorTally, clear: np.ndarray) -> float:
    """Return the share of the tight anchors whose labels neither agree nor follow from the `clear` matrix."""
    return max(0.0, 1 - (float(tally.tight_agreeing.sum()) + 1e-6) / (float(tally.tight @ clear.diagonal()) + 1e-6))


def is_decided(tally: AnchorTally, agreement: float) -> bool:
    """Whether the model gives its predictions at least half the probability that their agreement would justify.

    Through any soft matrix, a model with flatter predictions than that loses its weaker classes.
    """
    return bool(-np.expm1(-tally.margins.sum() / max(1, tally.predicted.sum())) >= agreement / 2)


def matrix_after_review(matrix: np.ndarray, given: np.ndarray, labels: np.ndarray, reviewed: np.ndarray) -> np.ndarray:
    """Return the matrix of a site's unreviewed rows. It had the `given` labels, and has these `labels` now."""
    found = np.zeros(matrix.shape)
    np.add.at(found, (labels[reviewed], given[reviewed]), 1)
    rows = np.bincount(given, minlength=len(matrix)) @ np.linalg.pinv(matrix, 0.05)  # by true class
    expected = np.maximum(rows, found.sum(1))[:, None] * matrix
    left = row_shares(np.maximum(expected - found, 0) + np.eye(len(matrix)))
    return np.maximum(left, _FLOOR / len(matrix)).astype(np.float32)
