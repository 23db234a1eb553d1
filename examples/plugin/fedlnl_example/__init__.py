"""Generalised cross-entropy (Zhang and Sabuncu, NeurIPS 2018) with a longer server step, and a deeper network."""

import math
from pathlib import Path
from typing import Any

from flwr.serverapp import Grid
from pydantic import PositiveFloat
from torch import Tensor, nn

import fedlnl


class Options(fedlnl.MethodOptions):
    q: PositiveFloat
    server_lr: PositiveFloat


class GCETrainer(fedlnl.Trainer):
    Options = Options

    def __init__(self, visit: fedlnl.Visit) -> None:
        super().__init__(visit)
        self.q = Options(**visit.job.method.options).q

    def batch_loss(self, batch: fedlnl.Batch) -> Tensor:
        losses = nn.functional.cross_entropy(self.classifier.logits(batch.inputs), batch.labels, reduction="none")
        return (1 - (-self.q * losses).exp()).mean() / self.q


class LongStepStrategy(fedlnl.Strategy):
    Options = Options

    def play_round(self, server_round: int, grid: Grid, send: Any) -> dict[str, Any]:
        before, step = self.state.weights, Options(**self.settings.method.options).server_lr
        metrics = super().play_round(server_round, grid, send)
        for name, after in self.state.weights.items():
            if after.ndim > 1:  # not biases, and not batch norm's statistics
                self.state.weights[name] = before[name].lerp(after, step)
        return metrics


def build_deep_mlp(shape: tuple[int, ...], class_count: int) -> nn.Module:
    hidden = nn.Linear(math.prod(shape), 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, class_count))


gce = fedlnl.Method(LongStepStrategy, GCETrainer, Path(__file__).with_name("gce.yaml"))
deep_mlp = fedlnl.Architecture(build_deep_mlp)
