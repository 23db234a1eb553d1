"""`federation.server_optimizer`: how the mean of the sites' weights becomes the next model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from common.protocol.messages import Tensors
from common.protocol.statistics import weigh

PASSES_TO_KNOW_ROWS = 3
"""After so many passes over the data, a model begins to know single rows."""
_YOUNG_STEPS_A_CLASS = 20


class Workload(NamedTuple):
    """Means over a round's sites, each weighted by its share."""

    share: float
    batches: float
    part_of_all_rows: float

    @classmethod
    def of(cls, rows: Sequence[int], shares: np.ndarray, all_rows: int, batch_size: int) -> "Workload":
        sizes = np.array(rows)
        return cls(
            *map(float, (shares @ shares, shares @ np.ceil(sizes / batch_size), shares @ sizes / max(1, all_rows)))
        )


class Progress(NamedTuple):
    """How long a model has trained, since rounds differ in size. Sites that train side by side count as one."""

    steps: float = 0.0
    passes: float = 0.0

    def after(self, workload: Workload, epochs: float) -> "Progress":
        return Progress(self.steps + epochs * workload.batches, self.passes + epochs * workload.part_of_all_rows)


@dataclass(frozen=True)
class ServerOptimizer:
    longest_stride: float = 1.0
    averaging: float = 0.0
    """The share of the rounds so far that the running mean of the weights reaches back."""

    def stride(self, workload: Workload, progress: Progress, classes: int) -> float:
        """The mean of n sites' steps is √n times less noisy than one of them, so a young model can go further."""
        longest = min(self.longest_stride, workload.share**-0.5)
        age = max(progress.steps / (_YOUNG_STEPS_A_CLASS * classes), progress.passes / PASSES_TO_KNOW_ROWS)
        return 1 + (longest - 1) * max(0, 1 - age)

    def running_mean(self, before: Tensors, weights: Tensors, server_round: int) -> Tensors:
        rate = 1 / (1 + self.averaging * (server_round - 1))
        return {name: _blend(before[name], each, rate) for name, each in weights.items()}


def _blend(old: Tensor, new: Tensor, rate: float) -> Tensor:
    values = weigh(old.numpy(), 1 - rate) + weigh(new.numpy(), rate)
    return torch.as_tensor(values if new.is_floating_point() else values.round(), dtype=new.dtype)


def extrapolate(sent: Tensors, mean: Tensors, stride: float) -> Tensors:
    """Matrices only: batch norm's variances must stay positive."""
    return {
        name: sent[name].lerp(each, stride) if stride > 1 and each.ndim > 1 and each.is_floating_point() else each
        for name, each in mean.items()
    }


SERVER_OPTIMIZERS = {
    "plain": ServerOptimizer(),
    "stride": ServerOptimizer(longest_stride=3.0),
    "averaging": ServerOptimizer(averaging=0.08),
    "stride_and_averaging": ServerOptimizer(longest_stride=3.0, averaging=0.08),
}
