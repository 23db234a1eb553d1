"""The rows that stand for the most others: greedy A-optimal design, with the cosine as kernel."""

import numpy as np
import torch
from torch import Tensor

_NOISE = 0.5
"""What a review leaves unknown of its own row, against a prior variance of 1."""


def most_typical(features: Tensor, known: int, wanted: int) -> np.ndarray:
    """Return rows in the order in which each tells most of the rest, given those before it and the first `known`."""
    directions = torch.nn.functional.normalize(features - features.mean(0), dim=1)
    unexplained, chosen = directions @ directions.T, list[int]()
    for step in range(min(known + wanted, len(features))):
        row = step
        if step >= known:
            gains = torch.linalg.vector_norm(unexplained, dim=1).square() / (unexplained.diagonal() + _NOISE)
            gains[chosen] = -1
            row = int(gains.argmax())
        chosen.append(row)
        column = unexplained[row].clone()
        unexplained.addr_(column, column, alpha=-1 / (float(column[row]) + _NOISE))
    return np.array(chosen[known:], int)
