"""From the model's settings to a pretrained encoder, of images or of text. Only this may download."""

from common.data.encoding import BackboneSpec, Encoding, TextEncoderSpec
from common.errors import InputError
from common.models.pretrained_images import describe_image_backbone, fetch_image_backbone
from common.models.pretrained_text import describe_text_encoder, fetch_text_encoder
from common.models.text_features import TOKENIZER, tokenizer_tensor
from common.models.weight_names import Encoder
from common.settings import ModelSettings


def wants_backbone(model: ModelSettings) -> bool:
    return model.name in ("timm", "transformers", "sentence") or model.pretrained or model.frozen


def describe_backbone(model: ModelSettings, encoding: Encoding) -> BackboneSpec | TextEncoderSpec:
    """Return the encoder that the settings name, with the preprocessing that it was trained for.

    No weights are read, so `features` is 0 until `fetch_backbone` has counted them.
    """
    if model.name == "sentence" and not encoding.texts:
        raise InputError("model=sentence needs text, and the data has none. Mark a column as text in data.columns.")
    if model.name != "sentence" and encoding.texts:
        raise InputError(f"model={model.name} cannot read text. Use model=sentence.")
    if model.frozen and not model.pretrained:
        raise InputError("model.frozen=true would keep random weights. Add model.pretrained=true.")
    if model.path and not model.path.exists():
        raise InputError(f"model.path: {model.path} does not exist. Check the path.")
    name = f"{model.name}.a1_in1k" if model.name.startswith("resnet") else model.backbone
    if not name:
        raise InputError(f"model={model.name} needs a name. Add model.backbone=NAME.")
    if model.name == "sentence":
        return describe_text_encoder(name, model)
    return describe_image_backbone(name.removeprefix("timm/"), model, encoding)


def fetch_backbone(spec: BackboneSpec | TextEncoderSpec, model: ModelSettings) -> Encoder:
    """Build the encoder, with its pretrained weights if the settings ask for them."""
    if isinstance(spec, BackboneSpec):
        return fetch_image_backbone(spec, model)
    encoder, tokenizer = fetch_text_encoder(spec, model)
    encoder.companions = {TOKENIZER: tokenizer_tensor(tokenizer)}
    return encoder
