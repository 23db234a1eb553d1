"""FedLNL+'s loss, with its gradient written out: through autograd it costs a small network 10 to 20% of a step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from client.perceptron import LossOfLogits
from common.noise.transition import Values, label_posterior


def plus_loss(
    logits: Values, columns: Values, mixed: float, diversity_weight: float, scale: float
) -> tuple[Any, Values]:
    """Return -scale · (mean log p·c + diversity_weight · Σ log(1 + diag PᵀP)), and its gradient for the logits.

    The c are the columns of the rows' given labels. The second term is FedLNL's logdet(PᵀP + I) with only the diagonal,
    which needs no factorisation. Where each row has the share `mixed` of the row before it, so does its first term.
    """
    arrays: Any = np if isinstance(logits, np.ndarray) else torch
    probs, rows = arrays.exp(logits - arrays.amax(logits, axis=1, keepdims=True)), len(logits)
    probs /= probs.sum(1)[:, None]
    scaled, fits = label_posterior(probs, columns)
    fit = arrays.log(fits).sum() / rows
    if mixed:
        other_scaled, other_fits = label_posterior(probs, arrays.roll(columns, 1, 0))
        scaled += mixed * (other_scaled - scaled)
        fit = fit + mixed * (arrays.log(other_fits).sum() / rows - fit)
    squares = probs * probs
    spread = squares.sum(0) + 1
    # `scaled` holds p·∂/∂p. Through the softmax, the logits' gradient is that minus p times its row's sum.
    squares *= 2 * diversity_weight * rows / spread
    scaled += squares
    probs *= scaled.sum(1)[:, None]
    scaled -= probs
    scaled *= -scale / rows
    return -scale * (fit + diversity_weight * arrays.log(spread).sum()), scaled


class WrittenOut(torch.autograd.Function):
    """Hands autograd a loss of the logits that comes with its own gradient."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, loss_of: LossOfLogits) -> Tensor:
        loss, ctx.gradient = loss_of(logits)
        return loss

    @staticmethod
    def backward(ctx: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.gradient * outer[0], None
