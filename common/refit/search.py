"""The search for adjustments, by L-BFGS from sums."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from common.linear.search import descent
from common.refit.adjustment import Adjustments, Sums

_STEPS_REMEMBERED = 6
_FACTOR_PENALTY, _BIAS_PENALTY = 4.0, 25.0
"""Prior precisions. The bias moves every row's class at once, so it is never held less firmly than the weights."""


class Found(NamedTuple):
    adjustments: Tensor
    """(C, P)."""
    held_out: Tensor
    """(C,)."""


def search(
    ask: Callable[[Tensor], Sums], penalties: Tensor, sizes: tuple[int, int, int], rows: int, steps: int
) -> Found:
    """Fit one adjustment for each of the weights' `penalties`. `sizes` counts the features, classes and terms."""
    features, classes, terms = sizes
    ones = Adjustments.of(torch.ones(len(penalties), (features + 1) * classes + terms), features, classes)

    def by_part(weights: Tensor | float, bias: Tensor | float, factors: Tensor | float) -> Tensor:
        return Adjustments(ones.weights * weights, ones.bias * bias, ones.factors * factors).flat()[:, :, None]

    precisions = by_part(penalties[:, None, None], penalties[:, None].clamp_min(_BIAS_PENALTY), _FACTOR_PENALTY)
    best = torch.zeros_like(precisions)
    first = ask(best[:, :, 0])
    loss, gradient, held_out = first.loss, first.gradient[:, :, None], first.held_out
    # Rough curvatures, which only set the first steps' lengths.
    curvature = precisions + by_part(0.003 * rows, 0.3 * rows / classes, 0.2 * first.term_squares)
    moves, changes, length = torch.zeros(0, *best.shape), torch.zeros(0, *best.shape), torch.ones(len(best), 1, 1)
    for _ in range(steps):
        trial = best - length * descent(gradient, moves, changes, lambda each: each / curvature)
        sums = ask(trial[:, :, 0])
        new_loss = sums.loss + (precisions * trial.square()).sum((1, 2)) / 2
        new_gradient = sums.gradient[:, :, None] + precisions * trial
        moves = torch.cat([moves, (trial - best)[None]])[-_STEPS_REMEMBERED:]
        changes = torch.cat([changes, (new_gradient - gradient)[None]])[-_STEPS_REMEMBERED:]
        better = new_loss <= loss
        kept = better[:, None, None]
        best, gradient = trial.where(kept, best), new_gradient.where(kept, gradient)
        loss, held_out = new_loss.where(better, loss), sums.held_out.where(better, held_out)
        length = torch.where(kept, 1, length / 2)
    return Found(best[:, :, 0], held_out)
