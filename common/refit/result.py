"""A finished refit, as the checkpoint keeps it and the sites get it."""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor

from common.protocol.messages import Tensors
from common.refit.adjustment import Inputs
from common.seeds import derive_seed

_MOST_WEIGHTS = 250_000
"""Here a message reaches 36 MB."""


def adjusted_width(inputs: int, classes: int) -> int:
    """Return how many of the last layer's inputs get new weights. A huge layer only gets a new slope and bias."""
    return inputs if inputs * classes <= _MOST_WEIGHTS else 0


def label_model_inputs(features: Tensor, account: Tensor) -> Inputs:
    """`account` (2, N, K) has the judge's calibrated logits, and the logarithms of the label's chance by true class.

    Their sum gives the chances of the true classes by the labels alone, which is where the label model starts.
    """
    return Inputs(features, account - account.mean(2, keepdim=True), account.sum(0))


def scaled(inputs: Tensor, centre: Tensor, scale: Tensor) -> Tensor:
    return (inputs[:, : len(centre)] - centre) / scale


def site_code(name: str) -> int:
    return derive_seed(0, name)


@dataclass(frozen=True)
class Refit:
    centre: Tensor
    scale: Tensor
    label_models: Tensor
    """(FOLDS + 1, P)."""
    layers: Tensor
    """(FOLDS + 1, D + 1, K): the last layer without each fold of the reviewed rows, and the one that is saved."""
    layer_before: Tensor
    rows: Tensor
    """The reviewed rows that it learned from."""
    sites: Tensor
    """Whose those were, each by `site_code`."""
    pattern_gain: Tensor
    """How much better the label model predicts left-out reviews for seeing the rows, in log-likelihood."""
    accuracy_before: Tensor
    """NaN if it is not known."""

    def includes(self, site: str) -> bool:
        return site_code(site) in self.sites.tolist()

    def tensors(self) -> Tensors:
        return {
            field.name: getattr(self, field.name).clone(memory_format=torch.contiguous_format) for field in fields(self)
        }

    @classmethod
    def of(cls, tensors: Tensors) -> Self | None:
        return cls(**tensors) if tensors else None
