"""Linear discriminant analysis from noisy sums. docs/differential-privacy.md has the method."""

from typing import NamedTuple

import numpy as np

from common.noise.anchors import row_shares
from common.noise.correction import CLEAR_SHARE, below_diagonal
from common.privacy.statistics import CONSTANT

_RIDGE = 2.0
"""As a multiple of the largest eigenvalue that the Gram matrix's noise has by itself."""
_DEVIATIONS_OF_DOUBT = 2.0


class Discriminant(NamedTuple):
    """P(class) = softmax(slope · (row @ weights + bias) + log_priors)."""

    weights: np.ndarray
    bias: np.ndarray
    log_priors: np.ndarray
    usual_scores: np.ndarray
    """What each class's mean row scores for that class."""


def solve(gram: np.ndarray, gram_noise: float, sums: np.ndarray, sums_noise: float) -> Discriminant:
    """Take the totals of `statistics.gram` and `class_sums`, each with the deviation of its noise."""
    (features, classes), length = sums[:-1].shape, np.hypot(1, CONSTANT)
    sums, sums_noise = sums * length, sums_noise * length
    counts = np.maximum(sums[-1], sums_noise) / CONSTANT  # a class may be lost in the noise
    rows = counts.sum()
    mean = sums[:-1].sum(1) / rows
    offsets = sums[:-1] / counts - mean[:, None]
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    inverse = rows / (values.clip(0) + _RIDGE * gram_noise * np.sqrt(2 * features) + rows / features)
    weights = vectors @ (inverse[:, None] * (vectors.T @ offsets))
    # Noise lengthens each class's offset, and would push the rare classes' scores down.
    from_noise = sums_noise**2 * (1 - 1 / classes) * inverse.sum() / counts**2
    distances = ((offsets * weights).sum(0) - from_noise).clip(0)
    return Discriminant(weights, -mean @ weights - distances / 2, np.log(counts / rows), distances / 2)


def clear_confusions(pairs: np.ndarray, noise: float) -> np.ndarray:
    """Return a transition matrix with only the confusions that exceed their opposites by more than noise explains."""
    pairs, doubt = pairs.clip(0), _DEVIATIONS_OF_DOUBT * noise
    rows = np.where(pairs > doubt, pairs, 0).sum(1, keepdims=True).clip(1)
    is_clear = ((pairs - doubt) / rows > CLEAR_SHARE + (pairs / rows).T) & (pairs < pairs.diagonal()[:, None])
    return row_shares(below_diagonal(row_shares(pairs * is_clear + np.diag(pairs.diagonal() + 1))))
