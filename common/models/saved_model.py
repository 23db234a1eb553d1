"""The model folder: weights, and all else that prediction needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from pydantic import ValidationError

from common.data.encoding import Encoding
from common.data.reading import Reading
from common.errors import InputError
from common.files import read_json, reading, write_bytes, write_json
from common.models.card import ModelCard
from common.models.classifier import Classifier
from common.protocol.messages import Tensors
from common.settings import ModelSettings

_FROZEN = "frozen_backbone."


@dataclass(frozen=True)
class SavedModel:
    architecture: ModelSettings
    classes: Sequence[str]
    encoding: Encoding
    scaling: Tensors
    weights: Tensors
    """Those that were trained."""
    frozen_weights: Tensors = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)
    card: ModelCard | None = None
    """A model of fedlnl 0.1 has none."""

    def save(self, folder: Path) -> None:
        weights = self.weights | {_FROZEN + name: tensor for name, tensor in self.frozen_weights.items()}
        # No metadata in this file: its order is not stable, and equal weights must give equal bytes.
        write_bytes(folder / "model.safetensors", safetensors.torch.save(weights))
        description = {
            "architecture": self.architecture.model_dump(mode="json", exclude_unset=True, exclude={"path"}),
            "classes": self.classes,
            **({"training": self.card.model_dump()} if self.card else {}),
            "id_column": self.reading.id,
            "reading": self.reading.model_dump(exclude={"id", "label", "group"}, exclude_defaults=True),
            "preprocessing": {
                **self.encoding.model_dump(mode="json", exclude_defaults=True),
                **{name: values.tolist() for name, values in self.scaling.items()},
            },
        }
        write_json(folder / "model.json", description)

    @classmethod
    def load(cls, run: Path) -> Self:
        """Read a run folder, or the model folder in it."""
        folder = run if (run / "model.json").is_file() else run / "model"
        if not (folder / "model.json").is_file():
            raise InputError(f"{run} holds no finished model. Give the folder of a run that has ended.")
        description, path = read_json(folder / "model.json"), folder / "model.safetensors"
        try:
            with reading(path):
                weights = safetensors.torch.load(path.read_bytes())
            preprocessing = description["preprocessing"]
            names = preprocessing.keys() - Encoding.model_fields.keys() | {"mean", "std"}
            scaling = {name: torch.tensor(preprocessing.pop(name), dtype=torch.float64) for name in sorted(names)}
            return cls(
                architecture=ModelSettings(**description["architecture"]),
                classes=description["classes"],
                encoding=Encoding(**preprocessing),
                scaling=scaling,
                weights={name: tensor for name, tensor in weights.items() if not name.startswith(_FROZEN)},
                frozen_weights={
                    name[len(_FROZEN) :]: each for name, each in weights.items() if name.startswith(_FROZEN)
                },
                reading=Reading(id=description["id_column"], **description.get("reading", {})),
                card=ModelCard(**description["training"]) if "training" in description else None,
            )
        except (safetensors.SafetensorError, KeyError, TypeError, ValidationError):
            raise InputError(f"{folder} is damaged. Run the same training command again to rewrite it.") from None

    def classifier(self, device: torch.device) -> Classifier:
        classifier = Classifier(self.architecture, self.encoding, len(self.classes), device, "fp32")
        classifier.load(self.weights, self.scaling)
        return classifier
