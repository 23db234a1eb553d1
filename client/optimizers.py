"""The local optimisers. Momentum starts afresh at each visit, as the weights have moved since the last."""

from functools import lru_cache, partial
from typing import Any

import torch
from torch import nn
from torch.optim.sgd import sgd

from common.settings import TrainSettings


class ReusedSGD:
    """PyTorch's functional SGD, without its Optimizer class, which takes seconds to import and adds to every step."""

    def __init__(self, network: nn.Module, settings: TrainSettings) -> None:
        self._parts = [(each.detach(), torch.zeros_like(each), each) for each in network.parameters()]
        plain: Any = {"dampening": 0, "nesterov": False, "maximize": False, "foreach": False, "fused": True}
        self._step: Any = partial(sgd, momentum=settings.momentum, weight_decay=settings.weight_decay, **plain)
        self._lr, self._has_momentum = settings.lr, bool(settings.momentum)

    def restart(self, lr: float) -> None:
        self._lr = lr
        for _, velocity, _ in self._parts if self._has_momentum else ():
            velocity.zero_()

    def step(self) -> None:
        # A backbone may have layers that it skips.
        used = [(values, velocity, each.grad) for values, velocity, each in self._parts if each.grad is not None]
        values, velocities, gradients = map(list, zip(*used, strict=True))
        self._step(values, gradients, velocities, lr=self._lr)

    def zero_grad(self) -> None:
        for _, _, parameter in self._parts:
            parameter.grad = None


_reused_sgd = lru_cache(maxsize=1)(ReusedSGD)


def fresh_optimizer(network: nn.Module, settings: TrainSettings, lr: float) -> ReusedSGD | torch.optim.Optimizer:
    network.zero_grad()
    if settings.optimizer != "sgd":
        return new_optimizer(network, settings.model_copy(update={"lr": lr}))
    optimizer = _reused_sgd(network, settings)
    optimizer.restart(lr)
    return optimizer


def new_optimizer(network: nn.Module, settings: TrainSettings) -> ReusedSGD | torch.optim.Optimizer:
    if settings.optimizer == "sgd":
        return ReusedSGD(network, settings)
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    betas = settings.momentum, 0.999
    return adam(network.parameters(), settings.lr, betas, weight_decay=settings.weight_decay, fused=True)
