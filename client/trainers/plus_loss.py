"""FedLNL+'s loss, with its gradient written out: through autograd it costs a small network a tenth of a step."""

from typing import Any

import torch
from torch import Tensor


class PlusLoss(torch.autograd.Function):
    """-scale · (mean log p·c + diversity_weight · Σ log(1 + diag PᵀP)), for the columns c of the rows' given labels.

    The second term is FedLNL's logdet(PᵀP + I) with only the diagonal, which needs no factorisation. Where each row
    has the share `mixed` of the row before it, so does its first term.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, columns: Tensor, mixed: float, diversity_weight: float, scale: float
    ) -> Tensor:
        probs, rows = logits.softmax(1), len(logits)
        pulls, fits = _posteriors(probs, columns)
        if mixed:
            other_pulls, other_fits = _posteriors(probs, columns.roll(1, 0))
            pulls, fits = pulls.lerp_(other_pulls, mixed), fits.lerp_(other_fits, mixed)
        squares = probs * probs
        spread = squares.sum(0).add_(1)
        # A pull is p times the derivative by p. The softmax then takes p times the row's total from each.
        pulls.addcdiv_(squares, spread, value=2 * diversity_weight * rows)
        ctx.gradient = pulls.addcmul_(probs, pulls.sum(1, keepdim=True), value=-1).mul_(-scale / rows)
        return fits.mean().add_(spread.log_().sum(), alpha=diversity_weight).mul_(-scale)

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.gradient * outer[0], None, None, None, None


def _posteriors(probs: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's posterior over the true classes, and the log of its label's probability."""
    joint = probs * columns
    fits = joint.sum(1, keepdim=True)
    return joint.div_(fits), fits.log_()
