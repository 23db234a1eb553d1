"""Each backbone gets the side, the interpolation and the pooling that it is meant for."""

import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch import nn

from common.data.encoding import Encoding
from common.data.rows import Rows
from common.models.backbones import Backbone
from common.models.features import FeatureExtractor
from common.models.pretrained import describe_backbone, fetch_backbone
from common.settings import ModelSettings
from fedlnl.first_release import first_release_encoding

TINY = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8, "image_size": 32}
FAMILIES = {
    "dinov2": TINY | {"patch_size": 8},
    "dinov2_with_registers": TINY | {"patch_size": 8},
    "vit": TINY,
    "deit": TINY | {"architectures": ["DeiTForImageClassification"]},
    "beit": TINY,
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": 32},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1]},
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 8], "depths": [1, 1]},
}


def on_disk(folder, family, processor, input_size="auto", **config):
    """Save a tiny classifier with random weights, and return it with the settings that name it."""
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family] | config, initializer_range=0.5)
    classifier = transformers.AutoModelForImageClassification.from_config(config).eval()
    classifier.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    names = {"name": "transformers", "backbone": family, "path": folder}
    return classifier, ModelSettings(**names, pretrained=True, frozen=True, input_size=input_size)


def fetch(model, stored_side=8):
    return fetch_backbone(describe_backbone(model, Encoding(input_shape=(stored_side, stored_side, 3))), model)


@pytest.mark.parametrize("family", FAMILIES)
def test_features_are_what_the_familys_own_head_reads(tmp_path, family):
    classifier, model = on_disk(tmp_path, family, {"size": 32, "image_mean": [0.5] * 3, "image_std": [0.25] * 3})
    pixels, classifier.classifier = 255 * torch.rand(2, 3, 32, 32), nn.Flatten()
    with torch.no_grad():
        expected = classifier(pixel_values=(pixels / 255 - 0.5) / 0.25).logits
        torch.testing.assert_close(fetch(model)(pixels), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "processor", "side", "interpolation"),
    [
        ("dinov2", {"size": {"shortest_edge": 256}, "crop_size": {"height": 224, "width": 224}}, 224, "bicubic"),
        ("dinov2", {}, 224, "bicubic"),
        ("beit", {"size": 384, "crop_size": 224, "do_center_crop": False, "resample": 2}, 384, "bilinear"),
        ("deit", {"size": 256, "crop_size": 224, "do_center_crop": True, "resample": 3}, 224, "bicubic"),
        ("vit", {}, 32, "bilinear"),
        ("swin", {"size": {"height": 64, "width": 64}, "resample": 3}, 64, "bicubic"),
        ("convnext", {"size": {"shortest_edge": 384}, "resample": 1}, 384, "bicubic"),
        ("resnet", {}, 224, "bicubic"),
    ],
)
def test_the_image_processor_gives_side_and_interpolation(tmp_path, family, processor, side, interpolation):
    spec = describe_backbone(on_disk(tmp_path, family, processor)[1], Encoding(input_shape=(8, 8, 3)))
    assert (spec.input_size, spec.interpolation) == (side, interpolation)


@pytest.mark.parametrize(
    ("names", "side", "interpolation"),
    [
        ({"name": "resnet18"}, 224, "bicubic"),
        ({"name": "timm", "backbone": "resnet18.tv_in1k"}, 224, "bilinear"),
        ({"name": "timm", "backbone": "timm/efficientnet_b3.ra2_in1k"}, 288, "bicubic"),
    ],
)
def test_timms_config_gives_side_and_interpolation(names, side, interpolation):
    spec = describe_backbone(ModelSettings(**names, pretrained=True), Encoding(input_shape=(32, 32, 3)))
    assert (spec.input_size, spec.interpolation) == (side, interpolation)


@pytest.mark.parametrize(
    ("name", "asked", "side"),
    [
        *(("dinov2", 43, 40), ("dinov2", 48, 48), ("vit", 60, 64), ("deit", 50, 48), ("resnet", 43, 43)),
        *(("test_vit", 60, 64), ("test_resnet", 43, 43)),
    ],
)
def test_a_given_side_is_rounded_to_whole_patches_with_a_warning(tmp_path, caplog, name, asked, side):
    in_timm = ModelSettings(name="timm", backbone=name, input_size=asked)
    assert fetch(on_disk(tmp_path, name, {}, asked)[1] if name in FAMILIES else in_timm).spec.input_size == side
    assert (f"model.input_size={asked}, so it sees images at {side} pixels" in caplog.text) == (asked != side)


@pytest.mark.parametrize("name", ["resnet18.tv_in1k", "resnet18.a1_in1k"])
def test_shrinking_is_antialiased_as_in_pillow(name):
    spec = describe_backbone(
        ModelSettings(name="timm", backbone=name, input_size=16), Encoding(input_shape=(64, 64, 3))
    )
    backbone, plane = Backbone(spec, nn.Identity()), 255 * torch.rand(64, 64)
    expected = Image.fromarray(plane.numpy()).resize((16, 16), Image.Resampling[spec.interpolation.upper()])
    shrunk = backbone(plane[None, None]) * backbone.std + backbone.mean
    np.testing.assert_allclose(shrunk[0, 0], expected, atol=0.01)


@pytest.mark.parametrize(
    "change", [{"input_size": 24}, {"interpolation": "bilinear"}, {"antialias": False}, {"pooling": "pooler"}]
)
def test_cached_features_serve_only_the_same_preprocessing(tmp_path, change):
    first = fetch(on_disk(tmp_path, "deit", {"size": 32, "resample": 3})[1], stored_side=64)
    second = Backbone(first.spec.model_copy(update=change), first.body)
    rows = Rows.of(np.random.default_rng(0).integers(256, size=(2, 64, 64, 3), dtype=np.uint8))
    features = [FeatureExtractor(each, torch.device("cpu")).features_of(rows, "a").inputs for each in (first, second)]
    assert not np.allclose(*features, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "asked", "stored", "side"),
    [
        *(("dinov2", "auto", 32, 112), ("dinov2", "auto", 150, 150), ("dinov2", 43, 150, 43)),
        *(("beit", "auto", 150, 32), ("convnext", "auto", 150, 224), ("resnet", "auto", 150, 150)),
        ("test_vit", "auto", 300, 224),
    ],
)
def test_the_first_releases_rules(tmp_path, name, asked, stored, side):
    in_timm = ModelSettings(name="timm", backbone=name, input_size=asked)
    model, shape = on_disk(tmp_path, name, {"size": 64}, asked)[1] if name in FAMILIES else in_timm, (stored, stored, 3)
    spec = first_release_encoding(
        Encoding(input_shape=shape, backbone=describe_backbone(model, Encoding(input_shape=shape))), model
    ).backbone
    assert (spec.input_size, spec.interpolation, spec.pooling) == (side, "bilinear", "class_token")
    assert not spec.antialias
