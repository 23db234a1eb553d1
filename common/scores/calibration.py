"""Whether a model's probabilities come true as often as they say."""

import numpy as np

from common.scores.intervals import Estimate, Z

BINS = 10


def calibration_error(rows: np.ndarray, hits: np.ndarray, expected: np.ndarray) -> Estimate:
    """Return the mean gap between probability and frequency. Each bin has its rows, hits and sum of probabilities."""
    error = np.abs(hits - expected).sum() / rows.sum()
    share = (hits + 2) / (rows + 4)  # Agresti and Coull's, so that a bin of hits alone still varies
    spreads = np.sqrt(rows * share * (1 - share)) / rows.sum()
    margin = Z * np.sqrt(np.square(spreads).sum())
    # Chance opens a gap even in a perfect model's bins, so the measured error is too high by up to this much.
    bias = np.sqrt(2 / np.pi) * spreads.sum()
    return Estimate(error, np.maximum(error - bias - margin, 0), np.minimum(error + margin, 1))
