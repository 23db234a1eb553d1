"""A linear adjustment of given logits: offset + Σ factor · term + features @ weights + bias."""

from typing import NamedTuple

import torch
from torch import Tensor

FOLDS = 5
"""Fit f leaves out the rows of fold f. A last fit has all rows, and this is also the fold of a row that is in none."""


class Inputs(NamedTuple):
    features: Tensor
    """(N, D), about 0 and of about unit length."""
    terms: Tensor
    """(J, N, K)."""
    offset: Tensor
    """(N, K)."""

    def part(self, rows: slice | Tensor) -> "Inputs":
        return Inputs(self.features[rows], self.terms[:, rows], self.offset[rows])


class Adjustments(NamedTuple):
    """C of them, side by side. They travel as one (C, P) tensor."""

    weights: Tensor
    """(C, D, K)."""
    bias: Tensor
    """(C, K)."""
    factors: Tensor
    """(C, J)."""

    @classmethod
    def of(cls, flat: Tensor, features: int, classes: int) -> "Adjustments":
        weights, bias, factors = flat.tensor_split((features * classes, (features + 1) * classes), 1)
        return cls(weights.reshape(len(flat), features, classes), bias, factors)

    def flat(self) -> Tensor:
        return torch.cat([self.weights.flatten(1), self.bias, self.factors], 1)


class Sums(NamedTuple):
    loss: Tensor
    """(C,): the cross-entropy of the rows that each fit trains on."""
    gradient: Tensor
    """(C, P)."""
    held_out: Tensor
    """(C,): the log-likelihood of the rows that each fit leaves out."""
    term_squares: Tensor
    """(J,), which tells how long a step a factor can take."""


def adjusted_logits(flat: Tensor, inputs: Inputs) -> Tensor:
    """Return (C, N, K)."""
    (rows, features), classes = inputs.features.shape, inputs.offset.shape[1]
    weights, bias, factors = Adjustments.of(flat, features, classes)
    linear = inputs.features @ weights.permute(1, 0, 2).reshape(features, len(flat) * classes)
    stretched = torch.einsum("cj,jnk->cnk", factors, inputs.terms)
    return linear.view(rows, len(flat), classes).permute(1, 0, 2) + stretched + inputs.offset + bias[:, None]


def sum_rows(flat: Tensor, inputs: Inputs, targets: Tensor, folds: Tensor) -> Sums:
    """`flat` holds whole sets of FOLDS + 1 fits, and `targets` the (N, K) or (C, N, K) chances of the true classes."""
    fold_of_fit = torch.arange(len(flat))[:, None] % (FOLDS + 1)
    trains = ((folds != fold_of_fit) | (folds == FOLDS)).float()
    log_probs = adjusted_logits(flat, inputs).log_softmax(2)
    likelihoods, errors = (log_probs * targets).sum(2), (log_probs.exp() - targets) * trains[:, :, None]
    weights = torch.einsum("nd,cnk->cdk", inputs.features, errors)
    return Sums(
        loss=-(likelihoods * trains).sum(1, dtype=torch.float64),
        gradient=Adjustments(weights, errors.sum(1), torch.einsum("cnk,jnk->cj", errors, inputs.terms)).flat(),
        held_out=(likelihoods * (1 - trains)).sum(1, dtype=torch.float64),
        term_squares=(inputs.terms - inputs.terms.mean(2, keepdim=True)).square().mean(2).sum(1),
    )
