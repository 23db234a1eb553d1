"""SGD for `linear` and `mlp` on a CPU, in NumPy with the backward pass written out.

On so small a network, PyTorch spends longer starting its operations and tracking gradients than on the sums.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from client.batches import Batch
from client.visit import Visit
from common.devices import using_one_blas_thread
from common.models.classifier import Classifier

LossOfLogits = Callable[[Any], tuple[Any, Any]]
"""Takes a batch's logits, and returns its mean loss with the gradient of that for the logits."""
WrittenOutLoss = Callable[[Batch], tuple[Tensor, LossOfLogits]]
"""Takes a batch, and returns the network's inputs with their loss."""

_SHAPES = [nn.Flatten, nn.Linear], [nn.Flatten, nn.Linear, nn.ReLU, nn.Linear]


def cross_entropy_with_gradient(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    logits -= logits.max(1, keepdims=True)
    given, gradient = (np.arange(rows := len(labels)), labels), np.exp(logits)
    totals = gradient.sum(1)
    loss = (np.log(totals) - logits[given]).sum() / rows
    gradient /= rows * totals[:, None]
    gradient[given] -= 1 / rows
    return loss, gradient


def is_perceptron(classifier: Classifier) -> bool:
    network = classifier.network
    return (
        classifier.device.type == "cpu"
        and not classifier.in_bfloat16
        and type(network) is nn.Sequential
        and [type(layer) for layer in network] in _SHAPES
        and all(layer.bias is not None for layer in list(network)[1::2])
        and all(each.requires_grad for each in network.parameters())
    )


def descend(visit: Visit, batches: Iterable[Batch], loss: WrittenOutLoss) -> Tensor:
    """Take a step on each batch as `Descent` would, and return the mean loss of a row."""
    perceptron, train, total, rows = _reused(visit.classifier.network), visit.job.train, 0.0, 0
    # Products this small gain little from threads. The server refuses the NaN of a run that diverges, and says so.
    with using_one_blas_thread(), np.errstate(all="ignore"):
        for batch in batches:
            inputs, loss_of = loss(batch)
            flat = inputs.numpy().reshape(size := inputs.shape[0], -1)
            momentum = train.momentum if rows else 0  # it starts afresh at each visit
            total, rows = total + size * float(perceptron.accumulate(flat, loss_of, momentum)), rows + size
            perceptron.step(visit.values["lr"], train.weight_decay)
    return torch.tensor(total / rows)


class _Perceptron:
    """Changes the network's own weights, with the BLAS routines that work in place."""

    def __init__(self, network: nn.Module) -> None:
        from scipy.linalg import blas

        self._blas, self._values = blas, [each.detach().numpy() for each in network.parameters()]
        self._velocities = [np.zeros_like(each) for each in self._values]
        self._flat = [(each.ravel(), own.ravel()) for each, own in zip(self._values, self._velocities, strict=True)]

    def accumulate(self, inputs: np.ndarray, loss_of: LossOfLogits, momentum: float) -> float:
        """Set the velocities to `momentum` times themselves plus this batch's gradients, and return its loss."""
        values, hidden = self._values, inputs
        if has_two_layers := len(values) > 2:
            hidden = self._dense(inputs, *values[:2])
            np.maximum(hidden, 0, out=hidden)
        loss, gradient = loss_of(self._dense(hidden, *values[-2:]))
        self._add_gradients(self._velocities[-2:], gradient, hidden, momentum)
        if has_two_layers:
            gradient = gradient @ values[2]
            gradient *= hidden > 0
            self._add_gradients(self._velocities[:2], gradient, inputs, momentum)
        return loss

    def step(self, lr: float, weight_decay: float) -> None:
        for values, velocity in self._flat:
            if weight_decay:
                self._blas.saxpy(values, velocity, a=weight_decay)
            self._blas.saxpy(velocity, values, a=-lr)

    @staticmethod
    def _dense(inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        outputs = inputs @ weight.T
        outputs += bias
        return outputs

    def _add_gradients(
        self, velocities: list[np.ndarray], gradient: np.ndarray, inputs: np.ndarray, momentum: float
    ) -> None:
        """BLAS sees a row-major matrix as its transpose. With no momentum it does not read what another site left."""
        weight, bias = velocities
        self._blas.sgemm(1, inputs.T, gradient.T, momentum, weight.T, trans_b=True, overwrite_c=True)
        bias[:] = momentum * bias + gradient.sum(0) if momentum else gradient.sum(0)


_reused = lru_cache(maxsize=1)(_Perceptron)
