"""Image backbones from timm and Hugging Face transformers. Only `fetch_backbone` may download."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from common.encoding import BackboneSpec, Encoding, Shape
from common.errors import FedLNLError, InputError, suggest
from common.settings import ModelSettings

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_USUAL_SIDE = 224
# Small images are enlarged to this side. Doubling it costs four times as much, and adds no detail.
_SMALLEST_SIDE = 112


class Backbone(nn.Module):
    """Takes (N, C, H, W) pixels from 0 to 255, of any size, and returns (N, F) features."""

    mean: Tensor
    std: Tensor

    def __init__(self, spec: BackboneSpec, body: nn.Module | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.body = body or _empty_body(spec)
        self.register_buffer("mean", 255 * torch.tensor(spec.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(spec.std).view(1, -1, 1, 1), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        side = self.spec.input_size
        images = (pixels[:, :3] - self.mean) / self.std  # which also spreads grey over three channels
        if images.shape[2:] != (side, side):
            images = nn.functional.interpolate(images, (side, side), mode="bilinear")
        if self.spec.library == "timm":
            return self.body(images)
        output = self.body(pixel_values=images)
        # A transformer's class token. Its pooling layer, where it has one, is often left untrained.
        hidden = output.last_hidden_state
        return hidden[:, 0] if hidden.ndim == 3 and hasattr(self.body.embeddings, "cls_token") else _pooled(output)


def _pooled(output: Any) -> Tensor:
    return output.pooler_output.flatten(1)


def _empty_body(spec: BackboneSpec) -> nn.Module:
    if spec.library == "timm":
        return _timm_body(spec.name, spec.input_size)
    from transformers import AutoConfig, AutoModel

    config = json.loads(spec.config)
    return AutoModel.from_config(AutoConfig.for_model(config.pop("model_type"), **config), trust_remote_code=False)


def restore_frozen(encoding: Encoding, weights: dict[str, Tensor]) -> Backbone | None:
    """Return the encoding's backbone if it is a frozen one."""
    if not (encoding.backbone and encoding.frozen):
        return None
    backbone = Backbone(encoding.backbone)
    backbone.load_state_dict(weights)
    return backbone.eval()


def wants_backbone(model: ModelSettings) -> bool:
    return model.name in ("timm", "transformers") or model.pretrained or model.frozen


def fetch_backbone(model: ModelSettings, image_shape: Shape) -> Backbone:
    """Build the backbone that the settings name, with its pretrained weights if they ask for them."""
    if len(image_shape) != 3 or image_shape[2] == 2:
        raise InputError(f"model={model.name} needs grey or colour images. For a table or features, use model=mlp.")
    if model.frozen and not model.pretrained:
        raise InputError("model.frozen=true would keep random weights. Add model.pretrained=true.")
    if model.path and not model.path.exists():
        raise InputError(f"model.path: {model.path} does not exist. Check the path.")
    name = f"{model.name}.a1_in1k" if model.name.startswith("resnet") else model.backbone
    if not name:
        raise InputError(f"model={model.name} needs a name. Add model.backbone=NAME.")
    automatic = min(max(max(image_shape[:2]), _SMALLEST_SIDE), _USUAL_SIDE)
    fetch = _fetch_transformers if model.name == "transformers" else _fetch_timm
    body, fields = fetch(
        name.removeprefix("timm/"), model, automatic if model.input_size == "auto" else model.input_size
    )
    spec = BackboneSpec(name=name.removeprefix("timm/"), features=0, frozen=model.frozen, **fields)
    backbone = Backbone(spec, body).eval()
    try:
        with torch.no_grad():
            features = backbone(torch.zeros(1, 3, spec.input_size, spec.input_size)).shape[1]
    except (RuntimeError, ValueError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(
            f'"{name}" gives no features for an image of {spec.input_size} pixels ({error}). '
            "Set model.input_size to its own size, or choose another model.backbone."
        ) from None
    backbone.spec = spec.model_copy(update={"features": features})
    return backbone


def _timm_body(name: str, side: int, **source: Any) -> nn.Module:
    import timm

    if "/" in name or ":" in name:
        raise InputError(f'"{name}" is not a name in timm. For a Hugging Face model, use model=transformers.')
    if not timm.is_model(name):
        raise InputError(f'timm has no model "{name}". {suggest(name.partition(".")[0], timm.list_models())}')
    try:
        config = timm.get_pretrained_cfg(name)
    except RuntimeError:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise InputError(f'timm has no weights "{name}". {suggest(name, tagged)}') from None
    size: dict[str, Any] = {"img_size": side} if config and config.fixed_input_size else {}
    return timm.create_model(name, num_classes=0, **size, **source)


def _fetch_timm(name: str, model: ModelSettings, side: int) -> tuple[nn.Module, dict[str, Any]]:
    overlay = {"file": str(model.path), "custom_load": False} if model.path else None
    with _loading(name, model.path):
        body: Any = _timm_body(name, side, pretrained=model.pretrained, pretrained_cfg_overlay=overlay)
    config = body.pretrained_cfg
    return body, {"library": "timm", "input_size": side, "mean": config["mean"], "std": config["std"]}


def _fetch_transformers(name: str, model: ModelSettings, side: int) -> tuple[nn.Module, dict[str, Any]]:
    import transformers
    from transformers.image_processing_base import ImageProcessingMixin

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(model.path or name)
    with _loading(name, model.path):
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
        if model.pretrained:
            body = transformers.AutoModel.from_pretrained(source, trust_remote_code=False, dtype=torch.float32)
        else:
            body = transformers.AutoModel.from_config(config, trust_remote_code=False).float()
        processor, _ = ImageProcessingMixin.get_image_processor_dict(source)
    # Most transformers take one size only. DINOv2 and convolutional networks take any.
    if model.input_size == "auto" and hasattr(config, "patch_size") and not config.model_type.startswith("dinov"):
        side = config.image_size
    return body, {
        "library": "transformers",
        "config": body.config.to_json_string(),
        "input_size": side,
        "mean": processor.get("image_mean", _IMAGENET_MEAN),
        "std": processor.get("image_std", _IMAGENET_STD),
    }


@contextmanager
def _loading(name: str, path: Path | None) -> Iterator[None]:
    try:
        yield
    except FedLNLError:
        raise
    except Exception as error:  # the hub, the two libraries and the file formats each have their own
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        if path:
            raise InputError(f'{path} does not hold the weights of "{name}" ({reason}). Check model.path.') from None
        raise InputError(
            f'Could not fetch the backbone "{name}" ({reason}). Check the name and the network, '
            "or point model.path at a copy."
        ) from None
