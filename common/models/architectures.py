"""The architectures. Each takes images as (N, C, H, W) or features as (N, F), and returns (N, K) logits."""

import math
import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor, nn

from common.data.encoding import BackboneSpec, Encoding, Shape, TextEncoderSpec
from common.errors import InputError
from common.kinds import row_kind
from common.models.backbones import Backbone
from common.models.text_encoder import OnTexts, TextEncoder
from common.plugins import MODELS, registry
from common.settings import ModelSettings

_SMALL_IMAGE_SIDE = 64


@dataclass(frozen=True)
class Architecture:
    build: Callable[[Shape, int], nn.Module]
    """Takes the shape of a row, (H, W, C) or (F,), and the number of classes."""
    min_side: int = 0
    """The smallest image side that it takes; 0 if it takes features too."""
    max_shift: int = 2
    """How many pixels augmentation may move an image."""
    splines: bool = False
    """Whether a table's features come with ramps and hinges."""

    @property
    def convolutional(self) -> bool:
        return self.min_side > 0


class Ensemble(nn.Module):
    """Predicts by the mean of its networks' logits."""

    def __init__(self, networks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.networks = nn.ModuleList(networks)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack([network(inputs) for network in self.networks]).mean(0)

    @staticmethod
    def inner_name(name: str) -> str:
        return re.sub(r"^networks\.\d+\.", "", name)


def _linear(shape: Shape, class_count: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), class_count))


def _mlp(shape: Shape, class_count: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), 256), nn.ReLU(), nn.Linear(256, class_count))


def _cnn(shape: Shape, class_count: int) -> nn.Module:
    height, width, channels = shape
    layers: list[nn.Module] = []
    for inputs, outputs in ((channels, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
        layers += [nn.MaxPool2d(2), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * (height // 8) * (width // 8), class_count))


def _convnet(shape: Shape, class_count: int) -> nn.Module:
    """The small network of many federated benchmarks, pfl-research's among them."""
    height, width, channels = shape
    convolutions = nn.Conv2d(channels, 32, 3), nn.ReLU(inplace=True), nn.Conv2d(32, 64, 3), nn.MaxPool2d(2), nn.ReLU()
    dense = nn.Linear(64 * (height // 2 - 2) * (width // 2 - 2), 128), nn.ReLU(), nn.Dropout(0.5)
    return nn.Sequential(*convolutions, nn.Dropout(0.25), nn.Flatten(), *dense, nn.Linear(128, class_count))


def _resnet(name: str, shape: Shape, class_count: int) -> nn.Module:
    from torchvision.models import get_model  # a second's import, which the other models are spared

    height, width, channels = shape
    network = get_model(name, num_classes=class_count)
    if min(height, width) <= _SMALL_IMAGE_SIDE:
        # The paper gives no stem. This is the usual one for CIFAR, as ImageNet's shrinks an image fourfold.
        network.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
        network.maxpool = nn.Identity()
    else:
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    nn.init.kaiming_normal_(network.conv1.weight, mode="fan_out", nonlinearity="relu")
    return network


OWN_ARCHITECTURES = {
    "linear": Architecture(_linear),
    "splines": Architecture(_linear, splines=True),
    "mlp": Architecture(_mlp),
    "cnn": Architecture(_cnn, min_side=8),
    "convnet": Architecture(_convnet, min_side=6),
    **{
        name: Architecture(partial(_resnet, name), min_side=1, max_shift=4)
        for name in ("resnet18", "resnet34", "resnet50")
    },
}
ARCHITECTURES = registry(OWN_ARCHITECTURES, MODELS)


def _on_backbone(spec: BackboneSpec, head: Architecture, shape: Shape, class_count: int) -> nn.Module:
    return nn.Sequential(OrderedDict(backbone=Backbone(spec), head=head.build((spec.features,), class_count)))


def _on_texts(spec: TextEncoderSpec, texts: int, head: Architecture, shape: Shape, class_count: int) -> nn.Module:
    width = shape[0] - texts * spec.max_tokens
    return OnTexts(TextEncoder(spec), head.build((width + texts * spec.features,), class_count), width, texts)


def find_architecture(model: ModelSettings, encoding: Encoding) -> Architecture:
    """Look a model up by its name, and check that it can take these rows."""
    if encoding.frozen:
        return ARCHITECTURES[model.head]
    if isinstance(encoding.backbone, TextEncoderSpec):
        head = ARCHITECTURES[model.head]
        return replace(head, build=partial(_on_texts, encoding.backbone, len(encoding.texts), head))
    side = row_kind(encoding).image_side(encoding)
    if encoding.backbone:
        build = partial(_on_backbone, encoding.backbone, ARCHITECTURES[model.head])
        return Architecture(build, min_side=1, max_shift=max(1, side // 8))
    if model.name not in ARCHITECTURES:
        raise InputError(f'There is no model "{model.name}". If it is from another package, install that package.')
    architecture = ARCHITECTURES[model.name]
    if side < architecture.min_side:
        found = f"these are {'×'.join(map(str, encoding.input_shape[:2]))}"
        wanted = f"images of at least {architecture.min_side} pixels a side, but {found}. Use model=mlp"
        instead = "images, but the data holds features. Use model=mlp or model=linear"
        raise InputError(f"model={model.name} needs {wanted if side else instead}.")
    return architecture
