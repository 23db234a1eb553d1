"""The maths of label noise, as plain tensor functions.

Equation numbers are those of Zhou and Wang, "Federated Label-Noise Learning with Local Diversity Product
Regularization", AAAI 2024. There are N rows and K classes:

    probs          (N, K)  the classifier's probabilities of the true classes
    labels         (N,)    the given labels, some of them wrong
    transition     (K, K)  transition[i, j] is the chance that true class i is labelled j, so rows sum to 1
    concentration  (K, K)  row i holds the Dirichlet parameters of the belief about transition[i]

Nothing here reads a value back from the device, so a GPU never waits for the host.
"""

import math
from typing import Literal, TypeVar

import numpy as np
import torch
from torch import Tensor

Form = Literal["sigmoid", "softmax"]
Values = TypeVar("Values", Tensor, np.ndarray)

_FLOOR = 1e-12
# torch refuses a zero concentration, and decay takes a cell that is never counted towards zero.
_MIN_CONCENTRATION = 1e-6


def normalise_rows(matrix: Tensor) -> Tensor:
    """Scale each row to sum to 1. An empty row becomes the identity's: nothing suggests that class is mislabelled."""
    totals = matrix.sum(1, keepdim=True)
    identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
    return torch.where(totals > 0, matrix / totals, identity)


def label_posterior(probs: Values, columns: Values) -> tuple[Values, Values]:
    """Return the (N, K) chances of the true classes given the labels, and the (N, 1) chances of those labels.

    `columns` holds each row's column of the transition matrix. They may be tensors or NumPy arrays.
    """
    joint = probs * columns
    likelihoods = joint.sum(1)[:, None]
    return joint / likelihoods, likelihoods


def corrected_loss(probs: Tensor, transition: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of -log (probs @ transition)[given label]: Eq. 1, and the first term of Eq. 16."""
    likelihood = (probs * transition.T[labels]).sum(1)
    return -(likelihood + _FLOOR).log().mean()


def diversity(probs: Tensor) -> Tensor:
    """Return the local diversity product logdet(PᵀP + I), the second term of Eq. 16."""
    # PPᵀ + I has the same determinant, so factor whichever is smaller.
    gram = probs.T @ probs if probs.shape[1] <= probs.shape[0] else probs @ probs.T
    factor, _ = torch.linalg.cholesky_ex(gram + torch.eye(len(gram), dtype=gram.dtype, device=gram.device))
    return 2 * factor.diagonal().log().sum()


def draw_transition(concentration: Tensor) -> Tensor:
    """Draw each row of a transition matrix from its Dirichlet distribution."""
    belief = torch.distributions.Dirichlet(concentration.clamp_min(_MIN_CONCENTRATION), validate_args=False)
    return belief.sample()


def draw_classes(probs: Tensor) -> Tensor:
    """Draw one class for each row, by an exponential race: `multinomial` would check its input on the host."""
    return (probs / torch.empty_like(probs).exponential_()).argmax(1)


def count_pairs(classes: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Return a (K, K) matrix whose [i, j] counts the rows with class i and label j."""
    counts = torch.zeros(class_count * class_count, device=classes.device)
    counts.index_add_(0, classes * class_count + labels, torch.ones(len(labels), device=classes.device))
    return counts.view(class_count, class_count)


def update_concentration(concentration: Tensor, counts: Tensor, decay: float, count_weight: float) -> Tensor:
    """Return α1·D + α2·C, Eq. 10."""
    return decay * concentration + count_weight * counts


def first_concentration(class_count: int, diagonal: float, floor: float) -> Tensor:
    """The paper gives no first matrix. Ours believes the labels, as firmly as `diagonal` says."""
    return diagonal * torch.eye(class_count) + floor


def fedlnl_step(
    logits: Tensor, labels: Tensor, concentration: Tensor, diversity_weight: float, decay: float, count_weight: float
) -> tuple[Tensor, Tensor]:
    """Return a batch's loss (Eq. 16), and the belief after that batch (Eq. 10, with α2 = `count_weight`·K).

    The paper does not say how often the two steps alternate. We do so on every batch, and count from the probabilities
    at hand, which saves a second pass through the network.
    """
    probs, class_count = logits.softmax(1), logits.shape[1]
    loss = corrected_loss(probs, draw_transition(concentration), labels)
    if diversity_weight:
        loss = loss - diversity_weight * diversity(probs)
    counts = count_pairs(draw_classes(probs.detach()), labels, class_count)
    return loss, update_concentration(concentration, counts, decay, count_weight * class_count)


def transition_of(parameters: Tensor, form: Form) -> Tensor:
    """Turn free parameters into a matrix. With `sigmoid`, VolMinNet's form, each row peaks on the diagonal."""
    if form == "softmax":
        return parameters.softmax(1)
    diagonal = torch.eye(len(parameters), dtype=torch.bool, device=parameters.device)
    cells = parameters.sigmoid().masked_fill(diagonal, 1)
    return cells / cells.sum(1, keepdim=True)


def first_parameters(class_count: int, form: Form) -> Tensor:
    """Return parameters that keep about half of each class and spread the rest evenly, as VolMinNet's do."""
    parameters = torch.full((class_count, class_count), -math.log(class_count - 1))
    return parameters if form == "sigmoid" else transition_of(parameters, "sigmoid").log()


def transition_error(learned: Tensor, realised: Tensor) -> float:
    """Return half the L1 distance between matching rows, averaged: 0 when equal, 1 at most."""
    return float((learned - realised).abs().sum(1).mean() / 2)
