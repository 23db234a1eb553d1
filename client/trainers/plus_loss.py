"""FedLNL+'s loss, with its gradient written out: through autograd it costs a small network 10 to 20% of a step."""

from typing import Any

import torch
from torch import Tensor

from client.perceptron import LossOfLogits
from common.noise.transition import label_posterior


def plus_loss(
    logits: Tensor, columns: Tensor, mixed: float, diversity_weight: float, scale: float
) -> tuple[Tensor, Tensor]:
    """Return -scale · (mean log p·c + diversity_weight · Σ log(1 + diag PᵀP)), and its gradient for the logits.

    The c are the columns of the rows' given labels. The second term is FedLNL's logdet(PᵀP + I) with only the diagonal,
    which needs no factorisation. Where each row has the share `mixed` of the row before it, so does its first term.
    """
    probs, rows = logits.softmax(1), len(logits)
    scaled, fits = label_posterior(probs, columns)
    fits.log_()
    if mixed:
        other_scaled, other_fits = label_posterior(probs, columns.roll(1, 0))
        scaled, fits = scaled.lerp_(other_scaled, mixed), fits.lerp_(other_fits.log_(), mixed)
    squares = probs * probs
    spread = squares.sum(0).add_(1)
    # `scaled` holds p·∂/∂p. Through the softmax, the logits' gradient is that minus p times its row's sum.
    scaled.addcmul_(squares, spread.reciprocal(), value=2 * diversity_weight * rows)
    gradient = scaled.addcmul_(probs, scaled.sum(1, keepdim=True), value=-1).mul_(-scale / rows)
    return fits.mean().add_(spread.log_().sum(), alpha=diversity_weight).mul_(-scale), gradient


class WrittenOut(torch.autograd.Function):
    """Hands autograd a loss of the logits that comes with its own gradient."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, loss_of: LossOfLogits) -> Tensor:
        loss, ctx.gradient = loss_of(logits)
        return loss

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.gradient * outer[0], None
