"""The search for the candidates' weights: L-BFGS (Nocedal, 1980), one step for each set of sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from common.linear.sums import FOLDS, SLOPES, Sums
from common.noise.anchors import pair_shares, row_shares
from common.noise.correction import below_diagonal

PENALTIES = (0.1, 0.6, 4.0, 25.0, 150.0, 1000.0)
"""The prior precisions of a weight, for features of about unit size: from nearly separable data to nearly none."""
_VARIANTS = ((0, 1, 0), (1, 2, 0), (0.5, 1, 1), (0.5, 2, 1), (1, 2, 1), (1, 6, 1))
"""How much of the anchors' confusions a candidate starts with, how many times larger its weights are, and whether it
goes on to learn its matrix. One does not, since a model that can memorise its rows learns the identity."""
_STEPS_REMEMBERED = 4


class Geometry:
    """Solves with (Gram matrix ⊗ curvature + prior), which is the Hessian if all rows are curved alike."""

    def __init__(self, gram: Tensor, deviations: Tensor) -> None:
        """`gram` is the mean of the rows' outer products. Each row of `deviations` is one prior's scale by feature."""
        self.deviations = deviations
        self._spectra = [torch.linalg.eigh(gram * scale * scale[:, None]) for scale in deviations]

    def solver(self, prior: int, penalty: float, curvature: Tensor) -> Callable[[Tensor], Tensor]:
        (values, vectors), (bends, turns) = self._spectra[prior], torch.linalg.eigh(curvature)
        # Through a matrix the loss is not convex, and one direction is always flat.
        bends = bends.abs().clamp_min(bends.abs().max() / 100)
        divisors = bends[:, None] * values.clamp_min(0) + penalty
        # With the features last, all folds and classes go through each large matrix in one product.
        return lambda each: (turns @ ((turns.T @ each.mT @ vectors / divisors) @ vectors.T)).mT


@dataclass(frozen=True)
class Search:
    """Weights are kept in units of their prior's deviations."""

    penalties: Tensor
    priors: Tensor
    transitions: Tensor
    """(C, K, K). A candidate that takes the labels as right has the identity."""
    learns: Tensor
    """(C,): whether a candidate's matrix takes a step of EM with each set of sums."""
    trial: Tensor
    """(C, F, D, K): where the next sums are wanted."""
    weights: Tensor
    """The best so far, whose figures follow."""
    loss: Tensor
    gradient: Tensor
    held_out: Tensor
    pairs: Tensor
    steps: Tensor
    """The last few steps, in float32, which is enough to learn the curvature from."""
    changes: Tensor
    """What each of those steps did to the gradient."""

    @classmethod
    def start(cls, deviations: Tensor, classes: int) -> Self:
        priors, features = deviations.shape
        penalties = torch.tensor(PENALTIES, dtype=torch.float64).repeat(priors)
        weights = torch.zeros(len(penalties), FOLDS + 1, features, classes, dtype=torch.float64)
        identity = torch.eye(classes, dtype=torch.float64).repeat(len(penalties), 1, 1)
        by_prior = torch.arange(priors).repeat_interleave(len(PENALTIES))
        return cls.at(penalties, by_prior, identity, torch.zeros(len(penalties), dtype=torch.bool), weights)

    @classmethod
    def at(cls, penalties: Tensor, priors: Tensor, transitions: Tensor, learns: Tensor, weights: Tensor) -> Self:
        unknown = torch.full(weights.shape[:2], torch.inf, dtype=torch.float64)
        steps, changes = (torch.zeros(0, *weights.shape) for _ in range(2))
        gradient, pairs = torch.zeros_like(weights), torch.zeros_like(transitions)
        figures = unknown, gradient, -unknown[:, :, None].expand(-1, -1, len(SLOPES)), pairs
        return cls(penalties, priors, transitions, learns, weights.clone(), weights, *figures, steps, changes)

    def in_units(self, weights: Tensor, deviations: Tensor) -> Tensor:
        """Return these weights as they apply to the features."""
        return weights * deviations[self.priors][:, None, :, None]

    def best_fits(self, deviations: Tensor, mean: Tensor, with_correction: bool) -> Tensor:
        """Return the (F, D, K) fits of the candidate and slope that best predict the labels which they left out."""
        corrects = self.transitions.diagonal(dim1=1, dim2=2).amin(1, keepdim=True) < 1
        scores = self.held_out.sum(1).masked_fill(corrects & (not with_correction), -torch.inf)
        best, slope = divmod(int(scores.argmax()), len(SLOPES))
        fits = self.weights[best] * deviations[self.priors[best]][:, None]
        steeper = SLOPES[slope] * fits
        steeper[:, -1] += (1 - SLOPES[slope]) * (mean @ fits)
        return steeper

    def restarted_at(self, weights: Tensor) -> Self:
        """Forget what is known of the loss, for when it is summed over other rows than before."""
        return self.at(self.penalties, self.priors, self.transitions, self.learns, weights)

    def with_corrections(self) -> Self:
        """Keep the two best candidates and the best straight one, and add rivals that train through a matrix.

        Those need larger weights to predict the same labels. The straight one is there because a model that can bend
        also bends to wrong labels, and hides them.
        """
        ranked = self.held_out.sum(1).amax(1).argsort(descending=True, stable=True)
        finalists = torch.cat([ranked[:2], ranked[self.priors[ranked] == 0][:1]]).unique()
        variants = torch.tensor(_VARIANTS, dtype=torch.float64).repeat_interleave(len(finalists), 0)
        strengths, sizes, learns = variants.T
        parents, pattern = finalists.repeat(len(_VARIANTS)), _matrix_of(self.pairs[ranked[0]])
        transitions = torch.eye(len(pattern), dtype=torch.float64).lerp(pattern, strengths[:, None, None])
        weights = self.weights[parents] * sizes[:, None, None, None]
        started = self.at(self.penalties[parents] / sizes**2, self.priors[parents], transitions, learns > 0, weights)
        # Should the run end here, the finalists are still known.
        return replace(started, held_out=self.held_out[parents].masked_fill(strengths[:, None, None] > 0, -torch.inf))

    def after(self, sums: Sums, geometry: Geometry) -> Self:
        """Take in the sums at `trial`. A fit that got worse goes back, and tries half as far."""
        penalties = self.penalties[:, None, None, None]
        loss = sums.loss + (penalties * self.trial.square()).sum((2, 3)) / 2
        gradient = sums.gradient * geometry.deviations[self.priors][:, None, :, None] + penalties * self.trial
        step, steps, changes, is_first = self.trial - self.weights, self.steps, self.changes, self.loss.isinf().all()
        if not is_first:
            steps = torch.cat([steps, step.float()[None]])[-_STEPS_REMEMBERED:]
            changes = torch.cat([changes, (gradient - self.gradient).float()[None]])[-_STEPS_REMEMBERED:]
        better = loss <= self.loss
        kept = better[:, :, None, None]
        weights, gradient = self.trial.where(kept, self.weights), gradient.where(kept, self.gradient)
        descents = []
        for each, (prior, penalty) in enumerate(zip(self.priors.tolist(), self.penalties.tolist(), strict=True)):
            solve = geometry.solver(prior, penalty, sums.curvature[each])
            descents.append(descent(gradient[each], steps[:, each].double(), changes[:, each].double(), solve))
        direction = torch.stack(descents)
        shorter = (_dot(gradient, step).abs() / _dot(gradient, direction).abs().clamp_min(1e-300) / 2).clamp_max(1)
        learned = torch.stack([_matrix_of(each) for each in sums.counts])
        return replace(
            self,
            transitions=learned.where(self.learns[:, None, None] & ~is_first, self.transitions),
            trial=weights - direction * shorter.masked_fill(kept, 1),
            weights=weights,
            loss=loss.where(better, self.loss),
            gradient=gradient,
            held_out=sums.held_out.where(better[:, :, None], self.held_out),
            pairs=sums.pairs,
            steps=steps,
            changes=changes,
        )


def _matrix_of(counts: Tensor) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(row_shares(below_diagonal(pair_shares(counts.numpy())))))


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum((-2, -1), keepdim=True)


def descent(gradient: Tensor, steps: Tensor, changes: Tensor, solve: Callable[[Tensor], Tensor]) -> Tensor:
    """The two-loop recursion. A step along which the loss did not bend upwards is left out."""
    bends = _dot(steps, changes)
    inverses = torch.where(bends > 1e-9, 1 / bends, 0)
    direction, lengths = gradient, []
    for step, change, inverse in reversed(list(zip(steps, changes, inverses, strict=True))):
        lengths.append(inverse * _dot(step, direction))
        direction = direction - lengths[-1] * change
    direction = solve(direction)
    if len(steps):
        stretch = (bends[-1] / _dot(changes[-1], solve(changes[-1]))).clamp(0.25, 4)
        direction = direction * stretch.where(inverses[-1] > 0, 1)
    for step, change, inverse, length in zip(steps, changes, inverses, reversed(lengths), strict=True):
        direction = direction + step * (length - inverse * _dot(change, direction))
    return direction
