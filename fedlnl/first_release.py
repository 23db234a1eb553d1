"""The preprocessing of the first release, whose checkpoints (format version 1) do not record it."""

import json

from common.data.encoding import BackboneSpec, Encoding, Shape
from common.settings import ModelSettings


def first_release_encoding(now: Encoding, model: ModelSettings) -> Encoding:
    """Return the encoding that it gave the same data and backbone.

    Only the fields that it knew are passed on, so each later one takes its default, which is what it did.
    """
    backbone = None
    if isinstance(now.backbone, BackboneSpec):
        backbone = BackboneSpec(**now.backbone.identity(), input_size=_side(now.backbone, model, now.input_shape))
    return Encoding(input_shape=now.input_shape, columns=now.columns, backbone=backbone)


def _side(backbone: BackboneSpec, model: ModelSettings, image_shape: Shape) -> int:
    if model.input_size != "auto":
        return model.input_size
    config = json.loads(backbone.config or "{}")
    if "patch_size" in config and not config["model_type"].startswith("dinov"):
        return int(config["image_size"])
    return min(max(*image_shape[:2], 112), 224)
