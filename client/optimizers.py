"""The local optimisers. Momentum starts afresh at each visit, as the weights have moved since the last."""

from functools import lru_cache
from itertools import compress

import torch
from torch import nn
from torch.optim.sgd import sgd

from common.settings import TrainSettings


class ReusedSGD:
    """PyTorch's functional SGD, without its Optimizer class, which takes seconds to import and adds to every step."""

    def __init__(self, network: nn.Module, settings: TrainSettings) -> None:
        self._settings, self._lr, self._parameters = settings, settings.lr, list(network.parameters())
        self._values = [parameter.detach() for parameter in self._parameters]
        self._velocities = [torch.zeros_like(values) for values in self._values]

    def restart(self, lr: float) -> None:
        self._lr = lr
        for velocity in self._velocities:
            velocity.zero_()

    def step(self) -> None:
        gradients = [parameter.grad for parameter in self._parameters]
        used = [gradient is not None for gradient in gradients]  # a backbone may have layers that it skips
        sgd(
            list(compress(self._values, used)),
            [gradient for gradient in gradients if gradient is not None],
            [*compress(self._velocities, used)],
            lr=self._lr,
            momentum=self._settings.momentum,
            weight_decay=self._settings.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
            foreach=False,
            fused=True,
        )

    def zero_grad(self) -> None:
        for parameter in self._parameters:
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
