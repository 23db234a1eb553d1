"""The local optimisers. Momentum starts afresh at each visit, as the weights have moved since the last."""

from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from common.settings import TrainSettings


class ReusedSGD:
    """PyTorch's fused SGD step without its Optimizer class, which takes seconds to import and adds to every step."""

    def __init__(self, network: nn.Module, settings: TrainSettings) -> None:
        self._settings, self._lr = settings, settings.lr
        self._velocities: dict[Tensor, Tensor] = {
            parameter: torch.zeros_like(parameter) if settings.momentum else parameter.new_zeros(())
            for parameter in network.parameters()
        }

    def restart(self, lr: float) -> None:
        self._lr = lr
        for velocity in self._velocities.values():
            velocity.zero_()

    @torch.no_grad()
    def step(self) -> None:
        gradients = {each: each.grad for each in self._velocities if each.grad is not None}
        parameters, momentum = list(gradients), self._settings.momentum
        sgd(
            parameters,
            list(gradients.values()),
            [self._velocities[each] if momentum else None for each in parameters],
            fused=_can_fuse(parameters),
            foreach=False,
            lr=self._lr,
            momentum=momentum,
            weight_decay=self._settings.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
        )

    def zero_grad(self) -> None:
        for parameter in self._velocities:
            parameter.grad = None


_reused_sgd = lru_cache(maxsize=1)(ReusedSGD)


def fresh_optimizer(network: nn.Module, settings: TrainSettings, lr: float) -> ReusedSGD | torch.optim.Optimizer:
    network.zero_grad()
    if settings.optimizer == "sgd":
        optimizer = _reused_sgd(network, settings)
        optimizer.restart(lr)
        return optimizer
    parameters = list(network.parameters())
    adam = torch.optim.AdamW if settings.optimizer == "adamw" else torch.optim.Adam
    betas = settings.momentum, 0.999
    return adam(parameters, lr, betas, weight_decay=settings.weight_decay, fused=_can_fuse(parameters))


def _can_fuse(parameters: list[Tensor] | list[nn.Parameter]) -> bool:
    return parameters[0].device.type in ("cpu", "cuda")
