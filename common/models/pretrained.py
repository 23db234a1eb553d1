"""From a backbone's name to its spec and its weights. Only this module may download."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Resampling
from torch import nn

from common.data.encoding import BackboneSpec, Encoding, Pooling
from common.errors import FedLNLError, InputError
from common.kinds import input_kind
from common.models.backbones import Backbone, timm_body, timm_config
from common.settings import ModelSettings

logger = logging.getLogger("fedlnl")

_IMAGENET_MEAN, _IMAGENET_STD, _IMAGENET_SIDE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225), 224
# What each family's ...ForImageClassification reads. The others read the class token, or the pooler if they have no
# such token. A ViT's or DeiT's own pooler is a dense layer that is often left untrained.
_POOLING: dict[str, Pooling] = {
    "dinov2": "class_token_and_mean",
    "dinov2_with_registers": "class_token_and_mean",
    "beit": "pooler",
}


def wants_backbone(model: ModelSettings) -> bool:
    return model.name in ("timm", "transformers") or model.pretrained or model.frozen


def describe_backbone(model: ModelSettings, encoding: Encoding) -> BackboneSpec:
    """Return the backbone that the settings name, with the preprocessing that it was trained for.

    No weights are read, so `features` is 0 until `fetch_backbone` has counted them.
    """
    if not input_kind(encoding).image_side(encoding) or encoding.input_shape[-1] == 2:
        raise InputError(f"model={model.name} needs grey or colour images. For a table or features, use model=mlp.")
    if model.frozen and not model.pretrained:
        raise InputError("model.frozen=true would keep random weights. Add model.pretrained=true.")
    if model.path and not model.path.exists():
        raise InputError(f"model.path: {model.path} does not exist. Check the path.")
    name = f"{model.name}.a1_in1k" if model.name.startswith("resnet") else model.backbone
    if not name:
        raise InputError(f"model={model.name} needs a name. Add model.backbone=NAME.")
    name = name.removeprefix("timm/")
    with _loading(name, model.path):
        fields = (_describe_transformers if model.name == "transformers" else _describe_timm)(name, model)
    shrinks = max(encoding.input_shape[:2]) > fields["input_size"]
    return BackboneSpec(name=name, features=0, frozen=model.frozen, antialias=shrinks, **fields)


def _describe_timm(name: str, model: ModelSettings) -> dict[str, Any]:
    config = timm_config(name)
    side = config.input_size[-1]
    if model.input_size not in ("auto", side):
        # timm's configs do not give the patch size, so a network is built to ask it.
        with torch.random.fork_rng(devices=[]):
            layers = timm_body(name, side).modules()
        patch = next((layer.patch_size for layer in layers if hasattr(layer, "patch_size")), None)
        side = _in_whole_patches(int(model.input_size), patch)
    return {
        "library": "timm",
        "input_size": side,
        "interpolation": "bilinear" if config.interpolation == "bilinear" else "bicubic",
        "mean": config.mean,
        "std": config.std,
    }


def _describe_transformers(name: str, model: ModelSettings) -> dict[str, Any]:
    import transformers
    from transformers.image_processing_base import ImageProcessingMixin

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(model.path or name)
    config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=False)
    processor, _ = ImageProcessingMixin.get_image_processor_dict(source)
    side = _trained_side(processor, config) if model.input_size == "auto" else model.input_size
    # A file that names no filter leaves it to its processor's class, and of those only ViT's takes bilinear.
    resample = processor.get("resample", Resampling.BILINEAR if config.model_type == "vit" else Resampling.BICUBIC)
    return {
        "library": "transformers",
        "config": config.to_json_string(use_diff=False),
        "input_size": _in_whole_patches(side, getattr(config, "patch_size", None)),
        "interpolation": "bicubic" if resample in (Resampling.BICUBIC, Resampling.LANCZOS) else "bilinear",
        "pooling": _POOLING.get(config.model_type, "class_token"),
        "mean": processor.get("image_mean", _IMAGENET_MEAN),
        "std": processor.get("image_std", _IMAGENET_STD),
    }


def _trained_side(processor: Mapping[str, Any], config: Any) -> int:
    """Return the side of what the image processor hands on. We keep the whole picture, where it would crop."""
    crop = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    # DINOv2's `image_size` is that of its largest position table, 518, and not the side at which it classifies.
    own = None if config.model_type.startswith("dinov") else getattr(config, "image_size", None)
    return _side_of(crop or processor.get("size") or own or _IMAGENET_SIDE)


def _side_of(size: Any) -> int:
    """Sizes come as a number, a pair, or a mapping such as {"height": …, "width": …} or {"shortest_edge": …}."""
    sides = size.values() if isinstance(size, Mapping) else size if isinstance(size, list | tuple) else [size]
    return int(min(filter(None, sides)))


def _in_whole_patches(side: int, patch_size: Any) -> int:
    """A network drops the pixels beyond its last whole patch, without a word."""
    patch = _side_of(patch_size or 1)
    return patch * max(1, (side + patch // 2) // patch)


def fetch_backbone(spec: BackboneSpec, model: ModelSettings) -> Backbone:
    """Build the backbone, with its pretrained weights if the settings ask for them."""
    if model.input_size not in ("auto", spec.input_size):
        logger.warning(
            'The patches of "%s" do not divide model.input_size=%s, so it sees images at %d pixels.',
            *(spec.name, model.input_size, spec.input_size),
        )
    with _loading(spec.name, model.path):
        body: Any = (_fetch_timm if spec.library == "timm" else _fetch_transformers)(spec, model)
    backbone = Backbone(spec, body).eval()
    try:
        with torch.no_grad():
            features = backbone(torch.zeros(1, 3, spec.input_size, spec.input_size)).shape[1]
    except (RuntimeError, ValueError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(
            f'"{spec.name}" gives no features for an image of {spec.input_size} pixels ({error}). '
            "Set model.input_size to its own size, or choose another model.backbone."
        ) from None
    config = body.config.to_json_string() if spec.config else ""  # which now says float32, whatever the file did
    backbone.spec = spec.model_copy(update={"features": features, "config": config})
    return backbone


def _fetch_timm(spec: BackboneSpec, model: ModelSettings) -> nn.Module:
    overlay = {"file": str(model.path), "custom_load": False} if model.path else None
    return timm_body(spec.name, spec.input_size, pretrained=model.pretrained, pretrained_cfg_overlay=overlay)


def _fetch_transformers(spec: BackboneSpec, model: ModelSettings) -> nn.Module:
    from transformers import AutoConfig, AutoModel

    source = str(model.path or spec.name)
    if model.pretrained:
        return AutoModel.from_pretrained(source, trust_remote_code=False, dtype=torch.float32)
    config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    return AutoModel.from_config(config, trust_remote_code=False).float()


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
