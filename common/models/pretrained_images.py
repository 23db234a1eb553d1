"""From an image backbone's name to its spec and its weights."""

import logging
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import torch
from PIL.Image import Resampling
from torch import nn

from common.data.encoding import BackboneSpec, Encoding, Pooling
from common.errors import InputError
from common.kinds import input_kind
from common.models.backbones import Backbone, timm_body, timm_config
from common.models.hub import check_loaded, fetch_transformers, hub_revision, loading
from common.models.weight_names import quiet_transformers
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


def describe_image_backbone(name: str, model: ModelSettings, encoding: Encoding) -> BackboneSpec:
    if not input_kind(encoding).image_side(encoding) or encoding.input_shape[-1] == 2:
        raise InputError(f"model={model.name} needs grey or colour images. For a table or features, use model=mlp.")
    with loading(name, model.path):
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
    from transformers.image_processing_base import ImageProcessingMixin

    source = str(model.path or name)
    config = quiet_transformers().AutoConfig.from_pretrained(source, trust_remote_code=False)
    processor, _ = ImageProcessingMixin.get_image_processor_dict(source)
    side = _trained_side(processor, config) if model.input_size == "auto" else model.input_size
    # A file that names no filter leaves it to its processor's class, and of those only ViT's takes bilinear.
    resample = processor.get("resample", Resampling.BILINEAR if config.model_type == "vit" else Resampling.BICUBIC)
    return {
        "library": "transformers",
        "revision": hub_revision(name, "config.json", model),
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


def fetch_image_backbone(spec: BackboneSpec, model: ModelSettings) -> Backbone:
    if model.input_size not in ("auto", spec.input_size):
        logger.warning(
            'The patches of "%s" do not divide model.input_size=%s, so it sees images at %d pixels.',
            *(spec.name, model.input_size, spec.input_size),
        )
    with loading(spec.name, model.path):
        if spec.library == "timm":
            body, missing = _fetch_timm(spec, model)
            revision = hub_revision(timm_config(spec.name).hf_hub_id, "model.safetensors", model) * model.pretrained
        else:
            (body, missing), revision = fetch_transformers(spec.name, spec.revision, model), spec.revision
    backbone, blank = Backbone(spec, body).eval(), torch.zeros(1, 3, spec.input_size, spec.input_size)
    try:
        with torch.no_grad():
            features = backbone(blank).shape[1]
    except (RuntimeError, ValueError, TypeError, AttributeError, AssertionError) as error:
        raise InputError(
            f'"{spec.name}" gives no features for an image of {spec.input_size} pixels ({error}). '
            "Set model.input_size to its own size, or choose another model.backbone."
        ) from None
    check_loaded(backbone, missing, lambda: backbone(blank), model.path or spec.name)
    config = (
        backbone.body.config.to_json_string() if spec.config else ""
    )  # which now says float32, whatever the file did
    backbone.spec = spec.model_copy(update={"features": features, "config": config, "revision": revision})
    return backbone


def _fetch_timm(spec: BackboneSpec, model: ModelSettings) -> tuple[nn.Module, Collection[str]]:
    """Return the network, and the names of the weights that its file lacks."""
    overlay = {"file": str(model.path), "custom_load": False} if model.path else None
    build = partial(timm_body, spec.name, spec.input_size, pretrained=model.pretrained, pretrained_cfg_overlay=overlay)
    body = build()
    # timm does not say what it left random, but a second network then differs there.
    again = build().state_dict() if model.path else {}
    return body, [name for name, tensor in body.state_dict().items() if not tensor.equal(again.get(name, tensor))]
