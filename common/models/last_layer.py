"""A network's last linear layer. An ensemble's count as one, whose inputs are all its networks' side by side."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from common.data.rows import Rows
from common.models.classifier import Classifier
from common.protocol.messages import Tensors


class NoLastLayer(Exception):
    """The network's logits are not the output of a linear layer with a bias."""


@dataclass(frozen=True)
class LastLayer:
    classifier: Classifier
    layers: dict[str, nn.Linear]
    """One for each network, by name."""

    @classmethod
    def of(cls, classifier: Classifier) -> Self:
        names, layers = {module: name for name, module in classifier.network.named_modules()}, {}
        for network in classifier.networks:
            linear = [each for each in network.modules() if isinstance(each, nn.Linear)]
            if not linear or linear[-1].bias is None or linear[-1].out_features != classifier.class_count:
                raise NoLastLayer
            layers[f"{names[linear[-1]]}.".lstrip(".")] = linear[-1]
        return cls(classifier, layers)

    @property
    def width(self) -> int:
        return sum(layer.in_features for layer in self.layers.values())

    def read(self, weights: Tensors) -> Tensor:
        """Return the (D + 1, K) matrix that takes the inputs and a constant to the logits."""
        bias = torch.stack([weights[f"{name}bias"] for name in self.layers]).sum(0, keepdim=True)
        return torch.cat([*(weights[f"{name}weight"].T for name in self.layers), bias]) / len(self.layers)

    def written(self, weights: Tensors, matrix: Tensor) -> Tensors:
        """Return the weights with that matrix as their last layer."""
        parts, weights = matrix[:-1].split([layer.in_features for layer in self.layers.values()]), dict(weights)
        for name, part in zip(self.layers, parts, strict=True):
            weights |= {f"{name}weight": (len(parts) * part.T).contiguous(), f"{name}bias": matrix[-1].clone()}
        return weights

    def inputs(self, rows: Rows) -> Iterator[Tensor]:
        """Yield the layer's inputs on the CPU, a block at a time."""
        seen: dict[nn.Module, list[tuple[Tensor, Tensor]]] = defaultdict(list)

        def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
            seen[layer].append((inputs[0], output))

        hooks = [layer.register_forward_hook(note) for layer in self.layers.values()]
        try:
            for _, logits in self.classifier.outputs(rows):
                inputs, outputs = zip(*(_joined(seen.pop(layer, [])) for layer in self.layers.values()), strict=True)
                mean = torch.stack(outputs).mean(0)
                if mean.shape != logits.shape or not torch.allclose(mean, logits, 0.02, 0.02, equal_nan=True):
                    raise NoLastLayer
                yield torch.cat(inputs, 1).nan_to_num()
        finally:
            for hook in hooks:
                hook.remove()


def _joined(batches: list[tuple[Tensor, Tensor]]) -> list[Tensor]:
    if not batches:
        raise NoLastLayer
    return [torch.cat(column).float().cpu() for column in zip(*batches, strict=True)]
