"""Estimates with 95% intervals that keep their bounds, and a width, when counts are small or a share is 0 or 1."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

Z = 1.959964
BINS = 10


class Estimate(NamedTuple):
    """Three arrays of one shape."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def wilson(share: ArrayLike, rows: ArrayLike) -> Estimate:
    """Wilson's score interval for a share of so many rows."""
    value, pull = np.asarray(share, float), Z**2 / np.asarray(rows, float)
    middle = (value + pull / 2) / (1 + pull)
    half = np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return Estimate(value, (middle - half).clip(0, value), (middle + half).clip(value, 1))


def mean_of(parts: Estimate, inflation: float = 1) -> Estimate:
    """Average along the first axis. The parts' margins add as independent errors do, times `inflation` in variance."""
    value = parts.value.mean(0)
    below, above = (np.sqrt(inflation * np.square(end - parts.value).sum(0)) / len(end) for end in parts[1:])
    return Estimate(value, np.maximum(value - below, 0), np.minimum(value + above, 1))


def difference(first: Estimate, second: Estimate, correlation: float) -> Estimate:
    """Newcombe's interval for `first - second`, where both were measured on the same rows."""

    def margin(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    below = margin(first.value - first.low, second.high - second.value)
    above = margin(first.high - first.value, second.value - second.low)
    return Estimate(value, np.maximum(value - below, -1), np.minimum(value + above, 1))


def calibration_error(rows: np.ndarray, hits: np.ndarray, expected: np.ndarray) -> Estimate:
    """Return the mean gap between probability and frequency. Each bin has its rows, hits and sum of probabilities."""
    error = np.abs(hits - expected).sum() / rows.sum()
    share = (hits + 2) / (rows + 4)  # Agresti and Coull's, so that a bin of hits alone still varies
    spreads = np.sqrt(rows * share * (1 - share)) / rows.sum()
    margin = Z * np.sqrt(np.square(spreads).sum())
    # Chance opens a gap even in a perfect model's bins, so the measured error is too high by up to this much.
    bias = np.sqrt(2 / np.pi) * spreads.sum()
    return Estimate(error, np.maximum(error - bias - margin, 0), np.minimum(error + margin, 1))
