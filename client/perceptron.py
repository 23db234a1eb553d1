"""SGD for `linear` and `mlp`, with the backward pass written out. Autograd costs such a network more than its sums."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import torch
from torch import Tensor, nn

from client.batches import Batch
from client.training import mean_loss
from client.visit import Visit

LossOfLogits = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Takes a batch's logits, and returns its mean loss with the gradient of that for the logits."""
Objective = Callable[[Batch], tuple[Tensor, LossOfLogits]]
"""Takes a batch, and returns the network's inputs with their loss."""

_SHAPES = [nn.Flatten, nn.Linear], [nn.Flatten, nn.Linear, nn.ReLU, nn.Linear]


def cross_entropy_with_gradient(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    log_probs, places = logits.log_softmax(1), labels[:, None]
    loss, gradient = nn.functional.nll_loss(log_probs, labels), log_probs.exp_()
    return loss, gradient.scatter_(1, places, gradient.gather(1, places).sub_(1)).div_(len(labels))


def is_perceptron(network: nn.Module) -> bool:
    return (
        type(network) is nn.Sequential
        and [type(layer) for layer in network] in _SHAPES
        and all(layer.bias is not None for layer in network[1::2])
        and all(each.requires_grad for each in network.parameters())
    )


def descend(visit: Visit, batches: Iterable[Batch], objective: Objective) -> Tensor:
    """Take a step on each batch as `Descent` would, and return the mean loss of a row."""
    perceptron = _reused(visit.classifier.network, visit.classifier.in_bfloat16)
    train, lr, losses, sizes = visit.job.train, visit.values["lr"], [], list[int]()
    with torch.inference_mode():
        for batch in batches:
            # Momentum starts afresh at each visit.
            losses.append(perceptron.accumulate(*objective(batch), momentum=train.momentum if sizes else 0))
            perceptron.step(lr, train.weight_decay)
            sizes.append(len(batch.labels))
    return mean_loss(losses, sizes)


class _Perceptron:
    def __init__(self, network: nn.Module, in_bfloat16: bool) -> None:
        self._values = [each.detach() for each in network.parameters()]
        self._velocities = [torch.zeros_like(each) for each in self._values]
        self._dtype = torch.bfloat16 if in_bfloat16 else torch.float32

    def accumulate(self, inputs: Tensor, loss_of: LossOfLogits, momentum: float) -> Tensor:
        """Set the velocities to `momentum` times themselves plus this batch's gradients, and return its loss."""
        dtype = self._dtype
        values = self._values if dtype == torch.float32 else [each.to(dtype) for each in self._values]
        layers = [inputs.flatten(1).to(dtype)]
        if len(values) > 2:
            layers.append(nn.functional.linear(layers[0], *values[:2]).relu_())
        loss, gradient = loss_of(nn.functional.linear(layers[-1], *values[-2:]).float())
        self._add_gradients(self._velocities[-2:], gradient := gradient.to(dtype), layers[-1], momentum)
        if len(values) > 2:
            gradient = (gradient @ values[2]).mul_(layers[1].sign_())
            self._add_gradients(self._velocities[:2], gradient, layers[0], momentum)
        return loss

    def _add_gradients(self, velocities: list[Tensor], gradient: Tensor, inputs: Tensor, momentum: float) -> None:
        weight, bias = velocities
        if self._dtype == weight.dtype:
            weight.addmm_(gradient.T, inputs, beta=momentum)
        else:
            _decay_and_add(weight, gradient.T @ inputs, momentum)
        _decay_and_add(bias, gradient.sum(0, dtype=bias.dtype), momentum)

    def step(self, lr: float, weight_decay: float) -> None:
        for values, velocity in zip(self._values, self._velocities, strict=True):
            values.add_(velocity.add_(values, alpha=weight_decay) if weight_decay else velocity, alpha=-lr)


def _decay_and_add(velocity: Tensor, gradient: Tensor, momentum: float) -> None:
    """Without momentum the old values are not read, as another site may have left NaN there."""
    if momentum:
        torch.add(gradient, velocity, alpha=momentum, out=velocity)
    else:
        velocity.copy_(gradient)


_reused = lru_cache(maxsize=1)(_Perceptron)
