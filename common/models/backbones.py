"""Image backbones from timm and Hugging Face transformers, built from their spec with no download."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from common.data.encoding import BackboneSpec, Encoding
from common.errors import InputError, suggest
from common.models.weight_names import Encoder

# These refuse any side but their own, unless they are told to stretch their position embeddings.
_STRETCHED_ON_REQUEST = ("vit", "vit_msn", "deit")


class Backbone(Encoder):
    """Takes (N, C, H, W) pixels from 0 to 255, of any size, and returns (N, F) features."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, body: nn.Module | None = None) -> None:
        super().__init__(
            body
            or (timm_body(spec.name, spec.input_size) if spec.library == "timm" else transformers_body(spec.config))
        )
        self.spec = spec
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(1, -1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.features(self._resized(pixels))

    def encode(self, rows: Tensor) -> Tensor:
        """Take rows as they are stored, with their channels last."""
        return self.features(self.prepare(rows))

    def prepare(self, rows: Tensor) -> Tensor:
        return self._resized(rows.permute(0, 3, 1, 2).contiguous().float())  # which is resized twice as fast

    def features(self, inputs: Tensor) -> Tensor:
        if self.spec.library == "timm":
            return self.body(inputs)
        config = self.body.config
        if config.model_type in _STRETCHED_ON_REQUEST and config.image_size != self.spec.input_size:
            return self._pool(self.body(pixel_values=inputs, interpolate_pos_encoding=True))
        return self._pool(self.body(pixel_values=inputs))

    def probes(self) -> list[Tensor]:
        """Patches of colour, from coarse to fine."""
        draw = np.random.default_rng(0).integers
        return [self.prepare(torch.from_numpy(draw(256, size=(1, side, side, 3)))) for side in (3, 12, 48)]

    def _resized(self, pixels: Tensor) -> Tensor:
        spec, side = self.spec, self.spec.input_size
        images = (pixels[:, :3] - self.mean) / self.std  # which also spreads grey over three channels
        if images.shape[2:] == (side, side):
            return images
        return nn.functional.interpolate(images, (side, side), mode=spec.interpolation, antialias=spec.antialias)

    def _pool(self, output: Any) -> Tensor:
        tokens = output.last_hidden_state
        if self.spec.pooling == "pooler" or tokens.ndim != 3 or not hasattr(self.body.embeddings, "cls_token"):
            return output.pooler_output.flatten(1)
        if self.spec.pooling == "class_token":
            return tokens[:, 0]
        patches = tokens[:, 1 + getattr(self.body.config, "num_register_tokens", 0) :]
        return torch.cat([tokens[:, 0], patches.mean(1)], 1)


def transformers_body(stored_config: str) -> nn.Module:
    from transformers import AutoConfig, AutoModel

    config = json.loads(stored_config)
    return AutoModel.from_config(AutoConfig.for_model(config.pop("model_type"), **config), trust_remote_code=False)


def restore_frozen(encoding: Encoding, weights: dict[str, Tensor]) -> Backbone | None:
    """Return the encoding's backbone if it is a frozen one."""
    if not (isinstance(encoding.backbone, BackboneSpec) and encoding.frozen):
        return None
    backbone = Backbone(encoding.backbone)
    backbone.load_state_dict(weights)
    return backbone.eval()


def timm_config(name: str) -> Any:
    """Return how timm's weights of this name were trained."""
    import timm

    if "/" in name or ":" in name:
        raise InputError(f'"{name}" is not a name in timm. For a Hugging Face model, use model=transformers.')
    if not timm.is_model(name):
        raise InputError(f'timm has no model "{name}". {suggest(name.partition(".")[0], timm.list_models())}')
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise InputError(f'timm has no weights "{name}". {suggest(name, tagged)}') from None


def timm_body(name: str, side: int, **source: Any) -> nn.Module:
    import timm

    size: dict[str, Any] = {"img_size": side} if timm_config(name).fixed_input_size else {}
    return timm.create_model(name, num_classes=0, **size, **source)
