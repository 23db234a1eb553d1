"""The model folder: weights, and all else that prediction needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
import torch

from common.classifier import Classifier, Tensors
from common.errors import InputError
from common.files import read_json, reading, write_bytes, write_json
from common.models import Shape
from common.settings import ModelSettings


@dataclass(frozen=True)
class SavedModel:
    architecture: ModelSettings
    classes: Sequence[str]
    shape: Shape
    scaling: Tensors
    weights: Tensors

    def save(self, folder: Path) -> None:
        # No metadata in this file: its order is not stable, and equal weights must give equal bytes.
        write_bytes(folder / "model.safetensors", safetensors.torch.save(self.weights))
        preprocessing = {"input_shape": self.shape, **{name: values.tolist() for name, values in self.scaling.items()}}
        description = {
            "architecture": self.architecture.model_dump(mode="json", exclude_unset=True),
            "classes": self.classes,
            "preprocessing": preprocessing,
        }
        write_json(folder / "model.json", description)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = read_json(folder / "model.json")
        preprocessing = description["preprocessing"]
        path = folder / "model.safetensors"
        try:
            with reading(path):
                weights = safetensors.torch.load(path.read_bytes())
        except safetensors.SafetensorError:
            raise InputError(f"{path} is damaged. Run the same training command again to rewrite it.") from None
        return cls(
            architecture=ModelSettings(**description["architecture"]),
            classes=description["classes"],
            shape=tuple(preprocessing["input_shape"]),
            scaling={name: torch.tensor(preprocessing[name]) for name in ("mean", "std")},
            weights=weights,
        )

    def classifier(self, device: torch.device) -> Classifier:
        classifier = Classifier(self.architecture, self.shape, len(self.classes), device, "fp32")
        classifier.load(self.weights, self.scaling)
        return classifier
