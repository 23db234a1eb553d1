"""How unlike the rest of its class each row is, by a ridge regression that leaves the row out."""

import numpy as np
import torch
from torch import Tensor

_PENALTIES = (0.3, 1, 3, 10, 30, 100)
"""For rows of unit length."""
_SOFTNESS = 0.15


def label_doubts(features: Tensor, labels: Tensor, classes: int) -> np.ndarray:
    """Return a figure from 0 to 1 for each row, which is higher where another class fits better than its label."""
    features, targets = features.double(), torch.nn.functional.one_hot(labels, classes).double()
    features, centred = features - features.mean(0), targets - targets.mean(0)
    features /= features.square().sum(1).mean().sqrt().clamp_min(1e-12)
    values, vectors = torch.linalg.eigh(features.T @ features)
    turned = features @ vectors

    def errors(penalty: float) -> Tensor:
        inverse = 1 / (values + penalty)
        leverages = turned.square() @ inverse + 1 / len(labels)
        return (centred - turned @ (inverse[:, None] * (turned.T @ centred))) / (1 - leverages[:, None])

    scores = targets - min(map(errors, _PENALTIES), key=lambda each: float(each.square().sum()))
    leads = scores.masked_fill(targets > 0, -torch.inf).amax(1) - (scores * targets).sum(1)
    return (leads / (_SOFTNESS * leads.std() + 1e-9)).sigmoid().numpy()
